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

struct folded_writer {
    struct hp_export *export;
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

static void add_time(struct folded_writer *writer, uint32_t node, int64_t ns)
{
    uint32_t path = node == HP_NONE ? HP_NONE : writer->tree.path_of_node[node];
    if (path == HP_NONE || ns <= 0)
        return;
    if (!writer->ns[path])
        *HP_PUSH(writer->used) = path;
    hp_ns_add(&writer->ns[path], ns);
}

/* `next_work` is the place in the run's GPU work, which is in the order of ranks. */
static void add_rank(struct folded_writer *writer, const struct hp_rank_row *rank,
                     size_t *next_work)
{
    const struct hp_query *query = writer->tree.query;
    const struct hp_activity *activity = &query->run.activity;
    if (!writer->export->options->gpu_time) {
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            add_time(writer, spent->node, spent->self_ns);
        return;
    }
    for (; *next_work < activity->gpu_work.count; ++*next_work) {
        const struct hp_work_row *work = &activity->gpu_work.items[*next_work];
        if (work->rank > rank->rank)
            return;
        if (hp_gpu_kind_is_busy(work->kind))
            add_time(writer, work->node, work->time.ns);
    }
}

static void write_line(struct folded_writer *writer, const struct hp_rank_row *rank, uint32_t path,
                       int64_t us)
{
    const struct hp_path *paths = writer->tree.paths.items;
    for (; path != HP_NONE; path = paths[path].parent)
        *HP_PUSH(writer->stack) = paths[path].function;
    if (writer->export->options->by_rank) {
        hp_put(&writer->out, "rank ");
        hp_put_count(&writer->out, (uint64_t)rank->rank);
        hp_put(&writer->out, ";");
    }
    while (writer->stack.count) {
        uint32_t function = writer->stack.items[--writer->stack.count];
        if (!writer->frames[function])
            writer->frames[function] = frame_of(&writer->tree, function);
        hp_put(&writer->out, writer->frames[function]);
        hp_put(&writer->out, writer->stack.count ? ";" : " ");
    }
    hp_put_count(&writer->out, (uint64_t)us);
    hp_put(&writer->out, "\n");
    writer->lines++;
}

static void write_lines(struct folded_writer *writer, const struct hp_rank_row *rank)
{
    for (size_t i = 0; i < writer->used.count; i++) {
        uint32_t path = writer->used.items[i];
        hp_ns_add(&writer->unwritten_ns, writer->ns[path]);
        writer->ns[path] = 0;
        int64_t us = writer->unwritten_ns / NS_PER_US;
        writer->unwritten_ns %= NS_PER_US;
        if (us)
            write_line(writer, rank, path, us);
    }
    writer->used.count = 0;
}

int hp_export_folded(struct hp_export *export, struct hp_error *err)
{
    const struct hp_query *query = export->query;
    struct folded_writer writer = {.export = export};
    if (hp_text_stream_init(&writer.out, export->destination, err) < 0)
        return -1;
    hp_call_tree_init(&writer.tree, query);
    writer.frames = hp_alloc(query->run.functions.count, sizeof *writer.frames);
    writer.ns = hp_alloc(writer.tree.paths.count, sizeof *writer.ns);
    size_t next_work = 0;
    for (size_t i = 0; i < query->run.ranks.count && !hp_export_failed(export); i++) {
        add_rank(&writer, &query->run.ranks.items[i], &next_work);
        if (export->options->by_rank || i + 1 == query->run.ranks.count)
            write_lines(&writer, &query->run.ranks.items[i]);
    }
    hp_text_stream_deinit(&writer.out);
    for (size_t i = 0; i < query->run.functions.count; i++)
        free(writer.frames[i]);
    free(writer.frames);
    free(writer.ns);
    free(writer.used.items);
    free(writer.stack.items);
    hp_call_tree_deinit(&writer.tree);
    if (writer.lines)
        return 0;
    return hp_fail(err, "no %s was recorded for those ranks in that span%s",
                   export->options->gpu_time ? "GPU work" : "time",
                   export->options->gpu_time
                       ? "; leave out --gpu-time"
                       : "; a run in profile mode cannot be cut with --from or --to");
}
