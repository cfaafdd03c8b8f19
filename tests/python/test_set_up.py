"""`./run` on a machine with no package manager, against a release that is a local file."""

import hashlib
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = "basename bash cat chmod curl cut dirname flock mkdir mv rm sha256sum touch uname"
RECORDER = '#!/bin/sh\necho "${0##*/} $*" >> "$HOME/calls"\n'


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "bin").mkdir()
    for tool in TOOLS.split():
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    return tmp_path


def publish(machine, checksum_of):
    version = subprocess.check_output(
        ["bash", "-c", ". tools/environments.sh; echo $MICROMAMBA_VERSION"], cwd=ROOT, text=True
    )
    name = "micromamba-linux-" + ("64" if platform.machine() == "x86_64" else "aarch64")
    folder = machine / "releases" / version.strip()
    folder.mkdir(parents=True)
    (folder / name).write_text(RECORDER)
    (folder / f"{name}.sha256").write_text(hashlib.sha256(checksum_of.encode()).hexdigest())


def set_up(machine):
    env = {"PATH": f"{machine}/bin", "HOME": machine, "MICROMAMBA_RELEASES": (machine / "releases").as_uri()}
    command = ["bash", "-euc", ". tools/environments.sh; use_build_environment"]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_micromamba_is_fetched_and_the_environment_made_once(machine):
    publish(machine, RECORDER)
    assert [set_up(machine).returncode for _ in range(2)] == [0, 0]
    (call,) = (machine / "calls").read_text().splitlines()
    assert call.startswith(f"micromamba create --yes --quiet --prefix {machine}/.cache/calve/envs/build-")
    assert call.endswith("--file environment.yml")


def test_a_download_with_the_wrong_checksum_is_never_run(machine):
    publish(machine, "something else")
    done = set_up(machine)
    assert done.returncode == 1
    assert "does not match its published checksum" in done.stderr
    assert not (machine / "calls").exists()


@pytest.mark.parametrize("manager", ["mamba", "conda"])
def test_a_manager_that_is_there_is_used(machine, manager):
    (machine / "bin" / manager).write_text(RECORDER)
    (machine / "bin" / manager).chmod(0o755)
    assert set_up(machine).returncode == 0
    assert (machine / "calls").read_text().startswith(f"{manager} env create")
