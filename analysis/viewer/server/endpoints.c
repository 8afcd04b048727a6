#include "analysis/viewer/server/endpoints.h"

#include "analysis/diagnosis/diff.h"
#include "analysis/viewer/parts.h"
#include "analysis/viewer/timeline/tile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PIXELS = 16384,
    MAX_TRACKS = 1024,
    TILE_EFFORT = 1000000, /* decoded events: about a third of the 200 ms that a zoom may take */
    MAX_BIN_PIXELS = 24,   /* so a block is decoded at the latest when it fills the screen */
    MAX_MESSAGES = 4000,
    MAX_ROWS = 20000,
    MAX_CELLS = 1000000,
};

static const char *text_parameter(const struct hp_api_request *request, const char *name)
{
    return request->parameter(request->context, name);
}

static bool read_number(const char *text, char **end, int64_t max, int64_t *value)
{
    errno = 0;
    *value = strtoll(text, end, 10);
    return !errno && *end != text && *value >= 0 && *value <= max;
}

/* Leaves `value` alone if the parameter is absent. */
static int number_parameter(const struct hp_api_request *request, const char *name, int64_t max,
                            int64_t *value, struct hp_error *err)
{
    const char *text = text_parameter(request, name);
    char *end;
    if (text && (!read_number(text, &end, max, value) || *end))
        return hp_fail(err, "'%s' must be a whole number from 0 to %lld", name, (long long)max);
    return 0;
}

static struct hp_served_run *run_of(const struct hp_api_request *request, const char *name,
                                    struct hp_error *err)
{
    int64_t number = 0;
    if (number_parameter(request, name, (int64_t)request->list->runs.count - 1, &number, err) < 0)
        return NULL;
    return &request->list->runs.items[number];
}

static struct hp_timeline *timeline_of(const struct hp_api_request *request, struct hp_error *err)
{
    struct hp_served_run *run = run_of(request, "run", err);
    return run ? hp_run_list_timeline(request->list, run, err) : NULL;
}

static const char *merged_of(const struct hp_api_request *request, const char *name,
                             struct hp_error *err)
{
    struct hp_served_run *run = run_of(request, name, err);
    return run ? hp_run_list_merged(request->list, run, err) : NULL;
}

static int answer_runs(const struct hp_api_request *request, struct hp_json *json,
                       struct hp_error *err)
{
    (void)err;
    hp_run_list_write(request->list, json);
    return 0;
}

static void write_indexing(const struct hp_served_run *run, struct hp_json *json)
{
    hp_json_boolean(json, "indexing", run->indexer != 0);
}

static int answer_stage(const struct hp_api_request *request, struct hp_json *json,
                        struct hp_error *err)
{
    if (!timeline_of(request, err))
        return -1;
    hp_json_object(json, NULL);
    write_indexing(run_of(request, "run", err), json);
    hp_json_end_object(json);
    return 0;
}

static int answer_layout(const struct hp_api_request *request, struct hp_json *json,
                         struct hp_error *err)
{
    const struct hp_timeline *timeline = timeline_of(request, err);
    if (!timeline)
        return -1;
    HP_ARRAY(uint32_t) tracks = {0};
    for (uint32_t track = 0; track < hp_timeline_track_count(timeline); track++)
        if (hp_timeline_shows(timeline, track))
            *HP_PUSH(tracks) = track;
    hp_json_object(json, NULL);
    hp_layout_write(timeline, tracks.items, tracks.count, json);
    hp_views_write(json);
    write_indexing(run_of(request, "run", err), json);
    hp_json_end_object(json);
    free(tracks.items);
    return 0;
}

/* Tracks that the index does not have yet, as just after the run was opened again, are left out. */
static int read_tracks(const char *text, const struct hp_timeline *timeline, uint32_t *tracks,
                       size_t *count, struct hp_error *err)
{
    for (char *end; text && *text; text = *end ? end + 1 : end) {
        int64_t track;
        if (*count == MAX_TRACKS || !read_number(text, &end, UINT32_MAX, &track) ||
            (*end && *end != ','))
            return hp_fail(err, "'tracks' must be at most %d numbers, joined by commas",
                           MAX_TRACKS);
        if ((size_t)track < hp_timeline_track_count(timeline))
            tracks[(*count)++] = (uint32_t)track;
    }
    return 0;
}

static int answer_tile(const struct hp_api_request *request, struct hp_json *json,
                       struct hp_error *err)
{
    struct hp_timeline *timeline = timeline_of(request, err);
    uint32_t tracks[MAX_TRACKS];
    struct hp_tile_request tile = {
        .tracks = tracks, .effort = TILE_EFFORT, .max_messages = MAX_MESSAGES};
    int64_t pixels = 0;
    if (!timeline || number_parameter(request, "from", HP_TIME_LIMIT, &tile.from, err) < 0 ||
        number_parameter(request, "to", HP_TIME_LIMIT, &tile.to, err) < 0 ||
        number_parameter(request, "pixels", MAX_PIXELS, &pixels, err) < 0 ||
        read_tracks(text_parameter(request, "tracks"), timeline, tracks, &tile.track_count, err) <
            0)
        return -1;
    if (tile.to <= tile.from || !pixels)
        return hp_fail(err, "a tile needs 'pixels', and a 'to' that is later than its 'from'");
    tile.pixel_ns = (tile.to - tile.from) / pixels;
    tile.max_bin_ns = HP_MIN(tile.pixel_ns, INT64_MAX / MAX_BIN_PIXELS) * MAX_BIN_PIXELS;
    hp_tile_write(timeline, &tile, json, NULL);
    return 0;
}

static int prepare_search(const struct hp_api_request *request, struct hp_error *err)
{
    return timeline_of(request, err) ? 0 : -1;
}

static int answer_search(const struct hp_api_request *request, struct hp_json *json,
                         struct hp_error *err)
{
    struct hp_search search = {.text = text_parameter(request, "text"),
                               .backward = text_parameter(request, "backward") != NULL};
    int64_t track = 0;
    if (number_parameter(request, "time", HP_TIME_LIMIT, &search.time, err) < 0 ||
        number_parameter(request, "track", UINT32_MAX, &track, err) < 0)
        return -1;
    if (!search.text || !*search.text)
        return hp_fail(err, "a search needs a 'text'");
    search.track = (uint32_t)track;
    hp_search_write(timeline_of(request, err), &search, json);
    return 0;
}

/* The caller deinitialises its ranks, also after a failure. */
static int read_selection(const struct hp_api_request *request, struct hp_selection *selection,
                          struct hp_error *err)
{
    const char *ranks = text_parameter(request, "ranks");
    *selection = (struct hp_selection){.to_ns = INT64_MAX};
    if (number_parameter(request, "from", HP_TIME_LIMIT, &selection->from_ns, err) < 0 ||
        number_parameter(request, "to", HP_TIME_LIMIT, &selection->to_ns, err) < 0 ||
        (ranks && *ranks && hp_parse_rank_set(ranks, &selection->ranks, err) < 0))
        return -1;
    return selection->from_ns < selection->to_ns ? 0 : hp_fail(err, "the span of time is empty");
}

static int prepare_parts(const struct hp_api_request *request, struct hp_error *err)
{
    return merged_of(request, "run", err) ? 0 : -1;
}

struct part_names {
    char *text;
    HP_ARRAY(const char *) all;
};

static int read_names(const char *text, struct part_names *names, bool *with_waits,
                      struct hp_error *err)
{
    char *rest = names->text = hp_strdup(text ? text : "");
    for (const char *name; (name = strsep(&rest, ","));) {
        if (!hp_part_exists(name))
            return hp_fail(err, "there is no view '%.100s'", name);
        *with_waits |= hp_part_reads_waits(name);
        *HP_PUSH(names->all) = name;
    }
    return 0;
}

static int write_parts(const struct hp_query *query, const struct part_names *names,
                       const char *operand, struct hp_json *json, struct hp_error *err)
{
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    struct hp_view_context context = {.query = query, .tree = &tree, .operand = operand};
    int status = 0;
    hp_json_object(json, NULL);
    for (size_t i = 0; i < names->all.count && status == 0; i++) {
        const struct hp_view *view = hp_view_find(names->all.items[i]);
        if (operand && view && view->check_operand)
            status = view->check_operand(&context, err);
        if (status == 0)
            hp_part_write(names->all.items[i], &context,
                          (struct hp_part_limits){.rows = MAX_ROWS, .cells = MAX_CELLS}, json);
    }
    hp_json_end_object(json);
    hp_call_tree_deinit(&tree);
    return status;
}

static int answer_parts(const struct hp_api_request *request, struct hp_json *json,
                        struct hp_error *err)
{
    struct hp_selection selection;
    struct part_names names = {0};
    struct hp_query *query = NULL;
    if (read_selection(request, &selection, err) == 0 &&
        read_names(text_parameter(request, "names"), &names, &selection.with_waits, err) == 0)
        query = hp_query_load(merged_of(request, "run", err), &selection, err);
    int status =
        query ? write_parts(query, &names, text_parameter(request, "operand"), json, err) : -1;
    hp_query_destroy(query);
    hp_rank_set_deinit(&selection.ranks);
    free(names.all.items);
    free(names.text);
    return status;
}

static int prepare_diff(const struct hp_api_request *request, struct hp_error *err)
{
    return merged_of(request, "a", err) && merged_of(request, "b", err) ? 0 : -1;
}

static void write_diff(struct hp_query *const *queries, struct hp_json *json)
{
    struct hp_call_tree trees[2];
    hp_call_tree_init(&trees[0], queries[0]);
    hp_call_tree_init(&trees[1], queries[1]);
    struct hp_table table;
    hp_diff_tabulate(trees, &table);
    hp_table_cut(&table, MAX_ROWS);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < queries[side]->run.notes.count; i++)
            hp_table_note(&table, "Run %c: %s", 'A' + side, hp_query_note(queries[side], i));
        hp_call_tree_deinit(&trees[side]);
    }
    hp_json_object(json, NULL);
    hp_table_write_part(&table, json);
    hp_json_end_object(json);
    hp_table_deinit(&table);
}

static int answer_diff(const struct hp_api_request *request, struct hp_json *json,
                       struct hp_error *err)
{
    const struct hp_selection all = {.to_ns = INT64_MAX};
    struct hp_query *queries[2] = {hp_query_load(merged_of(request, "a", err), &all, err)};
    if (queries[0])
        queries[1] = hp_query_load(merged_of(request, "b", err), &all, err);
    int status = queries[1] ? 0 : -1;
    if (status == 0)
        write_diff(queries, json);
    hp_query_destroy(queries[0]);
    hp_query_destroy(queries[1]);
    return status;
}

static const struct hp_api_endpoint endpoints[] = {
    {.name = "runs", .answer = answer_runs},
    {.name = "stage", .answer = answer_stage},
    {.name = "layout", .answer = answer_layout},
    {.name = "tile", .answer = answer_tile},
    {.name = "search", .prepare = prepare_search, .answer = answer_search},
    {.name = "parts", .prepare = prepare_parts, .answer = answer_parts},
    {.name = "diff", .prepare = prepare_diff, .answer = answer_diff},
};

const struct hp_api_endpoint *hp_api_endpoint_find(const char *name)
{
    for (size_t i = 0; i < HP_COUNT_OF(endpoints); i++)
        if (strcmp(endpoints[i].name, name) == 0)
            return &endpoints[i];
    return NULL;
}
