"""The program runs in a container with another C library, and keeps its own libraries."""

import re
import shutil

import pytest

from support import old_glibc
from support.hprof import BUILD, HPROF_RUN
from support.programs import LIBRARY, build, source_file
from support.shell import execute, lines_with, only_line, only_line_with, require

PRIVATE = BUILD / "lib/hprof"
UNWIND_NAMES = "libunwind.so.8", "libunwind-x86_64.so.8", "libunwind-aarch64.so.8", "liblzma.so.5"


def assert_has_stacks(run):
    assert run.launch.stdout == "ok\n"
    assert run.total_s("outer") > 0.3 and run.total_s("main") > 0.15


def test_what_enters_the_program_needs_nothing_after_glibc_2_17():
    libraries = sorted(PRIVATE.glob("*.so"))
    assert {"libhprof.so", "libhprof-unwind.so"} < {library.name for library in libraries}
    for library in libraries:
        listing = execute(["readelf", "--wide", "--version-info", "--dynamic", library]).stdout
        versions = re.findall(r"Name: (GLIBC_\S+)", listing.partition("Version needs")[2])
        too_new = [v for v in versions if not re.fullmatch(r"GLIBC_2\.(\d|1[0-7])(\.\d+)?", v)]
        assert not too_new, library
        for needed in re.findall(r"NEEDED.*\[(.*)\]", listing):
            assert re.match(r"lib(c|m|dl|rt|pthread|hprof-unwind|mpi\w*)\.so", needed), library


@pytest.mark.parametrize("version", old_glibc.VERSIONS)
def test_an_older_glibc_is_recorded_with_stacks(work, version):
    # Open MPI's wrappers can be opened only beside Open MPI.
    others = [path for path in PRIVATE.glob("libhprof-*.so") if "openmpi" not in path.name]
    program = old_glibc.build_for(version, "in_container.c")
    run = work.profile_serial(program, *others, status=7)
    assert_has_stacks(run)
    assert "recording to" in only_line(run.launch.stderr)


def test_musl_runs_unrecorded_and_says_so(work):
    require("musl-gcc", "musl-tools")
    mock = work.folder / "libmpi.so.12"
    work.execute("musl-gcc", *LIBRARY, "-o", mock, source_file("musl_mpi.c"))
    source = source_file("in_container.c")
    work.execute("musl-gcc", "-DCALLS_MPI", "-o", "program", source, mock)
    work.execute(
        "musl-gcc", *LIBRARY, "-o", "plugin.so", source_file("says_when_loaded.c"), "-D_GNU_SOURCE"
    )
    result = work.execute(HPROF_RUN, "./program", mock, "./plugin.so", status=7)
    assert result.stdout == "ok\n"
    assert "glibc" in only_line_with("unrecorded", result.stderr)


def test_the_programs_libunwind_and_hprofs_stay_apart(work):
    """The program's are first on LD_LIBRARY_PATH, and each says when it is loaded."""
    for name in UNWIND_NAMES:
        flags = *LIBRARY, f"-Wl,-soname,{name}", f'-DNAME="{name}"'
        shutil.copy(build("says_when_loaded.c", None, *flags, name=name), work.folder)
    environment = {"LD_LIBRARY_PATH": work.folder}
    program = build("in_container.c")
    run = work.profile_serial(program, *UNWIND_NAMES, env=environment, status=7)
    assert_has_stacks(run)
    loaded = lines_with("loaded", run.launch.stderr)
    assert loaded == [f"in_container loaded {name}" for name in UNWIND_NAMES]


def test_the_copy_of_libunwind_has_none_of_libunwinds_names():
    listing = execute(["nm", "--dynamic", PRIVATE / "libhprof-unwind.so"]).stdout
    assert re.search(r" T hU\w+_step$", listing, re.M) and " _U" not in listing


def test_libunwind_is_loaded_without_the_programs_allocator(work):
    allocator = source_file("malloc_from_main_on.c")
    program = build("in_container.c", None, allocator, "-Wl,--wrap=main")
    assert_has_stacks(work.profile_serial(program, status=7))
