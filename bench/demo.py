"""Generates half a day of ad events, streams them into a table, and shows the result."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
FOLDER = WORKLOADS.parent.parent / "build" / "demo"
TABLE = "ads.events"


def show(title: str, *command: str) -> None:
    print(f"\n{title}\n$ {shlex.join(command)}", flush=True)
    subprocess.run(command, cwd=FOLDER, env={**os.environ, "DATA": "."}, check=True)


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    print("Generating impressions, clicks and conversions, duplicated and out of order", flush=True)
    subprocess.run(
        [sys.executable, WORKLOADS / "adstream.py", FOLDER, "--hours=12", "--per-hour=100000"], check=True
    )
    pipeline = (WORKLOADS / "adstream.yaml").read_text()
    (FOLDER / "ads.yaml").write_text(pipeline)
    print(f"\nThe pipeline, ads.yaml\n{pipeline}", end="")

    show("One commit for each 20 minutes of events", "calve", "ingest", "ads.yaml", "--once")
    columns = "request_id,country,impression_time,click_time,advertiser"
    show(
        "One row for each request, merged and joined",
        "calve",
        "scan",
        TABLE,
        "--select",
        columns,
        "--where",
        "click_time is not null",
        "--limit",
        "5",
    )
    show("The pipeline compacted the table as it went", "calve", "inspect", TABLE, "health")
    show(
        "A second run finds its position in the table, and reads nothing",
        "calve",
        "ingest",
        "ads.yaml",
        "--once",
    )

    print("\nPyIceberg compares the table with the answer that the generator computed", flush=True)
    check = [
        sys.executable,
        WORKLOADS / "check_table.py",
        FOLDER / "warehouse",
        TABLE,
        FOLDER / "expected.parquet",
    ]
    subprocess.run([str(word) for word in check], check=True)
    print(f"\nNo row is missing or unexpected. The table is in {FOLDER / 'warehouse'}")


if __name__ == "__main__":
    main()
