/* anonymous BARRIERS GATE: waits until the file GATE exists, then sets the variables that HIDDEN
 * lists, one a line, and starts MPI. No other process can see them. */
#include "../common_mpi.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    static char hidden[1 << 16]; /* a copy, since /proc shows the original */
    const char *list = getenv("HIDDEN");
    CHECK(list && snprintf(hidden, sizeof hidden, "%s", list) < (int)sizeof hidden);
    while (access(argv[2], F_OK) != 0)
        sleep_for(0.01);
    for (char *line = strtok(hidden, "\n"); line; line = strtok(NULL, "\n"))
        putenv(line);
    start_mpi();
    for (int i = atoi(argv[1]); i > 0; i--)
        MPI_Barrier(WORLD);
    return MPI_Finalize();
}
