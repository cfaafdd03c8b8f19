#!/usr/bin/env python3
"""Generate an update-heavy Debezium change stream and the table it must end in.

Orders are inserted, updated (recent ones most often), deleted and inserted again. Some updates
move an order to another region, which is the partition column, and a delete names only the key.
OUT gets changes/slice-NNNNN.jsonl and expected.parquet. Needs pyarrow.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Record = dict[str, Any]

REGIONS = ["jp-east", "jp-west", "us", "eu", "apac/other", None]
STATUSES = ["placed", "paid", "packed", "shipped", "returned"]
SCHEMA = pa.schema(
    [
        ("order_id", pa.int64()),
        ("region", pa.string()),
        ("status", pa.string()),
        ("amount_cents", pa.int64()),
        ("note", pa.string()),
        ("version", pa.int64()),
    ]
)


def next_change(rng: random.Random, orders: dict[int, Record], issued: int, version: int) -> Record:
    """Apply one random change to `orders` and return its Debezium envelope."""
    key = issued if rng.random() < 0.4 else int(issued * (1 - rng.random() ** 3))
    before = orders.get(key)
    after: Record | None
    if before is None:
        op, after = (
            "c",
            {
                "order_id": key,
                "region": rng.choice(REGIONS),
                "status": "placed",
                "amount_cents": rng.randrange(100, 500_000),
                "note": None,
                "version": version,
            },
        )
    elif rng.random() < 0.08:
        op, before, after = "d", {"order_id": key}, None
    else:
        note = None if rng.random() < 0.5 else f"note {rng.getrandbits(48):x}"
        op, after = "u", before | {"status": rng.choice(STATUSES), "note": note, "version": version}
        if rng.random() < 0.05:
            after["region"] = rng.choice(REGIONS)
        before = None
    if after is None:
        del orders[key]
    else:
        orders[key] = after
    return {"before": before, "after": after, "op": op, "ts_ms": 1_767_225_600_000 + version}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--slices", type=int, default=40)
    parser.add_argument("--per-slice", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    rng = random.Random(args.seed)
    orders: dict[int, Record] = {}
    issued = 0
    (args.out / "changes").mkdir(parents=True)
    for index in range(args.slices):
        with open(args.out / "changes" / f"slice-{index:05}.jsonl", "w") as out:
            for version in range(index * args.per_slice, (index + 1) * args.per_slice):
                out.write(json.dumps(next_change(rng, orders, issued, version), separators=(",", ":")) + "\n")
                issued += issued in orders
    pq.write_table(pa.Table.from_pylist(list(orders.values()), SCHEMA), args.out / "expected.parquet")
    print(f"{args.slices * args.per_slice} changes in {args.slices} slices -> {len(orders)} rows")


if __name__ == "__main__":
    main()
