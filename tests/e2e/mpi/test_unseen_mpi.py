"""MPI calls that only samples show: the report names them, and gives no efficiency."""

import json

import pytest

from support.hprof import HPROF_REPORT, Workspace
from support.mpi import MPICH, OPENMPI
from support.programs import build, source_file
from support.shell import execute, unwrapped

SONAMES = {OPENMPI: "libmpi.so.40", MPICH: "libmpich.so.12"}
ALARM = "MPI calls that were not recorded"


def profile(work, mpi, scenario, *options, flags=(), env=None):
    program = build("unseen_mpi.c", mpi, *flags)
    # A rank that yields while it waits might get no samples.
    env = {"MPI_LIBRARY": SONAMES[mpi], "OMPI_MCA_mpi_yield_when_idle": 0} | (env or {})
    return work.profile(2, *options, program, scenario, mpi=mpi, env=env)


def assert_is_unseen(run, caller="wait_for_rank_0"):
    (note,) = (note for note in run.view("summary")["notes"] if ALARM in note)
    assert f"MPI_Barrier from {caller}" in note
    assert ALARM in run.merge.stderr and note in run.view("verdict")["notes"]
    assert set(run.row("efficiency").values()) == {None}
    assert run.rows("verdict") == []
    assert [note for note in run.view("imbalance")["notes"] if "were not recorded" in note]
    texts = [run.merge.stdout, run.summary["verdict"]]
    for text in texts + [run.report(view) for view in ("verdict", "efficiency")]:
        words = unwrapped(text)
        assert "MPI calls were not recorded" in words
        assert not any(claim in words for claim in ("healthy", "balanced", "Parallel efficiency"))


@pytest.mark.parametrize("mpi, mode", [(OPENMPI, "trace"), (MPICH, "profile")])
def test_call_through_the_handle_of_the_library_is_reported(work, mpi, mode):
    run = profile(work, mpi, "handle", "--mode", mode)
    assert run.row("mpi", name="MPI_Barrier")["calls"] == 4
    assert_is_unseen(run)


@pytest.mark.parametrize("mpi, option", [(MPICH, "--mode=profile"), (OPENMPI, "--max-size=1M")])
def test_call_whose_path_has_no_room_is_reported(work, mpi, option):
    assert_is_unseen(profile(work, mpi, "flooded_handle", option), "<truncated>")


def test_calls_of_a_static_mpi_are_reported(work):
    assert_is_unseen(profile(work, MPICH, "direct", flags=["-static-mpi"]))


def test_diff_says_that_calls_are_missing(work, tmp_path_factory):
    before = profile(Workspace(tmp_path_factory.mktemp("seen")), MPICH, "direct")
    after = profile(work, MPICH, "handle")
    diff = [HPROF_REPORT, "diff", before.folder, after.folder]
    table = json.loads(execute([*diff, "--format", "json"]).stdout)
    assert [note for note in table["notes"] if note.startswith("Run B") and ALARM in note]
    (row,) = (row for row in table["rows"] if row["name"] == "<most compute>")
    assert row["a_s"] > 0 and row["b_s"] is None and row["change_s"] is None
    refusal = execute([*diff, "--fail-above", "5%"], status=1).stderr
    assert "only one has all its MPI calls on record" in refusal


@pytest.mark.parametrize(
    "mpi, scenario, env",
    [
        pytest.param(MPICH, "paused", {}, id="paused"),
        pytest.param(OPENMPI, "conversions", {}, id="conversions"),
        pytest.param(MPICH, "direct", {"MPICH_ASYNC_PROGRESS": 1}, id="progress-thread"),
        pytest.param(MPICH, "flooded_direct", {"MPICH_ASYNC_PROGRESS": 1}, id="truncated"),
    ],
)
def test_no_false_alarm(work, mpi, scenario, env):
    options = ["--max-size=1M"] if scenario == "flooded_direct" else []
    run = profile(work, mpi, scenario, *options, env=env)
    if scenario != "paused":
        sampled = [row for row in run.rows("flat") if (row["module"] or "").startswith("libmpi")]
        assert sampled, "this scenario must have samples in the MPI library"
    assert ALARM not in run.said
    assert run.row("efficiency")["parallel"] > 0


def test_no_false_alarm_if_mpi_is_not_traced(work):
    run = profile(work, MPICH, "direct", "--trace", "none")
    assert [name for name in run.column("flat", "name") if name.endswith("MPI_Barrier")]
    assert ALARM not in run.said


def test_no_false_alarm_in_another_tool(work):
    run = profile(work, MPICH, "direct", flags=[source_file("slow_pmpi_tool.c")])
    assert run.row("flat", name="MPI_Barrier", kind="code")["self_s"] > 0.2
    assert ALARM not in run.said
    assert run.row("efficiency")["parallel"] > 0


def test_no_false_alarm_in_the_fortran_bindings(work):
    run = work.profile(2, "--sample-rate", "2kHz", build("unseen_mpi.f90", OPENMPI))
    assert [module for module in run.column("flat", "module") if "mpifh" in (module or "")]
    assert ALARM not in run.said
    assert run.row("efficiency")["parallel"] > 0
