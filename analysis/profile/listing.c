#include "analysis/profile/listing.h"

#include <stdlib.h>
#include <string.h>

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
    const struct hp_line_time *next = lister->times.items, *end;
    size_t count = 0;
    for (size_t i = 0; i < lister->times.count; i++)
        if (strcmp(lister->times.items[i].file, file) == 0 && !count++)
            next = &lister->times.items[i];
    end = count ? next + count : next;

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
    struct lister lister = {listing, tree->query, function, folders,
                            hp_line_times_of(tree, function)};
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

size_t hp_listing_keep_longest(struct hp_listing *listing, size_t most)
{
    struct hp_order order = {0};
    for (size_t i = 0; i < listing->lines.count; i++)
        if (listing->lines.items[i].time.total_ns)
            hp_order_add(&order, i, listing->lines.items[i].time.total_ns, 0);
    hp_order_sort(&order);
    bool *chosen = hp_alloc(listing->lines.count, sizeof *chosen);
    for (size_t i = 0; i < HP_MIN(order.count, most); i++)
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
