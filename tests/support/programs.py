"""Compiling the programs of tests/programs and tests/mocks, each once in a session."""

import functools
import tempfile
from pathlib import Path

from .shell import ROOT, execute, require

PROGRAMS = ROOT / "tests/programs"
MOCKS = ROOT / "tests/mocks"
COMPILERS = {
    ".c": ("gcc", "mpicc"),
    ".cpp": ("g++", "mpicxx"),
    ".f90": ("gfortran", "mpif90"),
    ".F90": ("gfortran", "mpif90"),
}
LIBRARY = ("-shared", "-fPIC")

_products = tempfile.TemporaryDirectory(prefix="hprof-programs-")


def source_file(name):
    """The test program or mock with this file name. An absolute path stands for itself."""
    if Path(name).is_absolute():
        return Path(name)
    (path,) = [*PROGRAMS.glob(f"*/{name}"), *MOCKS.glob(name)]
    return path


@functools.cache
def build(source, mpi=None, *flags, name=None):
    """Return the path of the compiled `source`. Tests that alter the file must copy it."""
    source = source_file(source)
    plain, wrapper = COMPILERS[source.suffix]
    require(plain, plain)
    folder = Path(tempfile.mkdtemp(dir=_products.name))
    product = folder / (name or source.stem)
    compiler = mpi.command(wrapper) if mpi else plain
    options = ["-O1", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{PROGRAMS}"]
    execute([compiler, *options, "-o", product, source, *flags], cwd=folder)
    return product


def build_id(path):
    return execute(["readelf", "--notes", path]).stdout.split("Build ID: ")[1].split()[0]


def exported_symbols(library):
    """{(name, version or "")}"""
    lines = execute(["nm", "--dynamic", "--defined-only", library]).stdout.splitlines()
    # An absolute symbol is the name of a version.
    symbols = [symbol for _, kind, symbol in map(str.split, lines) if kind != "A"]
    return {tuple(symbol.replace("@@", "@").partition("@")[::2]) for symbol in symbols}


def exported_names(library):
    return {name for name, _ in exported_symbols(library)}


def marked_line(source, mark):
    """The number of the line with the comment "line: MARK"."""
    lines = source_file(source).read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if f"/* line: {mark} */" in line)
    return number
