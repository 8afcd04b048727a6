#include "merge/causes/helper_threads.h"

#include "merge/match/roles.h"

#include <stdlib.h>

static const double MIN_WAITING_PART = 0.75; /* of a helper's life */
static const double MAX_IDLE_PART = 0.25;    /* of the main thread's, in waits for other threads */

static double life_ns(const struct hp_run *run, const struct hp_rank_row *rank, size_t thread)
{
    const struct hp_thread_extent_row *extent = &run->thread_extents.items[thread];
    return (double)(hp_run_time_of(run, rank, extent->end) -
                    hp_run_time_of(run, rank, HP_MAX(extent->begin, extent->init_end)));
}

/* The profile has only the CPU time of other threads' waits, so these are the main thread's. */
static bool main_thread_is_busy(const struct hp_run *run, const struct hp_rank_row *rank,
                                const uint8_t *roles)
{
    if (rank->main_thread >= rank->threads.count)
        return false;
    size_t thread = rank->threads.first + rank->main_thread;
    double idle_ns = 0;
    for (size_t i = rank->profile.first; i < rank->profile.first + rank->profile.count; i++)
        if (roles[run->profile.items[i].node] == HP_ROLE_THREAD_WAIT)
            idle_ns += (double)run->profile.items[i].self_ns;
    return run->thread_extents.items[thread].communicates &&
           idle_ns < MAX_IDLE_PART * life_ns(run, rank, thread);
}

bool *hp_find_helper_threads(const struct hp_run *run, const uint8_t *roles)
{
    bool *is_helper = hp_alloc(run->threads.count, sizeof *is_helper);
    double *waited_ns = hp_alloc(run->threads.count, sizeof *waited_ns);
    for (size_t i = 0; i < run->chunks[HP_WAIT_STATES].count; i++) {
        const struct hp_chunk_row *chunk = &run->chunks[HP_WAIT_STATES].items[i];
        waited_ns[chunk->thread] += (double)chunk->sum_ns;
    }
    for (size_t r = 0; r < run->ranks.count; r++) {
        const struct hp_rank_row *rank = &run->ranks.items[r];
        if (rank->threads.count < 2 || !main_thread_is_busy(run, rank, roles))
            continue;
        for (size_t i = 0, thread = rank->threads.first; i < rank->threads.count; i++, thread++)
            is_helper[thread] = i != rank->main_thread && waited_ns[thread] > 0 &&
                                waited_ns[thread] >= MIN_WAITING_PART * life_ns(run, rank, thread);
    }
    free(waited_ns);
    return is_helper;
}
