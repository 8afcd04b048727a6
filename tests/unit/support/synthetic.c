#include "tests/unit/support/synthetic.h"

#include "runtime/base/memory.h"
#include "runtime/protocol/folder.h"
#include "tests/unit/support/check.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CYCLES_PER_NS = 3,
    FIRST_PID = 100
};

static const int64_t UPTIME_NS = 100 * HOUR, EPOCH_NS = 1700000000 * SECOND;

static char *current_folder;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    if (current_folder)
        nftw(current_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(current_folder);
    current_folder = NULL;
}

const char *synthetic_folder(void)
{
    if (!current_folder)
        atexit(remove_folder);
    remove_folder();
    const char *parent = getenv("TMPDIR");
    current_folder = hp_format("%s/hprof-synthetic-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(current_folder));
    char *ranks = hp_format("%s/ranks", current_folder);
    char *launch = hp_format("%s/launch", current_folder);
    CHECK(mkdir(ranks, 0777) == 0 && symlink("synthetic", launch) == 0);
    free(ranks);
    free(launch);
    return current_folder;
}

char *synthetic_file(const char *folder, int rank)
{
    return hp_folder_rank_file(folder, rank);
}

int64_t synthetic_monotonic(const struct synthetic_host *host, int64_t ns)
{
    double gain =
        host->drift_ppm * (double)ns + host->bend_ppm * (double)HP_MAX(ns - host->bend_ns, 0);
    return UPTIME_NS + host->offset_ns + ns + llround(gain / 1e6);
}

uint64_t synthetic_ticks(const struct synthetic_rank *rank, int64_t ns)
{
    return (uint64_t)(rank->host.cycles ? CYCLES_PER_NS * (HOUR + ns)
                                        : synthetic_monotonic(&rank->host, ns));
}

uint32_t synthetic_thread(struct synthetic_rank *rank, uint32_t process, int64_t begin_ns)
{
    CHECK(rank->thread_count < SYNTHETIC_THREADS && process <= rank->process_count);
    struct hp_thread_row row = {synthetic_ticks(rank, begin_ns), process,
                                (int32_t)(2 * FIRST_PID + rank->thread_count)};
    if (process == rank->process_count) {
        row.tid = (int32_t)(FIRST_PID + rank->process_count++);
        hp_writer_append(rank->writer, HP_TABLE_PROCESSES, &(struct hp_process_row){row.tid, 0}, 1);
    }
    uint32_t thread = hp_writer_append(rank->writer, HP_TABLE_THREADS, &row, 1);
    rank->streams[rank->thread_count++] = hp_stream_open(rank->writer, thread);
    return thread;
}

void synthetic_object(struct synthetic_rank *rank, uint32_t number, uint64_t id,
                      struct hp_member_row members)
{
    struct hp_object_row row = {
        .id = id, .number = number, .size = (uint32_t)members.count, .member_rows = 1};
    row.name = hp_writer_string(rank->writer, number == SYNTHETIC_WORLD ? "MPI_COMM_WORLD" : "");
    row.first_member = hp_writer_append(rank->writer, HP_TABLE_MEMBERS, &members, 1);
    hp_writer_append(rank->writer, HP_TABLE_OBJECTS, &row, 1);
}

static void read_clocks(struct synthetic_rank *rank, int64_t ns)
{
    struct hp_clock_row row = {synthetic_ticks(rank, ns), synthetic_monotonic(&rank->host, ns),
                               EPOCH_NS + rank->host.wall_error_ns + ns};
    if (rank->host.wall_drifts)
        row.wall_ns += row.monotonic_ns - synthetic_monotonic(&rank->host, 0) - ns;
    hp_writer_append(rank->writer, HP_TABLE_CLOCKS, &row, 1);
}

void synthetic_begin(struct synthetic_rank *rank, const char *folder, int number, int size,
                     const struct synthetic_host *host)
{
    struct hp_error err;
    char *path = synthetic_file(folder, number), name[32];
    *rank = (struct synthetic_rank){.writer = hp_writer_create(path, &err),
                                    .host = host ? *host : (struct synthetic_host){0}};
    free(path);
    CHECK(rank->writer);
    rank->snapshot.state = (struct hp_state_row){.rank = number,
                                                 .size = size,
                                                 .mpi_phase = HP_MPI_FINALIZED,
                                                 .ending = HP_ENDING_EXIT,
                                                 .closed = 1};
    snprintf(name, sizeof name, "node%d", rank->host.number);
    hp_writer_metadata(rank->writer, "launch", "synthetic");
    hp_writer_metadata(rank->writer, "host", name);
    hp_writer_metadata(rank->writer, "clock", rank->host.cycles ? "tsc" : "monotonic");
    hp_writer_metadata(rank->writer, "sample_rate", "1000");
    synthetic_thread(rank, 0, 0);
    synthetic_object(rank, SYNTHETIC_WORLD, 1, (struct hp_member_row){0, 1, size});
    read_clocks(rank, 0);
}

uint32_t synthetic_path(struct synthetic_rank *rank, const char *names)
{
    uint32_t path = HP_NONE;
    char *copy = hp_strdup(names), *rest = NULL;
    for (char *name = strtok_r(copy, ";", &rest); name; name = strtok_r(NULL, ";", &rest)) {
        enum hp_frame_kind kind = strncmp(name, "MPI_", 4) == 0            ? HP_FRAME_MPI
                                  : strcmp(name, HP_LABEL_CLOCK_SYNC) == 0 ? HP_FRAME_HPROF
                                                                           : HP_FRAME_LABEL;
        if (strncmp(name, "os:", 3) == 0 || strncmp(name, "omp:", 4) == 0) {
            kind = name[1] == 's' ? HP_FRAME_OS : HP_FRAME_OPENMP;
            name = strchr(name, ':') + 1;
        }
        struct hp_path_row row = {hp_writer_string(rank->writer, name), path, HP_NONE, kind};
        path = hp_writer_append(rank->writer, HP_TABLE_PATHS, &row, 1);
    }
    free(copy);
    return path;
}

void synthetic_add(struct synthetic_rank *rank, uint32_t thread, struct hp_signature signature,
                   int64_t begin_ns, int64_t length)
{
    uint64_t begin = synthetic_ticks(rank, begin_ns);
    uint64_t stored = signature.kind == HP_EVENT_CALL
                          ? synthetic_ticks(rank, begin_ns + length) - begin
                          : (uint64_t)length;
    hp_stream_add(rank->streams[thread], &signature, begin, stored);
}

void synthetic_event(struct synthetic_rank *rank, uint32_t thread, enum hp_event_kind kind,
                     uint32_t path, int64_t begin_ns, int64_t length)
{
    struct hp_signature signature = {.kind = kind, .path = path, .peer = HP_PEER_NONE};
    synthetic_add(rank, thread, signature, begin_ns, length);
}

void synthetic_flush(struct synthetic_rank *rank, int64_t ns)
{
    struct hp_error err;
    read_clocks(rank, ns);
    rank->snapshot.state.ticks = synthetic_ticks(rank, ns);
    CHECK(hp_writer_flush(rank->writer, &rank->snapshot, &err) == 0);
}

void synthetic_end(struct synthetic_rank *rank, int64_t ns)
{
    if (rank->snapshot.state.ending == HP_ENDING_EXIT && !rank->snapshot.total_count)
        synthetic_event(rank, 0, HP_EVENT_THREAD_END, HP_NONE, ns, 0);
    for (int64_t second = SECOND; second < ns; second += SECOND)
        read_clocks(rank, second);
    synthetic_flush(rank, ns);
    hp_writer_destroy(rank->writer);
}

static struct hp_query *load(struct hp_merge_request request, int64_t from_ns, int64_t to_ns)
{
    struct hp_error err;
    request.command = "test";
    char *path = hp_merge_ensure(&request, &err);
    struct hp_selection selection = {.from_ns = from_ns, .to_ns = to_ns};
    struct hp_query *query = path ? hp_query_load(path, &selection, &err) : NULL;
    if (!query)
        check_failed(__FILE__, __LINE__, err.text);
    free(path);
    return query;
}

struct hp_query *synthetic_merge(const char *folder, unsigned threads)
{
    return load((struct hp_merge_request){.run = folder, .threads = threads, .force = true}, 0,
                INT64_MAX);
}

struct hp_query *synthetic_load(const char *folder, int64_t from_ns, int64_t to_ns)
{
    return load((struct hp_merge_request){.run = folder}, from_ns, to_ns);
}

static bool has_path(const struct hp_query *query, uint32_t node, const char *path)
{
    for (size_t end = strlen(path);; end--) {
        const char *name = hp_node_name(query, node);
        size_t length = strlen(name);
        if (length > end || strncmp(path + end - length, name, length) != 0)
            return false;
        end -= length;
        node = hp_node_parent(query, node);
        if (node == HP_NONE || !end || path[end - 1] != ';')
            return node == HP_NONE && !end;
    }
}

struct hp_profile_row synthetic_profile_row(const struct hp_query *query, size_t rank,
                                            const char *path)
{
    struct hp_profile_row sum = {.node = HP_NONE};
    for (size_t i = 0; i < query->run.ranks.items[rank].profile.count; i++) {
        const struct hp_profile_row *spent =
            &hp_profile_rows_of(query, &query->run.ranks.items[rank])[i];
        if (has_path(query, spent->node, path))
            sum = (struct hp_profile_row){spent->node,
                                          sum.self_ns + spent->self_ns,
                                          sum.calls + spent->calls,
                                          sum.sent + spent->sent,
                                          sum.received + spent->received,
                                          sum.samples + spent->samples};
    }
    return sum;
}

struct hp_pair synthetic_traffic(const struct hp_query *query)
{
    struct hp_pair sum = {0};
    for (size_t i = 0; i < query->run.pairs.count; i++) {
        sum.messages += query->run.pairs.items[i].messages;
        sum.bytes += query->run.pairs.items[i].bytes;
        sum.matched += query->run.pairs.items[i].matched;
        sum.unmatched += query->run.pairs.items[i].unmatched;
        sum.reversed += query->run.pairs.items[i].reversed;
    }
    return sum;
}

bool synthetic_has_note(const struct hp_query *query, const char *part)
{
    for (size_t i = 0; i < query->run.notes.count; i++)
        if (strstr(hp_query_note(query, i), part))
            return true;
    return false;
}
