#include "analysis/profile/view.h"
#include "analysis/text/branch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATHS_LISTED = 60
};

static const double MIN_PERCENT_LISTED = 0.1, MIN_GPU_PART_LISTED = 0.01;

static const struct hp_column columns[] = {
    {.name = "path", .type = HP_TEXT},       {.name = "self_s", .type = HP_SECONDS},
    {.name = "total_s", .type = HP_SECONDS}, {.name = "calls", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},       {.name = "depth", .type = HP_INTEGER},
    {.name = "gpu_s", .type = HP_SECONDS},   {0},
};

/* Marks the `count` paths with the most time, which always include their ancestors. */
static bool *choose_paths(const struct hp_call_tree *tree, size_t count)
{
    bool *chosen = hp_alloc(tree->paths.count, sizeof *chosen);
    for (size_t i = 0; i < count; i++)
        chosen[tree->by_total.items[i].index] = true;
    return chosen;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_call_tree *tree = study->tree;
    size_t count = HP_MIN(hp_study_limit(study, HP_ALL_ROWS), tree->paths.count);
    bool *chosen = choose_paths(tree, count);
    struct hp_branch branch = {0};
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        if (!chosen[p])
            continue;
        const char *name = tree->functions[path->function].name;
        hp_branch_extend(&branch, path->depth, name);
        HP_TABLE_ADD(table, {.text = branch.text}, {.integer = path->self_ns},
                     {.integer = path->total_ns}, {.integer = hp_path_calls(tree, path)},
                     {.text = name}, {.integer = path->depth},
                     {.integer = hp_call_tree_gpu(tree, path->function, path->gpu_ns)});
    }
    hp_table_note_cut(table, count, tree->paths.count);
    if (!tree->paths.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_branch_deinit(&branch);
    free(chosen);
}

static void print_path(const struct hp_study *study, const struct hp_path *path, int time_width,
                       uint32_t step, FILE *out)
{
    int64_t calls = hp_path_calls(study->tree, path);
    double percent = study->tree->total_ns > 0 ? hp_study_percent(study, path->total_ns) : 0;
    int used = fprintf(out, "%7.1f  %*.3f  %*.3f", percent, time_width,
                       (double)path->total_ns / 1e9, time_width, (double)path->self_ns / 1e9);
    if (study->tree->has_gpu_work)
        used +=
            fprintf(out, "  %*s", time_width,
                    path->gpu_ns ? hp_phrase_format("%.3f", (double)path->gpu_ns / 1e9).text : "-");
    used += fprintf(out, "  %10s  ",
                    calls == HP_UNKNOWN ? "-" : hp_phrase_format("%" PRId64, calls).text);
    hp_branch_print_label(hp_call_tree_label(study->tree, path->function), path->depth, step, used,
                          out);
}

/* Work on a GPU takes no CPU time, but belongs in the picture. Returns how many paths it adds. */
static size_t choose_gpu_paths(const struct hp_call_tree *tree, bool *chosen)
{
    size_t added = 0;
    for (size_t p = 0; tree->gpu_ns && p < tree->paths.count; p++) {
        if ((double)tree->paths.items[p].gpu_ns >= MIN_GPU_PART_LISTED * (double)tree->gpu_ns) {
            added += !chosen[p];
            chosen[p] = true;
        }
    }
    return added;
}

static void print(const struct hp_study *study, FILE *out)
{
    const struct hp_call_tree *tree = study->tree;
    if (!tree->paths.count) {
        fputs(HP_NOTE_NO_TIME "\n", out);
        return;
    }
    size_t count = HP_MIN(hp_study_limit(study, PATHS_LISTED), tree->paths.count);
    while (!study->top && count > 1 &&
           hp_study_percent(study, tree->by_total.items[count - 1].weight) < MIN_PERCENT_LISTED)
        count--;
    bool *chosen = choose_paths(tree, count);
    uint32_t deepest = 0;
    for (size_t i = 0; i < count; i++)
        deepest = HP_MAX(deepest, tree->paths.items[tree->by_total.items[i].index].depth);
    int width = (int)strlen(hp_phrase_format("%7.3f", (double)tree->total_ns / 1e9).text);
    count += study->top ? 0 : choose_gpu_paths(tree, chosen);
    fprintf(out, "percent  %*s  %*s", width, "total_s", width, "self_s");
    if (tree->has_gpu_work)
        fprintf(out, "  %*s", width, "gpu_s");
    fprintf(out, "  %10s  path\n", "calls");
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p))
        if (chosen[p])
            print_path(study, &tree->paths.items[p], width, hp_branch_step(deepest), out);
    if (count < tree->paths.count)
        fprintf(out, "\n" HP_NOTE_CUT "\n", count, tree->paths.count);
    free(chosen);
}

const struct hp_view hp_tree_view = {
    .name = "tree",
    .summary = "Time by call path",
    .columns = columns,
    .fill = fill,
    .print = print,
};
