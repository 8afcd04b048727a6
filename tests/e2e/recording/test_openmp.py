"""OpenMP under GCC's runtime and under LLVM's."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

from support.hprof import Workspace
from support.machine import require_perf_event
from support.programs import LIBRARY, build, marked_line, source_file
from support.shell import execute, require, unwrapped


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    def compile_with(compiler):
        if compiler == "gcc":
            return build("openmp.c", None, "-fopenmp")
        require("clang", "clang")
        product = tmp_path_factory.getbasetemp() / "openmp-clang"
        if not product.exists():
            if not Path(library_of("clang", "libomp.so.5")).exists():
                pytest.skip("LLVM's OpenMP runtime is missing; it comes with libomp-dev")
            flags = "-O1", "-g", "-D_GNU_SOURCE", "-fopenmp"
            execute(["clang", *flags, "-o", product, source_file("openmp.c")])
        return product

    return compile_with


def library_of(compiler, name):
    return execute([compiler, f"-print-file-name={name}"]).stdout.strip()


@pytest.fixture(
    scope="module",
    params=[("gcc", "active"), ("gcc", "passive"), ("clang", "active"), ("clang", "passive")],
    ids="-".join,
)
def run(request, programs, tmp_path_factory):
    compiler, policy = request.param
    work = Workspace(tmp_path_factory.mktemp("openmp"))
    # With more threads than cores, libgomp spins only if it is told how long.
    spinning = {"GOMP_SPINCOUNT": "infinite"} if policy == "active" else {}
    environment = {"OMP_WAIT_POLICY": policy} | spinning
    options = "--sample-rate", 1000
    return work.profile_serial(*options, programs(compiler), "planted", env=environment)


def time_in(run, *functions):
    """Of the paths that have these functions in this order, and end in the last."""

    def matches(path):
        rest = iter(path)
        return path[-1] == functions[-1] and all(function in rest for function in functions)

    return sum(row["total_s"] for row in run.rows("tree") if matches(row["path"].split(";")))


def test_planted_waits_at_barriers_are_recovered_with_their_stacks(run):
    assert time_in(run, "main", "uneven", "<omp barrier>") == approx(
        run.printed["barrier"], rel=0.1
    )
    assert time_in(run, "main", "uneven", "<omp end barrier>") == approx(
        run.printed["end"], rel=0.1
    )
    region = run.row("openmp", name="uneven")
    assert region["wait_s"] == approx(run.printed["barrier"] + run.printed["end"], rel=0.1)
    assert region["total_s"] == approx(run.printed["region"], rel=0.1)
    assert (region["calls"], region["threads"]) == (1, approx(3))
    assert region["line"] == marked_line("openmp.c", "uneven")
    # Two threads work, one after the other, and the third not at all.
    assert region["imbalance_s"] >= 0.2 / 3 * 0.9


def test_workers_hang_under_the_caller_of_their_region(run):
    require_perf_event()
    error_s = 0.04
    assert time_in(run, "main", "first_caller", "shared", "light") == approx(0.12, abs=error_s)
    assert time_in(run, "main", "second_caller", "shared", "light") == approx(0.24, abs=error_s)
    assert time_in(run, "main", "uneven", "heavy") == approx(0.4, abs=error_s)
    assert run.row("openmp", name="shared")["calls"] == 3


def test_spinning_is_not_work_and_tasks_are_not_waiting(run):
    require_perf_event()
    tasks_s = run.printed["tasks"]
    assert time_in(run, "main", "tasks", "short_task") == approx(tasks_s, rel=0.15)
    assert run.row("ranks")["compute_s"] == approx(0.4 + 0.36 + 0.1 + tasks_s, rel=0.1)
    assert run.summary["openmp_wait_s"] == approx(
        sum(row["wait_s"] or 0 for row in run.rows("openmp")), rel=0.1
    )


def test_the_serial_share_is_the_time_outside_regions(run):
    assert run.row("openmp", name="<serial>")["total_s"] == approx(run.printed["serial"], abs=0.1)
    assert sum(run.column("openmp", "percent")) == approx(100, abs=0.1)
    assert "of the wall time is serial" in unwrapped(run.merge.stdout)
    assert run.column("threads", "role") == ["main", "openmp", "openmp"]


def test_the_serial_share_is_unknown_if_several_threads_begin_regions(work, programs):
    run = work.profile_serial(programs("gcc"), "in_turn")
    assert [(row["name"], row["calls"]) for row in run.rows("openmp")] == [("begin_region", 3)]
    assert "serial share is unknown" in run.view("openmp")["notes"][0]
    assert "is serial" not in unwrapped(run.merge.stdout)


@pytest.mark.parametrize("runtime", ["gcc", "clang"])
def test_every_construct_works_and_is_counted(work, programs, runtime):
    environment = {"OMP_CANCELLATION": "true", "OMP_WAIT_POLICY": "passive"}
    run = work.profile_serial(programs(runtime), "constructs", env=environment)
    assert run.launch.stdout == "right\n"
    run.assert_whole(1, messages=0)
    assert len(run.rows("openmp")) == 13
    assert run.row("openmp", name="many")["calls"] == 2000
    inner = run.row("openmp", name="nested", line=marked_line("openmp.c", "inner"))
    assert (inner["calls"], inner["nested"]) == (2, True)
    assert time_in(run, "main", "nested", "light") == approx(0.16, abs=0.04)


@pytest.mark.parametrize("runtime", ["gcc", "clang"])
@pytest.mark.parametrize("scenario", ["simple_lock", "nested_lock"])
def test_waits_for_a_lock_are_measured_and_its_holder_is_named(work, programs, runtime, scenario):
    run = work.profile_serial(programs(runtime), scenario, env={"OMP_WAIT_POLICY": "passive"})
    assert run.total_s("<omp lock>") == approx(run.printed["waited"], rel=0.1)
    assert run.row("verdict", kind="lock contention")["name"] == "guarded"


def test_waits_for_fortrans_locks_are_measured(work):
    run = work.profile_serial(build("openmp_locks.f90", None, "-fopenmp"))
    assert run.total_s("<omp lock>") == approx(run.printed["waited"], rel=0.1)


@pytest.mark.parametrize("runtime", ["gcc", "clang"])
def test_a_free_lock_is_no_wait(work, programs, runtime):
    run = work.profile_serial(programs(runtime), "free_locks", env={"OMP_WAIT_POLICY": "passive"})
    assert "<omp lock>" not in run.column("flat", "name")


def test_code_from_gcc_on_llvms_runtime_counts_once(work, programs):
    programs("clang")
    (work.folder / "libgomp.so.1").symlink_to(library_of("clang", "libomp.so.5"))
    environment = {"LD_LIBRARY_PATH": work.folder, "OMP_WAIT_POLICY": "passive"}
    run = work.profile_serial(programs("gcc"), "planted", env=environment)
    assert run.row("openmp", name="shared")["calls"] == 3


def test_without_openmp_the_program_runs_and_the_view_says_why(work, programs):
    run = work.profile_serial("--trace", "osrt", programs("gcc"), "constructs")
    assert run.launch.stdout == "right\n"
    assert run.rows("openmp") == [] and "--trace" in run.view("openmp")["notes"][0]


@pytest.mark.parametrize("scope", ["", "+"], ids=["local", "global"])
def test_libraries_that_bring_their_own_libgomp_each_keep_it(work, scope):
    plugin = build("openmp_plugin.c", None, *LIBRARY, "-fopenmp", "-DPLUGIN", "-Wl,-Bsymbolic")
    old, new = b"libgomp.so.1", b"libgomp-b.so"
    runtime = Path(library_of("gcc", old.decode())).read_bytes()
    (work.folder / new.decode()).write_bytes(runtime.replace(old, new))
    (work.folder / "second.so").write_bytes(plugin.read_bytes().replace(old, new))
    shutil.copy(plugin, work.folder / "first.so")
    command = build("openmp_plugin.c", None, "-ldl"), "./first.so", f"{scope}./second.so"
    environment = {"LD_LIBRARY_PATH": work.folder, "OMP_WAIT_POLICY": "passive"}
    run = work.profile_serial(*command, env=environment, timeout=30)
    assert run.launch.stdout == "right\n"
    assert sum(row["calls"] or 0 for row in run.rows("openmp")) == 4
    assert run.total_s("<omp lock>") > 0
