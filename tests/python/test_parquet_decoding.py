"""Calve decodes Parquet strings by itself, so PyArrow checks it on every encoding and page layout."""

import random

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
