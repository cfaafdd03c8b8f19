"""Real processes that meet faults, and a stream of changes in which any event lost or doubled shows."""

import ctypes
import json
import os
import random
import resource
import shutil
import subprocess
from pathlib import Path

PIPELINE = """\
name: {name}
table: db.{name}
create:
  schema: id bigint not null, part int, total bigint
  partition-by: part
key: [id]
merge: {{total: sum}}
source: {{path: {name}, format: debezium-json}}
checkpoint: {{rows: 25}}
maintenance: {{min-input-files: 2}}
"""


class Feed:
    """Events for the table `db.NAME` in the folder NAME, their pipeline, and the rows that they come to."""

    def __init__(self, folder, name="t", seed=0):
        self.inbox, self.pipeline, self.table = folder / name, folder / f"{name}.yaml", f"db.{name}"
        self.inbox.mkdir()
        self.pipeline.write_text(PIPELINE.format(name=name))
        self.random, self.files, self.stored = random.Random(seed), 0, {}

    def add_files(self, count, events=40):
        for _ in range(count):
            lines = [json.dumps(self.next_event()) + "\n" for _ in range(events)]
            (self.inbox / f"{self.files:05}.jsonl").write_text("".join(lines))
            self.files += 1

    def next_event(self):
        # The keys drift, so that no later delete hides a mistake.
        key = self.files * 10 + self.random.randrange(40)
        if self.random.random() < 0.1:
            self.stored.pop(key, None)
            return {"op": "d", "before": {"id": key}}
        row = {"id": key, "part": self.random.randrange(3), "total": self.random.randrange(1, 10**6)}
        self.stored[key] = [key, row["part"], row["total"] + self.stored.get(key, [0])[-1]]
        return {"op": "u", "after": row}

    @property
    def rows(self):
        return sorted(self.stored.values())


def rows_of(arrow_table):
    return sorted(list(row.values()) for row in arrow_table.to_pylist())


def run_with_fault(command, fault, step, folder, scratch):
    """Gives how the process ended, or None if it had no such step. See tests/system_faults.cc."""
    library = Path(shutil.which("calve")).parents[1] / "lib/libsystem_faults.so"
    assert library.exists(), "build the target system_faults"
    mark = scratch / "struck"
    settings = {"FAULT": fault, "FAULT_STEP": step, "FAULT_FOLDER": folder, "FAULT_MARK": mark}
    environment = os.environ | {
        key: str(value) for key, value in (settings | {"LD_PRELOAD": library}).items()
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if mark.exists():
        mark.unlink()
        return done
    assert done.returncode == 0, done.stderr
    return None


def run_with_limits(command, limits, **options):
    """`limits` maps RLIMIT_* to its value. The process heeds files' permissions even if it is root's."""
    prctl = ctypes.CDLL(None).prctl

    def restrict():
        for kind, value in limits.items():
            resource.setrlimit(kind, (value, value))
        drop_from_bounding_set, override_permissions = 24, 1
        prctl(drop_from_bounding_set, override_permissions)

    return subprocess.run(command, preexec_fn=restrict, capture_output=True, text=True, **options)
