"""Checks the format and runs the linters and the type checker, on all files or on those named."""

import argparse
import subprocess
import sys
from pathlib import Path

from tidy import BUILD, tidy_all, write_clangd_database


def passes(command: list[str], files: list[str]) -> bool:
    return not files or subprocess.run([*command, *files]).returncode == 0


def project_files() -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    return [name for name in subprocess.check_output(command, text=True).splitlines() if Path(name).is_file()]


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
    shell = [name for name in files if name.endswith(".sh") or Path(name).name in ("run", "addr2line")]
    workflows = [name for name in files if name.startswith(".github/workflows/")]
    write_clangd_database()
    results = {
        "clang-format": passes(["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"])], cpp),
        "ruff format": passes(
            ["ruff", "format", "--no-cache", "--quiet", *([] if fix else ["--diff"])], python
        ),
        "ruff": passes(["ruff", "check", "--no-cache", "--quiet", *(["--fix"] if fix else [])], python),
        "mypy": passes(["mypy", "--no-error-summary", "--cache-dir", str(BUILD / "mypy")], typed),
        "shellcheck": passes(["shellcheck", "--external-sources"], shell),
        "actionlint": passes(["actionlint"], workflows),
        "clang-tidy": tidy_all([name for name in cpp if name.endswith(".cc")]),
    }
    for tool, passed in results.items():
        print(f"{tool}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
