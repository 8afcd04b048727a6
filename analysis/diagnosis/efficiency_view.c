#include "analysis/diagnosis/efficiency.h"
#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"
#include "analysis/system/core_waits.h"
#include "analysis/text/layout.h"

#include <math.h>

#define NOTE_NO_COMMON_INTERVAL "There is no span of time for which every rank has events."

static const struct hp_column columns[] = {
    {.name = "parallel", .type = HP_REAL},         {.name = "load_balance", .type = HP_REAL},
    {.name = "communication", .type = HP_REAL},    {.name = "serialisation", .type = HP_REAL},
    {.name = "transfer", .type = HP_REAL},         {.name = "elapsed_s", .type = HP_SECONDS},
    {.name = "ideal_s", .type = HP_SECONDS},       {.name = "max_useful_s", .type = HP_SECONDS},
    {.name = "mean_useful_s", .type = HP_SECONDS}, {.name = "openmp", .type = HP_REAL},
    {.name = "hybrid", .type = HP_REAL},           {0},
};

static void note_core_waits(const struct hp_query *query, struct hp_table *table)
{
    struct hp_host_diagnosis *hosts = hp_host_diagnoses_create(query);
    struct hp_core_waits waits;
    hp_core_waits_init(&waits, query, hosts);
    if (waits.ranks.count)
        hp_table_note(table,
                      "The threads of %s often waited for a core, so these figures describe the "
                      "machine as much as the program; 'hprof-report verdict' tells the two apart.",
                      hp_format_ranks(&waits.ranks).text);
    hp_core_waits_deinit(&waits);
    hp_host_diagnoses_destroy(hosts, query);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_efficiency pop;
    if (context->query->has_unseen_mpi) {
        HP_TABLE_ADD(table, {.real = NAN}, {.real = NAN}, {.real = NAN}, {.real = NAN},
                     {.real = NAN}, {.integer = HP_UNKNOWN}, {.integer = HP_UNKNOWN},
                     {.integer = HP_UNKNOWN}, {.integer = HP_UNKNOWN}, {.real = NAN},
                     {.real = NAN});
        hp_table_note(table, HP_NOTE_UNSEEN_MPI);
        return;
    }
    if (!hp_note_wait_coverage(context->query, table))
        return;
    if (!hp_efficiency_of(context->query, &pop)) {
        hp_table_note(table, "%s",
                      hp_waits_are_unseen(context->query)
                          ? "MPI calls were not traced, so waiting cannot be told from work."
                          : NOTE_NO_COMMON_INTERVAL);
        return;
    }
    HP_TABLE_ADD(table, {.real = pop.parallel}, {.real = pop.load_balance},
                 {.real = pop.communication}, {.real = pop.serialisation}, {.real = pop.transfer},
                 {.integer = pop.elapsed_ns}, {.integer = hp_known_if(pop.has_ideal, pop.ideal_ns)},
                 {.integer = pop.max_useful_ns}, {.integer = pop.mean_useful_ns},
                 {.real = pop.openmp}, {.real = pop.hybrid});
    note_core_waits(context->query, table);
    if (!pop.uses_mpi)
        hp_table_note(table, "%s",
                      isnan(pop.parallel) ? HP_NOTE_NO_WAITS_SEEN
                                          : "Without MPI, time asleep, blocked or off the CPU "
                                            "counts as waiting, and spinning as work.");
    else if (!pop.has_ideal)
        hp_table_note(table, "Serialisation and transfer need a replay, which a region has not. "
                             "--from and --to give them for one visit.");
}

static void add_metric(struct hp_table *table, int depth, const char *name, double value,
                       const char *part, int64_t part_ns, const char *whole, int64_t whole_ns)
{
    struct hp_short_text percent = hp_format_short("%.1f%%", 100 * value);
    struct hp_short_text ratio =
        hp_format_short("%s %s / %s %s", part, hp_format_time((double)part_ns).text, whole,
                        hp_format_time((double)whole_ns).text);
    HP_TABLE_ADD(table, {.integer = depth}, {.text = name},
                 {.text = isnan(value) ? NULL : percent.text},
                 {.text = isnan(value) ? NULL : ratio.text});
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{

    static const struct hp_column text_columns[] = {
        {.name = "depth", .type = HP_INTEGER, .indent = 2},
        {.name = "metric", .type = HP_TEXT},
        {.name = "value", .type = HP_TEXT, .min_width = 6, .right_aligned = true},
        {.name = "ratio", .type = HP_TEXT, .blank_if_unknown = true},
        {0},
    };
    static const char mean[] = "mean useful", most[] = "most useful",
                      ideal[] = "on an ideal network", elapsed[] = "elapsed";
    struct hp_efficiency pop;
    if (hp_efficiency_of(context->query, &pop)) {
        struct hp_table *table = hp_document_table(document, text_columns);
        table->hides_header = true;
        add_metric(table, 0, "Parallel efficiency", pop.parallel, mean, pop.mean_useful_ns, elapsed,
                   pop.elapsed_ns);
        add_metric(table, 1, "Load balance", pop.load_balance, mean, pop.mean_useful_ns, most,
                   pop.max_useful_ns);
        add_metric(table, 1, "Communication", pop.communication, most, pop.max_useful_ns, elapsed,
                   pop.elapsed_ns);
        add_metric(table, 2, "Serialisation", pop.serialisation, most, pop.max_useful_ns, ideal,
                   pop.ideal_ns);
        add_metric(table, 2, "Transfer", pop.transfer, ideal, pop.ideal_ns, elapsed,
                   pop.elapsed_ns);
        hp_document_line(document, "Each is the product of the two below it.%s",
                         pop.uses_mpi ? " MPI_Init and MPI_Finalize are left out." : "");
        if (!isnan(pop.hybrid))
            hp_document_line(document,
                             "OpenMP's threads work for %.1f%% of the useful time, so the hybrid "
                             "efficiency is %.1f%%.",
                             100 * pop.openmp, 100 * pop.hybrid);
    }
    struct hp_table data;
    hp_table_init(&data, "efficiency", columns);
    fill(context, &data);
    hp_table_copy_notes(hp_document_table(document, NULL), &data);
    hp_table_deinit(&data);
}

const struct hp_view hp_efficiency_view = {
    .name = "efficiency",
    .summary = "Parallel efficiency and its factors (the POP metrics)",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .reads_waits = true,
};
