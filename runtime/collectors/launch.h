/* The half of a collector that runs in hprof-run, before the program starts: its options, and how
 * they reach the half inside the program (probe/hooks.h). The build puts every file launch*.c of a
 * collector's folder into hprof-run. */
#ifndef HP_COLLECTORS_LAUNCH_H
#define HP_COLLECTORS_LAUNCH_H

#include "runtime/base/options.h"
#include "runtime/protocol/setup.h"

/* How a line of --status rates its topic. */
enum hp_status_level {
    HP_STATUS_FINE,
    HP_STATUS_ABSENT,
    HP_STATUS_LIMITED,
    HP_STATUS_BROKEN
};

typedef void hp_status_printer(const char *topic, enum hp_status_level level, const char *format,
                               ...) __attribute__((format(printf, 3, 4)));

enum {
    HP_NOT_LISTING = -1
};

/* All but the name may be NULL or 0. */
struct hp_collector_launch {
    const char *name;                /* as --trace spells it */
    uint32_t trace_flag;             /* the enum hp_setup_flag that --trace sets for it */
    const struct hp_option *options; /* each also gets its HPROF_ variable and its help line */

    /* Checks the options, and hands them on through hp_launch.setup or hp_launch_export. A failure
     * is a usage error, and the program does not run. */
    int (*prepare)(struct hp_error *err);

    /* If an option asks for a listing instead of a run: prints it if `prints`, and returns the exit
     * status. Otherwise HP_NOT_LISTING. */
    int (*list)(bool prints);

    /* Prints its lines of --status. */
    void (*status)(hp_status_printer *print);

    /* A variable through which another library loads libhprof. It is set if the setup has any of
     * these flags, unless another tool has taken it. */
    const char *injection_variable;
    uint32_t injection_flags;
};

/* In the order of list.h, then NULL. */
extern const struct hp_collector_launch *const hp_collector_launches[];

/* What hprof-run and the collectors decide together. */
extern struct hp_launch_state {
    /* Options may store their values here. By the time of `prepare`, `flags` has those of --trace,
     * and HP_SETUP_PRINTS_WARNINGS on the one rank that should print. */
    struct hp_setup setup;
    /* Set by a collector that must not run on a rank that MPI_Init may yet put outside --ranks. */
    bool needs_final_rank;
    char *described_options; /* by hp_launch_describe, or NULL */
} hp_launch;

/* Sets a variable for the program, or with a NULL `value` removes it: an outer hprof-run may have
 * set it. Its name should begin with HPROF_INTERNAL_. */
void hp_launch_export(const char *variable, const char *value);

/* Adds an option to the rank file's metadata `options`, from which the merge tells whether ranks
 * were given different ones. `value` is NULL for a switch. */
void hp_launch_describe(const char *option, const char *value);

/* The path of a file in this installation's lib/hprof. The caller frees it. */
char *hp_private_file(const char *name);

/* An option parser for a time of at most a year, as int64_t nanoseconds. */
int hp_parse_run_duration(const char *text, void *value, struct hp_error *err);

#endif
