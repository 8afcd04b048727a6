#include "merge/gpu/regions.h"

#include "merge/gpu/stream.h"
#include "merge/gpu/trail.h"
#include "merge/profile/costs.h"

#include <stdlib.h>
#include <string.h>

enum {
    NAMES_OFFERED = 8
};

struct thread {
    struct hp_trail trail;
    const struct hp_step *due; /* NULL until the thread's first turn */
    uint64_t recorded_since;
};

/* Open regions with one key form a stack. Unused entries form another. */
struct open_region {
    struct hp_region region;
    uint64_t below; /* an entry plus 1, or 0 */
    bool used;
};

struct walk {
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    hp_region_visit *visit;
    void *context;
    HP_ARRAY(struct open_region) open;
    struct hp_map tops;
    uint64_t unused;
};

bool hp_rank_has_frames(const struct hp_run *run, const struct hp_rank_row *rank,
                        enum hp_frame_kind kind)
{
    for (uint32_t i = 0; i < rank->paths.count; i++)
        if (hp_run_node_of(run, rank, i, kind) != HP_NONE)
            return true;
    return false;
}

static void begin_region(struct walk *walk, uint64_t key, struct hp_region region)
{
    if (!walk->unused) {
        *HP_PUSH(walk->open) = (struct open_region){0};
        walk->unused = walk->open.count;
    }
    uint64_t entry = walk->unused, *top = hp_map_at(&walk->tops, key);
    walk->unused = walk->open.items[entry - 1].below;
    walk->open.items[entry - 1] = (struct open_region){region, *top, true};
    *top = entry;
}

static void end_region(struct walk *walk, uint64_t key, struct hp_region region)
{
    uint64_t *top = walk->open.items ? hp_map_find(&walk->tops, key) : NULL;
    if (top) {
        uint64_t entry = *top, end = region.end;
        struct open_region *open = &walk->open.items[entry - 1];
        open->region.end_thread = region.end_thread;
        region = open->region;
        region.end = HP_MAX(end, region.begin);
        *top = open->below;
        if (!open->below)
            hp_map_remove(&walk->tops, key);
        *open = (struct open_region){.below = walk->unused};
        walk->unused = entry;
    }
    if (region.node != HP_NONE)
        walk->visit(walk->context, &region);
}

static void take(struct walk *walk, const struct thread *thread)
{
    const struct hp_signature *signature = thread->due->signature;
    struct hp_region region = {
        .begin = thread->due->begin,
        .end = thread->due->begin,
        .bytes = signature->sent,
        .node = hp_run_node_of(walk->run, walk->rank, signature->path, HP_FRAME_REGION),
        .thread = thread->trail.thread,
        .end_thread = thread->trail.thread,
        .nested = !signature->request};
    uint64_t key = signature->request ? hp_key_of(HP_NONE, signature->request)
                                      : hp_key_of(thread->trail.thread, region.node);
    if (signature->kind == HP_EVENT_REGION_END) {
        region.begin = HP_MIN(thread->recorded_since, region.end);
        region.shape = HP_REGION_NO_BEGINNING;
        end_region(walk, key, region);
    } else if (region.node != HP_NONE && signature->kind == HP_EVENT_REGION_BEGIN) {
        begin_region(walk, key, region);
    } else if (region.node != HP_NONE) {
        region.shape = HP_REGION_MARK;
        walk->visit(walk->context, &region);
    }
}

static bool advance(struct thread *thread)
{
    while ((thread->due = hp_trail_next(&thread->trail)) && thread->due->kind != HP_STEP_REGION)
        if (thread->due->kind == HP_STEP_UNRECORDED)
            thread->recorded_since = thread->due->end;
    return thread->due != NULL;
}

static void end_the_rest(struct walk *walk)
{
    for (size_t i = 0; i < walk->open.count; i++) {
        struct hp_region *region = &walk->open.items[i].region;
        region->end = HP_MAX(walk->rank->state_ticks, region->begin);
        region->shape = HP_REGION_NO_END;
        if (walk->open.items[i].used)
            walk->visit(walk->context, region);
    }
    free(walk->open.items);
    hp_map_deinit(&walk->tops);
}

/* Threads take turns in time order, since a range may end on another thread than it began on. */
void hp_regions_walk(struct hp_block_reader *reader, const struct hp_rank_row *rank,
                     hp_region_visit *visit, void *context)
{
    const struct hp_run *run = reader->run;
    if (!hp_rank_has_frames(run, rank, HP_FRAME_REGION))
        return;
    struct walk walk = {.run = run, .rank = rank, .visit = visit, .context = context};
    struct hp_block_order order;
    hp_block_order_init(&order, run, rank);
    struct thread *threads = hp_alloc(rank->threads.count, sizeof *threads);
    struct hp_min_heap turns = {0};
    for (uint32_t i = 0; i < rank->threads.count; i++) {
        if (!hp_process_counts(rank, run->threads.items[rank->threads.first + i].process))
            continue;
        hp_trail_init(&threads[i].trail, reader, rank, &order, i);
        threads[i].recorded_since = threads[i].trail.time;
        hp_min_heap_push(&turns, threads[i].trail.time, i);
    }
    while (turns.count) {
        size_t i = hp_min_heap_pop(&turns).item;
        if (threads[i].due)
            take(&walk, &threads[i]);
        if (advance(&threads[i]))
            hp_min_heap_push(&turns, threads[i].due->begin, i);
        else
            hp_trail_deinit(&threads[i].trail);
    }
    end_the_rest(&walk);
    free(turns.items);
    free(threads);
    hp_block_order_deinit(&order);
}

struct search {
    const struct hp_run *run;
    const bool *named; /* by function */
    struct hp_tick_ranges *found;
};

static void collect(void *context, const struct hp_region *region)
{
    struct search *search = context;
    if (search->named[search->run->nodes.items[region->node].function])
        *HP_PUSH(*search->found) = (struct hp_tick_range){region->begin, region->end, 0};
}

static bool choose_functions(const struct hp_run *run, const char *name, bool in_domain,
                             bool *named)
{
    bool any = false;
    for (size_t i = 0; i < run->functions.count; i++) {
        const char *own = hp_run_text(run, run->functions.items[i].name);
        const char *colon = strchr(own, ':');
        named[i] = run->functions.items[i].kind == HP_FRAME_REGION &&
                   strcmp(in_domain && colon ? colon + 1 : own, name) == 0;
        any |= named[i];
    }
    return any;
}

static void refuse(const struct hp_run *run, const char *name, struct hp_error *err)
{
    char *list = hp_strdup("");
    size_t count = 0;
    for (size_t i = 0; i < run->functions.count; i++) {
        if (run->functions.items[i].kind != HP_FRAME_REGION || count++ >= NAMES_OFFERED)
            continue;
        char *longer = hp_format("%s%s'%.60s'", list, *list ? ", " : "",
                                 hp_run_text(run, run->functions.items[i].name));
        free(list);
        list = longer;
    }
    if (count)
        hp_fail(err, "there is no region '%.200s'; choose among %s%s", name, list,
                count > NAMES_OFFERED ? " and the others in 'hprof-report regions'" : "");
    else
        hp_fail(err, "there is no region '%.200s'; this run has no NVTX ranges", name);
    free(list);
}

struct hp_tick_ranges *hp_regions_find(const struct hp_run *run, struct hp_block_source source,
                                       const char *name, struct hp_error *err)
{
    bool *named = hp_alloc(run->functions.count, sizeof *named);
    if (!choose_functions(run, name, false, named) && !choose_functions(run, name, true, named)) {
        refuse(run, name, err);
        free(named);
        return NULL;
    }
    struct hp_tick_ranges *found = hp_alloc(run->ranks.count, sizeof *found);
    struct hp_block_reader reader;
    hp_block_reader_init(&reader, run, source);
    for (size_t i = 0; i < run->ranks.count; i++) {
        hp_regions_walk(&reader, &run->ranks.items[i], collect,
                        &(struct search){run, named, &found[i]});
        hp_tick_ranges_normalise(&found[i]);
    }
    hp_block_reader_deinit(&reader);
    free(named);
    return found;
}

void hp_regions_destroy(struct hp_tick_ranges *stretches, size_t ranks)
{
    for (size_t i = 0; stretches && i < ranks; i++)
        free(stretches[i].items);
    free(stretches);
}
