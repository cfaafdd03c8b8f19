"""A pipeline that runs beside a test or a benchmark."""

import json
import os
import signal
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from engines import Warehouse

PATIENCE_S = 240


class Service:
    """`calve ingest`, with its log as JSON and its metrics on a free port of loopback."""

    def __init__(
        self, warehouse: Warehouse, pipeline: Path, *settings: str, env: Mapping[str, str] | None = None
    ) -> None:
        flags = [f"--set={setting}" for setting in ("metrics=0", *settings)]
        self._command = warehouse.command("ingest", pipeline, "--log-format=json", *flags)
        self._env = {**os.environ, **(env or {})}
        self._log = warehouse.path.with_name(f"{warehouse.path.name}-{pipeline.stem}.log")
        self.start()

    def start(self) -> None:
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdout=subprocess.DEVNULL, stderr=log
            )

    def log(self) -> list[dict[str, Any]]:
        """Since the last start."""
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def said(self, text: str) -> bool:
        return any(text in entry["message"] for entry in self.log())

    def until[T](self, condition: Callable[[], T]) -> T:
        """Waits for a true value, for as long as the pipeline runs."""
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(
                    f"waited in vain; exit code {self.process.poll()}, log {self.log()[-8:]}"
                )
            time.sleep(0.05)
        return value

    def get(self, path: str) -> tuple[int, str]:
        url = self.until(self.log)[0]["message"].split()[-1]
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url + path, timeout=PATIENCE_S
            ) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name: str, label: str = "") -> float:
        """The first sample of `calve_NAME` whose labels hold `label`."""
        samples = [
            line for line in self.get("/metrics")[1].splitlines() if line.startswith(f"calve_{name}{{")
        ]
        return float(next(line for line in samples if label in line).split()[-1])

    def until_read(self, events: int) -> None:
        """Waits until so many have been committed since the last start."""
        self.until(
            lambda: sum(e["checkpoint"]["rows_read"] for e in self.log() if "checkpoint" in e) >= events
        )

    def until_healthy(self) -> None:
        self.until(lambda: self.get("/health")[0] == 200)

    def failure(self, code: int = 2) -> str:
        """Waits for it to end by itself, and gives its error."""
        if self.process.wait(PATIENCE_S) != code:
            raise AssertionError(f"exit code {self.process.returncode}, not {code}; log {self.log()[-8:]}")
        return str(self.log()[-1]["message"])

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        if self.process.wait(PATIENCE_S) != 0:
            raise AssertionError(f"exit code {self.process.returncode}; log {self.log()[-8:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
