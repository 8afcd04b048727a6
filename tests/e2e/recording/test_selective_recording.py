"""Recording only some ranks, or only part of the run."""

import random

import pytest

from support import ring
from support.hprof import HPROF_RUN, assert_clock_offset
from support.mpi import OPENMPI
from support.programs import build
from support.shell import lines_with, only_line
from support.testbed import cluster

TWO_NODES = "-N 2 --slots 2 --offsets 0,5000"


def assert_ring_ranks(run, ranks):
    assert run.launch.stdout == ring.output(4)
    assert run.column("ranks", "rank") == ranks
    for rank in ranks:
        assert run.calls(rank) == ring.calls(rank)
    assert run.summary["messages_reversed"] == 0


def test_ranks_option_records_only_those_ranks(work, mpi):
    run = work.profile(4, "--ranks", "0,2-3", build("ring.c", mpi), mpi=mpi)
    assert_ring_ranks(run, [0, 2, 3])
    assert run.summary["messages_matched"] == 4 * ring.STEPS


def test_ranks_option_keeps_the_nodes_synchronised(work):
    command = "hprof-run", "--ranks", "1,3", build("ring.c", OPENMPI)
    run = work.only_run(cluster(work, TWO_NODES, "-n", 4, *command))
    assert_ring_ranks(run, [1, 3])
    assert_clock_offset(run.row("clocks", host="node1"), 5000)


def mixed_launch(program, profiled):
    """mpirun's arguments for four ranks, of which only some are under hprof-run."""
    words = []
    for rank in range(4):
        words += [":", "-n", 1, *[HPROF_RUN] * (rank in profiled), program]
    return words[1:]


def test_only_some_ranks_may_be_under_hprof_run(work, mpi):
    launch = work.execute(*mpi.launcher(), *mixed_launch(build("ring.c", mpi), [1, 2]))
    assert_ring_ranks(work.only_run(launch), [1, 2])


@pytest.mark.parametrize("profiled", [[0, 2], [1, 2, 3]], ids=str)
def test_only_some_ranks_may_be_under_hprof_run_on_two_nodes(work, profiled):
    launch = cluster(work, TWO_NODES, *mixed_launch(build("ring.c", OPENMPI), profiled))
    assert_ring_ranks(work.only_run(launch), profiled)


@pytest.mark.parametrize("profiled", [[0, 1, 2, 3], [0, 1, 2]], ids=["all", "some"])
def test_program_never_receives_a_message_of_hprof(work, profiled):
    launch = cluster(work, TWO_NODES, *mixed_launch(build("eavesdropper.cpp", OPENMPI), profiled))
    assert launch.stdout == "heard nothing\n"
    run = work.only_run(launch)
    assert run.matrix() == {}
    assert run.calls()["MPI_Barrier"][0] == 100 * len(profiled)


def test_finalize_in_a_static_destructor_is_recorded(work, mpi):
    run = work.profile(2, build("eavesdropper.cpp", mpi), mpi=mpi)
    assert run.launch.stdout == "heard nothing\n"
    run.assert_whole(2, messages=0)
    assert run.row("mpi", name="MPI_Finalize")["calls"] == 2


def phases(run):
    return {"early", "middle", "late"} & set(run.column("flat", "name"))


def test_delay_and_duration_record_only_their_interval(work):
    interval = "--delay", 1.75, "--duration", 1.5
    run = work.profile(2, *interval, build("phases.c", OPENMPI), "by_the_clock")
    assert run.calls() == {"MPI_Allreduce": (2, 8, 8)}
    assert phases(run) == {"middle"}
    assert run.total_s("middle") - run.total_s("MPI_Allreduce") == pytest.approx(0.2, abs=0.04)


def test_pcontrol_pauses_and_resumes_recording(work, mpi):
    run = work.profile(2, build("phases.c", mpi), "by_pcontrol", mpi=mpi)
    assert set(run.calls()) - {"MPI_Pcontrol"} == {"MPI_Bcast", "MPI_Scan", "MPI_Send", "MPI_Recv"}
    assert phases(run) == {"early", "late"}
    run.assert_whole(2, messages=1)
    assert run.matrix() == {(0, 1): (1, 4)}


def test_pauses_without_events_are_left_out(work):
    run = work.profile(1, build("phases.c", OPENMPI), "short_pauses")
    assert run.row("ranks")["compute_s"] == pytest.approx(run.printed["recorded"], rel=0.3)


def test_stats_merges_and_prints_once_when_the_job_ends(work, mpi):
    launch = work.launch(3, HPROF_RUN, "--stats", build("planted.c", mpi), 1, 0.3, mpi=mpi)
    assert launch.stdout.count("Flat profile") == 1 and "slow_function" in launch.stdout
    (folder,) = work.run_folders()
    assert (folder / "merged.h5").exists()
    work.only_run().assert_whole(3, messages=30)


def test_variable_that_reaches_only_one_node_is_noticed(work):
    # Open MPI passes the environment only to the ranks on its own node.
    command = "-n", 4, "hprof-run", build("ring.c", OPENMPI)
    run = work.only_run(cluster(work, TWO_NODES, *command, env={"HPROF_SAMPLE_RATE": 50}))
    ring.assert_recorded(run, 4)
    assert "differ" in run.said


def permuted(work, numbers):
    """A wrapper under which MPI's rank i has the launcher's number numbers[i]."""
    lookup = f"numbers=({' '.join(map(str, numbers))})"
    export = "export OMPI_COMM_WORLD_RANK=${numbers[$PMIX_RANK]}"
    return work.script("permute.sh", f'{lookup}\n{export}\nexec "$@"')


@pytest.mark.parametrize("seed", range(3))
def test_chosen_ranks_are_mpis_whatever_the_launchers_order(work, seed):
    chance = random.Random(seed)
    numbers, chosen = chance.sample(range(4), 4), sorted(chance.sample(range(4), 1 + seed))
    options = "--ranks", ",".join(map(str, chosen))
    command = permuted(work, numbers), HPROF_RUN, *options, build("ring.c", OPENMPI)
    run = work.only_run(work.launch(4, *command))
    assert_ring_ranks(run, chosen)
    assert len(list(run.folder.glob("ranks/*"))) == len(chosen)
    assert "recording to" in only_line(run.launch.stderr) and "missing" not in run.said


def test_mpis_first_rank_prints_the_stats_even_from_behind_a_script(work):
    script = work.script("stay.sh", '"$@"\ntrue')
    command = permuted(work, [2, 0, 1]), HPROF_RUN, "--stats", script, build("ring.c", OPENMPI)
    launch = work.execute(*OPENMPI.launcher(), "--tag-output", "-n", 3, *command)
    (line,) = lines_with("Flat profile", launch.stdout)
    assert ",0]<stdout>" in line
    ring.assert_recorded(work.only_run(), 3)


def test_ranks_without_mpi_are_chosen_by_the_launchers_numbers(work):
    launch = work.launch(3, HPROF_RUN, "--ranks", 1, "--trace=none", "true")
    run = work.only_run(launch)
    assert [path.name for path in run.folder.glob("ranks/*")] == ["rank-000001.h5"]
    assert "recording to" in only_line(launch.stderr)
