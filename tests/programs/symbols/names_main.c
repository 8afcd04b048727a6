/* Spends time in itself and in names_library.c, and prints where it was loaded. */
#include "../common_mpi.h"

void exported_after(void);

static NOINLINE void in_executable(void)
{
    SPIN(0.2);
}

int main(void)
{
    start_mpi();
    printf("%p\n", (void *)in_executable);
    in_executable();
    exported_after();
    return MPI_Finalize();
}
