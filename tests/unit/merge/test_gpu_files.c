/* Files that lack the GPU tables, or lie in them. */
#include "merge/run/h5.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"
#include "tests/unit/support/synthetic_gpu.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void remove_tables(const char *path, const char *const *names)
{
    hid_t file = H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT);
    CHECK(file >= 0);
    for (; *names; names++)
        CHECK(H5Ldelete(file, *names, H5P_DEFAULT) >= 0);
    CHECK(H5Fclose(file) >= 0);
}

static void show_every_view(void)
{
    for (size_t i = 0; hp_views[i]; i++) {
        const struct hp_table *table = synthetic_table(hp_views[i]->name);
        CHECK(table->row_count || table->notes.count);
        CHECK(*synthetic_text(hp_views[i]->name));
    }
}

static const char *make_run(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    synthetic_call(&rank, "main;cuda:cudaLaunchKernel", MS, MS);
    synthetic_kernel(&rank, "main;cuda:cudaLaunchKernel;gpu:k", 2 * MS, MS);
    synthetic_end(&rank, 10 * MS);
    return folder;
}

static void test_rank_file_without_gpu_tables(void)
{
    const char *folder = make_run();
    char *path = synthetic_file(folder, 0);
    remove_tables(path, (const char *const[]){"devices", "gpu_events", NULL});
    free(path);
    const struct hp_query *query = synthetic_context(folder, NULL)->query;
    CHECK(hp_summary(query)->complete && !query->run.notes.count);
    CHECK_EQUAL(synthetic_table("gpu-kernels")->row_count, 0);
    show_every_view();
}

static void test_merged_file_stands_alone(void)
{
    const char *folder = make_run();
    char *merged = hp_strdup(synthetic_context(folder, NULL)->query->path);
    char *input = synthetic_file(folder, 0);
    CHECK(remove(input) == 0);
    struct hp_selection filter = {.to_ns = 2500 * US};
    synthetic_context(merged, &filter);
    CHECK_EQUAL(synthetic_cell("gpu-kernels", "k", "total_s").integer, 500 * US);

    remove_tables(merged, (const char *const[]){"gpu_events", NULL});
    CHECK(synthetic_has_note(synthetic_context(merged, &filter)->query, "GPU events"));

    remove_tables(merged, (const char *const[]){"gpus", NULL});
    struct hp_error err;
    CHECK(!hp_query_load(merged, &filter, &err));
    CHECK_SAYS(err.text, "is damaged in its table gpus");
    free(input);
    free(merged);
}

/* Rows with random bytes changed lie around one good kernel, which must come through. */
static void test_false_rows(uint64_t seed)
{
    random_seed(seed);
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, &(struct synthetic_host){.cycles = seed % 2});
    uint32_t path = synthetic_frames(&rank, "region:r;main;cuda:cudaMalloc;gpu:junk");
    for (int i = 0; i < 1000; i++) {
        struct hp_gpu_row row =
            synthetic_work(&rank, (enum hp_gpu_kind)random_below(HP_GPU_KINDS), path,
                           (int64_t)random_below(SECOND), (int64_t)random_below(MS));
        row.bytes = random_below(1 << 23);
        row.address = random_below(16) << 20;
        for (uint64_t changes = random_below(6); changes; changes--)
            ((uint8_t *)&row)[random_below(sizeof row)] = (uint8_t)random_below(256);
        row.path = row.path == path + 1 ? path : row.path;
        hp_writer_gpu(rank.writer, &row);
    }
    hp_writer_device(rank.writer, &(struct hp_device_row){.name = HP_NONE, .uuid = HP_NONE});
    synthetic_kernel(&rank, "gpu:good", MS, MS);
    synthetic_end(&rank, SECOND);

    CHECK(synthetic_has_note(synthetic_context(folder, NULL)->query, "damaged"));
    CHECK_EQUAL(synthetic_cell("gpu-kernels", "good", "total_s").integer, MS);
    show_every_view();
    synthetic_context(folder, &(struct hp_selection){.from_ns = 1500 * US, .to_ns = SECOND / 2});
    CHECK_EQUAL(synthetic_cell("gpu-kernels", "good", "total_s").integer, 500 * US);
    show_every_view();
}

int main(void)
{
    test_rank_file_without_gpu_tables();
    test_merged_file_stands_alone();
    for (uint64_t seed = 1; seed <= 6; seed++)
        test_false_rows(seed);
    synthetic_context_end();
    return 0;
}
