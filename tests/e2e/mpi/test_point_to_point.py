"""Counts, bytes and matching for every way to send and receive, from rank 0 to rank 1.

Bytes count in the call that starts a send, and in the call that completes a receive.
"""

import pytest

from support.programs import build


def counted(calls=1):
    return calls, 0, 0


def sent(ints, calls=1):
    return calls, 4 * ints, 0


def received(ints, calls=1):
    return calls, 0, 4 * ints


def check(run, messages, ints, sender, receiver):
    run.assert_whole(2, messages)
    assert run.matrix() == ({(0, 1): (messages, 4 * ints)} if messages else {})
    for rank, expected in enumerate((sender, receiver)):
        assert run.calls(rank) == {f"MPI_{name}": row for name, row in expected.items()}


NULL_CALLS = dict.fromkeys(
    ("Send", "Recv", "Isend", "Irecv", "Waitall", "Mprobe", "Mrecv"), counted()
)
TYPE_CALLS = dict.fromkeys(("Type_vector", "Type_commit", "Type_free"), counted(2))

# scenario: (messages, integers in them, rank 0's calls, rank 1's calls)
SCENARIOS = {
    "blocking": (
        5,
        15,
        dict(
            Rsend=sent(1),
            Send=sent(2, calls=2),
            Ssend=sent(4),
            Bsend=sent(8),
            Buffer_attach=counted(),
            Barrier=counted(),
        ),
        dict(Irecv=counted(), Wait=received(1), Recv=received(14, calls=4), Barrier=counted()),
    ),
    "nonblocking": (
        4,
        15,
        dict(
            Isend=sent(1),
            Issend=sent(2),
            Ibsend=sent(4),
            Irsend=sent(8),
            Waitall=counted(),
            Buffer_attach=counted(),
            Barrier=counted(),
        ),
        dict(Irecv=counted(4), Waitall=received(15), Barrier=counted()),
    ),
    "persistent": (
        7,
        25,
        dict(
            Send_init=counted(),
            Ssend_init=counted(),
            Start=sent(3, calls=3),
            Startall=sent(22, calls=2),
            Wait=counted(4),
            Waitall=counted(2),
            Request_free=counted(2),
        ),
        dict(
            Recv_init=counted(2),
            Start=counted(3),
            Startall=counted(2),
            Wait=received(3, calls=4),
            Waitall=received(22, calls=2),
            Request_free=counted(2),
        ),
    ),
    "wildcards": (
        4,
        15,
        dict(Send=sent(15, calls=4)),
        dict(Irecv=counted(2), Wait=received(3, calls=2), Recv=received(12, calls=2)),
    ),
    "cancel": (
        1,
        5,
        dict(Send=sent(5), Barrier=counted()),
        dict(
            Irecv=counted(), Cancel=counted(), Wait=counted(), Recv=received(5), Barrier=counted()
        ),
    ),
    "freed_send": (
        1,
        5,
        dict(Isend=sent(5), Request_free=counted(), Barrier=counted()),
        dict(Recv=received(5), Barrier=counted()),
    ),
    "shift": (
        2,
        8,
        dict(Sendrecv=sent(3), Sendrecv_replace=sent(5)),
        dict(Sendrecv=received(3), Sendrecv_replace=received(5)),
    ),
    "null_peer": (0, 0, NULL_CALLS, NULL_CALLS),
    "derived_types": (
        2,
        28,
        dict(TYPE_CALLS, Isend=sent(28, calls=2), Wait=counted(2)),
        dict(TYPE_CALLS, Irecv=counted(2), Wait=received(28, calls=2)),
    ),
    "local_calls": (0, 0, dict(Wtime=counted(1000)), dict(Wtime=counted(1000))),
}


@pytest.fixture
def profile(work, mpi):
    return lambda scenario: work.profile(2, build("point_to_point.c", mpi), scenario, mpi=mpi)


def printed(run):
    return [int(word) for word in run.launch.stdout.split()]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_way_to_send_and_receive_is_counted_and_matched(profile, scenario):
    check(profile(scenario), *SCENARIOS[scenario])


def test_every_way_to_complete_a_request_counts_its_bytes(profile):
    run = profile("completions")
    names = ("Test", "Testany", "Testsome", "Testall", "Waitany", "Waitsome", "Waitall")
    calls = printed(run) + [1, 1, 1]
    receiver = {name: received(2**i, calls[i]) for i, name in enumerate(names)}
    check(run, 7, 127, dict(Send=sent(127, calls=7)), dict(receiver, Irecv=counted(7)))


def test_probes_leave_the_bytes_to_the_receive(profile):
    run = profile("probes")
    iprobes, improbes = printed(run)
    receiver = dict(
        Probe=counted(),
        Iprobe=counted(iprobes),
        Recv=received(3, calls=2),
        Mprobe=counted(),
        Mrecv=received(4),
        Improbe=counted(improbes),
        Imrecv=counted(),
        Wait=received(8),
    )
    check(run, 4, 15, dict(Send=sent(15, calls=4)), receiver)


def test_requests_that_share_a_handle_match_once_in_flat_memory(profile):
    run = profile("tiny_sends")
    rounds, messages = 600, 600_000
    sender = dict(Isend=sent(messages, messages), Waitall=counted(rounds), Barrier=counted(rounds))
    receiver = dict(
        Irecv=counted(messages), Waitall=received(messages, rounds), Barrier=counted(rounds)
    )
    check(run, messages, messages, sender, receiver)
    # Keeping 8 bytes for each request of the second half would take 2,300 kB.
    assert max(printed(run)) < 2000


def test_failed_calls_return_the_same_errors_and_move_nothing(work, mpi, profile):
    plain = work.launch(2, build("point_to_point.c", mpi), "errors", mpi=mpi)
    run = profile("errors")
    assert run.launch.stdout == plain.stdout and 0 not in printed(run)
    sender = dict(
        Send=counted(3),
        Isend=counted(),
        Bcast=counted(),
        Comm_set_errhandler=counted(),
        Error_class=counted(5),
    )
    check(run, 0, 0, sender, {})
