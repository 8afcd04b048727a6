"""Compiling the programs of tests/programs, each once in a session."""

import functools
import tempfile
from pathlib import Path

from .shell import ROOT, execute, require

SOURCES = ROOT / "tests/programs"
COMPILERS = {
    ".c": ("gcc", "mpicc"),
    ".cpp": ("g++", "mpicxx"),
    ".f90": ("gfortran", "mpif90"),
    ".F90": ("gfortran", "mpif90"),
}
LIBRARY = ("-shared", "-fPIC")

_products = tempfile.TemporaryDirectory(prefix="hprof-programs-")


@functools.cache
def build(source, mpi=None, *flags, name=None):
    """Return the path of the compiled `source`. Tests that alter the file must copy it."""
    source = SOURCES / source
    plain, wrapper = COMPILERS[source.suffix]
    require(plain, plain)
    folder = Path(tempfile.mkdtemp(dir=_products.name))
    product = folder / (name or source.stem)
    compiler = mpi.command(wrapper) if mpi else plain
    options = ["-O1", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{SOURCES}"]
    execute([compiler, *options, "-o", product, source, *flags], cwd=folder)
    return product


def marked_line(source, mark):
    """The number of the line with the comment "line: MARK"."""
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if f"/* line: {mark} */" in line)
    return number
