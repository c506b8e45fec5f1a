"""Records the stores that a release writes from a generated chain, and the answers that it gives.

    python3 record.py BINARY OUT.json.gz

LEDGERPROOF_LAKE and LEDGERPROOF_SERVED must name empty databases, and pg_dump must be on the path.
"""

import base64
import gzip
import json
import os
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

LEDGERS = 24
LISTS = ["trades", "prices", "prices/latest", "transfers", "events", "contracts"]


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def dump_lake(url: str) -> list[dict[str, str]]:
    """Each table's definition and rows, the views last."""
    parts = urllib.parse.urlsplit(url)
    database = parts.path.strip("/")
    login = base64.b64encode(f"{parts.username}:{parts.password}".encode()).decode()

    def ask(sql: str) -> bytes:
        address = f"http://{parts.hostname}:{parts.port}/?database={database}"
        request = urllib.request.Request(address, sql.encode(), {"Authorization": f"Basic {login}"})
        with urllib.request.urlopen(request) as reply:
            return bytes(reply.read())

    listed = ask(
        "SELECT name, engine, create_table_query FROM system.tables "
        "WHERE database = currentDatabase() ORDER BY engine = 'View', name FORMAT JSONEachRow"
    )
    tables = []
    for table in map(json.loads, listed.splitlines()):
        is_view = table["engine"] == "View"
        rows = b"" if is_view else ask(f"SELECT * FROM {table['name']} FORMAT RowBinary")
        create = table["create_table_query"].replace(f"{database}.", "")
        tables.append({"name": table["name"], "create": create, "rows": rows.hex()})
    return tables


def dump_served(url: str) -> str:
    lines = run("pg_dump", "--no-owner", "--rows-per-insert=1000", url).splitlines()
    # The rest is for psql, or for one version of Postgres.
    skipped = ("\\", "--", "SET transaction_timeout")
    return "\n".join(line for line in lines if not line.startswith(skipped))


def ask_api(binary: str) -> dict[str, Any]:
    command = [binary, "serve", "--listen", "127.0.0.1:0", "--max-page-rows", "10000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            started = next(line for line in server.stderr or [] if "serving on " in line)
            answers: dict[str, Any] = {}

            def ask(path: str) -> Any:
                with urllib.request.urlopen(started.split()[-1] + path) as reply:
                    return answers.setdefault(path, json.load(reply))

            for name in LISTS:
                ask(f"/v1/{name}?limit=10000")
            page = ask("/v1/trades?source=sdex&limit=1")
            trade = page["data"][0]
            market = f"base={trade['sold_asset']}&quote={trade['bought_asset']}"
            ask(f"/v1/candles?{market}&period=minute")
            ask(f"/v1/trades?source=sdex&limit=5&cursor={page['next']}")
            ask(f"/v1/ledgers/{trade['ledger']}")
            return answers
        finally:
            server.terminate()


def main(binary: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run(binary, "fixture", "generate", "--out", f"{folder}/chain", "--ledgers", str(LEDGERS))
        run(binary, "ingest", f"{folder}/chain", "--watch", "all", "--window", "8")
    run(binary, "verify")
    record = {
        "digest": json.loads(run(binary, "digest", "--format", "json")),
        "answers": ask_api(binary),
        "lake": dump_lake(os.environ["LEDGERPROOF_LAKE"]),
        "served": dump_served(os.environ["LEDGERPROOF_SERVED"]),
    }
    Path(out).write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
