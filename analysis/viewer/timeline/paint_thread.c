/* A thread's calls, samples and pauses: from its blocks where they are wide on the screen, and from
 * their outlines elsewhere. */
#include "analysis/viewer/timeline/paint.h"
#include "merge/timeline/summary.h"

enum {
    NS_PER_SECOND = 1000000000,
    SLOWEST_TICK_NS = 10000000 /* of the kernel, which no CPU timer can beat */
};

struct painter {
    struct hp_easel *easel;
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_clock_cursor to_host, to_run;
    int64_t period;      /* between samples */
    int64_t sample_from; /* the earliest at which the next sample may begin */
    int64_t idle_from;   /* the same for time off the CPU */
};

static int64_t sample_period(const struct hp_rank_row *rank)
{
    return NS_PER_SECOND / HP_MAX(rank->sample_rate, 1);
}

static inline int64_t time_of(struct painter *painter, uint64_t ticks)
{
    return hp_clock_cursor_at(&painter->to_run,
                              hp_clock_cursor_at(&painter->to_host, (int64_t)ticks));
}

static inline uint32_t node_of(const struct painter *painter, uint32_t path)
{
    const struct hp_row_range paths = painter->rank->paths;
    return path < paths.count ? painter->run->paths.items[paths.first + path].node : HP_NONE;
}

static inline bool is_visible(const struct painter *painter, int64_t begin, int64_t end)
{
    return end >= painter->easel->from && begin <= painter->easel->to;
}

static inline void paint_span(struct painter *painter, enum hp_layer layer, int64_t begin,
                              int64_t end, uint32_t node, uint32_t details)
{
    if (is_visible(painter, begin, end))
        hp_brush_span(&painter->easel->brushes[layer], begin, end, node, details);
}

/* A sample stands for the CPU time before it, back to the last sample or long call. */
static void paint_sample(struct painter *painter, int64_t at, int64_t weight, uint32_t path)
{
    int64_t begin = HP_MIN(HP_MAX(at - weight, painter->sample_from), at);
    if (begin - painter->sample_from < weight / 4) /* timers jitter */
        begin = HP_MIN(painter->sample_from, begin);
    paint_span(painter, HP_LAYER_SAMPLES, begin, at, node_of(painter, path), 0);
    painter->sample_from = at;
}

static void paint_event(struct painter *painter, const struct hp_signature *signature,
                        int64_t before, int64_t at, int64_t length)
{
    if (signature->kind == HP_EVENT_SAMPLE) {
        paint_sample(painter, at, length, signature->path);
    } else if (signature->kind == HP_EVENT_OFF_CPU) {
        int64_t begin = HP_MIN(HP_MAX(at - length, painter->idle_from), at);
        paint_span(painter, HP_LAYER_OFF_CPU, begin, at, HP_NODE_OFF_CPU, 0);
        painter->idle_from = at;
    } else if (signature->kind == HP_EVENT_RESUME || signature->kind == HP_EVENT_MUTED) {
        paint_span(painter, HP_LAYER_UNRECORDED, before, at, HP_NONE, 0);
        painter->sample_from = painter->idle_from = at;
    }
}

/* Calls get their places in the block as their details. */
static void paint_events(struct painter *painter, const struct hp_block_row *row)
{
    const struct hp_block *block = &painter->easel->block;
    uint64_t ticks = row->begin;
    int64_t before = time_of(painter, ticks);
    for (uint32_t i = 0; i < block->events.count; i++) {
        struct hp_event_row event = block->events.items[i];
        const struct hp_signature *signature = &block->signatures.items[event.signature];
        ticks += event.gap;
        int64_t at = time_of(painter, ticks);
        if (signature->kind != HP_EVENT_CALL) {
            int64_t length = event.length;
            while (hp_block_summary_continues_idle(block, i))
                length += block->events.items[++i].length;
            paint_event(painter, signature, before, at, length);
            before = at;
            continue;
        }
        ticks = hp_block_call_end(row, ticks, event.length);
        painter->idle_from = before = HP_MAX(time_of(painter, ticks), at);
        paint_span(painter, HP_LAYER_SPANS, at, before, node_of(painter, signature->path), i);
        if (before - at > painter->period / 4)
            painter->sample_from = before;
    }
}

static void paint_block(struct painter *painter, uint64_t number, uint64_t next)
{
    struct hp_easel *easel = painter->easel;
    const struct hp_block_row *row = &painter->run->blocks.items[number];
    if (hp_easel_read(easel, painter->rank, number) < 0) {
        easel->damaged = true;
        paint_span(painter, HP_LAYER_UNRECORDED, time_of(painter, row->begin),
                   time_of(painter, row->end), HP_NONE, 0);
        return;
    }
    struct hp_brush *calls = &easel->brushes[HP_LAYER_SPANS];
    size_t first = calls->strokes.count;
    paint_events(painter, row);
    for (size_t i = first; i < calls->strokes.count; i++) {
        uint32_t *details = &calls->strokes.items[i].details;
        if (*details != HP_NONE)
            *details = hp_describe_call(easel, painter->rank, *details, next);
    }
}

static void paint_share(struct painter *painter, enum hp_layer layer, int64_t begin, int64_t end,
                        uint32_t node, uint8_t share)
{
    if (share && is_visible(painter, begin, end))
        hp_brush_sum(&painter->easel->brushes[layer], begin, end, node,
                     (double)share / HP_BLOCK_SUMMARY_FULL);
}

static void paint_outline(struct painter *painter, uint64_t number)
{
    const struct hp_block_row *row = &painter->run->blocks.items[number];
    const struct hp_summary_bin *bin =
        painter->run->outlines.items + painter->easel->scene->outline_starts[number];
    uint64_t width = hp_block_summary_bin_width(row);
    int64_t end = time_of(painter, row->begin);
    for (uint32_t i = 0; i < hp_block_summary_bins(row); i++, bin++) {
        int64_t begin = end;
        end = HP_MAX(time_of(painter, HP_MIN(row->begin + (i + 1) * width, row->end)), begin);
        paint_share(painter, HP_LAYER_SPANS, begin, end, node_of(painter, bin->call - 1),
                    bin->in_calls);
        paint_share(painter, HP_LAYER_OFF_CPU, begin, end, HP_NODE_OFF_CPU, bin->off_cpu);
        paint_share(painter, HP_LAYER_UNRECORDED, begin, end, HP_NONE, bin->unrecorded);
        if (!bin->sample)
            continue;
        int64_t since = HP_MIN(begin, HP_MAX(end - painter->period, painter->sample_from));
        paint_share(painter, HP_LAYER_SAMPLES, since, end, node_of(painter, bin->sample - 1),
                    HP_BLOCK_SUMMARY_FULL);
        painter->sample_from = end;
    }
    painter->idle_from = end;
}

static void paint_open_call(struct painter *painter, uint32_t thread)
{
    static const char details[] = "{\"unfinished\":true}";
    const struct hp_rank_row *rank = painter->rank;
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *call =
            &painter->run->open_calls.items[rank->open_calls.first + i];
        if (rank->threads.first + call->thread != thread ||
            !hp_frame_is_call(hp_run_node_kind(painter->run, call->node)))
            continue;
        uint64_t hash = hp_hash_bytes(details, sizeof details);
        uint32_t known = hp_easel_find_details(painter->easel, hash);
        if (known == HP_NONE)
            known = hp_easel_add_details(painter->easel, hash, hp_strdup(details));
        int64_t begin = hp_run_time_of(painter->run, rank, call->begin);
        int64_t end = HP_MAX(hp_run_time_of(painter->run, rank, rank->state_ticks), begin);
        paint_span(painter, HP_LAYER_SPANS, begin, end, call->node, known);
        return;
    }
}

int64_t hp_paint_bin_ns(const struct hp_scene *scene, uint32_t thread, uint64_t place)
{
    const struct hp_run *run = scene->run;
    const struct hp_rank_row *rank = &run->ranks.items[scene->threads[thread].rank];
    const struct hp_block_row *row = &run->blocks.items[scene->block_order[place]];
    uint64_t before = place > scene->threads[thread].blocks.first
                          ? run->blocks.items[scene->block_order[place - 1]].end
                          : run->threads.items[thread].begin;
    before = HP_MIN(before, row->begin);
    double slope =
        hp_clock_map_slope(hp_run_clock_map(run, rank->knots), (int64_t)before, (int64_t)row->end);
    return hp_time_round((double)HP_MAX(hp_block_summary_bin_width(row), row->begin - before) *
                         slope);
}

/* The place of the first of these blocks that ends after `ticks`, or of their end. */
static uint64_t first_ending_after(const struct hp_scene *scene, struct hp_row_range blocks,
                                   uint64_t ticks)
{
    uint64_t low = blocks.first, high = blocks.first + blocks.count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (scene->run->blocks.items[scene->block_order[middle]].end <= ticks)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_samples_or_pauses(const struct hp_scene *scene, uint64_t block)
{
    for (uint64_t i = scene->outline_starts[block]; i < scene->outline_starts[block + 1]; i++)
        if (scene->run->outlines.items[i].sample || scene->run->outlines.items[i].off_cpu)
            return true;
    return false;
}

struct hp_row_range hp_paint_blocks(const struct hp_easel *easel, uint32_t thread)
{
    const struct hp_scene *scene = easel->scene;
    const struct hp_run *run = scene->run;
    const struct hp_rank_row *rank = &run->ranks.items[scene->threads[thread].rank];
    struct hp_row_range all = scene->threads[thread].blocks;
    uint64_t end = all.first + all.count;
    uint64_t first = first_ending_after(scene, all, hp_run_ticks_of(run, rank, easel->from - 1));
    uint64_t last = first_ending_after(scene, all, hp_run_ticks_of(run, rank, easel->to));
    /* The next sample reaches back into the span, and may lie a few blocks later. */
    uint64_t reach =
        hp_run_ticks_of(run, rank, easel->to + HP_MAX(sample_period(rank), SLOWEST_TICK_NS));
    if (last + 1 < end && run->blocks.items[scene->block_order[last]].end < reach &&
        has_samples_or_pauses(scene, scene->block_order[last + 1]))
        last++;
    last = HP_MIN(last + 1, end);
    return (struct hp_row_range){first, last > first ? last - first : 0};
}

void hp_paint_thread(struct hp_easel *easel, uint32_t thread)
{
    const struct hp_scene *scene = easel->scene;
    const struct hp_run *run = scene->run;
    const struct hp_rank_row *rank = &run->ranks.items[scene->threads[thread].rank];
    struct painter painter = {.easel = easel,
                              .run = run,
                              .rank = rank,
                              .to_host.curve = hp_run_clock_map(run, rank->knots),
                              .to_run.curve =
                                  hp_run_clock_map(run, run->hosts.items[rank->host].knots),
                              .period = sample_period(rank),
                              .sample_from = scene->threads[thread].begin,
                              .idle_from = scene->threads[thread].begin};
    struct hp_row_range all = scene->threads[thread].blocks,
                        blocks = hp_paint_blocks(easel, thread);
    for (uint64_t i = blocks.first; i < blocks.first + blocks.count; i++) {
        uint64_t number = scene->block_order[i];
        uint64_t next = i + 1 < all.first + all.count ? scene->block_order[i + 1] : UINT64_MAX;
        if (hp_paint_bin_ns(scene, thread, i) >= easel->coarsest_bin)
            paint_block(&painter, number, next);
        else
            paint_outline(&painter, number);
    }
    paint_open_call(&painter, thread);
}
