"""Whatever way a program is linked and loaded, it finds the functions that it finds without hprof,
other tools get their calls, and hprof records all of them."""

import functools
import os
import random
import re
import tempfile
from pathlib import Path

import pytest
from pytest import approx

from support import ring
from support.hprof import BUILD, HPROF_RUN
from support.machine import skip_without_conda
from support.mpi import MPICH, OPENMPI, Mpi
from support.programs import LIBRARY, build, exported_names, source_file
from support.shell import require

NOW, LAZY, KEEP = "-Wl,-z,now", "-Wl,-z,lazy", "-Wl,--no-as-needed"
RANKS = 2
BARRIERS, BYTES = 9, 7000  # of each rank of mpi_plugin.c

_sources = tempfile.TemporaryDirectory(prefix="hprof-sources-")


@functools.cache
def trampolines():
    names = exported_names(BUILD / "lib/hprof/libhprof.so")
    return sorted(name for name in names if re.match("P?MPIX?_", name))


@functools.cache
def lookup_source():
    """The source of a `run` that lists which MPI functions it finds in each of three ways."""
    lines = ["#include <dlfcn.h>", "#include <stdio.h>"]
    lines += [f"void {name}(void) __attribute__((weak));" for name in trampolines()]
    lines += ["const struct { const char *name; void (*function)(void); } table[] = {"]
    lines += [f'{{"{name}", {name}}},' for name in trampolines()] + ["{0}};"]
    lines += ["void run(void) { for (int i = 0; table[i].name; i++) {"]
    lines += ['if (table[i].function) printf("data %s\\n", table[i].name);']
    lines += ['if (dlsym(RTLD_DEFAULT, table[i].name)) printf("dlsym %s\\n", table[i].name); }']
    lines += [f'if ({name}) puts("got {name}");' for name in trampolines()[::5]] + ["}"]
    lines += ["int main(void) { run(); }"]
    path = Path(_sources.name) / "lookup.c"
    path.write_text("\n".join(lines))
    return path


def assert_same_output(work, *command):
    """Returns that output."""
    alone = work.execute(*command).stdout
    profiled = work.execute(HPROF_RUN, *command).stdout
    assert set(profiled.splitlines()) ^ set(alone.splitlines()) == set()
    return alone


def host(mpi=None, *flags):
    return build("plugin_host.c", mpi, *flags, "-ldl", *(["-DWITH_MPI"] if mpi else []))


@pytest.mark.parametrize("binding", [NOW, LAZY])
def test_program_finds_exactly_the_functions_of_its_mpi(work, mpi, binding):
    found = assert_same_output(
        work, build(lookup_source(), mpi, "-O0", KEEP, binding, "-ldl")
    ).splitlines()
    assert {"data MPI_Send", "dlsym PMPI_Send"} <= set(found)


@pytest.mark.parametrize("flags", [(), ("-pg",)], ids=["plain", "pg"])
def test_program_without_mpi_finds_none(work, flags):
    assert assert_same_output(work, build(lookup_source(), None, "-O0", *flags)) == ""


@pytest.mark.parametrize("how", ["now", "lazy", "deep", "global"])
def test_plugin_finds_exactly_the_functions_of_the_mpi_that_it_brings(work, mpi, how):
    plugin = build(lookup_source(), mpi, "-O0", KEEP, *LIBRARY, "-ldl")
    found = assert_same_output(work, host(), f"{how},close", plugin).splitlines()
    assert "data MPI_Send" in found


def test_plugin_that_needs_a_missing_function_is_refused(work):
    source = work.folder / "needy.c"
    source.write_text("void MPI_Send_c(void); void run(void) { MPI_Send_c(); }")
    assert "MPI_Send_c" in trampolines() and "MPI_Send_c" not in OPENMPI.declared
    plugin = build(source, OPENMPI, KEEP, *LIBRARY)
    assert assert_same_output(work, host(), "now,quiet", plugin).startswith("refused\n")


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_plugins_sees_what_it_sees_alone(work, seed):
    """Each plug-in calls an MPI function of its own kind, and prints the answer."""
    generator = random.Random(seed)
    own = build("own_functions.c", None, *LIBRARY, name="libown.so")
    source = Path(_sources.name) / "version.c"
    source.write_text(
        "#include <mpi.h>\n#include <stdio.h>\nvoid run(void) { int length; "
        'char text[8192]; MPI_Get_library_version(text, &length); printf("%.5s\\n", text); }'
    )
    plugins = [build(source, mpi, *LIBRARY) for mpi in (OPENMPI, MPICH)]
    plugins.append(build("own_functions.c", None, *LIBRARY, "-DUSER", own))
    arguments = []
    for plugin in generator.sample(plugins, len(plugins)):
        how = [generator.choice(["now", "lazy"]), generator.choice(["", "close"])]
        arguments += [",".join([*how, "deep" if "own" in plugin.name else ""]), plugin]
    alone = work.execute(host(), *arguments).stdout.splitlines()[:-1]
    assert sorted(alone) == ["3 4.5 6", "MPICH", "Open "]
    assert work.execute(HPROF_RUN, host(), *arguments).stdout.splitlines()[:-1] == alone


def assert_plugin_recorded(run):
    run.assert_whole(RANKS, messages=0)
    assert run.calls()["MPI_Barrier"][0] == RANKS * BARRIERS
    assert run.calls()["MPI_Get_version"][0] == RANKS, "the constructor's"
    assert run.total_s("plugin_thread") == approx(RANKS * 0.15, rel=0.25)
    written = {os.path.basename(row["file"]): row["bytes_written"] for row in run.rows("io")}
    assert [written.get(f"part-{rank}") for rank in range(RANKS)] == [BYTES] * RANKS


@pytest.mark.parametrize(
    "how, starter", [("deep", "host"), ("deep,lazy", "plugin"), ("lazy", "plugin")]
)
def test_plugin_is_recorded_whole(work, mpi, how, starter):
    program = host(mpi if starter == "host" else None)
    plugin = build("mpi_plugin.c", mpi, *LIBRARY, LAZY if "lazy" in how else NOW)
    assert_plugin_recorded(work.profile(RANKS, program, how, plugin, mpi=mpi))


def test_deep_plugin_is_recorded_in_a_program_that_is_built_for_gprof(work):
    plugin = build("mpi_plugin.c", MPICH, *LIBRARY, NOW)
    assert_plugin_recorded(work.profile(RANKS, host(None, "-pg"), "deep", plugin, mpi=MPICH))


# Open MPI cannot be opened deeply from Python, whose copy of `environ` it then misses.
@pytest.mark.parametrize(
    "name, flags",
    [
        ("openmpi", "os.RTLD_NOW"),
        ("mpich", "os.RTLD_NOW"),
        ("mpich", "os.RTLD_LAZY | os.RTLD_DEEPBIND"),
    ],
)
def test_mpi4py_4_runs_on_an_mpi_without_large_counts(work, name, flags):
    """It calls MPI_Allreduce_c and the like if a weak reference finds them."""
    folder = BUILD / "mpi4py" / name
    if not folder.exists():
        skip_without_conda(folder)
    mpi = Mpi.in_folder(folder)
    assert "MPI_Allreduce_c" in trampolines()
    code = f"import os, runpy, sys; sys.setdlopenflags({flags}); runpy.run_path(sys.argv[1])"
    run = work.profile(3, mpi.python, "-c", code, source_file("ring.py"), mpi=mpi)
    assert run.launch.stdout == ring.output(3)
    run.assert_whole(3, messages=2 * 3 * ring.STEPS)
    assert ring.calls(0).items() <= run.calls(0).items()


def serial_mpi(*flags):
    return build("serial_mpi.c", None, *LIBRARY, "-Wl,--as-needed", *flags, "-ldl")


@pytest.mark.parametrize(
    "kind, binding", [("PLAIN", NOW), ("PLAIN", LAZY), ("PROFILING", NOW), ("LOOKS_UP", LAZY)]
)
def test_serial_mpi_that_is_linked_before_a_real_one_keeps_its_calls(work, mpi, kind, binding):
    flags = "-DUSER", "-DPROGRAM", binding, KEEP, serial_mpi(f"-D{kind}")
    run = work.profile_serial(build("serial_mpi.c", mpi, *flags))
    assert "MPI_Barrier" not in run.calls() and run.column("ranks", "ended") == ["exit 0"]


@pytest.mark.parametrize("kind", ["PLAIN", "PROFILING"])
@pytest.mark.parametrize("how", ["now", "lazy", "deep,lazy"])
@pytest.mark.parametrize("place", ["before", "after"])
def test_serial_mpi_in_a_plugin_keeps_its_calls_beside_a_real_one(work, kind, how, place):
    flags = "-DUSER", "-Wl,--as-needed", LAZY, serial_mpi(f"-D{kind}")
    serial = build("serial_mpi.c", None, *LIBRARY, *flags)
    real = build("mpi_plugin.c", MPICH, *LIBRARY, LAZY)
    first = (f"{how},quiet", serial) if place == "before" else ()
    run = work.profile(RANKS, host(), *first, "lazy", real, how, serial, mpi=MPICH)
    run.assert_whole(RANKS, messages=0)
    assert run.calls()["MPI_Barrier"][0] == RANKS * BARRIERS


def tool_for(mpi):
    return build("io_tool.c", mpi, *LIBRARY, "-ldl", name="libmocktool.so")


@pytest.mark.parametrize("place", ["linked", "linked now", "preloaded", "preloaded first"])
def test_tool_that_defines_pmpi_and_io_functions_gets_its_calls(work, mpi, place):
    tool = tool_for(mpi)
    flags = {"linked": (tool, LAZY), "linked now": (tool, NOW)}.get(place, ())
    program = build("mpi_plugin.c", mpi, "-DPROGRAM", *flags)
    command = {
        "preloaded": ["env", f"LD_PRELOAD={tool}", HPROF_RUN, program],
        "preloaded first": [HPROF_RUN, "sh", "-c", f"LD_PRELOAD={tool}:$LD_PRELOAD exec {program}"],
    }.get(place, [HPROF_RUN, program])
    run = work.only_run(work.launch(RANKS, *command, mpi=mpi))
    seen = f"{RANKS} starts, {RANKS * BARRIERS} barriers, {RANKS * BYTES} bytes"
    assert run.launch.stdout == f"the tool saw {seen}\n"
    assert "MPI_Reduce" not in run.calls(), "that is the tool's, within MPI_Finalize"
    assert_plugin_recorded(run)


def test_tool_that_comes_with_a_plugin_gets_its_mpi_calls(work, mpi):
    """It is not in the global scope, so the C library's functions come before its own."""
    plugin = build("mpi_plugin.c", mpi, *LIBRARY, tool_for(mpi))
    run = work.profile(RANKS, host(), "now", plugin, mpi=mpi)
    assert f"the tool saw {RANKS} starts, {RANKS * BARRIERS} barriers, 0 bytes" in run.launch.stdout
    assert_plugin_recorded(run)


def test_deep_plugin_is_recorded_under_a_preloaded_tool(work):
    plugin = build("mpi_plugin.c", MPICH, *LIBRARY, LAZY)
    command = f"LD_PRELOAD={tool_for(MPICH)}", HPROF_RUN, host(MPICH), "deep,lazy", plugin
    run = work.only_run(work.launch(RANKS, "env", *command, mpi=MPICH))
    assert f"the tool saw {RANKS} starts" in run.launch.stdout
    assert_plugin_recorded(run)


@pytest.mark.parametrize("binding", [NOW, LAZY])
def test_own_functions_stay_the_programs_own_beside_a_tool(work, binding):
    own = build("own_functions.c", None, *LIBRARY, name="libown.so")
    flags = "-DUSER", "-DPROGRAM", binding, KEEP, own, tool_for(MPICH)
    program = build("own_functions.c", None, *flags)
    run = work.profile_serial("--trace", "osrt", program)
    assert run.launch.stdout == "3 4.5 6\n"
    assert not {"send", "select"} & set(run.column("osrt", "name"))


@pytest.mark.parametrize("binding", [NOW, LAZY])
def test_deep_plugin_without_the_c_library_keeps_its_own_functions(work, binding):
    source = work.folder / "bare.c"
    source.write_text(
        "double send(double weight) { return 2 * weight; }\n"
        "void run(void) { if (send(1.5) != 3) __builtin_trap(); }"
    )
    plugin = build(source, None, *LIBRARY, "-Wl,--as-needed", binding)
    assert "libc.so" not in work.execute("readelf", "-d", plugin).stdout
    assert_same_output(work, host(), "deep,lazy", plugin)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_io_is_recorded_under_a_shared_or_linked_sanitizer(work, compiler):
    require(compiler, compiler)
    source = "#include <stdio.h>\nint main(void) { return fputs(NAME, fopen(NAME, MODE)) < 0; }"
    flags = "-fsanitize=address", "-fno-builtin", '-DNAME="result"', '-DMODE="w"'
    work.execute(compiler, *flags, "-x", "c", "-", stdin=source)
    assert work.profile_serial("./a.out").row("io")["bytes_written"] == len("result")


def test_first_calls_take_next_to_no_stack(work, mpi):
    program = build("first_call_stack.c", mpi, NOW)
    alone = work.launch(1, program, mpi=mpi).stdout.split()
    profiled = work.launch(1, HPROF_RUN, program, mpi=mpi).stdout.split()
    assert len(alone) == 2
    for before, after in zip(alone, profiled, strict=True):
        assert int(after) < int(before) + 1024
