/* Kernels, copies, allocations and their call paths, in runs whose every nanosecond is known. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"
#include "tests/unit/support/synthetic_gpu.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int64_t kernel(const char *name, const char *column)
{
    return synthetic_cell("gpu-kernels", name, column).integer;
}

static int64_t in_tree(const char *path, const char *column)
{
    return synthetic_cell("tree", path, column).integer;
}

/* Rank r launches 10 kernels of (r + 1) ms, the last of them on a larger grid for 1 ms more. */
static const char *make_stencil_run(void)
{
    const char *folder = synthetic_folder();
    for (int r = 0; r < 2; r++) {
        struct synthetic_rank rank;
        synthetic_begin(&rank, folder, r, 2,
                        &(struct synthetic_host){.number = r, .offset_ns = r * HOUR, .cycles = r});
        const char *launch =
            "main;step;sweep(double*);__device_stub__Z5sweepPd;cudaLaunchKernel<char>;"
            "libcudart.so.12!10;libcupti.so.12!20;cuda:cudaLaunchKernel";
        char *frames = hp_format("%s;gpu:_Z5sweepPd", launch);
        for (int64_t i = 0; i < 10; i++) {
            int64_t at = (i + 1) * 10 * MS;
            synthetic_call(&rank, launch, at, (i + 1) * US);
            struct hp_gpu_row row =
                synthetic_work(&rank, HP_GPU_KERNEL, synthetic_frames(&rank, frames),
                               at + (i + 1) * 20 * US, (r + 1 + (i == 9)) * MS);
            row.launched = synthetic_ticks(&rank, at);
            memcpy(row.grid, (uint32_t[]){i == 9 ? 64 : 32, 2, 1}, sizeof row.grid);
            memcpy(row.block, (uint32_t[]){256, 1, 1}, sizeof row.block);
            row.registers = 40;
            row.static_shared_bytes = 1000;
            row.dynamic_shared_bytes = 24;
            hp_writer_gpu(rank.writer, &row);
        }
        free(frames);
        synthetic_end(&rank, 200 * MS);
    }
    return folder;
}

static void test_kernels_and_calls(void)
{
    const char *folder = make_stencil_run();
    const struct hp_view_context *context = synthetic_context(folder, NULL);
    CHECK_EQUAL(kernel("sweep", "calls"), 20);
    CHECK_EQUAL(kernel("sweep", "total_s"), 32 * MS);
    CHECK_EQUAL(kernel("sweep", "mean_s"), 1600 * US);
    CHECK_EQUAL(kernel("sweep", "min_s"), MS);
    CHECK_EQUAL(kernel("sweep", "max_s"), 3 * MS);
    CHECK_EQUAL(kernel("sweep", "mean_delay_s"), 110 * US);
    CHECK_EQUAL(kernel("sweep", "max_delay_s"), 200 * US);
    CHECK_EQUAL(kernel("sweep", "shared_bytes"), 1024);
    CHECK_EQUAL(kernel("sweep", "registers"), 40);
    CHECK_EQUAL(kernel("sweep", "shapes_vary"), true);
    CHECK_TEXT(synthetic_cell("gpu-kernels", "sweep", "grid").text, "64x2x1");
    CHECK_EQUAL(synthetic_cell("gpu-api", "cudaLaunchKernel", "total_s").integer, 110 * US);
    CHECK_EQUAL(synthetic_cell("gpu-api", "cudaLaunchKernel", "max_s").integer, 10 * US);

    CHECK_EQUAL(in_tree("main;step;cudaLaunchKernel", "calls"), 20);
    CHECK_EQUAL(in_tree("main;step;sweep", "calls"), 20);
    CHECK_EQUAL(in_tree("main", "gpu_s"), 32 * MS);
    CHECK_EQUAL(in_tree("main", "total_s"), 110 * US);
    CHECK_EQUAL(synthetic_cell("flat", "sweep", "self_s").integer, 0);
    CHECK_EQUAL(synthetic_cell("callgraph", "main", "gpu_s").integer, 32 * MS);
    CHECK_EQUAL(context->tree->total_ns, 400 * MS);
    CHECK_EQUAL(context->query->run.ranks.items[0].mpi_ns, 0);
    CHECK_EQUAL(synthetic_cell("imbalance", "sweep", "max_s").integer, 21 * MS);
    CHECK_EQUAL(synthetic_cell("imbalance", "sweep", "max_rank").integer, 1);
    CHECK_SAYS(synthetic_text("callgraph"), "20/20 sweep {gpu_s 0.032000} [");
    CHECK_SAYS(synthetic_text("tree"), "0.032 20 sweep");
    CHECK(widest_line(synthetic_text(NULL)) <= 100);

    /* Rank 1's first kernel ends at 12.02 ms, and its second begins at 20.04 ms. */
    struct hp_selection selection = {.from_ns = 11 * MS, .to_ns = 21 * MS};
    hp_rank_set_add(&selection.ranks, 1, 1);
    synthetic_context(folder, &selection);
    CHECK_EQUAL(kernel("sweep", "calls"), 1);
    CHECK_EQUAL(kernel("sweep", "total_s"), 1020 * US + 960 * US);
    CHECK_EQUAL(kernel("sweep", "mean_s"), 2 * MS);
    CHECK_EQUAL(synthetic_table("gpu-idle")->row_count, 1);
    hp_rank_set_deinit(&selection.ranks);
}

static void test_a_slight_lead_makes_no_rank_slow(void)
{
    const char *folder = synthetic_folder();
    for (int r = 0; r < 2; r++) {
        struct synthetic_rank rank;
        synthetic_begin(&rank, folder, r, 2, NULL);
        synthetic_kernel(&rank, "gpu:even", MS, MS + r * US);
        synthetic_kernel(&rank, "gpu:uneven", 3 * MS, MS + r * 20 * US);
        synthetic_end(&rank, 10 * MS);
    }
    synthetic_context(folder, NULL);
    CHECK(!synthetic_cell("imbalance", "even", "slow_ranks").text);
    CHECK_TEXT(synthetic_cell("imbalance", "uneven", "slow_ranks").text, "1");
}

static void test_a_rank_that_hangs_in_cuda(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    synthetic_event(&rank, 0, HP_EVENT_REGION_BEGIN, synthetic_frames(&rank, "region:solve"), MS,
                    0);
    struct hp_open_call_row call = {.begin = synthetic_ticks(&rank, 2 * MS),
                                    .path =
                                        synthetic_frames(&rank, "main;cuda:cudaDeviceSynchronize"),
                                    .peer = HP_PEER_NONE};
    rank.snapshot.open_calls = &call;
    rank.snapshot.open_call_count = 1;
    rank.snapshot.state.ending = HP_ENDING_KILLED;
    synthetic_end(&rank, 10 * MS);

    synthetic_context(folder, NULL);
    CHECK_EQUAL(synthetic_cell("gpu-api", "cudaDeviceSynchronize", "total_s").integer, 8 * MS);
    CHECK_EQUAL(in_tree("main;cudaDeviceSynchronize", "self_s"), 8 * MS);
    CHECK_EQUAL(synthetic_cell("regions", "solve", "total_s").integer, 9 * MS);
    CHECK_SAYS(synthetic_text("hangs"), "cudaDeviceSynchronize");
}

static void test_libraries_and_nccl(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    const char *inside = "main;cublasCheck;libcublas.so.12!a0;libcublasLt.so.12!b0";
    synthetic_event(&rank, 0, HP_EVENT_SAMPLE, synthetic_frames(&rank, inside), MS, MS);
    synthetic_kernel(&rank,
                     "main;cublasCheck;libcublas.so.12!a0;libcublasLt.so.12!c0;libcuda.so.1!1;"
                     "cuda:cuLaunchKernel;gpu:gemm",
                     MS, 2 * MS);
    synthetic_kernel(&rank, "main;cufftExecZ2Z;plan_step;cuda:cuLaunchKernel;gpu:fft", 3 * MS, MS);
    synthetic_kernel(&rank, "main;cudaCheck;cuda:cudaLaunchKernel;gpu:own", 4 * MS, MS);
    synthetic_kernel(&rank, "gpu:_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LLv", 4 * MS, 4 * MS);
    synthetic_end(&rank, 10 * MS);

    synthetic_context(folder, NULL);
    CHECK_TEXT(synthetic_cell("gpu-kernels", "gemm", "library_call").text, "libcublas.so.12+0xa0");
    CHECK_TEXT(synthetic_cell("gpu-kernels", "fft", "library_call").text, "cufftExecZ2Z");
    CHECK(!synthetic_cell("gpu-kernels", "own", "library_call").text);
    CHECK_EQUAL(kernel("own", "mean_delay_s"), HP_UNKNOWN);
    CHECK_EQUAL(in_tree("main;cublasCheck;libcublas.so.12+0xa0", "self_s"), 10 * MS);
    CHECK_EQUAL(in_tree("main;cublasCheck;libcublas.so.12+0xa0;gemm", "gpu_s"), 2 * MS);
    CHECK_EQUAL(in_tree("main;cudaCheck;own", "gpu_s"), MS);
    CHECK_EQUAL(cell_at(synthetic_table("summary"), 0, "gpu_kernel_s").integer, 4 * MS);
    CHECK_EQUAL(cell_at(synthetic_table("summary"), 0, "gpu_communication_s").integer, 4 * MS);
    CHECK_EQUAL(cell_at(synthetic_table("gpu-idle"), 0, "communication_s").integer, 3 * MS);
}

static void test_copies_and_flawed_records(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t path = synthetic_frames(&rank, "main;cuda:cudaMemcpy;gpu:[copy host to device]");
    const uint16_t flags[] = {HP_GPU_PAGEABLE, HP_GPU_PAGEABLE | HP_GPU_SHIFTED,
                              HP_GPU_PAGEABLE | HP_GPU_UNTIMED, HP_GPU_PINNED | HP_GPU_ASYNC};
    for (int64_t i = 0; i < 4; i++) {
        struct hp_gpu_row row = synthetic_work(&rank, HP_GPU_COPY, path, i * 4 * MS + 1, 4 * MS);
        row.bytes = 8000000;
        row.direction = HP_GPU_TO_DEVICE;
        row.flags = flags[i];
        if (row.flags & HP_GPU_UNTIMED)
            row.begin = row.end = 0;
        hp_writer_gpu(rank.writer, &row);
    }
    struct hp_gpu_row fault =
        synthetic_work(&rank, HP_GPU_FAULT, synthetic_frames(&rank, "gpu:[fault]"), MS, 20 * MS);
    fault.bytes = 12;
    hp_writer_gpu(rank.writer, &fault);
    hp_writer_gpu(rank.writer,
                  &(struct hp_gpu_row){.kind = HP_GPU_LOST, .bytes = 7, .path = HP_NONE});
    synthetic_end(&rank, 30 * MS);

    const struct hp_query *query = synthetic_context(folder, NULL)->query;
    const struct hp_table *table = synthetic_table("gpu-copies");
    size_t pageable = row_with(table, "memory", "pageable");
    CHECK_EQUAL(cell_at(table, pageable, "calls").integer, 3);
    CHECK_EQUAL(cell_at(table, pageable, "bytes").integer, 24000000);
    CHECK_EQUAL(cell_at(table, pageable, "mean_s").integer, 4 * MS);
    CHECK_EQUAL(llround(cell_at(table, pageable, "bandwidth").real), 2000000000);
    CHECK_EQUAL(cell_at(table, row_with(table, "memory", "pinned"), "calls").integer, 1);
    CHECK_EQUAL(synthetic_cell("gpu-copies", "[fault]", "faults").integer, 12);
    CHECK_EQUAL(synthetic_cell("gpu-copies", "[fault]", "bytes").integer, HP_UNKNOWN);
    CHECK_EQUAL(cell_at(synthetic_table("gpu-idle"), 0, "busy_s").integer, 12 * MS);
    CHECK(synthetic_has_note(query, "7 GPU records were lost"));
    CHECK(synthetic_has_note(query, "1 GPU record had no valid times"));
    CHECK(synthetic_has_note(query, "1 GPU record began before the launch"));
    CHECK_SAYS(synthetic_text("summary"), "pageable memory take 8.00 ms in 3 transfers");
    CHECK_SAYS(synthetic_text("summary"), "synchronous take 8.00 ms");
}

static const char *make_memory_run(enum hp_ending ending)
{
    const uint64_t mib = 1 << 20;
    const struct {
        const char *frames;
        uint64_t address, bytes;
    } steps[] = {{"main;setup;cuda:cudaMalloc;gpu:[allocate]", 16, 3},
                 {"main;step;cuda:cudaMalloc;gpu:[allocate]", 19, 2},
                 {"main;step;cuda:cudaMalloc;gpu:[allocate]", 32, 1},
                 {"main;cuda:cudaFree;gpu:[free]", 19, 2},
                 {"main;cuda:cudaFree;gpu:[free]", 16, 3},
                 {"main;setup;cuda:cudaMalloc;gpu:[allocate]", 16, 4},
                 {"main;cuda:cudaFree;gpu:[free]", 16, 4}};
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    for (int64_t i = HP_COUNT_OF(steps); i-- > 0;) {
        struct hp_gpu_row row =
            synthetic_work(&rank, strstr(steps[i].frames, "free") ? HP_GPU_FREE : HP_GPU_ALLOCATE,
                           synthetic_frames(&rank, steps[i].frames), (i + 1) * MS, 0);
        row.address = steps[i].address * mib;
        row.bytes = steps[i].bytes * mib;
        hp_writer_gpu(rank.writer, &row);
    }
    rank.snapshot.state.ending = ending;
    synthetic_end(&rank, 10 * MS);
    return folder;
}

static int64_t memory(const char *name, const char *column)
{
    return synthetic_cell("gpu-memory", name, column).integer;
}

static void test_memory(void)
{
    const char *folder = make_memory_run(HP_ENDING_EXIT);
    synthetic_context(folder, NULL);
    CHECK_EQUAL(memory("<all>", "allocations"), 4);
    CHECK_EQUAL(memory("<all>", "peak_bytes"), 6 << 20);
    CHECK(synthetic_cell("gpu-memory", "<all>", "fragmentation").real == 0.25); /* of 4 pages */
    CHECK_EQUAL(memory("step", "leaks"), 1);
    CHECK_EQUAL(memory("step", "leaked_bytes"), 1 << 20);
    CHECK_EQUAL(memory("setup", "leaks"), 0);
    CHECK_EQUAL(memory("setup", "peak_bytes"), 4 << 20);

    synthetic_context(folder, &(struct hp_selection){.from_ns = 5500 * US, .to_ns = INT64_MAX});
    CHECK_EQUAL(memory("<all>", "allocations"), 1);
    CHECK_EQUAL(memory("<all>", "peak_bytes"), 5 << 20);

    synthetic_context(make_memory_run(HP_ENDING_KILLED), NULL);
    CHECK_EQUAL(memory("step", "leaks"), HP_UNKNOWN);
    CHECK_EQUAL(memory("<all>", "peak_bytes"), 6 << 20);
}

static void test_totals(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t call = synthetic_frames(&rank, "main;cuda:cudaLaunchKernel");
    uint32_t work = synthetic_frames(&rank, "main;cuda:cudaLaunchKernel;gpu:k");
    uint32_t region = synthetic_frames(&rank, "region:solve");
    synthetic_event(&rank, 0, HP_EVENT_REGION_BEGIN, region, MS, 0);
    synthetic_kernel(&rank, "main;cuda:cudaLaunchKernel;gpu:k", MS, 2 * MS);
    const struct hp_total_row totals[] = {
        {{.kind = HP_EVENT_CALL, .path = call}, 9, 90 * US, 0, 0},
        {{.kind = HP_EVENT_REGION_END, .path = region, .sent = 64}, 2, 50 * MS, 0, 0},
        {{.kind = HP_EVENT_THREAD_END}, 1, 99 * MS, 0, 0},
        {{.kind = HP_EVENT_GPU, .op = HP_GPU_KERNEL, .path = work},
         9,
         8 * MS,
         HP_THREADS_WITHOUT_CALLS,
         0}};
    rank.snapshot.totals = totals;
    rank.snapshot.total_count = HP_COUNT_OF(totals);
    rank.snapshot.state.profile_since = synthetic_ticks(&rank, 5 * MS);
    synthetic_end(&rank, 100 * MS);

    synthetic_context(folder, NULL);
    CHECK_EQUAL(kernel("k", "calls"), 10);
    CHECK_EQUAL(kernel("k", "mean_s"), MS);
    CHECK_EQUAL(kernel("k", "max_s"), HP_UNKNOWN);
    CHECK_EQUAL(in_tree("main", "gpu_s"), 10 * MS);
    CHECK_EQUAL(synthetic_cell("gpu-api", "cudaLaunchKernel", "mean_s").integer, 10 * US);
    CHECK_EQUAL(synthetic_cell("regions", "solve", "calls").integer, 2);
    CHECK_EQUAL(synthetic_cell("regions", "solve", "bytes").integer, 64);
    CHECK_EQUAL(synthetic_cell("regions", "solve", "gpu_s").integer, HP_UNKNOWN);

    synthetic_context(folder, &(struct hp_selection){.to_ns = 50 * MS});
    CHECK_EQUAL(kernel("k", "calls"), 1);
}

int main(void)
{
    test_kernels_and_calls();
    test_a_slight_lead_makes_no_rank_slow();
    test_a_rank_that_hangs_in_cuda();
    test_libraries_and_nccl();
    test_copies_and_flawed_records();
    test_memory();
    test_totals();
    synthetic_context_end();
    return 0;
}
