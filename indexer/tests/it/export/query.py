"""Runs each argument in DuckDB, and prints its rows as one line of JSON.

Times are written as `decode` writes them, and JSON is parsed. All other values become text.
"""

import json
import sys
from typing import Any

import duckdb

TIME = "TIMESTAMP WITH TIME ZONE"


def as_text(name: str, kind: str) -> str:
    if kind == TIME:
        return (
            f"""regexp_replace(strftime("{name}", '%Y-%m-%dT%H:%M:%S.%g'), '\\.?0*$', '') || 'Z'"""
        )
    return f'"{name}"::VARCHAR'


def rows_of(connection: Any, query: str) -> list[dict[str, Any]]:
    result = connection.sql(query)
    columns = [(name, str(kind)) for name, kind in zip(result.columns, result.types)]
    rows = result.select(", ".join(as_text(*column) for column in columns)).fetchall()
    return [
        {
            name: json.loads(value) if kind == "JSON" and value is not None else value
            for (name, kind), value in zip(columns, row)
        }
        for row in rows
    ]


def main() -> None:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    for query in sys.argv[1:]:
        print(json.dumps(rows_of(connection, query)))


main()
