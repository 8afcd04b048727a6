#include "analysis/viewer/server/routes.h"

#include "analysis/diagnosis/diff.h"
#include "analysis/viewer/parts.h"
#include "analysis/viewer/timeline/tile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PIXELS = 16384,
    MAX_TRACKS = 1024,
    TILE_EFFORT = 1000000,    /* events, which take a third of the time that a zoom may */
    COARSEST_BIN_PIXELS = 24, /* so a block is read at the latest when it fills the screen */
    MAX_MESSAGES = 4000,
    MAX_ROWS = 20000,
    MAX_CELLS = 1000000,
};

static const char *text_of(const struct hp_question *question, const char *name)
{
    return question->parameter(question->context, name);
}

static bool read_number(const char *text, char **end, int64_t most, int64_t *value)
{
    errno = 0;
    *value = strtoll(text, end, 10);
    return !errno && *end != text && *value >= 0 && *value <= most;
}

/* Leaves `value` alone if the parameter is absent. */
static int number_of(const struct hp_question *question, const char *name, int64_t most,
                     int64_t *value, struct hp_error *err)
{
    const char *text = text_of(question, name);
    char *end;
    if (text && (!read_number(text, &end, most, value) || *end))
        return hp_fail(err, "'%s' must be a whole number from 0 to %lld", name, (long long)most);
    return 0;
}

static struct hp_served_run *run_of(const struct hp_question *question, const char *name,
                                    struct hp_error *err)
{
    int64_t number = 0;
    if (number_of(question, name, (int64_t)question->library->runs.count - 1, &number, err) < 0)
        return NULL;
    return &question->library->runs.items[number];
}

static struct hp_scene *scene_of(const struct hp_question *question, struct hp_error *err)
{
    struct hp_served_run *run = run_of(question, "run", err);
    return run ? hp_library_scene(question->library, run, err) : NULL;
}

static const char *merged_of(const struct hp_question *question, const char *name,
                             struct hp_error *err)
{
    struct hp_served_run *run = run_of(question, name, err);
    return run ? hp_library_merged(question->library, run, err) : NULL;
}

static int answer_runs(const struct hp_question *question, struct hp_json *json,
                       struct hp_error *err)
{
    (void)err;
    hp_library_write(question->library, json);
    return 0;
}

static void write_stage(const struct hp_served_run *run, struct hp_json *json)
{
    hp_json_integer(json, "stage", run->stage);
    hp_json_boolean(json, "indexing", run->stage < HP_INDEX_STAGES);
}

static int answer_stage(const struct hp_question *question, struct hp_json *json,
                        struct hp_error *err)
{
    if (!scene_of(question, err))
        return -1;
    hp_json_object(json, NULL);
    write_stage(run_of(question, "run", err), json);
    hp_json_end_object(json);
    return 0;
}

static int answer_layout(const struct hp_question *question, struct hp_json *json,
                         struct hp_error *err)
{
    const struct hp_scene *scene = scene_of(question, err);
    if (!scene)
        return -1;
    HP_ARRAY(uint32_t) tracks = {0};
    for (uint32_t track = 0; track < hp_scene_track_count(scene); track++)
        if (hp_layout_shows(scene, track))
            *HP_PUSH(tracks) = track;
    hp_json_object(json, NULL);
    hp_layout_write(scene, tracks.items, tracks.count, json);
    hp_views_write(json);
    write_stage(run_of(question, "run", err), json);
    hp_json_end_object(json);
    free(tracks.items);
    return 0;
}

/* Tracks that the shelf does not have, as just after the run was opened again, are left out. */
static int read_tracks(const char *text, const struct hp_scene *scene, uint32_t *tracks,
                       size_t *count, struct hp_error *err)
{
    for (char *end; text && *text; text = *end ? end + 1 : end) {
        int64_t track;
        if (*count == MAX_TRACKS || !read_number(text, &end, UINT32_MAX, &track) ||
            (*end && *end != ','))
            return hp_fail(err, "'tracks' must be at most %d numbers, joined by commas",
                           MAX_TRACKS);
        if ((size_t)track < hp_scene_track_count(scene))
            tracks[(*count)++] = (uint32_t)track;
    }
    return 0;
}

static int answer_tile(const struct hp_question *question, struct hp_json *json,
                       struct hp_error *err)
{
    struct hp_scene *scene = scene_of(question, err);
    uint32_t tracks[MAX_TRACKS];
    struct hp_tile_request request = {
        .tracks = tracks, .effort = TILE_EFFORT, .most_messages = MAX_MESSAGES};
    int64_t pixels = 0;
    if (!scene || number_of(question, "from", HP_TIME_LIMIT, &request.from, err) < 0 ||
        number_of(question, "to", HP_TIME_LIMIT, &request.to, err) < 0 ||
        number_of(question, "pixels", MAX_PIXELS, &pixels, err) < 0 ||
        read_tracks(text_of(question, "tracks"), scene, tracks, &request.track_count, err) < 0)
        return -1;
    if (request.to <= request.from || !pixels)
        return hp_fail(err, "a tile needs 'pixels', and a 'to' that is later than its 'from'");
    request.pixel = (request.to - request.from) / pixels;
    request.coarsest_bin =
        HP_MIN(request.pixel, INT64_MAX / COARSEST_BIN_PIXELS) * COARSEST_BIN_PIXELS;
    hp_tile_write(scene, &request, json, NULL);
    return 0;
}

static int prepare_search(const struct hp_question *question, struct hp_error *err)
{
    return scene_of(question, err) ? 0 : -1;
}

static int answer_search(const struct hp_question *question, struct hp_json *json,
                         struct hp_error *err)
{
    struct hp_search search = {.text = text_of(question, "text"),
                               .backward = text_of(question, "backward") != NULL};
    int64_t track = 0;
    if (number_of(question, "time", HP_TIME_LIMIT, &search.time, err) < 0 ||
        number_of(question, "track", UINT32_MAX, &track, err) < 0)
        return -1;
    if (!search.text || !*search.text)
        return hp_fail(err, "a search needs a 'text'");
    search.track = (uint32_t)track;
    hp_search_write(scene_of(question, err), &search, json);
    return 0;
}

/* The caller deinitialises its ranks, also after a failure. */
static int read_selection(const struct hp_question *question, struct hp_selection *selection,
                          struct hp_error *err)
{
    const char *ranks = text_of(question, "ranks");
    *selection = (struct hp_selection){.to_ns = INT64_MAX};
    if (number_of(question, "from", HP_TIME_LIMIT, &selection->from_ns, err) < 0 ||
        number_of(question, "to", HP_TIME_LIMIT, &selection->to_ns, err) < 0 ||
        (ranks && *ranks && hp_parse_rank_set(ranks, &selection->ranks, err) < 0))
        return -1;
    return selection->from_ns < selection->to_ns ? 0 : hp_fail(err, "the span of time is empty");
}

static int prepare_parts(const struct hp_question *question, struct hp_error *err)
{
    return merged_of(question, "run", err) ? 0 : -1;
}

struct names {
    char *text;
    HP_ARRAY(const char *) all;
};

static int read_names(const char *text, struct names *names, bool *with_waits, struct hp_error *err)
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

static int write_parts(const struct hp_profile *profile, const struct names *names,
                       const char *operand, struct hp_json *json, struct hp_error *err)
{
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, profile);
    struct hp_study study = {.profile = profile, .tree = &tree, .operand = operand};
    int status = 0;
    hp_json_object(json, NULL);
    for (size_t i = 0; i < names->all.count && status == 0; i++) {
        const struct hp_view *view = hp_view_find(names->all.items[i]);
        if (operand && view && view->check_operand)
            status = view->check_operand(&study, err);
        if (status == 0)
            hp_part_write(names->all.items[i], &study, (struct hp_part_limits){MAX_ROWS, MAX_CELLS},
                          json);
    }
    hp_json_end_object(json);
    hp_call_tree_deinit(&tree);
    return status;
}

static int answer_parts(const struct hp_question *question, struct hp_json *json,
                        struct hp_error *err)
{
    struct hp_selection selection;
    struct names names = {0};
    struct hp_profile *profile = NULL;
    if (read_selection(question, &selection, err) == 0 &&
        read_names(text_of(question, "names"), &names, &selection.with_waits, err) == 0)
        profile = hp_profile_load(merged_of(question, "run", err), &selection, err);
    int status =
        profile ? write_parts(profile, &names, text_of(question, "operand"), json, err) : -1;
    hp_profile_destroy(profile);
    hp_rank_set_deinit(&selection.ranks);
    free(names.all.items);
    free(names.text);
    return status;
}

static int prepare_diff(const struct hp_question *question, struct hp_error *err)
{
    return merged_of(question, "a", err) && merged_of(question, "b", err) ? 0 : -1;
}

static void write_diff(struct hp_profile *const *profiles, struct hp_json *json)
{
    struct hp_call_tree trees[2];
    hp_call_tree_init(&trees[0], profiles[0]);
    hp_call_tree_init(&trees[1], profiles[1]);
    struct hp_table table;
    hp_diff_tabulate(trees, &table);
    hp_table_cut(&table, MAX_ROWS);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < profiles[side]->note_count; i++)
            hp_table_note(&table, "Run %c: %s", 'A' + side, profiles[side]->notes[i]);
        hp_call_tree_deinit(&trees[side]);
    }
    hp_json_object(json, NULL);
    hp_table_write_part(&table, json);
    hp_json_end_object(json);
    hp_table_deinit(&table);
}

static int answer_diff(const struct hp_question *question, struct hp_json *json,
                       struct hp_error *err)
{
    const struct hp_selection all = {.to_ns = INT64_MAX};
    struct hp_profile *profiles[2] = {hp_profile_load(merged_of(question, "a", err), &all, err)};
    if (profiles[0])
        profiles[1] = hp_profile_load(merged_of(question, "b", err), &all, err);
    int status = profiles[1] ? 0 : -1;
    if (status == 0)
        write_diff(profiles, json);
    hp_profile_destroy(profiles[0]);
    hp_profile_destroy(profiles[1]);
    return status;
}

static const struct hp_route routes[] = {
    {.name = "runs", .answer = answer_runs},
    {.name = "stage", .answer = answer_stage},
    {.name = "layout", .answer = answer_layout},
    {.name = "tile", .answer = answer_tile},
    {.name = "search", .prepare = prepare_search, .answer = answer_search},
    {.name = "parts", .prepare = prepare_parts, .answer = answer_parts},
    {.name = "diff", .prepare = prepare_diff, .answer = answer_diff},
};

const struct hp_route *hp_route_find(const char *name)
{
    for (size_t i = 0; i < HP_COUNT_OF(routes); i++)
        if (strcmp(routes[i].name, name) == 0)
            return &routes[i];
    return NULL;
}
