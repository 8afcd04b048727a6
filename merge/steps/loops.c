#include "merge/steps/loops.h"

#include "merge/parallel/pool.h"
#include "merge/steps/numbered_regions.h"
#include "merge/steps/sampled_loop.h"
#include "merge/trace/lookup.h"

#include <stdlib.h>

struct rank_search {
    const struct hp_site_index *index;
    const struct hp_rank_trace *rank;
    struct hp_main_loop loop;
    bool is_of_main_thread;
};

struct run_search {
    struct hp_run *run;
    struct hp_site_index index;
    struct rank_search *ranks;
};

struct thread_search {
    struct rank_search *own;
    uint32_t thread; /* among its rank's */
    bool is_main;
    struct hp_flow_graph graph;
    struct hp_sample_order samples; /* only of the main thread */
};

const struct hp_loop_row *hp_loop_of_rank(const struct hp_run *run, int32_t rank)
{
    struct hp_row_range rows = HP_ROWS_OF_RANK(run->steps.loops, rank);
    return rows.count ? &run->steps.loops.items[rows.first] : NULL;
}

static void *begin(struct hp_scan *scan)
{
    if (!scan->is_merge)
        return NULL;
    struct run_search *all = hp_alloc(1, sizeof *all);
    all->run = scan->run;
    all->ranks = hp_alloc(scan->run->ranks.count, sizeof *all->ranks);
    hp_site_index_init(&all->index, scan->run);
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *rank)
{
    struct run_search *all = state;
    all->ranks[rank->index] = (struct rank_search){.index = &all->index, .rank = rank};
    return &all->ranks[rank->index];
}

/* The rank's `main_thread` is not known before the end of this scan. */
static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    struct rank_search *own = rank_state;
    if (!trace->counts)
        return NULL;
    const struct hp_run_thread_row *row = &own->rank->run->threads.items[trace->index];
    struct thread_search *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread_search){
        .own = own, .thread = trace->number, .is_main = row->tid == row->pid};
    hp_flow_graph_init(&thread->graph, own->index, trace->begin,
                       hp_host_ns_per_tick(own->rank->run, own->rank->row));
    hp_sample_order_init(&thread->samples, own->index);
    return thread;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct thread_search *thread = thread_state;
    for (size_t at = 0; (at = hp_flow_graph_add(&thread->graph, batch, at)) < batch->count; at++)
        if (thread->is_main)
            hp_sample_order_add(&thread->samples, hp_batch_resolved(batch, at)->node,
                                batch->begins[at], thread->graph.calls);
}

/* A main thread's loop is preferred, and then the longer one. */
static bool is_better(const struct thread_search *thread, const struct hp_main_loop *loop)
{
    const struct rank_search *own = thread->own;
    if (!loop->row.steps || !own->loop.row.steps)
        return loop->row.steps > 0;
    if (thread->is_main != own->is_of_main_thread)
        return thread->is_main;
    return loop->ticks > own->loop.ticks;
}

static void end_thread(void *thread_state)
{
    struct thread_search *thread = thread_state;
    struct rank_search *own = thread->own;
    const struct hp_rank_row *rank = own->rank->row;
    bool is_whole = rank->ending == HP_ENDING_EXIT && !rank->profile_since;
    hp_join_numbered_regions(&thread->graph);
    struct hp_main_loop loop = hp_main_loop_find(&thread->graph, is_whole);
    hp_sampled_loop_find(&thread->samples, &loop);
    if (is_better(thread, &loop)) {
        free(own->loop.sites.items);
        own->loop = loop;
        own->loop.row.rank = rank->rank;
        own->loop.row.thread = thread->thread;
        own->is_of_main_thread = thread->is_main;
    } else {
        free(loop.sites.items);
    }
    hp_flow_graph_deinit(&thread->graph);
    hp_sample_order_deinit(&thread->samples);
    free(thread);
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_search *all = state;
    struct hp_step_tables *tables = &all->run->steps;
    const struct hp_part parts[] = {
        HP_PART(struct rank_search, loop.row), HP_ARRAY_PART(struct rank_search, loop.sites), {0}};
    hp_gather_items(all->ranks, all->run->ranks.count, sizeof *all->ranks, parts);
    tables->loops.count = tables->loop_sites.count = 0;
    for (size_t i = 0; i < all->run->ranks.count; i++) {
        struct hp_main_loop *loop = &all->ranks[i].loop;
        if (!loop->row.steps)
            continue;
        loop->row.sites = HP_APPEND(tables->loop_sites, loop->sites.items, loop->sites.count);
        *HP_PUSH(tables->loops) = loop->row;
    }
    hp_free_items(all->ranks, all->run->ranks.count, sizeof *all->ranks, parts);
    hp_site_index_deinit(&all->index);
    free(all);
    return 0;
}

const struct hp_analysis hp_loops_analysis = {
    .name = "main loops",
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .publish = publish,
};
