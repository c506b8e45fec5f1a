"""Creates a Postgres cluster if there is none, then becomes its server.

Usage: python -m postgres [ARGUMENT...]

Takes the variables of Postgres's own image: PGDATA, POSTGRES_USER, POSTGRES_PASSWORD and
POSTGRES_DB. The caller sees to it that no other postmaster has PGDATA.
"""

import ctypes
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(sys.prefix) / "bin"

# From linux/prctl.h, linux/securebits.h and linux/capability.h.
PR_CAPBSET_READ = 23
PR_SET_SECUREBITS = 28
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2
SECBIT_NO_SETUID_FIXUP = 1 << 2
CAPABILITY_VERSION_3 = 0x20080522
CAP_DAC_OVERRIDE = 1
CAP_DAC_READ_SEARCH = 2


def prctl(*arguments: int) -> int:
    padded = (*arguments, 0, 0, 0, 0)[:5]
    return int(ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, padded)))


def keep_only_the_right_to_search() -> None:
    # A Docker container has only the wider of these two capabilities.
    narrow = prctl(PR_CAPBSET_READ, CAP_DAC_READ_SEARCH) == 1
    capability = CAP_DAC_READ_SEARCH if narrow else CAP_DAC_OVERRIDE
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    for mask in (1 << capability, 0):
        if ctypes.CDLL(None).capset(header, (ctypes.c_uint32 * 6)(mask, mask, mask)) == 0:
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability)
            return
    sys.exit("could not give up root's capabilities")


def leave_root() -> None:
    """Postgres refuses root, so root runs it as `nobody`.

    That user cannot enter a private folder such as /root. Rather than open the folder to
    everyone, on Linux this one process keeps root's right to pass through it.
    """
    if os.geteuid() != 0:
        return
    nobody = pwd.getpwnam("nobody")
    keeps_rights = sys.platform == "linux" and prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0
    os.setgroups([])
    os.setgid(nobody.pw_gid)
    os.setuid(nobody.pw_uid)
    if keeps_rights:
        keep_only_the_right_to_search()


def hand_over(*paths: Path) -> None:
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        for path in paths:
            os.chown(path, nobody.pw_uid, nobody.pw_gid)


def run(program: str, *arguments: str | Path, statement: str = "") -> None:
    command = [PROGRAMS / program, *arguments]
    if subprocess.run(command, input=statement, text=True, preexec_fn=leave_root).returncode:
        sys.exit(f"{program} failed")


def create_cluster(data: Path, password: str, durable: bool) -> None:
    """Builds the cluster beside its place and renames it, so that it is whole or absent."""
    data.parent.mkdir(parents=True, exist_ok=True)
    for interrupted in data.parent.glob("creating-*"):
        shutil.rmtree(interrupted, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(prefix="creating-", dir=data.parent))
    cluster, password_file = scratch / "data", scratch / "password"
    password_file.touch(0o600)
    password_file.write_text(password)
    hand_over(scratch, password_file)
    options = ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
    user = os.environ["POSTGRES_USER"]
    run("initdb", "-D", cluster, "-U", user, "--pwfile", password_file, *options)
    statement = f'CREATE DATABASE "{os.environ["POSTGRES_DB"]}"\n'
    single = ["--single", "-F", "-c", "exit_on_error=on"]
    run("postgres", *single, "-D", cluster, "postgres", statement=statement)
    if durable:
        run("initdb", "--sync-only", "-D", cluster)
    cluster.rename(data)
    shutil.rmtree(scratch)
    os.fsync(os.open(data.parent, os.O_RDONLY))


def main() -> None:
    arguments = sys.argv[1:]
    data, password = Path(os.environ["PGDATA"]), os.environ.pop("POSTGRES_PASSWORD")
    if not data.exists():
        create_cluster(data, password, durable="fsync=off" not in arguments)
    # After a crash this names a pid that may be another process's by now, and Postgres would
    # refuse to start. It still waits for a dead postmaster's children, by their shared memory.
    (data / "postmaster.pid").unlink(missing_ok=True)
    if data.stat().st_uid == 0:  # root has copied or restored the home
        hand_over(data, *data.rglob("*"))
    leave_root()
    server = str(PROGRAMS / "postgres")
    os.execv(server, [server, *arguments])


if __name__ == "__main__":
    main()
