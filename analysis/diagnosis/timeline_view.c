#include "analysis/diagnosis/sections.h"
#include "analysis/gpu/kernel_views.h"
#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

enum {
    CELLS = HP_TIMELINE_BINS * HP_TIMELINE_STATES,
    WIDEST_LABEL = HP_PAGE_WIDTH - HP_TIMELINE_BINS - 3,
    IDLE = HP_TIMELINE_STATES - 1,
    SAMPLED_GPUS = 2, /* whose tracks are shown */
};

static const double MIN_BUSY_PART = 0.02; /* of a GPU's column, to show at all */

static const char note_not_traced[] =
    "No time was traced for these ranks in this span. A run that was "
    "kept as totals has no timeline.";

static const struct hp_column columns[] = {
    {.name = "rank", .type = HP_INTEGER},
    {.name = "gpu", .type = HP_INTEGER},
    {.name = "from_s", .type = HP_SECONDS},
    {.name = "to_s", .type = HP_SECONDS},
    {.name = "timeline", .type = HP_TEXT},
    {.name = "compute_s", .type = HP_SECONDS},
    {.name = "mpi_s", .type = HP_SECONDS},
    {.name = "cuda_s", .type = HP_SECONDS},
    {.name = "kernel_s", .type = HP_SECONDS},
    {.name = "communication_s", .type = HP_SECONDS},
    {.name = "copy_s", .type = HP_SECONDS},
    {.name = "idle_s", .type = HP_SECONDS},
    {0},
};

/* The timelines of all ranks, or of all GPUs, which are consecutive rows of the run's. */
struct timelines {
    const struct hp_state_timeline_row *items;
    size_t count;
    bool of_gpus;
};

static struct timelines timelines_of(const struct hp_query *query, bool of_gpus)
{
    struct timelines timelines = {.of_gpus = of_gpus};
    for (size_t i = 0; i < query->run.activity.timelines.count; i++) {
        const struct hp_state_timeline_row *timeline = &query->run.activity.timelines.items[i];
        if ((timeline->gpu != HP_NONE) != of_gpus)
            continue;
        if (timelines.count == 0)
            timelines.items = timeline;
        timelines.count++;
    }
    return timelines;
}

static int64_t time_in(const struct hp_state_timeline_row *timeline, enum hp_state state)
{
    int64_t ns = 0;
    for (size_t i = state % HP_TIMELINE_STATES; i < CELLS; i += HP_TIMELINE_STATES)
        ns += timeline->ns[i];
    return ns;
}

static bool is_traced(const struct hp_state_timeline_row *timeline)
{
    for (size_t i = 0; i < CELLS; i++)
        if (timeline->ns[i])
            return true;
    return false;
}

static bool any_is_traced(const struct hp_query *query)
{
    for (size_t i = 0; i < query->run.activity.timelines.count; i++)
        if (is_traced(&query->run.activity.timelines.items[i]))
            return true;
    return false;
}

/* The state with the most time. Short bursts on a GPU would vanish that way, so they get a letter
 * of their own. */
static char letter_for(const int64_t ns[HP_TIMELINE_STATES], bool of_gpu)
{
    size_t most = 0;
    double busy = 0;
    for (size_t state = 0; state < IDLE; state++) {
        most = ns[state] > ns[most] ? state : most;
        busy += (double)ns[state];
    }
    if (busy == 0 && !ns[IDLE])
        return ' ';
    if (!of_gpu)
        return "#Mc."[ns[IDLE] > ns[most] ? IDLE : most];
    if (busy >= (double)ns[IDLE])
        return "KN="[most];
    return "kn-."[busy >= MIN_BUSY_PART * (busy + (double)ns[IDLE]) ? most : IDLE];
}

static struct hp_short_text draw(const int64_t ns[CELLS], bool of_gpu)
{
    struct hp_short_text line = {""};
    for (size_t bin = 0; bin < HP_TIMELINE_BINS; bin++)
        line.text[bin] = letter_for(&ns[bin * HP_TIMELINE_STATES], of_gpu);
    return line;
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    if (!any_is_traced(context->query)) {
        hp_table_note(table, "%s", note_not_traced);
        return;
    }
    for (size_t i = 0; i < context->query->run.activity.timelines.count; i++) {
        const struct hp_state_timeline_row *timeline =
            &context->query->run.activity.timelines.items[i];
        bool of_gpu = timeline->gpu != HP_NONE, traced = is_traced(timeline);
        bool cpu = traced && !of_gpu, gpu = traced && of_gpu;
        struct hp_short_text line = draw(timeline->ns, of_gpu);
        HP_TABLE_ADD(table, {.integer = hp_known_if(!of_gpu, timeline->rank)},
                     {.integer = hp_known_if(of_gpu, timeline->gpu)},
                     {.integer = timeline->begin_ns}, {.integer = timeline->end_ns},
                     {.text = line.text},
                     {.integer = hp_known_if(cpu, time_in(timeline, HP_STATE_COMPUTE))},
                     {.integer = hp_known_if(cpu, time_in(timeline, HP_STATE_MPI))},
                     {.integer = hp_known_if(cpu, time_in(timeline, HP_STATE_CUDA))},
                     {.integer = hp_known_if(gpu, time_in(timeline, HP_STATE_KERNEL))},
                     {.integer = hp_known_if(gpu, time_in(timeline, HP_STATE_COMMUNICATION))},
                     {.integer = hp_known_if(gpu, time_in(timeline, HP_STATE_COPY))},
                     {.integer = hp_known_if(traced, time_in(timeline, HP_STATE_IDLE))});
    }
}

static double distance(const struct hp_state_timeline_row *a, const struct hp_state_timeline_row *b)
{
    double sum = 0;
    for (size_t i = 0; i < CELLS; i++)
        sum += fabs((double)(a->ns[i] - b->ns[i]));
    return sum;
}

/* Farthest-point clustering: gives each timeline the centre that it is most like. Each new centre
 * is the timeline least like those so far, so one odd rank among thousands gets a row of its own.
 * The caller frees the result. */
static size_t *cluster(struct timelines timelines, size_t groups)
{
    size_t *centres = hp_alloc(timelines.count, sizeof *centres);
    double *distances = hp_alloc(timelines.count, sizeof *distances);
    for (size_t group = 0, centre = 0; group < HP_MIN(groups, timelines.count); group++) {
        size_t farthest = 0;
        for (size_t i = 0; i < timelines.count; i++) {
            double own = distance(&timelines.items[i], &timelines.items[centre]);
            if (!group || own < distances[i]) {
                distances[i] = own;
                centres[i] = centre;
            }
            farthest = distances[i] > distances[farthest] ? i : farthest;
        }
        if (distances[farthest] == 0)
            break;
        centre = farthest;
    }
    free(distances);
    return centres;
}

struct line {
    struct hp_short_text label, picture;
};

struct lines {
    struct line *items;
    size_t count, capacity;
};

static struct hp_short_text label_for(const struct hp_rank_set *members, bool of_gpus)
{
    const char *noun = of_gpus ? "GPU" : "rank";
    size_t size = hp_rank_set_size(members);
    for (size_t shown = HP_MIN(members->count, WIDEST_LABEL); shown; shown--) {
        char *list = hp_rank_set_format(members, shown);
        struct hp_short_text label = hp_format_short("%s%s %s", noun, size > 1 ? "s" : "", list);
        free(list);
        if (strlen(label.text) <= WIDEST_LABEL)
            return label;
    }
    return hp_format_count(size, noun);
}

static void add_lines(struct lines *lines, struct timelines timelines, size_t groups)
{
    size_t *centres = cluster(timelines, groups);
    bool *drawn = hp_alloc(timelines.count, sizeof *drawn);
    for (size_t first = 0; first < timelines.count; first++) {
        if (drawn[centres[first]])
            continue;
        drawn[centres[first]] = true;
        int64_t ns[CELLS] = {0};
        struct hp_rank_set members = {0};
        for (size_t i = first; i < timelines.count; i++) {
            if (centres[i] != centres[first])
                continue;
            int32_t number =
                timelines.of_gpus ? (int32_t)timelines.items[i].gpu : timelines.items[i].rank;
            hp_rank_set_add(&members, number, number);
            for (size_t cell = 0; cell < CELLS; cell++)
                hp_ns_add(&ns[cell], timelines.items[i].ns[cell]);
        }
        *HP_PUSH(*lines) =
            (struct line){label_for(&members, timelines.of_gpus), draw(ns, timelines.of_gpus)};
        hp_rank_set_deinit(&members);
    }
    free(drawn);
    free(centres);
}

static bool calls_cuda(const struct hp_query *query)
{
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_kind(query, f) == HP_FRAME_CUDA)
            return true;
    return false;
}

bool hp_timeline_compose(const struct hp_query *query, size_t groups, struct hp_document *document)
{
    if (!any_is_traced(query))
        return false;
    struct timelines gpus = timelines_of(query, true);
    struct lines lines = {0};
    add_lines(&lines, timelines_of(query, false), groups);
    add_lines(&lines, gpus, groups);
    const struct hp_state_timeline_row *any = query->run.activity.timelines.items;
    hp_document_line(document, "Timeline from %s to %s (# compute, M MPI, %s. idle):",
                     any->begin_ns ? hp_format_time((double)any->begin_ns).text : "0",
                     hp_format_time((double)any->end_ns).text,
                     calls_cuda(query) ? "c CUDA call, " : "");
    size_t width =
        query->run.collector_rows[HP_GPU_ACTIVITY_TABLE].count ? HP_TRACK_LABEL_WIDTH : 0;
    for (size_t i = 0; i < lines.count; i++)
        width = HP_MAX(width, strlen(lines.items[i].label.text));
    struct hp_table *chart = hp_document_chart(document, width);
    for (size_t i = 0; i < lines.count; i++)
        hp_chart_add_row(chart, lines.items[i].label.text, lines.items[i].picture.text, NULL);
    if (gpus.count)
        hp_document_line(
            document,
            "On a GPU: K kernel, N NCCL, = copy; k, n and - where it is idle for over half the "
            "time.");
    hp_gpu_activity_compose(query, HP_MIN(groups, SAMPLED_GPUS), width, document);
    free(lines.items);
    return true;
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    if (!hp_timeline_compose(context->query, hp_view_row_limit(context, HP_TIMELINE_GROUPS),
                             document))
        hp_document_paragraph(document, "", note_not_traced);
}

const struct hp_view hp_timeline_view = {
    .name = "timeline",
    .summary = "Compute, MPI, kernels, copies and idle time as the run goes on",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
