#include "merge/waits/kernels.h"

#include <stdlib.h>

enum {
    /* By this much work may seem to outlast the call that waited for it: the clocks differ. */
    SLACK_NS = 20000,
};

struct hp_gpu_work {
    int64_t begin, end;
    int64_t launched; /* of a copy, which its own call stands for; else INT64_MIN */
    uint32_t node;
};

struct hp_kernels *hp_kernels_create(const struct hp_plan *plan, uint32_t rank)
{
    struct hp_row_range chunks = plan->rosters[rank].gpu_chunks;
    if (!chunks.count || !plan->job->trace)
        return NULL;
    struct hp_kernels *kernels = hp_alloc(1, sizeof *kernels);
    hp_trace_reader_init(&kernels->reader, plan->job->trace);
    hp_gpu_cursor_init(&kernels->cursor, &kernels->reader, HP_WHOLE_RUN);
    hp_gpu_cursor_add_rank(&kernels->cursor, &plan->run->ranks.items[rank]);
    return kernels;
}

void hp_kernels_destroy(struct hp_kernels *kernels)
{
    if (!kernels)
        return;
    hp_gpu_cursor_deinit(&kernels->cursor);
    hp_trace_reader_deinit(&kernels->reader);
    free(kernels->recent.items);
    free(kernels->pieces.items);
    free(kernels);
}

static void forget_before(struct hp_kernels *kernels, int64_t time)
{
    size_t kept = 0;
    for (size_t i = 0; i < kernels->recent.count; i++)
        if (kernels->recent.items[i].end > time)
            kernels->recent.items[kept++] = kernels->recent.items[i];
    kernels->recent.count = kept;
}

static void read_work(struct hp_kernels *kernels, int64_t begin, int64_t end)
{
    const struct hp_gpu_event *event;
    while (kernels->read_to < end && (event = hp_gpu_next(&kernels->cursor))) {
        if (!hp_gpu_kind_is_busy(event->row.kind) || !event->is_timed)
            continue;
        bool is_copy = event->row.kind == HP_GPU_COPY && event->row.launched;
        struct hp_gpu_work work = {.begin = event->begin_ns,
                                   .end = event->end_ns,
                                   .launched = is_copy ? event->launched_ns : INT64_MIN,
                                   .node = event->node};
        kernels->read_to = work.begin;
        if (work.end > begin)
            *HP_PUSH(kernels->recent) = work;
    }
}

static int by_latest_end(const void *left, const void *right)
{
    const struct hp_gpu_work *a = left, *b = right;
    if (a->end != b->end)
        return HP_COMPARE(b->end, a->end);
    return a->begin != b->begin ? HP_COMPARE(a->begin, b->begin) : HP_COMPARE(a->node, b->node);
}

/* Work that outlasts the call was not waited for. Of the rest, what ends last held the call up. */
void hp_kernels_find(struct hp_kernels *kernels, int64_t begin, int64_t end)
{
    forget_before(kernels, begin);
    read_work(kernels, begin, end);
    hp_sort(kernels->recent.items, kernels->recent.count, sizeof *kernels->recent.items,
            by_latest_end);
    kernels->pieces.count = 0;
    int64_t unexplained = end;
    for (size_t i = 0; i < kernels->recent.count; i++) {
        const struct hp_gpu_work *work = &kernels->recent.items[i];
        struct hp_gpu_piece piece = {HP_MAX(work->begin, begin), HP_MIN(work->end, unexplained),
                                     work->node};
        if (work->end > end + SLACK_NS || work->launched >= begin || piece.end <= piece.begin)
            continue;
        *HP_PUSH(kernels->pieces) = piece;
        unexplained = piece.begin;
    }
}
