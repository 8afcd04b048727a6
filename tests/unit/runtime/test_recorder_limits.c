/* Random floods of threads, call paths, peers and side rows under random limits: the file never
 * passes its limit, and every call is counted under its function. */
#include "merge/input/collector_tables.h"
#include "merge/input/rank_file.h"
#include "merge/trace/batch.h"
#include "runtime/format/tables/call_statistics.h"
#include "runtime/recorder/collector_rows.h"
#include "runtime/recorder/paths.h"
#include "runtime/recorder/thread_writer.h"
#include "tests/unit/support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FUNCTIONS = 20,
    THREADS = 8,
    CALLS = 20000,
    KIB = 1024
};

struct sums {
    uint64_t calls[FUNCTIONS], sent, written;
};

struct flood {
    struct hp_sink sink;
    struct hp_paths paths;
    struct hp_collector_rows collector_rows;
    struct hp_thread_writer timelines[THREADS];
    uint64_t now, limit;
    uint64_t addresses, peers, files; /* how many there are to choose from */
    struct sums truth;
};

static void begin_thread(struct flood *flood, size_t number)
{
    struct hp_thread_row thread = {.begin = flood->now};
    bool has_row = hp_sink_has_room(&flood->sink, HP_DETAIL_FULL, sizeof thread);
    uint32_t row =
        has_row ? hp_writer_append(flood->sink.writer, HP_TABLE_THREADS, &thread, 1) : HP_NONE;
    hp_thread_writer_begin(&flood->timelines[number], &flood->sink, &thread, row, number == 0);
}

static void add_call(struct flood *flood, struct hp_thread_writer *thread_writer)
{
    uint64_t function = random_below(FUNCTIONS);
    char name[16];
    snprintf(name, sizeof name, "%d", (int)function);
    struct hp_path_row leaf = hp_paths_name(&flood->paths, HP_FRAME_MPI, name);
    struct hp_path_row caller = {.address = random_below(flood->addresses), .module = HP_NONE};
    uint32_t parent = hp_paths_child(&flood->paths, HP_NONE, caller);
    struct hp_event_body event = {
        .begin = flood->now += random_below(1000),
        .signature = {.path = parent == HP_NONE ? hp_paths_orphan(&flood->paths, leaf)
                                                : hp_paths_leaf(&flood->paths, parent, leaf),
                      .op = HP_OP_SEND,
                      .peer = (int32_t)random_below(flood->peers),
                      .sent = random_below(UINT32_MAX)}};
    flood->truth.calls[function]++;
    flood->truth.sent += event.signature.sent;
    hp_thread_writer_add(thread_writer, &event);
}

static void add_call_statistics(struct flood *flood)
{
    char name[32];
    snprintf(name, sizeof name, "/file/%d", (int)random_below(flood->files));
    struct hp_call_statistics_row row = {.head = {1, (int64_t)flood->now, 0, HP_NONE, HP_NONE, 0},
                                         .kind = HP_STATISTICS_FILE,
                                         .name = hp_sink_name(&flood->sink, name, HP_OTHER_FILES),
                                         .written = random_below(UINT32_MAX)};
    flood->truth.written += row.written;
    hp_collector_rows_add(&flood->collector_rows, &flood->sink, HP_CALL_STATISTICS_TABLE, &row);
}

static void flush(struct flood *flood, const char *path)
{
    hp_collector_rows_end_interval(&flood->collector_rows, &flood->sink, HP_CALL_STATISTICS_TABLE);
    struct hp_snapshot snapshot = {.state = {.ticks = flood->now, .rank_process = HP_NONE},
                                   .totals = flood->sink.totals.rows.items,
                                   .total_count = flood->sink.totals.rows.count};
    snapshot.recent[HP_CALL_STATISTICS_TABLE].rows =
        flood->collector_rows.pools[HP_CALL_STATISTICS_TABLE].rows;
    snapshot.recent[HP_CALL_STATISTICS_TABLE].count =
        flood->collector_rows.pools[HP_CALL_STATISTICS_TABLE].count;
    uint64_t bound = hp_writer_size(flood->sink.writer);
    struct hp_error err;
    CHECK_EQUAL(hp_writer_flush(flood->sink.writer, &snapshot, &err), 0);
    struct stat file;
    CHECK(stat(path, &file) == 0 && (uint64_t)file.st_size <= flood->limit);
    CHECK((uint64_t)file.st_size <= bound + hp_writer_slack(bound));
}

static void count_calls(struct sums *sums, const struct hp_rank_file *file,
                        const struct hp_signature *what, uint64_t count)
{
    const struct hp_path_row *paths = file->tables[HP_TABLE_PATHS];
    if (what->kind != HP_EVENT_CALL)
        return;
    sums->calls[strtol(hp_rank_file_string(file, paths[what->path].address), NULL, 10)] += count;
    sums->sent += what->sent;
}

static struct sums read_back(const char *path)
{
    struct sums sums = {0};
    struct hp_rank_file file;
    struct hp_error err;
    CHECK(hp_rank_file_open(&file, path, &err) == 0 && !file.damaged);
    struct hp_codec *codec = hp_codec_create();
    struct hp_packed_block packed = {0};
    struct hp_batch batch = {0};
    const struct hp_block_row *rows = file.tables[HP_TABLE_BLOCKS];
    for (size_t i = 0; i < file.state.rows[HP_TABLE_BLOCKS]; i++) {
        CHECK(hp_h5_fetch_block(file.events, i, &rows[i], &packed));
        CHECK(hp_batch_decode(&batch, codec, &rows[i], &packed, file.state.rows[HP_TABLE_PATHS]));
        for (size_t j = 0; j < batch.count; j++)
            count_calls(&sums, &file, hp_batch_signature(&batch, j), 1);
    }
    for (size_t i = 0; i < file.state.total_count; i++)
        count_calls(&sums, &file, &file.totals[i].signature, file.totals[i].count);
    hp_collector_rows_read(&file);
    const struct hp_call_statistics_row *statistics =
        file.collector_rows[HP_CALL_STATISTICS_TABLE].items;
    for (size_t i = 0; i < file.collector_rows[HP_CALL_STATISTICS_TABLE].count; i++)
        sums.written += statistics[i].written;
    hp_batch_deinit(&batch);
    free(packed.items);
    hp_codec_destroy(codec);
    hp_rank_file_close(&file);
    return sums;
}

static void check_flood(uint64_t seed, const char *path)
{
    random_seed(seed);
    struct hp_error err;
    struct flood flood = {.sink = {.writer = hp_writer_create(path, &err),
                                   .clock = {(uint64_t)1 << 32, false},
                                   .recording_end = UINT64_MAX,
                                   .profile_since = random_below(2)},
                          .now = 1};
    flood.limit = (104 + random_below((uint64_t)1 << random_below(11))) * KIB;
    flood.addresses = (uint64_t)1 << random_below(16);
    flood.peers = (uint64_t)1 << random_below(16);
    flood.files = (uint64_t)1 << random_below(16);
    flood.sink.paths = &flood.paths;
    flood.paths.sink = &flood.sink;
    hp_sink_set_limit(&flood.sink, flood.limit, hp_writer_size(flood.sink.writer));
    for (size_t i = 0; i < THREADS; i++)
        begin_thread(&flood, i);
    uint64_t calls_per_flush = (uint64_t)256 << random_below(8);
    for (int i = 0; i < CALLS; i++) {
        size_t thread = random_below(THREADS);
        add_call(&flood, &flood.timelines[thread]);
        if (!random_below(8))
            add_call_statistics(&flood);
        if (thread && !random_below(200)) {
            hp_thread_writer_close(&flood.timelines[thread]);
            begin_thread(&flood, thread);
        }
        if (!random_below(calls_per_flush))
            flush(&flood, path);
    }
    for (size_t i = 0; i < THREADS; i++)
        hp_thread_writer_close(&flood.timelines[i]);
    flush(&flood, path);
    flush(&flood, path);
    hp_writer_destroy(flood.sink.writer);

    struct sums found = read_back(path);
    CHECK_EQUAL(flood.sink.lost, 0);
    CHECK(memcmp(&found, &flood.truth, sizeof found) == 0);
    free(flood.sink.totals.rows.items);
    free(flood.paths.recent.items);
    hp_map_deinit(&flood.sink.totals.index);
    hp_map_deinit(&flood.paths.nodes);
    hp_row_accumulator_deinit(&flood.collector_rows.pools[HP_CALL_STATISTICS_TABLE]);
}

int main(void)
{
    char path[] = "limits-XXXXXX";
    CHECK(close(mkstemp(path)) == 0);
    for (uint64_t seed = 0; seed < 40; seed++)
        check_flood(seed, path);
    return unlink(path);
}
