/* What the launcher tells a rank through the environment, before MPI has started. */
#ifndef HP_LAUNCH_LAUNCHER_H
#define HP_LAUNCH_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

struct hp_launcher {
    const char *name;
    int32_t rank, size; /* `size` is 0 if it does not say */
    bool one_host;      /* known to run on a single host */
    bool is_for_mpi;
    bool several_programs; /* known to start more than one */
    char id[64];           /* the same on every rank, fit for a file name, and seldom seen twice */
};

void hp_launcher_detect(struct hp_launcher *launcher);

/* The rank alone, without asking the launcher anything. */
int32_t hp_launcher_rank(void);

#endif
