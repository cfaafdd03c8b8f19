"""Makes the inputs of shapes.py. Each function fills a folder, and the same arguments give the same rows.

The real files are the hourly weather of nycflights13 (CC0) and a week of the USGS earthquake feed.
"""

import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

MEASUREMENTS = ["temp", "dewp", "humid", "wind_dir", "wind_speed", "wind_gust", "precip", "pressure", "visib"]
NEARBY_HOURS = 3

# Each new quake takes its kind, network and region from a real one, picked at random, and gets its own id,
# time and numbers. The texts that quote those follow them.
EARTHQUAKES = r"""
WITH picked AS (
    SELECT i, type, p, g,
        right(draw(i, 13)::VARCHAR, length(p.code)) AS code,
        round(nudged(p.mag, i, 1, 0.3), 2) AS mag,
        regexp_replace(p.place, '^\d+km', (1 + draw(i, 2) % 99) || 'km') AS place,
        1517966773840 - i * 350000 - (draw(i, 3) % 350000)::BIGINT AS "time"
    FROM (SELECT i, draw(i, 0) % $real_rows AS n FROM range($rows) t(i)) JOIN real USING (n)
)
SELECT type,
    struct_update(p, mag := mag, place := place, "time" := "time", code := code,
        updated := "time" + nudged(p.updated - p.time, i, 4, 0.5)::BIGINT,
        url := replace(p.url, p.code, code), detail := replace(p.detail, p.code, code),
        ids := replace(p.ids, p.code, code), title := format('M {:.1f} - {}', mag, place),
        sig := nudged(p.sig, i, 5, 0.3)::BIGINT, nst := nudged(p.nst, i, 6, 0.3)::BIGINT,
        dmin := round(nudged(p.dmin, i, 7, 0.3), 5), rms := round(nudged(p.rms, i, 8, 0.3), 2),
        gap := round(nudged(p.gap, i, 9, 0.3))) AS properties,
    struct_update(g, coordinates := [
        round(nudged(g.coordinates[1], i, 10, 0.001), 7), round(nudged(g.coordinates[2], i, 11, 0.001), 7),
        round(nudged(g.coordinates[3], i, 12, 0.3), 2)]) AS geometry,
    p.net || code AS id
FROM picked ORDER BY i
"""

# The columns of the wide table take these in turn. `r` is a random number of the row and column.
WIDE_KINDS = [
    "(r % 100)::INT",
    "'state-' || r % 12",
    "(r % 1000000)::DOUBLE / 100",
    "r % 7 = 0",
    "(r % 1000000000)::BIGINT",
    "CASE WHEN r % 20 = 0 THEN 'note ' || hex(r >> 16) END",
    "((r % 100000)::DOUBLE / 100)::DECIMAL(12, 2)",
    "DATE '2020-01-01' + (r % 2000)::INT",
    "CASE WHEN r % 4 = 0 THEN ((r >> 8) % 10000000 / 1e7)::FLOAT END",
    "'product-' || (r % 200) * ((r >> 20) % 200)",
]


def connect() -> Any:
    return duckdb.connect().execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def save(rows: Any, out: Path) -> None:
    rows.write_parquet(str(out / "expected.parquet"), compression="zstd")


def weather(out: Path, real_file: Path, copies: int) -> None:
    """Each copy is three new stations. Every measurement is that of a random nearby hour, drawn for each
    column apart, so the columns keep their real values and trends but no copy repeats another."""
    db, rng = connect(), np.random.default_rng(1)
    real = db.read_csv(str(real_file), na_values="NA", sample_size=-1).to_arrow_table()
    row = np.tile(np.arange(len(real)), copies)
    rows = real.take(row).append_column("copy", pa.array(np.repeat(np.arange(copies), len(real))))
    for name in MEASUREMENTS:
        nearby = np.clip(row + rng.integers(-NEARBY_HOURS, NEARBY_HOURS + 1, len(row)), 0, len(real) - 1)
        rows = rows.set_column(rows.column_names.index(name), name, real[name].take(nearby))
    stations = db.from_arrow(rows).select("* EXCLUDE (copy) REPLACE (origin || '-' || copy AS origin)")
    save(stations, out)
    text = stations.select("* REPLACE (strftime(time_hour::TIMESTAMP, '%Y-%m-%dT%H:%M:%SZ') AS time_hour)")
    text.write_csv(str(out / "rows.csv"), header=True, na_rep="NA")


def earthquakes(out: Path, real_file: Path, rows: int) -> None:
    db = connect()
    db.read_json(str(real_file), sample_size=-1).select(
        "row_number() OVER () - 1 AS n, type, properties AS p, geometry AS g"
    ).create("real")
    db.execute("CREATE MACRO draw(i, salt) AS (hash(i * 16 + salt) >> 1)::BIGINT")
    db.execute("CREATE MACRO nudged(x, i, salt, most) AS x * (1 + most * (draw(i, salt) / 2 ** 62 - 1))")
    db.execute(f"CREATE TABLE quakes AS {EARTHQUAKES}", {"rows": rows, "real_rows": len(db.table("real"))})
    save(db.table("quakes"), out)
    db.execute("COPY quakes TO ? (FORMAT json)", [str(out / "rows.jsonl")])


def wide(out: Path, columns: int, rows: int) -> None:
    """An id, a time that spans a week, and numbers, texts, dates and flags, some of them sparse."""
    others = range(columns - 2)
    randoms = ", ".join(f"(hash(i * {columns} + {n}) >> 1)::BIGINT AS r{n}" for n in others)
    values = ", ".join(
        re.sub(r"\br\b", f"r{n}", WIDE_KINDS[n % len(WIDE_KINDS)]) + f" AS c{n}" for n in others
    )
    time = f"make_timestamptz(1767225600000000 + i * {7 * 86_400_000_000 // rows})"
    drawn = f"SELECT i, {randoms} FROM range({rows}) t(i)"
    db = connect()
    save(db.sql(f"SELECT i AS id, {time} AS event_time, {values} FROM ({drawn})"), out)


def shuffled(out: Path, ad_table: str) -> None:
    db = connect()
    save(db.read_parquet(ad_table).order("hash(request_id)"), out)
