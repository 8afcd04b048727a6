! Creates one error handler for communicators, two for windows and three for files.
program error_handlers
    use mpi
    implicit none
    external :: ignore
    integer :: error, handler, i
    call MPI_Init(error)
    call MPI_Comm_create_errhandler(ignore, handler, error)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, error)
    call MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER, error)
    do i = 1, 2
        call MPI_Win_create_errhandler(ignore, handler, error)
    end do
    do i = 1, 3
        call MPI_File_create_errhandler(ignore, handler, error)
    end do
    call MPI_Finalize(error)
end program

subroutine ignore(object, code)
    integer :: object, code
    print '(a)', 'handled'
end subroutine
