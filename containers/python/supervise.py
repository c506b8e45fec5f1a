"""Starts a server apart from the caller, and returns once the server holds its lock.

Usage: python -m supervise LOCK_FILE STOP_SIGNAL PROGRAM [ARGUMENT...]

The server's own process holds a POSIX lock on LOCK_FILE. The kernel drops that lock when the
process ends and names its holder to anyone who asks, so there is no pid file to go stale.
If LOCK_FILE is deleted, as it is with its home, the server is sent STOP_SIGNAL.
"""

import contextlib
import fcntl
import os
import resource
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

POLL_SECONDS = 0.5
# The usual 256 or 1,024 open files are too few for ClickHouse. macOS allows no more than this.
OPEN_FILES = 10_240


def close_inherited_files() -> None:
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        if descriptor > sys.stderr.fileno():
            with contextlib.suppress(OSError):  # the listing names its own descriptor
                os.close(descriptor)


def allow_many_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = max(soft, OPEN_FILES) if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def become_server(lock: int, command: list[str]) -> NoReturn:
    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.set_inheritable(lock, True)
    os.execv(command[0], command)


def end_with_the_server(*_: object) -> None:
    if os.waitpid(-1, os.WNOHANG) != (0, 0):
        os._exit(0)


def watch(server: int, lock: int, stop: signal.Signals) -> NoReturn:
    # Until it is waited for, a child keeps its pid, so the signal cannot reach another process.
    while True:
        if os.fstat(lock).st_nlink == 0:
            os.kill(server, stop)
        time.sleep(POLL_SECONDS)


def main() -> None:
    lock_file, stop, *command = sys.argv[1:]
    close_inherited_files()
    allow_many_open_files()
    os.umask(0o077)
    # The last writing end closes when the server, holding its lock, replaces its program.
    started, starting = os.pipe()
    if os.fork():
        os.close(starting)
        os.read(started, 1)
        return
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    lock = os.open(lock_file, os.O_RDWR | os.O_CREAT, 0o600)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # the caller's mask is inherited
    signal.signal(signal.SIGCHLD, end_with_the_server)
    if (server := os.fork()) == 0:
        become_server(lock, command)
    os.close(starting)
    watch(server, lock, signal.Signals[stop])


if __name__ == "__main__":
    main()
