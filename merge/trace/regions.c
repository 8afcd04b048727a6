#include "merge/trace/regions.h"

#include "merge/parallel/pool.h"
#include "merge/trace/gpu_cursor.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAMES_OFFERED = 8
};

/* ---- Pairing ------------------------------------------------------------------------------- */

/* A region of which only one end is known yet, so its shape is HP_REGION_NO_END or
 * HP_REGION_NO_BEGINNING. In both, `end` is the time of the event. */
struct half_region {
    struct hp_region_row region;
    uint64_t key;   /* the same in its other half */
    uint64_t order; /* among events of the same time */
};

struct half_regions {
    struct half_region *items;
    size_t count, capacity;
};

/* Pairs halves that come in time order. All zeros is empty. */
struct region_pairer {
    struct half_regions halves; /* those that have been paired have the shape HP_REGION_WHOLE */
    HP_ARRAY(uint64_t) below;   /* for a beginning: 1 + the open one before it with its key, or 0 */
    struct hp_map innermost;    /* from a key to 1 + its latest open beginning */
};

/* Returns whether `half` ended a region, which is then put in *whole. */
static bool pair(struct region_pairer *pairer, const struct half_region *half,
                 struct hp_region_row *whole)
{
    uint64_t *innermost = hp_map_at(&pairer->innermost, half->key);
    bool begins = half->region.shape == HP_REGION_NO_END;
    if (begins || !*innermost) {
        *HP_PUSH(pairer->halves) = *half;
        *HP_PUSH(pairer->below) = *innermost;
        if (begins)
            *innermost = pairer->halves.count;
        return false;
    }
    struct hp_region_row *open = &pairer->halves.items[*innermost - 1].region;
    *innermost = pairer->below.items[*innermost - 1];
    open->shape = HP_REGION_WHOLE;
    open->end = half->region.end;
    open->end_thread = half->region.end_thread;
    *whole = *open;
    return true;
}

/* Appends the halves that found no other to `unpaired`, unless that is NULL. */
static void finish_pairing(struct region_pairer *pairer, struct half_regions *unpaired)
{
    for (size_t i = 0; unpaired && i < pairer->halves.count; i++)
        if (pairer->halves.items[i].region.shape != HP_REGION_WHOLE)
            *HP_PUSH(*unpaired) = pairer->halves.items[i];
    free(pairer->halves.items);
    free(pairer->below.items);
    hp_map_deinit(&pairer->innermost);
}

static bool is_region_event(uint8_t kind)
{
    return kind == HP_EVENT_REGION_BEGIN || kind == HP_EVENT_REGION_END || kind == HP_EVENT_MARK;
}

static bool ends_pause(uint8_t kind)
{
    return kind == HP_EVENT_RESUME || kind == HP_EVENT_PAUSED;
}

static bool has_regions_or_pauses(const struct hp_batch *batch)
{
    for (size_t i = 0; i < batch->signature_count; i++)
        if (is_region_event(batch->resolved[i].kind) || ends_pause(batch->resolved[i].kind))
            return true;
    return false;
}

static struct half_region half_of(const struct hp_rank_trace *rank, const struct hp_batch *batch,
                                  size_t event)
{
    const struct hp_signature *signature = hp_batch_signature(batch, event);
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    uint32_t node = resolved->frame_kind == HP_FRAME_REGION ? resolved->node : HP_NONE;
    uint32_t thread = batch->block->thread;
    return (struct half_region){.region = {.begin = batch->begins[event],
                                           .end = batch->begins[event],
                                           .bytes = signature->sent,
                                           .rank = rank->row->rank,
                                           .node = node,
                                           .thread = thread,
                                           .end_thread = thread,
                                           .shape = HP_REGION_NO_END,
                                           .nested = !signature->request},
                                .key = signature->request ? hp_key_of(HP_NONE, signature->request)
                                                          : hp_key_of(thread, node),
                                .order = batch->number * HP_EVENT_CHUNK_ROWS + event};
}

/* `recorded_since` is when the thread began or recording last resumed. Returns the same for the end
 * of the batch. */
static uint64_t pair_batch(const struct hp_rank_trace *rank, const struct hp_batch *batch,
                           uint64_t recorded_since, struct hp_region_rows *regions,
                           struct half_regions *unpaired)
{
    regions->count = 0;
    if (batch->damaged)
        return batch->block->end;
    if (!has_regions_or_pauses(batch))
        return recorded_since;
    struct region_pairer pairer = {0};
    for (size_t i = 0; i < batch->count; i++) {
        uint8_t kind = hp_batch_resolved(batch, i)->kind;
        if (ends_pause(kind))
            recorded_since = batch->begins[i];
        if (!is_region_event(kind))
            continue;
        struct half_region half = half_of(rank, batch, i);
        struct hp_region_row whole;
        if (kind == HP_EVENT_REGION_END) {
            half.region.shape = HP_REGION_NO_BEGINNING;
            half.region.begin = HP_MIN(recorded_since, half.region.end);
        } else if (half.region.node == HP_NONE) {
            continue;
        }
        if (kind == HP_EVENT_MARK) {
            half.region.shape = HP_REGION_MARK;
            *HP_PUSH(*regions) = half.region;
        } else if (pair(&pairer, &half, &whole)) {
            *HP_PUSH(*regions) = whole;
        }
    }
    finish_pairing(&pairer, unpaired);
    return recorded_since;
}

void hp_batch_regions(const struct hp_rank_trace *rank, const struct hp_batch *batch,
                      struct hp_region_rows *regions)
{
    pair_batch(rank, batch, 0, regions, NULL);
}

/* ---- Storing the long regions -------------------------------------------------------------- */

struct rank_pairing {
    const struct hp_rank_trace *rank;
    struct half_regions unpaired; /* within their blocks */
    struct hp_region_rows scratch;
    struct hp_region_rows long_regions; /* the result */
};

struct run_pairing {
    struct hp_run *run;
    struct rank_pairing *ranks;
};

struct thread_pairing {
    struct rank_pairing *rank;
    uint64_t recorded_since;
};

static void *begin(struct hp_scan *scan)
{
    struct hp_run *run = scan->run;
    bool has_regions = false;
    for (size_t i = 0; i < run->functions.count; i++)
        has_regions |= run->functions.items[i].kind == HP_FRAME_REGION;
    if (!scan->is_merge || !has_regions)
        return NULL;
    struct run_pairing *all = hp_alloc(1, sizeof *all);
    *all =
        (struct run_pairing){.run = run, .ranks = hp_alloc(run->ranks.count, sizeof *all->ranks)};
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *rank)
{
    struct run_pairing *all = state;
    if (!hp_rank_has_frames(rank->run, rank->row, HP_FRAME_REGION))
        return NULL;
    all->ranks[rank->index].rank = rank;
    return &all->ranks[rank->index];
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    if (!trace->counts)
        return NULL;
    struct thread_pairing *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread_pairing){.rank = rank_state, .recorded_since = trace->begin};
    return thread;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct thread_pairing *thread = thread_state;
    struct rank_pairing *own = thread->rank;
    thread->recorded_since =
        pair_batch(own->rank, batch, thread->recorded_since, &own->scratch, &own->unpaired);
}

static int by_event_time(const void *left, const void *right)
{
    const struct half_region *a = left, *b = right;
    if (a->region.end != b->region.end)
        return HP_COMPARE(a->region.end, b->region.end);
    if (a->region.thread != b->region.thread)
        return HP_COMPARE(a->region.thread, b->region.thread);
    return HP_COMPARE(a->order, b->order);
}

/* All threads are paired together, since a range may end on another thread than it began on. */
static void end_rank(void *rank_state)
{
    struct rank_pairing *own = rank_state;
    struct half_regions *halves = &own->unpaired;
    struct region_pairer pairer = {0};
    hp_sort(halves->items, halves->count, sizeof *halves->items, by_event_time);
    for (size_t i = 0; i < halves->count; i++) {
        struct hp_region_row region = halves->items[i].region;
        pair(&pairer, &halves->items[i], &region);
        if (region.shape != HP_REGION_NO_END && region.node != HP_NONE)
            *HP_PUSH(own->long_regions) = region;
    }
    halves->count = 0;
    finish_pairing(&pairer, halves);
    for (size_t i = 0; i < halves->count; i++) {
        struct hp_region_row region = halves->items[i].region;
        region.end = HP_MAX(own->rank->row->state_ticks, region.begin);
        if (region.shape == HP_REGION_NO_END)
            *HP_PUSH(own->long_regions) = region;
    }
    free(halves->items);
    free(own->scratch.items);
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_pairing *all = state;
    struct hp_run *run = all->run;
    hp_gather_items(all->ranks, run->ranks.count, sizeof *all->ranks,
                    (struct hp_part[]){HP_ARRAY_PART(struct rank_pairing, long_regions), {0}});
    run->long_regions.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++)
        HP_MOVE_ROWS(run->long_regions, all->ranks[i].long_regions);
    free(all->ranks);
    free(all);
    return 0;
}

const struct hp_analysis hp_long_regions_analysis = {
    .name = "long regions",
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = free,
    .end_rank = end_rank,
    .publish = publish,
};

/* ---- Reading ------------------------------------------------------------------------------- */

/* What the rules of the table's columns cannot check. */
static bool is_valid(const struct hp_rank_trace *rank, const struct hp_region_row *region)
{
    return HP_MAX(region->thread, region->end_thread) < rank->row->threads.count &&
           hp_thread_counts(rank->run, rank->row, region->thread) &&
           hp_thread_counts(rank->run, rank->row, region->end_thread) &&
           region->begin <= region->end &&
           hp_run_node_kind(rank->run, region->node) == HP_FRAME_REGION;
}

void hp_long_regions(const struct hp_rank_trace *rank, struct hp_region_rows *regions)
{
    const struct hp_region_row *rows = rank->run->long_regions.items;
    struct hp_row_range own = HP_ROWS_OF_RANK(rank->run->long_regions, rank->row->rank);
    regions->count = 0;
    for (size_t i = own.first; i < own.first + own.count; i++)
        if (is_valid(rank, &rows[i]))
            *HP_PUSH(*regions) = rows[i];
}

/* Regions in the order of their ends: a thread's, block by block, or the rank's long ones. */
struct region_source {
    struct hp_thread_trace thread; /* without blocks for the long ones */
    size_t next_block;
    struct hp_region_rows regions;
    size_t next;
};

struct region_reader {
    const struct hp_rank_trace *rank;
    struct hp_interval interval;
    struct hp_time_cursor clock;
    struct hp_batch batch;
};

/* Ticks before which the source gives nothing more; HP_NEVER if it is finished. */
static uint64_t next_due(struct region_reader *reader, const struct region_source *source)
{
    if (source->next < source->regions.count) {
        const struct hp_region_row *region = &source->regions.items[source->next];
        return region->shape == HP_REGION_NO_END ? (uint64_t)HP_TIME_LIMIT + 1 : region->end;
    }
    if (source->next_block == source->thread.block_count)
        return HP_NEVER;
    uint64_t begin =
        reader->rank->run->blocks.items[source->thread.blocks[source->next_block]].begin;
    return hp_time_at(&reader->clock, begin) < reader->interval.to_ns ? begin : HP_NEVER;
}

static void read_block(struct region_reader *reader, struct region_source *source)
{
    hp_batch_read(&reader->batch, reader->rank, source->thread.blocks[source->next_block],
                  hp_thread_time_before(reader->rank, &source->thread, source->next_block));
    hp_batch_regions(reader->rank, &reader->batch, &source->regions);
    source->next_block++;
    source->next = 0;
}

static struct hp_region region_of(struct region_reader *reader, const struct hp_region_row *row)
{
    return (struct hp_region){.begin_ns = hp_time_at(&reader->clock, row->begin),
                              .end_ns = hp_time_at(&reader->clock, row->end),
                              .begin_ticks = row->begin,
                              .end_ticks = row->end,
                              .bytes = row->bytes,
                              .node = row->node,
                              .thread = row->thread,
                              .end_thread = row->end_thread,
                              .shape = row->shape,
                              .nested = row->nested};
}

void hp_regions_visit(const struct hp_rank_trace *rank, struct hp_interval interval,
                      void (*visit)(void *context, const struct hp_region *region), void *context)
{
    if (!hp_rank_has_frames(rank->run, rank->row, HP_FRAME_REGION))
        return;
    struct region_reader reader = {
        .rank = rank, .interval = interval, .clock = hp_time_cursor_of(rank->run, rank->row)};
    size_t threads = rank->row->threads.count;
    struct region_source *sources = hp_alloc(threads + 1, sizeof *sources);
    struct hp_min_heap due = {0};
    for (uint32_t i = 0; i < threads; i++) {
        sources[i].thread = hp_thread_trace_of(rank, i);
        sources[i].next_block = hp_thread_seek(rank, &sources[i].thread, interval.from_ns);
    }
    /* Last, so that a long region comes after those inside it that end at the same time. */
    hp_long_regions(rank, &sources[threads].regions);
    for (size_t i = 0; i <= threads; i++) {
        uint64_t ticks = next_due(&reader, &sources[i]);
        if (ticks != HP_NEVER && (i == threads || sources[i].thread.counts))
            hp_min_heap_push(&due, (int64_t)ticks, i);
    }
    while (due.count) {
        size_t index = hp_min_heap_pop(&due).item;
        struct region_source *source = &sources[index];
        if (source->next == source->regions.count) {
            read_block(&reader, source);
        } else {
            struct hp_region region = region_of(&reader, &source->regions.items[source->next++]);
            if (hp_interval_overlaps(interval, region.begin_ns, region.end_ns))
                visit(context, &region);
        }
        uint64_t ticks = next_due(&reader, source);
        if (ticks != HP_NEVER)
            hp_min_heap_push(&due, (int64_t)ticks, index);
        else
            free(source->regions.items);
    }
    free(due.items);
    free(sources);
    hp_batch_deinit(&reader.batch);
}

/* ---- The ranges of --region ---------------------------------------------------------------- */

struct range_search {
    const struct hp_run *run;
    const bool *is_named; /* by function */
    struct hp_tick_ranges *found;
};

static void add_range(void *context, const struct hp_region *region)
{
    struct range_search *search = context;
    if (search->is_named[search->run->nodes.items[region->node].function])
        *HP_PUSH(*search->found) =
            (struct hp_tick_range){.begin = region->begin_ticks, .end = region->end_ticks};
}

static bool find_named(const struct hp_run *run, const char *name, bool without_domain,
                       bool *is_named)
{
    bool any = false;
    for (size_t i = 0; i < run->functions.count; i++) {
        const char *own = hp_run_text(run, run->functions.items[i].name);
        const char *colon = strchr(own, ':');
        is_named[i] = run->functions.items[i].kind == HP_FRAME_REGION &&
                      strcmp(without_domain && colon ? colon + 1 : own, name) == 0;
        any |= is_named[i];
    }
    return any;
}

static void refuse_name(const struct hp_run *run, const char *name, struct hp_error *err)
{
    char *list = hp_strdup("");
    size_t count = 0;
    for (size_t i = 0; i < run->functions.count; i++) {
        if (run->functions.items[i].kind != HP_FRAME_REGION || count++ >= MAX_NAMES_OFFERED)
            continue;
        char *longer = hp_format("%s%s'%.60s'", list, *list ? ", " : "",
                                 hp_run_text(run, run->functions.items[i].name));
        free(list);
        list = longer;
    }
    if (count)
        hp_fail(err, "there is no region '%.200s'; choose among %s%s", name, list,
                count > MAX_NAMES_OFFERED ? " and the others in 'hprof-report regions'" : "");
    else
        hp_fail(err, "there is no region '%.200s'; this run has no NVTX ranges", name);
    free(list);
}

/* GPU work belongs to the region in which it was launched, which may be before the interval. */
static struct hp_interval include_launches(const struct hp_rank_trace *rank,
                                           struct hp_interval interval)
{
    if (interval.from_ns <= 0)
        return interval;
    struct hp_gpu_cursor cursor;
    hp_gpu_cursor_init(&cursor, rank->reader, interval);
    hp_gpu_cursor_add_rank(&cursor, rank->row);
    for (const struct hp_gpu_event *event; (event = hp_gpu_next(&cursor));)
        if (event->is_timed)
            interval.from_ns = HP_MIN(interval.from_ns,
                                      event->row.launched ? event->launched_ns : event->begin_ns);
    hp_gpu_cursor_deinit(&cursor);
    return interval;
}

struct hp_tick_ranges *hp_region_ranges_create(const struct hp_trace *trace, const char *name,
                                               struct hp_interval interval, struct hp_error *err)
{
    const struct hp_run *run = trace->run;
    bool *is_named = hp_alloc(run->functions.count, sizeof *is_named);
    if (!find_named(run, name, false, is_named) && !find_named(run, name, true, is_named)) {
        refuse_name(run, name, err);
        free(is_named);
        return NULL;
    }
    struct hp_tick_ranges *found = hp_alloc(run->ranks.count, sizeof *found);
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, trace);
    for (uint32_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_trace rank;
        struct range_search search = {.run = run, .is_named = is_named, .found = &found[i]};
        hp_rank_trace_init(&rank, &reader, i);
        hp_regions_visit(&rank, include_launches(&rank, interval), add_range, &search);
        hp_tick_ranges_normalise(&found[i]);
        hp_rank_trace_deinit(&rank);
    }
    hp_trace_reader_deinit(&reader);
    free(is_named);
    return found;
}

void hp_region_ranges_destroy(struct hp_tick_ranges *ranges, size_t rank_count)
{
    for (size_t i = 0; ranges && i < rank_count; i++)
        free(ranges[i].items);
    free(ranges);
}
