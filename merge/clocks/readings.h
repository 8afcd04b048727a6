/* What the rank files say about clocks, collected by host. */
#ifndef HP_MERGE_CLOCKS_READINGS_H
#define HP_MERGE_CLOCKS_READINGS_H

#include "merge/run/run.h"

struct hp_host_readings {
    HP_ARRAY(struct hp_breakpoint) ticks; /* cycle counter to CLOCK_MONOTONIC */
    HP_ARRAY(struct hp_breakpoint) wall;  /* CLOCK_MONOTONIC to wall time less `wall_origin` */
    struct hp_map per_second;             /* how many readings are kept of each second */
    bool counts_cycles;                   /* some rank's ticks are cycles */
    uint64_t name;                        /* a hash of the host's name and boot id */
    uint32_t sync_problem;                /* a string of the run: why it has no ping-pongs; or 0 */
};

/* A row of the table `syncs` in the file of `rank`. */
struct hp_ping_pong {
    struct hp_sync_row row;
    int32_t rank;
    uint64_t peer_name; /* as a host's `name`, while `row.peer` is not a rank */
};

/* All zeros is empty. Hosts are numbered as in the run. */
struct hp_readings {
    HP_ARRAY(struct hp_host_readings) hosts;
    HP_ARRAY(struct hp_ping_pong) ping_pongs;
    int64_t wall_origin;
};

void hp_readings_deinit(struct hp_readings *readings);

/* These ignore rows that cannot be right. */
void hp_readings_add_clocks(struct hp_readings *readings, uint32_t host, bool cycles,
                            const struct hp_clock_row *rows, size_t count);
void hp_readings_add_ping_pong(struct hp_readings *readings, struct hp_ping_pong ping_pong);

/* Gives each ping-pong that names its peer by host a rank of that host, if the run has one. */
void hp_readings_find_peers(struct hp_readings *readings, const struct hp_run *run);

/* Reduces noisy readings of two clocks to the breakpoints of a map between them, in place, and
 * returns their number. */
size_t hp_readings_smooth(struct hp_breakpoint *points, size_t count);

/* Adds each host's map from cycles to CLOCK_MONOTONIC to the run, for the ranks that count
 * cycles: those whose `breakpoints.count` is not 0 on entry. */
void hp_readings_fit_ticks(struct hp_readings *readings, struct hp_run *run);

#endif
