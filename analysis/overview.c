#include "analysis/overview.h"

#include "analysis/gprof/gprof.h"
#include "analysis/model/stops.h"
#include "analysis/text/clean.h"
#include "analysis/text/prose.h"
#include "analysis/views/gpu.h"
#include "analysis/views/hangs.h"
#include "analysis/views/imbalance.h"
#include "analysis/views/summary.h"
#include "analysis/views/timeline.h"

#include <stdlib.h>
#include <string.h>

enum {
    HANG_GROUPS = 6,
    WORKING_ROWS = 5,
    WAITING_ROWS = 3,
    GPU_ROWS = 4,
    FLAT_ROWS = 8,
    CALL_GRAPH_ENTRIES = 3
};

/* The run as an argument that can be pasted into a shell. The caller frees it. */
static char *run_argument(const char *merged_path)
{
    static const char file[] = "/merged.h5";
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+.,:/@%=";
    char *path = hp_text_clean(merged_path);
    size_t length = strlen(path), file_length = strlen(file);
    if (length > file_length && strcmp(path + length - file_length, file) == 0)
        path[length - file_length] = 0;
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "%s%s", quote, path[0] == '-' ? "./" : "");
    for (const char *at = path; *at; at++)
        hp_prose_add(&prose, "%s%c", *at == '\'' ? "'\\'" : "", *at);
    hp_prose_add(&prose, "%s", quote);
    free(path);
    return hp_prose_take(&prose);
}

static void print_next_steps(const struct hp_profile *profile, FILE *out)
{
    char *path = hp_text_clean(profile->path), *run = run_argument(profile->path);
    fprintf(out,
            "Merged into %s\n"
            "For more:  hprof-report imbalance %s\n"
            "Other views are flat, callgraph, tree, ranks and mpi-sites; hprof-report --help lists "
            "them all.\n",
            path, run);
    free(run);
    free(path);
}

void hp_overview_print(const struct hp_call_tree *tree, FILE *out)
{
    if (hp_stops_exist(tree->profile)) {
        hp_hangs_print(tree, HANG_GROUPS, out);
        fputc('\n', out);
    }
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    hp_summary_print(&imbalance, tree, out);
    fputc('\n', out);
    if (tree->profile->rank_count > 1)
        hp_imbalance_print(&imbalance, tree, WORKING_ROWS, WAITING_ROWS, true, out);
    hp_imbalance_deinit(&imbalance);
    hp_gpu_print_spreads(tree, GPU_ROWS, out);
    if (hp_timeline_print(tree->profile, HP_TIMELINE_GROUPS, out))
        fputc('\n', out);
    if (tree->paths.count) {
        hp_gprof_print_flat(tree, (struct hp_gprof_style){.top = FLAT_ROWS, .excerpt = true}, out);
        fputc('\n', out);
        hp_gprof_print_call_graph(
            tree, (struct hp_gprof_style){.top = CALL_GRAPH_ENTRIES, .excerpt = true}, out);
        fputc('\n', out);
    }
    print_next_steps(tree->profile, out);
}
