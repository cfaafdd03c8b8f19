"""What scenarios cannot show: a terminal, signals, and the manual's agreement with the help."""

import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def helps(*command):
    text = subprocess.check_output(["calve", *command, "--help"], text=True)
    yield command, text
    for name in re.findall(
        r"^  ([a-z-]+) ", text.partition("\nCommands:")[2].partition("Examples:")[0], re.M
    ):
        yield from helps(*command, name)


def test_the_manual_names_every_command_and_option_and_no_others():
    pages = dict(helps())
    manual = (DOCS / "command-line.md").read_text()
    offered = {flag for text in pages.values() for flag in re.findall(r"--[a-z][a-z-]+", text)}
    assert set(re.findall(r"--[a-z][a-z-]+", manual)) == offered
    commands = [command for command in pages if len(command) == 1]
    assert [name for (name,) in commands if f"`{name}" not in manual] == []
    assert [command for command in commands if "Examples:" not in pages[command]] == []


def test_progress_is_drawn_on_a_terminal_and_then_erased(warehouse):
    warehouse.run("create", "db.t", "--schema", "id bigint")
    screen, terminal = pty.openpty()
    command = warehouse.command("write", "db.t", "-", "--format", "csv")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal) as calve:
        calve.stdin.write(b"id\n" + b"1\n" * 100_000)  # More than a pipe holds, so Calve has started.
        time.sleep(0.2)
        assert b"wrote 100,000 rows" in calve.communicate()[0]
    os.close(terminal)
    drawn = os.read(screen, 65536)
    os.close(screen)
    assert b" rows/s" in drawn
    assert drawn.endswith(b"\r\x1b[K")


def test_an_interrupted_write_leaves_nothing(warehouse):
    command = warehouse.command("write", "db.t", "-", "--format", "csv", "--schema", "id bigint")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as calve:
        calve.stdin.write(b"id\n" + b"1\n" * 1_000_000)
        calve.send_signal(signal.SIGINT)
        assert b"stopped on request" in calve.communicate()[1]
    assert calve.returncode == 1
    assert list(warehouse.path.rglob("*.parquet")) == []
    assert warehouse.run("list") == ""
