"""Threads of a rank send and receive on one channel at once, so their calls have no known order."""

import pytest

from support.exports import export, query
from support.programs import build

MESSAGES = 1200  # from each rank of shared_channel.c


@pytest.mark.parametrize("form", ["blocking", "nonblocking"])
def test_every_message_is_matched_and_none_is_reversed(work, mpi, form):
    run = work.profile(2, build("shared_channel.c", mpi), form, mpi=mpi)
    run.assert_whole(2, messages=2 * MESSAGES)
    assert run.matrix() == {(0, 1): (MESSAGES, 4 * MESSAGES), (1, 0): (MESSAGES, 4 * MESSAGES)}
    assert "clock" not in run.merge.stderr, "there is only one host"

    sql = "SELECT srcGlobalTid, sendStart, dstGlobalTid, recvEnd FROM MPI_MESSAGES"
    messages = query(export(run, "sqlite")[0], sql)
    sends, receives = {message[:2] for message in messages}, {message[2:] for message in messages}
    assert len(messages) == len(sends) == len(receives) == 2 * MESSAGES
    assert [(sent, received) for _, sent, _, received in messages if received < sent] == []
