/* Folding polls, muting and profile mode all keep counts and times exact. Stock HDF5 reads the
 * result back. */
#include "runtime/format/schema.h"
#include "runtime/recorder/thread_writer.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATHS = 12,
    EVENTS = 30000
};

struct sums {
    uint64_t calls[PATHS], ticks[PATHS], sends, paused_sends, rows, end;
};

static void *read_table(hid_t file, const struct hp_schema *schema, size_t *count)
{
    hid_t table = H5Dopen2(file, schema->name, H5P_DEFAULT), type = hp_schema_type(schema);
    hid_t space = H5Dget_space(table);
    *count = (size_t)H5Sget_simple_extent_npoints(space);
    void *rows = hp_alloc(*count, schema->row_size);
    CHECK(H5Dread(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) >= 0);
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(table);
    return rows;
}

static void count_event(struct sums *sums, const struct hp_signature *what, uint64_t calls,
                        uint64_t length)
{
    sums->paused_sends += what->kind == HP_EVENT_PAUSED;
    if (what->kind != HP_EVENT_CALL)
        return;
    sums->calls[what->path] += calls;
    sums->ticks[what->path] += length;
    sums->sends += what->op == HP_OP_SEND ? calls : 0;
}

static struct sums read_back(const char *path)
{
    struct sums sums = {0};
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    size_t count, block_count;
    struct hp_event_row *events = read_table(file, &hp_event_schema, &count);
    struct hp_signature *signatures = read_table(file, &hp_signature_schema, &count);
    struct hp_block_row *blocks = read_table(file, &hp_rank_tables[HP_TABLE_BLOCKS], &block_count);
    for (size_t n = 0; n < block_count; n++) {
        sums.end = blocks[n].begin;
        for (size_t i = 0; i < blocks[n].event_count; i++, sums.rows++) {
            struct hp_event_row row = events[n * HP_EVENT_CHUNK_ROWS + i];
            const struct hp_signature *what =
                &signatures[(size_t)blocks[n].signature_chunk * HP_SIGNATURE_CHUNK_ROWS +
                            row.signature];
            sums.end += row.gap;
            uint64_t length =
                row.length == HP_LENGTH_TO_END ? blocks[n].end - sums.end : row.length;
            count_event(&sums, what, what->op == HP_OP_POLL ? what->request : 1, length);
            sums.end += length;
        }
        CHECK_EQUAL(sums.end, blocks[n].end);
    }
    free(events);
    free(signatures);
    free(blocks);
    H5Fclose(file);
    return sums;
}

/* Long runs of polls, between sends; now and then a gap or a call that needs more than 32 bits. */
static struct hp_event_body invent(uint64_t after, uint64_t poll_sites)
{
    bool sends = random_below(200) == 0;
    return (struct hp_event_body){
        .begin = after + (random_below(5000) ? random_below(100) : (uint64_t)1 << 33),
        .length = random_below(5000) ? random_below(100) : (uint64_t)1 << 33,
        .signature = {.path = (uint32_t)random_below(poll_sites),
                      .op = sends ? HP_OP_SEND : HP_OP_POLL,
                      .request = !sends,
                      .tag = sends ? (int32_t)random_below(1000) : 0},
    };
}

/* A tick is 1 ns. */
static void begin_file(struct hp_sink *sink, struct hp_thread_writer *thread_writer,
                       const char *path)
{
    struct hp_error err;
    *sink = (struct hp_sink){.writer = hp_writer_create(path, &err),
                             .clock = {(uint64_t)1 << 32, false},
                             .recording_end = UINT64_MAX};
    CHECK(sink->writer);
    hp_sink_set_limit(sink, UINT64_MAX, 0);
    hp_thread_writer_begin(thread_writer, sink, &(struct hp_thread_row){.begin = 1}, 0, true);
}

static void end_file(struct hp_sink *sink, struct hp_thread_writer *thread_writer)
{
    struct hp_error err;
    hp_thread_writer_close(thread_writer);
    CHECK_EQUAL(hp_writer_flush(sink->writer, &(struct hp_snapshot){0}, &err), 0);
    hp_writer_destroy(sink->writer);
}

static void check_run(uint64_t seed, const char *path)
{
    random_seed(seed);
    struct hp_sink sink;
    struct hp_thread_writer thread_writer;
    begin_file(&sink, &thread_writer, path);
    struct sums truth = {.end = 1};
    uint64_t poll_sites = 1 + random_below(PATHS),
             profile_from = random_below(2 * (uint64_t)EVENTS);
    for (uint64_t i = 0, paused = 0; i < EVENTS; i++) {
        if (i == profile_from) {
            hp_thread_writer_flush_polls(&thread_writer);
            sink.profile_since = truth.end;
        }
        paused ^= random_below(3000) == 0;
        struct hp_event_body event = invent(truth.end, poll_sites);
        truth.end = event.begin + event.length;
        if (paused)
            truth.paused_sends += event.signature.op == HP_OP_SEND && !sink.profile_since;
        else
            count_event(&truth, &event.signature, 1, event.length);
        event.signature.flags = paused ? HP_FLAG_PAUSED : 0;
        hp_thread_writer_add(&thread_writer, &event);
    }
    end_file(&sink, &thread_writer);

    struct sums found = read_back(path);
    for (size_t i = 0; i < sink.totals.rows.count; i++) {
        const struct hp_total_row *row = &sink.totals.rows.items[i];
        count_event(&found, &row->signature, row->count, row->length);
    }
    CHECK(memcmp(found.calls, truth.calls, sizeof truth.calls) == 0);
    CHECK(memcmp(found.ticks, truth.ticks, sizeof truth.ticks) == 0);
    CHECK_EQUAL(found.sends, truth.sends);
    CHECK_EQUAL(found.paused_sends, truth.paused_sends);
    CHECK(poll_sites > HP_FOLDED_SITES || found.rows < EVENTS / 10);
    free(sink.totals.rows.items);
    hp_map_deinit(&sink.totals.index);
}

/* An idle phase of 1,000 turns lies between two pieces of work of 50 us. */
static void test_work_is_not_folded_with_idle_turns(const char *path)
{
    struct hp_sink sink;
    struct hp_thread_writer thread_writer;
    begin_file(&sink, &thread_writer, path);
    for (uint64_t i = 0, end = 1; i < 1003; i++, end = thread_writer.end)
        hp_thread_writer_add(&thread_writer, &(struct hp_event_body){
                                                 .begin = end + (i == 2 || i == 1002 ? 50000 : 20),
                                                 .length = 40,
                                                 .signature = {.op = HP_OP_POLL, .request = 1}});
    end_file(&sink, &thread_writer);

    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    size_t count;
    struct hp_event_row *events = read_table(file, &hp_event_schema, &count);
    CHECK_EQUAL(events[1].gap, 2 * 50000);
    CHECK_EQUAL(events[2].gap, 1000 * 20);
    free(events);
    H5Fclose(file);
}

int main(void)
{
    char path[] = "timeline-XXXXXX";
    CHECK(close(mkstemp(path)) == 0);
    for (uint64_t seed = 0; seed < 25; seed++)
        check_run(seed, path);
    test_work_is_not_folded_with_idle_turns(path);
    return unlink(path);
}
