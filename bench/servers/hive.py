"""The Hive Metastore that comes with PySpark, over Derby in memory."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers.common import QUICK_JVM, Server, accepts, free_port
from servers.java import compiled, spark_jars


@dataclass(frozen=True)
class Hive:
    port: int

    @property
    def url(self) -> str:
        return f"thrift://127.0.0.1:{self.port}"


@contextlib.contextmanager
def hive_metastore(folder: Path) -> Iterator[Hive]:
    port = free_port()
    settings = {
        "hive.log.dir": folder,
        "hive.async.log.enabled": "false",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.disallow.incompatible.col.type.changes": "false",
        "hive.metastore.warehouse.dir": (folder / "warehouse").as_uri(),
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.connectionPoolingType": "HikariCP",
        "derby.locks.deadlockTimeout": 1,
    }
    java = ["java", *QUICK_JVM, "-Xmx1g", *(f"-D{key}={value}" for key, value in settings.items())]
    main = [
        "-cp",
        compiled("HiveAuthUtils", f"{spark_jars()}/*"),
        "org.apache.hadoop.hive.common.auth.HiveAuthUtils",
    ]
    with Server([*java, *main, "-p", str(port)], folder, lambda: accepts(port)):
        yield Hive(port)
