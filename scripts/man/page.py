"""Usage: page.py COMMAND OUTPUT VERSION [RELATED...]

Writes the man page of a built command. Its text is the command's --help, which comes from its
option table, so the two cannot disagree. OUTPUT is NAME.1, and the page calls the command NAME.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator, List

TERM = re.compile(r" +(\S.*?) {2,}(\S.*)")
HEADING = re.compile(r"([A-Z][\w ]*):")


def escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return rf"\&{text}" if text.startswith(".") else text


def paragraph(lines: List[str]) -> Iterator[str]:
    """An indented line is a term and its meaning if it has two columns, and else an example."""
    in_prose = False
    for line in lines:
        term = TERM.fullmatch(line)
        if term:
            yield from (".TP", rf"\fB{escaped(term[1])}\fR", escaped(term[2]))
        elif line.startswith(" "):
            yield from (".IP", ".EX", escaped(line.strip()), ".EE")
        else:
            yield from (escaped(line),) if in_prose else (".PP", escaped(line))
        in_prose = not line.startswith(" ")


def page(name: str, help_text: str, version: str, related: List[str]) -> Iterator[str]:
    opening, *parts = (part.splitlines() for part in help_text.strip().split("\n\n"))
    usage, *summary = opening
    first_sentence = " ".join(summary).split(". ")[0].rstrip(".")
    yield f'.TH {escaped(name.upper())} 1 "" "hprof {version}" "hprof manual"'
    yield from (".SH NAME", rf"{escaped(name)} \- {escaped(first_sentence)}")
    yield from (".SH SYNOPSIS", f".B {escaped(name)}", escaped(usage.partition(f"{name} ")[2]))
    yield from (".SH DESCRIPTION", *map(escaped, summary))
    for lines in parts:
        heading = HEADING.fullmatch(lines[0])
        if heading:
            yield f".SH {heading[1].upper()}"
        yield from paragraph(lines[1:] if heading else lines)
    yield ".SH SEE ALSO"
    yield ", ".join(rf"\fB{escaped(other)}\fR(1)" for other in related if other != name) + "."
    yield "The whole manual is in share/doc/hprof of this installation."


def main(command: str, output: str, version: str, *related: str) -> None:
    help_text = subprocess.check_output([command, "--help"], encoding="utf-8")
    name = Path(output).stem
    help_text = help_text.replace(f"Usage: {Path(command).name} ", f"Usage: {name} ")
    lines = page(name, help_text, version, list(related))
    Path(output).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
