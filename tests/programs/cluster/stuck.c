/* stuck before|after: waits to be killed, before MPI_Init or after seven barriers. Each process
 * adds a line to the file "stuck" when it gets there. */
#include "../common_mpi.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (strcmp(argv[1], "after") == 0) {
        start_mpi();
        for (int i = 0; i < 7; i++)
            MPI_Barrier(WORLD);
    }
    sleep_for(1.5); /* for the recorder's first flush */
    FILE *file = fopen("stuck", "a");
    CHECK(file != NULL);
    fputs("here\n", file);
    fclose(file);
    for (;;)
        pause();
}
