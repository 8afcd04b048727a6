#include "analysis/viewer/report.h"

#include "analysis/viewer/page.h"
#include "analysis/viewer/parts.h"
#include "analysis/viewer/timeline/tile.h"
#include "merge/run/merged_file.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first attempt's limits, which nearly always fit. They also bound the time that it takes. */
enum {
    EXACT_EVENTS = 600000, /* a run with no more than these is there whole */
    SPANS = 200000,
    EVENTS_PER_SPAN = 100, /* a larger run can afford more spans, */
    MAX_SPANS = 800000,    /* up to these */
    EFFORT_PER_SPAN = 12,
    SPANS_PER_PIXEL = 2, /* a thread has several layers, but not all are full */
    MIN_PIXELS = 48,
    MAX_PIXELS = 16384,
    TRACKS = 16384,
    ROWS = 5000,
    CELLS = 270000,
    LONGEST_TEXT = 8192,
    SHORTEST_TEXT = 64,
    MAX_HALVINGS = 16
};

enum {
    BYTES_BEFORE_TITLE = 1024 /* at most, in every version of the page */
};

/* Rises when a view or chart computes differently from the same merged.h5. A change of the page, of
 * hprof's version or of the views' columns is noticed without it. */
static const uint64_t REPORT_VERSION = 1;

struct report {
    const struct hp_call_tree *tree;
    struct hp_timeline *timeline;
    unsigned halvings; /* of every limit */
    HP_ARRAY(uint32_t) tracks;
    size_t tracks_left_out;
    struct hp_short_text stamp;
};

static size_t limit(const struct report *report, size_t first)
{
    return HP_MAX(first >> report->halvings, 1);
}

static bool is_main_thread(const struct hp_timeline *timeline, uint32_t track)
{
    if (hp_timeline_indexed_track(timeline, track))
        return false;
    const struct hp_rank_row *rank = &timeline->run->ranks.items[timeline->threads[track].rank];
    return track - rank->threads.first == rank->main_thread;
}

/* If not all fit: main threads before other tracks, each of evenly spaced ranks. */
static void choose_tracks(struct report *report)
{
    const struct hp_timeline *timeline = report->timeline;
    size_t room = limit(report, TRACKS), counts[2] = {0};
    for (uint32_t track = 0; track < hp_timeline_track_count(timeline); track++)
        if (hp_timeline_shows(timeline, track))
            counts[is_main_thread(timeline, track)]++;
    size_t main_stride = HP_MAX((counts[true] + room - 1) / room, 1);
    size_t rest = HP_MAX(room - counts[true] / main_stride, 1);
    size_t other_stride = main_stride * (counts[false] / main_stride / rest + 1);
    report->tracks.count = 0;
    for (uint32_t track = 0; track < hp_timeline_track_count(timeline); track++) {
        if (!hp_timeline_shows(timeline, track))
            continue;
        uint32_t rank = hp_timeline_rank_of(timeline, track);
        bool is_main = is_main_thread(timeline, track);
        if (rank % (is_main ? main_stride : other_stride) == 0 && (is_main || rest > 0)) {
            *HP_PUSH(report->tracks) = track;
            rest -= !is_main;
        }
    }
    report->tracks_left_out = counts[false] + counts[true] - report->tracks.count;
}

/* Tracks with few events, as of helper threads, leave their share to the others. */
static size_t count_busy_tracks(const struct report *report)
{
    const struct hp_timeline *timeline = report->timeline;
    size_t busy = 0;
    for (size_t i = 0; i < report->tracks.count; i++) {
        uint32_t track = report->tracks.items[i];
        const struct hp_track *indexed = hp_timeline_indexed_track(timeline, track);
        uint64_t events = indexed ? indexed->item_count : timeline->threads[track].event_count;
        busy += events > MIN_PIXELS;
    }
    return HP_MAX(busy, 1);
}

static bool has_messages(const struct hp_timeline *timeline)
{
    return timeline->event_count <= EXACT_EVENTS;
}

static struct hp_tile_request plan_tile(const struct report *report)
{
    const struct hp_timeline *timeline = report->timeline;
    struct hp_tile_request request = {.to = HP_TIME_LIMIT,
                                      .tracks = report->tracks.items,
                                      .track_count = report->tracks.count,
                                      .effort = UINT64_MAX,
                                      .max_bin_ns = INT64_MAX,
                                      .max_messages =
                                          has_messages(timeline) ? limit(report, EXACT_EVENTS) : 0};
    uint64_t events = timeline->event_count;
    for (size_t i = 0; i < timeline->index.tracks.count; i++)
        events += timeline->index.tracks.items[i].item_count;
    if (events <= limit(report, EXACT_EVENTS))
        return request;
    size_t spans = limit(report, HP_MIN(HP_MAX(events / EVENTS_PER_SPAN, SPANS), MAX_SPANS));
    size_t pixels = spans / SPANS_PER_PIXEL / count_busy_tracks(report);
    pixels = HP_MIN(HP_MAX(pixels, limit(report, MIN_PIXELS)), MAX_PIXELS);
    request.pixel_ns = timeline->end / (int64_t)pixels + 1;
    request.effort = spans * EFFORT_PER_SPAN;
    return request;
}

/* Returns the data in gzip's format. */
static uint8_t *pack(struct report *report, size_t *size)
{
    struct hp_json json;
    hp_json_init(&json);
    json.longest_text = HP_MAX(limit(report, LONGEST_TEXT), SHORTEST_TEXT);
    choose_tracks(report);
    hp_json_object(&json, NULL);
    hp_json_object(&json, "layout");
    hp_layout_write(report->timeline, report->tracks.items, report->tracks.count, &json);
    hp_views_write(&json);
    hp_json_integer(&json, "tracksLeftOut", (int64_t)report->tracks_left_out);
    hp_json_end_object(&json);
    struct hp_tile_request request = plan_tile(report);
    hp_tile_write(report->timeline, &request, &json, "tile");
    hp_json_object(&json, "parts");
    hp_parts_write_all(
        &(struct hp_view_context){.query = report->tree->query, .tree = report->tree},
        (struct hp_part_limits){limit(report, ROWS), limit(report, CELLS)}, &json);
    hp_json_end_object(&json);
    hp_json_end_object(&json);
    hp_json_finish(&json);
    uint8_t *packed = hp_gzip(json.text, json.size, size);
    free(json.text);
    return packed;
}

static int save(const char *folder, const char *path, const uint8_t *data, size_t size,
                const char *stamp, struct hp_error *err)
{
    const char *temporary = hp_merge_output_begin(folder, path, err);
    if (!temporary)
        return -1;
    errno = 0;
    FILE *out = fopen(temporary, "we");
    bool written = out != NULL;
    if (out) {
        fputs(hp_page_head, out);
        char *encoded = hp_base64(data, size);
        fputs(encoded, out);
        free(encoded);
        fputs(hp_page_tail, out);
        fputs(stamp, out);
        written = !ferror(out);
        written = fclose(out) == 0 && written;
    }
    if (written)
        return hp_merge_output_commit(folder, path, err);
    hp_merge_output_fail(folder, errno ? errno : EIO, err);
    hp_merge_output_abandon();
    return -1;
}

static int write_within(struct report *report, const char *folder, const char *path,
                        size_t max_bytes, struct hp_error *err)
{
    struct hp_timeline *timeline = report->timeline;
    if (!has_messages(timeline) && timeline->run->pairs.count)
        hp_track_index_note(&timeline->index, "Messages are left out of so large a run's report.");
    if (hp_timeline_index_tracks(timeline, err) < 0)
        return -1;
    size_t page_bytes = strlen(hp_page_head) + strlen(hp_page_tail) + strlen(report->stamp.text);
    for (; report->halvings <= MAX_HALVINGS; report->halvings++) {
        size_t size;
        uint8_t *data = pack(report, &size);
        bool fits = page_bytes + (size + 2) / 3 * 4 < max_bytes;
        int status = fits ? save(folder, path, data, size, report->stamp.text, err) : 0;
        free(data);
        if (fits)
            return status;
    }
    return hp_fail(err, "the run does not fit in %s; open it with hprof-view",
                   hp_format_bytes((double)max_bytes).text);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return hp_hash_mix(hash, hp_hash_bytes(text, strlen(text)));
}

/* The report's last line: a hash of all that its contents depend on. It is the same for a copy of
 * the run, so that copying does not make a report outdated. */
static int make_stamp(const char *merged, struct hp_short_text *stamp, struct hp_error *err)
{
    struct hp_merged_file *file = hp_merged_file_open(merged, NULL, err);
    if (!file)
        return -1;
    struct hp_run run = {0};
    int status = hp_merged_file_require_current(file, err);
    if (status == 0)
        status = hp_merged_file_read(file, HP_READ_SUMMARY, &run, err);
    if (status == 0) {
        uint64_t hash = hp_hash_mix(REPORT_VERSION, hp_merged_file_analysis_version(file));
        hash = hp_hash_mix(hash, run.summary.items->inputs);
        /* The strings differ if the same rank files were merged with other debug files. */
        hash = hp_hash_mix(hash, hp_hash_bytes(run.strings.bytes.items, run.strings.bytes.count));
        hash = mix_text(mix_text(mix_text(hash, HP_VERSION), hp_page_head), hp_page_tail);
        for (size_t i = 0; hp_views[i]; i++)
            for (const struct hp_column *column = hp_views[i]->columns; column->name; column++)
                hash = mix_text(hash, column->name);
        *stamp = hp_format_short("<!-- hprof report %016" PRIx64 " -->\n", hash);
    }
    hp_run_deinit(&run);
    hp_merged_file_close(file);
    return status;
}

/* The caller frees these two. */
static char *folder_of(const char *merged)
{
    int prefix = (int)(hp_base_name(merged) - merged);
    return prefix ? hp_format("%.*s", HP_MAX(prefix - 1, 1), merged) : hp_strdup(".");
}

static char *report_beside(const char *merged)
{
    return hp_format("%.*s%s", (int)(hp_base_name(merged) - merged), merged, HP_REPORT_NAME);
}

char *hp_report_write(const struct hp_call_tree *tree, size_t max_bytes, struct hp_error *err)
{
    const char *merged = tree->query->path;
    struct report report = {.tree = tree};
    if (make_stamp(merged, &report.stamp, err) < 0)
        return NULL;
    char *folder = folder_of(merged), *path = report_beside(merged);
    report.timeline = hp_timeline_open(merged, folder, err);
    if (!report.timeline || write_within(&report, folder, path, max_bytes, err) < 0) {
        unlink(path); /* an earlier merge's would be mistaken for this one's */
        free(path);
        path = NULL;
    }
    hp_timeline_close(report.timeline);
    free(report.tracks.items);
    free(folder);
    return path;
}

/* False also if there is no report, or if the file of that name is not hprof's. */
static bool is_outdated(const char *path, const char *merged)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;
    char head[BYTES_BEFORE_TITLE + 1] = "";
    struct hp_short_text expected, found = {""};
    struct hp_error ignored; /* the command reports an unreadable merged.h5 itself */
    bool outdated = false;
    if (pread(fd, head, sizeof head - 1, 0) > 0 && strstr(head, "<title>hprof</title>") &&
        make_stamp(merged, &expected, &ignored) == 0) {
        size_t length = strlen(expected.text);
        off_t at = lseek(fd, -(off_t)length, SEEK_END);
        outdated = pread(fd, found.text, length, at) < 0 || strcmp(found.text, expected.text) != 0;
    }
    close(fd);
    return outdated;
}

static int remake(const char *merged, struct hp_error *err)
{
    struct hp_query *query = hp_query_load(merged, &(struct hp_selection){.to_ns = INT64_MAX}, err);
    if (!query)
        return -1;
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    char *path = hp_report_write(&tree, HP_REPORT_MAX_BYTES, err);
    int status = path ? 0 : -1;
    free(path);
    hp_call_tree_deinit(&tree);
    hp_query_destroy(query);
    return status;
}

int hp_report_refresh(const char *merged, struct hp_error *err)
{
    /* A report belongs to the merged.h5 beside it, not to a copy of that under another name. */
    if (strcmp(hp_base_name(merged), HP_MERGED_NAME) != 0)
        return 0;
    char *folder = folder_of(merged), *path = report_beside(merged);
    int status = access(folder, W_OK) == 0 && is_outdated(path, merged) ? remake(merged, err) : 0;
    free(path);
    free(folder);
    return status;
}
