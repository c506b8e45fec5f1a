"""Installs the pinned programs, and a Python of their own, into one folder.

Usage: python3 install.py FOLDER PINS_AS_JSON

This file alone runs on the user's Python, so it keeps to version 3.9. Packages bake their
location in, so the folder is filled in place; the caller marks it as complete afterwards.
"""

from __future__ import annotations

import asyncio
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

# The newest release that runs on Python 3.9, which macOS ships.
INSTALLER = "py-rattler==0.25.0"
# Where Debian and Fedora keep pip for virtual environments.
WHEEL_FOLDERS = ["/usr/share/python-wheels", "/usr/share/python3-wheels"]


def report(step: str) -> None:
    print(f"  {step}", file=sys.stderr, flush=True)


def succeeds(command: list[str]) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def find_pip(scratch: Path) -> list[str]:
    """A command that runs pip: distributions leave out pip, ensurepip or either."""
    if succeeds([sys.executable, "-m", "pip", "--version"]):
        return [sys.executable, "-m", "pip"]
    if succeeds([sys.executable, "-m", "venv", str(scratch / "venv")]):
        return [str(scratch / "venv/bin/python"), "-m", "pip"]
    for folder in WHEEL_FOLDERS:
        for wheel in Path(folder).glob("pip-*.whl"):
            return [sys.executable, str(wheel / "pip")]
    sys.exit(f"{sys.executable} has neither pip nor ensurepip: install python3-pip or python3-venv")


def pip_install(pip: list[str], arguments: list[str]) -> None:
    exact = ["--quiet", "--only-binary", ":all:", "--no-deps", "--no-user"]
    overrides = {
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    command = [*pip, "install", *exact, *arguments]
    if subprocess.run(command, env=os.environ | overrides, check=False).returncode:
        sys.exit("pip failed; its message is above")


async def install_conda_packages(specs: list[str], prefix: Path, cache: Path) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=cache, show_progress=False)


def main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit(f"Python 3.9 or later is needed, and {sys.executable} is older")
    prefix, pins = Path(sys.argv[1]), json.loads(sys.argv[2])
    scratch = prefix / "scratch"
    report("1/3 the installer")
    pip_install(find_pip(scratch), ["--target", str(scratch / "installer"), INSTALLER])
    sys.path.insert(0, str(scratch / "installer"))
    report("2/3 Postgres and MinIO")
    try:
        asyncio.run(install_conda_packages(pins["conda"], prefix, scratch / "cache"))
    except Exception as error:  # the installer's errors have no common base
        sys.exit(f"could not install from conda-forge: {error}")
    report("3/3 ClickHouse")
    pip_install([str(prefix / "bin/python3"), "-I", "-m", "pip"], pins["wheels"])
    shutil.rmtree(scratch)
    os.sync()  # the mark of completion must not reach the disk before the programs
    os._exit(0)  # the installer's native threads can crash an orderly shutdown


if __name__ == "__main__":
    main()
