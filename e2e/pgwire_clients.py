"""Reads the table kinds with psycopg, psycopg2 and SQLAlchemy, and fails at the first wrong answer.

Takes the URL of a reader who sees no other table.
"""

import sys
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import psycopg
import sqlalchemy as sa
from psycopg.types import TypeInfo

INSTANTS = (
    datetime(2024, 1, 2, 3, 4, 5, 120000),
    datetime(1969, 12, 31),
    datetime.max,
)
# The type that SQLAlchemy reflects, and the values in rows 1 to 3.
COLUMNS: dict[str, tuple[str, Sequence[object]]] = {
    "c_bool": ("BOOLEAN", (True, False, True)),
    "c_int": ("INTEGER", (42, -(2**31), 2**31 - 1)),
    "c_long": ("BIGINT", (2**53 + 1, -(2**63), 2**63 - 1)),
    "c_float": ("REAL", (1.5, float("-inf"), 0.1)),
    "c_double": ("DOUBLE PRECISION", (2.25, float("nan"), sys.float_info.max)),
    "c_decimal": (
        "NUMERIC(38, 2)",
        (Decimal("12.50"), Decimal("-0.01"), Decimal("9" * 36 + ".99")),
    ),
    "c_string": ("TEXT", ("plain", "", "=é😀 'a' \"b\",\\\n")),
    "c_bytes": ("BYTEA", (b"abc", b"", b"\0\xff")),
    "c_uuid": (
        "UUID",
        (UUID("123e4567-e89b-12d3-a456-426614174000"), UUID(int=0), UUID("f" * 32)),
    ),
    "c_date": ("DATE", [date(i.year, i.month, i.day) for i in INSTANTS]),
    "c_time": ("TIME WITHOUT TIME ZONE", (time(3, 4, 5, 120000), time.min, time.max)),
    "c_timestamp": ("TIMESTAMP WITHOUT TIME ZONE", INSTANTS),
    "c_timestamptz": (
        "TIMESTAMP WITH TIME ZONE",
        [i.replace(tzinfo=UTC) for i in INSTANTS],
    ),
    "c_longs": ("BIGINT[]", ([1, 2], [], [None, -3])),
    "c_strings": ("TEXT[]", (["a", "b"], [], [None, "NULL", '{"x",y}'])),
    "c_struct": (
        "JSON",
        ({"x": 1, "label": "a"}, {"x": None, "label": None}, {"x": -1, "label": '"'}),
    ),
    "c_map": ("JSON", ({"k": 1}, {}, {"é": None})),
}
SELECT = f"SELECT {', '.join(COLUMNS)} FROM kinds ORDER BY id"


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        sys.exit(f"{what}: got {got!r}, want {want!r}")


def check_rows(client: str, rows: Sequence[Sequence[object]]) -> None:
    for i, (name, (_, values)) in enumerate(COLUMNS.items()):
        got, want = [row[i] for row in rows], [*values, None, values[0]]
        if name in ("c_float", "c_double"):  # For NaN, and a float4 made a float8.
            style = ".7g" if name == "c_float" else ""
            got, want = (
                [v and format(v, style) for v in column] for column in (got, want)
            )
        expect(f"{client}, {name}", got, want)


def check_psycopg(url: str) -> None:
    with psycopg.connect(url) as conn:
        for binary in (False, True):
            rows = conn.cursor(binary=binary).execute(SELECT).fetchall()
            check_rows(f"psycopg, binary={binary}", rows)
        with conn.cursor("named") as cursor:
            cursor.itersize = 2
            check_rows("a named cursor", list(cursor.execute(SELECT)))
        with conn.pipeline():
            found = {
                (name, mark): conn.execute(
                    f"SELECT id FROM kinds WHERE {name} = {mark} ORDER BY id",
                    [values[0]],
                )
                for name, (kind, values) in COLUMNS.items()
                for mark in ("%t", "%b")
                if kind != "JSON" and name != "c_bool"
            }
        for key, result in found.items():
            expect(f"the parameter {key}", result.fetchall(), [(1,), (5,)])
        try:
            with conn.transaction():
                conn.execute("SELECT * FROM secrets")
            sys.exit("a reader read a hidden table")
        except psycopg.errors.UndefinedTable:
            pass
        info = TypeInfo.fetch(conn, "int8")
        expect("a type", info and (info.oid, info.array_oid), (20, 1016))


def check_sqlalchemy(url: str, driver: str) -> None:
    engine = sa.create_engine(url.replace("postgres:", f"postgresql+{driver}:"))
    expect(driver, sa.inspect(engine).get_table_names(), ["kinds"])
    kinds = sa.Table("kinds", sa.MetaData(), autoload_with=engine)
    expect(driver, [c.name for c in kinds.primary_key], ["id"])
    for name, (kind, _) in COLUMNS.items():
        expect(f"{driver}, {name}", kinds.c[name].type.compile(engine.dialect), kind)
    with engine.connect() as conn:
        select = sa.select(*(kinds.c[name] for name in COLUMNS)).order_by(kinds.c.id)
        check_rows(driver, conn.execute(select).all())
        for name in ("c_bytes", "c_string", "c_timestamptz", "c_uuid", "c_decimal"):
            where = sa.select(kinds.c.id).where(kinds.c[name] == COLUMNS[name][1][2])
            expect(f"{driver}, where {name}", conn.scalars(where).all(), [3])
    engine.dispose()


check_psycopg(sys.argv[1])
check_sqlalchemy(sys.argv[1], "psycopg")
check_sqlalchemy(sys.argv[1], "psycopg2")
