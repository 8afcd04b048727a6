/* Two views of the same gaps: by GPU, and by what the CPU was doing. */
#include "analysis/gpu/work.h"

#include <stdlib.h>

enum {
    GPUS_LISTED = 16,
    CAUSES_LISTED = 12
};

static const struct hp_column idle_columns[] = {
    {.name = "gpu", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},
    {.name = "host", .type = HP_TEXT},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "busy_percent", .type = HP_REAL},
    {.name = "busy_s", .type = HP_SECONDS},
    {.name = "idle_s", .type = HP_SECONDS},
    {.name = "gaps", .type = HP_INTEGER},
    {.name = "longest_gap_s", .type = HP_SECONDS},
    {.name = "longest_gap_at_s", .type = HP_SECONDS, .data_only = true},
    {.name = "long_gaps_s", .type = HP_SECONDS, .data_only = true},
    {.name = "kernel_s", .type = HP_SECONDS, .data_only = true},
    {.name = "communication_s", .type = HP_SECONDS, .data_only = true},
    {.name = "copy_s", .type = HP_SECONDS, .data_only = true},
    {.name = "idle_compute_s", .type = HP_SECONDS, .data_only = true},
    {.name = "idle_mpi_s", .type = HP_SECONDS, .data_only = true},
    {.name = "idle_cuda_s", .type = HP_SECONDS, .data_only = true},
    {.name = "idle_off_cpu_s", .type = HP_SECONDS, .data_only = true},
    {.name = "top_cause", .type = HP_TEXT, .data_only = true},
    {.name = "run_percent", .type = HP_REAL, .data_only = true},
    {.name = "uuid", .type = HP_TEXT, .data_only = true},
    {.name = "memory_bytes", .type = HP_BYTES, .data_only = true},
    {0},
};

static const struct hp_column gap_columns[] = {
    {.name = "gpu", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},
    {.name = "kind", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "idle_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {0},
};

/* What the CPU did while one GPU was idle. */
struct cpu_activity {
    int64_t ns[HP_TIMELINE_STATES];
    const char *top; /* the function with the most time */
};

static enum hp_state state_of(const struct hp_query *query, uint32_t function)
{
    if (hp_frame_is_call(hp_function_kind(query, function)))
        return hp_state_of_call(hp_function_kind(query, function));
    return hp_function_is_off_cpu(query, function) ? HP_STATE_OFF_CPU : HP_STATE_COMPUTE;
}

static struct cpu_activity *sum_cpu_activity(const struct hp_view_context *context,
                                             const struct hp_gpu *gpus)
{
    struct cpu_activity *activities =
        hp_alloc(context->query->run.activity.gpus.count, sizeof *activities);
    struct hp_idle_causes causes;
    hp_idle_causes_init(&causes, context->query, gpus, true);
    for (size_t i = causes.by_time.count; i-- > 0;) {
        const struct hp_idle_cause *cause = &causes.all.items[causes.by_time.items[i].index];
        enum hp_state state = state_of(context->query, cause->site.function);
        hp_ns_add(&activities[cause->gpu].ns[state], cause->site.self_ns);
        activities[cause->gpu].top = hp_call_tree_name(context->tree, cause->site.function);
    }
    hp_idle_causes_deinit(&causes);
    return activities;
}

static void add_gpu(const struct hp_query *query, const struct hp_gpu *gpu,
                    const struct cpu_activity *cpu, struct hp_table *table)
{
    const struct hp_gpu_use_row *use = gpu->use;
    bool known = gpu->busy_ns || use->idle_ns || !use->partial;
    double busy = known ? 100 * (double)gpu->busy_ns : NAN;
    int64_t active_ns = gpu->busy_ns + use->idle_ns;
    char *ranks = hp_rank_set_format(&gpu->ranks, 0);
    HP_TABLE_ADD(
        table, {.integer = gpu->device->gpu}, {.text = hp_query_text(query, gpu->device->name)},
        {.text = gpu->host}, {.text = ranks}, {.real = active_ns ? busy / (double)active_ns : NAN},
        {.integer = hp_known_if(known, gpu->busy_ns)},
        {.integer = hp_known_if(known, use->idle_ns)}, {.integer = hp_known_if(known, use->gaps)},
        {.integer = hp_known_if(use->gaps, use->longest_gap_ns)},
        {.integer = hp_known_if(use->gaps, use->longest_gap_at_ns)},
        {.integer = hp_known_if(known, use->long_gaps_ns)},
        {.integer = hp_known_if(known, use->kernel_ns)},
        {.integer = hp_known_if(known, use->communication_ns)},
        {.integer = hp_known_if(known, use->copy_ns)},
        {.integer = hp_known_if(known, cpu->ns[HP_STATE_COMPUTE])},
        {.integer = hp_known_if(known, cpu->ns[HP_STATE_MPI])},
        {.integer = hp_known_if(known, cpu->ns[HP_STATE_CUDA])},
        {.integer = hp_known_if(known, cpu->ns[HP_STATE_OFF_CPU])}, {.text = cpu->top},
        {.real = gpu->wall_ns ? busy / (double)HP_MAX(gpu->wall_ns, active_ns) : NAN},
        {.text = hp_query_text(query, gpu->device->uuid)},
        {.integer = hp_known_if(gpu->device->memory_bytes, gpu->device->memory_bytes)});
    free(ranks);
}

static void fill_idle(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_gpu *gpus = hp_gpus_create(context->query);
    struct cpu_activity *activities = sum_cpu_activity(context, gpus);
    struct hp_order order = {0};
    bool partial = false;
    for (size_t i = 0; i < context->query->run.activity.gpus.count; i++) {
        if (gpus[i].host)
            hp_order_add(&order, i, gpus[i].use->idle_ns, 0);
        partial |= gpus[i].host && gpus[i].use->partial;
    }
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++)
        add_gpu(context->query, &gpus[order.items[i].index], &activities[order.items[i].index],
                table);
    if (partial)
        hp_table_note(table, "Some GPU work was lost, untimed or kept only as totals. It is not "
                             "in these figures, so some gaps may not be real.");
    if (!order.count)
        hp_gpu_note(context, "GPUs with work", table);
    free(order.items);
    free(activities);
    hp_gpus_destroy(gpus, context->query);
}

static void add_causes(const struct hp_view_context *context, bool by_gpu, struct hp_table *table)
{
    struct hp_gpu *gpus = hp_gpus_create(context->query);
    struct hp_idle_causes causes;
    hp_idle_causes_init(&causes, context->query, gpus, by_gpu);
    int64_t all_ns = by_gpu ? 0 : hp_gpu_totals_of(context->tree).idle_ns;
    for (size_t i = 0; i < causes.by_time.count; i++) {
        const struct hp_idle_cause *cause = &causes.all.items[causes.by_time.items[i].index];
        const struct hp_site *site = &cause->site;
        int64_t idle_ns = by_gpu ? gpus[cause->gpu].use->idle_ns : all_ns;
        HP_TABLE_ADD(table, {.integer = hp_known_if(by_gpu, cause->gpu)},
                     {.text = hp_call_tree_name(context->tree, site->function)},
                     {.text = hp_frame_kind_name(hp_function_kind(context->query, site->function))},
                     {.text = hp_call_tree_name(context->tree, site->caller)}, {.text = site->file},
                     {.integer = hp_site_line(site)}, {.integer = site->self_ns},
                     {.real = idle_ns ? 100 * (double)site->self_ns / (double)idle_ns : NAN});
    }
    hp_idle_causes_deinit(&causes);
    hp_gpus_destroy(gpus, context->query);
}

static void fill_gaps(const struct hp_view_context *context, struct hp_table *table)
{
    add_causes(context, true, table);
    hp_gpu_note(context, "gaps between GPU work", table);
}

static void compose_idle(const struct hp_view_context *context, struct hp_document *document)
{

    struct hp_table *gpus = hp_document_table(document, idle_columns);
    fill_idle(context, gpus);
    hp_table_cut(gpus, hp_view_row_limit(context, GPUS_LISTED));

    struct hp_table causes;
    hp_table_init(&causes, "", gap_columns);
    add_causes(context, false, &causes);
    hp_table_cut(&causes, hp_view_row_limit(context, CAUSES_LISTED));
    if (causes.row_count) {
        static const char *const shown[] = {"name", "kind",   "caller",  "file",
                                            "line", "idle_s", "percent", NULL};
        hp_document_blank_line(document);
        hp_document_line(document, "What the CPU was doing in the gaps, over all these GPUs:");
        hp_table_copy_notes(hp_document_table_from(document, &causes, shown), &causes);
    }
    hp_table_deinit(&causes);
}

const struct hp_view hp_gpu_idle_view = {
    .name = "gpu-idle",
    .summary = "Each GPU's busy share and gaps, and what the CPU was doing in them",
    .columns = idle_columns,
    .fill = fill_idle,
    .compose = compose_idle,
};

const struct hp_view hp_gpu_gaps_view = {
    .name = "gpu-gaps",
    .summary = "Each GPU's idle time by the function or call that the CPU was in",
    .columns = gap_columns,
    .fill = fill_gaps,
};
