#include "analysis/profile/listing.h"

#include <stdlib.h>
#include <string.h>

/* By node. The caller frees it. */
static int64_t *total_nodes(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    int64_t *totals = hp_alloc(query->run.nodes.count, sizeof *totals);
    for (size_t n = query->run.nodes.count; n-- > 0;) {
        totals[n] += tree->node_sums[n].self_ns;
        if (hp_node_parent(query, n) != HP_NONE)
            totals[hp_node_parent(query, n)] += totals[n];
    }
    return totals;
}

static bool is_below_itself(const struct hp_query *query, const struct hp_node_row *node)
{
    for (uint32_t up = node->parent; up != HP_NONE; up = hp_node_parent(query, up)) {
        const struct hp_node_row *other = &query->run.nodes.items[up];
        if (other->function == node->function && other->line == node->line &&
            strcmp(hp_query_text(query, other->file), hp_query_text(query, node->file)) == 0)
            return true;
    }
    return false;
}

static int by_place(const void *left, const void *right)
{
    const struct hp_line_time *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : HP_COMPARE(a->line, b->line);
}

static void join_lines(struct hp_line_times *times)
{
    qsort(times->items, times->count, sizeof *times->items, by_place);
    struct hp_line_time *last = times->items;
    for (const struct hp_line_time *next = last + 1; next < times->items + times->count; next++) {
        if (by_place(last, next) != 0) {
            *++last = *next;
            continue;
        }
        last->self_ns += next->self_ns;
        last->total_ns += next->total_ns;
        last->samples += next->samples;
    }
    times->count = (size_t)(last - times->items) + 1;
}

struct hp_line_times hp_line_times_of(const struct hp_call_tree *tree, uint32_t function)
{
    const struct hp_query *query = tree->query;
    struct hp_line_times times = {0};
    int64_t *totals = total_nodes(tree);
    for (size_t n = 0; n < query->run.nodes.count; n++) {
        const struct hp_node_row *node = &query->run.nodes.items[n];
        if (node->function != function || !totals[n])
            continue;
        bool placed = node->line && *hp_query_text(query, node->file);
        *HP_PUSH(times) = (struct hp_line_time){
            .file = placed ? hp_query_text(query, node->file) : "",
            .line = placed ? node->line : 0,
            .self_ns = tree->node_sums[n].self_ns,
            .total_ns = is_below_itself(query, node) ? 0 : totals[n],
            .samples = tree->node_sums[n].samples,
        };
    }
    if (times.count)
        join_lines(&times);
    free(totals);
    return times;
}

enum {
    CONTEXT_LINES = 2 /* around one that lies outside the function's body */
};

struct lister {
    struct hp_listing *listing;
    const struct hp_query *query;
    uint32_t function;
    const char *folders;
    struct hp_line_times times;
};

/* Which lines to list, by number. The caller frees it. */
static bool *choose_lines(const struct hp_source_text *source, uint32_t first,
                          const struct hp_line_time *times, size_t count)
{
    bool *chosen = hp_alloc(source->lines.count + 1, sizeof *chosen);
    uint32_t last = HP_MAX(hp_source_text_end(source, first), first);
    for (size_t line = first; line && line <= HP_MIN(last, source->lines.count); line++)
        chosen[line] = true;
    for (size_t i = 0; i < count; i++) {
        size_t line = times[i].line, end = HP_MIN(line + CONTEXT_LINES, source->lines.count);
        if (line >= first && line <= last)
            continue;
        for (line -= HP_MIN(line - 1, CONTEXT_LINES); line <= end; line++)
            chosen[line] = true;
    }
    return chosen;
}

/* `first` is the line on which the function begins, or 0 if that is in another file. */
static void list_file(struct lister *lister, const char *file, uint32_t first)
{
    const struct hp_line_time *next = lister->times.items;
    size_t count = 0;
    for (size_t i = 0; i < lister->times.count; i++) {
        if (strcmp(lister->times.items[i].file, file) != 0)
            continue;
        if (count == 0)
            next = &lister->times.items[i];
        count++;
    }
    const struct hp_line_time *end = count ? next + count : next;

    struct hp_source_text *source = HP_PUSH(lister->listing->sources);
    hp_source_text_init(source, lister->query, lister->function, file, lister->folders);
    bool *chosen = choose_lines(source, first, next, count);
    const char *path = source->path ? source->path : file;
    for (uint32_t line = 1; line <= source->lines.count; line++) {
        struct hp_listed_line listed = {{.line = line}, source->lines.items[line - 1]};
        if (next != end && next->line == line)
            listed.time = *next++;
        listed.time.file = path;
        if (chosen[line])
            *HP_PUSH(lister->listing->lines) = listed;
    }
    for (; next != end; next++) {
        struct hp_listed_line listed = {.time = *next};
        listed.time.file = path;
        *HP_PUSH(lister->listing->lines) = listed;
    }
    free(chosen);
}

void hp_listing_init(struct hp_listing *listing, const struct hp_call_tree *tree, uint32_t function,
                     const char *folders)
{
    *listing = (struct hp_listing){0};
    struct lister lister = {.listing = listing,
                            .query = tree->query,
                            .function = function,
                            .folders = folders,
                            .times = hp_line_times_of(tree, function)};
    struct hp_definition_row definition = hp_code_definition(&tree->query->run.code, function);
    const char *own = definition.line ? hp_query_text(tree->query, definition.file) : "";
    if (*own)
        list_file(&lister, own, definition.line);
    const struct hp_line_time *times = lister.times.items;
    for (size_t i = 0; i < lister.times.count; i++) {
        bool is_new = !i || strcmp(times[i].file, times[i - 1].file) != 0;
        if (is_new && times[i].line && strcmp(times[i].file, own) != 0)
            list_file(&lister, times[i].file, 0);
    }
    if (lister.times.count && !times[0].line)
        *HP_PUSH(listing->lines) = (struct hp_listed_line){.time = times[0]};
    free(lister.times.items);
}

void hp_listing_deinit(struct hp_listing *listing)
{
    for (size_t i = 0; i < listing->sources.count; i++)
        hp_source_text_deinit(&listing->sources.items[i]);
    free(listing->sources.items);
    free(listing->lines.items);
}

size_t hp_listing_keep_longest(struct hp_listing *listing, size_t max_count)
{
    struct hp_order order = {0};
    for (size_t i = 0; i < listing->lines.count; i++)
        if (listing->lines.items[i].time.total_ns)
            hp_order_add(&order, i, listing->lines.items[i].time.total_ns, 0);
    hp_order_sort(&order);
    bool *chosen = hp_alloc(listing->lines.count, sizeof *chosen);
    for (size_t i = 0; i < HP_MIN(order.count, max_count); i++)
        chosen[order.items[i].index] = true;
    size_t kept = 0;
    for (size_t i = 0; i < listing->lines.count; i++)
        if (chosen[i])
            listing->lines.items[kept++] = listing->lines.items[i];
    listing->lines.count = kept;
    free(chosen);
    free(order.items);
    return order.count;
}
