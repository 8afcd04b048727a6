#include "merge/run/run.h"

#include "runtime/base/sort.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct hp_row_range hp_rows_append(void *items, size_t *count, const void *rows, size_t length,
                                   size_t row_size)
{
    struct hp_row_range range = {*count, length};
    if (length)
        memcpy((char *)items + *count * row_size, rows, length * row_size);
    *count += length;
    return range;
}

void hp_run_init(struct hp_run *run)
{
    *run = (struct hp_run){0};
    *HP_PUSH(run->strings.bytes) = '\0';
    *HP_PUSH(run->summary) = (struct hp_summary_row){0};
}

uint32_t hp_run_string(struct hp_run *run, const char *text)
{
    return hp_string_table_add(&run->strings, text);
}

void hp_run_note(struct hp_run *run, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = hp_vformat(format, args);
    va_end(args);
    struct hp_note_row note = {hp_run_string(run, text)};
    *HP_PUSH(run->notes) = note;
    free(text);
}

void hp_run_note_ranks(struct hp_run *run, struct hp_rank_set *ranks, const char *text)
{
    if (ranks->count) {
        char *list = hp_rank_set_format(ranks, 8);
        hp_run_note(run, "Rank%s %s: %s", hp_rank_set_size(ranks) > 1 ? "s" : "", list, text);
        free(list);
    }
    hp_rank_set_deinit(ranks);
}

uint32_t hp_run_find_rank(const struct hp_run *run, int32_t rank)
{
    const struct hp_rank_row *rows = run->ranks.items;
    if (rank >= 0 && (size_t)rank < run->ranks.count && rows[rank].rank == rank)
        return (uint32_t)rank;
    size_t low = HP_PARTITION_POINT(i, 0, run->ranks.count, rows[i].rank < rank);
    return low < run->ranks.count && rows[low].rank == rank ? (uint32_t)low : HP_NONE;
}

uint32_t hp_run_find_pair(const struct hp_run *run, int32_t src, int32_t dst)
{
    const struct hp_pair *rows = run->pairs.items;
    size_t low = HP_PARTITION_POINT(i, 0, run->pairs.count,
                                    rows[i].src < src || (rows[i].src == src && rows[i].dst < dst));
    bool found = low < run->pairs.count && rows[low].src == src && rows[low].dst == dst;
    return found ? (uint32_t)low : HP_NONE;
}

struct hp_map hp_run_object_numbers(const struct hp_run *run, const struct hp_rank_row *rank)
{
    struct hp_map objects = {0};
    for (size_t i = 0; i < rank->object_numbers.count; i++) {
        struct hp_object_number_row row = run->object_numbers.items[rank->object_numbers.first + i];
        *hp_map_at(&objects, row.number) = row.object;
    }
    return objects;
}

int64_t hp_run_time_of(const struct hp_run *run, const struct hp_rank_row *rank, uint64_t ticks)
{
    int64_t monotonic = hp_clock_map_at(hp_run_clock_map(run, rank->breakpoints), (int64_t)ticks);
    return hp_clock_map_at(hp_run_clock_map(run, run->hosts.items[rank->host].breakpoints),
                           monotonic);
}

uint64_t hp_run_ticks_of(const struct hp_run *run, const struct hp_rank_row *rank, int64_t ns)
{
    int64_t monotonic =
        hp_clock_map_inverse(hp_run_clock_map(run, run->hosts.items[rank->host].breakpoints), ns);
    int64_t ticks = hp_clock_map_inverse(hp_run_clock_map(run, rank->breakpoints), monotonic);
    return (uint64_t)HP_MAX(ticks, 0);
}

struct hp_definition_row *hp_code_define(struct hp_code_tables *code, uint32_t function)
{
    while (code->definitions.count <= function)
        *HP_PUSH(code->definitions) = (struct hp_definition_row){0};
    return &code->definitions.items[function];
}
