"""Gathers the shared libraries that Calve needs, so that it runs where none of them is installed."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

# Every Linux has these, and they must be its own: glibc, and the unwinder that glibc ends threads with.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|anl|mvec|gcc_s))\.so")
SHT_DYNSYM = 11
STB_GLOBAL, STB_GNU_UNIQUE = 1, 10


def patchelf(*arguments: str | Path) -> str:
    places = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    return subprocess.check_output(
        [shutil.which("patchelf", path=places) or "patchelf", *arguments], text=True
    )


def linked_libraries(binary: Path) -> dict[str, Path]:
    """By the name that they are loaded under; also those needed indirectly."""
    listing = subprocess.check_output(["ldd", binary], text=True)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"{binary} needs {', '.join(missing)}, which cannot be found")
    found = re.findall(r"^\s*(\S+) => (/.+) \(0x", listing, re.M)
    return {name: Path(path) for name, path in found if not SYSTEM.match(Path(name).name)}


def needed_files(binaries: Iterable[Path]) -> dict[str, Path]:
    """The libraries and, as `plugin/NAME`, the plugins that one of them would load from beside itself."""
    files: dict[str, Path] = {}
    for binary in binaries:
        files |= linked_libraries(binary)
    for folder in {path.parent for path in files.values()}:
        for plugin in sorted(folder.glob("plugin/*.so")):
            files = linked_libraries(plugin) | files | {f"plugin/{plugin.name}": plugin}
    return files


def private_name(name: str) -> str:
    return name if name.startswith("plugin/") else name.replace(".so", "-calve.so", 1)


def keep_symbols_apart(binary: Path) -> None:
    """The loader shares a "unique" symbol across the process, which would tie two C++ runtimes together."""
    image = bytearray(binary.read_bytes())
    (start,) = struct.unpack_from("<Q", image, 0x28)
    step, count = struct.unpack_from("<HH", image, 0x3A)
    rebound = bytes(
        STB_GLOBAL << 4 | info & 15 if info >> 4 == STB_GNU_UNIQUE else info for info in range(256)
    )
    for header in range(start, start + step * count, step):
        kind, offset, size, entry = struct.unpack_from("<4xI16xQQ16xQ", image, header)
        if kind == SHT_DYNSYM:
            infos = slice(offset + 4, offset + size, entry)
            image[infos] = image[infos].translate(rebound)
    binary.write_bytes(image)


def copy_binary(source: Path, target: Path, libraries: Path, private: bool) -> None:
    """A copy that finds its libraries in that folder. Private ones have names that no other package has."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    shutil.copyfile(source, partial)
    partial.chmod(0o755)
    if source.name.startswith("libstdc++"):  # It comes with debugging information.
        (strip,) = source.parent.glob("../bin/*-linux-gnu-strip")
        subprocess.run([strip, "--strip-debug", partial], check=True)
    if private:
        keep_symbols_apart(partial)
        edits = ["--set-soname", target.name] if target.parent == libraries else []
        for name in patchelf("--print-needed", partial).split():
            edits += [] if SYSTEM.match(name) else ["--replace-needed", name, private_name(name)]
        if edits:
            patchelf(*edits, partial)
    patchelf("--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(libraries, target.parent)}", partial)
    partial.replace(target)


def bundle_for_python(module: Path, program: Path, package: Path) -> None:
    """PyArrow and others bring their own Arrow, OpenSSL and C++ runtime into the same process."""
    libraries = package / "_bundle" / "lib"
    sources = {libraries / private_name(name): path for name, path in needed_files([module, program]).items()}
    sources |= {package / "_bundle" / "bin" / program.name: program}
    record = package.parent / "bundled.json"
    before = json.loads(record.read_text()) if record.exists() else {}
    now = {str(target): [str(path), path.stat().st_mtime_ns] for target, path in sources.items()}
    for stale in before.keys() - now.keys():
        Path(stale).unlink(missing_ok=True)
    for target, source in sources.items():
        if before.get(str(target)) != now[str(target)] or not target.exists():
            copy_binary(source, target, libraries, private=True)
    record.write_text(json.dumps(now))
    copy_binary(module, package / module.name, libraries, private=True)


if __name__ == "__main__":
    bundle_for_python(*map(Path, sys.argv[1:]))
