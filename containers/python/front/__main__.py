"""Usage: python -m front --path FOLDER --host ADDRESS --port PORT

Takes the variables of ClickHouse's own image: CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.
"""

import argparse
import os
import signal
from pathlib import Path

from front.engine import Engine
from front.request import Credentials
from front.server import Server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", type=Path, required=True)
    parser.add_argument("--host", required=True)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    credentials = Credentials(os.environb[b"CLICKHOUSE_USER"], os.environb[b"CLICKHOUSE_PASSWORD"])
    server = Server((arguments.host, arguments.port), Engine(arguments.path), credentials)
    # The engine has no clean shutdown while statements run, and its parts need none.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os._exit(0))
    print("Ready for connections", flush=True)
    server.serve_forever(poll_interval=0.1)


if __name__ == "__main__":
    main()
