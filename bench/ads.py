"""The ad stream in 72 commits, beside DuckDB computing only the final table, in one query."""

import sys
import tempfile
from pathlib import Path

import duckdb
from harness import Context, Measured, Report, measure
from streams import AD_PIPELINE, AD_TABLE, RUN_COLUMNS, ad_stream, check_rows, check_with_pyiceberg, ingest

ROUNDS = 3

# Times are read without a zone, which is DuckDB's faster way.
FINAL_TABLE = """
SET preserve_insertion_order = false;
COPY (
    SELECT *, epoch_ms(request_time) // 3600000 AS hour FROM (
        SELECT request_id, request_time, any_value(ad_id) AS ad_id, any_value(user_id) AS user_id,
            any_value(country) AS country, any_value(device) AS device, any_value(slot) AS slot,
            any_value(bid_micros) AS bid_micros, any_value(score) AS score,
            min(impression_time) AS impression_time, max(click_time) AS click_time,
            max(conversion_time) AS conversion_time, any_value(revenue_micros) AS revenue_micros
        FROM read_json(getvariable('data') || '/events/*.jsonl', format = 'newline_delimited', columns = {
            request_id: 'VARCHAR', request_time: 'TIMESTAMP', ad_id: 'BIGINT', user_id: 'BIGINT',
            country: 'VARCHAR', device: 'VARCHAR', slot: 'VARCHAR', bid_micros: 'BIGINT', score: 'DOUBLE',
            impression_time: 'TIMESTAMP', click_time: 'TIMESTAMP', conversion_time: 'TIMESTAMP',
            revenue_micros: 'BIGINT'})
        GROUP BY request_id, request_time
    ) LEFT JOIN read_csv(getvariable('data') || '/ads.csv') USING (ad_id)
) TO 'final' (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARTITION_BY (hour))
"""

PEER = """
import duckdb, os, sys
query, data, out = sys.argv[1:]
os.chdir(out)
duckdb.execute(f"SET threads = {len(os.sched_getaffinity(0))}")
duckdb.execute("SET VARIABLE data = ?", [data])
duckdb.execute(query)
"""


def run_duckdb(context: Context, data: Path, check: bool) -> Measured:
    with tempfile.TemporaryDirectory(dir=context.scratch) as out:
        measured = measure([sys.executable, "-c", PEER, FINAL_TABLE, data.resolve(), out])
        if check:
            check_rows(duckdb.read_parquet(f"{out}/final/*/*.parquet"), data)
    return measured


def run(context: Context) -> Report:
    data = ad_stream(context)
    peers, maintained, bare = [], [], []
    for index in range(ROUNDS):
        peers.append(run_duckdb(context, data, check=index == 0))
        maintained.append(ingest(context, AD_PIPELINE, data))
        bare.append(ingest(context, AD_PIPELINE, data, "maintenance=off"))
    peer = min(peers, key=lambda measured: measured.seconds)
    on, off = (min(runs, key=lambda run: run.measured.seconds) for runs in (maintained, bare))
    for ingested in (on, off):
        check_with_pyiceberg(ingested.warehouse, AD_TABLE, data)

    report = Report()
    events, commits = on.result["rows_read"], len(on.result["checkpoints"])
    report.note(f"{events:,} events in {commits} checkpoints; the best of {ROUNDS} alternating runs.")
    peer_row = [
        "DuckDB",
        peer.seconds,
        peer.cpu_seconds,
        events / peer.seconds / 1e6,
        round(peer.peak_mib),
        "",
        "",
    ]
    report.table(RUN_COLUMNS, [on.row("Calve"), off.row("Calve, maintenance off"), peer_row])
    early, late = on.checkpoint_ms(0, 1 / 6), on.checkpoint_ms(5 / 6, 1)
    report.note(
        f"A checkpoint takes {early:.0f} ms in the first sixth of the run, and {late:.0f} ms in the last."
    )
    report.headline("Ad stream", "DuckDB, final table only", peer.seconds / on.measured.seconds, 2)
    report.headline("Ad stream", "DuckDB, Calve's maintenance off", peer.seconds / off.measured.seconds, 2.5)
    report.at_most("Peak memory, MiB", max(run.measured.peak_mib for run in maintained + bare), 2048)
    report.at_most("Cost of the last checkpoints over the early ones", late / early, 1.5)
    return report
