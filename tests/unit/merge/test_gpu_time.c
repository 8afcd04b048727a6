/* Idle GPUs, regions and the timeline. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"
#include "tests/unit/support/synthetic_gpu.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int64_t idle(size_t row, const char *column)
{
    return cell_at(synthetic_table("gpu-idle"), row, column).integer;
}

static void test_gaps_and_their_causes(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, &(struct synthetic_host){.cycles = true});
    synthetic_kernel(&rank, "gpu:k", 4 * MS, 4 * MS);
    synthetic_call(&rank, "main;cuda:cudaDeviceSynchronize", 4 * MS, 5 * MS);
    synthetic_call(&rank, "main;halo;MPI_Wait", 9 * MS, 15 * MS);
    synthetic_kernel(&rank, "gpu:k", 24 * MS, 8 * MS);
    synthetic_event(&rank, 0, HP_EVENT_SAMPLE, synthetic_frames(&rank, "main;hidden"), 30 * MS, MS);
    synthetic_event(&rank, 0, HP_EVENT_SAMPLE, synthetic_frames(&rank, "main;pack"), 36 * MS, MS);
    synthetic_event(&rank, 0, HP_EVENT_OFF_CPU, HP_NONE, 42 * MS, 6 * MS);
    synthetic_event(&rank, 0, HP_EVENT_RESUME, HP_NONE, 52 * MS, 0);
    synthetic_kernel(&rank, "gpu:k", 52 * MS, 4 * MS);
    synthetic_end(&rank, 64 * MS);

    synthetic_context(folder, NULL);
    CHECK_EQUAL(idle(0, "busy_s"), 16 * MS);
    CHECK_EQUAL(idle(0, "idle_s"), 26 * MS); /* without the 10 ms that were not recorded */
    CHECK_EQUAL(idle(0, "gaps"), 2);
    CHECK_EQUAL(idle(0, "longest_gap_s"), 16 * MS);
    CHECK_EQUAL(idle(0, "longest_gap_at_s"), 8 * MS);
    CHECK_EQUAL(idle(0, "idle_cuda_s"), MS);
    CHECK_EQUAL(idle(0, "idle_mpi_s"), 15 * MS);
    CHECK_EQUAL(idle(0, "idle_off_cpu_s"), 6 * MS);
    const struct hp_table *gaps = synthetic_table("gpu-gaps");
    CHECK_EQUAL(gaps->row_count, 4);
    CHECK_EQUAL(cell_at(gaps, row_with(gaps, "name", "pack"), "idle_s").integer, 4 * MS);
    CHECK_SAYS(synthetic_text("summary"), "the CPU is in MPI_Wait (called from halo)");

    const struct hp_table *timelines = synthetic_table("timeline");
    CHECK_TEXT(cell_at(timelines, 0, "timeline").text,
               "####cccccMMMMMMMMMMMMMMM############......          ############");
    CHECK_TEXT(cell_at(timelines, 1, "timeline").text,
               "....KKKK................KKKKKKKK..........          KKKK........");

    synthetic_context(folder, &(struct hp_selection){.from_ns = 6 * MS, .to_ns = 10 * MS});
    CHECK_EQUAL(idle(0, "busy_s"), 2 * MS);
    CHECK_EQUAL(idle(0, "idle_mpi_s"), MS);
}

static void test_other_calls_are_not_mpi(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, &(struct synthetic_host){.cycles = true});
    synthetic_kernel(&rank, "gpu:k", 0, 4 * MS);
    uint32_t write = synthetic_frames(&rank, "main;os:write");
    synthetic_event(&rank, 0, HP_EVENT_CALL, write, 4 * MS, 12 * MS);
    synthetic_event(&rank, 0, HP_EVENT_BLOCKED, write, 16 * MS, 5 * MS);
    synthetic_event(&rank, 0, HP_EVENT_BLOCKED, write, 16 * MS, 3 * MS);
    synthetic_call(&rank, "main;MPI_Wait", 16 * MS, 4 * MS);
    synthetic_call(&rank, "main;omp:barrier", 20 * MS, 4 * MS);
    synthetic_kernel(&rank, "gpu:k", 24 * MS, 4 * MS);
    synthetic_end(&rank, 64 * MS);
    synthetic_context(folder, NULL);
    CHECK_TEXT(cell_at(synthetic_table("timeline"), 0, "timeline").text,
               "####........####MMMM....########################################");
    CHECK_EQUAL(idle(0, "idle_mpi_s"), 4 * MS);
    CHECK_EQUAL(idle(0, "idle_off_cpu_s"), 16 * MS);
}

/* Time that was not recorded is blank: it is not computing, and what came before it is kept. */
static void test_unrecorded_time_in_the_timeline(enum hp_event_kind kind)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    synthetic_call(&rank, "main;MPI_Wait", 4 * MS, 4 * MS);
    synthetic_event(&rank, 0, HP_EVENT_OFF_CPU, HP_NONE, 16 * MS, 4 * MS);
    synthetic_event(&rank, 0, kind, HP_NONE, 40 * MS, 0);
    synthetic_call(&rank, "main;MPI_Wait", 48 * MS, 8 * MS);
    synthetic_end(&rank, 64 * MS);
    synthetic_context(folder, NULL);
    CHECK_TEXT(cell_at(synthetic_table("timeline"), 0, "timeline").text,
               "####MMMM####....                        ########MMMMMMMM########");
}

/* Between the switch to totals and the call that never returned, nothing is known. */
static void test_totals_are_blank_in_the_timeline(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    synthetic_call(&rank, "main;MPI_Wait", 4 * MS, 4 * MS);
    struct hp_open_call_row call = {.begin = synthetic_ticks(&rank, 48 * MS),
                                    .path = synthetic_frames(&rank, "main;MPI_Recv")};
    rank.snapshot.state.ending = HP_ENDING_KILLED;
    rank.snapshot.state.profile_since = synthetic_ticks(&rank, 8 * MS);
    rank.snapshot.open_call_count = 1;
    rank.snapshot.open_calls = &call;
    synthetic_end(&rank, 64 * MS);
    synthetic_context(folder, NULL);
    CHECK_TEXT(cell_at(synthetic_table("timeline"), 0, "timeline").text,
               "####MMMM                                        MMMMMMMMMMMMMMMM");
}

static void test_thread_names(void)
{
    struct hp_thread_name_row rows[] = {{0, 2, 1}, {3, 0, 3}};
    struct hp_activity activity = {.thread_names = {.items = rows, .count = HP_COUNT_OF(rows)}};
    CHECK_TEXT(hp_thread_name(&activity, "\0a\0b", 0, 2), "a");
    CHECK_TEXT(hp_thread_name(&activity, "\0a\0b", 3, 0), "b");
    CHECK(!hp_thread_name(&activity, "\0a\0b", 3, 2));
    CHECK(!hp_thread_name(&(struct hp_activity){0}, "", 0, 0));
}

static void test_missing_work_is_not_called_a_gap(uint64_t lost)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    synthetic_kernel(&rank, "gpu:k", MS, MS);
    synthetic_kernel(&rank, "gpu:k", 50 * MS, MS);
    hp_writer_gpu(rank.writer, &(struct hp_gpu_row){.kind = HP_GPU_LOST, .bytes = lost});
    synthetic_end(&rank, 64 * MS);
    synthetic_context(folder, NULL);
    CHECK_EQUAL(strstr(synthetic_text("summary"), "long gaps") != NULL, lost == 0);
}

/* Two ranks share a GPU under different numbers, and their records come in any order. */
static void test_shared_gpu_against_brute_force(uint64_t seed)
{
    enum {
        SPAN_US = 60000,
        KERNELS = 1500
    };
    random_seed(seed);
    bool *busy = hp_alloc(SPAN_US, sizeof *busy);
    const char *folder = synthetic_folder();
    for (int r = 0; r < 3; r++) {
        struct synthetic_rank rank;
        synthetic_begin(&rank, folder, r, 3, NULL);
        synthetic_device(&rank, (uint32_t)r, r < 2 ? "aa" : "bb");
        uint32_t path = synthetic_frames(&rank, "gpu:k");
        for (int i = 0; i < KERNELS; i++) {
            int64_t begin = (int64_t)random_below(SPAN_US - 10),
                    length = 1 + (int64_t)random_below(9);
            struct hp_gpu_row row =
                synthetic_work(&rank, HP_GPU_KERNEL, path, begin * US, length * US);
            row.device = (uint32_t)r;
            row.graph = i == 0;
            hp_writer_gpu(rank.writer, &row);
            for (int64_t at = begin; r < 2 && at < begin + length; at++)
                busy[at] = true;
            if (random_below(300) == 0)
                synthetic_flush(&rank, (i + 1) * US);
        }
        synthetic_end(&rank, SPAN_US * US);
    }
    int64_t busy_us = 0, runs = 0;
    for (size_t at = 0; at < SPAN_US; at++) {
        busy_us += busy[at];
        runs += busy[at] && (!at || !busy[at - 1]);
    }
    free(busy);

    synthetic_context(folder, NULL);
    CHECK_EQUAL(synthetic_table("gpu-idle")->row_count, 2);
    size_t row = row_with(synthetic_table("gpu-idle"), "ranks", "0-1");
    CHECK_EQUAL(idle(row, "busy_s"), busy_us * US);
    CHECK_EQUAL(idle(row, "gaps"), runs - 1);
    CHECK_EQUAL(idle(row, "idle_compute_s"), idle(row, "idle_s"));
    CHECK_EQUAL(synthetic_cell("gpu-kernels", "k", "calls").integer, 3 * KERNELS);
    CHECK_SAYS(synthetic_text("summary"), "4,497 are launched singly and tiny");
}

static void range(struct synthetic_rank *rank, uint32_t thread, enum hp_event_kind kind,
                  uint32_t path, uint32_t request, int64_t at)
{
    struct hp_signature signature = {
        .kind = kind, .path = path, .request = request, .peer = HP_PEER_NONE};
    signature.sent = request && kind == HP_EVENT_REGION_BEGIN ? 512 : 0;
    synthetic_add(rank, thread, signature, at, 0);
}

static const char *make_region_run(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t step = synthetic_frames(&rank, "region:step");
    uint32_t inner = synthetic_frames(&rank, "region:step;region:app:inner");
    uint32_t again = synthetic_frames(&rank, "region:step;region:app:inner;region:step");
    uint32_t work = synthetic_frames(&rank, "gpu:k");
    for (int64_t at = 10 * MS; at < 50 * MS; at += 20 * MS) {
        range(&rank, 0, HP_EVENT_REGION_BEGIN, step, 0, at);
        range(&rank, 0, HP_EVENT_REGION_BEGIN, inner, 0, at + MS);
        range(&rank, 0, HP_EVENT_REGION_BEGIN, again, 0, at + 2 * MS);
        range(&rank, 0, HP_EVENT_REGION_END, again, 0, at + 3 * MS);
        synthetic_call(&rank, "main;MPI_Send", at + 3 * MS, MS);
        range(&rank, 0, HP_EVENT_REGION_END, inner, 0, at + 5 * MS);
        range(&rank, 0, HP_EVENT_MARK, synthetic_frames(&rank, "region:tick"), 0, at + 6 * MS);
        range(&rank, 0, HP_EVENT_REGION_END, step, 0, at + 10 * MS);
        synthetic_call(&rank, "main;MPI_Recv", at + 10 * MS, MS);
        struct hp_gpu_row row = synthetic_work(&rank, HP_GPU_KERNEL, work, at + 12 * MS, 3 * MS);
        row.launched = synthetic_ticks(&rank, at + 4500 * US);
        row.region = inner;
        hp_writer_gpu(rank.writer, &row);
    }
    synthetic_kernel(&rank, "gpu:k", 60 * MS, MS);
    uint32_t handed = synthetic_frames(&rank, "region:handed"),
             other = synthetic_thread(&rank, 0, 0);
    range(&rank, other, HP_EVENT_REGION_BEGIN, handed, 7, 50 * MS);
    range(&rank, 0, HP_EVENT_REGION_END, handed, 7, 57 * MS);
    range(&rank, 0, HP_EVENT_REGION_BEGIN, synthetic_frames(&rank, "region:open"), 0, 60 * MS);
    synthetic_end(&rank, 70 * MS);
    return folder;
}

static int64_t region(const char *name, const char *column)
{
    return synthetic_cell("regions", name, column).integer;
}

static void test_regions(void)
{
    const char *folder = make_region_run();
    const struct hp_query *query = synthetic_context(folder, NULL)->query;
    CHECK_EQUAL(region("step", "calls"), 4);
    CHECK_EQUAL(region("step", "total_s"), 20 * MS);
    CHECK_EQUAL(region("step", "min_s"), MS);
    CHECK_EQUAL(region("step", "gpu_s"), 6 * MS);
    CHECK_EQUAL(region("app:inner", "gpu_calls"), 2);
    CHECK_EQUAL(region("tick", "marks"), 2);
    CHECK_EQUAL(region("tick", "calls"), 2);
    CHECK_EQUAL(region("tick", "mean_s"), HP_UNKNOWN);
    CHECK_EQUAL(region("handed", "total_s"), 7 * MS);
    CHECK_EQUAL(region("handed", "bytes"), 512);
    CHECK_EQUAL(region("open", "calls"), 1);
    CHECK_EQUAL(region("open", "total_s"), HP_UNKNOWN);

    struct hp_error err;
    struct hp_selection selection = {.to_ns = INT64_MAX, .region = "nope"};
    CHECK(!hp_query_load(query->path, &selection, &err));
    CHECK_SAYS(err.text, "choose among 'step', 'app:inner'");

    selection.region = "inner";
    query = synthetic_context(folder, &selection)->query;
    CHECK_EQUAL(query->wall_ns, 8 * MS);
    CHECK_EQUAL(query->run.ranks.items[0].mpi_ns, 2 * MS);
    CHECK_EQUAL(synthetic_table("mpi")->row_count, 1);
    CHECK_EQUAL(synthetic_cell("gpu-kernels", "k", "total_s").integer, 6 * MS);
    CHECK_EQUAL(cell_at(synthetic_table("timeline"), 0, "compute_s").integer, 6 * MS);

    selection.from_ns = 32 * MS;
    CHECK_EQUAL(synthetic_context(folder, &selection)->query->wall_ns, 3 * MS);
    CHECK_EQUAL(synthetic_cell("gpu-kernels", "k", "calls").integer, 1);
}

static void test_timeline_of_many_short_calls(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, &(struct synthetic_host){.cycles = true});
    uint32_t path = synthetic_frames(&rank, "main;MPI_Test");
    for (int64_t at = 0; at < 64 * MS; at += 10 * US)
        synthetic_event(&rank, 0, HP_EVENT_CALL, path, at, at < 16 * MS ? 7 * US : 2 * US);
    synthetic_end(&rank, 64 * MS);
    synthetic_context(folder, NULL);
    const struct hp_table *timelines = synthetic_table("timeline");
    CHECK_EQUAL(strspn(cell_at(timelines, 0, "timeline").text, "M"), 16);
    CHECK_EQUAL(cell_at(timelines, 0, "mpi_s").integer, 20800 * US);
    CHECK_EQUAL(cell_at(timelines, 0, "compute_s").integer, 43200 * US);
    synthetic_context(folder, &(struct hp_selection){.from_ns = 15 * MS, .to_ns = 17 * MS});
    CHECK_EQUAL(cell_at(synthetic_table("timeline"), 0, "mpi_s").integer, 900 * US);
}

/* All ranks differ a little, and rank 3 computes while the others wait. */
static const char *timeline_of(int ranks)
{
    const char *folder = synthetic_folder();
    for (int r = 0; r < ranks; r++) {
        struct synthetic_rank rank;
        synthetic_begin(&rank, folder, r, ranks, NULL);
        int64_t enters = r == 3 ? 48 * MS : 16 * MS + r * US;
        synthetic_call(&rank, "main;MPI_Barrier", enters, 64 * MS - enters);
        synthetic_end(&rank, 64 * MS);
    }
    synthetic_context(folder, NULL);
    return synthetic_text("timeline");
}

static void test_timeline_groups_ranks(void)
{
    size_t few = count_lines(timeline_of(4));
    const char *text = timeline_of(24);
    CHECK_EQUAL(count_lines(text), few);
    CHECK_SAYS(text, "rank 3 |################################################MMMMMMMMMMMMMMMM|");
    CHECK_SAYS(synthetic_text(NULL), "rank 3 |####");
    CHECK_EQUAL(synthetic_table("timeline")->row_count, 24);
    CHECK_EQUAL(synthetic_cell("flat", "main", "gpu_s").integer, HP_UNKNOWN);
}

int main(void)
{
    test_gaps_and_their_causes();
    test_other_calls_are_not_mpi();
    test_unrecorded_time_in_the_timeline(HP_EVENT_RESUME);
    test_unrecorded_time_in_the_timeline(HP_EVENT_PAUSED);
    test_totals_are_blank_in_the_timeline();
    test_thread_names();
    for (uint64_t seed = 1; seed <= 3; seed++)
        test_shared_gpu_against_brute_force(seed);
    test_missing_work_is_not_called_a_gap(0);
    test_missing_work_is_not_called_a_gap(5);
    test_regions();
    test_timeline_of_many_short_calls();
    test_timeline_groups_ranks();
    synthetic_context_end();
    return 0;
}
