! Two threads take turns with a simple lock and then with a nested one, and print their waits.
program openmp_locks
  use omp_lib
  implicit none
  integer(omp_lock_kind) :: simple
  integer(omp_nest_lock_kind) :: nested
  double precision :: waited

  waited = 0
  call omp_init_lock(simple)
  call omp_init_nest_lock(nested)
  !$omp parallel num_threads(2) reduction(+:waited)
  waited = waited - omp_get_wtime()
  call omp_set_lock(simple)
  waited = waited + omp_get_wtime()
  call hold()
  call omp_unset_lock(simple)
  !$omp barrier
  waited = waited - omp_get_wtime()
  call omp_set_nest_lock(nested)
  call omp_set_nest_lock(nested)
  waited = waited + omp_get_wtime()
  call hold()
  call omp_unset_nest_lock(nested)
  call omp_unset_nest_lock(nested)
  !$omp end parallel
  print '(a, f10.6)', 'waited ', waited

contains

  subroutine hold()
    double precision :: until
    until = omp_get_wtime() + 0.1
    do while (omp_get_wtime() < until)
    end do
  end subroutine
end program
