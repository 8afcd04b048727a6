"""Edits a shared library so that it loads into any program, in any container.

Usage: edit_elf.py weaken|isolate LIBRARY RESULT

weaken   Makes every import weak. A C library that lacks one, as musl does, then still starts the
         program; the library itself must notice where it is.
isolate  Also takes away the library's name, its symbol versions and its need of any library but
         libc, and makes it prefer its own symbols to the program's. The loader takes a loaded
         library for every later one of the same name, so without this the program could get
         hprof's libunwind and liblzma instead of its own.
"""

from __future__ import annotations

import struct
import sys
from pathlib import Path
from typing import NamedTuple

DT_NULL, DT_NEEDED, DT_SONAME, DT_RPATH, DT_SYMBOLIC, DT_RUNPATH = 0, 1, 14, 15, 16, 29
DT_VERSYM, DT_VERDEF, DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFFE, 0x6FFFFFFF
DROPPED_TAGS = {DT_NULL, DT_SONAME, DT_RPATH, DT_RUNPATH}
DROPPED_TAGS |= {DT_VERSYM, DT_VERDEF, DT_VERDEFNUM, DT_VERNEED, DT_VERNEEDNUM}
SHT_PROGBITS, SHT_DYNAMIC, SHT_DYNSYM = 1, 6, 11
SHT_VERSIONS = range(0x6FFFFFFD, 0x70000000)
SHN_UNDEF, STB_WEAK = 0, 2

# ELF64, little-endian.
HEADER = struct.Struct("<40xQ12xH")  # e_shoff, e_shnum
SECTION = struct.Struct("<IIQQQQII")  # the start of an Elf64_Shdr
SECTION_BYTES = 64
DYNAMIC = struct.Struct("<qQ")
SYMBOL = struct.Struct("<IBBHQQ")


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


def weaken_imports(image: bytearray, symbols: Section) -> None:
    for at in range(symbols.offset, symbols.offset + symbols.size, SYMBOL.size):
        name, info, other, section, *rest = SYMBOL.unpack_from(image, at)
        if name and section == SHN_UNDEF:
            SYMBOL.pack_into(image, at, name, STB_WEAK << 4 | info & 0xF, other, section, *rest)


def isolate(image: bytearray, dynamic: Section, strings: Section) -> None:
    place = slice(dynamic.offset, dynamic.offset + dynamic.size)
    entries = [DYNAMIC.pack(DT_SYMBOLIC, 0)]
    for tag, value in DYNAMIC.iter_unpack(image[place]):
        if tag == DT_NEEDED and not image.startswith(b"libc.so.", strings.offset + value):
            continue
        if tag not in DROPPED_TAGS:
            entries.append(DYNAMIC.pack(tag, value))
    image[place] = b"".join(entries).ljust(dynamic.size, b"\0")


def main() -> None:
    action, library, result = sys.argv[1:]
    image = bytearray(Path(library).read_bytes())
    if not image.startswith(b"\x7fELF\x02\x01"):
        sys.exit(f"{library} is not a 64-bit shared library; install the shared one beside it")
    table, count = HEADER.unpack_from(image)
    places = [table + index * SECTION_BYTES for index in range(count)]
    sections = [Section(*SECTION.unpack_from(image, place)) for place in places]
    for place, section in zip(places, sections):
        if section.type == SHT_DYNSYM:
            weaken_imports(image, section)
        elif action == "isolate" and section.type == SHT_DYNAMIC:
            isolate(image, section, strings=sections[section.link])
        elif action == "isolate" and section.type in SHT_VERSIONS:  # tools read these instead
            SECTION.pack_into(image, place, *section._replace(type=SHT_PROGBITS, link=0, info=0))
    Path(result).write_bytes(image)


if __name__ == "__main__":
    main()
