/* Finding runs, and what happens to files that are not as they should be. */
#include "merge/trace/batch.h"
#include "runtime/format/schema.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCKS = 8,
    CALLS = BLOCKS * 500
};

#define RANK_1 "ranks/rank-000001.h5"

static const char *folder;

/* HDF5 leaks a little of its own when it gives up on damaged metadata. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libhdf5";
}

static void fill(struct synthetic_rank *rank, int number, int size)
{
    synthetic_begin(rank, folder, number, size, &(struct synthetic_host){.cycles = true});
    struct hp_signature signature = {.path = synthetic_path(rank, "main;MPI_Call"),
                                     .object = SYNTHETIC_WORLD,
                                     .peer = number ^ 1,
                                     .op = number % 2 ? HP_OP_RECV : HP_OP_SEND};
    for (int64_t i = 1; i <= CALLS; i++) {
        synthetic_add(rank, 0, signature, i * MS, US + (int64_t)random_below(500 * US));
        if (i % (CALLS / BLOCKS) == 0 && i < CALLS)
            synthetic_flush(rank, i * MS + 900 * US);
    }
}

/* Makes a run, which becomes the current folder. */
static void make_run(int written, int size)
{
    struct synthetic_rank rank;
    CHECK(chdir("/") == 0);
    folder = synthetic_folder();
    CHECK(chdir(folder) == 0);
    for (int i = 0; i < written; i++) {
        fill(&rank, i, size);
        synthetic_end(&rank, (CALLS + 1) * MS);
    }
}

static char *read_file(const char *path, size_t *size)
{
    struct stat status;
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0 && fstat(fd, &status) == 0);
    *size = (size_t)status.st_size;
    char *bytes = hp_alloc(*size, 1);
    CHECK(read(fd, bytes, *size) == status.st_size && close(fd) == 0);
    return bytes;
}

static void write_file(const char *path, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    CHECK(fd >= 0 && write(fd, bytes, size) == (ssize_t)size && close(fd) == 0);
}

static void write_stamp(const char *path, const char *format, uint32_t version)
{
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    CHECK(hp_schema_stamp(file, format, version) >= 0 && H5Fclose(file) >= 0);
}

static uint64_t calls_of(const struct hp_query *query, size_t rank)
{
    return synthetic_profile_row(query, rank, "main;MPI_Call").calls;
}

/* The inode of the merged file, which every merge replaces. */
static ino_t ensure(struct hp_merge_request request, const char *expected)
{
    struct hp_error err;
    struct stat status;
    char *path = hp_merge_ensure(&request, &err);
    CHECK_TEXT(path ? path : err.text, expected);
    CHECK(stat(expected, &status) == 0);
    free(path);
    return status.st_ino;
}

static void expect_failure(struct hp_merge_request request, const char *part)
{
    struct hp_error err;
    CHECK(!hp_merge_ensure(&request, &err));
    CHECK_TEXT(strstr(err.text, part) ? part : err.text, part);
    glob_t left;
    CHECK(glob(".hprof-*", 0, NULL, &left) == GLOB_NOMATCH);
}

static void test_finding_and_freshness(void)
{
    make_run(2, 2);
    struct hp_merge_request here = {0};
    ino_t first = ensure(here, "merged.h5");
    CHECK(ensure((struct hp_merge_request){.run = "merged.h5"}, "merged.h5") == first);
    CHECK(mkdir("ranks/0", 0777) == 0 && rename(RANK_1, "ranks/0/any name.h5") == 0);
    CHECK(ensure(here, "merged.h5") != first);
    ensure((struct hp_merge_request){.output = "a/b"}, "a/b/merged.h5");
    expect_failure((struct hp_merge_request){.output = "merged.h5/x"}, "cannot write in");
    expect_failure((struct hp_merge_request){.run = "a"}, "no run in a");
    expect_failure((struct hp_merge_request){.run = "nowhere"}, "no run at nowhere");
    expect_failure((struct hp_merge_request){.run = "ranks/rank-000000.h5"}, "not a merged run");

    struct hp_query *query = synthetic_load("a/b", MS, 11 * MS);
    CHECK(query->run.ranks.count == 2 && query->run.ranks.items[1].rank == 1 &&
          calls_of(query, 1) == 10);
    CHECK_EQUAL(synthetic_traffic(query).messages, 10);
    hp_query_destroy(query);

    CHECK(chdir("a") == 0 && mkdir("old", 0777) == 0 && mkdir("old/ranks", 0777) == 0);
    CHECK(utimensat(AT_FDCWD, "old/ranks", (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    ensure(here, "b/merged.h5");
    CHECK(chdir("..") == 0);
    write_stamp("merged.h5", "hprof-merged", 2);
    expect_failure(here, "format version 2");
}

static void test_a_full_disk(void)
{
    make_run(2, 2);
    for (rlim_t limit = 1000; limit < 50000; limit += 12000) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGXFSZ, SIG_IGN);
            CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}) == 0);
            expect_failure((struct hp_merge_request){0}, "cannot write in");
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK(access("merged.h5", F_OK) < 0);
    }
}

static void test_bad_files_are_named(void)
{
    struct synthetic_rank rank;
    make_run(2, 8);
    fill(&rank, 2, 8);
    hp_writer_metadata(rank.writer, "launch", "another");
    synthetic_end(&rank, 5 * SECOND);
    for (int i = 6; i < 8; i++) {
        fill(&rank, i, 8);
        hp_writer_metadata(rank.writer, "options", "--trace mpi");
        hp_writer_metadata(rank.writer, "note", "Something happened.");
        synthetic_end(&rank, 5 * SECOND);
    }
    write_file("ranks/rank-000003.h5", "", 0);
    write_stamp("ranks/rank-000004.h5", "something else", 1);
    write_stamp("ranks/rank-000005.h5", HP_RANK_FORMAT, HP_RANK_VERSION + 1);
    CHECK(link(RANK_1, "ranks/twin.h5") == 0);

    struct hp_query *query = synthetic_merge(folder, 0);
    const char *const notes[] = {"rank-000002.h5: it is from another launch",
                                 "rank-000003.h5: it is empty",
                                 "rank-000004.h5: it is damaged or not an hprof rank file",
                                 "rank-000005.h5: its format version 2 is newer",
                                 "twin.h5: another file holds the same rank",
                                 "Ranks 2-5: missing",
                                 "Ranks 6-7: Something happened.",
                                 "Ranks 6-7: recorded with the options \"--trace mpi\""};
    for (size_t i = 0; i < HP_COUNT_OF(notes); i++)
        CHECK_TEXT(synthetic_has_note(query, notes[i]) ? notes[i] : "no such note", notes[i]);
    CHECK(query->run.ranks.count == 4 && hp_summary(query)->world_size == 8 &&
          !hp_summary(query)->complete);
    CHECK_EQUAL(synthetic_traffic(query).matched, 2 * CALLS);
    hp_query_destroy(query);
}

/* With `finishes`, the recorder closes its file a moment after the merge has begun. */
static void test_a_live_writer(bool finishes)
{
    int ready[2];
    make_run(finishes, 2);
    CHECK(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        struct synthetic_rank rank;
        fill(&rank, 1, 2);
        rank.snapshot.state.closed = 0;
        rank.snapshot.state.ending = HP_ENDING_UNKNOWN;
        synthetic_flush(&rank, (CALLS + 1) * MS);
        CHECK(write(ready[1], "", 1) == 1);
        usleep(finishes ? 200000 : 60000000);
        rank.snapshot.state.closed = 1;
        rank.snapshot.state.ending = HP_ENDING_EXIT;
        synthetic_end(&rank, (CALLS + 2) * MS);
        _exit(0);
    }
    char byte;
    CHECK(close(ready[1]) == 0 && read(ready[0], &byte, 1) == 1 && close(ready[0]) == 0);
    for (int round = 0; round < 2; round++) {
        struct hp_query *query = synthetic_merge(folder, 0);
        CHECK(calls_of(query, query->run.ranks.count - 1) == CALLS &&
              hp_summary(query)->complete == finishes);
        hp_query_destroy(query);
        if (round == 0)
            CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    }
}

static void test_cut_files(void)
{
    size_t size, salvaged = 0;
    make_run(2, 2);
    char *bytes = read_file(RANK_1, &size);
    for (size_t kept = size - 1; kept > 1500; kept -= 1499) {
        write_file(RANK_1, bytes, kept);
        struct hp_query *query = synthetic_merge(folder, 1);
        CHECK(calls_of(query, 0) == CALLS && synthetic_traffic(query).unmatched == 0);
        uint64_t calls = query->run.ranks.count == 2 ? calls_of(query, 1) : 0;
        CHECK(calls % (CALLS / BLOCKS) == 0 && synthetic_traffic(query).matched == calls);
        CHECK(calls == CALLS || (query->run.notes.count && !hp_summary(query)->complete));
        salvaged += calls > 0 && calls < CALLS;
        hp_query_destroy(query);
    }
    CHECK(salvaged > 0);
    free(bytes);
}

static void write_flipped(const char *path, const char *bytes, size_t size)
{
    char *copy = memcpy(hp_alloc(size, 1), bytes, size);
    for (uint64_t flips = 1 + random_below(4); flips > 0; flips--) {
        size_t at = random_below(size);
        /* Most zeros are padding that nobody reads. */
        for (int tries = 0; tries < 100 && !copy[at]; tries++)
            at = random_below(size);
        copy[at] = (char)(copy[at] ^ (1 << random_below(8)));
    }
    write_file(path, copy, size);
    free(copy);
}

static void test_flipped_bits(uint64_t rounds)
{
    size_t size, merged_size, noticed = 0, refused = 0;
    struct hp_error err;
    make_run(2, 2);
    hp_query_destroy(synthetic_merge(folder, 1));
    char *bytes = read_file(RANK_1, &size), *merged = read_file("merged.h5", &merged_size);
    for (uint64_t seed = 1; seed <= rounds; seed++) {
        random_seed(seed);
        write_flipped(RANK_1, bytes, size);
        struct hp_query *query = synthetic_merge(folder, 1);
        CHECK_EQUAL(calls_of(query, 0), CALLS);
        noticed += query->run.notes.count > 0;
        hp_query_destroy(query);

        write_flipped("copy.h5", merged, merged_size);
        struct hp_selection selection = {.from_ns = (int64_t)(seed % 2), .to_ns = INT64_MAX};
        query = hp_query_load("copy.h5", &selection, &err);
        CHECK(!query || calls_of(query, 0) == CALLS || synthetic_has_note(query, "damaged"));
        refused += !query;
        hp_query_destroy(query);
    }
    CHECK(noticed > rounds / 2 && refused > 0);
    free(bytes);
    free(merged);
}

static void pack(struct hp_codec *codec, struct hp_packed_block *packed, const void *row,
                 size_t row_size, size_t chunk_rows)
{
    size_t size;
    const void *chunk =
        hp_chunk_encode(codec, row, 1, row_size, chunk_rows, HP_COMPRESS_SMALL, &size);
    HP_APPEND(*packed, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    HP_APPEND(*packed, chunk, size);
}

static bool decodes(struct hp_event_row event, struct hp_signature signature)
{
    struct hp_codec *codec = hp_codec_create();
    struct hp_packed_block packed = {0};
    struct hp_batch batch = {0};
    pack(codec, &packed, &event, sizeof event, HP_EVENT_CHUNK_ROWS);
    pack(codec, &packed, &signature, sizeof signature, HP_SIGNATURE_CHUNK_ROWS);
    struct hp_block_row row = {.begin = 10, .end = 15, .event_count = 1, .signature_count = 1};
    struct hp_packed_block cut = {.items = packed.items, .count = packed.count - 1};
    CHECK(!hp_batch_decode(&batch, codec, &row, &cut, 3));
    bool decoded = hp_batch_decode(&batch, codec, &row, &packed, 3);
    hp_batch_deinit(&batch);
    free(packed.items);
    hp_codec_destroy(codec);
    return decoded;
}

/* Chunks that inflate well, but hold what no recorder writes. */
static void test_the_decoder(void)
{
    struct hp_event_row good = {0, 2, 3};
    CHECK(decodes(good, (struct hp_signature){.path = 2}));
    CHECK(!decodes(good, (struct hp_signature){.path = 3}));
    CHECK(!decodes(good, (struct hp_signature){.op = 99}));
    CHECK(!decodes((struct hp_event_row){0, 5, 0}, (struct hp_signature){.kind = 99}));
    CHECK(!decodes((struct hp_event_row){1, 2, 3}, (struct hp_signature){0}));
    CHECK(!decodes((struct hp_event_row){0, 2, 4}, (struct hp_signature){0}));
    CHECK(!decodes((struct hp_event_row){0, 6, HP_LENGTH_TO_END}, (struct hp_signature){0}));
}

static void test_more_files_than_descriptors(void)
{
    enum {
        RANKS = 100
    };
    struct synthetic_rank rank;
    make_run(0, RANKS);
    for (int i = 0; i < RANKS; i++) {
        synthetic_begin(&rank, folder, i, RANKS, NULL);
        synthetic_end(&rank, SECOND);
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    struct hp_query *query = synthetic_merge(folder, 40);
    CHECK(query->run.ranks.count == RANKS && hp_summary(query)->complete);
    hp_query_destroy(query);
}

/* An argument asks for more rounds of random damage. */
int main(int argc, char **argv)
{
    test_finding_and_freshness();
    test_a_full_disk();
    test_bad_files_are_named();
    test_a_live_writer(false);
    test_a_live_writer(true);
    test_cut_files();
    test_flipped_bits(argc > 1 ? strtoull(argv[1], NULL, 10) : 100);
    test_the_decoder();
    test_more_files_than_descriptors();
    return 0;
}
