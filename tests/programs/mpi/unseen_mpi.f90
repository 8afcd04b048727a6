! Spends its time in the Fortran bindings, around calls that are all recorded.
program bindings
    use mpi
    implicit none
    integer :: error, rank, i
    call MPI_Init(error)
    do i = 1, 1500000
        call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    end do
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call MPI_Finalize(error)
end program
