#!/usr/bin/env python3
"""Generate an ad-event stream and, independently of any writer, the table it must end in.

Each ad request yields an impression and sometimes clicks and a conversion, which arrive up to
96 hours later. Some events are delivered twice and some overtake their impression. OUT gets:

  events/slice-NNNNN.jsonl   the events of each 20 minutes of arrival time, in arrival order
  ads.csv                    the dimension table (ad_id, campaign_id, advertiser)
  expected.parquet           one row per request: the flattened, deduplicated, joined table

Needs numpy, pyarrow and duckdb.
"""

import argparse
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z
HOUR_MS = 3_600_000
SLICE_MS = HOUR_MS // 3
MAX_DELAY_MS = 96 * HOUR_MS
ADS = 5_000

REQUESTS = """
CREATE TABLE requests AS SELECT n, request_ms, ad_id, user_id, bid_micros, score,
    md5($seed || '-' || n) AS request_id,
    ['JP', 'JP', 'JP', 'US', 'US', 'DE', 'GB', 'CN'][country + 1] AS country,
    ['ios', 'android', 'web'][device + 1] AS device,
    ['top', 'sports', '経済', 'エンタメ', 'world'][slot % 5 + 1] || '/' || slot AS slot
FROM request_columns
"""

EVENTS = """
CREATE TABLE events AS SELECT e.arrival_ms, e.tiebreak, r.request_id,
    epoch_ms(r.request_ms) AS request_time, r.ad_id,
    CASE kind WHEN 0 THEN r.user_id END AS user_id,
    CASE kind WHEN 0 THEN r.country END AS country,
    CASE kind WHEN 0 THEN r.device END AS device,
    CASE kind WHEN 0 THEN r.slot END AS slot,
    CASE kind WHEN 0 THEN r.bid_micros END AS bid_micros,
    CASE kind WHEN 0 THEN r.score END AS score,
    CASE kind WHEN 0 THEN epoch_ms(e.event_ms) END AS impression_time,
    CASE kind WHEN 1 THEN epoch_ms(e.event_ms) END AS click_time,
    CASE kind WHEN 2 THEN epoch_ms(e.event_ms) END AS conversion_time,
    CASE kind WHEN 2 THEN r.bid_micros * 40 END AS revenue_micros
FROM event_columns e JOIN requests r USING (n) ORDER BY e.arrival_ms, e.tiebreak
"""

# A JSON merge patch drops null members, so each event carries only its own fields.
AS_JSON = """
SELECT json_merge_patch('{}', json_object(
    'request_id', request_id, 'request_time', iso(request_time), 'ad_id', ad_id,
    'user_id', user_id, 'country', country, 'device', device, 'slot', slot,
    'bid_micros', bid_micros, 'score', score, 'impression_time', iso(impression_time),
    'click_time', iso(click_time), 'conversion_time', iso(conversion_time),
    'revenue_micros', revenue_micros))
FROM events WHERE arrival_ms >= %d AND arrival_ms < %d ORDER BY arrival_ms, tiebreak
"""

EXPECTED = """
SELECT request_id, request_time::TIMESTAMPTZ AS request_time, ad_id,
    max(user_id) AS user_id, max(country) AS country, max(device) AS device, max(slot) AS slot,
    max(bid_micros) AS bid_micros, max(score) AS score,
    min(impression_time)::TIMESTAMPTZ AS impression_time,
    max(click_time)::TIMESTAMPTZ AS click_time,
    max(conversion_time)::TIMESTAMPTZ AS conversion_time,
    max(revenue_micros) AS revenue_micros, campaign_id, advertiser
FROM events LEFT JOIN ads USING (ad_id)
GROUP BY request_id, request_time, ad_id, campaign_id, advertiser ORDER BY 2, 1
"""


def request_columns(rng: np.random.Generator, hours: int, per_hour: int) -> pa.Table:
    count = hours * per_hour
    return pa.table(
        {
            "n": np.arange(count),
            "request_ms": START_MS + np.sort(rng.integers(0, hours * HOUR_MS, count)),
            "ad_id": rng.zipf(1.3, count) % ADS,
            "user_id": rng.integers(1, 50_000_000, count),
            "country": rng.integers(0, 8, count),
            "device": rng.integers(0, 3, count),
            "slot": rng.integers(0, 200, count),
            "bid_micros": rng.integers(100, 5_000, count) * 100,
            "score": rng.random(count).round(4),
        }
    )


def event_columns(
    rng: np.random.Generator, request_ms: np.ndarray, update_rate: float, end_ms: int
) -> pa.Table:
    count = len(request_ms)
    follow_ups = int(count * update_rate)
    n = np.concatenate([np.arange(count), rng.integers(0, count, follow_ups)])
    kind = np.concatenate([np.zeros(count, int), rng.choice([1, 2], follow_ups, p=[0.8, 0.2])])
    long_tail = np.exp(rng.uniform(np.log(1_000), np.log(MAX_DELAY_MS), follow_ups))
    event_ms = request_ms[n] + np.concatenate([rng.integers(20, 900, count), long_tail.astype(int)])
    held_up = rng.random(len(n)) < 0.002
    arrival_ms = event_ms + held_up * rng.integers(0, 2 * HOUR_MS, len(n))

    again = np.flatnonzero(rng.random(len(n)) < 0.01)
    rows = np.concatenate([np.arange(len(n)), again])
    arrival_ms = np.concatenate([arrival_ms, arrival_ms[again] + rng.integers(1, HOUR_MS, len(again))])
    arrived = arrival_ms < end_ms
    rows = rows[arrived]
    return pa.table(
        {
            "n": n[rows],
            "kind": kind[rows],
            "event_ms": event_ms[rows],
            "arrival_ms": arrival_ms[arrived],
            "tiebreak": np.arange(len(rows)),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--per-hour", type=int, default=400_000, help="requests per hour")
    parser.add_argument("--update-rate", type=float, default=0.03, help="clicks and conversions per request")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    requests = request_columns(rng, args.hours, args.per_hour)
    end_ms = START_MS + args.hours * HOUR_MS

    db = duckdb.connect()
    db.execute("SET TimeZone = 'UTC'")
    db.execute("CREATE MACRO iso(t) AS strftime(t, '%Y-%m-%dT%H:%M:%S.%gZ')")
    db.register("request_columns", requests)
    db.register(
        "event_columns", event_columns(rng, requests["request_ms"].to_numpy(), args.update_rate, end_ms)
    )
    db.execute(REQUESTS, {"seed": str(args.seed)})
    db.execute(EVENTS)
    # The last 50 ads are missing from the dimension, so the join must keep unmatched events.
    db.execute(
        "CREATE TABLE ads AS SELECT i AS ad_id, i // 10 AS campaign_id,"
        f" 'advertiser-' || (i // 50) AS advertiser FROM range({ADS - 50}) t(i)"
    )

    (args.out / "events").mkdir(parents=True)
    for index, low in enumerate(range(START_MS, end_ms, SLICE_MS)):
        db.sql(AS_JSON % (low, low + SLICE_MS)).write_csv(
            str(args.out / "events" / f"slice-{index:05}.jsonl"), header=False, quotechar="", sep="\t"
        )
    db.table("ads").write_csv(str(args.out / "ads.csv"), header=True)
    expected = str(args.out / "expected.parquet")
    db.sql(EXPECTED).write_parquet(expected, compression="zstd")
    events, rows = db.table("events").shape[0], db.read_parquet(expected).shape[0]
    print(f"{events} events in {args.hours * 3} slices -> {rows} rows")


if __name__ == "__main__":
    main()
