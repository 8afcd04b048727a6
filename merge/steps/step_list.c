#include "merge/steps/step_list.h"

#include "merge/steps/loops.h"
#include "merge/steps/splitter.h"
#include "merge/trace/indexed_table.h"
#include "merge/trace/lookup.h"

#include <stdlib.h>

/* ---- The steps ------------------------------------------------------------------------------ */

struct listing {
    const struct hp_step_request *request;
    struct hp_step_list *list;
    struct hp_time_cursor clock;
    int64_t next_number;
    bool is_done;
};

static void take_step(void *context, const struct hp_step *step)
{
    struct listing *listing = context;
    struct hp_step_entry entry = {.number = listing->next_number++,
                                  .begin_ns = hp_time_at(&listing->clock, step->begin),
                                  .end_ns = hp_time_at(&listing->clock, step->end),
                                  .late_rank = HP_UNKNOWN};
    listing->is_done |= entry.end_ns > listing->request->interval.to_ns ||
                        listing->list->count == listing->request->limit;
    if (!listing->is_done && entry.begin_ns >= listing->request->interval.from_ns)
        *HP_PUSH(*listing->list) = entry;
}

/* Reads from the thread's beginning, so that a step has one number in every interval. */
static void read_steps(struct hp_trace_reader *reader, const struct hp_step_request *request,
                       struct hp_step_list *list)
{
    const struct hp_run *run = reader->run;
    const struct hp_loop_row *loop = hp_loop_of_rank(run, request->rank);
    uint32_t row = hp_run_find_rank(run, request->rank);
    if (!loop || loop->thread >= run->ranks.items[row].threads.count)
        return;
    struct hp_rank_trace rank;
    hp_rank_trace_init(&rank, reader, row);
    struct hp_thread_trace thread = hp_thread_trace_of(&rank, loop->thread);
    struct hp_site_index index;
    hp_site_index_init(&index, run);
    struct listing listing = {
        .request = request, .list = list, .clock = hp_time_cursor_of(run, rank.row)};
    struct hp_step_splitter splitter;
    hp_step_splitter_init(&splitter, &index, rank.row, loop, thread.begin, take_step, &listing);
    struct hp_batch batch = {0};
    for (uint64_t i = 0, ticks = 0; i < thread.block_count && !listing.is_done; i++) {
        hp_batch_read(&batch, &rank, thread.blocks[i], ticks);
        ticks = HP_MAX(ticks, batch.block->end);
        hp_step_splitter_add(&splitter, &batch);
    }
    hp_batch_deinit(&batch);
    hp_step_splitter_deinit(&splitter);
    hp_site_index_deinit(&index);
    hp_rank_trace_deinit(&rank);
}

/* ---- Their waits ---------------------------------------------------------------------------- */

/* Within one step. */
struct rank_waits {
    uint32_t step, rank; /* places in the list and in the run's ranks */
    int64_t caused_ns, suffered_ns;
    uint32_t waiters, latest_waiter; /* how many ranks waited for it, and the last of those */
};

struct wait_sums {
    struct hp_step_list *list;
    size_t first, end; /* the steps in hand */
    uint32_t *ranks_of_threads;
    HP_ARRAY(struct rank_waits) ranks;
    struct hp_map numbers; /* from a step and a rank to 1 + its place there */
};

enum {
    MAX_RANK_WAITS = 1 << 18 /* in memory at once */
};

static struct rank_waits *waits_of(struct wait_sums *sums, size_t step, uint32_t rank)
{
    uint64_t *number = hp_map_at(&sums->numbers, hp_key_of((uint32_t)step, rank));
    if (!*number) {
        *HP_PUSH(sums->ranks) = (struct rank_waits){.step = (uint32_t)step, .rank = rank};
        *number = sums->ranks.count;
    }
    return &sums->ranks.items[*number - 1];
}

static void add_wait(struct wait_sums *sums, uint32_t rank, const struct hp_wait_state_row *wait)
{
    struct hp_step_entry *steps = sums->list->items;
    int64_t begin_ns = wait->end_ns - wait->length_ns;
    uint32_t cause = sums->ranks_of_threads[wait->cause];
    for (size_t step = HP_PARTITION_POINT(i, sums->first, sums->end, steps[i].end_ns <= begin_ns);
         step < sums->end && steps[step].begin_ns < wait->end_ns; step++) {
        int64_t ns =
            HP_MIN(wait->end_ns, steps[step].end_ns) - HP_MAX(begin_ns, steps[step].begin_ns);
        if (ns <= 0 || steps[step].wait_ns > HP_TIME_LIMIT)
            continue;
        steps[step].wait_ns += ns;
        waits_of(sums, step, rank)->suffered_ns += ns;
        if (cause == HP_NONE)
            continue;
        struct rank_waits *late = waits_of(sums, step, cause);
        late->caused_ns += ns;
        late->waiters += !late->waiters || late->latest_waiter != rank;
        late->latest_waiter = rank;
    }
}

/* A rank that only passes on a delay has waited as long as it makes each other wait. So the late
 * rank is the one that caused the most beyond what it suffered. */
static void find_late_ranks(const struct wait_sums *sums, const struct hp_run *run)
{
    double *most = hp_alloc(sums->end - sums->first, sizeof *most);
    for (size_t i = 0; i < sums->ranks.count; i++) {
        const struct rank_waits *waits = &sums->ranks.items[i];
        struct hp_step_entry *step = &sums->list->items[waits->step];
        double net_ns = (double)waits->caused_ns - (double)waits->suffered_ns * waits->waiters;
        if (waits->caused_ns &&
            (step->late_rank == HP_UNKNOWN || net_ns > most[waits->step - sums->first])) {
            most[waits->step - sums->first] = net_ns;
            step->late_rank = run->ranks.items[waits->rank].rank;
        }
    }
    free(most);
}

/* Only the thread with the rank's loop counts, since a helper thread's wait delays no step. */
static void read_waits(struct hp_trace_reader *reader, uint32_t rank, struct wait_sums *sums)
{
    const struct hp_rank_row *row = &reader->run->ranks.items[rank];
    const struct hp_loop_row *loop = hp_loop_of_rank(reader->run, row->rank);
    uint32_t thread = loop ? loop->thread : row->main_thread;
    if (thread >= row->threads.count)
        return;
    struct hp_interval interval = {.from_ns = sums->list->items[sums->first].begin_ns,
                                   .to_ns = sums->list->items[sums->end - 1].end_ns};
    struct hp_row_cursor cursor;
    hp_row_cursor_init(&cursor, reader, HP_WAIT_STATES, (uint32_t)row->threads.first + thread,
                       interval, NULL);
    for (const struct hp_wait_state_row *wait; (wait = hp_row_next(&cursor));)
        add_wait(sums, rank, wait);
    hp_row_cursor_deinit(&cursor);
}

void hp_step_list_read(const struct hp_trace *trace, const struct hp_step_request *request,
                       struct hp_step_list *list)
{
    const struct hp_run *run = trace->run;
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, trace);
    read_steps(&reader, request, list);
    struct wait_sums sums = {.list = list, .ranks_of_threads = hp_ranks_of_threads(run)};
    size_t at_once = HP_MAX(MAX_RANK_WAITS / run->ranks.count, 256);
    for (; sums.first < list->count; sums.first = sums.end) {
        sums.end = HP_MIN(sums.first + at_once, list->count);
        for (uint32_t rank = 0; rank < run->ranks.count; rank++)
            if (hp_rank_set_has(request->ranks, run->ranks.items[rank].rank))
                read_waits(&reader, rank, &sums);
        find_late_ranks(&sums, run);
        sums.ranks.count = 0;
        hp_map_deinit(&sums.numbers);
    }
    free(sums.ranks.items);
    free(sums.ranks_of_threads);
    hp_trace_reader_deinit(&reader);
}
