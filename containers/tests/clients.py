"""Writes with each of ClickHouse's Python clients, and reads with the other.

Usage: python clients.py, with HTTP_URL and TCP_URL set. Prints the rows that each client sees.
"""

import os

import clickhouse_connect
import clickhouse_driver
from clickhouse_driver.errors import ServerException


def main() -> None:
    http = clickhouse_connect.get_client(dsn=os.environ["HTTP_URL"])
    tcp = clickhouse_driver.Client.from_url(os.environ["TCP_URL"])
    http.command("CREATE TABLE notes (text String) ENGINE MergeTree ORDER BY text")
    http.insert("notes", [["by HTTP"]], settings={"async_insert": 0})
    tcp.execute("INSERT INTO notes VALUES", [["by TCP"]], settings={"async_insert": 0})
    select = "SELECT text FROM notes ORDER BY text"
    print(http.query(select).result_rows)
    print(tcp.execute(select))

    address = os.environ["TCP_URL"].split("@")[1].split("/")[0]
    for user in ("ledgerproof:wrong", "default"):
        try:
            clickhouse_driver.Client.from_url(f"clickhouse://{user}@{address}").execute("SELECT 1")
        except (ServerException, EOFError):
            print(f"{user} is refused")


if __name__ == "__main__":
    main()
