"""How pip builds Calve: scikit-build-core, with the compiler and libraries that `./run` would set up."""

import os
import platform
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel", "prepare_metadata_for_build_wheel"]

type Settings = dict[str, list[str] | str]


def use_build_environment() -> Path:
    script = "source tools/environments.sh; use_build_environment; env -0"
    listing = subprocess.check_output(["bash", "-euc", script])
    for entry in listing.rstrip(b"\0").split(b"\0"):
        name, _, value = entry.partition(b"=")
        os.environb[name] = value
    os.environ.setdefault(
        "CMAKE_BUILD_PARALLEL_LEVEL", os.environ.get("CALVE_JOBS", str(len(os.sched_getaffinity(0))))
    )
    return Path(os.environ["CALVE_BUILD_PREFIX"])


def platform_tag(prefix: Path) -> str:
    """The glibc that is linked against is the environment's own, and no library in it needs a later one."""
    (sysroot,) = prefix.glob("conda-meta/sysroot_linux-*.json")
    glibc = sysroot.name.split("-")[-2]
    return f"manylinux_{glibc.replace('.', '_')}_{platform.machine()}"


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    use_build_environment()  # Even this looks for CMake.
    return str(build.prepare_metadata_for_build_wheel(metadata_directory, config_settings))


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    prefix = use_build_environment()
    settings: Settings = {
        "cmake.define.CMAKE_PREFIX_PATH": str(prefix),
        "wheel.tags": [f"cp312-abi3-{platform_tag(prefix)}"],
        "cmake.define.CALVE_PYTHON": sys.executable,
        **(config_settings or {}),
    }
    return str(build.build_wheel(wheel_directory, settings))
