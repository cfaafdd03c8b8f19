"""Calve on a store behind a network."""

import json
import os
import subprocess
from dataclasses import dataclass, field, replace

import pyarrow.ipc

QUICK_RETRIES = {"s3.retry.min-wait-ms": "5", "s3.retry.max-wait-ms": "50"}


@dataclass(frozen=True)
class Lake:
    location: str
    catalog: str = ""  # Empty for the Hadoop catalog at `location`.
    env: dict = field(default_factory=dict)
    properties: dict = field(default_factory=dict)

    def having(self, properties=None, **env):
        return replace(self, env=self.env | env, properties=self.properties | (properties or {}))

    def start(self, *arguments):
        place = ["--catalog", self.catalog or f"hadoop:{self.location}", "--warehouse", self.location]
        properties = [f"--catalog-property={key}={value}" for key, value in self.properties.items()]
        # None of the machine's own settings may lead a client to a real service.
        own = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        return subprocess.Popen(
            ["calve", *place, *properties, *map(str, arguments)],
            env=own | {"AWS_EC2_METADATA_DISABLED": "true"} | self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def output(self, *arguments, stdin="", code=0):
        process = self.start(*arguments)
        output, errors = process.communicate(stdin.encode())
        assert process.returncode == code, f"{arguments}: {errors.decode()}"
        return errors if code else output

    def run(self, *arguments, **options):
        """Calve's output or, if it is to fail with `code`, its message."""
        return self.output(*arguments, **options).decode()

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options))

    def scan(self, table, *arguments):
        return pyarrow.ipc.open_file(self.output("scan", table, "--format=arrow", *arguments)).read_all()

    def append(self, table, *ids, **options):
        return self.run("write", table, "-", stdin="".join(f'{{"id": {i}}}\n' for i in ids), **options)

    def ids(self, table):
        return sorted(self.scan(table)["id"].to_pylist())


def s3_lake(s3, catalog=""):
    return Lake(f"{s3.new_bucket()}/lake", catalog, s3.env())


def static_table(lake, s3, table):
    """The table in PyIceberg, whatever its catalog."""
    from pyiceberg.table import StaticTable

    return StaticTable.from_metadata(lake.json("describe", table)["metadata_location"], s3.properties())


def tour(lake, folder):
    """Runs every kind of command on a new table `db.t`, and checks what each leaves."""
    tags = ["a b", "x/y", "100%", "1+1", "é&<'", "?#"]
    rows = folder / "rows.jsonl"
    rows.write_text("".join(json.dumps({"id": i, "tag": tags[i % 6], "n": 0}) + "\n" for i in range(60)))
    schema = "id bigint not null, tag string, n int"
    lake.run("write", "db.t", rows, "--schema", schema, "--partition-by=tag", "--key=id")
    lake.run("tag", "create", "db.t", "first")
    lake.run("alter", "db.t", "SET TBLPROPERTIES ('write.delete.mode'='merge-on-read')")
    lake.run("delete", "db.t", "--where", "id < 10")
    lake.run("update", "db.t", "--set", "n = 1", "--where", "id >= 50")
    changes = '{"id": 20, "tag": "new", "n": 2}\n{"id": 60, "tag": "new", "n": 2}\n'
    lake.run("write", "db.t", "-", "--mode=upsert", stdin=changes)
    expected = [(i, tags[i % 6], int(i >= 50)) for i in range(10, 60) if i != 20]
    expected = sorted([*expected, (20, "new", 2), (60, "new", 2)])

    def found(*arguments):
        return sorted(tuple(row.values()) for row in lake.scan(*arguments).to_pylist())

    assert found("db.t") == expected
    assert len(found("db.t", "--ref=first")) == 60
    lake.run("tag", "drop", "db.t", "first")
    lake.run("compact", "db.t", "--rewrite-all")
    lake.run("rewrite-manifests", "db.t")
    lake.run("expire", "db.t", "--older-than=now", "--retain-last=1")
    assert lake.json("orphans", "db.t", "--older-than=now")["files"] == []
    assert found("db.t") == expected
    assert lake.run("list").split() == ["db.t"]
    return expected
