"""Print the events in a spool's files, as any Avro reader finds them: read_spool.py DIR"""

import json
import sys
from pathlib import Path

import fastavro

if __name__ == "__main__":
    events: list[object] = []
    for path in sorted(Path(sys.argv[1]).glob("*.avro")):
        with path.open("rb") as file:
            events.extend(fastavro.reader(file))
    sys.stdout.write(
        json.dumps(
            events, default=lambda v: v.decode() if isinstance(v, bytes) else str(v)
        )
    )
