"""How each peer loads a file. As a program, it times one load: imports and set-up are left out."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import Warehouse

TABLE = "db.ads"
ZSTD_LEVEL = 1
ICEBERG_PROPERTIES = {
    "write.parquet.compression-codec": "zstd",
    "write.parquet.compression-level": str(ZSTD_LEVEL),
}

type Ready = Callable[[], object]


@dataclass(frozen=True)
class Job:
    source: str  # Parquet, JSON lines, or CSV in which null is NA.
    expected: str  # The same rows in Parquet. Every engine is given its schema.
    time_column: str = ""
    unit: str = ""  # Of the partitions, if any: hour, day or month.

    @property
    def format(self) -> str:
        return Path(self.source).suffix[1:]


def load_pyiceberg(job: Job, out: Path) -> Ready:
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet

    schema = pyarrow.parquet.read_schema(job.expected)
    catalog = Warehouse(out).pyiceberg_catalog()
    catalog.create_namespace("db")
    table = catalog.create_table(TABLE, schema, properties=ICEBERG_PROPERTIES)
    if job.unit:
        table.update_spec().add_field(job.time_column, job.unit).commit()
    readers: dict[str, Callable[[str], Any]] = {
        "parquet": pyarrow.parquet.read_table,
        "csv": lambda path: pyarrow.csv.read_csv(
            path, convert_options=pyarrow.csv.ConvertOptions(column_types=schema)
        ),
        "jsonl": lambda path: pyarrow.json.read_json(
            path, parse_options=pyarrow.json.ParseOptions(explicit_schema=schema)
        ),
    }
    return lambda: table.append(readers[job.format](job.source))


def duckdb_rows(job: Job) -> tuple[Any, str]:
    """A connection, and the input as its SQL reads it."""
    import duckdb

    db = duckdb.connect(
        config={
            "preserve_insertion_order": False,
            "threads": len(os.sched_getaffinity(0)),
            "autoinstall_known_extensions": False,
        }
    )
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    like = db.read_parquet(job.expected)
    db.execute("SET VARIABLE source = ?", [job.source])
    db.execute("SET VARIABLE columns = ?", [dict(zip(like.columns, map(str, like.types), strict=True))])
    columns = "columns = getvariable('columns'), auto_detect = false"
    return db, {
        "parquet": "read_parquet(getvariable('source'))",
        "csv": f"read_csv(getvariable('source'), {columns}, header = true, nullstr = 'NA')",
        "jsonl": f"read_json(getvariable('source'), {columns}, format = 'newline_delimited')",
    }[job.format]


def load_duckdb(job: Job, out: Path) -> Ready:
    db, rows = duckdb_rows(job)
    micros = f"epoch_us({job.time_column})"
    part = {
        "": "",
        "hour": f", {micros} // 3600000000 AS part",
        "day": f", {micros} // 86400000000 AS part",
        "month": f", date_diff('month', TIMESTAMP '1970-01-01', make_timestamp({micros})) AS part",
    }[job.unit]
    layout = "PARTITION_BY part" if job.unit else "PER_THREAD_OUTPUT"
    query = (
        f"COPY (SELECT *{part} FROM {rows})"
        f" TO $out (FORMAT parquet, {layout}, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL})"
    )
    return lambda: db.execute(query, {"out": str(out)})


def load_polars(job: Job, out: Path) -> Ready:
    import polars

    schema = polars.read_parquet_schema(job.expected)
    scanners: dict[str, Callable[[str], Any]] = {
        "parquet": polars.scan_parquet,
        "csv": lambda path: polars.scan_csv(path, schema=schema, null_values="NA"),
        "jsonl": lambda path: polars.scan_ndjson(path, schema=schema),
    }
    target: Any = out / "rows.parquet"
    if job.unit:
        times = polars.col(job.time_column).dt
        part = {
            "hour": times.epoch("s") // 3600,
            "day": times.epoch("d"),
            "month": times.year() * 12 + times.month(),
        }[job.unit]
        target = polars.PartitionBy(out, key={"part": part}, include_key=False)
    rows = scanners[job.format](job.source)
    return lambda: rows.sink_parquet(target, compression="zstd", compression_level=ZSTD_LEVEL, mkdir=True)


PEERS = {"PyIceberg": load_pyiceberg, "DuckDB": load_duckdb, "Polars": load_polars}

if __name__ == "__main__":
    ready = PEERS[sys.argv[1]](Job(**json.loads(sys.argv[2])), Path(sys.argv[3]))
    start = time.perf_counter()
    ready()
    print(time.perf_counter() - start)
