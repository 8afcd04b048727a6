"""Work between quick polls is work, and a loop that only polls is waiting."""

import pytest
from pytest import approx

from support.mpi import MPICH, OPENMPI
from support.programs import build

WORK_S = 0.2
# A library that yields in each poll would make these runs long on a busy machine.
SPINNING = {"OMPI_MCA_mpi_yield_when_idle": 0}


def library_name(value):
    return getattr(value, "name", value)


@pytest.mark.parametrize(
    "library, call, piece_s",
    [(OPENMPI, "testany", 0.25e-6), (MPICH, "iprobe", 1e-6), (OPENMPI, "testall", 5e-6)],
    ids=library_name,
)
def test_work_between_polls_is_the_cause(work, library, call, piece_s):
    program = build("polling.c", library)
    run = work.profile(2, program, "work", call, piece_s, mpi=library, env=SPINNING)
    cost_s = sum(row["cost_s"] for row in run.rows("causes", "0") if row["name"] == "piece")
    assert 0.6 * WORK_S < cost_s < 2 * WORK_S
    assert not [row for row in run.rows("waits", "0") if row["wait_s"] > 0.2 * WORK_S]


@pytest.mark.parametrize(
    "library, between",
    [(MPICH, "wtime"), (OPENMPI, "clock"), (OPENMPI, "yield")],
    ids=library_name,
)
def test_a_loop_that_only_polls_is_waiting(work, library, between):
    run = work.profile(2, build("polling.c", library), "wait", between, mpi=library, env=SPINNING)
    row = run.row("waits", "0", name="MPI_Testall", pattern="late sender")
    assert row["wait_s"] == approx(run.printed["waited"], rel=0.2)
