#include "analysis/gpu/common.h"

static const struct hp_column columns[] = {
    HP_TALLY_COLUMNS,
    {.name = "memory", .type = HP_TEXT},
    {.name = "bytes", .type = HP_BYTES},
    {.name = "bandwidth", .type = HP_BYTE_RATE},
    {.name = "kind", .type = HP_TEXT, .data_only = true},
    {.name = "faults", .type = HP_INTEGER, .data_only = true},
    {.name = "library_call", .type = HP_TEXT, .data_only = true},
    {.name = "untimed", .type = HP_INTEGER, .data_only = true},
    {0},
};

static const char *const kinds[HP_GPU_KINDS] = {[HP_GPU_COPY] = "copy",
                                                [HP_GPU_MEMSET] = "memset",
                                                [HP_GPU_MIGRATION] = "migration",
                                                [HP_GPU_FAULT] = "fault"};

static void add_row(const struct hp_study *study, const struct hp_work_row *sum,
                    struct hp_table *table)
{
    const char *name = study->tree->functions[hp_node_function(study->query, sum->node)].name;
    bool fault = sum->kind == HP_GPU_FAULT, unified = fault || sum->kind == HP_GPU_MIGRATION;
    double seconds = (double)sum->time.whole_ns / 1e9;
    HP_TABLE_ADD(table, HP_TALLY_CELLS(name, &sum->time),
                 {.text = hp_gpu_memory_name(unified ? HP_GPU_MANAGED : sum->flags)},
                 {.integer = hp_known_if(!fault, sum->bytes)},
                 {.real = !fault && seconds > 0 ? (double)sum->timed_bytes / seconds : NAN},
                 {.text = kinds[sum->kind]}, {.integer = hp_known_if(fault, sum->bytes)},
                 {.text = hp_call_tree_name(study->tree, sum->library)},
                 {.integer = sum->time.count - sum->time.timed});
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    unsigned chosen = 0;
    for (unsigned kind = 0; kind < HP_GPU_KINDS; kind++)
        chosen |= kinds[kind] ? 1u << kind : 0;
    struct hp_work_sums sums;
    hp_work_sums_init(&sums, study->query, chosen);
    uint64_t faults = 0;
    for (size_t i = 0; i < sums.by_time.count; i++) {
        const struct hp_work_row *sum = &sums.all.items[sums.by_time.items[i].index];
        add_row(study, sum, table);
        faults += sum->kind == HP_GPU_FAULT ? sum->bytes : 0;
    }
    if (faults)
        hp_table_note(table, "Unified memory had %s, which CUDA reports in groups.",
                      hp_phrase_count(faults, "page fault").text);
    hp_gpu_note(study, "GPU copies", table);
    hp_work_sums_deinit(&sums);
}

const struct hp_view hp_gpu_copies_view = {
    .name = "gpu-copies",
    .summary = "Copies, memsets and unified-memory traffic, with bandwidth",
    .columns = columns,
    .fill = fill,
};
