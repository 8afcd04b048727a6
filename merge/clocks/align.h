/* Puts all hosts on the clock of the first, the reference. align.c and repair.c explain how. */
#ifndef HP_MERGE_CLOCKS_ALIGN_H
#define HP_MERGE_CLOCKS_ALIGN_H

#include "merge/clocks/constraints.h"
#include "merge/clocks/readings.h"

/* From the best to the worst. */
enum hp_clock_method {
    HP_CLOCK_REFERENCE,
    HP_CLOCK_PING_PONG,
    HP_CLOCK_MESSAGES,
    HP_CLOCK_WALL_TIME
};

struct hp_host_clock {
    /* The caller sets these, in the host's CLOCK_MONOTONIC. */
    int64_t begin_ns, end_ns;
    int64_t init_end_ns; /* when it left MPI_Init, as all hosts do together; or HP_UNKNOWN */

    HP_ARRAY(struct hp_breakpoint) breakpoints; /* from its CLOCK_MONOTONIC to the reference's */
    double rate, drift_error;                   /* the mean slope of those, and its error or NaN */
    double error_ns;                            /* may be infinite */
    enum hp_clock_method method;
};

static inline struct hp_clock_map hp_host_clock_map(const struct hp_host_clock *host)
{
    return (struct hp_clock_map){host->breakpoints.items, host->breakpoints.count};
}

/* These three are collective. They need the readings, and each host's `begin_ns` and `end_ns`, only
 * in the root process, and leave its clocks with every process.
 *
 * `hosts` has an element for each of the run's. hp_align_roughly uses no messages, and widens
 * each host's interval to that of the whole run. hp_align_finely adds the messages. */
void hp_align_roughly(struct hp_host_clock *hosts, struct hp_run *run,
                      struct hp_readings *readings);
void hp_align_finely(struct hp_host_clock *hosts, struct hp_run *run,
                     const struct hp_readings *readings, struct hp_clock_constraints *constraints);

/* Moves clocks as little as it takes for no message to be reversed, where that can be done. */
void hp_align_repair(struct hp_host_clock *hosts, struct hp_run *run,
                     struct hp_clock_constraints *constraints);

/* Collective. Gives the other processes the root's clocks. */
void hp_align_broadcast(struct hp_host_clock *hosts, size_t count);

/* Fills in the run's hosts, for a timeline that starts at `origin_ns` on the reference. */
void hp_align_store(const struct hp_host_clock *hosts, struct hp_run *run, int64_t origin_ns);

void hp_align_destroy(struct hp_host_clock *hosts, size_t count);

#endif
