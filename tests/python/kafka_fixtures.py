"""The broker of the test run, and topics with pipelines that read them."""

import json
import uuid

import pytest
from services import Service


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    from servers.kafka import Kafka

    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


def encode(value):
    if value is None or isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else json.dumps(value, separators=(",", ":")).encode()


class Topic:
    def __init__(self, kafka, partitions=1, config=None):
        self.kafka = kafka
        self.name = f"t-{uuid.uuid4().hex[:8]}"
        self.source = {"type": "kafka", "brokers": kafka.brokers, "topics": [self.name]}
        kafka.create_topic(self.name, partitions, config)
        self.producer = None

    def send(self, *values, key=None, partition=0, **options):
        """Bytes go as they are, None as a tombstone, and anything but text as JSON."""
        self.producer = self.producer or self.kafka.producer()
        errors = []
        for value in values:
            self.producer.produce(
                self.name,
                encode(value),
                encode(key),
                partition,
                on_delivery=lambda e, _: errors.append(e),
                **options,
            )
        self.producer.flush(240)
        assert errors == [None] * len(values)


class Pipeline:
    """Into db.t. Underscores in the names of keys stand for dashes."""

    def __init__(self, warehouse, source, schema=None, **keys):
        self.warehouse = warehouse
        self.name = f"p-{uuid.uuid4().hex[:8]}"
        self.file = warehouse.path.with_name("pipeline.yaml")
        content = {"name": self.name, "table": "db.t", "source": source, "checkpoint": {"every": "100ms"}}
        content["create"] = {"schema": schema} if schema else {"format-version": 2}
        self.file.write_text(json.dumps(content | {k.replace("_", "-"): v for k, v in keys.items()}))

    def once(self, *settings, code=0):
        """Its result, or its message if it is to fail."""
        flags = [f"--set={setting}" for setting in settings]
        output = self.warehouse.run("ingest", self.file, "--once", "--json", *flags, code=code)
        return output if code else json.loads(output)

    def watch(self, *settings, env=None):
        return Service(self.warehouse, self.file, *settings, env=env)

    def table(self):
        return self.warehouse.pyiceberg("db.t")

    def rows(self, *columns):
        """As PyIceberg reads them, in the order of the first column."""
        rows = self.table().scan().to_arrow().to_pylist()
        return sorted((tuple(row[name] for name in columns or row) for row in rows), key=lambda row: row[0])

    def types(self):
        return {field.name: str(field.field_type) for field in self.table().schema().fields}
