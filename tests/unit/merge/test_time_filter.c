/* --from and --to start in the middle of a run. Regions, allocations, GPU gaps and counter readings
 * here reach across many blocks and GPU chunks, and must come out as the known truth says. */
#include "merge/trace/regions.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic_gpu.h"

#include <stdlib.h>

enum {
    STEPS = 2000,
    STEPS_PER_BLOCK = 20,
    STEPS_PER_READING = 100,
    COUNT_PER_STEP = 1000,
    FIRST_IDLE_STEP = 700, /* the GPU has no work from here until END_IDLE_STEP */
    END_IDLE_STEP = 1500,
    BYTES = 4096,
};

/* Step n takes the millisecond from n on. It allocates memory, which the step `freed_in[n]` frees
 * before its own allocation, unless that is STEPS. */
static int64_t freed_in[STEPS];

static bool has_kernel(int64_t step)
{
    return step < FIRST_IDLE_STEP || step >= END_IDLE_STEP;
}

static void write_gpu_events(struct synthetic_rank *rank)
{
    uint32_t kernel = synthetic_frames(rank, "gpu:k"), memory = synthetic_frames(rank, "gpu:m");
    for (int64_t step = 0; step < STEPS; step++) {
        int64_t lifetime = 1 + (int64_t)random_below(random_below(4) ? 5 : STEPS);
        freed_in[step] = HP_MIN(step + lifetime, STEPS);
        for (int64_t earlier = 0; earlier <= step; earlier++) {
            bool allocates = earlier == step;
            if (!allocates && freed_in[earlier] != step)
                continue;
            struct hp_gpu_row row =
                synthetic_work(rank, allocates ? HP_GPU_ALLOCATE : HP_GPU_FREE, memory,
                               step * MS + (allocates ? 20 : 10) * US, 0);
            row.address = (uint64_t)(earlier + 1) * BYTES;
            row.bytes = BYTES;
            hp_writer_gpu(rank->writer, &row);
        }
        struct hp_gpu_row row =
            synthetic_work(rank, HP_GPU_KERNEL, kernel, step * MS + 100 * US, 300 * US);
        if (has_kernel(step))
            hp_writer_gpu(rank->writer, &row);
    }
}

/* The main thread is in the region "solve" throughout, and in "step" for half of each step. A
 * second thread makes the CUDA calls, but for one in each step of the GPU's long gap. */
static const char *make_run(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t launcher = synthetic_thread(&rank, 0, 0);
    uint32_t solve = synthetic_frames(&rank, "region:solve");
    uint32_t inner = synthetic_frames(&rank, "region:solve;region:step");
    uint32_t cuda = synthetic_frames(&rank, "main;cuda:cudaEventQuery");
    uint32_t mpi = synthetic_frames(&rank, "main;MPI_Test");
    struct hp_counter_use_row counter = {.head = {.begin = synthetic_ticks(&rank, 0),
                                                  .end = synthetic_ticks(&rank, STEPS * MS),
                                                  .path = HP_NONE},
                                         .counted = 1,
                                         .name = hp_writer_string(rank.writer, "cycles")};
    hp_writer_collector_rows(rank.writer, HP_COUNTER_USE_TABLE, &counter, 1);
    write_gpu_events(&rank);
    synthetic_event(&rank, 0, HP_EVENT_REGION_BEGIN, solve, 0, 0);
    for (int64_t step = 0; step < STEPS; step++) {
        int64_t at = step * MS;
        synthetic_event(&rank, 0, HP_EVENT_REGION_BEGIN, inner, at + 100 * US, 0);
        synthetic_event(&rank, 0, HP_EVENT_CALL, has_kernel(step) ? mpi : cuda, at + 200 * US, US);
        if (step % STEPS_PER_BLOCK == 0)
            synthetic_flush(&rank, at + 300 * US);
        synthetic_event(&rank, 0, HP_EVENT_REGION_END, inner, at + 600 * US, 0);
        synthetic_event(&rank, launcher, HP_EVENT_CALL, has_kernel(step) ? cuda : mpi,
                        at + 500 * US, 100 * US);
        if ((step + 1) % STEPS_PER_READING == 0)
            synthetic_add(&rank, 0, (struct hp_signature){.kind = HP_EVENT_COUNTED, .path = mpi},
                          at + MS, (int64_t)STEPS_PER_READING * COUNT_PER_STEP);
    }
    synthetic_event(&rank, 0, HP_EVENT_REGION_END, solve, STEPS * MS, 0);
    synthetic_event(&rank, launcher, HP_EVENT_THREAD_END, HP_NONE, STEPS * MS, 0);
    synthetic_end(&rank, STEPS * MS);
    return folder;
}

static void check_memory(int64_t first, int64_t end)
{
    int64_t peak = 0, leaks = 0;
    for (int64_t step = first - 1; step < end; step++) {
        int64_t live = 0;
        for (int64_t earlier = 0; earlier <= step; earlier++)
            live += freed_in[earlier] > step;
        peak = HP_MAX(peak, live);
        leaks += step >= first && freed_in[step] == STEPS;
    }
    CHECK_EQUAL(synthetic_cell("gpu-memory", "<all>", "allocations").integer, end - first);
    CHECK_EQUAL(synthetic_cell("gpu-memory", "<all>", "peak_bytes").integer, peak * BYTES);
    CHECK_EQUAL(synthetic_cell("gpu-memory", "<all>", "leaks").integer, leaks);
}

static void check_idle_time(const struct hp_run *run, int64_t first, int64_t end)
{
    int64_t kernels = 0, in_mpi_ns = 0;
    for (int64_t step = first; step < end; step++)
        kernels += has_kernel(step);
    for (size_t i = 0; i < run->activity.gpu_idle.count; i++)
        if (hp_run_node_kind(run, run->activity.gpu_idle.items[i].node) == HP_FRAME_MPI)
            in_mpi_ns += run->activity.gpu_idle.items[i].ns;
    CHECK_EQUAL(run->activity.gpus.items[0].kernel_ns, kernels * 300 * US);
    CHECK_EQUAL(run->activity.gpus.items[0].idle_ns, (end - first) * MS - kernels * 300 * US);
    CHECK_EQUAL(in_mpi_ns, (end - first - kernels) * 100 * US);
}

/* The steps from `first` up to `end`, which are neither the run's first nor its last. */
static void check_steps(const char *folder, int64_t first, int64_t end)
{
    struct hp_selection selection = {.from_ns = first * MS, .to_ns = end * MS};
    const struct hp_run *run = &synthetic_context(folder, &selection)->query->run;
    CHECK_EQUAL(synthetic_cell("regions", "solve", "total_s").integer, (end - first) * MS);
    CHECK_EQUAL(synthetic_cell("regions", "step", "calls").integer, end - first);
    CHECK_EQUAL(synthetic_cell("regions", "step", "total_s").integer, (end - first) * 500 * US);
    check_memory(first, end);
    check_idle_time(run, first, end);
    CHECK_EQUAL(run->counter_tables.counter_profile.count, 1);
    CHECK_EQUAL(run->counter_tables.counter_profile.items[0].count, (end - first) * COUNT_PER_STEP);
}

struct counted_source {
    struct hp_block_source source;
    int fetches;
};

static bool count_fetch(void *context, uint64_t number, struct hp_packed_block *packed)
{
    struct counted_source *counted = context;
    counted->fetches++;
    return counted->source.fetch(counted->source.context, number, packed);
}

static void test_a_region_is_found_from_the_blocks_of_the_interval(const char *folder)
{
    struct hp_error err;
    struct hp_trace *trace = hp_trace_open(synthetic_context(folder, NULL)->query->path, &err);
    CHECK(trace);
    struct counted_source counted = {.source = trace->blocks};
    trace->blocks = (struct hp_block_source){.fetch = count_fetch, .context = &counted};
    struct hp_interval in_one_block = {.from_ns = 1805 * MS, .to_ns = 1810 * MS};
    struct hp_tick_ranges *ranges = hp_region_ranges_create(trace, "solve", in_one_block, &err);
    CHECK(ranges && ranges->count == 1);
    CHECK_EQUAL(ranges->items[0].end - ranges->items[0].begin, STEPS * MS);
    CHECK_EQUAL(counted.fetches, 2); /* one for each thread */
    hp_region_ranges_destroy(ranges, 1);
    hp_trace_close(trace);
}

int main(void)
{
    random_seed(1);
    const char *folder = make_run();
    check_steps(folder, 1, STEPS - 1);
    check_steps(folder, 1030, 1032); /* far from any kernel and any reading */
    for (int i = 0; i < 8; i++) {
        int64_t first = 1 + (int64_t)random_below(STEPS - 300);
        check_steps(folder, first, first + 1 + (int64_t)random_below(298));
    }
    test_a_region_is_found_from_the_blocks_of_the_interval(folder);
    synthetic_context_end();
    return 0;
}
