"""What scenarios cannot show: a terminal, and signals."""

import os
import pty
import signal
import subprocess
import time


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
