/* What the GPU views share, and the parts of them that other views print. */
#ifndef HP_ANALYSIS_GPU_COMMON_H
#define HP_ANALYSIS_GPU_COMMON_H

#include "analysis/gpu/work.h"
#include "analysis/profile/distribution.h"
#include "analysis/profile/view.h"

#include <math.h>

/* clang-format off */
/* The first columns of a view whose row is a name. Text has the short times in microseconds. */
#define HP_TALLY_COLUMNS                                                                           \
    {.name = "name", .type = HP_TEXT},                                                             \
    {.name = "calls", .type = HP_INTEGER},                                                         \
    {.name = "total_s", .type = HP_SECONDS},                                                       \
    {.name = "mean_s", .type = HP_SECONDS, .data_only = true},                                     \
    {.name = "min_s", .type = HP_SECONDS, .data_only = true},                                      \
    {.name = "max_s", .type = HP_SECONDS, .data_only = true},                                      \
    {.name = "mean_us", .type = HP_REAL}

#define HP_TALLY_CELLS(name, time)                                                                 \
    {.text = (name)}, {.integer = (int64_t)(time)->count}, {.integer = hp_tally_total(time)},      \
    {.integer = hp_tally_mean(time)}, {.integer = hp_tally_min(time)},                             \
    {.integer = hp_tally_max(time)}, {.real = hp_microseconds(hp_tally_mean(time))}
/* clang-format on */

static inline double hp_microseconds(int64_t ns)
{
    return ns == HP_UNKNOWN ? NAN : (double)ns / 1e3;
}

/* Notes that no `things` were recorded if the table is empty, and else what its rows miss. */
void hp_gpu_note(const struct hp_study *study, const char *things, struct hp_table *table);

/* A kernel's or a copy's time over the ranks. */
struct hp_gpu_spread {
    uint32_t function;
    struct hp_spread time;
};

/* Over the ranks whose GPU work was recorded whole, by descending excess and then time. The caller
 * deinitialises each spread, and frees the array. */
struct hp_gpu_spread *hp_gpu_spreads_of(const struct hp_call_tree *tree, size_t *count);

/* Notes which ranks they leave out, if any. */
void hp_gpu_note_spreads(const struct hp_query *query, struct hp_table *table);

/* Adds up to `limit` of them as a table, if there are any. */
void hp_gpu_compose_spreads(const struct hp_call_tree *tree, size_t limit,
                            struct hp_document *document);

#endif
