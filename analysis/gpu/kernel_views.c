#include "analysis/gpu/kernel_views.h"

#include <string.h>

static const double MIN_WHOLE = 1000, MAX_WHOLE = 1e18; /* values shown without a fraction */

const char *const hp_section_names[HP_METRIC_SECTIONS] = {
    [HP_SECTION_OCCUPANCY] = "occupancy", [HP_SECTION_LIGHT] = "speed of light",
    [HP_SECTION_COMPUTE] = "compute",     [HP_SECTION_MEMORY] = "memory",
    [HP_SECTION_SCHEDULER] = "scheduler", [HP_SECTION_OTHER] = "other metrics",
    [HP_SECTION_ROOFLINE] = "roofline",   [HP_SECTION_STALLS] = "stalls",
};

void hp_kernels_tabulate(const struct hp_study *study, hp_kernel_rows *add_rows, const char *option,
                         struct hp_table *table)
{
    struct hp_kernel_list kernels;
    hp_kernel_list_init(&kernels, study->tree);
    for (size_t i = 0; i < kernels.count; i++)
        add_rows(&kernels.items[i], table);
    if (!kernels.count)
        hp_gpu_note(study, "kernels", table);
    else if (!table->row_count && option)
        hp_table_note(table,
                      "Nothing of this was measured for these ranks in this span; record "
                      "with 'hprof-run %s'.",
                      option);
    hp_kernel_list_deinit(&kernels);
}

struct hp_phrase hp_phrase_metric(double value, const char *unit)
{
    if (strcmp(unit, "percent") == 0)
        return hp_phrase_format("%.1f%%", value);
    if (strcmp(unit, "nanosecond") == 0)
        return hp_phrase_time(value);
    if (strcmp(unit, "byte") == 0)
        return hp_phrase_bytes(value);
    if (strcmp(unit, "byte/second") == 0)
        return hp_phrase_format("%s/s", hp_phrase_bytes(value).text);
    if (strcmp(unit, "flop/second") == 0)
        return hp_phrase_format("%s GFLOP/s", hp_phrase_metric(value / 1e9, "").text);
    if (strstr(unit, "cycle/second"))
        return hp_phrase_format("%.2f GHz", value / 1e9);
    if (value >= MIN_WHOLE && value < MAX_WHOLE)
        return hp_phrase_number((uint64_t)llround(value));
    return hp_phrase_format("%.3g", value);
}
