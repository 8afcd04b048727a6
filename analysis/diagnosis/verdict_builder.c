#include "analysis/diagnosis/verdict_builder.h"

#include "analysis/text/format.h"
#include "merge/whatif/predict.h"

#include <math.h>
#include <string.h>

/* ---- Replays -------------------------------------------------------------------------------- */

int hp_verdict_plan_replay(struct hp_verdict_builder *builder, const struct hp_change *changes,
                           size_t count, const struct hp_rank_set *ranks)
{
    int number = builder->replay_count++;
    for (size_t i = 0; i < count; i++)
        builder->changes[number][i] = changes[i];
    builder->scenarios[number] = (struct hp_scenario){.changes = builder->changes[number],
                                                      .change_count = count,
                                                      .ranks = ranks,
                                                      .has_own_cores = builder->shares_cores};
    return number;
}

int hp_verdict_plan_change(struct hp_verdict_builder *builder, enum hp_change_kind kind,
                           uint32_t function, const struct hp_rank_set *ranks)
{
    return hp_verdict_plan_replay(builder, &(struct hp_change){.kind = kind, .function = function},
                                  1, ranks);
}

struct hp_change hp_shortening(uint32_t function, double part)
{
    return (struct hp_change){.kind = HP_MAKE_FASTER,
                              .function = function,
                              .factor = part < 1 ? 1 / (1 - part) : INFINITY};
}

int hp_verdict_plan_shortening(struct hp_verdict_builder *builder, uint32_t function, double part,
                               const struct hp_rank_set *ranks)
{
    struct hp_change change = hp_shortening(function, part);
    return hp_verdict_plan_replay(builder, &change, 1, ranks);
}

void hp_verdict_run_replays(struct hp_verdict_builder *builder)
{
    struct hp_error err;
    if (builder->failure)
        return;
    int first = builder->replays_made;
    builder->replays_made = builder->replay_count;
    if (hp_predict(builder->query, builder->scenarios + first,
                   (size_t)(builder->replay_count - first), builder->savings_ns + first, NULL,
                   &err) < 0) {
        builder->failure = hp_strdup(err.text);
        memset(builder->savings_ns, 0, sizeof builder->savings_ns);
    }
    builder->baseline_ns = builder->context.efficiency.elapsed_ns;
    if (builder->baseline != HP_NO_REPLAY)
        builder->baseline_ns =
            HP_MAX(builder->baseline_ns - builder->savings_ns[builder->baseline], 0);
}

int64_t hp_verdict_saving_of(const struct hp_verdict_builder *builder, int replay)
{
    if (replay == HP_NO_REPLAY)
        return 0;
    int64_t baseline_ns = builder->shares_cores ? builder->savings_ns[builder->baseline] : 0;
    return HP_MIN(builder->savings_ns[replay] - baseline_ns, builder->baseline_ns);
}

double hp_verdict_least_baseline_ns(const struct hp_verdict_builder *builder)
{
    const struct hp_efficiency *efficiency = &builder->context.efficiency;
    const struct hp_sums *core_waits = &builder->context.core_waits.by_rank;
    if (!builder->shares_cores)
        return (double)efficiency->elapsed_ns;
    return (double)HP_MAX(efficiency->max_working_ns,
                          core_waits->total ? efficiency->elapsed_ns - core_waits->total : 0);
}

bool hp_verdict_saves_enough(const struct hp_verdict_builder *builder, int64_t saving_ns,
                             double part)
{
    return (double)saving_ns >= fmax(part * (double)builder->baseline_ns, HP_MIN_SAVING_NS);
}

/* ---- Adding a finding ----------------------------------------------------------------------- */

void hp_verdict_add_saving(struct hp_strbuf *buffer, const struct hp_verdict_builder *builder,
                           const char *remedy, int64_t saving_ns)
{
    hp_strbuf_begin_sentence(buffer, remedy);
    hp_strbuf_add(buffer, " would save %s of %s.", hp_format_time((double)saving_ns).text,
                  hp_format_time((double)builder->baseline_ns).text);
}

void hp_verdict_add_finding(struct hp_verdict_builder *builder, struct hp_finding finding,
                            const struct hp_rank_set *ranks, struct hp_strbuf *buffer)
{
    finding.ranks = ranks ? hp_rank_set_format(ranks, 0) : NULL;
    finding.text = hp_strbuf_take(buffer);
    if (!finding.name && finding.node != HP_NONE) {
        uint32_t function = hp_node_function(builder->query, finding.node);
        finding.name = hp_call_tree_name(builder->context.tree, function);
    }
    *HP_PUSH(builder->findings->list) = finding;
}
