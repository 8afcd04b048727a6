#include "merge/analyses/list.h"

#include "merge/causes/causes.h"
#include "merge/counters/counters.h"
#include "merge/gpu/activity.h"
#include "merge/match/final_polls.h"
#include "merge/profile/profile.h"
#include "merge/steps/loops.h"
#include "merge/steps/summary.h"
#include "merge/timeline/state_timeline.h"
#include "merge/timeline/summary.h"
#include "merge/trace/regions.h"

/* They are published in this order. */
/* clang-format off */
static const struct hp_analysis *const analyses[] = {
    &hp_profile_analysis,
    &hp_block_summary_analysis,
    &hp_long_regions_analysis,
    &hp_final_polls_analysis,
    &hp_loops_analysis,
    &hp_step_summary_analysis,
    &hp_state_timeline_analysis,
    &hp_gpu_analysis,
    &hp_counters_analysis,
    &hp_causes_analysis,
};
/* clang-format on */
_Static_assert(HP_COUNT_OF(analyses) < HP_MAX_ANALYSES, "raise HP_MAX_ANALYSES");

static bool is_chosen(const struct hp_analysis *analysis, enum hp_analysis_choice choice)
{
    return choice == HP_ALL_ANALYSES ||
           analysis->needs_aligned_clocks == (choice == HP_ANALYSES_AFTER_CLOCKS);
}

int hp_analyses_run(struct hp_scan *scan, enum hp_analysis_choice choice,
                    const struct hp_active_analysis *extra, struct hp_error *err)
{
    struct hp_active_analysis active[HP_MAX_ANALYSES];
    size_t count = 0;
    for (size_t i = 0; i < HP_COUNT_OF(analyses); i++) {
        void *state = is_chosen(analyses[i], choice) ? analyses[i]->begin(scan) : NULL;
        if (state)
            active[count++] = (struct hp_active_analysis){.analysis = analyses[i], .state = state};
    }
    if (extra)
        active[count++] = *extra;
    const char *step = choice == HP_ANALYSES_BEFORE_CLOCKS ? "reading events" : "analysing events";
    return hp_scan_run(scan, step, active, count, err);
}
