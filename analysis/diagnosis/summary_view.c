/* The run as a whole. */
#include "analysis/diagnosis/sections.h"
#include "analysis/gpu/advice.h"
#include "analysis/gpu/work.h"
#include "analysis/profile/call_statistics.h"
#include "analysis/profile/call_tree.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"
#include "analysis/system/openmp.h"
#include "analysis/system/overhead_view.h"
#include "analysis/system/oversubscription.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"
#include "runtime/base/perf_clock.h"

#include <stdlib.h>

/* ---- Sums over the chosen ranks ------------------------------------------------------------- */

struct summary_totals {
    size_t hosts;
    int64_t compute_ns, mpi_ns, off_cpu_ns;
    int64_t init_and_finalize_ns; /* part of mpi_ns */
    int64_t clock_error_ns;       /* the worst of those hosts; HP_UNKNOWN if one has no bound */
    uint64_t mpi_calls, samples, events_lost;
    uint64_t messages, bytes, matched, unmatched, reversed;
};

static void add_ranks(struct summary_totals *totals, const struct hp_query *query)
{
    bool *seen = hp_alloc(query->run.hosts.count, sizeof *seen), bounded = true;
    HP_FOR_EACH_RANK (rank, query) {
        int64_t error_ns = query->run.hosts.items[rank->host].error_ns;
        bounded &= error_ns != HP_UNKNOWN;
        totals->clock_error_ns = HP_MAX(totals->clock_error_ns, error_ns);
        totals->hosts += !seen[rank->host];
        seen[rank->host] = true;
        totals->compute_ns += rank->compute_ns;
        totals->mpi_ns += rank->mpi_ns;
        totals->off_cpu_ns += rank->off_cpu_ns;
        totals->events_lost += rank->events_lost;
    }
    if (!bounded)
        totals->clock_error_ns = HP_UNKNOWN;
    free(seen);
}

static struct summary_totals summary_totals_of(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct summary_totals totals = {0};
    add_ranks(&totals, query);
    for (size_t f = 0; f < query->run.functions.count; f++) {
        totals.samples += tree->functions[f].samples;
        if (hp_function_kind(query, f) == HP_FRAME_MPI)
            totals.mpi_calls += tree->functions[f].calls;
        if (hp_function_starts_or_ends_mpi(query, f))
            totals.init_and_finalize_ns += tree->functions[f].self_ns;
    }
    for (size_t i = 0; i < query->run.pairs.count; i++) {
        const struct hp_pair *pair = &query->run.pairs.items[i];
        totals.messages += pair->messages;
        totals.bytes += pair->bytes;
        totals.matched += pair->matched;
        totals.unmatched += pair->unmatched;
        totals.reversed += pair->reversed;
    }
    return totals;
}

/* ---- Warnings, which the caller frees ------------------------------------------------------- */

enum {
    MIN_UNOPTIMISED_SAMPLES = 10
};

static const double MIN_UNOPTIMISED_PART = 0.1; /* of the sampled time */

/* A warning about hot code that was built without optimisation, or NULL. */
static char *describe_unoptimised_code(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    int64_t all_ns = 0, slow_ns = 0;
    uint64_t samples = 0;
    uint32_t hottest = HP_NONE;
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        const struct hp_function_sum *sum = &tree->functions[f];
        all_ns += sum->samples ? sum->self_ns : 0;
        if (!sum->samples ||
            !(hp_code_definition(&query->run.code, f).flags & HP_DEFINITION_UNOPTIMISED))
            continue;
        slow_ns += sum->self_ns;
        samples += sum->samples;
        if (hottest == HP_NONE || sum->self_ns > tree->functions[hottest].self_ns)
            hottest = f;
    }
    if (samples < MIN_UNOPTIMISED_SAMPLES || !slow_ns ||
        (double)slow_ns < MIN_UNOPTIMISED_PART * (double)all_ns)
        return NULL;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer,
                  "%.0f%% of the CPU time is in code built without optimisation, above all in ",
                  100.0 * (double)slow_ns / (double)all_ns);
    hp_strbuf_add_owned(&buffer, hp_text_fit(tree->functions[hottest].name, HP_NAME_WIDTH));
    struct hp_definition_row definition = hp_code_definition(&query->run.code, hottest);
    hp_strbuf_add(&buffer, " (%s). Build it with -O2 -g and record again.",
                  definition.line ? hp_base_name(hp_query_text(query, definition.file))
                                  : hp_function_module(query, hottest));
    return hp_strbuf_take(&buffer);
}

static const double MIN_DUE = 50; /* samples of a rank, below which chance explains much */
static const double MIN_PART_TAKEN =
    1.0 / 3; /* a kernel that ticks 100 times a second delivers 0.4 */

struct sampling {
    double ns;
    uint64_t samples;
};

static struct sampling sampling_of(const struct hp_query *query, const struct hp_rank_row *rank)
{
    struct sampling sum = {0};
    HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
        uint32_t function = hp_node_function(query, spent->node);
        if (hp_function_kind(query, function) == HP_FRAME_CODE ||
            (hp_function_kind(query, function) == HP_FRAME_LABEL &&
             !hp_function_is_off_cpu(query, function))) {
            sum.ns += (double)spent->self_ns;
            sum.samples += spent->samples;
        }
    }
    return sum;
}

/* A warning about ranks that took far fewer samples than their CPU time calls for, or NULL. */
static char *describe_sparse_samples(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    /* At any rate, kernel time is sampled only on the kernel's tick. */
    double per_ns = HP_MIN(hp_summary(query)->sample_rate, HP_TIMER_MAX_RATE) / 1e9;
    struct hp_rank_set ranks = {0};
    struct sampling all = {0};
    HP_FOR_EACH_RANK (rank, query) {
        struct sampling own = sampling_of(query, rank);
        /* Part of a wrapper's time lies outside its call, and a sample there is dropped. */
        double wrappers_ns =
            hp_overhead_of_calls_ns(query, (size_t)(rank - query->run.ranks.items));
        double due = (own.ns - wrappers_ns) * per_ns;
        if (due < MIN_DUE || (double)own.samples >= MIN_PART_TAKEN * due)
            continue;
        hp_rank_set_add(&ranks, rank->rank, rank->rank);
        all.ns += own.ns;
        all.samples += own.samples;
    }
    if (!ranks.count)
        return NULL;
    struct hp_strbuf buffer = {0};
    hp_strbuf_begin_sentence(&buffer, hp_format_ranks(&ranks).text);
    hp_strbuf_add(&buffer,
                  " took %s in %s of computing, where about %.0f were due, so that time may be "
                  "divided wrongly among functions. Samples can miss code that runs mostly in the "
                  "kernel, and any code where perf events are not allowed; 'hprof-run --status' "
                  "tells whether they are.",
                  hp_format_count(all.samples, "sample").text, hp_format_time(all.ns).text,
                  all.ns * per_ns);
    hp_rank_set_deinit(&ranks);
    return hp_strbuf_take(&buffer);
}

/* ---- The view ------------------------------------------------------------------------------- */

enum {
    LABEL_WIDTH = 12,
    NOTABLE_PERCENT = 5
};

/* Each gives a text for the caller to free, or NULL. */
static char *(*const warnings[])(const struct hp_call_tree *tree) = {
    describe_sparse_samples,
    describe_unoptimised_code,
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
    HP_FOR_EACH_RANK (rank, query)
        ns += hp_rank_openmp_wait_ns(query, rank);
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

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct summary_totals totals = summary_totals_of(context->tree);
    struct hp_gpu_totals gpu = hp_gpu_totals_of(context->tree);
    char *advice = hp_gpu_advise(&gpu, context->tree);
    char *verdict = hp_verdict_paragraph(context->tree);
    struct hp_usage usage;
    hp_usage_init(&usage, query);
    const struct hp_thread_use *largest = find_largest(&usage);
    char *oversubscription = hp_oversubscription_describe(&usage);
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
        {.integer = largest ? (int64_t)largest->sum.peak_bytes : HP_UNKNOWN},
        {.text = oversubscription});
    for (size_t i = 0; i < HP_COUNT_OF(warnings); i++) {
        char *warning = warnings[i](context->tree);
        if (warning)
            hp_table_note(table, "%s", warning);
        free(warning);
    }
    if (*oversubscription)
        hp_table_note(table, "%s", oversubscription);
    free(oversubscription);
    hp_usage_deinit(&usage);
    free(advice);
    free(verdict);
}

/* Frees `text`. An empty one adds nothing. */
static void add_item(const char *label, char *text, struct hp_document *document)
{
    if (*text)
        hp_document_paragraph(document, hp_format_short("%-*s", LABEL_WIDTH, label).text, text);
    free(text);
}

static void compose_launch(const struct hp_query *query, const struct summary_totals *totals,
                           struct hp_document *document)
{
    struct hp_strbuf buffer = {0};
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
    hp_strbuf_add(&buffer, "%s", hp_format_count(query->run.ranks.count, "rank").text);
    if ((int64_t)query->run.ranks.count < hp_summary(query)->world_size)
        hp_strbuf_add(&buffer, " of %s", hp_format_number(hp_summary(query)->world_size).text);
    hp_strbuf_add(&buffer, " on %s, %s of wall time", hp_format_count(totals->hosts, "host").text,
                  hp_format_time((double)query->wall_ns).text);
    if (*hp_query_text(query, hp_summary(query)->started))
        hp_strbuf_add(&buffer, ", started %s", hp_query_text(query, hp_summary(query)->started));
    add_item("Run:", hp_strbuf_take(&buffer), document);
    hp_strbuf_add(&buffer, "%s; ", hp_completeness_text(query));
    hp_strbuf_add_owned(&buffer, hp_endings_describe(query));
    if (totals->events_lost)
        hp_strbuf_add(&buffer, "; %s lost", hp_format_count(totals->events_lost, "event").text);
    add_item("Ended:", hp_strbuf_take(&buffer), document);
}

static void compose_time(const struct hp_query *query, const struct summary_totals *totals,
                         struct hp_document *document)
{
    int64_t openmp_ns = openmp_wait_ns(query);
    double percent =
        (double)(totals->compute_ns + totals->mpi_ns + totals->off_cpu_ns + openmp_ns) / 100;
    if (percent <= 0)
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "compute %.1f%% (%s), MPI %.1f%% (%s), off the CPU %.1f%%",
                  (double)totals->compute_ns / percent,
                  hp_summary(query)->sample_rate ? hp_format_count(totals->samples, "sample").text
                                                 : "not sampled",
                  (double)totals->mpi_ns / percent, hp_format_count(totals->mpi_calls, "call").text,
                  (double)totals->off_cpu_ns / percent);
    if (openmp_ns)
        hp_strbuf_add(&buffer, ", OpenMP waits %.1f%%", (double)openmp_ns / percent);
    if ((double)totals->init_and_finalize_ns / percent >= NOTABLE_PERCENT)
        hp_strbuf_add(&buffer, "; MPI_Init and MPI_Finalize alone take %.1f%%",
                      (double)totals->init_and_finalize_ns / percent);
    add_item("Time:", hp_strbuf_take(&buffer), document);
}

static void compose_threads(const struct hp_query *query, struct hp_document *document)
{
    struct hp_strbuf buffer = {0};
    struct hp_parallel_share share = hp_parallel_share_of(query);
    add_item("OpenMP:", hp_parallel_describe(&share), document);
    struct hp_usage usage;
    hp_usage_init(&usage, query);
    const struct hp_thread_use *largest = find_largest(&usage);
    if (largest) {
        hp_strbuf_add(&buffer, "%s resident at most",
                      hp_format_bytes((double)largest->sum.peak_bytes).text);
        if (query->run.ranks.count > 1)
            hp_strbuf_add(&buffer, " in one rank (rank %d)", largest->rank->rank);
        add_item("Memory:", hp_strbuf_take(&buffer), document);
    }
    add_item("Warning:", hp_oversubscription_describe(&usage), document);
    hp_usage_deinit(&usage);
}

static void compose_traffic(const struct hp_query *query, const struct summary_totals *totals,
                            struct hp_document *document)
{
    if (!totals->mpi_calls)
        return;
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s point to point", hp_format_number(totals->messages).text);
    if (totals->messages) /* matches are of the whole run, so in an interval there may be more */
        hp_strbuf_add(&buffer, " (%s), %s matched", hp_format_bytes((double)totals->bytes).text,
                      totals->matched >= totals->messages && !totals->unmatched
                          ? "all"
                          : hp_format_number(totals->matched).text);
    if (totals->unmatched)
        hp_strbuf_add(&buffer, ", %s unmatched", hp_format_number(totals->unmatched).text);
    if (totals->reversed)
        hp_strbuf_add(&buffer, ", %s reversed in time", hp_format_number(totals->reversed).text);
    hp_strbuf_add(&buffer, "; %s matched",
                  hp_format_count(hp_summary(query)->collectives_matched, "collective").text);
    if (hp_summary(query)->collectives_unmatched)
        hp_strbuf_add(&buffer, ", %s unmatched",
                      hp_format_number(hp_summary(query)->collectives_unmatched).text);
    add_item("Messages:", hp_strbuf_take(&buffer), document);
}

static void compose_clocks(const struct summary_totals *totals, struct hp_document *document)
{
    struct hp_strbuf buffer = {0};
    if (totals->hosts == 1)
        hp_strbuf_add(&buffer, "one host, so no alignment error");
    else if (totals->clock_error_ns == HP_UNKNOWN)
        hp_strbuf_add(&buffer, "aligned with no bound on the error; see 'hprof-report clocks'");
    else
        hp_strbuf_add(&buffer, "aligned to within %s",
                      hp_format_time((double)totals->clock_error_ns).text);
    add_item("Clocks:", hp_strbuf_take(&buffer), document);
}

void hp_summary_compose(const struct hp_call_tree *tree, struct hp_document *document)
{
    struct summary_totals totals = summary_totals_of(tree);
    hp_verdict_compose(tree, document);
    hp_document_blank_line(document);
    compose_launch(tree->query, &totals, document);
    compose_time(tree->query, &totals, document);
    add_item("GPU:", hp_gpu_describe_use(tree), document);
    compose_traffic(tree->query, &totals, document);
    compose_clocks(&totals, document);
    add_item("Overhead:", hp_overhead_describe(tree->query), document);
    compose_threads(tree->query, document);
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

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    hp_summary_compose(context->tree, document);
}

const struct hp_view hp_summary_view = {
    .name = "summary",
    .summary = "The run as a whole, and which rank is slow",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .reads_waits = true,
};
