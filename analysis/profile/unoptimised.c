#include "analysis/profile/unoptimised.h"

#include "analysis/text/layout.h"
#include "analysis/text/phrase.h"
#include "analysis/text/prose.h"

enum {
    MIN_SAMPLES = 10
};

static const double MIN_PART = 0.1; /* of the sampled time */

char *hp_unoptimised_describe(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    int64_t all_ns = 0, slow_ns = 0;
    uint64_t samples = 0;
    uint32_t hottest = HP_NONE;
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        const struct hp_function_sum *sum = &tree->functions[f];
        all_ns += sum->samples ? sum->self_ns : 0;
        if (!sum->samples ||
            !(hp_code_definition(&query->run.code, f).flags & HP_DEFINITION_UNOPTIMISED))
            continue;
        slow_ns += sum->self_ns;
        samples += sum->samples;
        if (hottest == HP_NONE || sum->self_ns > tree->functions[hottest].self_ns)
            hottest = f;
    }
    if (samples < MIN_SAMPLES || !slow_ns || (double)slow_ns < MIN_PART * (double)all_ns)
        return NULL;
    struct hp_prose prose = {0};
    hp_prose_add(&prose,
                 "%.0f%% of the CPU time is in code built without optimisation, above all in ",
                 100.0 * (double)slow_ns / (double)all_ns);
    hp_prose_absorb(&prose, hp_text_fit(tree->functions[hottest].name, HP_NAME_WIDTH));
    struct hp_definition_row definition = hp_code_definition(&query->run.code, hottest);
    hp_prose_add(&prose, " (%s). Build it with -O2 -g and record again.",
                 definition.line ? hp_base_name(hp_query_text(query, definition.file))
                                 : hp_function_module(query, hottest));
    return hp_prose_take(&prose);
}
