/* Accounts for all the time of one thread, within a window. */
#ifndef HP_MERGE_PROFILE_ACCOUNT_H
#define HP_MERGE_PROFILE_ACCOUNT_H

#include "merge/profile/ledger.h"
#include "merge/trace/block.h"
#include "merge/trace/time_filter.h"

struct hp_thread_sums {
    double cpu_ns, off_cpu_ns; /* outside calls */
    double call_ns;
    double life_ns; /* recorded or not */
    double os_ns;   /* the part of that in the C library */
    /* By node, the time that those calls were off the CPU. The caller frees it. */
    struct hp_entries blocked;
    uint64_t begin, end;
    uint64_t first_loss;     /* events may be missing from then on, or HP_NEVER */
    uint64_t first_meeting;  /* the end of its first collective, or HP_NEVER */
    uint64_t last_call_end;  /* of the last MPI call, whose path follows; 0 if it made none */
    uint32_t last_call_path; /* or HP_NONE */
    uint32_t damaged_blocks;
    bool has_calls; /* with an operation: asking MPI for the time does not make a thread its user */
    bool totals_left_out;
};

/* What belongs to one thread, or to a pool of them in profile mode. */
struct hp_old_thread_trace {
    const uint64_t *blocks;
    size_t block_count;
    const struct hp_total_row *totals;
    size_t total_count;
    const struct hp_unfinished_row *open_call; /* or NULL */
    uint64_t begin;
};

/* Space that one worker reuses from thread to thread. */
struct hp_accountant {
    struct hp_block_reader reader;
    struct hp_block block;
    HP_ARRAY(struct hp_slot) slots;
};

void hp_accountant_deinit(struct hp_accountant *accountant);

/* Adds the thread's calls and CPU time to the ledger, but not its time off the CPU, be it between
 * calls or in the C library's: whether that counts depends on the other threads. */
struct hp_thread_sums hp_account_thread(struct hp_accountant *accountant, struct hp_ledger *ledger,
                                        const struct hp_old_thread_trace *trace,
                                        struct hp_time_filter window);

#endif
