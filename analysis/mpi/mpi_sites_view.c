#include "analysis/profile/sites.h"
#include "analysis/profile/view.h"

static const struct hp_column columns[] = {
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

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_sites sites;
    hp_sites_init_mpi(&sites, study->tree);
    for (size_t i = 0; i < sites.by_time.count; i++) {
        const struct hp_site *site = &sites.all.items[sites.by_time.items[i].index];
        HP_TABLE_ADD(table, {.text = hp_call_tree_name(study->tree, site->function)},
                     {.text = hp_call_tree_name(study->tree, site->caller)}, {.text = site->file},
                     {.integer = hp_site_line(site)}, {.integer = site->calls},
                     {.integer = site->self_ns}, {.real = hp_study_percent(study, site->self_ns)},
                     {.integer = site->sent}, {.integer = site->received});
    }
    if (!sites.all.count)
        hp_table_note(table, HP_NOTE_NO_MPI);
    hp_sites_deinit(&sites);
}

const struct hp_view hp_mpi_sites_view = {
    .name = "mpi-sites",
    .summary = "MPI calls and time by the line that makes them",
    .columns = columns,
    .fill = fill,
};
