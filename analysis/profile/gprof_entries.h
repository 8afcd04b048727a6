/* The entries of gprof's call graph: one for each function and each cycle, numbered by time. */
#ifndef HP_ANALYSIS_PROFILE_GPROF_ENTRIES_H
#define HP_ANALYSIS_PROFILE_GPROF_ENTRIES_H

#include "analysis/profile/call_graph.h"
#include "analysis/profile/gprof.h"

struct hp_gprof_entry {
    uint32_t function; /* HP_NONE for a cycle as a whole */
    uint32_t cycle;    /* as printed, from 1; 0 if it is in none */
    int64_t self_ns, total_ns;
    int64_t calls;      /* of a cycle: into it from outside; HP_UNKNOWN unless they are exact */
    int64_t recursions; /* a function's calls of itself, or those between a cycle's members */
    size_t cycle_entry; /* of a member: the number of its cycle's entry */
    size_t number;      /* from 1 */
    size_t next_member; /* the number of the cycle's next member, or first; 0 ends them */
    bool printed;
};

struct hp_gprof_entries {
    struct hp_call_graph graph;
    struct hp_gprof_entry *items; /* by number, less 1 */
    size_t count;
    size_t *number_of_function;
};

void hp_gprof_entries_init(struct hp_gprof_entries *entries, const struct hp_call_tree *tree,
                           struct hp_gprof_style style);
void hp_gprof_entries_deinit(struct hp_gprof_entries *entries);

static inline const struct hp_gprof_entry *hp_gprof_entry_of(const struct hp_gprof_entries *entries,
                                                             uint32_t function)
{
    return &entries->items[entries->number_of_function[function] - 1];
}

/* Time in the functions outside its cycle that `function` calls directly, and below them. */
int64_t hp_gprof_time_leaving_cycle(const struct hp_call_graph *graph, uint32_t function);

/* "Index by function name", of the printed entries. */
void hp_gprof_print_index(const struct hp_gprof_entries *entries, FILE *out);

#endif
