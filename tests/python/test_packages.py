"""The packages, used as on a machine that has no checkout and no conda environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import pytest
from engines import Warehouse
from streams import AD_PIPELINE, AD_TABLE, check_rows

ROOT = Path(__file__).resolve().parents[2]
BARE = {"PATH": "/usr/bin:/bin"}


def run(*command, env=BARE, cwd="/"):
    done = subprocess.run(list(map(str, command)), env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def test_completions_follow_the_commands(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from completions import write_completions

    write_completions(Path(shutil.which("calve")), tmp_path)

    def offers(*words):
        script = 'source "$0"; COMP_WORDS=(calve "$@"); COMP_CWORD=$#; _calve; echo "${COMPREPLY[@]}"'
        return run("bash", "-c", script, tmp_path / "bash-completion/completions/calve", *words).split()

    assert offers("--warehouse", "lake", "com") == ["compact", "completion"]
    assert offers("compact", "db.t", "--strategy", "") == ["binpack", "sort", "zorder"]
    assert offers("branch", "fa") == ["fast-forward"]
    assert offers("write", "db.t", "scan", "--mer") == ["--merge", "--merge-schema"]
    assert offers("scan", "--ou") == ["--output"]
    assert offers("write", "db.t", "") == []


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    run(ROOT / "run", "package", "tarball", env=os.environ)
    folder = tmp_path_factory.mktemp("moved here")
    run("tar", "-xf", *ROOT.glob("dist/calve-*.tar.gz"), "--strip-components=1", "-C", folder)
    return folder


@pytest.fixture(scope="module")
def main_job(tmp_path_factory):
    """Runs the ad pipeline with a command that takes a warehouse and a pipeline file, and has PyIceberg
    judge it."""
    folder = tmp_path_factory.mktemp("job")
    run(
        sys.executable, AD_PIPELINE.with_suffix(".py"), "--hours=2", "--per-hour=5000", folder, env=os.environ
    )
    pipeline = shutil.copy(AD_PIPELINE, folder)

    def check(*command):
        warehouse = Warehouse(tmp_path_factory.mktemp("warehouse"))
        trace = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{warehouse.path}/loaded"}
        run(*command, warehouse.path, pipeline, env=BARE | trace | {"DATA": str(folder)})
        check_rows(duckdb.from_arrow(warehouse.pyiceberg(AD_TABLE).scan().to_arrow()), folder)
        loaded = "".join(path.read_text() for path in warehouse.path.glob("loaded.*"))
        assert re.search(r"calling init: \S.*/libarrow", loaded)
        assert os.environ["CALVE_BUILD_PREFIX"] not in loaded and str(ROOT / "build") not in loaded

    return check


@pytest.fixture
def clone(tmp_path):
    """The URL of a repository with the checkout's files as they are, committed or not."""
    folder = tmp_path / "calve"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test", cwd=folder)
    return folder.as_uri()


def install_and_use(requirement, venv, main_job):
    """pip keeps the machine's own settings, such as its index."""
    path = [
        folder for folder in os.get_exec_path() if "/envs/" not in folder and not folder.startswith(str(ROOT))
    ]
    own = {
        name: value
        for name, value in os.environ.items()
        if not re.match("PYTHON|CALVE_.*PREFIX|CCACHE", name)
    }
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-cache-dir", requirement, env=own | {"PATH": os.pathsep.join(path)})
    assert {each["name"] for each in json.loads(run(venv / "bin/pip", "list", "--format=json"))} == {
        "calve",
        "pip",
    }
    main_job(venv / "bin/calve", "ingest", "--once", "--warehouse")
    main_job(
        venv / "bin/python",
        "-c",
        "import calve, sys; calve.Catalog(sys.argv[1]).ingest(sys.argv[2], once=True)",
    )


def write_consumer(folder, finding):
    folder.mkdir()
    shutil.copy(ROOT / "examples/load_and_scan.cc", folder / "main.cc")
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(consumer CXX)\n{finding}\n"
        "add_executable(consumer main.cc)\ntarget_link_libraries(consumer PRIVATE calve::calve)\n"
    )


def check_consumer(program, folder):
    (folder / "rows.csv").write_text("id,name\n1,first row\n")
    assert "first row" in run(program, folder / "lake", "db.t", folder / "rows.csv", cwd=folder)


@pytest.mark.package
def test_the_wheel(main_job, tmp_path):
    run(ROOT / "run", "package", "wheel", env=os.environ)
    (wheel,) = ROOT.glob("dist/calve-*.whl")
    glibc = re.search(r"-cp312-abi3-manylinux_2_(\d+)_", wheel.name)[1]
    install_and_use(wheel, tmp_path / "venv", main_job)
    names = zipfile.ZipFile(wheel).namelist()
    assert {"calve/py.typed", "pyspark_calve.py", "calve/_bundle/licenses/THIRD-PARTY.txt"} <= set(names)
    assert any(name.startswith("calve/_bundle/licenses/nanobind/") for name in names)
    libraries = (tmp_path / "venv").glob("lib/*/site-packages/calve/**/*.so*")
    needs = {
        int(minor) for path in libraries for minor in re.findall(rb"\0GLIBC_2\.(\d+)", path.read_bytes())
    }
    assert max(needs) <= int(glibc)


@pytest.mark.deep
def test_the_tarball(unpacked, main_job, tmp_path):
    (tmp_path / "calve").symlink_to(unpacked / "bin/calve")
    main_job(tmp_path / "calve", "ingest", "--once", "--warehouse")
    assert "Apache License" in next((unpacked / "share/licenses/calve/libarrow").glob("LICENSE*")).read_text()
    assert (unpacked / "share/zsh/site-functions/_calve").exists()
    for path in (unpacked / "lib/cmake").rglob("*.cmake"):
        assert os.environ["CALVE_CACHE"] not in path.read_text() and str(ROOT) not in path.read_text()


@pytest.mark.deep
def test_find_package(unpacked, tmp_path):
    """With the machine's own compiler, if it has one."""
    compiler = shutil.which("g++", path=BARE["PATH"]) or shutil.which("g++")
    write_consumer(tmp_path / "source", "find_package(calve 0.2 REQUIRED)")
    tools = [f"-DCMAKE_CXX_COMPILER={compiler}", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    run(shutil.which("cmake"), tmp_path / "source", f"-DCMAKE_PREFIX_PATH={unpacked}", *tools, cwd=tmp_path)
    run(shutil.which("ninja"), cwd=tmp_path)
    check_consumer(tmp_path / "consumer", tmp_path)


@pytest.mark.deep
def test_pip_install_from_git(clone, main_job, tmp_path):
    install_and_use(f"git+{clone}", tmp_path / "venv", main_job)


# ccache knows a source by its path from the working folder, so go where a release build would be.
LAUNCHER = """#!/bin/bash
words=()
for word; do
  [[ $previous == -o || $previous == -MF ]] && word=$PWD/$word
  words+=("$word") previous=$word
done
export CCACHE_BASEDIR=$PWD/_deps/calve-src
mkdir -p "$CCACHE_BASEDIR/build/release" && cd "$_" && exec ccache "${words[@]}"
"""


@pytest.mark.deep
def test_fetch_content(clone, tmp_path):
    declaration = f"FetchContent_Declare(calve GIT_REPOSITORY {clone} GIT_TAG main EXCLUDE_FROM_ALL)"
    write_consumer(
        tmp_path / "source", f"include(FetchContent)\n{declaration}\nFetchContent_MakeAvailable(calve)"
    )
    (tmp_path / "launcher").write_text(LAUNCHER)
    (tmp_path / "launcher").chmod(0o755)
    prefix = os.environ["CALVE_BUILD_PREFIX"]
    settings = {
        "CMAKE_PREFIX_PATH": prefix,
        "CMAKE_CXX_COMPILER": f"{prefix}/bin/g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": tmp_path / "launcher",
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_FLAGS_RELEASE": "-O2 -DNDEBUG",
        "CALVE_WARNINGS_AS_ERRORS": "ON",
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-GNinja", "-Ssource", "-Bbuild", *defines, env=os.environ, cwd=tmp_path)
    run("ninja", "-Cbuild", f"-j{len(os.sched_getaffinity(0))}", env=os.environ, cwd=tmp_path)
    check_consumer(tmp_path / "build/consumer", tmp_path)
