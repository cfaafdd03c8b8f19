"""What the races against Flink and Spark share: the two streams, a peer's table, and a tuned Spark."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import Warehouse, start_spark
from harness import WORKLOADS, Context, measure
from servers.java import compiled, spark_jars
from streams import AD_PIPELINE, AD_TABLE, Ingested, ad_stream, check_with_calve, check_with_pyiceberg, ingest

CODEC = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}


@dataclass(frozen=True)
class Stream:
    name: str
    pipeline: Path
    table: str
    data: Path
    folder: str  # Of the slices, in `data`.

    @property
    def slices(self) -> list[Path]:
        return sorted((self.data / self.folder).iterdir())

    def new_table(self, context: Context, properties: Mapping[str, str]) -> Warehouse:
        """A new warehouse for a peer to fill, with the table that the pipeline creates, empty."""
        warehouse = context.warehouse()
        nothing = tempfile.mkdtemp(dir=context.scratch)
        flags = [f"--set=create.properties.{key}={value}" for key, value in {**CODEC, **properties}.items()]
        command = warehouse.command("ingest", self.pipeline, "--once", f"--set=source.path={nothing}", *flags)
        measure(command, {"DATA": str(self.data)})
        return warehouse


def both_streams(context: Context) -> list[Stream]:
    changes = context.workload("orders_cdc", slices=40, per_slice=context.scaled(100_000))
    return [
        Stream("Ad stream", AD_PIPELINE, AD_TABLE, ad_stream(context), "events"),
        Stream("Change stream", WORKLOADS / "orders_cdc.yaml", "shop.orders", changes, "changes"),
    ]


@contextmanager
def tuned_spark(context: Context) -> Iterator[Any]:
    """With room for its joins and for its cache of deletes, and with servers/LocalFiles.java."""
    classes = compiled("LocalFiles", f"{spark_jars()}/*").partition(":")[0]
    settings = {
        "spark.driver.extraClassPath": f"{classes}:{os.environ['CALVE_SPARK_JARS']}/*",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.hadoop.fs.file.impl": "LocalFiles",
        "spark.sql.iceberg.executor-cache.max-total-size": str(1 << 30),
    }
    jvm = start_spark(context.scratch, "8g", **settings)
    try:
        yield jvm
    finally:
        jvm.stop()


def run_calve(context: Context, stream: Stream) -> Ingested:
    """With the defaults, and checked. Like each peer, it has one try."""
    ingested = ingest(context, stream.pipeline, stream.data)
    commits = len(ingested.result["checkpoints"])
    if commits != len(stream.slices):
        raise AssertionError(f"Calve made {commits} checkpoints for {len(stream.slices)} slices")
    check_with_pyiceberg(ingested.warehouse, stream.table, stream.data)
    return ingested


def check_peer(warehouse: Warehouse, stream: Stream) -> None:
    """Raises unless the peer made one commit for each slice, and left the right rows."""
    commits = len(warehouse.pyiceberg(stream.table).snapshots())
    if commits != len(stream.slices):
        raise AssertionError(f"the peer made {commits} commits for {len(stream.slices)} slices")
    check_with_calve(warehouse, stream.table, stream.data)
