"""Rows of every Iceberg type, and the transforms that apply to each."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.compute


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    arrow: pa.DataType
    values: list  # Six, ascending. The seventh row is null.
    transforms: tuple = ()
    since: int = 1
    in_spark: bool = True

    def array(self):
        return pa.array([*self.values, None], self.arrow)


def decimals(text):
    return [Decimal(number) for number in text.split()]


def times(zone):
    texts = ["0001-01-01", "1582-10-10T12:00", "1969-12-31T23:59:58.999999", "1970-01-01"]
    texts += ["2017-11-16T22:31:08.000001", "9999-12-31T23:59:59.999999"]
    return [datetime.fromisoformat(text).replace(tzinfo=zone) for text in texts]


CUT = ("identity", "bucket(7, {})", "truncate(10, {})")
HASHED = CUT[:2]
NANOS = [-(9 * 10**18), -(10**9) - 1, 0, 1, 1510871468000001001, 9 * 10**18]
STRINGS = ["", "a/b c", "ab" + "\ud7ff" * 20, "b", "\uffff", "\U0001f4b0" * 20]
BYTES = [b"", b"\x00\x01", b"\x7f" * 20, b"\x80", b"\xfe", b"\xfe" + b"\xff" * 20]
UUIDS = [
    UUID(f"{head}9c3e09-677c-4bbd-a479-3f349cb785e7").bytes for head in ["00", "10", "7f", "80", "f7", "ff"]
]
INSTANT = pa.timestamp("us", "UTC")

PRIMITIVES = [
    Column("b", "boolean", pa.bool_(), [False] * 3 + [True] * 3, ("identity",)),
    Column("i", "int", pa.int32(), [-2147483640, -11, -1, 0, 34, 2**31 - 1], CUT),
    Column("l", "bigint", pa.int64(), [-(2**63) + 8, -(2**40), -1, 34, 2**53 + 1, 2**63 - 1], CUT),
    Column("f", "float", pa.float32(), [-math.inf, -1.5, -0.25, 0.5, 3.0, math.inf], ("identity",)),
    Column("d", "double", pa.float64(), [-1e308, -1.5, -5e-324, 0.1, 3.0, 1e308], ("identity",)),
    Column(
        "d9", "decimal(9,2)", pa.decimal128(9, 2), decimals("-1.28 -1.00 -0.01 0.00 14.20 9999999.99"), CUT
    ),
    Column("d18", "decimal(18,0)", pa.decimal128(18, 0), decimals(f"-32768 -3 -1 127 128 {'9' * 18}"), CUT),
    Column(
        "d38",
        "decimal(38,1)",
        pa.decimal128(38, 1),
        decimals(f"-{'9' * 36}.9 -2.0 -0.1 0.1 5.5 {'9' * 37}.9"),
        CUT,
    ),
    Column("s", "string", pa.string(), STRINGS, CUT),
    Column("bin", "binary", pa.binary(), BYTES, CUT),
    Column(
        "fix", "fixed(2)", pa.binary(2), [bytes([head, 1]) for head in (0, 1, 127, 128, 254, 255)], HASHED
    ),
    Column("u", "uuid", pa.uuid(), UUIDS, HASHED),
    Column(
        "t",
        "time",
        pa.time64("us"),
        [time(hour, 31, 8, hour) for hour in (0, 1, 5, 12, 22, 23)],
        HASHED,
        1,
        False,
    ),
]
# A spec may have only one time transform of a column, so each gets a column of its own.
for prefix, name, arrow, values, units, since in [
    ("dt", "date", pa.date32(), [moment.date() for moment in times(None)], "years months days", 1),
    ("ts", "timestamp_ntz", pa.timestamp("us"), times(None), "years months days hours", 1),
    ("tz", "timestamptz", INSTANT, times(UTC), "years months days hours", 1),
    ("ns", "timestamp_ns", pa.timestamp("ns"), NANOS, "years months days hours", 3),
    ("nz", "timestamptz_ns", pa.timestamp("ns", "UTC"), NANOS, "years months days hours", 3),
]:
    PRIMITIVES.append(Column(prefix, name, arrow, values, HASHED, since, since == 1))
    PRIMITIVES += [
        Column(f"{prefix}_in_{unit}", name, arrow, values, (unit + "({})",), since, since == 1)
        for unit in units.split()
    ]

POINT = pa.struct([("x", pa.int32()), ("a.b 9", pa.list_(pa.string()))])
POINTS = [{"x": 1, "a.b 9": ["p", None]}, {"x": None, "a.b 9": None}, None, {"x": 2, "a.b 9": []}]
NESTED = [
    Column("point", "struct<x: int, `a.b 9`: array<string>>", POINT, POINTS + POINTS[:2]),
    Column(
        "points", "array<struct<x: int, `a.b 9`: array<string>>>", pa.list_(POINT), [POINTS, [], None] * 2
    ),
    Column(
        "by_name",
        "map<string, double>",
        pa.map_(pa.string(), pa.float64()),
        [[("k", 1.5), ("n", None)], []] * 3,
    ),
    Column(
        "by_day",
        "map<date, array<decimal(9,2)>>",
        pa.map_(pa.date32(), pa.list_(pa.decimal128(9, 2))),
        [[(date(1969, 1, 1), decimals("-1.28"))], None] * 3,
    ),
]
ID = Column("id", "int not null", pa.int32(), [])


def for_bounds(version, spark_only=False):
    columns = [column for column in PRIMITIVES if "_in_" not in column.name] + NESTED
    return [c for c in columns if c.since <= version and (c.in_spark or not spark_only)]


def for_partitions(version, spark_only=False):
    return [c for c in PRIMITIVES if c.since <= version and (c.in_spark or not spark_only)]


def rows_of(columns):
    return pa.table(
        {"id": pa.array(range(7), pa.int32())} | {column.name: column.array() for column in columns}
    )


def load(warehouse, table, columns, version, file_format="parquet", partitioned=False):
    """Has Calve create and fill the table. Unpartitioned, it has a file for each two rows; partitioned, it
    has a file for each row and no column metrics, so that only partition values can rule a file out."""
    schema = ", ".join(f"{column.name} {column.type}" for column in [ID, *columns])
    options = ["--format-version", version, "--property", f"write.format.default={file_format}"]
    if partitioned:
        fields = [c.name if t == "identity" else t.format(c.name) for c in columns for t in c.transforms]
        options += ["--partition-by", ", ".join([*fields, "void(id)"])]
        options += ["--property", "write.metadata.metrics.default=none"]
    warehouse.run("create", table, "--schema", schema, *options)
    rows, source = rows_of(columns), warehouse.path.parent / "rows.arrow"
    for part in [rows] if partitioned else [rows.slice(first, 2) for first in (0, 2, 4, 6)]:
        with pa.ipc.new_file(source, part.schema) as writer:
            writer.write(part)
        warehouse.run("write", table, source)


def assert_rows(actual, columns):
    """That an engine's Arrow table has exactly the rows of `rows_of(columns)`."""
    actual = actual.combine_chunks()
    actual = actual.take(pa.compute.sort_indices(actual["id"]))
    assert actual["id"].to_pylist() == list(range(7))
    for column in columns:
        found, expected = actual[column.name], column.array()
        if column.type.endswith("_ns"):
            found, expected = found.cast(column.arrow).cast(pa.int64()), expected.cast(pa.int64())
        found, expected = found.to_pylist(), expected.to_pylist()
        if column.type == "uuid":
            found = [
                UUID(v) if isinstance(v, str) else UUID(bytes=v) if isinstance(v, bytes) else v for v in found
            ]
        assert found == expected, (column.name, found)
