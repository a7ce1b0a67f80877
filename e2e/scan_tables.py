"""Answer each line of standard input with a line of JSON, which has "rows" or "error".

A line is {"catalog": {...}} to open a catalog, {"table": ..., "equal": {...}} to
read the rows that have those values, or {"describe": TABLE}.
"""

import base64
import json
import sys
import traceback
import uuid

from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import (
    AlwaysTrue,
    And,
    BooleanExpression,
    EqualTo,
    IsNull,
    Reference,
)
from pyiceberg.expressions.literals import literal
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.types import BinaryType, UUIDType

from read_tables import spell

Value = str | int | float | bool | bytes | None


def equal(table: Table, column: str, value: Value) -> BooleanExpression:
    """Return the test that a column has a value, spelled as in the expected rows."""
    match value, table.schema().find_type(column):
        case None, _:
            return IsNull(term=Reference(column))
        case str(text), BinaryType():
            value = base64.b64decode(text)
        case str(text), UUIDType():
            value = uuid.UUID(text).bytes
    return EqualTo(term=Reference(column), value=literal(value))


def scan(table: Table, values: dict[str, Value]) -> object:
    """Return the live rows that have these values."""
    test: BooleanExpression = AlwaysTrue()
    for column, value in values.items():
        test = And(test, equal(table, column, value))
    return spell(table.scan(test).to_arrow().to_pylist())


def describe(table: Table) -> dict[str, object]:
    """Return a table's layout, and what its current snapshot holds."""
    snapshot = table.current_snapshot()
    assert snapshot is not None
    files = [
        entry.data_file
        for manifest in snapshot.manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    ]
    deletes = [file for file in files if file.content != DataFileContent.DATA]
    return {
        "Version": table.format_version,
        "PartitionFields": len(table.spec().fields),
        "Properties": table.properties,
        "Location": table.location(),
        "MetadataFile": table.metadata_location,
        "Current": snapshot.snapshot_id,
        "ManifestList": snapshot.manifest_list,
        "DataFiles": len(files) - len(deletes),
        "DeleteFormats": sorted({FileFormat(f.file_format).name for f in deletes}),
    }


def main() -> None:
    """Serve until standard input ends."""
    for line in sys.stdin:
        request = json.loads(line)
        answer: dict[str, object] = {}
        try:
            if "catalog" in request:
                catalog = load_catalog("tarn", **request["catalog"])
            elif "describe" in request:
                answer["rows"] = [describe(catalog.load_table(request["describe"]))]
            else:
                table = catalog.load_table(request["table"])
                answer["rows"] = scan(table, request["equal"] or {})
        except Exception:  # noqa: BLE001 (The test reports it.)
            answer["error"] = traceback.format_exc(limit=-3)
        sys.stdout.write(json.dumps(answer) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
