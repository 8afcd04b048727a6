/* The contents of rank files, through the whole merge and every view.
 *
 * The input is a list of steps that add events and arbitrary rows to a small, sound run. The real
 * writer stores them, so HDF5's structures and the checksums hold and it is hprof's own checks that
 * are tried. Whatever the merge accepts, it must be able to load and report. */
#include "analysis/registry/views.h"
#include "merge/merge.h"
#include "merge/run/run.h"
#include "runtime/format/schema.h"
#include "runtime/format/writer.h"
#include "runtime/protocol/folder.h"
#include "tests/fuzz/fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    RANKS = 3,
    THREADS = 2,
    START = 1000000, /* ticks, which are nanoseconds here */
    MAX_SNAPSHOT_ROWS = 8,
};

/* A rank file in the making. */
struct draft {
    struct hp_writer *writer;
    struct hp_stream *streams[THREADS];
    struct hp_snapshot snapshot;
    struct hp_total_row totals[MAX_SNAPSHOT_ROWS];
    struct hp_open_call_row open_calls[MAX_SNAPSHOT_ROWS];
    uint64_t now;
};

static char *folder;

static void remove_folder(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        char *path = hp_folder_rank_file(folder, rank);
        unlink(path);
        free(path);
    }
    const char *const names[] = {"ranks", HP_MERGED_NAME, ""};
    for (size_t i = 0; i < HP_COUNT_OF(names); i++) {
        char *path = hp_format("%s/%s", folder, names[i]);
        remove(path);
        free(path);
    }
}

static void make_folder(void)
{
    folder = hp_format("%s/hprof-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    REQUIRE(mkdtemp(folder) != NULL);
    char *ranks = hp_format("%s/ranks", folder);
    REQUIRE(mkdir(ranks, 0700) == 0);
    free(ranks);
    atexit(remove_folder);
}

#define ADD_ROW(writer, table, type, ...)                                                          \
    hp_writer_append(writer, table, &(struct type){__VA_ARGS__}, 1)

static void add_sound_tables(struct hp_writer *writer, int rank)
{
    static const char *const calls[] = {"MPI_Send", "MPI_Recv",    "MPI_Irecv", "MPI_Waitall",
                                        "MPI_Test", "MPI_Barrier", "MPI_Init"};
    hp_writer_metadata(writer, "launch", "fuzz");
    hp_writer_metadata(writer, "host", rank == RANKS - 1 ? "far" : "near");
    hp_writer_metadata(writer, "clock", rank ? "tsc" : "monotonic");
    hp_writer_metadata(writer, "sample_rate", "200");
    ADD_ROW(writer, HP_TABLE_PROCESSES, hp_process_row, .pid = 1);
    for (int thread = 0; thread < THREADS; thread++)
        ADD_ROW(writer, HP_TABLE_THREADS, hp_thread_row, .begin = START, .tid = 1 + thread);
    ADD_ROW(writer, HP_TABLE_MODULES, hp_module_row, .path = hp_writer_string(writer, "absent"));
    ADD_ROW(writer, HP_TABLE_PATHS, hp_path_row, 0x1000, HP_NONE, 0, HP_FRAME_CODE);
    for (size_t i = 0; i < HP_COUNT_OF(calls); i++)
        ADD_ROW(writer, HP_TABLE_PATHS, hp_path_row, hp_writer_string(writer, calls[i]), 0, HP_NONE,
                HP_FRAME_MPI);
    ADD_ROW(writer, HP_TABLE_MEMBERS, hp_member_row, 0, 1, RANKS);
    ADD_ROW(writer, HP_TABLE_OBJECTS, hp_object_row, .id = 1, .number = 1, .size = RANKS,
            .member_rows = 1);
    for (int64_t ticks = START; ticks <= 1000L * START; ticks *= 1000)
        ADD_ROW(writer, HP_TABLE_CLOCKS, hp_clock_row, ticks, ticks, ticks);
}

/* Zeros make a call on the sound communicator. */
static struct hp_signature take_signature(struct input *input)
{
    struct hp_signature signature = {.op = take_byte(input) % 16};
    signature.kind = take_byte(input) % 8;
    signature.path = (uint32_t)take_number(input);
    signature.object = (uint32_t)take_number(input) ^ 1;
    signature.peer = (int32_t)take_number(input);
    signature.tag = (int32_t)take_number(input);
    signature.request = (uint32_t)take_number(input);
    signature.flags = (uint16_t)take_number(input);
    signature.sent = take_number(input);
    signature.received = take_number(input);
    return signature;
}

static void add_event(struct draft *draft, struct input *input)
{
    struct hp_signature signature = take_signature(input);
    uint64_t begin = draft->now + 1000 * take_number(input), length = 1000 * take_number(input);
    length = signature.kind == HP_EVENT_CALL ? length : (uint32_t)length;
    hp_stream_add(draft->streams[take_byte(input) % THREADS], &signature, begin, length);
    draft->now = begin + length;
}

static void add_row(struct draft *draft, struct input *input)
{
    enum hp_table_id table = take_byte(input) % HP_TABLE_COUNT;
    char row[64];
    REQUIRE(hp_rank_tables[table].row_size <= sizeof row);
    take_row(input, row, hp_rank_tables[table].row_size);
    /* A module must not name a file of this machine. */
    if (table != HP_TABLE_STRINGS || *row != '/')
        hp_writer_append(draft->writer, table, row, 1);
}

static void add_reading(struct draft *draft, struct input *input)
{
    uint64_t words[3];
    for (size_t i = 0; i < HP_COUNT_OF(words); i++)
        words[i] = draft->now + take_number(input);
    uint64_t peer = take_number(input), exchange = take_number(input);
    if (take_byte(input) % 2)
        hp_writer_append(draft->writer, HP_TABLE_CLOCKS, words, 1);
    else
        ADD_ROW(draft->writer, HP_TABLE_SYNCS, hp_sync_row, words[0], words[1], words[2], peer,
                exchange);
}

static void add_total(struct draft *draft, struct input *input)
{
    size_t *count = &draft->snapshot.total_count;
    *count += *count < MAX_SNAPSHOT_ROWS;
    struct hp_total_row *row = &draft->totals[*count - 1];
    row->signature = take_signature(input);
    row->count = take_number(input);
    row->length = take_number(input);
    row->thread = (uint32_t)take_number(input);
    row->process = (uint32_t)take_number(input);
}

static void add_open_call(struct draft *draft, struct input *input)
{
    size_t *count = &draft->snapshot.open_call_count;
    *count += *count < MAX_SNAPSHOT_ROWS;
    struct hp_open_call_row *row = &draft->open_calls[*count - 1];
    take_row(input, row, sizeof *row);
    row->begin += draft->now;
}

static void change_state(struct draft *draft, struct input *input)
{
    struct hp_state_row *state = &draft->snapshot.state;
    size_t word = take_byte(input) % (sizeof *state / sizeof(uint32_t));
    take_row(input, (uint32_t *)state + word, sizeof(uint32_t));
}

static void flush(struct draft *draft, struct input *input)
{
    (void)input;
    struct hp_error err;
    struct hp_snapshot snapshot = draft->snapshot;
    snapshot.state.ticks += draft->now;
    snapshot.state.closed = 1; /* or the merge would wait for the recorder */
    REQUIRE(hp_writer_flush(draft->writer, &snapshot, &err) == 0);
}

static void write_rank(struct input *input, int rank)
{
    /* NULL ends this rank. */
    static void (*const steps[])(struct draft *, struct input *) = {
        NULL,        add_event, add_event,     add_event,    add_event, add_event,
        add_event,   add_event, add_event,     add_event,    add_row,   add_row,
        add_reading, add_total, add_open_call, change_state, flush,
    };
    struct hp_error err;
    char *path = hp_folder_rank_file(folder, rank);
    struct draft draft = {.writer = hp_writer_create(path, &err), .now = START};
    free(path);
    REQUIRE(draft.writer != NULL);
    draft.snapshot = (struct hp_snapshot){
        .state = {.rank = rank, .size = RANKS, .mpi_phase = HP_MPI_STARTED},
        .open_calls = draft.open_calls,
        .totals = draft.totals,
    };
    add_sound_tables(draft.writer, rank);
    for (int thread = 0; thread < THREADS; thread++)
        draft.streams[thread] = hp_stream_open(draft.writer, thread);
    for (size_t step; steps[step = take_byte(input) % HP_COUNT_OF(steps)];)
        steps[step](&draft, input);
    flush(&draft, input);
    hp_writer_destroy(draft.writer);
}

static void ignore_note(const char *kind, const char *note)
{
    (void)kind, (void)note;
}

static void report(const struct hp_query *query)
{
    static FILE *nowhere;
    nowhere = nowhere ? nowhere : fopen("/dev/null", "w");
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    struct hp_view_context context = {.query = query, .tree = &tree};
    for (size_t i = 0; hp_views[i]; i++) {
        hp_view_write(hp_views[i], &context, &hp_text_writer, nowhere, ignore_note);
        hp_view_write(hp_views[i], &context, &hp_json_writer, nowhere, ignore_note);
    }
    hp_call_tree_deinit(&tree);
}

static void load_and_report(const char *path, int64_t from_ns, int64_t to_ns)
{
    struct hp_error err;
    struct hp_selection selection = {.from_ns = from_ns, .to_ns = to_ns};
    struct hp_query *query = hp_query_load(path, &selection, &err);
    if (!query && to_ns == INT64_MAX)
        fprintf(stderr, "%s\n", err.text);
    REQUIRE(query || to_ns != INT64_MAX); /* a time filter may select nothing */
    if (query) {
        report(query);
        hp_query_destroy(query);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    if (!folder)
        make_folder();
    for (int rank = 0; rank < RANKS; rank++)
        write_rank(&input, rank);
    struct hp_error err;
    struct hp_merge_request request = {
        .command = "fuzz", .run = folder, .threads = 1, .force = true};
    char *path = hp_merge_ensure(&request, &err);
    REQUIRE(path || strstr(err.text, "no usable rank file"));
    if (path)
        load_and_report(path, 0, size % 4 ? INT64_MAX : 20000);
    free(path);
    return 0;
}
