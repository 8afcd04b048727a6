"""Makes a folder that a linker can take for an old glibc.

Usage: old_glibc.py VERSION FOLDER ARCHIVE READELF COMPILER...

The linker binds each symbol to the newest version that the build machine's glibc has, and the
result then loads with no older glibc. The libraries made here hold no code. They list each symbol
in the version, and in the library, that it had in glibc VERSION, so a later symbol fails to link.
ARCHIVE defines those later symbols that the headers ask for by themselves.

The library matters too: before 2.30, the loader fails if a symbol is not in the one that the linker
saw it in, and glibc 2.32 to 2.34 moved libpthread, libdl and librt into libc.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

LIBC = "libc.so.6"
LIBRARIES = (LIBC, "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1")
# A symbol that moved into libc got one of these versions, beside its old ones.
MOVED_IN = {(2, 32), (2, 34)}
FORMER_LIBRARY = {
    r"__libc_start_main$": LIBC,
    r"dl": "libdl.so.2",
    r"aio_|lio_|_*mq_|shm_|timer_": "librt.so.1",
    r"_*pthread_|sem_": "libpthread.so.0",
}
SYMBOL_LINE = re.compile(
    r"\d+: (\w+) +(\w+) (I?FUNC|OBJECT) +(GLOBAL|WEAK) .* \d+ (\w+)@@?GLIBC_([\d.]+)$", re.M
)


class Symbol(NamedTuple):
    version: tuple[int, ...]
    name: str
    address: str
    size: int
    is_data: bool
    is_weak: bool


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def parse_version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split("."))


def read_symbols(readelf: str, library: str) -> dict[str, list[Symbol]]:
    """Every version of each symbol that the library defines."""
    symbols = defaultdict(list)
    listing = output(readelf, "--wide", "--dyn-syms", library)
    for address, size, kind, binding, name, version in SYMBOL_LINE.findall(listing):
        is_data, is_weak = kind == "OBJECT", binding == "WEAK"
        symbols[name].append(
            Symbol(parse_version(version), name, address, int(size, 0), is_data, is_weak)
        )
    return symbols


def former_library(library: str, versions: list[Symbol]) -> str | None:
    """None for the libraries that are not made here, such as libutil."""
    if library != LIBC or max(versions).version not in MOVED_IN:
        return library
    name = versions[0].name
    return next((old for start, old in FORMER_LIBRARY.items() if re.match(start, name)), None)


def assembly(symbols: list[Symbol]) -> str:
    """Aliases keep one address: a program that copies `environ` must copy `__environ` with it."""
    aliases = defaultdict(list)
    for symbol in symbols:
        aliases[symbol.is_data, symbol.address].append(symbol)
    lines = []
    for (is_data, _), group in aliases.items():
        lines += [".data" if is_data else ".text", ".balign 16"]
        for symbol in group:
            lines += [
                f".{'weak' if symbol.is_weak else 'globl'} {symbol.name}",
                f".type {symbol.name}, %{'object' if is_data else 'function'}",
                f".size {symbol.name}, {symbol.size if is_data else 0}",
                f"{symbol.name}:",
            ]
        lines.append(f".zero {max(symbol.size for symbol in group) if is_data else 4}")
    return "\n".join([*lines, '.section .note.GNU-stack, "", %progbits', ""])


def version_script(symbols: list[Symbol]) -> str:
    names: dict[str, str] = defaultdict(str)
    for symbol in symbols:
        if symbol.version:
            names[".".join(map(str, symbol.version))] += f"{symbol.name}; "
    return "".join(f"GLIBC_{version} {{ {listed}}};\n" for version, listed in names.items())


def main() -> None:
    oldest, folder = parse_version(sys.argv[1]), Path(sys.argv[2])
    archive, readelf, *compiler = sys.argv[3:]

    def locate(name: str) -> str:
        return output(*compiler, f"-print-file-name={name}").strip()

    chosen: dict[str | None, list[Symbol]] = defaultdict(list)
    for library in LIBRARIES:
        for versions in read_symbols(readelf, locate(library)).values():
            old = [symbol for symbol in versions if symbol.version <= oldest]
            if old:
                chosen[former_library(library, versions)].append(max(old))
    # The loader's own symbols are found through libc. Without a version they leave its name out.
    (loader,) = re.findall(r"NEEDED.*\[(.*)\]", output(readelf, "--dynamic", locate(LIBC)))
    for versions in read_symbols(readelf, locate(loader)).values():
        if min(versions).version <= oldest:
            chosen[LIBC].append(min(versions)._replace(version=(), address=versions[0].name))

    folder.mkdir(parents=True, exist_ok=True)
    stubs = {library: folder / f"{library}.stub" for library in LIBRARIES}
    for library, stub in stubs.items():
        source, script = stub.with_suffix(".s"), stub.with_suffix(".map")
        source.write_text(assembly(chosen[library]))
        script.write_text(version_script(chosen[library]))
        options = f"-Wl,--as-needed,-soname,{library},--version-script,{script}"
        output(*compiler, "-shared", "-nostdlib", options, "-o", stub, source)

    # Any of -lc, -lm, -lpthread, -ldl and -lrt brings what is needed of them all.
    archives = f'"{archive}" "{locate("libc_nonshared.a")}"'
    others = " ".join(f'"{stubs[library]}"' for library in LIBRARIES if library != LIBC)
    for library in LIBRARIES:
        (folder / library).with_suffix("").write_text(
            f'GROUP({archives} "{stubs[LIBC]}" AS_NEEDED({others}))\n'
        )


if __name__ == "__main__":
    main()
