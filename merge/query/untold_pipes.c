#include "merge/query/untold_pipes.h"

#include "merge/match/roles.h"
#include "runtime/format/tables/call_statistics.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* File calls that no statistics by file cover, or that a pipe cannot hold up. */
static const char ONLY_ON_FILES[] = "@(?(l)stat|unlink|rename|mkdir|msync|*open*|creat|close)";

/* For the difference between the two ways of timing. */
static const double MARGIN = 1.1, MARGIN_NS = 10e6;

struct candidate {
    uint32_t function;
    double ns;
};

static int by_time(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->ns != b->ns ? HP_COMPARE(a->ns, b->ns) : HP_COMPARE(a->function, b->function);
}

static bool may_be_on_pipe(const struct hp_run *run, uint32_t function)
{
    const struct hp_function_row *row = &run->functions.items[function];
    return row->kind == HP_FRAME_OS &&
           fnmatch(HP_OS_FILE_CALLS, hp_run_text(run, row->name), FNM_EXTMATCH) == 0 &&
           fnmatch(ONLY_ON_FILES, hp_run_text(run, row->name), FNM_EXTMATCH) != 0;
}

void hp_mark_untold_pipes(struct hp_run *run)
{
    for (size_t f = 0; f < run->functions.count; f++)
        if (strcmp(hp_run_text(run, run->functions.items[f].module), HP_MODULE_PIPE) == 0)
            return;
    const struct hp_call_statistics_row *rows = run->collector_rows[HP_CALL_STATISTICS_TABLE].items;
    double file_ns = 0, all_ns = 0;
    for (size_t i = 0; i < run->collector_rows[HP_CALL_STATISTICS_TABLE].count; i++) {
        file_ns += rows[i].kind == HP_STATISTICS_FILE ? (double)rows[i].ns : 0;
        all_ns += rows[i].kind == HP_STATISTICS_OS ? (double)rows[i].ns : 0;
    }
    struct candidate *candidates = hp_alloc(run->functions.count, sizeof *candidates);
    for (size_t i = 0; i < run->profile.count; i++) {
        const struct hp_profile_row *spent = &run->profile.items[i];
        candidates[run->nodes.items[spent->node].function].ns += (double)spent->self_ns;
    }
    size_t count = 0;
    double traced_ns = 0;
    for (uint32_t f = 0; f < run->functions.count; f++) {
        if (may_be_on_pipe(run, f)) {
            traced_ns += candidates[f].ns;
            candidates[count++] = (struct candidate){.function = f, .ns = candidates[f].ns};
        }
    }
    hp_sort(candidates, count, sizeof *candidates, by_time);
    bool has_whole_statistics = MARGIN * all_ns >= traced_ns;
    double left_ns = MARGIN * file_ns + MARGIN_NS;
    for (size_t i = 0; i < count && has_whole_statistics; i++) {
        left_ns -= candidates[i].ns;
        if (left_ns < 0)
            run->functions.items[candidates[i].function].module =
                hp_run_string(run, HP_MODULE_PIPE);
    }
    free(candidates);
}
