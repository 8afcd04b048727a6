/* Folded stacks: a line for each call path, with its frames joined by ';' and its own microseconds.
 * They come from the profile, so they also cover what was recorded in profile mode. */
#include "analysis/export/export.h"
#include "analysis/export/stream.h"
#include "analysis/profile/call_tree.h"
#include "analysis/text/clean.h"

#include <stdlib.h>

enum {
    NS_PER_US = 1000
};

struct folder {
    struct hp_export *job;
    struct hp_text_stream out;
    struct hp_call_tree tree;
    char **frames;            /* by function; NULL until it is needed */
    int64_t *ns;              /* by path */
    HP_ARRAY(uint32_t) used;  /* the paths whose `ns` is not 0 */
    HP_ARRAY(uint32_t) stack; /* functions, innermost first */
    int64_t unwritten_ns;     /* what rounding has left over, so that the lines add up */
    size_t lines;
};

/* A number after a space, at the end of a stack, would be read as a column of its own. */
static char *frame_of(const struct hp_call_tree *tree, uint32_t function)
{
    const char *name = hp_call_tree_name(tree, function);
    char *frame = hp_text_clean(name[strspn(name, " ")] ? name : "<unnamed>");
    for (char *at = frame; (at = strchr(at, ';'));)
        *at = ',';
    for (char *space;
         (space = strrchr(frame, ' ')) && !space[1 + strspn(space + 1, "0123456789.")];)
        *space = '_';
    return frame;
}

static void add(struct folder *folder, uint32_t node, int64_t ns)
{
    uint32_t path = node == HP_NONE ? HP_NONE : folder->tree.path_of_node[node];
    if (path == HP_NONE || ns <= 0)
        return;
    if (!folder->ns[path])
        *HP_PUSH(folder->used) = path;
    hp_ns_add(&folder->ns[path], ns);
}

/* `next_work` is the place in the profile's GPU work, which is in the order of ranks. */
static void add_rank(struct folder *folder, const struct hp_rank *rank, size_t *next_work)
{
    const struct hp_activity *activity = &folder->job->profile->activity;
    if (!folder->job->options->gpu_time) {
        for (size_t i = 0; i < rank->cost_count; i++)
            add(folder, rank->costs[i].node, rank->costs[i].self_ns);
        return;
    }
    for (; *next_work < activity->gpu_work.count; ++*next_work) {
        const struct hp_work_row *work = &activity->gpu_work.items[*next_work];
        if (work->rank > rank->rank)
            return;
        if (hp_gpu_kind_is_busy(work->kind))
            add(folder, work->node, work->time.ns);
    }
}

static void write_line(struct folder *folder, const struct hp_rank *rank, uint32_t path, int64_t us)
{
    const struct hp_path *paths = folder->tree.paths.items;
    for (; path != HP_NONE; path = paths[path].parent)
        *HP_PUSH(folder->stack) = paths[path].function;
    if (folder->job->options->by_rank) {
        hp_put(&folder->out, "rank ");
        hp_put_count(&folder->out, (uint64_t)rank->rank);
        hp_put(&folder->out, ";");
    }
    while (folder->stack.count) {
        uint32_t function = folder->stack.items[--folder->stack.count];
        if (!folder->frames[function])
            folder->frames[function] = frame_of(&folder->tree, function);
        hp_put(&folder->out, folder->frames[function]);
        hp_put(&folder->out, folder->stack.count ? ";" : " ");
    }
    hp_put_count(&folder->out, (uint64_t)us);
    hp_put(&folder->out, "\n");
    folder->lines++;
}

static void write_lines(struct folder *folder, const struct hp_rank *rank)
{
    for (size_t i = 0; i < folder->used.count; i++) {
        uint32_t path = folder->used.items[i];
        hp_ns_add(&folder->unwritten_ns, folder->ns[path]);
        folder->ns[path] = 0;
        int64_t us = folder->unwritten_ns / NS_PER_US;
        folder->unwritten_ns %= NS_PER_US;
        if (us)
            write_line(folder, rank, path, us);
    }
    folder->used.count = 0;
}

int hp_export_folded(struct hp_export *job, struct hp_error *err)
{
    const struct hp_profile *profile = job->profile;
    struct folder folder = {.job = job};
    if (hp_text_stream_init(&folder.out, job->destination, err) < 0)
        return -1;
    hp_call_tree_init(&folder.tree, profile);
    folder.frames = hp_alloc(profile->function_count, sizeof *folder.frames);
    folder.ns = hp_alloc(folder.tree.paths.count, sizeof *folder.ns);
    size_t next_work = 0;
    for (size_t i = 0; i < profile->rank_count && !hp_export_failed(job); i++) {
        add_rank(&folder, &profile->ranks[i], &next_work);
        if (job->options->by_rank || i + 1 == profile->rank_count)
            write_lines(&folder, &profile->ranks[i]);
    }
    hp_text_stream_deinit(&folder.out);
    for (size_t i = 0; i < profile->function_count; i++)
        free(folder.frames[i]);
    free(folder.frames);
    free(folder.ns);
    free(folder.used.items);
    free(folder.stack.items);
    hp_call_tree_deinit(&folder.tree);
    if (folder.lines)
        return 0;
    return hp_fail(err, "no %s was recorded for those ranks in that span%s",
                   job->options->gpu_time ? "GPU work" : "time",
                   job->options->gpu_time
                       ? "; leave out --gpu-time"
                       : "; a run in profile mode cannot be cut with --from or --to");
}
