#include "merge/steps/step_list.h"

#include "merge/steps/loops.h"
#include "merge/steps/splitter.h"
#include "merge/trace/indexed_table.h"
#include "merge/trace/lookup.h"

#include <stdlib.h>
#include <string.h>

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

/* Goes on from the last checkpoint before the interval, if there is one, so that a step has the
 * same number and times in every interval. Returns the thread's next block. */
static uint64_t skip_earlier_steps(const struct hp_rank_trace *rank, struct listing *listing,
                                   struct hp_step_splitter *splitter)
{
    const struct hp_step_checkpoint_row *rows = rank->run->steps.checkpoints.items;
    struct hp_row_range own = HP_ROWS_OF_RANK(rank->run->steps.checkpoints, rank->row->rank);
    size_t end = HP_PARTITION_POINT(i, own.first, own.first + own.count,
                                    hp_run_time_of(rank->run, rank->row, rows[i].time) <
                                        listing->request->interval.from_ns);
    if (end == own.first)
        return 0;
    hp_step_splitter_restore(splitter, &rows[end - 1]);
    listing->next_number = rows[end - 1].steps;
    return rows[end - 1].block;
}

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
    uint64_t first = skip_earlier_steps(&rank, &listing, &splitter);
    for (uint64_t i = first, ticks = 0; i < thread.block_count && !listing.is_done; i++) {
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

/* Of one rank within one step. */
struct rank_waits {
    int64_t caused_ns, suffered_ns;
    uint32_t waiters, latest_waiter; /* how many ranks waited for it, and the last of those */
};

/* Of as many steps as fit into memory at once. */
struct wait_sums {
    struct hp_step_entry *steps;
    size_t count;
    uint32_t *ranks_of_threads;
    struct rank_waits *ranks; /* by row of the run's ranks, and then by step */
};

enum {
    MAX_RANK_WAITS = 1 << 21, /* in memory at once, */
    MIN_STEPS_AT_ONCE = 256   /* unless each chunk of waits would be read many times */
};

/* `first` is the first step that ends after the wait begins. */
static void add_wait(struct wait_sums *sums, uint32_t rank, const struct hp_wait_state_row *wait,
                     size_t first)
{
    struct hp_step_entry *steps = sums->steps;
    int64_t begin_ns = wait->end_ns - wait->length_ns;
    uint32_t cause = sums->ranks_of_threads[wait->cause];
    for (size_t step = first; step < sums->count && steps[step].begin_ns < wait->end_ns; step++) {
        int64_t ns =
            HP_MIN(wait->end_ns, steps[step].end_ns) - HP_MAX(begin_ns, steps[step].begin_ns);
        if (ns <= 0 || steps[step].wait_ns > HP_TIME_LIMIT)
            continue;
        steps[step].wait_ns += ns;
        sums->ranks[rank * sums->count + step].suffered_ns += ns;
        if (cause == HP_NONE)
            continue;
        struct rank_waits *late = &sums->ranks[cause * sums->count + step];
        late->caused_ns += ns;
        late->waiters += !late->waiters || late->latest_waiter != rank;
        late->latest_waiter = rank;
    }
}

/* A rank that only passes on a delay has waited as long as it makes each other wait. So the late
 * rank is the one that caused the most beyond what it suffered. */
static void find_late_ranks(const struct wait_sums *sums, const struct hp_run *run)
{
    double *most = hp_alloc(sums->count, sizeof *most);
    const struct rank_waits *waits = sums->ranks;
    for (size_t rank = 0; rank < run->ranks.count; rank++) {
        for (size_t i = 0; i < sums->count; i++, waits++) {
            double net_ns = (double)waits->caused_ns - (double)waits->suffered_ns * waits->waiters;
            if (waits->caused_ns && (sums->steps[i].late_rank == HP_UNKNOWN || net_ns > most[i])) {
                most[i] = net_ns;
                sums->steps[i].late_rank = run->ranks.items[rank].rank;
            }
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
    struct hp_interval interval = {.from_ns = sums->steps[0].begin_ns,
                                   .to_ns = sums->steps[sums->count - 1].end_ns};
    struct hp_row_cursor cursor;
    hp_row_cursor_init(&cursor, reader, HP_WAIT_STATES, (uint32_t)row->threads.first + thread,
                       interval, NULL);
    size_t step = 0; /* a thread's waits do not overlap, so this only advances */
    for (const struct hp_wait_state_row *wait; (wait = hp_row_next(&cursor));) {
        while (step < sums->count && sums->steps[step].end_ns <= wait->end_ns - wait->length_ns)
            step++;
        add_wait(sums, rank, wait, step);
    }
    hp_row_cursor_deinit(&cursor);
}

void hp_step_list_read(const struct hp_trace *trace, const struct hp_step_request *request,
                       struct hp_step_list *list)
{
    const struct hp_run *run = trace->run;
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, trace);
    read_steps(&reader, request, list);
    size_t at_once = HP_MAX(MAX_RANK_WAITS / run->ranks.count, MIN_STEPS_AT_ONCE);
    size_t step_bytes = run->ranks.count * sizeof(struct rank_waits);
    struct wait_sums sums = {.ranks_of_threads = hp_ranks_of_threads(run),
                             .ranks = hp_alloc(HP_MIN(at_once, list->count), step_bytes)};
    for (size_t first = 0; first < list->count; first += sums.count) {
        sums.steps = list->items + first;
        sums.count = HP_MIN(at_once, list->count - first);
        memset(sums.ranks, 0, sums.count * step_bytes);
        for (uint32_t rank = 0; rank < run->ranks.count; rank++)
            if (hp_rank_set_has(request->ranks, run->ranks.items[rank].rank))
                read_waits(&reader, rank, &sums);
        find_late_ranks(&sums, run);
    }
    free(sums.ranks);
    free(sums.ranks_of_threads);
    hp_trace_reader_deinit(&reader);
}
