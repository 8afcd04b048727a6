"""Waits, their causes and the verdict, for programs in which they were planted."""

import os
import re

import pytest
from pytest import approx

from support.failures import started
from support.gpu import gpu_program
from support.hprof import HPROF_RUN, Workspace
from support.mpi import MPICH, OPENMPI
from support.programs import build, marked_line
from support.shell import ROOT, lines_with, require

# Findings that blame the machine, which may well be busy, and not the program's work.
ABOUT_THE_MACHINE = {"off-cpu", "oversubscribed", "transfer"}


@pytest.fixture(scope="module")
def patterns(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("patterns")).profile(3, build("waits.c", OPENMPI))


@pytest.mark.parametrize(
    "caller, name, pattern",
    [
        ("receive", "MPI_Recv", "late sender"),
        ("post_receive", "MPI_Wait", "late sender"),
        ("test_in_a_loop", "MPI_Test", "late sender"),
        ("probe_and_sleep", "MPI_Iprobe", "late sender"),
        ("synchronous_send", "MPI_Ssend", "late receiver"),
        ("barrier", "MPI_Barrier", "wait at barrier"),
        ("fence", "MPI_Win_fence", "wait at barrier"),
        ("sum", "MPI_Allreduce", "wait at all-to-all"),
        ("post_sum", "MPI_Wait", "wait at all-to-all"),
        ("broadcast", "MPI_Bcast", "late broadcast"),
        ("reduce", "MPI_Reduce", "early reduce"),
        ("probe_twice", "MPI_Probe", "late sender"),
        ("get_status", "MPI_Request_get_status", "late sender"),
        ("test_among_calls", "MPI_Test", "late sender"),
        ("neighbours", "MPI_Neighbor_allgather", "wait for neighbours"),
        ("post_neighbours", "MPI_Wait", "wait for neighbours"),
        ("write_in_order", "MPI_File_write_ordered", "wait at collective I/O"),
        ("expose_window", "MPI_Win_wait", "early wait"),
        ("access_window", "MPI_Win_start", "late post"),
    ],
)
def test_planted_wait_is_recovered_at_its_site(patterns, caller, name, pattern):
    planted_s = patterns.printed[caller]
    line = marked_line("waits.c", caller)
    row = patterns.row("waits", "0", caller=caller, line=line, name=name, pattern=pattern)
    assert row["wait_s"] == approx(planted_s, rel=0.1)


@pytest.mark.parametrize(
    "case, pattern, messages",
    [("late_partition", "late sender", 132), ("crossed_collectives", "wait at all-to-all", 0)],
)
def test_a_persistent_request_waits_for_its_own_partner(work, case, pattern, messages):
    MPICH.require("MPI_Psend_init")
    run = work.profile(2, build("persistent_waits.c", MPICH), case, mpi=MPICH)
    run.assert_whole(2, messages=messages)
    line = marked_line("persistent_waits.c", "await")
    row = run.row("waits", "0", line=line, pattern=pattern)
    assert row["wait_s"] == approx(run.printed["waited"], rel=0.2)
    assert run.rows("causes")[0]["rank"] == 1


def test_causes_add_up_to_the_waits_and_the_critical_path_to_the_run(patterns):
    assert sum(patterns.column("causes", "cost_s")) == approx(
        sum(patterns.column("waits", "wait_s"))
    )
    assert sum(patterns.column("critical-path", "path_s")) == approx(
        patterns.row("efficiency")["elapsed_s"]
    )


@pytest.mark.alone
@pytest.mark.parametrize(
    "case, ranks, name, late, kind",
    [
        ("one_rank", 4, "culprit", "2", "imbalance"),
        ("chain", 4, "culprit", "0", "serial section"),
        ("rotating", 4, "culprit", "0-3", "moving imbalance"),
        ("serial", 4, "culprit", "0", "serial section"),
        ("mpi_writer", 4, "MPI_File_write_at", "1", "file I/O"),
        ("subgroup", 4, "culprit", "3", "serial section"),
        ("late_thread", 2, "culprit", "1", "serial section"),
        ("communicating_thread", 2, "culprit", "1", "serial section"),
        ("epochs", 3, "culprit", "1", "serial section"),
        ("short_steps", 3, "brief_culprit", "1", None),
    ],
)
def test_first_finding_names_the_true_cause(work, case, ranks, name, late, kind):
    run = work.profile(ranks, build("causes.c", OPENMPI), case)
    first = run.rows("verdict")[0]
    assert (first["name"], first["ranks"]) == (name, late), run.merge.stdout
    # Steps shorter than the scheduler's time slice may have their waits masked by other jobs.
    assert first["kind"] in ([kind] if kind else ["serial section", "masked imbalance"])
    assert run.merge.stdout.startswith("Parallel efficiency ")
    assert f"hprof-report {first['view']} {run.folder}" in run.merge.stdout


@pytest.mark.alone
@pytest.mark.parametrize("case", ["sleeper", "sleeps_between_tests"])
def test_sleep_is_the_ranks_own_time(work, case):
    run = work.profile(2, "--trace", "mpi", build("causes.c", OPENMPI), case)
    first = run.rows("verdict")[0]
    assert (first["kind"], first["ranks"]) == ("off-cpu", "1"), run.merge.stdout


@pytest.mark.alone
def test_a_slow_writer_is_named_with_its_call(work):
    run = work.profile(4, build("causes.c", OPENMPI), "writer")
    first = run.rows("verdict")[0]
    assert first["ranks"] == "3" and "write_checkpoint" in first["text"], run.merge.stdout
    row = run.row("causes", name="pwrite", rank=3)
    assert (row["kind"], row["caller"]) == ("file I/O", "write_checkpoint")


@pytest.mark.alone
@pytest.mark.parametrize("case", ["late_worker", "waiting_master"])
def test_an_openmp_wait_is_charged_to_the_work_behind_it(work, case):
    run = work.profile(2, build("causes.c", OPENMPI, "-fopenmp"), case)
    first = run.rows("verdict")[0]
    assert (first["name"], first["ranks"]) == ("culprit", "1"), run.merge.stdout
    if case == "waiting_master":
        assert "openmp" not in run.column("verdict", "view"), run.merge.stdout


@pytest.mark.alone
def test_threads_that_are_uneven_on_all_ranks_are_not_healthy(work):
    run = work.profile(2, build("causes.c", OPENMPI, "-fopenmp"), "uneven_teams")
    (row,) = (row for row in run.rows("verdict") if row["view"] == "openmp")
    # Where threads wait for cores, the function that they do not share may be unknown.
    assert row["name"] == "culprit" or row["name"].startswith("work_in_a_team")
    # One of two threads has 0.24 s more to do, and a busy machine only adds to that.
    assert 0.09 < row["saving_s"] < run.row("efficiency")["elapsed_s"]


@pytest.mark.alone
def test_an_even_team_beside_other_processes_is_not_blamed(work):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    on_cores = "taskset", "--cpu-list", cores
    busy = *on_cores, "sh", "-c", "while :; do :; done"
    program = build("causes.c", MPICH, "-fopenmp")
    with started(work, *busy), started(work, *busy):
        launch = work.execute(
            *on_cores, HPROF_RUN, program, "even_teams", env={"OMP_WAIT_POLICY": "active"}
        )
    run = work.only_run(launch)
    assert run.column("verdict", "kind") in (["off-cpu"], ["oversubscribed"]), run.merge.stdout


@pytest.mark.alone
def test_a_slow_kernel_is_named(work):
    run = work.profile(2, gpu_program(), "solver")
    first = run.rows("verdict")[0]
    assert (first["kind"], first["ranks"]) == ("gpu imbalance", "1"), run.merge.stdout
    assert first["name"].startswith("stencil") and "(launched from compute)" in first["text"]
    assert f"hprof-report gpu-kernels {run.folder}" in run.merge.stdout


@pytest.mark.alone
@pytest.mark.parametrize("case", ["even_sums", "even_ring", "even_roles"])
def test_balanced_program_raises_no_alarm(work, case):
    run = work.profile(2, build("causes.c", OPENMPI), case)
    assert run.merge.stdout.startswith("Parallel efficiency ")
    assert set(run.column("verdict", "kind")) <= ABOUT_THE_MACHINE, run.merge.stdout


@pytest.mark.alone
def test_profile_mode_falls_back_to_totals(work):
    run = work.profile(4, "--mode", "profile", build("causes.c", OPENMPI), "one_rank")
    assert run.rows("waits") == [] and "Profile mode" in run.view("waits")["notes"][0]
    assert re.search("Rank 2 spends .* in culprit", run.summary["verdict"])


def test_a_run_that_was_never_recorded_has_no_efficiency(work):
    run = work.profile(2, "--delay", "1h", build("causes.c", OPENMPI), "even_sums")
    assert run.rows("efficiency") == [] and "Parallel efficiency" not in run.merge.stdout


@pytest.mark.alone
def test_the_saving_for_lammps_in_half_a_box_agrees_with_its_timers(work):
    require("lmp", "lammps")
    command = "lmp", "-in", ROOT / "docs/examples/in.slab", "-log", "none"
    run = work.profile(2, *command)
    first = run.rows("verdict")[0]
    assert (first["name"], first["ranks"]) == ("LAMMPS_NS::PairLJCut::compute", "0")
    timers = [
        lines_with(f"{name:8}|", run.launch.stdout)[0].split("|") for name in ("Pair", "Neigh")
    ]
    excess_s = sum(float(timer[3]) - float(timer[2]) for timer in timers)
    phases = [row for row in run.rows("verdict") if row["kind"] == "imbalance"]
    assert sum(row["saving_s"] for row in phases) == approx(excess_s, rel=0.15), run.merge.stdout
