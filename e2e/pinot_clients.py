"""Query a node with Pinot's Python client and with pyarrow: pinot_clients.py URL

The node is that of clients_test.go, where the user ann may read the table kinds.
"""

import base64
import math
import sys
import unittest
import urllib.parse
from datetime import UTC, date, datetime, time
from decimal import Decimal
from http.client import HTTPResponse
from typing import Any
from urllib.request import Request, urlopen

import pinotdb  # type: ignore[import-untyped]
import pyarrow  # type: ignore[import-untyped]
import sqlalchemy as sa

URL = urllib.parse.urlsplit(sys.argv[1])
PASSWORD = "ann's s3cret"
TEXT = "=é😀 'a' \"b\",\\\n"
BIG = "9" * 36 + ".99"
DATES = [date(2024, 1, 2), date(1969, 12, 31), date(9999, 12, 31)]
TIMES = [time(3, 4, 5, 120000), time(0), time(23, 59, 59, 999999)]
UUIDS = [
    "123e4567-e89b-12d3-a456-426614174000",
    "00000000-0000-0000-0000-000000000000",
    "ffffffff-ffff-ffff-ffff-ffffffffffff",
]
INSTANTS = list(map(datetime.combine, DATES, TIMES))

# The first three rows of kinds, by column.
KINDS: dict[str, list[Any]] = {
    "c_bool": [True, False, True],
    "c_int": [42, -(2**31), 2**31 - 1],
    "c_long": [2**53 + 1, -(2**63), 2**63 - 1],
    "c_float": [1.5, -math.inf, 0.10000000149011612],
    "c_double": [2.25, math.nan, sys.float_info.max],
    "c_decimal": [Decimal("12.50"), Decimal("-0.01"), Decimal(BIG)],
    "c_string": ["plain", "", TEXT],
    "c_bytes": [b"abc", b"", b"\x00\xff"],
    "c_uuid": UUIDS,
    "c_date": DATES,
    "c_time": TIMES,
    "c_timestamp": INSTANTS,
    "c_timestamptz": [instant.replace(tzinfo=UTC) for instant in INSTANTS],
    "c_longs": [[1, 2], [], [None, -3]],
    "c_strings": [["a", "b"], [], [None, "NULL", '{"x",y}']],
    "c_struct": [
        {"x": 1, "label": "a"},
        {"x": None, "label": None},
        {"x": -1, "label": '"'},
    ],
    "c_map": [[("k", 1)], [], [("é", None)]],
}
# pinotdb gives decimals and maps as JSON text, as it does from Pinot.
IN_PINOTDB: dict[str, list[Any]] = KINDS | {
    "c_float": [1.5, "-Infinity", 0.1],
    "c_double": [2.25, "NaN", sys.float_info.max],
    "c_decimal": ['"12.50"', '"-0.01"', f'"{BIG}"'],
    "c_bytes": ["616263", "", "00ff"],
    "c_date": [value.isoformat() for value in DATES],
    "c_time": [value.isoformat() for value in TIMES],
    "c_timestamptz": INSTANTS,
    "c_map": ['{"k": 1}', "{}", '{"\\u00e9": null}'],
}


def all_rows(values: list[Any]) -> list[Any]:
    return [*values, None, values[0]]


def connect(**options: object) -> pinotdb.db.Connection:
    login = {"username": "ann", "password": PASSWORD}
    return pinotdb.connect(host=URL.hostname, port=URL.port, **(login | options))


def stream(sql: str) -> HTTPResponse:
    query = urllib.parse.urlencode({"sql": sql})
    headers = {
        "Accept": "application/vnd.apache.arrow.stream",
        "Authorization": "Basic "
        + base64.b64encode(f"ann:{PASSWORD}".encode()).decode(),
    }
    url = f"{URL.geturl()}/query/stream?{query}"
    response: HTTPResponse = urlopen(Request(url, headers=headers))
    return response


class DBAPI(unittest.TestCase):
    def test_every_type(self) -> None:
        cursor = connect().execute(f"SELECT {', '.join(KINDS)} FROM kinds ORDER BY id")
        self.assertEqual([column[0] for column in cursor.description], list(KINDS))
        for name, got in zip(KINDS, zip(*cursor.fetchall(), strict=True), strict=True):
            with self.subTest(name):
                self.assertEqual(list(got), all_rows(IN_PINOTDB[name]))

    def test_parameters_and_options(self) -> None:
        connection = connect(
            path="/query",
            database="default",
            preserve_types=True,
            use_multistage_engine=True,
            query_options="timeoutMs=30000",
        )
        cursor = connection.cursor().execute(
            "SET enableNullHandling=true; SELECT sum(id) FROM kinds"
            " WHERE c_string = %(text)s AND id IN (%(ids)s) AND c_bool = %(on)s",
            {"text": TEXT, "ids": [2, 3], "on": True},
        )
        self.assertEqual(cursor.fetchall(), [[3]])

    def test_figures(self) -> None:
        # The committed file has the ids 1, 2 and a dead 5.
        for condition, read, docs in ("id > 0", 2, 5), ("id > 5", 1, 3):
            cursor = connect().execute(f"SELECT id FROM kinds WHERE {condition}")
            got = cursor.raw_query_response["response"]
            want = {
                "totalDocs": 5,
                "numDocsScanned": docs,
                "numSegmentsQueried": 2,
                "numConsumingSegmentsQueried": 1,
                "numSegmentsProcessed": read,
                "numSegmentsPrunedByServer": 2 - read,
                "tablesQueried": ["kinds"],
                "tablesCommittedOnly": [],
            }
            self.assertEqual({name: got[name] for name in want}, want)

    def test_freshness(self) -> None:
        before = datetime.now(UTC).timestamp()
        cursor = connect().execute("SET waitForLatest=true; SELECT id FROM kinds")
        fresh = cursor.raw_query_response["response"]["minConsumingFreshnessTimeMs"]
        self.assertLessEqual(int(before * 1000), fresh)
        self.assertLessEqual(fresh, datetime.now(UTC).timestamp() * 1000)

    def test_errors_keep_their_cause(self) -> None:
        for sql, options, cause in (
            ("SELEC 1", {}, "'errorCode': 150"),
            ("SELECT nope FROM kinds", {}, "'errorCode': 710"),
            ("SELECT n FROM secrets", {}, "'errorCode': 190"),
            ("SELECT 1", {"database": "sales"}, "'errorCode': 190"),
            ("SELECT 1", {"password": "wrong"}, "401"),
            ("SELECT 1", {"username": None}, "401"),
        ):
            with self.subTest(sql), self.assertRaisesRegex(pinotdb.Error, cause):
                connect(**options).execute(sql)


class SQLAlchemy(unittest.TestCase):
    def setUp(self) -> None:
        url = sa.URL.create(
            "pinot",
            "ann",
            PASSWORD,
            URL.hostname,
            URL.port,
            "query/sql",
            {"controller": URL.geturl()},
        )
        self.engine = sa.create_engine(url)
        self.addCleanup(self.engine.dispose)
        self.kinds = sa.Table("kinds", sa.MetaData(), autoload_with=self.engine)

    def test_only_her_tables_are_listed(self) -> None:
        self.assertEqual(sa.inspect(self.engine).get_table_names(), ["kinds"])

    def test_every_reflected_type(self) -> None:
        # pinotdb's dialect cannot convert its own cells of these types, nor a NaN.
        coerced: dict[str, Any] = {
            "c_decimal": sa.JSON,
            "c_bytes": sa.String,
            "c_double": sa.Float,
        }
        expected: dict[str, list[Any]] = IN_PINOTDB | {
            "c_decimal": [str(value) for value in KINDS["c_decimal"]],
            "c_map": [dict(entries) for entries in KINDS["c_map"]],
        }
        for name in KINDS:
            column: sa.ColumnElement[Any] = self.kinds.c[name]
            if name in coerced:
                column = sa.type_coerce(column, coerced[name])
            with self.subTest(name), self.engine.connect() as connection:
                got = connection.scalars(sa.select(column).order_by(self.kinds.c.id))
                self.assertEqual(got.all(), all_rows(expected[name]))

    def test_numbers_and_times_are_reflected_as_such(self) -> None:
        for name, want in {
            "c_long": sa.BigInteger,
            "c_double": sa.Numeric,
            "c_decimal": sa.Numeric,
            "c_timestamptz": sa.TIMESTAMP,
        }.items():
            self.assertIsInstance(self.kinds.c[name].type, want)

    def test_a_dashboards_query(self) -> None:
        c = self.kinds.c
        query = (
            sa.select(c.c_bool, sa.func.count(), sa.func.sum(c.id).label("total"))
            .where(c.c_string != TEXT)
            .group_by(c.c_bool)
            .order_by(sa.desc(c.c_bool))
            .limit(10)
        )
        with self.engine.connect() as connection:
            rows = [tuple(row) for row in connection.execute(query)]
        self.assertEqual(rows, [(True, 2, 6), (False, 1, 2)])


class Arrow(unittest.TestCase):
    def test_every_type(self) -> None:
        with stream("FROM kinds ORDER BY id") as response:
            table = pyarrow.ipc.open_stream(response).read_all()
        table.validate(full=True)
        for name, want in KINDS.items():
            got = table[name].to_pylist()
            with self.subTest(name):
                if name == "c_double":
                    self.assertEqual(repr(got), repr(all_rows(want)))
                else:
                    self.assertEqual(got, all_rows(want))

    def test_a_late_error_is_no_result(self) -> None:
        late = "if(range < 30000, repeat('x', 1000) || range, error('late'))"
        with stream(f"SELECT {late} FROM range(40000)") as response:
            reader = pyarrow.ipc.open_stream(response)
            with self.assertRaisesRegex(Exception, "IncompleteRead"):
                reader.read_all()


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], warnings="ignore")
