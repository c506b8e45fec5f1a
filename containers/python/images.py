"""Builds stand-ins for the official Docker images from these programs, with no registry.

Usage: python -m images LAKE_IMAGE SERVED_IMAGE BUCKET_IMAGE

Each takes the variables, arguments and port of the image that it stands in for.
"""

import io
import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

PREFIX = Path(sys.prefix)  # the programs work only at the path that they were installed to
PYTHON = PREFIX / "bin/python3"
MINIO = PREFIX / "bin/minio"
ENGINE = next(PREFIX.glob("lib/python3.??/site-packages/chdb"), PREFIX)
SHELL = Path("/bin/sh")  # initdb runs its steps through it
SCRIPTS = "/scripts"
NOT_NEEDED = {PREFIX / name for name in ("include", "share/doc", "share/man", "share/terminfo")}
TEXT_FILES = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/pg_hba.conf": "host all all all scram-sha-256\n",
}


def host_files() -> set[Path]:
    """The shell, and the libraries that the programs take from this machine."""
    linked = [SHELL, PYTHON, PREFIX / "bin/postgres", *ENGINE.glob("_chdb*.so")]
    listing = subprocess.run(["ldd", *linked], capture_output=True, text=True, check=True).stdout
    libraries = {Path(path) for path in re.findall(r"(?:=> |\t)(/.*) \(0x", listing)}
    return {SHELL, *(path for path in libraries if not path.resolve().is_relative_to(PREFIX))}


def open_to_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.mode = 0o755
    return entry


def add_folder(archive: tarfile.TarFile, name: str, mode: int) -> None:
    folder = tarfile.TarInfo(name)
    folder.type, folder.mode = tarfile.DIRTYPE, mode
    archive.addfile(folder)


def add_programs(archive: tarfile.TarFile, left_out: set[Path]) -> None:
    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path("/", entry.name) in left_out else open_to_all(entry)

    for parent in reversed(PREFIX.parents[:-1]):
        add_folder(archive, str(parent.relative_to("/")), 0o755)
    archive.add(PREFIX, filter=wanted)
    archive.add(Path(__file__).parent, SCRIPTS, filter=open_to_all)
    for path in host_files():
        archive.add(path.resolve(), str(path), filter=open_to_all)
    for name, text in TEXT_FILES.items():
        entry = tarfile.TarInfo(name)
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text.encode()))


def build(image: str, port: int, entrypoint: list[str], left_out: set[Path] | None) -> None:
    """Imports all the programs but `left_out`, or MinIO alone, which needs no library."""
    print(f"Building {image}", file=sys.stderr, flush=True)
    changes = [
        f"ENTRYPOINT {json.dumps(entrypoint)}",
        f"EXPOSE {port}",
        f"ENV PYTHONPATH={SCRIPTS} PGDATA=/data/postgres TZ=UTC",
        "VOLUME /data",
    ]
    command = ["docker", "import", *(f"--change={change}" for change in changes), "-", image]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as docker,
        tarfile.open(fileobj=docker.stdin, mode="w|", bufsize=1 << 20) as archive,
    ):
        add_folder(archive, "tmp", 0o1777)
        add_folder(archive, "data", 0o755)
        if left_out is None:
            archive.add(MINIO, "minio", filter=open_to_all)
        else:
            add_programs(archive, left_out | NOT_NEEDED)
    if docker.returncode:
        sys.exit(f"docker could not import {image}")


def main() -> None:
    if sys.platform != "linux":
        sys.exit("stand-ins are made of this machine's programs, so it must run Linux")
    lake, served, bucket = sys.argv[1:]
    clickhouse = ["clickhouse", "/data", "0.0.0.0", "8123", "9000"]
    postgres = ["postgres", "-h", "0.0.0.0", "-c", "hba_file=/etc/pg_hba.conf"]
    build(lake, 8123, [str(PYTHON), "-m", *clickhouse], {MINIO})
    build(served, 5432, [str(PYTHON), "-m", *postgres], {MINIO, ENGINE})
    build(bucket, 9000, ["/minio"], None)


if __name__ == "__main__":
    try:
        main()
    except (FileNotFoundError, BrokenPipeError) as error:
        sys.exit(f"building images needs `ldd`, `docker` and a running engine: {error}")
