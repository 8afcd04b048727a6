#include "merge/steps/node_times.h"

#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_COMPACTED = 64
};

/* More than half, so that chance does not pick one of two equal callees. */
static const double MOST = 2.0 / 3;

static int compare_nodes(const void *a, const void *b)
{
    return HP_COMPARE(((const struct hp_node_time *)a)->node,
                      ((const struct hp_node_time *)b)->node);
}

/* Leaves one item for each node, and room for as many again. */
static void compact(struct hp_node_times *times)
{
    hp_sort(times->items, times->count, sizeof *times->items, compare_nodes);
    size_t last = 0;
    for (size_t i = 1; i < times->count; i++) {
        if (times->items[i].node != times->items[last].node) {
            times->items[++last] = times->items[i];
        } else {
            times->items[last].ticks += times->items[i].ticks;
            times->items[last].samples += times->items[i].samples;
        }
    }
    times->count = last + 1;
    times->items = hp_grow(times->items, &times->capacity, 2 * times->count, sizeof *times->items);
}

void hp_node_times_add(struct hp_node_times *times, struct hp_node_time time)
{
    if (times->count && times->items[times->count - 1].node == time.node) {
        times->items[times->count - 1].ticks += time.ticks;
        times->items[times->count - 1].samples += time.samples;
        return;
    }
    if (times->count == times->capacity && times->count >= MIN_COMPACTED)
        compact(times);
    *HP_PUSH(*times) = time;
}

void hp_node_times_add_all(struct hp_node_times *times, const struct hp_node_times *more)
{
    for (size_t i = 0; i < more->count; i++)
        hp_node_times_add(times, more->items[i]);
}

/* ---- The difference ------------------------------------------------------------------------- */

/* A series of functions from the outermost, whatever their lines. Its times include its callees'.
 */
struct call_path {
    uint32_t node, parent; /* the latter is a call path, or HP_NONE */
    double ticks, usual_ticks;
    uint64_t samples;
};

struct difference {
    const struct hp_site_index *index;
    HP_ARRAY(struct call_path) paths;
    struct hp_map numbers; /* from a parent and a function to 1 + the call path */
    HP_ARRAY(uint32_t) stack;
};

static void add_time(struct difference *difference, uint32_t node, double ticks, double usual_ticks,
                     uint64_t samples)
{
    const struct hp_node_row *nodes = difference->index->run->nodes.items;
    for (; node != HP_NONE; node = nodes[node].parent)
        *HP_PUSH(difference->stack) = node;
    for (uint32_t path = HP_NONE; difference->stack.count;) {
        node = difference->stack.items[--difference->stack.count];
        uint64_t *number = hp_map_at(&difference->numbers, hp_key_of(path, nodes[node].function));
        if (!*number) {
            *HP_PUSH(difference->paths) = (struct call_path){.node = node, .parent = path};
            *number = difference->paths.count;
        }
        path = (uint32_t)*number - 1;
        difference->paths.items[path].ticks += ticks;
        difference->paths.items[path].usual_ticks += usual_ticks;
        difference->paths.items[path].samples += samples;
    }
}

/* Labels such as <truncated>, and code without a name, tell the user nothing. */
static bool is_own(const struct hp_run *run, uint32_t node)
{
    const struct hp_function_row *function = &run->functions.items[run->nodes.items[node].function];
    const char *name = hp_run_text(run, function->name);
    return (function->kind == HP_FRAME_CODE || function->kind == HP_FRAME_LABEL) && *name != '<' &&
           !strstr(name, "+0x") && !hp_function_is_system(hp_run_text(run, function->module), name);
}

/* Whether usual steps run the path's function too, but not the caller that it has here. That caller
 * then says better what the others did differently. */
static bool is_shared_helper(const struct difference *difference, const struct call_path *path)
{
    const struct hp_run *run = difference->index->run;
    if (path->parent == HP_NONE || difference->paths.items[path->parent].usual_ticks > 0 ||
        !is_own(run, difference->paths.items[path->parent].node))
        return false;
    for (size_t i = 0; i < difference->paths.count; i++) {
        const struct call_path *other = &difference->paths.items[i];
        if (other->usual_ticks > 0 &&
            run->nodes.items[other->node].function == run->nodes.items[path->node].function)
            return true;
    }
    return false;
}

struct hp_extra_work hp_extra_work_find(const struct hp_site_index *index,
                                        const struct hp_node_times *times,
                                        const struct hp_node_times *usual, double scale,
                                        double extra_ticks)
{
    struct difference difference = {.index = index};
    double sampled = 0;
    for (const struct hp_node_time *time = times->items; time != times->items + times->count;
         time++) {
        add_time(&difference, time->node, (double)time->ticks, 0, time->samples);
        sampled += (double)time->ticks;
    }
    for (size_t i = 0; i < usual->count; i++) {
        add_time(&difference, usual->items[i].node, 0, scale * (double)usual->items[i].ticks, 0);
        sampled -= scale * (double)usual->items[i].ticks;
    }
    const struct call_path *best = NULL;
    for (size_t i = 0; i < difference.paths.count && sampled > extra_ticks / 2; i++) {
        const struct call_path *path = &difference.paths.items[i];
        if (path->ticks - path->usual_ticks >= MOST * sampled &&
            path->samples >= HP_SAMPLES_TO_NAME && is_own(index->run, path->node) &&
            (!best || index->depths[path->node] > index->depths[best->node]))
            best = path;
    }
    while (best && is_shared_helper(&difference, best))
        best = &difference.paths.items[best->parent];
    struct hp_extra_work extra = {.node = HP_NONE};
    if (best)
        extra = (struct hp_extra_work){
            .node = best->node, .share = fmin((best->ticks - best->usual_ticks) / sampled, 1)};
    free(difference.paths.items);
    free(difference.stack.items);
    hp_map_deinit(&difference.numbers);
    return extra;
}
