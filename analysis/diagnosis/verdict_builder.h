/* What the sources of findings share: the list of replays, and the findings so far. findings.c
 * describes the steps. */
#ifndef HP_ANALYSIS_DIAGNOSIS_VERDICT_BUILDER_H
#define HP_ANALYSIS_DIAGNOSIS_VERDICT_BUILDER_H

#include "analysis/diagnosis/finding_text.h"
#include "analysis/diagnosis/findings.h"
#include "merge/whatif/scenario.h"

/* Fractions of the baseline: for a finding, and for one of background noise. Any shared machine
 * takes ranks off the CPU unevenly, and any program spends some time in transfer, so those need
 * more to be mentioned. */
#define HP_MIN_FINDING_FRACTION 0.03
#define HP_MIN_BACKGROUND_FRACTION 0.1
#define HP_MIN_SAVING_NS 5e6

enum {
    HP_MAX_CHANGES = 4, /* in one replay */
    HP_MAX_REPLAYS = 28,
    HP_NO_REPLAY = -1, /* in place of a replay's number; it saves nothing */
};

struct hp_verdict_builder {
    struct hp_verdict_context context;
    const struct hp_query *query;
    struct hp_findings *findings;
    size_t program_findings; /* those about the program's own work */
    bool shares_cores;
    bool has_failed; /* the run hung or crashed */

    struct hp_scenario scenarios[HP_MAX_REPLAYS];
    struct hp_change changes[HP_MAX_REPLAYS][HP_MAX_CHANGES];
    int64_t savings_ns[HP_MAX_REPLAYS]; /* over the run as it was */
    int replay_count, replays_made;
    char *failure; /* why there are no replays, or NULL */

    int baseline;        /* its replay, if it is not the run itself */
    int64_t baseline_ns; /* its length, once the replays have run */
};

/* A source of findings. `plan` adds the replays that it needs, and returns its state. `judge` adds
 * the findings, and frees that. */
struct hp_finding_source {
    void *(*plan)(struct hp_verdict_builder *builder);
    void (*judge)(struct hp_verdict_builder *builder, void *state);
};

extern const struct hp_finding_source hp_thread_findings, hp_cause_findings, hp_step_findings,
    hp_common_findings;

/* On the baseline. `ranks` must last until the replay. */
int hp_verdict_plan_replay(struct hp_verdict_builder *builder, const struct hp_change *changes,
                           size_t count, const struct hp_rank_set *ranks);

int hp_verdict_plan_change(struct hp_verdict_builder *builder, enum hp_change_kind kind,
                           uint32_t function, const struct hp_rank_set *ranks);

/* Takes the fraction `part` off a function's time. */
struct hp_change hp_shortening(uint32_t function, double part);

int hp_verdict_plan_shortening(struct hp_verdict_builder *builder, uint32_t function, double part,
                               const struct hp_rank_set *ranks);

/* It may be called again, for those that were planned since. */
void hp_verdict_run_replays(struct hp_verdict_builder *builder);

/* Over the baseline. */
int64_t hp_verdict_saving_of(const struct hp_verdict_builder *builder, int replay);

/* Before the replays, the baseline is known only roughly. */
double hp_verdict_least_baseline_ns(const struct hp_verdict_builder *builder);

bool hp_verdict_saves_enough(const struct hp_verdict_builder *builder, int64_t saving_ns,
                             double part);

void hp_verdict_add_saving(struct hp_strbuf *buffer, const struct hp_verdict_builder *builder,
                           const char *remedy, int64_t saving_ns);

/* Takes the text from `buffer`. `ranks` may be NULL. */
void hp_verdict_add_finding(struct hp_verdict_builder *builder, struct hp_finding finding,
                            const struct hp_rank_set *ranks, struct hp_strbuf *buffer);

#endif
