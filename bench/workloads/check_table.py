#!/usr/bin/env python3
"""Read a table with PyIceberg, compare it with a Parquet file, and print its file health as JSON.

Exits 1 unless both hold exactly the same rows. Needs pyiceberg[sql-sqlite], pyarrow and duckdb.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import duckdb
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table


def load(warehouse: Path, name: str) -> Table:
    warehouse = warehouse.resolve()
    return SqlCatalog(
        "default", uri=f"sqlite:///{warehouse}/catalog.db", warehouse=warehouse.as_uri()
    ).load_table(name)


def differences(table: Table, expected: Path) -> dict[str, int]:
    db = duckdb.connect()
    db.register("actual", table.scan().to_arrow())
    db.read_parquet(str(expected)).create_view("expected")
    columns = ", ".join(f'"{name}"' for name in db.table("expected").columns)

    def only_in(a: str, b: str) -> int:
        return len(db.sql(f"SELECT {columns} FROM {a} EXCEPT ALL SELECT {columns} FROM {b}"))

    return {
        "rows": db.table("actual").shape[0],
        "missing": only_in("expected", "actual"),
        "unexpected": only_in("actual", "expected"),
    }


def health(table: Table) -> dict[str, int]:
    snapshot = table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    files = [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
    kinds = Counter(int(file.content) for file in files)
    return {
        "data_files": kinds[0],
        "position_delete_files": kinds[1],
        "equality_delete_files": kinds[2],
        "partitions": len({repr(file.partition) for file in files}),
        "manifests": len(manifests),
        "live_bytes": sum(file.file_size_in_bytes for file in files),
        "snapshots": len(table.snapshots()),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warehouse", type=Path)
    parser.add_argument("table")
    parser.add_argument("expected", type=Path)
    args = parser.parse_args()
    table = load(args.warehouse, args.table)
    report = differences(table, args.expected) | health(table)
    print(json.dumps(report))
    return int(report["missing"] + report["unexpected"] > 0)


if __name__ == "__main__":
    sys.exit(main())
