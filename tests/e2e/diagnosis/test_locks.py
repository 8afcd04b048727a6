"""Waits for one-sided locks, wherever the library blocks."""

import pytest
from pytest import approx

from support.mpi import MPICH, OPENMPI
from support.programs import build


def waited_s(run, pattern):
    return sum(row["wait_s"] for row in run.rows("waits") if row["pattern"] == pattern)


@pytest.mark.parametrize(
    "library, component, case",
    [
        (OPENMPI, "sm", "exclusive"),
        (OPENMPI, "sm", "mixed"),
        (OPENMPI, "^ucx,sm,rdma", "exclusive"),  # takes the lock in the flush
        (MPICH, "", "exclusive"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_what_the_holder_does_is_the_cause(work, library, component, case):
    program = build("locks.c", library)
    run = work.profile(2, program, case, mpi=library, env={"OMPI_MCA_osc": component})
    blocked_s = run.printed["blocked0"] + run.printed["blocked1"]
    # On a busy machine a rank may also lack a core when the lock is already its own.
    assert 0.5 * blocked_s < waited_s(run, "wait for lock") < 1.05 * blocked_s
    assert next(row for row in run.rows("causes") if row["kind"] == "code")["name"] == "update"
    assert sum(run.column("causes", "cost_s")) == approx(sum(run.column("waits", "wait_s")))


def test_shared_locks_wait_for_no_holder(work, mpi):
    run = work.profile(2, build("locks.c", mpi), "shared", mpi=mpi)
    assert waited_s(run, "wait for lock") == 0


def test_a_target_outside_mpi_is_blamed_and_no_holder(work):
    env = {"OMPI_MCA_osc": "^ucx,sm,rdma"}
    run = work.profile(3, build("locks.c", OPENMPI), "busy_target", env=env)
    assert waited_s(run, "wait for target") > max(0.2, 4 * waited_s(run, "wait for lock"))
    first = next(row for row in run.rows("causes") if row["kind"] == "code")
    assert (first["rank"], first["name"]) == (0, "compute")
