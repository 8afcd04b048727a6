/* Sums one rank's calls and time: by node, object, message size and peer. */
#ifndef HP_MERGE_PROFILE_ACCUMULATOR_H
#define HP_MERGE_PROFILE_ACCUMULATOR_H

#include "merge/trace/trace.h"

/* Times stay unrounded until they are stored. */
struct hp_profile_sum {
    uint64_t key;
    double ns;
    uint64_t calls, sent, received;
    uint64_t count; /* samples of a node, collectives on an object, transfers in a bin */
};

/* Sums by key. All zeros is empty. */
struct hp_sum_table {
    HP_ARRAY(struct hp_profile_sum) list;
    struct hp_map index;
};

/* Adds the sum if need be. Valid until the next is added. */
struct hp_profile_sum *hp_sum_table_at(struct hp_sum_table *sums, uint64_t key);
void hp_sum_table_deinit(struct hp_sum_table *sums);

/* All zeros is empty. */
struct hp_accumulator {
    struct hp_sum_table nodes, objects;
    struct hp_sum_table sizes;   /* by hp_key_of(function, bin) */
    struct hp_sum_table peers;   /* `calls` are the messages sent, and `count` those received */
    struct hp_sum_table targets; /* of one-sided operations */
};

void hp_accumulator_deinit(struct hp_accumulator *accumulator);

/* Adds `count` events of one valid signature: a call, a further operation of one, or an operation
 * during a pause. `ns` is their summed time. With `is_total`, as in the totals of profile mode, the
 * signature's bytes are a sum too. */
void hp_accumulate_calls(struct hp_accumulator *accumulator, const struct hp_rank_trace *rank,
                         const struct hp_signature *signature, uint64_t count, double ns,
                         bool is_total);

void hp_accumulate_time(struct hp_accumulator *accumulator, uint32_t node, double ns,
                        uint64_t samples);

/* Sorts the sums by key, and frees what only adding needs. */
void hp_accumulator_finish(struct hp_accumulator *accumulator);

/* Appends a finished accumulator to the run's `profile`, `object_profile`, `sizes` and `accesses`,
 * and sets the rank's summed times. `blocked_ns` is the part of its OS calls that was off the CPU.
 * Appends a row to `pairs` for each of the rank's peers and directions, which the caller unites. */
void hp_accumulator_store(const struct hp_accumulator *accumulator, double blocked_ns,
                          struct hp_run *run, struct hp_rank_row *rank);

static inline uint32_t hp_node_of_path(const struct hp_rank_trace *rank, uint32_t path)
{
    return rank->run->paths.items[rank->row->paths.first + path].node;
}

#endif
