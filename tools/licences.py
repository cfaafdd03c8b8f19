"""Collects the licences of all that a package holds: the libraries that it carries, and those compiled
into it."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from bundle import needed_files

ROOT = Path(__file__).resolve().parents[1]
ONLY_FOR_BUILDING = {"gxx", "cmake", "ninja", "ccache", "mold", "gtest"}


def packages_in(prefix: Path, libraries: Iterable[Path]) -> list[Any]:
    """The records of the conda packages that own those files, or that environment.yml names."""
    named = (
        set(re.findall(r"^  - ([\w.-]+)=", (ROOT / "environment.yml").read_text(), re.M)) - ONLY_FOR_BUILDING
    )
    real_paths = [path.resolve() for path in libraries if not path.name.startswith("libcalve.")]
    unowned = {os.path.relpath(path, prefix.resolve()) for path in real_paths}
    packages = []
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in named or unowned.intersection(package["files"]):
            packages.append(package)
            unowned.difference_update(package["files"])
    if unowned:
        raise SystemExit(
            f"no package of the build environment has {', '.join(sorted(unowned))}, so no licence is known"
        )
    return packages


def licence_files(prefix: Path, package: Any) -> dict[Path, Path]:
    folder = Path(package["extracted_package_dir"], "info/licenses")
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    files |= {
        Path(Path(name).name): prefix / name
        for name in package["files"]
        if name.startswith("share/licenses/")
    }
    if not files and package["license"] != "blessing":  # SQLite is in the public domain.
        raise SystemExit(
            f"{folder} has no licence; if the package cache was cleaned, remove {prefix}* and run again"
        )
    return files


def write_licences(binaries: Iterable[Path], folder: Path, with_nanobind: bool) -> None:
    prefix = Path(os.environ["CALVE_BUILD_PREFIX"])
    index = ["Calve comes with these conda-forge packages, as shared libraries or compiled in.\n"]
    texts: dict[Path, Path] = {}
    for package in packages_in(prefix, needed_files(binaries).values()):
        index.append(f"{package['name']} {package['version']} ({package['build']}): {package['license']}")
        texts |= {package["name"] / name: path for name, path in licence_files(prefix, package).items()}
    if with_nanobind:
        index.append(f"\nAnd from PyPI:\n\nnanobind {metadata.version('nanobind')}: BSD-3-Clause AND MIT")
        for file in metadata.files("nanobind") or []:
            # It compiles in robin-map, whose licence is in its header alone.
            if file.name in ("LICENSE", "robin_map.h"):
                texts[Path("nanobind", file.parent.name, file.name)] = Path(str(file.locate()))
    for name, source in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    (folder / "THIRD-PARTY.txt").write_text("\n".join(index) + "\n")


if __name__ == "__main__":
    module, program, destination = map(Path, sys.argv[1:])
    write_licences([module, program], destination, with_nanobind=True)
