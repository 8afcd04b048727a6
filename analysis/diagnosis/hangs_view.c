#include "analysis/diagnosis/hangs_view.h"

#include "analysis/diagnosis/hang_text.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"
#include "analysis/text/layout.h"
#include "analysis/text/prose.h"

#include <stdlib.h>

enum {
    GROUPS_LISTED = 20,
    FRAMES_LISTED = 12
};

static const char all_finished[] = "Every one of these ranks ran to its end, so none hangs.";

static const struct hp_column columns[] = {
    {.name = "ranks", .type = HP_RANKS},
    {.name = "count", .type = HP_INTEGER},
    {.name = "state", .type = HP_TEXT},
    {.name = "name", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "min_s", .type = HP_SECONDS},
    {.name = "max_s", .type = HP_SECONDS},
    {.name = "waits_for", .type = HP_RANKS},
    {.name = "tag", .type = HP_INTEGER},
    {.name = "communicator", .type = HP_TEXT},
    {.name = "awaited", .type = HP_RANKS},
    {.name = "deadlocked", .type = HP_RANKS},
    {.name = "ended", .type = HP_TEXT},
    {.name = "stack", .type = HP_TEXT},
    {0},
};

static const char *const state_names[] = {
    [HP_STOP_IN_CODE] = "in code", [HP_STOP_OUTSIDE] = "outside MPI", [HP_STOP_POLLING] = "polling",
    [HP_STOP_IN_CALL] = "in call", [HP_STOP_FINISHED] = "finished",
};

/* "solve at solver.c:88". The caller frees it. */
static char *describe_frame(const struct hp_call_tree *tree, uint32_t node)
{
    const struct hp_node_row *frame = &tree->query->run.nodes.items[node];
    const char *name = tree->functions[frame->function].name;
    return frame->line
               ? hp_format("%s at %s:%u", name,
                           hp_base_name(hp_query_text(tree->query, frame->file)), frame->line)
               : hp_strdup(name);
}

/* Outermost first and joined by ';', as the tree view's paths are. The caller frees it. */
static char *describe_stack(const struct hp_call_tree *tree, uint32_t node)
{
    HP_ARRAY(uint32_t) nodes = {0};
    for (; node != HP_NONE; node = hp_node_parent(tree->query, node))
        *HP_PUSH(nodes) = node;
    struct hp_prose prose = {0};
    while (nodes.count--) {
        hp_prose_absorb(&prose, describe_frame(tree, nodes.items[nodes.count]));
        hp_prose_add(&prose, "%s", nodes.count ? ";" : "");
    }
    free(nodes.items);
    return hp_prose_take(&prose);
}

/* The group's ranks that are in `set`. The caller frees the text. */
static char *list_among(const struct hp_stop_group *group, const struct hp_rank_set *set)
{
    struct hp_rank_set both = {0};
    for (const struct hp_stop *stop = group->stops; stop < group->stops + group->count; stop++)
        if (hp_rank_set_has(set, stop->rank->rank))
            hp_rank_set_add(&both, stop->rank->rank, stop->rank->rank);
    char *list = hp_rank_set_format(&both, 0);
    hp_rank_set_deinit(&both);
    return list;
}

static void add_row(const struct hp_call_tree *tree, const struct hp_stop_group *group,
                    const struct hp_holdup *holdup, struct hp_table *table)
{
    struct hp_stop_summary summary;
    hp_stop_summary_init(&summary, group, tree->query);
    for (size_t i = 0; i < summary.absent.count; i++)
        hp_rank_set_add(&summary.peers, summary.absent.ranges[i].first,
                        summary.absent.ranges[i].last);
    const struct hp_site *site = &summary.first->site;
    struct hp_phrase ending = hp_ending_text(summary.first->rank);
    char *ranks = hp_rank_set_format(&summary.ranks, 0);
    char *waits_for = hp_rank_set_format(&summary.peers, 0);
    char *awaited = list_among(group, &holdup->awaited);
    char *deadlocked = list_among(group, &holdup->deadlocked);
    char *stack = describe_stack(tree, summary.first->node);
    HP_TABLE_ADD(table, {.text = ranks}, {.integer = hp_rank_set_size(&summary.ranks)},
                 {.text = state_names[summary.first->state]},
                 {.text = hp_call_tree_name(tree, site->function)},
                 {.text = hp_call_tree_name(tree, site->caller)}, {.text = site->file},
                 {.integer = hp_site_line(site)}, {.integer = summary.shortest_ns},
                 {.integer = summary.longest_ns}, {.text = waits_for},
                 {.integer = summary.tag == HP_TAG_ANY ? HP_UNKNOWN : summary.tag},
                 {.text = summary.object ? hp_query_text(tree->query, summary.object->name) : NULL},
                 {.text = awaited}, {.text = deadlocked},
                 {.text = summary.endings_differ ? NULL : ending.text}, {.text = stack});
    free(stack);
    free(deadlocked);
    free(awaited);
    free(waits_for);
    free(ranks);
    hp_stop_summary_deinit(&summary);
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    if (!hp_stops_exist(study->query)) {
        hp_table_note(table, "%s", all_finished);
        return;
    }
    struct hp_stops stops;
    struct hp_holdup holdup;
    hp_stops_init(&stops, study->query);
    hp_holdup_init(&holdup, &stops, study->query);
    for (size_t i = 0; i < stops.groups.count; i++)
        add_row(study->tree, &stops.groups.items[i], &holdup, table);
    char *cause = hp_holdup_describe(&holdup, &stops, study->query);
    if (*cause)
        hp_table_note(table, "%s", cause);
    free(cause);
    hp_holdup_deinit(&holdup);
    hp_stops_deinit(&stops);
}

static void compose_group(const struct hp_call_tree *tree, const struct hp_stop_group *group,
                          struct hp_document *document)
{
    struct hp_stop_summary summary;
    hp_stop_summary_init(&summary, group, tree->query);
    char *text = hp_stop_summary_describe(&summary, tree);
    hp_document_paragraph(document, "  - ", text);
    free(text);
    hp_stop_summary_deinit(&summary);
}

/* Of too many groups, the largest says what most ranks do and the smallest who differs. */
static void compose_groups(const struct hp_call_tree *tree, const struct hp_stops *stops,
                           size_t limit, struct hp_document *document)
{
    size_t count = stops->groups.count, shown = HP_MIN(count, limit);
    for (size_t i = 0; i < shown; i++)
        compose_group(tree, &stops->groups.items[i && i + 1 == shown ? count - 1 : i], document);
    if (shown < count)
        hp_document_line(document, "  - and %s; 'hprof-report hangs --top all' lists them",
                         hp_phrase_count(count - shown, "more group").text);
}

/* A crash if there was one, else a rank that holds the others up, if its stack is known. */
static const struct hp_stop *most_telling(const struct hp_stops *stops,
                                          const struct hp_holdup *holdup)
{
    const struct hp_stop *awaited = NULL;
    for (size_t i = 0; i < stops->all.count; i++) {
        const struct hp_stop *stop = &stops->all.items[i];
        if (stop->state != HP_STOP_IN_CODE && stop->state != HP_STOP_IN_CALL)
            continue;
        if (hp_rank_crashed(stop->rank))
            return stop;
        if (!awaited && stop->state == HP_STOP_IN_CODE &&
            hp_rank_set_has(&holdup->awaited, stop->rank->rank))
            awaited = stop;
    }
    return awaited;
}

static void compose_stack(const struct hp_call_tree *tree, const struct hp_stop *stop,
                          struct hp_document *document)
{
    hp_document_line(document, "Stack of rank %d at %s:", stop->rank->rank,
                     hp_ending_text(stop->rank).text);
    size_t depth = 0;
    for (uint32_t n = stop->node; n != HP_NONE; n = hp_node_parent(tree->query, n), depth++) {
        if (depth >= FRAMES_LISTED)
            continue;
        char *frame = describe_frame(tree, n), *fitted = hp_text_fit(frame, HP_PAGE_WIDTH - 6);
        hp_document_line(document, "  #%-2zu %s", depth, fitted);
        free(fitted);
        free(frame);
    }
    if (depth > FRAMES_LISTED)
        hp_document_line(document, "  and %s; 'hprof-report hangs --format json' has them",
                         hp_phrase_count(depth - FRAMES_LISTED, "outer frame").text);
}

void hp_hangs_compose(const struct hp_call_tree *tree, size_t limit, struct hp_document *document)
{
    struct hp_stops stops;
    struct hp_holdup holdup;
    hp_stops_init(&stops, tree->query);
    hp_holdup_init(&holdup, &stops, tree->query);
    hp_document_line(document,
                     "The run has not finished normally. Where its ranks were last recorded:");
    compose_groups(tree, &stops, limit, document);
    char *cause = hp_holdup_describe(&holdup, &stops, tree->query);
    if (*cause)
        hp_document_paragraph(document, "", cause);
    free(cause);
    const struct hp_stop *stop = most_telling(&stops, &holdup);
    if (stop)
        compose_stack(tree, stop, document);
    hp_holdup_deinit(&holdup);
    hp_stops_deinit(&stops);
}

static void compose(const struct hp_study *study, struct hp_document *document)
{
    if (hp_stops_exist(study->query))
        hp_hangs_compose(study->tree, hp_study_limit(study, GROUPS_LISTED), document);
    else
        hp_document_line(document, "%s", all_finished);
}

const struct hp_view hp_hangs_view = {
    .name = "hangs",
    .summary = "Where the ranks of a hung, killed or crashed run are, and who holds them up",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
