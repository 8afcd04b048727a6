#include "analysis/gpu/kernels.h"

#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"
#include "merge/symbols/demangle.h"
#include "runtime/base/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAMES_LISTED = 6
};

struct builder {
    const struct hp_call_tree *tree;
    struct hp_kernel_list *kernels;
    struct hp_map by_name;   /* a full name's hash to its kernel + 1; 0 if it is not chosen */
    struct hp_map by_string; /* likewise from the string of a mangled name */
    struct hp_map lines;     /* a kernel's source line to its place + 1 */
};

static uint64_t hash_of(const char *text)
{
    return hp_hash_bytes(text, strlen(text));
}

static void extend(struct hp_extremes *extremes, int32_t rank, double value)
{
    if (!extremes->ranks || value < extremes->min) {
        extremes->min = value;
        extremes->min_rank = rank;
    }
    if (!extremes->ranks || value > extremes->max) {
        extremes->max = value;
        extremes->max_rank = rank;
    }
    extremes->ranks++;
}

static struct hp_kernel *kernel_of_work(struct builder *builder, const struct hp_work_row *row)
{
    const struct hp_query *query = builder->tree->query;
    uint32_t function = hp_node_function(query, row->node);
    const char *full_name = hp_function_full_name(query, function);
    uint64_t *known = hp_map_at(&builder->by_name, hash_of(full_name));
    if (!*known) {
        *HP_PUSH(*builder->kernels) =
            (struct hp_kernel){.function = function,
                               .name = hp_strdup(builder->tree->functions[function].name),
                               .full_name = hp_strdup(full_name)};
        *known = builder->kernels->count;
    }
    return &builder->kernels->items[*known - 1];
}

static void add_work(struct hp_kernel *kernel, const struct hp_work_row *row)
{
    if (row->shape.grid[0] && (!kernel->shape.grid[0] || row->time.max_ns > kernel->time.max_ns))
        kernel->shape = row->shape;
    hp_durations_add(&kernel->time, &row->time);
    if (!(row->flags & HP_GPU_DISTURBED))
        hp_durations_add(&kernel->undisturbed, &row->time);
    kernel->communicates |= (row->flags & HP_WORK_COMMUNICATES) != 0;
}

/* `rows` are one rank's. */
static void compare_rank(struct builder *builder, const struct hp_work_row *rows, size_t count,
                         struct hp_durations *sums)
{
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_GPU_KERNEL && !(rows[i].flags & HP_GPU_DISTURBED))
            hp_durations_add(&sums[kernel_of_work(builder, &rows[i]) - builder->kernels->items],
                             &rows[i].time);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].kind != HP_GPU_KERNEL)
            continue;
        struct hp_kernel *kernel = kernel_of_work(builder, &rows[i]);
        struct hp_durations *sum = &sums[kernel - builder->kernels->items];
        if (sum->timed)
            extend(&kernel->rank_means, rows[i].rank, (double)hp_durations_mean(sum));
        *sum = (struct hp_durations){0};
    }
}

static void take_work(struct builder *builder)
{
    const struct hp_query *query = builder->tree->query;
    const struct hp_work_row *rows = query->run.activity.gpu_work.items;
    size_t count = query->run.activity.gpu_work.count;
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_kind(query, f) == HP_FRAME_GPU)
            hp_map_at(&builder->by_name, hash_of(hp_function_full_name(query, f)));
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_GPU_KERNEL)
            add_work(kernel_of_work(builder, &rows[i]), &rows[i]);
    struct hp_durations *sums = hp_alloc(builder->kernels->count, sizeof *sums);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end].rank == rows[first].rank)
            end++;
        compare_rank(builder, rows + first, end - first, sums);
    }
    free(sums);
}

/* A function that is compiled into a kernel without being inlined is called $KERNEL$FUNCTION. */
static void demangle_kernel(const char *mangled, char **name, char **full_name)
{
    char *own = hp_strdup(mangled + (*mangled == '$'));
    if (*mangled == '$')
        own[strcspn(own, "$")] = '\0';
    hp_demangle(own, false, name, full_name);
    free(own);
}

/* NULL if the kernel has no work among the chosen ranks and times. */
static struct hp_kernel *kernel_of_symbol(struct builder *builder, uint32_t string, bool may_be_new)
{
    const uint64_t *known = hp_map_find(&builder->by_string, string);
    uint64_t number = known ? *known : 0;
    if (!known) {
        struct hp_kernel kernel = {.function = HP_NONE};
        demangle_kernel(hp_query_text(builder->tree->query, string), &kernel.name,
                        &kernel.full_name);
        known = hp_map_find(&builder->by_name, hash_of(kernel.full_name));
        if (!known && may_be_new) {
            *HP_PUSH(*builder->kernels) = kernel;
            number = builder->kernels->count;
            *hp_map_at(&builder->by_name, hash_of(kernel.full_name)) = number;
        } else {
            number = known ? *known : 0;
            free(kernel.name);
            free(kernel.full_name);
        }
        *hp_map_at(&builder->by_string, string) = number;
    }
    return number ? &builder->kernels->items[number - 1] : NULL;
}

static uint64_t product(const uint32_t sizes[3])
{
    return (uint64_t)sizes[0] * sizes[1] * sizes[2];
}

static void take_occupancy(struct builder *builder, const struct hp_occupancy_row *row)
{
    struct hp_kernel *kernel = kernel_of_symbol(builder, row->kernel, false);
    if (!kernel || (kernel->occupancy && kernel->occupancy->longest_ns >= row->longest_ns))
        return;
    const struct hp_launch_shape *shape = &kernel->shape;
    if (shape->grid[0] &&
        (product(shape->block) != row->block_threads || shape->registers != row->registers ||
         shape->static_shared_bytes + shape->dynamic_shared_bytes != row->shared_bytes))
        return;
    kernel->occupancy = row;
    kernel->grid_blocks = shape->grid[0] ? product(shape->grid) & INT64_MAX : row->grid_blocks;
}

static void classify(struct hp_kernel_metric *metric)
{
    bool stall =
        strncmp(metric->name, HP_STALL_METRIC_PREFIX, strlen(HP_STALL_METRIC_PREFIX)) == 0 &&
        strstr(metric->name, HP_STALL_METRIC_SUFFIX ".ratio");
    metric->id = HP_METRIC_COUNT;
    metric->section = stall ? HP_SECTION_STALLS : HP_SECTION_OTHER;
    for (enum hp_metric_id id = 0; id < HP_METRIC_COUNT; id++) {
        const struct hp_metric_name *name = &hp_metrics[id].name;
        if (strcmp(metric->name, name->usual) == 0 ||
            (name->other && strcmp(metric->name, name->other) == 0)) {
            metric->id = id;
            metric->section = hp_metrics[id].section;
        }
    }
}

/* The merge leaves one row for each rank, kernel and metric. */
static void add_metric(struct hp_kernel *kernel, const char *strings,
                       const struct hp_kernel_value_row *row)
{
    size_t at = 0;
    while (at < kernel->metrics.count && kernel->metrics.items[at].name != strings + row->name)
        at++;
    if (at == kernel->metrics.count) {
        *HP_PUSH(kernel->metrics) =
            (struct hp_kernel_metric){.name = strings + row->name, .unit = strings + row->unit};
        classify(&kernel->metrics.items[at]);
    }
    struct hp_kernel_metric *metric = &kernel->metrics.items[at];
    metric->sum += row->sum;
    metric->weight += row->weight;
    metric->launches += row->count;
    extend(&metric->extremes, row->head.rank, row->sum / row->weight);
}

static void add_stall(struct hp_stalls *stalls, const char *reason, size_t length, double amount)
{
    struct hp_stall stall = {.amount = 0};
    memcpy(stall.reason, reason, HP_MIN(length, sizeof stall.reason - 1));
    size_t at = 0;
    while (at < stalls->count && strcmp(stalls->items[at].reason, stall.reason) != 0)
        at++;
    if (at == stalls->count)
        *HP_PUSH(*stalls) = stall;
    stalls->items[at].amount += amount;
    stalls->total += amount;
}

static void add_samples(struct builder *builder, struct hp_kernel *kernel,
                        const struct hp_kernel_value_row *row)
{
    const char *strings = builder->tree->query->run.strings.bytes.items,
               *reason = strings + row->name;
    uint64_t key = hp_hash_mix((uint64_t)row->file << 32 | row->line,
                               (uint64_t)(kernel - builder->kernels->items));
    uint64_t *number = hp_map_at(&builder->lines, key);
    if (!*number || *number > kernel->lines.count) {
        *HP_PUSH(kernel->lines) =
            (struct hp_kernel_line){.file = strings + row->file, .line = row->line};
        *number = kernel->lines.count;
    }
    add_stall(&kernel->lines.items[*number - 1].samples, reason, strlen(reason),
              (double)row->count);
    add_stall(&kernel->stalls, reason, strlen(reason), (double)row->count);
}

static void take_value(struct builder *builder, const struct hp_kernel_value_row *row)
{
    struct hp_kernel *kernel = kernel_of_symbol(builder, row->kernel, row->kind == HP_VALUE_STALL);
    if (!kernel)
        return;
    hp_rank_set_add(&kernel->measured_ranks, row->head.rank, row->head.rank);
    if (row->kind == HP_VALUE_METRIC)
        add_metric(kernel, builder->tree->query->run.strings.bytes.items, row);
    else
        add_samples(builder, kernel, row);
}

static int by_amount(const void *left, const void *right)
{
    const struct hp_stall *a = left, *b = right;
    return a->amount != b->amount ? HP_COMPARE(b->amount, a->amount) : strcmp(a->reason, b->reason);
}

static int by_samples(const void *left, const void *right)
{
    const struct hp_kernel_line *a = left, *b = right;
    if (a->samples.total != b->samples.total)
        return HP_COMPARE(b->samples.total, a->samples.total);
    return a->line != b->line ? HP_COMPARE(a->line, b->line) : strcmp(a->file, b->file);
}

static int by_section(const void *left, const void *right)
{
    const struct hp_kernel_metric *a = left, *b = right;
    if (a->section != b->section)
        return HP_COMPARE(a->section, b->section);
    return a->id != b->id ? HP_COMPARE(a->id, b->id) : strcmp(a->name, b->name);
}

static int by_time(const void *left, const void *right)
{
    const struct hp_kernel *a = left, *b = right;
    return a->time.ns != b->time.ns ? HP_COMPARE(b->time.ns, a->time.ns)
                                    : strcmp(a->full_name, b->full_name);
}

static void finish(struct hp_kernel *kernel)
{
    hp_sort(kernel->metrics.items, kernel->metrics.count, sizeof *kernel->metrics.items,
            by_section);
    for (size_t i = 0; !kernel->lines.count && i < kernel->metrics.count; i++) {
        const struct hp_kernel_metric *metric = &kernel->metrics.items[i];
        if (metric->section != HP_SECTION_STALLS || hp_metric_mean(metric) <= 0)
            continue;
        const char *reason = metric->name + strlen(HP_STALL_METRIC_PREFIX);
        const char *end = strstr(reason, HP_STALL_METRIC_SUFFIX);
        add_stall(&kernel->stalls, reason, end ? (size_t)(end - reason) : 0,
                  hp_metric_mean(metric));
    }
    hp_sort(kernel->stalls.items, kernel->stalls.count, sizeof(struct hp_stall), by_amount);
    hp_sort(kernel->lines.items, kernel->lines.count, sizeof *kernel->lines.items, by_samples);
    for (size_t i = 0; i < kernel->lines.count; i++) {
        struct hp_stalls *samples = &kernel->lines.items[i].samples;
        hp_sort(samples->items, samples->count, sizeof *samples->items, by_amount);
    }
}

void hp_kernel_list_init(struct hp_kernel_list *kernels, const struct hp_call_tree *tree)
{
    *kernels = (struct hp_kernel_list){0};
    struct builder builder = {.tree = tree, .kernels = kernels};
    take_work(&builder);
    const struct hp_rows *values = &tree->query->run.collector_rows[HP_KERNEL_VALUE_TABLE];
    for (size_t i = 0; i < values->count; i++)
        take_value(&builder, (const struct hp_kernel_value_row *)values->items + i);
    const struct hp_rows *shapes = &tree->query->run.collector_rows[HP_OCCUPANCY_TABLE];
    for (size_t i = 0; i < shapes->count; i++)
        take_occupancy(&builder, (const struct hp_occupancy_row *)shapes->items + i);
    for (size_t i = 0; i < kernels->count; i++)
        finish(&kernels->items[i]);
    hp_sort(kernels->items, kernels->count, sizeof *kernels->items, by_time);
    hp_map_deinit(&builder.by_name);
    hp_map_deinit(&builder.by_string);
    hp_map_deinit(&builder.lines);
}

void hp_kernel_list_deinit(struct hp_kernel_list *kernels)
{
    for (size_t i = 0; i < kernels->count; i++) {
        struct hp_kernel *kernel = &kernels->items[i];
        for (size_t j = 0; j < kernel->lines.count; j++)
            free(kernel->lines.items[j].samples.items);
        free(kernel->lines.items);
        free(kernel->stalls.items);
        free(kernel->metrics.items);
        hp_rank_set_deinit(&kernel->measured_ranks);
        free(kernel->name);
        free(kernel->full_name);
    }
    free(kernels->items);
}

enum name_match {
    SAME,
    CONTAINS,
    RESEMBLES,
    ANY
};

static bool is_like(const struct hp_kernel *kernel, const char *typed, enum name_match name_match)
{
    switch (name_match) {
    case SAME:
        return strcmp(kernel->name, typed) == 0 || strcmp(kernel->full_name, typed) == 0;
    case CONTAINS:
        return strcasestr(kernel->full_name, typed) != NULL;
    case RESEMBLES:
        return hp_resembles(typed, kernel->name);
    default:
        return true;
    }
}

/* Returns how many are alike, and the first of them. */
static size_t list_like(const struct hp_kernel_list *kernels, const char *typed,
                        enum name_match name_match, const struct hp_kernel **first,
                        struct hp_strbuf *names)
{
    size_t count = 0;
    for (size_t i = 0; i < kernels->count; i++) {
        if (!is_like(&kernels->items[i], typed, name_match))
            continue;
        if (!count++)
            *first = &kernels->items[i];
        if (count > NAMES_LISTED)
            continue;
        hp_strbuf_add(names, "%s", count > 1 ? ", " : "");
        hp_strbuf_add_owned(names, hp_text_fit(kernels->items[i].name, HP_PAGE_WIDTH));
    }
    if (count > NAMES_LISTED)
        hp_strbuf_add(names, " and %zu more", count - NAMES_LISTED);
    return count;
}

const struct hp_kernel *hp_kernel_named(const struct hp_kernel_list *kernels, const char *typed,
                                        struct hp_error *err)
{
    char *name, *wanted;
    hp_demangle(typed, false, &name, &wanted);
    const struct hp_kernel *first = NULL;
    struct hp_strbuf names = {0};
    enum name_match name_match = SAME;
    size_t count;
    while (!(count = list_like(kernels, wanted, name_match, &first, &names)) && name_match < ANY)
        name_match++;
    char *list = hp_strbuf_take(&names);
    if (!count)
        hp_fail(err, "no kernels were recorded for these ranks in this span");
    else if (name_match > CONTAINS)
        hp_fail(err, "there is no kernel '%s'; %s %s", typed,
                name_match == ANY ? "the kernels are" : "the nearest is", list);
    else if (count > 1)
        hp_fail(err, "'%s' could be %s; give more of the name", typed, list);
    free(list);
    free(name);
    free(wanted);
    return count == 1 && name_match <= CONTAINS ? first : NULL;
}

double hp_kernel_value(const struct hp_kernel *kernel, enum hp_metric_id id)
{
    for (size_t i = 0; i < kernel->metrics.count; i++)
        if (kernel->metrics.items[i].id == id)
            return hp_metric_mean(&kernel->metrics.items[i]);
    return NAN;
}
