"""Code built with -pg or -finstrument-functions has exact call counts, or none."""

import platform
import random
import re
import signal
from collections import Counter

import pytest
from pytest import approx

from support.failures import profile_to_the_end
from support.hprof import HPROF_RUN, Workspace
from support.machine import EXPECTED_SKIP, skip_for_lack_of
from support.mpi import OPENMPI
from support.programs import LIBRARY, build, source_file
from support.shell import ROOT, require

HOOKS = "-finstrument-functions"
X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason=f"{EXPECTED_SKIP}x86-64")
# What the scenario "graph" of counted.c calls.
ARCS = {
    ("fibonacci", "fibonacci"): 1972,
    ("even", "odd"): 37,
    ("odd", "even"): 38,
    ("odd", "odd"): 8,
    ("even", "leaf"): 45,
    ("leaves", "leaf"): 1000,
    ("often", "work"): 99,
    ("once", "work"): 1,
}


def calls(run, ranks=None):
    return {row["name"]: row["calls"] for row in run.rows("flat", ranks)}


def arcs(run):
    rows = run.rows("callgraph")
    return {(row["caller"], row["callee"]): row["calls"] for row in rows if row["calls"]}


def read_call_graph(text):
    """{entry: (its "called", its callers' figures, its callees')} of gprof's text, or of ours."""
    line_form = r"(\[\d+\])? +(?:[\d.]+\.\d+ +)*([\d/+]+)? +(\S.*?) \[\d+\]"
    entries = {}
    for block in text.split("called     name\n")[1].split("-" * 47)[:-1]:
        name, called, callers, callees = None, None, {}, {}
        for line in block.splitlines():
            found = re.fullmatch(line_form, line)
            if not found or " ms " in line:
                continue
            other = re.sub(r"cycle \d+", "cycle", found[3])
            if found[1]:
                name, called = other, found[2]
            else:
                (callees if name else callers)[other] = found[2]
        if "as a whole" in name:
            name = " ".join(sorted(callees))
        entries[name] = called, callers, callees
    return entries


def read_flat(text):
    rows = re.findall(r"^(?: *[\d.]+){3} +(\d+) +[\d.]+ +[\d.]+  (\S+)$", text, re.M)
    return {name: int(count) for count, name in rows}


def assert_same_as_gprof(work, program, *arguments):
    require("gprof", "binutils")
    run = work.profile_serial(program, *arguments)
    assert not (work.folder / "gmon.out").exists()
    work.execute(program, *arguments)
    flat = read_flat(work.execute("gprof", "-b", "-p", program).stdout)
    # gprof drops calls from outside the executable.
    assert len(flat) > 5 and read_flat(run.report("flat")) == flat | {"main": 1}
    assert {name: calls(run)[name] for name in flat} == flat
    theirs = read_call_graph(work.execute("gprof", "-b", "-q", program).stdout)
    ours = read_call_graph(run.report("callgraph"))
    # gprof has an entry for main only if it took time. Its arcs are in its callees' entries too.
    del ours["main"]
    theirs.pop("main", None)
    assert {name: entry for name, entry in ours.items() if entry[0]} == theirs
    return run


@pytest.mark.parametrize(
    "flags", [("-O0",), ("-O1", "-no-pie"), pytest.param(("-O1", "-mfentry"), marks=X86)], ids=str
)
def test_counts_are_those_of_gprof(work, flags):
    run = assert_same_as_gprof(work, build("counted.c", None, "-pg", *flags), "graph")
    assert ARCS.items() <= arcs(run).items()
    assert run.row("flat", name="fibonacci")["recursive_calls"] == 1972
    assert re.search(r" 8\+75 +<cycle 1 as a whole>", run.report("callgraph"))


def random_program(seed, size=25):
    chance = random.Random(seed)
    lines = ["volatile int sink;"] + [f"void f{n}(int);" for n in range(size)]
    for n in range(size):
        callees = [min(max(n + chance.randint(-2, 6), 0), size - 1) for _ in range(3)]
        body = "".join(f"f{callee}(depth - {chance.randint(1, 3)}); " for callee in callees)
        lines.append(f"void f{n}(int depth) {{ if (depth > 0) {{ {body}}} sink++; }}")
    return "\n".join([*lines, "int main(void) { f0(12); f3(9); return 0; }", ""])


@pytest.mark.parametrize("seed", range(4))
def test_random_call_graphs_are_those_of_gprof(work, seed):
    (work.folder / "random.c").write_text(random_program(seed))
    options = f"-O{seed % 3}", "-fno-partial-inlining", "-fno-ipa-icf", "-g", "-pg"
    work.execute("gcc", *options, "-o", "random", "random.c")
    assert_same_as_gprof(work, "./random")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("graph"))
    return work.profile_serial(build("counted.c", None, "-pg"), "graph")


def test_times_come_from_stacks_and_not_from_counts(graph):
    assert graph.row("callgraph", caller="once", callee="work")["self_s"] == approx(0.1, abs=0.02)
    assert graph.row("callgraph", caller="often", callee="work")["self_s"] < 0.02
    per_call = re.search(r"^ *(?:\S+ +){3}100 +(\S+) +\S+  work$", graph.report("flat"), re.M)
    unit = {"us": 1e-6, "ms": 1e-3}[re.search(r"(\w+)/call", graph.report("flat"))[1]]
    assert float(per_call[1]) * unit == approx(graph.self_s("work") / 100, rel=0.01)


def test_paths_and_callers_have_the_counts_that_arcs_determine(graph):
    assert graph.row("tree", path="main;graph;once;work")["calls"] == 1
    rows = graph.table("callers", "leaf")["rows"]
    counts = {row["path"]: row["calls"] for row in rows if row["depth"] < 2}
    assert counts == {"leaf": 1045, "leaf;leaves": 1000, "leaf;even": 45}


def test_a_time_filter_gives_no_counts(graph):
    table = graph.table("flat", "--from=1ms")
    assert {row["calls"] for row in table["rows"] if row["kind"] == "code"} == {None}
    assert "whole run" in " ".join(table["notes"])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_instrumented_functions_count_inlined_calls_too(work, compiler):
    require(compiler, compiler)
    (work.folder / "random.c").write_text(random_program(9).replace("void f", "static void f"))
    work.execute(compiler, "-O0", "-g", "-pg", "-o", "plain", "random.c")
    work.execute(compiler, "-O3", "-g", HOOKS, "-o", "inlined", "random.c")
    for name in "plain", "inlined":
        work.execute(HPROF_RUN, "-o", f"{name}-run", f"./{name}")
    inlined, plain = work.runs()
    assert any(inlined.column("flat", "inlined"))
    assert len(arcs(plain)) > 20 and arcs(inlined) == arcs(plain)


def test_instrumented_accessors_are_counted_inside_library_templates(work):
    (work.folder / "sum.cpp").write_text(
        "#include <algorithm>\n"
        "struct Row { int cells[50]; int &operator[](int i) { return cells[i]; } };\n"
        "int main() { Row row{}; std::for_each(row.cells, row.cells + 50,\n"
        "[&](int i) { row[i] = 0; }); return row[1]; }\n"
    )
    work.execute("g++", "-O2", "-g", HOOKS, "sum.cpp")
    run = work.profile_serial("./a.out")
    assert calls(run)["Row::operator[]"] == 51 and arcs(run)["main", "Row::operator[]"] == 1


def test_both_options_together_count_once(work):
    run = work.profile_serial(build("counted.c", None, "-pg", HOOKS), "graph")
    assert ARCS.items() <= arcs(run).items()


@pytest.mark.parametrize("flag", ["-pg", HOOKS])
def test_threads_lose_no_call(work, flag):
    run = work.profile_serial(build("counted.c", None, flag), "threads")
    assert calls(run)["leaf"] == 4 * 500_000 + 300 * 10 + 5
    start = run.row("callgraph", callee="in_thread")
    # Without symbols or a sample, nothing tells that this part of libc starts threads.
    assert start["calls"] == 304 and start["caller"].startswith(("<spontaneous>", "libc.so.6+"))


def test_signal_handlers_lose_no_call(work):
    run = work.profile_serial(build("counted.c", None, "-pg"), "signals")
    assert calls(run)["leaf"] == int(run.launch.stdout) > 20_000_000


def test_forked_child_does_not_repeat_its_parents_calls(work):
    assert calls(work.profile_serial(build("counted.c", None, "-pg"), "forks"))["leaf"] == 123


def test_libraries_at_one_address_keep_their_counts_in_a_program_that_has_none(work):
    libraries = [
        build("counted_library.c", None, *LIBRARY, "-pg", f"-DSTEP={name}", name=f"lib{name}.so")
        for name in ("one", "two")
    ]
    run = work.profile_serial(build("counted.c"), "libraries", *libraries, libraries[0])
    assert (calls(run)["one"], calls(run)["two"]) == (11 + 31, 21)
    assert run.row("flat", name="repeat", module="libone.so")["calls"] == 2
    assert calls(run)["libraries"] is None


def test_constructor_that_runs_before_hprof_is_counted(work):
    library = build("counted_library.c", None, *LIBRARY, "-pg", name="libearly.so")
    program = build("counted.c", None, "-pg", "-Wl,--no-as-needed", library)
    run = work.profile_serial(program, "libraries", library)
    assert arcs(run)["prepare", "step"] == 1 and calls(run)["step"] == 11


def test_library_keeps_its_own_mcount_and_another_tool_its_hooks(work):
    libraries = [
        build("counted_library.c", None, *LIBRARY, f"-DOWN_{name}", name=f"lib{name}.so")
        for name in ("MCOUNT", "HOOKS")
    ]
    program = build("counted.c", None, HOOKS, "-Wl,--no-as-needed", *libraries)
    run = work.profile_serial(program, "dies", 0)
    total = sum(row["calls"] or 0 for row in run.rows("flat") if row["module"] == "counted")
    assert run.launch.stdout == f"mcount 1\nentered {total}, left {total}\n"
    assert calls(run)["leaf"] == 42


def test_ranks_have_their_own_counts_and_write_no_gmon_out(work):
    program = build("counted.c", OPENMPI, "-pg", "-DWITH_MPI")
    run = work.profile(3, "--ranks", "0,2", program, "ranks")
    assert [calls(run, ranks)["leaf"] for ranks in ("0", "2", None)] == [100, 300, 400]
    assert not list(work.folder.glob("gmon*"))


def test_counts_survive_mpi_abort(work):
    program = build("counted.c", OPENMPI, "-pg", "-DWITH_MPI")
    launch = work.launch(1, HPROF_RUN, program, "ranks", "abort", status=3)
    assert calls(profile_to_the_end(work, launch))["leaf"] == 100


@pytest.mark.parametrize("ending, expected", [(signal.SIGTERM, 42), (signal.SIGKILL, None)])
def test_counts_survive_sigterm_and_are_unknown_after_sigkill(work, ending, expected):
    command = HPROF_RUN, build("counted.c", None, "-pg"), "dies", int(ending)
    run = profile_to_the_end(work, work.execute(*command, status=-ending))
    assert calls(run).get("leaf") == expected
    assert ("no call counts" in run.said) == (expected is None)


def test_without_samples_there_are_counts_but_no_times(work):
    run = work.profile_serial("--sample-rate=0", build("counted.c", None, "-pg"), "graph")
    assert (calls(run)["work"], run.self_s("work")) == (100, None)
    assert run.row("callgraph", caller="once", callee="work")["self_s"] is None
    assert re.search(r" 100 +work\n", run.report("flat"))


def test_openmp_threads_are_counted(work):
    (work.folder / "team.c").write_text(
        "__attribute__((noinline)) int cell(int i) { volatile int v = i; return v; }\n"
        "int main(void) { int sum = 0;\n#pragma omp parallel for num_threads(3) reduction(^:sum)\n"
        "for (int i = 0; i < 9000000; i++) sum ^= cell(i);\nreturn sum; }\n"
    )
    work.execute("gcc", "-O1", "-g", "-pg", "-fopenmp", "team.c")
    run = work.profile_serial("./a.out")
    assert arcs(run)["main._omp_fn.0", "cell"] == 9_000_000 and calls(run)["main._omp_fn.0"] == 3


def test_delayed_recording_has_no_counts(work):
    run = work.profile_serial("--delay", "1ms", build("counted.c", None, "-pg"), "graph")
    assert calls(run)["work"] is None and "--delay" in run.said


def test_without_trace_calls_gprof_works_as_ever(work):
    require("gprof", "binutils")
    program = build("counted.c", None, "-pg")
    run = work.profile_serial("--trace", "mpi", program, "graph")
    assert calls(run)["work"] is None
    assert read_flat(work.execute("gprof", "-b", "-p", program).stdout)["leaf"] == 1045


def test_function_that_is_split_or_partly_inlined_has_no_count(work):
    (work.folder / "part.c").write_text(
        "#include <stdio.h>\nvolatile int rare;\n"
        "int split(int n) { if (n % 8) return n;\n" + 'printf("%d", rare);' * 30 + "return 0; }\n"
        "int main(void) { int sum = 0; for (int i = 0; i < 64 + rare; i++)\n"
        "sum += split(i) + split(i + rare); return !sum; }\n"
    )
    work.execute("gcc", "-O2", "-g", "-pg", "-o", "part", "part.c")
    if "split.part" not in work.execute("nm", "part").stdout:
        skip_for_lack_of("a compiler that splits this function")
    counts = calls(work.profile_serial("./part"))
    assert (counts["main"], counts["split"]) == (1, None)


@pytest.mark.parametrize("flags", [("-pg",), ("-pg", "-mbranch-protection=standard"), (HOOKS,)])
def test_aarch64_hooks_count_in_an_emulator(work, flags):
    """The real hooks and tables, with a mock for the rest of libhprof."""
    require("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu")
    require("qemu-aarch64", "qemu-user")
    compiler = "aarch64-linux-gnu-gcc", "-D_GNU_SOURCE", f"-I{ROOT}", "-O1"
    hooks = [ROOT / f"runtime/collectors/calls/{name}.c" for name in ("hooks", "arcs")]
    library = *LIBRARY, "-fvisibility=hidden", "-o", "hooks.so", source_file("call_counts_host.c")
    work.execute(*compiler, *library, *hooks)
    work.execute(*compiler, *flags, "-rdynamic", "-o", "counted", source_file("counted.c"))
    emulator = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_PRELOAD=./hooks.so"
    found = Counter()
    for line in work.execute(*emulator, "./counted", "graph").stdout.splitlines():
        caller, callee, count = line.split()
        found[caller, callee] += int(count)
    assert ARCS.items() <= found.items()
    assert not (work.folder / "gmon.out").exists()
