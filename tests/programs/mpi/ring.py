"""ring.c in mpi4py."""

from array import array

from mpi4py import MPI

N = 16
STEPS = 10

world = MPI.COMM_WORLD
rank, size = world.Get_rank(), world.Get_size()
left, right = (rank - 1) % size, (rank + 1) % size
outgoing, incoming, total = array("d", [rank] * N), array("d", [0] * N), array("d", [0])
for _ in range(STEPS):
    request = world.Irecv(incoming, left, 0)
    world.Send(outgoing, right, 0)
    request.Wait()
    receive = world.Irecv(incoming, MPI.ANY_SOURCE, 1)
    send = world.Isend([outgoing, N // 2, MPI.DOUBLE], left, 1)
    MPI.Request.Waitall([receive, send])
    total[0] = incoming[0]
    world.Allreduce(MPI.IN_PLACE, total)
world.Bcast(outgoing, 0)
world.Barrier()
if rank == 0:
    print(f"sum {total[0]:.0f}")
