"""One stage of a job alone, by each tool at hand. As a program, it prints its CPU seconds and rows."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import polars
import pyarrow.parquet
from engines import Warehouse
from load_peers import TABLE, ZSTD_LEVEL

import calve

type Cost = tuple[float, int]  # CPU seconds, and rows.


def cost_of(work: Callable[[], int]) -> Cost:
    start = time.process_time()
    rows = work()
    return time.process_time() - start, rows


def drain(batches: Any) -> int:
    return sum(map(len, batches))


def parquet_by_pyarrow(source: Path, scratch: Path) -> Cost:
    return cost_of(lambda: drain(pyarrow.parquet.ParquetFile(source).iter_batches(use_threads=False)))


def parquet_by_polars(source: Path, scratch: Path) -> Cost:
    return cost_of(lambda: drain(polars.scan_parquet(source).collect_batches()))


def parquet_by_calve(source: Path, scratch: Path) -> Cost:
    """Calve hands out decoded rows only from a table, so the file is added to one as it is."""
    catalog = Warehouse(scratch).pyiceberg_catalog()
    catalog.create_namespace("db")
    catalog.create_table(TABLE, pyarrow.parquet.read_schema(source)).add_files([source.as_uri()])
    table = calve.Catalog(scratch).load_table(TABLE)
    return cost_of(lambda: drain(pyarrow.RecordBatchReader.from_stream(table.scan())))


def sample_of(folder: Path) -> Any:
    """Rows with every field of the folder's JSON, for the schema. Times are in UTC, and have no zone."""
    return duckdb.read_json(str(max(folder.iterdir())), sample_size=-1)


def json_by_duckdb(source: Path, scratch: Path) -> Cost:
    sample = sample_of(source)
    columns = dict(zip(sample.columns, map(str, sample.types), strict=True))
    db = duckdb.connect(config={"threads": 1})
    rows = db.read_json(f"{source}/*", columns=columns, format="newline_delimited")
    return cost_of(lambda: drain(rows.to_arrow_reader(65_536)))


def json_by_calve(source: Path, scratch: Path) -> Cost:
    """Calve cannot parse without writing. This is a write from JSON less the same write from memory."""
    catalog, like = calve.Catalog(scratch), sample_of(source).limit(0).to_arrow_table()
    cheapest = {"write.parquet.compression-codec": "uncompressed"}
    first, second = (catalog.create_table_like(name, like, properties=cheapest) for name in ("db.a", "db.b"))
    whole, count = cost_of(lambda: first.write(source).rows_written)
    rows = first.scan().to_arrow()
    writing, _ = cost_of(lambda: second.write(rows).rows_written)
    return whole - writing, count


def cost_of_file(write: Callable[[Path], object], scratch: Path) -> Cost:
    def work() -> int:
        write(scratch / "rows.parquet")
        return int(pyarrow.parquet.read_metadata(scratch / "rows.parquet").num_rows)

    return cost_of(work)


def encode_by_pyarrow(source: Path, scratch: Path) -> Cost:
    """With a dictionary only where values repeat, which is faster than the default."""
    rows = pyarrow.parquet.read_table(source)
    head = rows.slice(0, 100_000)
    repeating = [name for name in rows.column_names if len(head[name].unique()) < len(head) / 10]
    options = {"compression": "zstd", "compression_level": ZSTD_LEVEL, "use_dictionary": repeating}
    return cost_of_file(lambda path: pyarrow.parquet.write_table(rows, path, **options), scratch)


def encode_by_polars(source: Path, scratch: Path) -> Cost:
    rows = polars.read_parquet(source)
    return cost_of_file(
        lambda path: rows.write_parquet(path, compression="zstd", compression_level=ZSTD_LEVEL), scratch
    )


def encode_by_calve(source: Path, scratch: Path) -> Cost:
    rows = pyarrow.parquet.read_table(source)
    table = calve.Catalog(scratch).create_table_like(TABLE, source)
    return cost_of(lambda: table.write(rows).rows_written)


STAGES = {
    "decode Parquet": {"PyArrow": parquet_by_pyarrow, "Polars": parquet_by_polars, "Calve": parquet_by_calve},
    "decode JSON": {"DuckDB": json_by_duckdb, "Calve": json_by_calve},
    "encode": {"PyArrow": encode_by_pyarrow, "Polars": encode_by_polars, "Calve": encode_by_calve},
}

if __name__ == "__main__":
    stage, tool, source, scratch = sys.argv[1:]
    print(*STAGES[stage][tool](Path(source), Path(scratch)))
