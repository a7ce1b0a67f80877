"""Answer each line of standard input, {"path": ...}, with the rows that Hudi's Python package reads there."""

import json
import sys

from hudi import HudiTableBuilder
from read_tables import spell


def read(path: str) -> object:
    """Return a table's rows. Those of a file from before a column was added lack it, and so get a null."""
    table = HudiTableBuilder.from_base_uri(path).build()
    nulls = dict.fromkeys(table.get_schema().names)
    return spell([nulls | row for batch in table.read() for row in batch.to_pylist()])


def main() -> None:
    """Answer until the input ends."""
    for line in sys.stdin:
        try:
            answer = {"rows": read(json.loads(line)["path"])}
        except Exception as error:  # noqa: BLE001 (The test reports it.)
            answer = {"error": repr(error)}
        sys.stdout.write(json.dumps(answer) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
