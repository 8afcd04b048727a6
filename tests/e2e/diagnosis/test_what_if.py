"""what-if, against the planted times. scripts/check-predictions.sh reruns the fixed programs."""

import pytest
from pytest import approx

from support.hprof import HPROF_REPORT, Workspace
from support.mpi import OPENMPI
from support.predictions import FIXES, TOLERANCE
from support.programs import build


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("uneven"))
    return work.profile(2, build("fixes.c", OPENMPI), "imbalance")


def predicted_s(run, *changes):
    """With cores of its own, since this machine may be busy."""
    (row,) = run.table("what-if", "--unshared", *changes)["rows"]
    return row["predicted_s"]


@pytest.mark.parametrize("scenario", ["moving", "chain", "off_path", "polling"])
def test_the_prediction_is_the_fixed_programs_time(work, scenario):
    change, fixed_s = FIXES[scenario]
    run = work.profile(2, build("fixes.c", OPENMPI), scenario)
    assert predicted_s(run, change) == approx(fixed_s, rel=TOLERANCE)


def test_the_run_gets_no_shorter_than_the_code_under_a_lock(work):
    change, held_s = FIXES["thread_lock"]
    run = work.profile(2, build("fixes.c", OPENMPI), "thread_lock")
    assert predicted_s(run, change) > 0.9 * held_s


def test_changes_apply_together_and_to_the_chosen_ranks(uneven):
    assert predicted_s(uneven) == approx(1.0, rel=TOLERANCE)
    both = "--balance", "culprit", "--faster", "common=2x"
    assert predicted_s(uneven, *both) == approx(0.6, rel=TOLERANCE)
    assert predicted_s(uneven, "--faster=culprit=inf", "--ranks=0") == approx(1.0, rel=TOLERANCE)
    assert predicted_s(uneven, "--faster=culprit=inf", "--ranks=1") == approx(0.4, rel=0.2)


def test_the_verdicts_saving_is_that_of_the_replay(uneven):
    finding = uneven.row("verdict", name="culprit")
    assert (finding["ranks"], finding["path"]) == ("1", "main;imbalance;culprit")
    (as_it_ran,) = uneven.table("what-if", "--balance=culprit")["rows"]
    unshared_s = predicted_s(uneven) - predicted_s(uneven, "--balance=culprit")
    assert finding["saving_s"] in (approx(as_it_ran["saving_s"]), approx(unshared_s))


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["--faster=culprti=2"], 1, "did you mean culprit?"),
        (["--faster=culprit"], 2, "write it like solve=2"),
        (["--faster=culprit=2,common=2"], 1, "repeat the option, as in --faster a=2"),
        (["--balance=culprit,common"], 1, "repeat the option, as in --balance a"),
        (["--faster=culprit=0"], 2, "'0' is not a factor"),
        (["--faster=culprit=50%"], 2, "'50%' is not a factor"),
        (["--balance=MPI_Allreduce"], 1, "ranks wait in MPI_Allreduce for work elsewhere"),
        (["--balance=culprit", "--balance=CULPRIT"], 1, "culprit is named twice"),
        (["--bandwidth=100Gb/s"], 2, "write it like 10GB/s, 100Gbit/s"),
    ],
)
def test_a_bad_change_gets_one_line(uneven, work, arguments, status, message):
    refusal = work.execute(HPROF_REPORT, "what-if", uneven.folder, *arguments, status=status)
    assert message in refusal.stderr and len(refusal.stderr.splitlines()) == 1
    assert not refusal.stdout


def test_a_run_without_events_cannot_be_replayed(work):
    run = work.profile(2, "--mode=profile", build("fixes.c", OPENMPI), "chain", "fixed")
    refusal = work.execute(HPROF_REPORT, "what-if", run.folder, "--faster=culprit=2", status=1)
    assert "without --mode profile" in refusal.stderr
