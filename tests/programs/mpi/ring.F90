! ring.c in Fortran. -DUSE_MPI or -DUSE_MPI_F08 chooses a module; the default is mpif.h.
program ring
#if defined(USE_MPI_F08)
   use mpi_f08
   implicit none
   type(MPI_Request) :: requests(2)
#elif defined(USE_MPI)
   use mpi
   implicit none
   integer :: requests(2)
#else
   implicit none
   include 'mpif.h'
   integer :: requests(2)
#endif
   integer, parameter :: n = 16, steps = 10
   integer :: rank, ranks, left, right, step, error
   double precision, asynchronous :: outgoing(n), incoming(n), total(1)

   call MPI_Init(error)
   call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
   call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
   left = mod(rank + ranks - 1, ranks)
   right = mod(rank + 1, ranks)
   outgoing = rank
   do step = 1, steps
      call exchange()
      total = incoming(1)
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, &
                         error)
   end do
   call MPI_Bcast(outgoing, n, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, error)
   call MPI_Barrier(MPI_COMM_WORLD, error)
   if (rank == 0) print '(a, i0)', 'sum ', nint(total(1))
   call MPI_Finalize(error)
contains
   subroutine exchange()
      call MPI_Irecv(incoming, n, MPI_DOUBLE_PRECISION, left, 0, MPI_COMM_WORLD, requests(1), error)
      call MPI_Send(outgoing, n, MPI_DOUBLE_PRECISION, right, 0, MPI_COMM_WORLD, error)
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
      call MPI_Irecv(incoming, n, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &
                     requests(1), error)
      call MPI_Isend(outgoing, n/2, MPI_DOUBLE_PRECISION, left, 1, MPI_COMM_WORLD, requests(2), &
                     error)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
   end subroutine
end program
