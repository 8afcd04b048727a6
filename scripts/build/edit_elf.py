"""Edits a shared library so that it loads into any program, in any container.

Usage: edit_elf.py weaken|isolate LIBRARY RESULT

weaken   Makes every import weak. A C library that lacks one, as musl does, then still starts the
         program; the library itself must notice where it is.
isolate  Makes a private copy of libunwind. Besides weak imports, it has no SONAME, no symbol
         versions and no need of any library but libc, and its symbols begin with "hU" instead of
         "_U". So the program cannot get hprof's libunwind or liblzma instead of its own, nor hprof
         the program's. It is bound at once, since it runs in signal handlers.
"""

from __future__ import annotations

import struct
import sys
from pathlib import Path
from typing import NamedTuple

DT_NULL, DT_NEEDED, DT_HASH, DT_SONAME, DT_RPATH, DT_BIND_NOW, DT_RUNPATH = 0, 1, 4, 14, 15, 24, 29
DT_VERSYM, DT_VERDEF, DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFFE, 0x6FFFFFFF
DROPPED_TAGS = {DT_NULL, DT_HASH, DT_SONAME, DT_RPATH, DT_RUNPATH}
DROPPED_TAGS |= {DT_VERSYM, DT_VERDEF, DT_VERDEFNUM, DT_VERNEED, DT_VERNEEDNUM}
SHT_PROGBITS, SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_HASH = 1, 6, 11, 0x6FFFFFF6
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


def drop_dependencies(image: bytearray, dynamic: Section, strings: Section) -> None:
    place = slice(dynamic.offset, dynamic.offset + dynamic.size)
    entries = [DYNAMIC.pack(DT_BIND_NOW, 0)]
    for tag, value in DYNAMIC.iter_unpack(image[place]):
        if tag == DT_NEEDED and not image.startswith(b"libc.so.", strings.offset + value):
            continue
        if tag not in DROPPED_TAGS:
            entries.append(DYNAMIC.pack(tag, value))
    image[place] = b"".join(entries).ljust(dynamic.size, b"\0")


def rename_symbols(image: bytearray, symbols: Section, strings: Section) -> list[bytes]:
    """Returns all names, in the table's order."""
    names = []
    for at in range(symbols.offset, symbols.offset + symbols.size, SYMBOL.size):
        start = strings.offset + SYMBOL.unpack_from(image, at)[0]
        if image.startswith(b"_U", start):
            image[start] = ord("h")
        names.append(bytes(image[start : image.index(0, start)]))
    return names


def gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) % 2**32
    return value


def rewrite_hash_table(image: bytearray, table: Section, names: list[bytes]) -> None:
    """With one bucket, so that no symbol moves. Only the renamed ones can be found."""
    _, first, word_count, shift = struct.unpack_from("<4I", image, table.offset)
    hashes = [gnu_hash(name) if name.startswith(b"hU") else 0 for name in names[first:]]
    bloom_filter = [0] * word_count
    for value in hashes:
        bloom_filter[value // 64 % word_count] |= 1 << value % 64 | 1 << (value >> shift) % 64
    chain = [value & ~1 for value in hashes]
    chain[-1] |= 1  # which ends the bucket
    layout = f"<4I{word_count}Q{1 + len(chain)}I"
    header = 1, first, word_count, shift
    struct.pack_into(layout, image, table.offset, *header, *bloom_filter, first, *chain)


def main() -> None:
    action, library, result = sys.argv[1:]
    image = bytearray(Path(library).read_bytes())
    if not image.startswith(b"\x7fELF\x02\x01"):
        sys.exit(f"{library} is not a 64-bit shared library; install the shared one beside it")
    table, count = HEADER.unpack_from(image)
    places = [table + index * SECTION_BYTES for index in range(count)]
    sections = [Section(*SECTION.unpack_from(image, place)) for place in places]
    by_type = {section.type: section for section in sections}
    symbols = by_type[SHT_DYNSYM]
    weaken_imports(image, symbols)
    if action == "isolate":
        if SHT_GNU_HASH not in by_type:
            sys.exit(f"{library} has no GNU hash table; link it with -Wl,--hash-style=gnu")
        strings = sections[symbols.link]
        drop_dependencies(image, by_type[SHT_DYNAMIC], strings)
        rewrite_hash_table(image, by_type[SHT_GNU_HASH], rename_symbols(image, symbols, strings))
        for place, section in zip(places, sections):
            if section.type in SHT_VERSIONS:  # the linker reads these, and not the dynamic section
                hidden = section._replace(type=SHT_PROGBITS, link=0, info=0)
                SECTION.pack_into(image, place, *hidden)
    Path(result).write_bytes(image)


if __name__ == "__main__":
    main()
