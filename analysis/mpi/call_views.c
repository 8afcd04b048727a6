/* MPI calls, by function and by call site. */
#include "analysis/profile/sites.h"
#include "analysis/profile/view.h"

#include <math.h>
#include <stdlib.h>

/* ---- mpi ------------------------------------------------------------------------------------ */

static const struct hp_column function_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {.name = "mean_us", .type = HP_REAL},
    {.name = "bytes_sent", .type = HP_BYTES},
    {.name = "bytes_received", .type = HP_BYTES},
    {0},
};

static void fill_functions(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_order order = hp_call_tree_by_self(context->tree);
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_function_sum *sum = &context->tree->functions[order.items[i].index];
        if (hp_function_kind(context->query, order.items[i].index) != HP_FRAME_MPI)
            continue;
        HP_TABLE_ADD(table, {.text = sum->name}, {.integer = sum->calls}, {.integer = sum->self_ns},
                     {.real = hp_view_percent(context, sum->self_ns)},
                     {.real = sum->calls ? (double)sum->self_ns / 1e3 / (double)sum->calls : NAN},
                     {.integer = sum->sent}, {.integer = sum->received});
    }
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_MPI);
    free(order.items);
}

const struct hp_view hp_mpi_view = {
    .name = "mpi",
    .summary = "Calls, time and bytes by MPI function",
    .columns = function_columns,
    .fill = fill_functions,
};

/* ---- mpi-sites ------------------------------------------------------------------------------ */

static const struct hp_column site_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {.name = "bytes_sent", .type = HP_BYTES, .data_only = true},
    {.name = "bytes_received", .type = HP_BYTES, .data_only = true},
    {0},
};

static void fill_sites(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_sites sites;
    hp_sites_init_mpi(&sites, context->tree);
    for (size_t i = 0; i < sites.by_time.count; i++) {
        const struct hp_site *site = &sites.all.items[sites.by_time.items[i].index];
        HP_TABLE_ADD(table, {.text = hp_call_tree_name(context->tree, site->function)},
                     {.text = hp_call_tree_name(context->tree, site->caller)}, {.text = site->file},
                     {.integer = hp_site_line(site)}, {.integer = site->calls},
                     {.integer = site->self_ns}, {.real = hp_view_percent(context, site->self_ns)},
                     {.integer = site->sent}, {.integer = site->received});
    }
    if (!sites.all.count)
        hp_table_note(table, HP_NOTE_NO_MPI);
    hp_sites_deinit(&sites);
}

const struct hp_view hp_mpi_sites_view = {
    .name = "mpi-sites",
    .summary = "MPI calls and time by the line that makes them",
    .columns = site_columns,
    .fill = fill_sites,
};
