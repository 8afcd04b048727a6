/* A thread's calls, samples and idle time: from a block's events where the planner chose to decode
 * it, and from its level-of-detail summary elsewhere. */
#include "analysis/viewer/timeline/tile_builder.h"
#include "merge/timeline/summary.h"
#include "runtime/base/sort.h"

enum {
    NS_PER_SECOND = 1000000000,
    MAX_KERNEL_TICK_NS = 10000000, /* no CPU timer fires more often than the kernel ticks */
    MAX_LISTED_OPERATIONS = 16     /* in a call's details; its sums cover all */
};

struct renderer {
    struct hp_tile_builder *builder;
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    const struct hp_timeline_thread *thread;
    struct hp_time_cursor clock;
    int64_t sample_period;
    int64_t sample_from; /* the earliest time at which the next sample's span may begin */
    int64_t idle_from;   /* the same for time off the CPU */
};

/* Decodes the thread's n-th block into `next_batch`, unless it is there. False if it is damaged. */
static bool read_ahead(struct renderer *renderer, size_t n)
{
    struct hp_tile_builder *builder = renderer->builder;
    uint64_t number = renderer->thread->trace.blocks[n];
    if (!builder->has_next_batch || builder->next_batch.number != number)
        hp_batch_read(&builder->next_batch, &builder->timeline->ranks[renderer->thread->rank],
                      number, 0);
    builder->has_next_batch = true;
    return !builder->next_batch.damaged;
}

/* The same into `batch`. */
static bool read_block(struct renderer *renderer, size_t n)
{
    struct hp_tile_builder *builder = renderer->builder;
    if (!read_ahead(renderer, n))
        return false;
    struct hp_batch spare = builder->batch;
    builder->batch = builder->next_batch;
    builder->next_batch = spare;
    builder->has_next_batch = false;
    return true;
}

/* ---- A call's details: its operations and their arguments ----------------------------------- */

struct operation {
    const struct hp_signature *signature;
    uint32_t object; /* a row of the run's, or HP_NONE */
};

struct call_details {
    struct operation listed[MAX_LISTED_OPERATIONS];
    uint64_t count, sent, received;
    uint64_t hash; /* of all that is shown */
};

static void add_operation(struct call_details *call, const struct hp_batch *batch, size_t event)
{
    const struct hp_signature *signature = hp_batch_signature(batch, event);
    uint32_t object = hp_batch_resolved(batch, event)->object;
    if (signature->op == HP_OP_NONE && !signature->object && !signature->sent &&
        !signature->received)
        return;
    if (call->count < MAX_LISTED_OPERATIONS)
        call->listed[call->count] = (struct operation){.signature = signature, .object = object};
    call->count++;
    call->sent += signature->sent;
    call->received += signature->received;
    struct hp_signature shown = *signature;
    shown.path = 0;
    shown.object = object;
    if (shown.op != HP_OP_POLL)
        shown.request = 0;
    call->hash = hp_hash_mix(call->hash, hp_hash_bytes(&shown, sizeof shown));
}

/* Adds the call's further operations from `event` on. True if they last until the batch's end. */
static bool add_further_operations(struct call_details *call, const struct hp_batch *batch,
                                   size_t event)
{
    for (; event < batch->count; event++) {
        if (hp_batch_resolved(batch, event)->kind != HP_EVENT_MORE)
            return false;
        add_operation(call, batch, event);
    }
    return true;
}

static void write_operation(struct hp_json *json, const struct hp_run *run,
                            struct operation operation)
{
    static const char *const names[] = {
        [HP_OP_SEND] = "send",
        [HP_OP_RECV_POST] = "post a receive",
        [HP_OP_RECV] = "receive",
        [HP_OP_COLLECTIVE] = "collective",
        [HP_OP_DONE] = "complete a request",
        [HP_OP_CANCELLED] = "cancel a request",
        [HP_OP_ABANDONED] = "abandon a request",
        [HP_OP_PROBE] = "probe",
        [HP_OP_POLL] = "poll in vain",
        [HP_OP_ONE_SIDED] = "one-sided transfer",
        [HP_OP_FILE] = "file access",
    };
    const struct hp_signature *signature = operation.signature;
    enum hp_op op = signature->op;
    hp_json_object(json, NULL);
    hp_json_text(json, "op", op < HP_COUNT_OF(names) ? names[op] : NULL);
    if (signature->peer >= 0)
        hp_json_integer(json, op == HP_OP_COLLECTIVE ? "root" : "peer", signature->peer);
    else if (signature->peer != HP_PEER_NONE)
        hp_json_text(json, "peer", signature->peer == HP_PEER_ANY ? "any rank" : "another job");
    if (op == HP_OP_SEND || op == HP_OP_RECV_POST || op == HP_OP_RECV || op == HP_OP_PROBE) {
        if (signature->tag == HP_TAG_ANY)
            hp_json_text(json, "tag", "any");
        else
            hp_json_integer(json, "tag", signature->tag);
    }
    if (op == HP_OP_POLL)
        hp_json_integer(json, "calls", signature->request);
    if (signature->sent || op == HP_OP_SEND)
        hp_json_integer(json, "sent", (int64_t)signature->sent);
    if (signature->received || op == HP_OP_RECV)
        hp_json_integer(json, "received", (int64_t)signature->received);
    if (operation.object != HP_NONE) {
        const struct hp_run_object_row *object = &run->objects.items[operation.object];
        const char *name = hp_run_text(run, object->name);
        hp_json_text(json, "object", *name ? name : hp_run_text(run, object->creator));
        hp_json_integer(json, "size", object->size);
    }
    hp_json_end_object(json);
}

/* The call is an event of the builder's batch, which is the thread's n-th block. Its operations may
 * continue in the next. */
static uint32_t describe_call(struct renderer *renderer, size_t n, size_t event)
{
    struct hp_tile_builder *builder = renderer->builder;
    struct call_details call = {.hash = HP_NONE};
    add_operation(&call, &builder->batch, event);
    if (add_further_operations(&call, &builder->batch, event + 1) &&
        n + 1 < renderer->thread->trace.block_count && read_ahead(renderer, n + 1))
        add_further_operations(&call, &builder->next_batch, 0);
    if (!call.count)
        return 0;
    uint32_t known = hp_tile_find_details(builder, call.hash);
    if (known != HP_NONE)
        return known;
    struct hp_json json;
    hp_tile_begin_details(&json);
    hp_json_array(&json, "operations");
    for (size_t i = 0; i < HP_MIN(call.count, MAX_LISTED_OPERATIONS); i++)
        write_operation(&json, renderer->run, call.listed[i]);
    hp_json_end_array(&json);
    if (call.count > 1) {
        hp_json_integer(&json, "operation_count", (int64_t)call.count);
        hp_json_integer(&json, "bytes_sent", (int64_t)call.sent);
        hp_json_integer(&json, "bytes_received", (int64_t)call.received);
    }
    return hp_tile_end_details(builder, call.hash, &json);
}

/* ---- From a block's events ------------------------------------------------------------------ */

static int64_t sample_period_of(const struct hp_rank_row *rank)
{
    return NS_PER_SECOND / HP_MAX(rank->sample_rate, 1);
}

static inline void add_event(struct renderer *renderer, enum hp_layer layer, int64_t begin,
                             int64_t end, uint32_t node, uint32_t details)
{
    if (hp_tile_overlaps(renderer->builder, begin, end))
        hp_aggregator_add_event(&renderer->builder->layers[layer], begin, end, node, details);
}

/* A sample stands for the CPU time before it, back to the last sample or long call. */
static void add_sample(struct renderer *renderer, int64_t at, int64_t weight, uint32_t node)
{
    int64_t begin = HP_MIN(HP_MAX(at - weight, renderer->sample_from), at);
    if (begin - renderer->sample_from < weight / 4) /* timers jitter */
        begin = HP_MIN(renderer->sample_from, begin);
    add_event(renderer, HP_LAYER_SAMPLES, begin, at, node, 0);
    renderer->sample_from = at;
}

/* `previous` is the time at which the event before it ended. */
static void add_other_than_call(struct renderer *renderer,
                                const struct hp_resolved_signature *signature, int64_t previous,
                                int64_t at, int64_t length)
{
    if (signature->kind == HP_EVENT_SAMPLE) {
        add_sample(renderer, at, length, signature->node);
    } else if (signature->kind == HP_EVENT_OFF_CPU) {
        int64_t begin = HP_MIN(HP_MAX(at - length, renderer->idle_from), at);
        add_event(renderer, HP_LAYER_OFF_CPU, begin, at, HP_NODE_OFF_CPU, 0);
        renderer->idle_from = at;
    } else if (signature->kind == HP_EVENT_RESUME || signature->kind == HP_EVENT_PAUSED) {
        add_event(renderer, HP_LAYER_UNRECORDED, previous, at, HP_NONE, 0);
        renderer->sample_from = renderer->idle_from = at;
    }
}

/* Calls get their places in the batch as their details. */
static void render_batch(struct renderer *renderer, const struct hp_batch *batch)
{
    int64_t previous = hp_time_at(&renderer->clock, batch->block->begin);
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct hp_resolved_signature *signature = hp_batch_resolved(batch, i);
        int64_t at = hp_time_at(&renderer->clock, batch->begins[i]), end = at;
        if (signature->kind == HP_EVENT_CALL) {
            end = HP_MAX(hp_time_at(&renderer->clock, batch->ends[i]), at);
            add_event(renderer, HP_LAYER_SPANS, at, end, signature->node, i);
            renderer->idle_from = end;
            if (end - at > renderer->sample_period / 4)
                renderer->sample_from = end;
        } else {
            int64_t length = batch->events[i].length;
            while (hp_batch_continues_off_cpu(batch, i))
                length += batch->events[++i].length;
            add_other_than_call(renderer, signature, previous, at, length);
        }
        previous = end;
    }
}

static void render_block(struct renderer *renderer, size_t n)
{
    struct hp_tile_builder *builder = renderer->builder;
    if (!read_block(renderer, n)) {
        const struct hp_block_row *row =
            &renderer->run->blocks.items[renderer->thread->trace.blocks[n]];
        int64_t begin = hp_time_at(&renderer->clock, row->begin);
        add_event(renderer, HP_LAYER_UNRECORDED, begin, hp_time_at(&renderer->clock, row->end),
                  HP_NONE, 0);
        builder->damaged = true;
        return;
    }
    struct hp_pixel_aggregator *calls = &builder->layers[HP_LAYER_SPANS];
    size_t first = calls->spans.count;
    render_batch(renderer, &builder->batch);
    /* Only the calls that kept a span of their own need a description. */
    for (size_t i = first; i < calls->spans.count; i++) {
        uint32_t *details = &calls->spans.items[i].details;
        if (*details != HP_NONE)
            *details = describe_call(renderer, n, *details);
    }
}

/* A call that had not returned when the rank was last recorded is in no block. */
static void render_unfinished_call(struct renderer *renderer)
{
    static const char key[] = "unfinished";
    const struct hp_run *run = renderer->run;
    const struct hp_rank_row *rank = renderer->rank;
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *call = &run->open_calls.items[rank->open_calls.first + i];
        if (call->thread != renderer->thread->trace.number ||
            !hp_frame_is_call(hp_run_node_kind(run, call->node)))
            continue;
        uint64_t hash = hp_hash_bytes(key, sizeof key);
        uint32_t details = hp_tile_find_details(renderer->builder, hash);
        if (details == HP_NONE) {
            struct hp_json json;
            hp_tile_begin_details(&json);
            hp_json_boolean(&json, key, true);
            details = hp_tile_end_details(renderer->builder, hash, &json);
        }
        int64_t begin = hp_run_time_of(run, rank, call->begin);
        int64_t end = HP_MAX(hp_run_time_of(run, rank, rank->state_ticks), begin);
        add_event(renderer, HP_LAYER_SPANS, begin, end, call->node, details);
        return;
    }
}

/* ---- From a block's summary ----------------------------------------------------------------- */

/* A bin names a path by 1 + its number in the rank, and none by 0. */
static inline uint32_t node_of_bin_path(const struct renderer *renderer, uint32_t path)
{
    struct hp_row_range paths = renderer->rank->paths;
    if (!path || path > paths.count)
        return HP_NONE;
    return renderer->run->paths.items[paths.first + path - 1].node;
}

static void add_share(struct renderer *renderer, enum hp_layer layer, int64_t begin, int64_t end,
                      uint32_t node, uint8_t share)
{
    if (share && hp_tile_overlaps(renderer->builder, begin, end))
        hp_aggregator_add_summary(&renderer->builder->layers[layer], begin, end, node,
                                  (double)share / HP_BLOCK_SUMMARY_FULL * (double)(end - begin));
}

static void render_summary(struct renderer *renderer, size_t n)
{
    uint64_t number = renderer->thread->trace.blocks[n];
    const struct hp_block_row *row = &renderer->run->blocks.items[number];
    const struct hp_block_summary_bin *bin = renderer->run->block_summary_bins.items +
                                             renderer->builder->timeline->summary_starts[number];
    uint64_t width = hp_block_summary_bin_width(row);
    int64_t end = hp_time_at(&renderer->clock, row->begin);
    for (uint32_t i = 0; i < hp_block_summary_bins(row); i++, bin++) {
        int64_t begin = end;
        uint64_t end_ticks = HP_MIN(row->begin + (i + 1) * width, row->end);
        end = HP_MAX(hp_time_at(&renderer->clock, end_ticks), begin);
        add_share(renderer, HP_LAYER_SPANS, begin, end, node_of_bin_path(renderer, bin->call),
                  bin->in_calls);
        add_share(renderer, HP_LAYER_OFF_CPU, begin, end, HP_NODE_OFF_CPU, bin->off_cpu);
        add_share(renderer, HP_LAYER_UNRECORDED, begin, end, HP_NONE, bin->unrecorded);
        if (!bin->sample)
            continue;
        int64_t since = HP_MIN(begin, HP_MAX(end - renderer->sample_period, renderer->sample_from));
        add_share(renderer, HP_LAYER_SAMPLES, since, end, node_of_bin_path(renderer, bin->sample),
                  HP_BLOCK_SUMMARY_FULL);
        renderer->sample_from = end;
    }
    renderer->idle_from = end;
}

/* ---- Choosing the blocks -------------------------------------------------------------------- */

int64_t hp_block_bin_ns(const struct hp_timeline *timeline, const struct hp_timeline_thread *thread,
                        size_t n)
{
    const struct hp_run *run = timeline->run;
    const struct hp_block_row *row = &run->blocks.items[thread->trace.blocks[n]];
    uint64_t gap_begin =
        n ? run->blocks.items[thread->trace.blocks[n - 1]].end : thread->trace.begin;
    gap_begin = HP_MIN(gap_begin, row->begin);
    double ns_per_tick =
        hp_clock_map_slope(hp_run_clock_map(run, run->ranks.items[thread->rank].breakpoints),
                           (int64_t)gap_begin, (int64_t)row->end);
    uint64_t ticks = HP_MAX(hp_block_summary_bin_width(row), row->begin - gap_begin);
    return hp_time_round((double)ticks * ns_per_tick);
}

/* How many of the thread's blocks end at or before `ticks`. */
static size_t count_blocks_until(const struct hp_run *run, const struct hp_thread_trace *trace,
                                 uint64_t ticks)
{
    return HP_PARTITION_POINT(i, 0, trace->block_count,
                              run->blocks.items[trace->blocks[i]].end <= ticks);
}

static bool has_samples_or_idle_time(const struct hp_timeline *timeline, uint64_t block)
{
    const struct hp_block_summary_bin *bins = timeline->run->block_summary_bins.items;
    for (uint64_t i = timeline->summary_starts[block]; i < timeline->summary_starts[block + 1]; i++)
        if (bins[i].sample || bins[i].off_cpu)
            return true;
    return false;
}

struct hp_row_range hp_tile_blocks(const struct hp_tile_builder *builder,
                                   const struct hp_timeline_thread *thread)
{
    const struct hp_run *run = builder->timeline->run;
    const struct hp_rank_row *rank = &run->ranks.items[thread->rank];
    const struct hp_thread_trace *trace = &thread->trace;
    size_t first = count_blocks_until(run, trace, hp_run_ticks_of(run, rank, builder->from - 1));
    size_t last = count_blocks_until(run, trace, hp_run_ticks_of(run, rank, builder->to));
    /* The next sample's span reaches back into the tile, and it may lie in the next block. */
    int64_t next_sample_by = builder->to + HP_MAX(sample_period_of(rank), MAX_KERNEL_TICK_NS);
    if (last + 1 < trace->block_count &&
        run->blocks.items[trace->blocks[last]].end < hp_run_ticks_of(run, rank, next_sample_by) &&
        has_samples_or_idle_time(builder->timeline, trace->blocks[last + 1]))
        last++;
    size_t end = HP_MIN(last + 1, trace->block_count);
    return (struct hp_row_range){.first = first, .count = end > first ? end - first : 0};
}

void hp_render_thread(struct hp_tile_builder *builder, uint32_t thread)
{
    const struct hp_timeline *timeline = builder->timeline;
    const struct hp_timeline_thread *shown = &timeline->threads[thread];
    const struct hp_rank_row *rank = &timeline->run->ranks.items[shown->rank];
    struct renderer renderer = {.builder = builder,
                                .run = timeline->run,
                                .rank = rank,
                                .thread = shown,
                                .clock = hp_time_cursor_of(timeline->run, rank),
                                .sample_period = sample_period_of(rank),
                                .sample_from = shown->begin,
                                .idle_from = shown->begin};
    struct hp_row_range blocks = hp_tile_blocks(builder, shown);
    for (size_t n = blocks.first; n < blocks.first + blocks.count; n++) {
        if (hp_block_bin_ns(timeline, shown, n) >= builder->min_decoded_bin_ns)
            render_block(&renderer, n);
        else
            render_summary(&renderer, n);
    }
    render_unfinished_call(&renderer);
}
