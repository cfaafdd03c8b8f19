"""Compiling the few lines of Java that a server needs around it."""

import hashlib
import os
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path


def spark_jars() -> Path:
    """The folder of PySpark's own jars, which include Hadoop's client and Hive's metastore."""
    spec = find_spec("pyspark")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "jars"


def compiled(name: str, classpath: str) -> str:
    """`classpath` behind the classes of bench/servers/NAME.java, which are compiled once."""
    source = Path(__file__).with_name(f"{name}.java")
    digest = hashlib.sha256(source.read_bytes() + classpath.encode()).hexdigest()[:12]
    classes = Path(os.environ["CALVE_CACHE"]) / "classes" / f"{name}-{digest}"
    if not classes.exists():
        classes.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=classes.parent) as scratch:
            options = ["-J-XX:TieredStopAtLevel=1", "-proc:none", "-nowarn", "-cp", classpath]
            subprocess.run(["javac", *options, "-d", f"{scratch}/classes", source], check=True)
            if not classes.exists():
                Path(scratch, "classes").rename(classes)
    return f"{classes}:{classpath}"
