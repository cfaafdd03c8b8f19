"""Checks the format and runs the linters and the type checker, on all files or on those named."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path("build/release")
CACHE = Path(os.environ["CALVE_CACHE"]) / "lint"


def passes(command: list[str], files: list[str]) -> bool:
    return not files or subprocess.run([*command, *files]).returncode == 0


def project_files() -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    return [name for name in subprocess.check_output(command, text=True).splitlines() if Path(name).is_file()]


def with_includes(source: Path, found: set[Path]) -> set[Path]:
    """The file and the project's headers that it reaches. The environment's name pins all others."""
    if source not in found:
        found.add(source)
        for line in source.read_text().splitlines():
            if line.startswith('#include "'):
                for root in (source.parent, "include", "src", "tests"):
                    if (header := Path(root, line.split('"')[1])).is_file():
                        with_includes(header, found)
    return found


def tidy(source: str, compile_command: str) -> bool:
    """clang-tidy, unless it has passed on the very same input."""
    compiler, *flags = shlex.split(compile_command)
    flags = flags[: flags.index("-o")]
    inputs = [
        Path(".clang-tidy"),
        Path("tools/lint-environment.yml"),
        *sorted(with_includes(Path(source), set())),
    ]
    digest = hashlib.sha256(compile_command.replace(os.getcwd(), "").encode())
    for path in inputs:
        digest.update(path.read_bytes())
    stamp = CACHE / "clang-tidy" / digest.hexdigest()
    if stamp.exists():
        return True

    prefix = Path(compiler).parent.parent
    (gcc,) = prefix.glob("lib/gcc/*/[0-9]*")
    toolchain = [f"--gcc-install-dir={gcc}", f"--sysroot={prefix / gcc.parent.name / 'sysroot'}"]
    # Warnings are the compiler's to give.
    command = [
        "clang-tidy",
        "--quiet",
        source,
        "--",
        *flags,
        *toolchain,
        "-isystem",
        f"{prefix}/include",
        "-w",
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        print(done.stdout, flush=True)
        return False
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.touch()
    return True


def tidy_all(sources: list[str]) -> bool:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    with ThreadPoolExecutor(int(os.environ.get("CALVE_JOBS", len(os.sched_getaffinity(0))))) as pool:
        return all(list(pool.map(lambda source: tidy(source, commands[Path(source).resolve()]), sources)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's safe fixes")
    parser.add_argument("files", nargs="*")
    arguments = parser.parse_args()
    files: list[str] = arguments.files or project_files()
    fix: bool = arguments.fix

    cpp = [name for name in files if name.endswith((".cc", ".h"))]
    python = [name for name in files if name.endswith(".py")]
    typed = [name for name in python if not name.startswith("tests/")]
    shell = [name for name in files if name.endswith(".sh") or Path(name).name == "run"]
    results = {
        "clang-format": passes(["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"])], cpp),
        "ruff format": passes(
            ["ruff", "format", "--no-cache", "--quiet", *([] if fix else ["--diff"])], python
        ),
        "ruff": passes(["ruff", "check", "--no-cache", "--quiet", *(["--fix"] if fix else [])], python),
        "mypy": passes(["mypy", "--no-error-summary", "--cache-dir", str(BUILD / "mypy")], typed),
        "shellcheck": passes(["shellcheck", "--external-sources"], shell),
        "clang-tidy": tidy_all([name for name in cpp if name.endswith(".cc")]),
    }
    for tool, passed in results.items():
        print(f"{tool}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
