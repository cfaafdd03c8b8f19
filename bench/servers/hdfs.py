"""An HDFS mini-cluster: Hadoop's own name node and data node, behind HdfsServer.java."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers.common import QUICK_JVM, Server, free_port, maven_classpath
from servers.java import compiled


@dataclass(frozen=True)
class Hdfs:
    port: int
    http_port: int

    @property
    def location(self) -> str:
        return f"hdfs://127.0.0.1:{self.port}"

    @property
    def web_url(self) -> str:
        return f"http://127.0.0.1:{self.http_port}"


@contextlib.contextmanager
def hdfs_cluster(folder: Path) -> Iterator[Hdfs]:
    """`folder` must be new."""
    cluster = Hdfs(free_port(), free_port())
    classpath = f"{compiled('HdfsServer', maven_classpath('hdfs'))}:{folder}"
    for pages in ("hdfs", "datanode", "static"):  # The jars lack them, and WebHDFS needs only their folders.
        (folder / "webapps" / pages).mkdir(parents=True)
    options = [*QUICK_JVM, "-Xmx1g", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    command = ["java", *options, "-cp", classpath, "HdfsServer", str(cluster.port), str(cluster.http_port)]
    with Server(command, folder, (folder / "ready").exists):
        yield cluster
