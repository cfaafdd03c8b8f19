"""DuckDB's own Iceberg writer, on a REST catalog. As a program, it times one load."""

import hashlib
import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

from harness import Context, measure
from load_peers import ICEBERG_PROPERTIES, TABLE, Job, duckdb_rows
from loaders import Load, Loader, planned_files

NAME = "DuckDB's Iceberg writer"
REQUIREMENTS = Path(__file__).resolve().parents[1] / "tools" / "duckdb-iceberg-requirements.txt"


def installed(context: Context) -> Path:
    """The folder of its DuckDB and the extensions."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
    return context.cached(
        f"duckdb-iceberg-{hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]}",
        lambda out: measure([*pip, "--requirement", REQUIREMENTS, "--target", out]),
    )


def load(loader: Loader, url: str) -> Load:
    from pyarrow.parquet import read_schema
    from pyiceberg.catalog.rest import RestCatalog

    job, packages, warehouse = loader.job, installed(loader.context), loader.context.warehouse().path
    catalog = RestCatalog("rest", uri=url, warehouse=str(warehouse))
    catalog.create_namespace("db")
    table = catalog.create_table(TABLE, read_schema(job.expected), properties=ICEBERG_PROPERTIES)
    table.update_spec().add_field(job.time_column, job.unit).commit()
    command = [sys.executable, __file__, json.dumps(asdict(job)), str(packages), url, str(warehouse)]
    process = measure(command, {"PYTHONPATH": str(packages)})
    files = planned_files(table.refresh())
    return loader.checked(NAME, float(process.output), process.peak_mib, files, warehouse)


def timed_insert(job: Job, packages: str, url: str, warehouse: str) -> float:
    db, rows = duckdb_rows(job)
    for name in ["httpfs", "avro", "iceberg"]:
        [extension] = Path(packages).rglob(f"{name}.duckdb_extension")
        db.load_extension(str(extension))
    quoted = warehouse.replace("'", "''")
    db.execute(
        f"ATTACH '{quoted}' AS lake"
        f" (TYPE iceberg, ENDPOINT '{url}', AUTHORIZATION_TYPE 'none', DISABLE_MULTI_TABLE_COMMIT true)"
    )
    start = time.perf_counter()
    db.execute(f"INSERT INTO lake.{TABLE} SELECT * FROM {rows}")
    return time.perf_counter() - start


if __name__ == "__main__":
    print(timed_insert(Job(**json.loads(sys.argv[1])), *sys.argv[2:]))
