"""Upserts the same Arrow batches from Python, with Calve and with PyIceberg."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow
import pyarrow.parquet
from harness import Context, Report
from streams import ad_stream, digest

import calve

SLICES = 6
TABLE = "db.ads"
KEY = "request_id"


def ad_batches(data: Path, slices: int) -> list[Any]:
    """For each slice of events, the final rows of the requests in it. PyIceberg takes only whole rows,
    each key once."""
    db = duckdb.connect()
    expected = data / "expected.parquet"
    schema = pyarrow.parquet.read_schema(expected)
    query = """SELECT * REPLACE (bid_micros + $number AS bid_micros) FROM read_parquet($expected)
        WHERE request_id IN (SELECT request_id FROM read_json($events, columns = {request_id: 'text'}))"""
    return [
        db.execute(query, {"number": number, "expected": str(expected), "events": str(events)})
        .to_arrow_table()
        .cast(schema)
        for number, events in enumerate(sorted((data / "events").iterdir())[:slices])
    ]


def check_upserted(rows: Any, batches: list[Any]) -> None:
    """Raises unless the Arrow table has the last row of each key."""
    numbered = pyarrow.concat_tables(
        batch.append_column("batch", pyarrow.repeat(number, len(batch)))
        for number, batch in enumerate(batches)
    )
    last = duckdb.from_arrow(numbered).query(
        "t", f"FROM t QUALIFY batch = max(batch) OVER (PARTITION BY {KEY})"
    )
    columns = batches[0].column_names
    if digest(duckdb.from_arrow(rows), columns) != digest(last, columns):
        raise AssertionError("the table does not have the last row of each key")


def timed(action: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    action(*arguments, **keywords)
    return time.perf_counter() - start


def run(context: Context) -> Report:
    report = Report()
    batches = ad_batches(ad_stream(context, hours=2), SLICES)
    seconds: dict[str, list[float]] = {}
    for name in ("Calve", "PyIceberg"):
        warehouse = context.warehouse()
        table = calve.Catalog(warehouse.path).create_table_like(
            TABLE, batches[0], partition_by="hours(request_time)"
        )
        if name == "Calve":
            seconds[name] = [timed(table.upsert, batch, key=KEY) for batch in batches]
        else:
            theirs = warehouse.pyiceberg(TABLE)
            seconds[name] = [timed(theirs.upsert, batch, join_cols=[KEY]) for batch in batches]
        check_upserted(warehouse.pyiceberg(TABLE).scan().to_arrow(), batches)

    table.refresh()
    rows = sum(map(len, batches))
    report.note(f"{rows:,} rows in {len(batches)} batches, of which {rows - table.count():,} replace a row.")
    report.table(
        ["Library", *(f"Batch {number + 1}, s" for number in range(len(batches))), "Rows/s"],
        [[name, *each, f"{rows / sum(each):,.0f}"] for name, each in seconds.items()],
    )
    report.at_least("times as fast as PyIceberg", sum(seconds["PyIceberg"]) / sum(seconds["Calve"]), 50)
    return report
