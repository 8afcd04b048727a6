#include "merge/trace/scan.h"

#include "merge/parallel/pool.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>

struct job {
    struct hp_scan *scan;
    const char *progress_step;
    const struct hp_active_analysis *analyses;
    size_t count;
};

/* A thread between its first batch and its end. */
struct live_thread {
    struct hp_thread_trace trace;
    size_t next_block, end_block; /* among the thread's */
    uint64_t ticks;               /* the end of its last block */
    void *states[HP_MAX_ANALYSES];
    struct hp_batch batch;
};

/* One worker's state. */
struct scanner {
    const struct job *job;
    struct hp_rank_trace rank;
    void *rank_states[HP_MAX_ANALYSES];
    struct hp_min_heap due;    /* thread numbers, by the time up to which each has been read */
    struct live_thread **live; /* by thread number; NULL before its turn */
    HP_ARRAY(struct live_thread *) spare; /* kept for the storage of their batches */
};

void hp_scan_init(struct hp_scan *scan, struct hp_trace *trace, const char *temporary_folder,
                  unsigned threads, struct hp_progress *progress)
{
    *scan = (struct hp_scan){.trace = trace,
                             .run = trace->run,
                             .interval = HP_WHOLE_RUN,
                             .ranks = hp_alloc(trace->run->ranks.count, sizeof *scan->ranks),
                             .workers = hp_pool_size(threads, SIZE_MAX / 2),
                             .progress = progress};
    hp_spill_space_init(&scan->spill_space, temporary_folder, scan->workers);
    for (size_t i = 0; i < trace->run->ranks.count; i++)
        scan->ranks[i] = (struct hp_scan_rank){.chosen = true, .filter.to = HP_NEVER};
}

void hp_scan_deinit(struct hp_scan *scan)
{
    hp_spill_space_deinit(&scan->spill_space);
    free(scan->ranks);
    scan->ranks = NULL;
}

static const struct hp_block_row *block_of(const struct scanner *scanner,
                                           const struct live_thread *thread, size_t at)
{
    return &scanner->rank.run->blocks.items[thread->trace.blocks[at]];
}

static void choose_blocks(const struct scanner *scanner, struct live_thread *thread)
{
    struct hp_time_filter filter = scanner->job->scan->ranks[scanner->rank.index].filter;
    size_t count = thread->trace.block_count, at = 0;
    for (; at < count && block_of(scanner, thread, at)->end < filter.from; at++)
        thread->ticks = block_of(scanner, thread, at)->end;
    thread->next_block = at;
    while (at < count && block_of(scanner, thread, at)->begin < filter.to)
        at++;
    thread->end_block = HP_MIN(at + 1, count);
}

static struct live_thread *begin_thread(struct scanner *scanner, uint32_t number)
{
    struct live_thread *thread = scanner->spare.count ? scanner->spare.items[--scanner->spare.count]
                                                      : hp_alloc(1, sizeof *thread);
    *thread = (struct live_thread){.trace = hp_thread_trace_of(&scanner->rank, number),
                                   .batch = thread->batch};
    bool is_wanted = false;
    for (size_t i = 0; i < scanner->job->count; i++) {
        const struct hp_analysis *analysis = scanner->job->analyses[i].analysis;
        if (scanner->rank_states[i] && analysis->begin_thread)
            thread->states[i] = analysis->begin_thread(scanner->rank_states[i], &thread->trace);
        is_wanted |= thread->states[i] != NULL;
    }
    if (is_wanted)
        choose_blocks(scanner, thread);
    return thread;
}

static void end_thread(struct scanner *scanner, struct live_thread *thread)
{
    for (size_t i = 0; i < scanner->job->count; i++)
        if (thread->states[i] && scanner->job->analyses[i].analysis->end_thread)
            scanner->job->analyses[i].analysis->end_thread(thread->states[i]);
    *HP_PUSH(scanner->spare) = thread;
}

/* A call ends a gap, so all time off the CPU before it has been reported. */
static bool has_call_from(const struct hp_batch *batch, uint64_t ticks)
{
    for (size_t i = batch->count; i-- > 0 && batch->begins[i] >= ticks;)
        if (hp_batch_resolved(batch, i)->kind == HP_EVENT_CALL)
            return true;
    return false;
}

static void hand_over_batch(struct scanner *scanner, struct live_thread *thread)
{
    if (!hp_batch_read(&thread->batch, &scanner->rank, thread->trace.blocks[thread->next_block++],
                       thread->ticks))
        scanner->job->scan->met_damage = true;
    thread->ticks = HP_MAX(thread->ticks, thread->batch.block->end);
    if (has_call_from(&thread->batch, scanner->job->scan->ranks[scanner->rank.index].filter.to))
        thread->end_block = thread->next_block;
    for (size_t i = 0; i < scanner->job->count; i++)
        if (thread->states[i] && scanner->job->analyses[i].analysis->batch)
            scanner->job->analyses[i].analysis->batch(thread->states[i], &thread->batch);
}

static void scan_threads(struct scanner *scanner)
{
    size_t threads = scanner->rank.row->threads.count;
    scanner->live = hp_alloc(threads, sizeof(struct live_thread *));
    for (uint32_t i = 0; i < threads; i++)
        hp_min_heap_push(&scanner->due, (int64_t)hp_thread_trace_of(&scanner->rank, i).begin, i);
    while (scanner->due.count) {
        struct hp_min_heap_entry due = scanner->due.items[0];
        for (size_t i = 0; i < scanner->job->count; i++)
            if (scanner->rank_states[i] && scanner->job->analyses[i].analysis->reach)
                scanner->job->analyses[i].analysis->reach(scanner->rank_states[i],
                                                          (uint64_t)due.key);
        if (!scanner->live[due.item])
            scanner->live[due.item] = begin_thread(scanner, (uint32_t)due.item);
        struct live_thread *thread = scanner->live[due.item];
        if (thread->next_block == thread->end_block) {
            hp_min_heap_pop(&scanner->due);
            end_thread(scanner, thread);
            continue;
        }
        hand_over_batch(scanner, thread);
        hp_min_heap_replace_first(&scanner->due, (int64_t)thread->ticks, due.item);
    }
    free(scanner->live);
}

static void scan_rank(struct scanner *scanner)
{
    const struct job *job = scanner->job;
    bool is_wanted = false;
    for (size_t i = 0; i < job->count; i++) {
        const struct hp_analysis *analysis = job->analyses[i].analysis;
        scanner->rank_states[i] = NULL;
        if (analysis->begin_rank)
            scanner->rank_states[i] = analysis->begin_rank(job->analyses[i].state, &scanner->rank);
        is_wanted |= scanner->rank_states[i] != NULL;
    }
    if (is_wanted)
        scan_threads(scanner);
    for (size_t i = 0; i < job->count; i++)
        if (scanner->rank_states[i] && job->analyses[i].analysis->end_rank)
            job->analyses[i].analysis->end_rank(scanner->rank_states[i]);
}

static void scan_ranks(struct hp_worker *worker, void *context)
{
    const struct job *job = context;
    size_t ranks = job->scan->run->ranks.count;
    struct scanner scanner = {.job = job};
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, job->scan->trace);
    for (size_t rank; hp_worker_next_owned(worker, ranks, &rank);) {
        if (worker->index == 0)
            hp_progress_show(job->scan->progress, job->progress_step, (double)rank, (double)ranks);
        hp_rank_trace_init(&scanner.rank, &reader, (uint32_t)rank);
        scan_rank(&scanner);
        hp_rank_trace_deinit(&scanner.rank);
    }
    for (size_t i = 0; i < scanner.spare.count; i++) {
        hp_batch_deinit(&scanner.spare.items[i]->batch);
        free(scanner.spare.items[i]);
    }
    free(scanner.spare.items);
    free(scanner.due.items);
    hp_trace_reader_deinit(&reader);
}

int hp_scan_run(struct hp_scan *scan, const char *progress_step,
                const struct hp_active_analysis *analyses, size_t count, struct hp_error *err)
{
    struct job job = {
        .scan = scan, .progress_step = progress_step, .analyses = analyses, .count = count};
    hp_pool_run(hp_pool_size(scan->workers, scan->run->ranks.count), scan_ranks, &job);
    int status = 0;
    for (size_t i = 0; i < count; i++)
        if (analyses[i].analysis->publish(analyses[i].state, err) < 0)
            status = -1;
    return status;
}
