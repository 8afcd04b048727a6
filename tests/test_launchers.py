"""Ranks of one launch form one run, whatever started them, and launches never mix."""

import pytest

from support.hprof import HPROF_RUN
from support.programs import build
from support.shell import finish, start


def srun(rank, size, step):
    return dict(SLURM_PROCID=rank, SLURM_NTASKS=size, SLURM_JOB_ID=77, SLURM_STEP_ID=step)


def torchrun(rank, size, step):
    return dict(RANK=rank, WORLD_SIZE=size, TORCHELASTIC_RUN_ID=f"training-{step}")


def launch(work, variables, size, step):
    command = HPROF_RUN, build("serial.c"), "brief"
    ranks = [start(command, work.folder, variables(rank, size, step)) for rank in range(size)]
    for process in ranks:
        finish(process)


@pytest.mark.parametrize("variables", [srun, torchrun])
def test_ranks_without_mpi_come_from_the_launchers_variables(work, variables):
    launch(work, variables, 3, step=0)
    launch(work, variables, 2, step=1)
    runs = sorted(work.runs(), key=lambda run: run.summary["ranks"])
    assert [run.column("ranks", "rank") for run in runs] == [[0, 1], [0, 1, 2]]
    for size, run in enumerate(runs, 2):
        run.assert_whole(size, messages=0)
        assert run.total_s("arithmetic") == pytest.approx(0.3 * size, rel=0.1)


@pytest.mark.parametrize("size", [2, 3], ids=["same-size", "larger"])
def test_launch_id_that_recurs_makes_a_new_run(work, size):
    launch(work, srun, 2, step=0)
    # The last rank comes first. In a larger launch, it finds its place in the old folder free.
    for rank in reversed(range(size)):
        work.execute(HPROF_RUN, build("serial.c"), "brief", env=srun(rank, size, step=0))
    runs = work.runs()
    assert sorted(run.summary["ranks"] for run in runs) == [2, size]
    for run in runs:
        assert run.summary["complete"]
