#include "analysis/diagnosis/finding_text.h"

#include "analysis/text/layout.h"
#include "analysis/text/phrase.h"

#include <stdlib.h>
#include <string.h>

static const double WORTH_A_WORD = 0.2; /* of a suspect's cost */

void hp_story_add_name(struct hp_prose *prose, const struct hp_call_tree *tree, uint32_t function)
{
    char *label = hp_call_tree_label(tree, function);
    hp_prose_absorb(prose, hp_text_fit(label, HP_NAME_WIDTH));
    free(label);
}

static bool is_unsampled(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_LABEL &&
           strcmp(hp_function_name(query, function), HP_LABEL_UNSAMPLED) == 0;
}

static void add_place(struct hp_prose *prose, const struct hp_call_tree *tree, uint32_t function,
                      uint32_t caller)
{
    if (hp_function_is_off_cpu(tree->query, function)) {
        hp_prose_add(prose, "off the CPU (asleep, blocked or waiting for a core)");
    } else if (is_unsampled(tree->query, function)) {
        hp_prose_add(prose, "in code that no sample caught");
    } else {
        bool on_gpu = hp_use_of(tree->query, function) == HP_USE_GPU;
        hp_prose_add(prose, on_gpu ? "waiting for the GPU to run " : "in ");
        hp_story_add_name(prose, tree, function);
        if (caller != HP_NONE) {
            hp_prose_add(prose, on_gpu ? " (launched from " : " (called from ");
            hp_story_add_name(prose, tree, caller);
            hp_prose_add(prose, ")");
        }
    }
}

static void add_lateness(struct hp_prose *prose, const struct hp_call_tree *tree,
                         const struct hp_suspect *suspect)
{
    const struct hp_rank_set *late = &suspect->late;
    hp_prose_begin(prose, hp_phrase_ranks(late).text);
    if (suspect->moves)
        hp_prose_add(prose, " take turns to be late, by time spent ");
    else if (suspect->parts[0].lead_ns <= 0)
        hp_prose_add(prose, " %s late at times, by time spent ", hp_phrase_verb(late, "is", "are"));
    else
        hp_prose_add(prose, suspect->serial ? " alone %s %s " : " %s %s more than the others ",
                     hp_phrase_verb(late, "spends", "spend on average"),
                     hp_phrase_time(suspect->parts[0].lead_ns).text);
    add_place(prose, tree, suspect->parts[0].function, suspect->caller);
    for (size_t i = 1; i < suspect->part_count; i++) {
        bool last = i + 1 == suspect->part_count && !suspect->further_count;
        hp_prose_add(prose, ", %s%s more ", last ? "and " : "",
                     hp_phrase_time(suspect->parts[i].lead_ns).text);
        add_place(prose, tree, suspect->parts[i].function, HP_NONE);
    }
    if (suspect->further_count)
        hp_prose_add(prose, ", and %s more in %s", hp_phrase_time(suspect->further_lead_ns).text,
                     hp_phrase_count(suspect->further_count, "other function").text);
    hp_prose_add(prose, suspect->moves ? "; whole-run totals hide this." : ".");
}

static void add_waiters(struct hp_prose *prose, const struct hp_setting *setting,
                        const struct hp_suspect *suspect)
{
    const struct hp_query *query = setting->tree->query;
    uint32_t node = (uint32_t)hp_sums_top(&suspect->sites).index;
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.waiting.waits.count && !suspect->moves; i++) {
        const struct hp_wait_row *row = &query->run.waiting.waits.items[i];
        if (setting->sites[row->node] == node && !hp_rank_set_has(&suspect->late, row->rank))
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->wait_ns);
    }
    struct hp_rank_set waiters = hp_sums_leading_ranks(&by_rank);
    hp_prose_begin(prose, waiters.count ? hp_phrase_ranks(&waiters).text : "The others");
    hp_prose_add(prose, " %s in ", hp_phrase_verb(&waiters, "waits", "wait"));
    struct hp_site site = hp_site_of_node(query, node);
    hp_prose_absorb(prose, hp_site_describe(&site, setting->tree));
    if ((double)hp_sums_top(&suspect->sites).weight < (1 - WORTH_A_WORD) * (double)suspect->cost_ns)
        hp_prose_add(prose, ", among other calls");
    if ((double)suspect->indirect_ns >= WORTH_A_WORD * (double)suspect->cost_ns)
        hp_prose_add(prose, "; %.0f%% of the cost is delay passed on from rank to rank",
                     100 * (double)suspect->indirect_ns / (double)suspect->cost_ns);
    hp_prose_add(prose, ".");
    hp_rank_set_deinit(&waiters);
    hp_sums_deinit(&by_rank);
}

uint32_t hp_story_find_host(const struct hp_setting *setting, const struct hp_suspect *suspect)
{
    const struct hp_query *query = setting->tree->query;
    enum hp_use activity = hp_use_of(query, suspect->parts[0].function);
    if (activity != HP_USE_CODE && activity != HP_USE_OFF_CPU)
        return HP_NONE;
    enum hp_diagnosis wanted = activity == HP_USE_CODE ? HP_PLACE_SLOW : HP_PLACE_OVERSUBSCRIBED;
    uint32_t host = HP_NONE;
    HP_FOR_EACH_RANK (rank, query) {
        if (!hp_rank_set_has(&suspect->late, rank->rank))
            continue;
        if (setting->places[rank->host].diagnosis != wanted)
            return HP_NONE;
        host = HP_MIN(host, rank->host);
    }
    return host;
}

static void add_host(struct hp_prose *prose, const struct hp_setting *setting, uint32_t host)
{
    const struct hp_place *place = &setting->places[host];
    hp_prose_begin(prose, "On host ");
    hp_prose_absorb(prose, hp_text_fit(hp_hostname(setting->tree->query, host), HP_NAME_WIDTH));
    if (place->diagnosis == HP_PLACE_OVERSUBSCRIBED)
        hp_prose_add(prose, ", %s share %s.", hp_phrase_count(place->crowd_ranks, "rank").text,
                     hp_phrase_count(place->crowd_cores, "core").text);
    else
        hp_prose_add(prose,
                     " every main function takes about %.1f times as long as elsewhere, which "
                     "points to a slow host rather than to more work.",
                     place->ratio);
}

char *hp_story_tell(const struct hp_setting *setting, const struct hp_suspect *suspect,
                    int64_t stake_ns)
{
    const struct hp_query *query = setting->tree->query;
    uint32_t function = suspect->parts[0].function;
    enum hp_use activity = hp_use_of(query, function);
    uint32_t host = hp_story_find_host(setting, suspect);
    struct hp_prose prose = {0};
    add_lateness(&prose, setting->tree, suspect);
    if (host != HP_NONE)
        add_host(&prose, setting, host);
    if (hp_function_kind(query, function) == HP_FRAME_OPENMP)
        hp_prose_add(&prose, " No extra work of other threads explains this, so they were asleep, "
                             "blocked or waiting for a core.");
    if ((double)suspect->off_cpu_ns >= WORTH_A_WORD * (double)suspect->cost_ns)
        hp_prose_add(&prose,
                     " Time off the CPU around this work (blocked, or waiting for a core) makes up "
                     "%.0f%% of the delay.",
                     100 * (double)suspect->off_cpu_ns / (double)suspect->cost_ns);
    add_waiters(&prose, setting, suspect);
    bool is_idle =
        activity == HP_USE_OFF_CPU || hp_function_kind(query, function) == HP_FRAME_OPENMP;
    hp_prose_begin(&prose, host != HP_NONE || is_idle ? "Mending" : "Balancing");
    hp_prose_add(&prose, " this would save up to %s of %s.", hp_phrase_time((double)stake_ns).text,
                 hp_phrase_time((double)setting->efficiency.elapsed_ns).text);
    if (activity == HP_USE_CODE && suspect->samples < HP_ENOUGH_SAMPLES)
        hp_prose_add(&prose,
                     " There are too few samples (%s) to be sure of the function; run for longer "
                     "or raise --sample-rate.",
                     hp_phrase_number(suspect->samples).text);
    return hp_prose_take(&prose);
}
