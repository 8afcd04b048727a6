#include "analysis/diagnosis/summary_view.h"

#include "analysis/diagnosis/totals_verdict.h"
#include "analysis/diagnosis/verdict_view.h"
#include "analysis/gpu/advice.h"
#include "analysis/gpu/common.h"
#include "analysis/profile/run_totals.h"
#include "analysis/profile/tallies.h"
#include "analysis/profile/unoptimised.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"
#include "analysis/system/openmp.h"
#include "analysis/system/overhead_view.h"
#include "analysis/system/oversubscription.h"
#include "analysis/system/sparse_samples.h"
#include "analysis/text/layout.h"
#include "analysis/text/prose.h"

#include <stdlib.h>

enum {
    LABEL_WIDTH = 12,
    NOTABLE_PERCENT = 5
};

/* Each gives a text for the caller to free, or NULL. */
static char *(*const warnings[])(const struct hp_call_tree *tree) = {
    hp_sparse_samples_describe,
    hp_unoptimised_describe,
};

static const struct hp_column columns[] = {
    {.name = "program", .type = HP_TEXT},
    {.name = "ranks", .type = HP_INTEGER},
    {.name = "hosts", .type = HP_INTEGER},
    {.name = "wall_s", .type = HP_SECONDS},
    {.name = "complete", .type = HP_BOOLEAN},
    {.name = "compute_s", .type = HP_SECONDS},
    {.name = "mpi_s", .type = HP_SECONDS},
    {.name = "off_cpu_s", .type = HP_SECONDS},
    {.name = "cuda_s", .type = HP_SECONDS},
    {.name = "gpus", .type = HP_INTEGER},
    {.name = "gpu_busy_percent", .type = HP_REAL},
    {.name = "gpu_kernel_s", .type = HP_SECONDS},
    {.name = "gpu_communication_s", .type = HP_SECONDS},
    {.name = "gpu_copy_s", .type = HP_SECONDS},
    {.name = "gpu_records_lost", .type = HP_INTEGER},
    {.name = "gpu_records_untimed", .type = HP_INTEGER},
    {.name = "gpu_records_shifted", .type = HP_INTEGER},
    {.name = "gpu_advice", .type = HP_TEXT},
    {.name = "mpi_calls", .type = HP_INTEGER},
    {.name = "messages_matched", .type = HP_INTEGER},
    {.name = "messages_unmatched", .type = HP_INTEGER},
    {.name = "messages_reversed", .type = HP_INTEGER},
    {.name = "collectives_matched", .type = HP_INTEGER},
    {.name = "collectives_unmatched", .type = HP_INTEGER},
    {.name = "events_lost", .type = HP_INTEGER},
    {.name = "samples", .type = HP_INTEGER},
    {.name = "sample_rate", .type = HP_INTEGER},
    {.name = "clock_error_ns", .type = HP_INTEGER},
    {.name = "overhead_percent", .type = HP_REAL},
    {.name = "world_size", .type = HP_INTEGER},
    {.name = "command", .type = HP_TEXT},
    {.name = "label", .type = HP_TEXT},
    {.name = "launch", .type = HP_TEXT},
    {.name = "started", .type = HP_TEXT},
    {.name = "mpi_library", .type = HP_TEXT},
    {.name = "verdict", .type = HP_TEXT},
    {.name = "openmp_wait_s", .type = HP_SECONDS},
    {.name = "peak_resident_bytes", .type = HP_BYTES},
    {.name = "core_warning", .type = HP_TEXT},
    {0},
};

/* clang-format off */
#define GPU_CELLS(gpu, advice)                                                                     \
    {.integer = hp_known_if((gpu).any, (gpu).cuda_ns)},                                            \
    {.integer = hp_known_if((gpu).any, (gpu).gpus)},                                               \
    {.real = hp_gpu_busy_percent(&(gpu))},                                                         \
    {.integer = hp_gpu_time(&(gpu), &(gpu).kernels)},                                              \
    {.integer = hp_gpu_time(&(gpu), &(gpu).communication)},                                        \
    {.integer = hp_gpu_time(&(gpu), &(gpu).copies)},                                               \
    {.integer = hp_known_if((gpu).any, (gpu).lost)},                                               \
    {.integer = hp_known_if((gpu).any, (gpu).untimed)},                                            \
    {.integer = hp_known_if((gpu).any, (gpu).shifted)},                                            \
    {.text = (advice)}
/* clang-format on */

static int64_t openmp_wait_ns(const struct hp_query *query)
{
    int64_t ns = 0;
    for (size_t r = 0; r < query->run.ranks.count; r++)
        ns += hp_rank_openmp_wait_ns(query, &query->run.ranks.items[r]);
    return ns;
}

/* The main thread of the process that held the most memory, or NULL. */
static const struct hp_thread_use *find_largest(const struct hp_usage *usage)
{
    const struct hp_thread_use *largest = NULL;
    for (size_t i = 0; i < usage->threads.count; i++)
        if (usage->threads.items[i].sum.peak_bytes > (largest ? largest->sum.peak_bytes : 0))
            largest = &usage->threads.items[i];
    return largest;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_query *query = study->query;
    struct hp_run_totals totals = hp_run_totals_of(study->tree);
    struct hp_gpu_totals gpu = hp_gpu_totals_of(study->tree);
    char *advice = hp_gpu_advise(&gpu, study->tree);
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, study->tree);
    char *verdict = hp_verdict_paragraph(&imbalance, study->tree);
    struct hp_usage usage;
    hp_usage_init(&usage, query);
    const struct hp_thread_use *largest = find_largest(&usage);
    char *crowding = hp_crowding_describe(&usage);
    /* In profile mode there are messages, but none could be checked. */
    bool checked =
        !hp_rank_has_totals(query->run.ranks.items) || totals.matched || totals.unmatched;
    HP_TABLE_ADD(
        table, {.text = hp_query_text(query, hp_summary(query)->program)},
        {.integer = query->run.ranks.count}, {.integer = totals.hosts}, {.integer = query->wall_ns},
        {.integer = hp_summary(query)->complete}, {.integer = totals.compute_ns},
        {.integer = totals.mpi_ns}, {.integer = totals.off_cpu_ns}, GPU_CELLS(gpu, advice),
        {.integer = totals.mpi_calls}, {.integer = checked ? (int64_t)totals.matched : HP_UNKNOWN},
        {.integer = checked ? (int64_t)totals.unmatched : HP_UNKNOWN},
        {.integer = checked ? (int64_t)totals.reversed : HP_UNKNOWN},
        {.integer = hp_summary(query)->collectives_matched},
        {.integer = hp_summary(query)->collectives_unmatched}, {.integer = totals.events_lost},
        {.integer = totals.samples}, {.integer = hp_summary(query)->sample_rate},
        {.integer = totals.clock_error_ns}, {.real = hp_overhead_percent(query)},
        {.integer = hp_summary(query)->world_size},
        {.text = hp_query_text(query, hp_summary(query)->command)},
        {.text = hp_query_text(query, hp_summary(query)->label)},
        {.text = hp_query_text(query, hp_summary(query)->launch)},
        {.text = hp_query_text(query, hp_summary(query)->started)},
        {.text = hp_query_text(query, hp_summary(query)->mpi_library)}, {.text = verdict},
        {.integer = openmp_wait_ns(query)},
        {.integer = largest ? (int64_t)largest->sum.peak_bytes : HP_UNKNOWN}, {.text = crowding});
    for (size_t i = 0; i < HP_COUNT_OF(warnings); i++) {
        char *warning = warnings[i](study->tree);
        if (warning)
            hp_table_note(table, "%s", warning);
        free(warning);
    }
    if (*crowding)
        hp_table_note(table, "%s", crowding);
    free(crowding);
    hp_usage_deinit(&usage);
    free(advice);
    free(verdict);
    hp_imbalance_deinit(&imbalance);
}

/* Frees `text`. An empty one adds nothing. */
static void add_item(const char *label, char *text, struct hp_document *document)
{
    if (*text)
        hp_document_paragraph(document, hp_phrase_format("%-*s", LABEL_WIDTH, label).text, text);
    free(text);
}

static void compose_launch(const struct hp_query *query, const struct hp_run_totals *totals,
                           struct hp_document *document)
{
    struct hp_prose prose = {0};
    add_item("Program:",
             hp_text_fit(*hp_query_text(query, hp_summary(query)->command)
                             ? hp_query_text(query, hp_summary(query)->command)
                             : hp_query_text(query, hp_summary(query)->program),
                         HP_PAGE_WIDTH - LABEL_WIDTH),
             document);
    if (*hp_query_text(query, hp_summary(query)->label)) {
        add_item("Label:",
                 hp_text_fit(hp_query_text(query, hp_summary(query)->label),
                             HP_PAGE_WIDTH - LABEL_WIDTH),
                 document);
    }
    hp_prose_add(&prose, "%s", hp_phrase_count(query->run.ranks.count, "rank").text);
    if ((int64_t)query->run.ranks.count < hp_summary(query)->world_size)
        hp_prose_add(&prose, " of %s", hp_phrase_number(hp_summary(query)->world_size).text);
    hp_prose_add(&prose, " on %s, %s of wall time", hp_phrase_count(totals->hosts, "host").text,
                 hp_phrase_time((double)query->wall_ns).text);
    if (*hp_query_text(query, hp_summary(query)->started))
        hp_prose_add(&prose, ", started %s", hp_query_text(query, hp_summary(query)->started));
    add_item("Run:", hp_prose_take(&prose), document);
    hp_prose_add(&prose, "%s; ", hp_summary(query)->complete ? "complete" : "INCOMPLETE");
    hp_prose_absorb(&prose, hp_endings_describe(query));
    if (totals->events_lost)
        hp_prose_add(&prose, "; %s lost", hp_phrase_count(totals->events_lost, "event").text);
    add_item("Ended:", hp_prose_take(&prose), document);
}

static void compose_time(const struct hp_query *query, const struct hp_run_totals *totals,
                         struct hp_document *document)
{
    int64_t openmp_ns = openmp_wait_ns(query);
    double percent =
        (double)(totals->compute_ns + totals->mpi_ns + totals->off_cpu_ns + openmp_ns) / 100;
    if (percent <= 0)
        return;
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "compute %.1f%% (%s), MPI %.1f%% (%s), off the CPU %.1f%%",
                 (double)totals->compute_ns / percent,
                 hp_summary(query)->sample_rate ? hp_phrase_count(totals->samples, "sample").text
                                                : "not sampled",
                 (double)totals->mpi_ns / percent, hp_phrase_count(totals->mpi_calls, "call").text,
                 (double)totals->off_cpu_ns / percent);
    if (openmp_ns)
        hp_prose_add(&prose, ", OpenMP waits %.1f%%", (double)openmp_ns / percent);
    if ((double)totals->init_and_finalize_ns / percent >= NOTABLE_PERCENT)
        hp_prose_add(&prose, "; MPI_Init and MPI_Finalize alone take %.1f%%",
                     (double)totals->init_and_finalize_ns / percent);
    add_item("Time:", hp_prose_take(&prose), document);
}

static void compose_threads(const struct hp_query *query, struct hp_document *document)
{
    struct hp_prose prose = {0};
    struct hp_parallel_share share = hp_parallel_share_of(query);
    add_item("OpenMP:", hp_parallel_describe(&share), document);
    struct hp_usage usage;
    hp_usage_init(&usage, query);
    const struct hp_thread_use *largest = find_largest(&usage);
    if (largest) {
        hp_prose_add(&prose, "%s resident at most",
                     hp_phrase_bytes((double)largest->sum.peak_bytes).text);
        if (query->run.ranks.count > 1)
            hp_prose_add(&prose, " in one rank (rank %d)", largest->rank->rank);
        add_item("Memory:", hp_prose_take(&prose), document);
    }
    add_item("Warning:", hp_crowding_describe(&usage), document);
    hp_usage_deinit(&usage);
}

static void compose_traffic(const struct hp_query *query, const struct hp_run_totals *totals,
                            struct hp_document *document)
{
    if (!totals->mpi_calls)
        return;
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "%s point to point", hp_phrase_number(totals->messages).text);
    if (totals->messages) /* matches are of the whole run, so in a span there may be more */
        hp_prose_add(&prose, " (%s), %s matched", hp_phrase_bytes((double)totals->bytes).text,
                     totals->matched >= totals->messages && !totals->unmatched
                         ? "all"
                         : hp_phrase_number(totals->matched).text);
    if (totals->unmatched)
        hp_prose_add(&prose, ", %s unmatched", hp_phrase_number(totals->unmatched).text);
    if (totals->reversed)
        hp_prose_add(&prose, ", %s reversed in time", hp_phrase_number(totals->reversed).text);
    hp_prose_add(&prose, "; %s matched",
                 hp_phrase_count(hp_summary(query)->collectives_matched, "collective").text);
    if (hp_summary(query)->collectives_unmatched)
        hp_prose_add(&prose, ", %s unmatched",
                     hp_phrase_number(hp_summary(query)->collectives_unmatched).text);
    add_item("Messages:", hp_prose_take(&prose), document);
}

static void compose_clocks(const struct hp_run_totals *totals, struct hp_document *document)
{
    struct hp_prose prose = {0};
    if (totals->hosts == 1)
        hp_prose_add(&prose, "one host, so no alignment error");
    else if (totals->clock_error_ns == HP_UNKNOWN)
        hp_prose_add(&prose, "aligned with no bound on the error; see 'hprof-report clocks'");
    else
        hp_prose_add(&prose, "aligned to within %s",
                     hp_phrase_time((double)totals->clock_error_ns).text);
    add_item("Clocks:", hp_prose_take(&prose), document);
}

void hp_summary_compose(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                        struct hp_document *document)
{
    struct hp_run_totals totals = hp_run_totals_of(tree);
    bool judged = hp_verdict_compose_findings(tree, document);
    compose_launch(tree->query, &totals, document);
    compose_time(tree->query, &totals, document);
    add_item("GPU:", hp_gpu_describe_use(tree), document);
    compose_traffic(tree->query, &totals, document);
    compose_clocks(&totals, document);
    add_item("Overhead:", hp_overhead_describe(tree->query), document);
    compose_threads(tree->query, document);
    if (!judged) {
        char *verdict = hp_verdict_describe(imbalance, tree);
        hp_document_blank_line(document);
        hp_document_paragraph(document, "", verdict);
        free(verdict);
    }
    struct hp_gpu_totals gpu = hp_gpu_totals_of(tree);
    char *advice = hp_gpu_advise(&gpu, tree);
    if (*advice) {
        hp_document_blank_line(document);
        hp_document_paragraph(document, "", advice);
    }
    free(advice);
    for (size_t i = 0; i < HP_COUNT_OF(warnings); i++) {
        char *warning = warnings[i](tree);
        if (warning) {
            hp_document_blank_line(document);
            hp_document_paragraph(document, "Warning: ", warning);
        }
        free(warning);
    }
}

static void compose(const struct hp_study *study, struct hp_document *document)
{
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, study->tree);
    hp_summary_compose(&imbalance, study->tree, document);
    hp_imbalance_deinit(&imbalance);
}

const struct hp_view hp_summary_view = {
    .name = "summary",
    .summary = "The run as a whole, and which rank is slow",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .reads_waits = true,
};
