#include "analysis/profile/sites.h"
#include "analysis/profile/view.h"

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},       {.name = "module", .type = HP_TEXT, .data_only = true},
    {.name = "file", .type = HP_PATH},       {.name = "line", .type = HP_INTEGER},
    {.name = "self_s", .type = HP_SECONDS},  {.name = "percent", .type = HP_REAL},
    {.name = "samples", .type = HP_INTEGER}, {0},
};

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_sites sites;
    hp_sites_init_code(&sites, context->tree);
    int64_t lineless_ns = 0, all_ns = 0;
    for (size_t i = 0; i < sites.by_time.count; i++) {
        const struct hp_site *site = &sites.all.items[sites.by_time.items[i].index];
        HP_TABLE_ADD(table, {.text = context->tree->functions[site->function].name},
                     {.text = hp_function_module(context->query, site->function)},
                     {.text = site->file}, {.integer = hp_site_line(site)},
                     {.integer = site->self_ns}, {.real = hp_view_percent(context, site->self_ns)},
                     {.integer = site->samples});
        all_ns += site->self_ns;
        lineless_ns += site->line ? 0 : site->self_ns;
    }
    if (!sites.all.count)
        hp_table_note(table, hp_summary(context->query)->sample_rate
                                 ? "No sample fell in these ranks' code in this span."
                                 : "Sampling was off, so no line has a time.");
    else if (lineless_ns > all_ns / 10)
        hp_table_note(table,
                      "%.0f%% of the sampled time is in code without line numbers; build it with "
                      "-g, or merge with --debug-path.",
                      100.0 * (double)lineless_ns / (double)all_ns);
    hp_sites_deinit(&sites);
}

const struct hp_view hp_lines_view = {
    .name = "lines",
    .summary = "Time by source line",
    .columns = columns,
    .fill = fill,
};
