#include "analysis/counters/counter_views.h"
#include "analysis/diagnosis/sections.h"
#include "analysis/gpu/imbalance.h"
#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"
#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>

enum {
    WORKING_LISTED = 20,
    WAITING_LISTED = 10
};

/* Parts of the run, for the brief form. */
static const double MIN_PART_SHOWN = 0.005, MIN_NOISE_SHOWN = 0.02;

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "module", .type = HP_TEXT},
    {.name = "kind", .type = HP_TEXT},
    {.name = "min_s", .type = HP_SECONDS},
    {.name = "mean_s", .type = HP_SECONDS},
    {.name = "max_s", .type = HP_SECONDS},
    {.name = "min_rank", .type = HP_INTEGER},
    {.name = "max_rank", .type = HP_INTEGER},
    {.name = "max_over_mean", .type = HP_REAL},
    {.name = "excess_s", .type = HP_SECONDS},
    {.name = "own_excess_s", .type = HP_SECONDS},
    {.name = "significant", .type = HP_BOOLEAN},
    {.name = "slow_ranks", .type = HP_RANKS},
    {0},
};

static const struct hp_column text_columns[] = {
    {.name = "name", .type = HP_TEXT},      {.name = "min_s", .type = HP_SECONDS},
    {.name = "mean_s", .type = HP_SECONDS}, {.name = "max_s", .type = HP_SECONDS},
    {.name = "max/mean", .type = HP_REAL},  {.name = "least on", .type = HP_INTEGER},
    {.name = "most on", .type = HP_RANKS},  {0},
};

/* These are GPU times. They are measured, so there is no sampling noise to rule out. */
static void add_gpu_rows(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_rank_row *ranks = context->query->run.ranks.items;
    size_t count;
    struct hp_gpu_distribution *distributions = hp_gpu_distributions_of(context->tree, &count);
    for (size_t i = 0; i < count; i++) {
        struct hp_distribution *time = &distributions[i].time;
        char *slow = hp_rank_set_format(&time->slow, 0);
        int64_t excess_ns = llround(hp_distribution_excess(time));
        HP_TABLE_ADD(table, {.text = context->tree->functions[distributions[i].function].name},
                     {.text = NULL}, {.text = hp_frame_kind_name(HP_FRAME_GPU)},
                     {.integer = time->min_ns}, {.integer = llround(time->mean_ns)},
                     {.integer = time->max_ns}, {.integer = ranks[time->min_index].rank},
                     {.integer = ranks[time->max_index].rank}, {.real = hp_max_over_mean(time)},
                     {.integer = excess_ns}, {.integer = excess_ns},
                     {.integer = time->slow.count > 0}, {.text = slow});
        free(slow);
        hp_distribution_deinit(time);
    }
    free(distributions);
}

/* NULL if the ranks are compared over all of the time. The caller frees it. */
static char *describe_common_span(const struct hp_imbalance *imbalance)
{
    if (imbalance->common_end_ns == INT64_MAX)
        return NULL;
    return hp_format(imbalance->is_scaled
                         ? "Some ranks were recorded for only the first %s, so the totals of the "
                           "others are scaled down to that."
                         : "Some ranks were recorded for only the first %s, so all are compared "
                           "over that span.",
                     hp_format_time((double)imbalance->common_end_ns).text);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, context->tree);
    for (size_t i = 0; i < imbalance.count; i++) {
        const struct hp_imbalance_row *row = &imbalance.rows[i];
        uint32_t function = row->function;
        const struct hp_distribution *total = &row->total;
        char *slow = hp_rank_set_format(&total->slow, 0);
        HP_TABLE_ADD(
            table, {.text = context->tree->functions[row->function].name},
            {.text = hp_function_module(query, function)},
            {.text = hp_frame_kind_name(hp_function_kind(query, function))},
            {.integer = total->min_ns}, {.integer = llround(total->mean_ns)},
            {.integer = total->max_ns}, {.integer = query->run.ranks.items[total->min_index].rank},
            {.integer = query->run.ranks.items[total->max_index].rank},
            {.real = hp_max_over_mean(total)}, {.integer = llround(hp_distribution_excess(total))},
            {.integer = llround(row->own_ns)}, {.integer = row->significant}, {.text = slow});
        free(slow);
    }
    char *span = describe_common_span(&imbalance);
    if (span)
        hp_table_note(table, "%s", span);
    free(span);
    add_gpu_rows(context, table);
    hp_gpu_note_ranks_left_out(query, table);
    if (query->has_unseen_mpi)
        hp_table_note(table, HP_NOTE_UNSEEN_MPI);
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_imbalance_deinit(&imbalance);
}

/* Gives time outside MPI, since a caller's total is much the same on the ranks that wait. */
static void add_text_row(const struct hp_imbalance_row *row, const struct hp_call_tree *tree,
                         struct hp_table *table)
{
    const struct hp_distribution *work = &row->work;
    char *label = hp_call_tree_label(tree, row->function);
    char *slow = hp_rank_set_format(&work->slow, 0);
    struct hp_short_text noise =
        hp_format_short("%d (noise)", tree->query->run.ranks.items[work->max_index].rank);
    HP_TABLE_ADD(
        table, {.text = label}, {.integer = work->min_ns}, {.integer = llround(work->mean_ns)},
        {.integer = work->max_ns}, {.real = hp_max_over_mean(work)},
        {.integer = *slow ? tree->query->run.ranks.items[work->min_index].rank : HP_UNKNOWN},
        {.text = *slow && !row->significant ? noise.text : slow});
    free(slow);
    free(label);
}

/* Leaves out rows after the first that are small against `scale_ns`. */
static size_t compose_rows(const char *title, const struct hp_imbalance_row *rows, size_t count,
                           double scale_ns, const struct hp_call_tree *tree,
                           struct hp_document *document)
{
    if (!count)
        return 0;
    hp_document_line(document, "%s", title);
    struct hp_table *table = hp_document_table(document, text_columns);
    for (size_t i = 0; i < count; i++) {
        double least = rows[i].significant ? MIN_PART_SHOWN : MIN_NOISE_SHOWN;
        if (i == 0 || rows[i].own_ns >= least * scale_ns)
            add_text_row(&rows[i], tree, table);
    }

    hp_document_blank_line(document);
    return table->row_count;
}

size_t hp_imbalance_compose(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                            size_t working, size_t waiting, bool brief,
                            struct hp_document *document)
{
    double scale_ns = brief ? imbalance->active_ns : 0;
    size_t split = imbalance->working_count;
    char *span = describe_common_span(imbalance);
    if (span && imbalance->count)
        hp_document_paragraph(document, "", span);
    free(span);
    size_t shown =
        compose_rows("Load imbalance by function (seconds per rank, with callees but without MPI):",
                     imbalance->rows, HP_MIN(split, working), scale_ns, tree, document);
    return shown +
           compose_rows("MPI calls, where early ranks wait for late ones:", imbalance->rows + split,
                        HP_MIN(imbalance->count - split, waiting), scale_ns, tree, document);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, context->tree);
    size_t shown =
        hp_imbalance_compose(&imbalance, context->tree, hp_view_row_limit(context, WORKING_LISTED),
                             hp_view_row_limit(context, WAITING_LISTED), false, document);
    hp_gpu_imbalance_compose(context->tree, hp_view_row_limit(context, WAITING_LISTED), document);
    hp_counter_imbalance_compose_brief(&imbalance, context->tree, document);
    hp_document_paragraph(
        document, "",
        shown ? "'least on' and 'most on' are ranks; (noise) marks a lead that sampling "
                "could explain. Functions that make a difference themselves come before "
                "those that only call them."
              : HP_NOTE_NO_TIME);
    if (shown < imbalance.count)
        hp_document_line(document, HP_NOTE_CUT, shown, imbalance.count);
    hp_imbalance_deinit(&imbalance);
}

const struct hp_view hp_imbalance_view = {
    .name = "imbalance",
    .summary = "Each function's least, mean and most time over the ranks",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
