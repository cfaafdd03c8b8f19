"""Calve decodes flat Parquet columns by itself, so PyArrow checks it on every encoding and page layout."""

import random
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 20_000

LAYOUTS = {
    "dictionary": {},
    "dictionary that overflows": {"dictionary_pagesize_limit": 2000},
    **{
        encoding: {"use_dictionary": False, "column_encoding": encoding}
        for encoding in ("PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY")
    },
}


@pytest.fixture(scope="module")
def strings():
    draw = random.Random(1)
    short = ["", "a", "経済", "x" * 32]
    columns = {
        "short": [draw.choice([*short, None]) for _ in range(ROWS)],
        "long": [draw.choice([*short, "y" * 33, "z" * 900]) for _ in range(ROWS)],
        "late": [None if row < 15_000 else f"v{row}" for row in range(ROWS)],
        "empty": [""] * ROWS,
        "never": pa.nulls(ROWS, pa.string()),
        "bytes": [draw.randbytes(draw.randrange(40)) for _ in range(ROWS)],
    }
    table = pa.table(columns)
    return table.cast(table.schema.set(1, table.schema.field(1).with_nullable(False)))


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_strings(warehouse, tmp_path, strings, layout, page_version):
    path = tmp_path / "in.parquet"
    options = {"data_page_version": page_version, "data_page_size": 3000, "write_batch_size": 777}
    pq.write_table(strings, path, row_group_size=17_001, **options, **LAYOUTS[layout])
    warehouse.run("write", "db.t", path)
    assert warehouse.scan("db.t").to_pydict() == strings.to_pydict()


@pytest.fixture(scope="module")
def numbers():
    draw = random.Random(1)
    kinds = {
        "int": (pa.int32(), lambda: draw.randrange(-(2**31), 2**31)),
        "long": (pa.int64(), lambda: draw.choice([-(2**63), -1, 0, 2**63 - 1])),
        "date": (pa.date32(), lambda: date.fromordinal(draw.randrange(700_000, 701_000))),
        "time": (pa.timestamp("us", "UTC"), lambda: draw.randrange(2**50)),
        "cents": (pa.decimal128(9, 2), lambda: Decimal(draw.randrange(-999, 999)) / 100),
        "micros": (pa.decimal128(18, 6), lambda: Decimal(draw.randrange(-(10**17), 10**17)) / 10**6),
        "float": (pa.float32(), lambda: draw.randrange(-500, 500) / 8),
        "double": (pa.float64(), draw.random),
    }
    presence = {
        "required": lambda row: True,
        "full": lambda row: True,
        "half": lambda row: draw.random() < 0.5,
        "late": lambda row: row >= 15_001,
        "once_null": lambda row: row != 9_003,
        "never": lambda row: False,
    }
    fields, columns = [], []
    for kind, (arrow_type, value) in kinds.items():
        for name, is_present in presence.items():
            fields.append(pa.field(f"{kind}_{name}", arrow_type, nullable=name != "required"))
            columns.append([value() if is_present(row) else None for row in range(ROWS)])
    return pa.table(columns, pa.schema(fields))


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "layout", ["dictionary", "dictionary that overflows", "PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
)
def test_numbers(warehouse, tmp_path, numbers, layout, page_version):
    path = tmp_path / "in.parquet"
    if layout == "DELTA_BINARY_PACKED":
        numbers = numbers.select([f.name for f in numbers.schema if not pa.types.is_floating(f.type)])
    options = {"data_page_version": page_version, "data_page_size": 3000, "write_batch_size": 777}
    options |= LAYOUTS.get(layout, {"use_dictionary": False, "column_encoding": layout})
    pq.write_table(numbers, path, row_group_size=17_001, store_decimal_as_integer=True, **options)
    warehouse.run("write", "db.t", path)
    written = warehouse.pyiceberg("db.t").scan().to_arrow()
    assert written.cast(numbers.schema).equals(numbers)
    assert warehouse.scan("db.t").cast(numbers.schema).equals(numbers)
