"""Reads a warehouse with pyiceberg, holds it to the generated schemas, and prints its rows."""

import json
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

GENERATED = Path(__file__).parents[2] / "contract" / "generated"
ARROW_TYPES = {"utf8": "string", "int": "long", "bool": "boolean", "timestamp": "timestamptz"}
# Rows beyond this many are only counted.
SHOWN_ROWS = 100


def from_contract(field: dict[str, Any]) -> tuple[Any, ...]:
    kind = field["type"]["name"]
    children = [from_contract(child) for child in field["children"]]
    return (field["name"], field["nullable"], children or ARROW_TYPES[kind])


def from_table(field: Any) -> tuple[Any, ...]:
    kind = field.field_type
    inner = [kind.element_field] if hasattr(kind, "element_field") else getattr(kind, "fields", [])
    return (field.name, field.optional, [from_table(child) for child in inner] or str(kind))


def as_text(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def read(table: Any, name: str) -> dict[str, Any]:
    contract = json.loads((GENERATED / "arrow" / f"{name}.json").read_text())
    columns = [from_table(field) for field in table.schema().fields]
    assert columns == [from_contract(field) for field in contract["fields"]], name

    stored = table.scan().to_arrow()
    rows = json.loads(json.dumps(stored.slice(0, SHOWN_ROWS).to_pylist(), default=as_text))
    schema = json.loads((GENERATED / "json-schema" / f"{name}.json").read_text())
    Draft7Validator.check_schema(schema)
    for row in rows:
        Draft7Validator(schema).validate(row)

    # With no catalog, a reader finds the same version by the hint in the table's folder.
    hinted = StaticTable.from_metadata(table.location(), table.io.properties)
    assert hinted.metadata_location == table.metadata_location, name

    # A filter on the partition column finds its rows only if partitions and bounds are right.
    late = "block_time >= '2026-01-01T10:00:00+00:00'"
    return {
        "count": stored.num_rows,
        "late": table.scan(row_filter=late).to_arrow().num_rows if table.spec().fields else None,
        "partitions": [str(field.transform) for field in table.spec().fields],
        "version": table.properties["ledgerproof.contract.version"],
        "rows": rows,
    }


def main() -> None:
    catalog = SqlCatalog("ledgerproof", **json.loads(os.environ["CATALOG_PROPERTIES"]))
    names = catalog.list_tables("hypercore")
    json.dump({name[1]: read(catalog.load_table(name), name[1]) for name in names}, sys.stdout)


if __name__ == "__main__":
    main()
