/* What the launcher tells a rank through the environment, before MPI has started. */
#ifndef HP_PROTOCOL_LAUNCHER_H
#define HP_PROTOCOL_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

struct hp_launcher {
    const char *name;   /* NULL if no launcher is seen; the process is then rank 0 of 1 */
    int32_t rank, size; /* `size` is 0 if it does not say */
    bool one_host;      /* known to run on a single host */
    bool is_for_mpi;
    bool may_start_mpi;    /* MPI's ranks may then be in another order than the launcher's */
    bool several_programs; /* known to start more than one */
    char id[64];           /* the same on every rank, fit for a file name, and seldom seen twice */
};

void hp_launcher_detect(struct hp_launcher *launcher);

/* The same for a rank of an MPI job in another process. If it shows no launcher, the id is the same
 * for all such jobs of one batch job. */
void hp_launcher_detect_in(int pid, struct hp_launcher *launcher);

/* True if this process descends from a launcher, whatever its environment says. */
bool hp_launcher_is_above(void);

#endif
