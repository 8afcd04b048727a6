#include "merge/match/coverage.h"

#include "merge/trace/cursor.h"

/* Where a thread that uses MPI first lost events, or HP_NEVER. In a rank that has lost some, a
 * pause cannot be told from a loss. */
static uint64_t find_first_loss(const struct hp_rank_trace *rank, uint32_t number,
                                struct hp_batch *batch)
{
    struct hp_thread_trace thread = hp_thread_trace_of(rank, number);
    uint64_t loss = HP_NEVER, last_event = thread.begin;
    bool uses_mpi = hp_thread_open_call(rank, number) || rank->row->totals.count;
    for (size_t i = 0; thread.counts && i < thread.block_count; i++) {
        hp_batch_read(batch, rank, thread.blocks[i], 0);
        for (size_t event = 0; event < batch->count; last_event = batch->ends[event++]) {
            uses_mpi |= hp_batch_resolved(batch, event)->op != HP_OP_NONE;
            if (hp_batch_resolved(batch, event)->kind == HP_EVENT_RESUME)
                loss = HP_MIN(loss, last_event);
        }
        if (uses_mpi && loss != HP_NEVER)
            return loss;
    }
    return HP_NEVER;
}

struct hp_coverage_row hp_find_coverage(const struct hp_rank_trace *rank)
{
    struct hp_coverage_row coverage = {0};
    struct hp_row_range blocks = rank->row->blocks;
    for (size_t i = blocks.first; i < blocks.first + blocks.count; i++)
        coverage.last_valid = HP_MAX(coverage.last_valid, rank->run->blocks.items[i].end);
    struct hp_batch batch = {0};
    for (uint32_t i = 0; rank->row->events_lost && i < rank->row->threads.count; i++) {
        uint64_t loss = find_first_loss(rank, i, &batch);
        coverage.last_valid = HP_MIN(coverage.last_valid, loss);
        coverage.lost_events |= loss != HP_NEVER;
    }
    hp_batch_deinit(&batch);
    return coverage;
}
