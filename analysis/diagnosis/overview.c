#include "analysis/diagnosis/overview.h"

#include "analysis/diagnosis/sections.h"
#include "analysis/gpu/imbalance.h"
#include "analysis/profile/gprof.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <stdlib.h>

enum {
    HANG_GROUPS = 6,
    WORKING_ROWS = 5,
    WAITING_ROWS = 3,
    GPU_ROWS = 4,
    FLAT_ROWS = 8,
    CALL_GRAPH_ENTRIES = 3
};

static void print_next_steps(const struct hp_query *query, FILE *out)
{
    char *path = hp_text_clean(query->path), *run = hp_run_argument(query->path);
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
    struct hp_document document = {0};
    if (hp_query_is_unfinished(tree->query)) {
        hp_hangs_compose(tree, HANG_GROUPS, &document);
        hp_document_blank_line(&document);
    }
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    hp_summary_compose(tree, &document);
    hp_document_blank_line(&document);
    if (tree->query->run.ranks.count > 1)
        hp_imbalance_compose(&imbalance, tree, WORKING_ROWS, WAITING_ROWS, true, &document);
    hp_imbalance_deinit(&imbalance);
    hp_gpu_imbalance_compose(tree, GPU_ROWS, &document);
    if (hp_timeline_compose(tree->query, HP_TIMELINE_GROUPS, &document))
        hp_document_blank_line(&document);
    hp_document_write(&document, out);
    hp_document_deinit(&document);

    if (tree->paths.count) {
        hp_gprof_print_flat(tree, (struct hp_gprof_style){.top = FLAT_ROWS, .excerpt = true}, out);
        fputc('\n', out);
        hp_gprof_print_call_graph(
            tree, (struct hp_gprof_style){.top = CALL_GRAPH_ENTRIES, .excerpt = true}, out);
        fputc('\n', out);
    }
    print_next_steps(tree->query, out);
}
