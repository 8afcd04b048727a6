"""What programs/mpi/ring.c and its translations do."""

STEPS = 10
FULL, HALF, SUM = 128, 64, 8  # bytes


def output(ranks):
    return f"sum {sum(range(ranks))}\n"


def calls(rank, steps=STEPS):
    return {
        "MPI_Irecv": (2 * steps, 0, 0),
        "MPI_Send": (steps, steps * FULL, 0),
        "MPI_Wait": (steps, 0, steps * FULL),
        "MPI_Isend": (steps, steps * HALF, 0),
        "MPI_Waitall": (steps, 0, steps * HALF),
        "MPI_Allreduce": (steps, steps * SUM, steps * SUM),
        "MPI_Bcast": (1, FULL, 0) if rank == 0 else (1, 0, FULL),
        "MPI_Barrier": (1, 0, 0),
    }


def matrix(ranks, steps=STEPS):
    """For three ranks or more, so that left and right differ."""
    return {
        (rank, (rank + direction) % ranks): (steps, steps * size)
        for rank in range(ranks)
        for direction, size in ((1, FULL), (-1, HALF))
    }


def assert_recorded(run, ranks, steps=STEPS):
    run.assert_whole(ranks, messages=2 * ranks * steps)
    assert run.matrix() == matrix(ranks, steps)
    for rank in (0, ranks - 1):
        assert run.calls(rank) == calls(rank, steps)
