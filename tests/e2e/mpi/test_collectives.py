"""Every collective counts the bytes of this rank's significant buffers, and nothing else."""

import pytest

from support.programs import build

RANKS, ROOT = 5, 1
N = 3  # integers in an ordinary contribution


def within_group(rank, size):
    """{collective: (integers sent, integers received)} on this rank of a communicator."""
    root = rank == ROOT
    mine, everyone = rank + 1, sum(range(1, size + 1))
    pairs = sum(rank + other + 1 for other in range(size))
    return {
        "Bcast": (N, 0) if root else (0, N),
        "Reduce": (N, N * root),
        "Gather": (N, size * N * root),
        "Gatherv": (mine, everyone * root),
        "Scatter": (size * N * root, N),
        "Scatterv": (everyone * root, mine),
        "Allreduce": (N, N),
        "Scan": (N, N),
        "Exscan": (N, N if rank > 0 else 0),
        "Reduce_scatter": (everyone, mine),
        "Reduce_scatter_block": (size * N, N),
        "Allgather": (N, size * N),
        "Allgatherv": (mine, everyone),
        "Alltoall": (size * N, size * N),
        "Alltoallv": (pairs, pairs),
        "Alltoallw": (pairs, pairs),
    }


def in_world(rank):
    return within_group(rank, RANKS)


def in_half(rank):
    group = [other for other in reversed(range(RANKS)) if other % 2 == rank % 2]
    return within_group(group.index(rank), len(group))


def on_line(rank):
    parts = N if rank in (0, RANKS - 1) else 2 * N
    return {
        "Neighbor_allgather": (N, parts),
        "Neighbor_allgatherv": (N, parts),
        "Neighbor_alltoall": (parts, parts),
        "Neighbor_alltoallv": (parts, parts),
        "Neighbor_alltoallw": (parts, parts),
    }


def between_groups(rank):
    odd, root = rank % 2, rank == 2 * ROOT
    remote = N * sum(other % 2 != odd for other in range(RANKS))
    return {
        "Bcast": (N * root, N * odd),
        "Reduce": (N * odd, N * root),
        "Gather": (N * odd, remote * root),
        "Scatter": (remote * root, N * odd),
        "Allreduce": (N, N),
        "Allgather": (N, remote),
        "Alltoall": (remote, remote),
    }


# communicator: (the model of its collectives, the calls that make it)
COMMUNICATORS = {
    "world": (in_world, []),
    "dup": (in_world, ["MPI_Comm_dup"]),
    "split": (in_half, ["MPI_Comm_split"]),
    "line": (on_line, ["MPI_Cart_create"]),
    "inter": (between_groups, ["MPI_Comm_split", "MPI_Intercomm_create"]),
}


def expected_calls(communicator, form, rank):
    model, makers = COMMUNICATORS[communicator]
    moved = {name: (1, 4 * out, 4 * back) for name, (out, back) in model(rank).items()}
    calls = dict.fromkeys(["MPI_Barrier", "MPI_Ibarrier", "MPI_Wait", *makers], (1, 0, 0))
    if form in ("blocking", "in_place"):
        return calls | {f"MPI_{name}": row for name, row in moved.items()}
    calls["MPI_Wait"] = (len(moved) + 1, 0, 0)
    if form == "nonblocking":
        return calls | {f"MPI_I{name.lower()}": row for name, row in moved.items()}
    calls["MPI_Start"] = tuple(map(sum, zip(*moved.values())))
    calls["MPI_Request_free"] = (len(moved), 0, 0)
    return calls | {f"MPI_{name}_init": (1, 0, 0) for name in moved}


@pytest.mark.parametrize(
    "communicator, form",
    [
        ("world", "blocking"),
        ("dup", "in_place"),
        ("split", "blocking"),
        ("split", "nonblocking"),
        ("split", "persistent"),
        ("line", "blocking"),
        ("line", "nonblocking"),
        ("inter", "blocking"),
    ],
)
def test_each_collective_has_its_calls_and_bytes(work, mpi, communicator, form):
    command = build("collectives.c", mpi), communicator, form
    plain = work.launch(RANKS, *command, mpi=mpi)
    run = work.profile(RANKS, *command, mpi=mpi)
    assert sorted(run.launch.stdout.splitlines()) == sorted(plain.stdout.splitlines())
    run.assert_whole(RANKS, messages=0)
    for rank in range(RANKS):
        # Open MPI 4 has persistent collectives as an extension.
        calls = {name.replace("MPIX_", "MPI_"): row for name, row in run.calls(rank).items()}
        assert calls == expected_calls(communicator, form, rank), f"rank {rank}"
