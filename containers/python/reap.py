"""Removes a test stack, in the background, once nothing has used it for a while.

Usage: python -m reap LEASE_FILE IDLE_SECONDS HOME

Users hold a shared lock on LEASE_FILE, which ends with them however they end. Standard input
is a file whose lock says that a reaper is running.
"""

import fcntl
import os
import shutil
import sys
import time
from pathlib import Path

from supervise import close_inherited_files


def wait_until_idle(lease: int, idle_seconds: float) -> None:
    """Returns holding the lease alone, so that a newcomer waits for the removal to end."""
    while True:
        fcntl.flock(lease, fcntl.LOCK_EX)
        # Every user touches the file on arrival, so one that came and went is not missed.
        last_arrival = os.fstat(lease).st_mtime_ns
        fcntl.flock(lease, fcntl.LOCK_UN)
        time.sleep(idle_seconds)
        fcntl.flock(lease, fcntl.LOCK_EX)
        if os.fstat(lease).st_mtime_ns == last_arrival:
            return


def remove(home: Path) -> None:
    for path in home.glob("stack/*/server.lock"):
        with path.open("r+") as lock:
            path.unlink()  # tells the supervisor to stop its server
            fcntl.lockf(lock, fcntl.LOCK_EX)
    shutil.rmtree(home, ignore_errors=True)


def main() -> None:
    lease_file, idle_seconds, home = sys.argv[1:]
    close_inherited_files()
    if os.fork():
        return
    os.setsid()
    wait_until_idle(os.open(lease_file, os.O_RDONLY), float(idle_seconds))
    remove(Path(home))
    os.close(sys.stdin.fileno())  # releases the reaper's lock before the lease


if __name__ == "__main__":
    main()
