#include "analysis/profile/gprof_entries.h"
#include "analysis/profile/gprof_fields.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_COLUMNS = 3,
    NUMBER_WIDTH = 6
};

struct item {
    char *name;
    const struct hp_gprof_entry *entry;
};

/* By name, with cycles last. */
static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    bool a_cycle = a->entry->function == HP_NONE, b_cycle = b->entry->function == HP_NONE;
    int order = a_cycle || b_cycle ? a_cycle - b_cycle : strcmp(a->name, b->name);
    return order ? order : HP_COMPARE(a->entry->number, b->entry->number);
}

/* Names are whole, for searching, so long ones leave room for fewer columns. */
static void print_items(const struct item *items, size_t count, size_t widest, FILE *out)
{
    size_t columns = HP_MIN(MAX_COLUMNS, HP_MAX(HP_PAGE_WIDTH / (NUMBER_WIDTH + widest + 3), 1));
    size_t rows = (count + columns - 1) / columns;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = row; i < count; i += rows) {
            fprintf(out, "%*s %s", NUMBER_WIDTH,
                    hp_phrase_format("[%zu]", items[i].entry->number).text, items[i].name);
            if (i + rows < count)
                fprintf(out, "%*s", (int)(widest + 2 - hp_text_width(items[i].name)), "");
        }
        fputc('\n', out);
    }
}

void hp_gprof_print_index(const struct hp_gprof_entries *entries, FILE *out)
{
    struct item *items = hp_alloc(entries->count, sizeof *items);
    size_t count = 0, widest = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const struct hp_gprof_entry *entry = &entries->items[i];
        if (!entry->printed)
            continue;
        char *name = entry->function == HP_NONE
                         ? hp_format("<cycle %u>", entry->cycle)
                         : hp_gprof_name(entries->graph.tree, entry->function, false, 0);
        widest = HP_MAX(widest, hp_text_width(name));
        items[count++] = (struct item){name, entry};
    }
    qsort(items, count, sizeof *items, compare_items);
    fputs("Index by function name\n\n", out);
    print_items(items, count, widest, out);
    for (size_t i = 0; i < count; i++)
        free(items[i].name);
    free(items);
}
