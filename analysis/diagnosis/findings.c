#include "analysis/diagnosis/findings.h"

#include "analysis/diagnosis/differences.h"
#include "analysis/diagnosis/finding_text.h"
#include "analysis/profile/imbalance.h"
#include "analysis/system/teams.h"
#include "analysis/text/phrase.h"

#include <math.h>
#include <stdlib.h>

/* Parts of the elapsed time. Any shared machine takes ranks off the CPU unevenly, and any program
 * spends some time in transfer, so those need more to be worth a word. */
static const double MIN_SUSPECT = 0.01, MIN_FINDING = 0.03, MIN_BACKGROUND = 0.1;
static const double MIN_STAKE_NS = 5e6;
static const double MIN_GUESS = 0.25;   /* of the largest stake, for one with too few samples */
static const double MIN_COVERAGE = 0.5; /* of a rank's mean time between Init and Finalize */
static const double HEALTHY = 0.85;     /* parallel efficiency */
static const double SHARED_CORES = 0.1; /* off the CPU, of most ranks' time outside MPI */

static const char SHARED_CORES_CAVEAT[] =
    " Cores seem to be shared, so much of this may be time spent waiting for a core.";

struct inquiry {
    struct hp_setting setting;
    struct hp_findings *findings;
    const struct hp_query *query;
    bool cores_are_shared;
    size_t about_work; /* findings */
    size_t guesses;    /* those of them with too few samples */
    int64_t most_ns;   /* the largest stake among them */
};

static bool can_judge(const struct hp_call_tree *tree, struct hp_efficiency *efficiency)
{
    const struct hp_query *query = tree->query;
    if (query->run.ranks.count < 2 || !hp_efficiency_of(query, efficiency) ||
        query->run.waiting.replays.count != query->run.waiting.scope.items->ranks)
        return false;
    const struct hp_wait_scope_row *scope = query->run.waiting.scope.items;
    /* A wait for a rank that was not recorded would pass for transfer, and the efficiency follows
     * one thread of each rank. */
    if ((int64_t)query->run.ranks.count < hp_summary(query)->world_size ||
        (scope->threaded && efficiency->parallel >= HEALTHY))
        return false;
    double active_ns = (double)query->wall_ns, waited_ns = 0;
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_starts_or_ends_mpi(query, f))
            active_ns -= (double)tree->functions[f].self_ns / (double)query->run.ranks.count;
    if (scope->cut_short && (double)efficiency->elapsed_ns < MIN_COVERAGE * active_ns)
        return false;
    /* Where ranks wait in operations that cannot be measured, totals say more. */
    for (size_t i = 0; i < query->run.waiting.waits.count; i++)
        waited_ns +=
            (double)query->run.waiting.waits.items[i].wait_ns / (double)query->run.ranks.count;
    double excess_ns = (double)(efficiency->max_useful_ns - efficiency->mean_useful_ns);
    return !scope->unmeasured || waited_ns >= excess_ns / 2 ||
           excess_ns < MIN_FINDING * (double)efficiency->elapsed_ns;
}

static bool are_cores_shared(const struct hp_query *query, const struct hp_place *places)
{
    size_t displaced = 0;
    HP_FOR_EACH_RANK (rank, query) {
        displaced +=
            places[rank->host].diagnosis == HP_PLACE_OVERSUBSCRIBED ||
            (double)rank->off_cpu_ns > SHARED_CORES * (double)(rank->off_cpu_ns + rank->compute_ns);
    }
    return 2 * displaced > query->run.ranks.count;
}

static bool is_worth(const struct inquiry *inquiry, int64_t stake_ns, double part)
{
    return (double)stake_ns >=
           fmax(part * (double)inquiry->setting.efficiency.elapsed_ns, MIN_STAKE_NS);
}

/* Spread evenly, work that keeps the ranks waiting for some time in all shortens the run by their
 * mean wait. Idle threads can wait for longer than the run could gain. */
static int64_t stake_of(const struct inquiry *inquiry, int64_t cost_ns)
{
    const struct hp_efficiency *efficiency = &inquiry->setting.efficiency;
    return HP_MIN(cost_ns / (int64_t)inquiry->query->run.ranks.count,
                  efficiency->elapsed_ns - efficiency->mean_useful_ns);
}

static const char *kind_of(const struct hp_suspect *suspect, enum hp_use activity, bool by_host)
{
    if (activity == HP_USE_OFF_CPU)
        return by_host ? "oversubscribed" : "off-cpu";
    if (by_host)
        return "slow host";
    if (activity == HP_USE_FILE)
        return "file I/O";
    if (activity == HP_USE_GPU)
        return "gpu imbalance";
    return suspect->moves ? "moving imbalance" : suspect->serial ? "serial section" : "imbalance";
}

static const char *view_of(const struct hp_query *query, uint32_t function, bool by_host)
{
    if (hp_use_of(query, function) == HP_USE_FILE)
        return "io";
    if (hp_function_kind(query, function) != HP_FRAME_GPU)
        return by_host ? "hosts" : "causes";
    /* Copies and other work that is no kernel have a description in brackets for a name. */
    return hp_function_name(query, function)[0] == '[' ? "gpu-copies" : "gpu-kernels";
}

/* Returns whether it was worth a finding. */
static bool add_suspect(struct inquiry *inquiry, const struct hp_suspect *suspect)
{
    uint32_t function = suspect->parts[0].function;
    enum hp_use activity = hp_use_of(inquiry->query, function);
    /* An OpenMP wait is a cause of its own only where no thread worked meanwhile. */
    bool off_cpu =
        activity == HP_USE_OFF_CPU || hp_function_kind(inquiry->query, function) == HP_FRAME_OPENMP;
    int64_t stake_ns = stake_of(inquiry, suspect->cost_ns);
    if (!is_worth(inquiry, stake_ns, off_cpu ? MIN_BACKGROUND : MIN_FINDING))
        return off_cpu;
    bool is_guess = activity == HP_USE_CODE && suspect->samples < HP_ENOUGH_SAMPLES;
    if (is_guess && (double)stake_ns < MIN_GUESS * (double)inquiry->most_ns)
        return false;
    inquiry->most_ns = HP_MAX(inquiry->most_ns, off_cpu ? 0 : stake_ns);
    activity = off_cpu ? HP_USE_OFF_CPU : activity;
    bool by_host = hp_story_find_host(&inquiry->setting, suspect) != HP_NONE;
    inquiry->about_work += !off_cpu;
    inquiry->guesses += !off_cpu && is_guess;
    *HP_PUSH(inquiry->findings->list) =
        (struct hp_finding){.kind = kind_of(suspect, activity, by_host),
                            .view = view_of(inquiry->query, function, by_host),
                            .function = function,
                            .ranks = hp_rank_set_format(&suspect->late, 0),
                            .stake_ns = stake_ns,
                            .text = hp_story_tell(&inquiry->setting, suspect, stake_ns),
                            .follows = off_cpu && inquiry->cores_are_shared};
    return true;
}

static void add_suspects(struct inquiry *inquiry)
{
    double least_ns = MIN_SUSPECT * (double)inquiry->setting.efficiency.elapsed_ns *
                      (double)inquiry->query->run.ranks.count;
    struct hp_suspects suspects;
    hp_suspects_init(&suspects, inquiry->query, inquiry->setting.sites, llround(least_ns));
    int64_t rest_ns = suspects.rest_ns;
    for (size_t i = 0; i < suspects.count; i++)
        if (!add_suspect(inquiry, &suspects.items[i]))
            rest_ns += suspects.items[i].cost_ns;
    hp_suspects_deinit(&suspects);
    int64_t stake_ns = stake_of(inquiry, rest_ns);
    if (!is_worth(inquiry, stake_ns, MIN_BACKGROUND))
        return;
    inquiry->about_work++;
    *HP_PUSH(inquiry->findings->list) = (struct hp_finding){
        .kind = "scattered imbalance",
        .view = "causes",
        .function = HP_NONE,
        .stake_ns = stake_ns,
        .text = hp_format("Small imbalances in many functions keep ranks waiting. Balancing them "
                          "all would save up to %s of %s.",
                          hp_phrase_time((double)stake_ns).text,
                          hp_phrase_time((double)inquiry->setting.efficiency.elapsed_ns).text)};
}

/* Whether the findings so far leave this function's lead in the totals unexplained. */
static bool is_unexplained(const struct inquiry *inquiry, const struct hp_imbalance_row *row)
{
    for (size_t i = 0; i < inquiry->findings->list.count; i++)
        if (inquiry->findings->list.items[i].function == row->function)
            return false;
    return (double)inquiry->most_ns < MIN_GUESS * row->own_ns;
}

/* Extra work costs no waiting while the other ranks are held up for as long by something else, such
 * as a slow network or shared cores. It would once that is mended. */
static void add_masked(struct inquiry *inquiry)
{
    const struct hp_call_tree *tree = inquiry->setting.tree;
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    const struct hp_imbalance_row *row = imbalance.rows;
    if (imbalance.count && row->finding && is_unexplained(inquiry, row) &&
        !hp_function_is_off_cpu(tree->query, row->function) &&
        is_worth(inquiry, llround(row->own_ns), MIN_FINDING)) {
        struct hp_prose prose = {0};
        hp_prose_begin(&prose, hp_phrase_ranks(&row->work.slow).text);
        hp_prose_add(&prose, " %s %s more than the others in ",
                     hp_phrase_verb(&row->work.slow, "spends", "spend on average"),
                     hp_phrase_time(row->work.lead_ns).text);
        hp_story_add_name(&prose, tree, row->function);
        hp_prose_add(&prose,
                     ". Other delays mask this for now; without them, balancing it would save up "
                     "to %s.",
                     hp_phrase_time(row->own_ns).text);
        inquiry->about_work++;
        *HP_PUSH(inquiry->findings->list) =
            (struct hp_finding){.kind = "masked imbalance",
                                .view = "imbalance",
                                .function = row->function,
                                .ranks = hp_rank_set_format(&row->work.slow, 0),
                                .stake_ns = llround(row->own_ns),
                                .text = hp_prose_take(&prose)};
    }
    hp_imbalance_deinit(&imbalance);
}

/* The critical path's time in one activity, by function. */
static struct hp_sums tally_path(const struct hp_query *query, enum hp_use activity)
{
    struct hp_sums path = {0};
    for (size_t i = 0; i < query->run.waiting.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.waiting.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        if (hp_use_of(query, function) == activity)
            hp_sums_add(&path, function, row->path_ns);
    }
    return path;
}

/* What some ranks have beyond this is an imbalance, and a finding of its own. */
static int64_t least_of_ranks(const struct hp_sums *by_rank, const struct hp_query *query)
{
    int64_t least = INT64_MAX;
    for (size_t r = 0; r < query->run.ranks.count; r++)
        least = HP_MIN(least, hp_sums_get(by_rank, (uint64_t)query->run.ranks.items[r].rank));
    return least;
}

static int64_t file_time_of_every_rank(const struct hp_query *query)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.waiting.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.waiting.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        if (hp_use_of(query, function) == HP_USE_FILE)
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->busy_ns);
    }
    int64_t least = least_of_ranks(&by_rank, query);
    hp_sums_deinit(&by_rank);
    return least;
}

static void add_overhead(struct inquiry *inquiry, enum hp_use activity)
{
    bool files = activity == HP_USE_FILE;
    struct hp_sums path = tally_path(inquiry->query, activity);
    struct hp_ranked top = hp_sums_top(&path);
    const struct hp_efficiency *efficiency = &inquiry->setting.efficiency;
    /* Without its transfers the path would take another course, which the replay knows. */
    int64_t stake_ns = files ? file_time_of_every_rank(inquiry->query)
                             : efficiency->elapsed_ns - efficiency->ideal_ns;
    if (top.weight && is_worth(inquiry, stake_ns, MIN_BACKGROUND)) {
        struct hp_prose prose = {0};
        hp_prose_add(&prose, "%s takes %s of the critical path's %s, with %s in ",
                     files ? "File I/O on all ranks" : "Communication itself, apart from waiting,",
                     hp_phrase_time((double)path.total).text,
                     hp_phrase_time((double)inquiry->setting.efficiency.elapsed_ns).text,
                     hp_phrase_time((double)top.weight).text);
        hp_story_add_name(&prose, inquiry->setting.tree, (uint32_t)top.index);
        hp_prose_add(&prose, ".");
        hp_prose_add(&prose,
                     files ? " No rank spends less than %s on it."
                           : " An ideal network would save %s.",
                     hp_phrase_time((double)stake_ns).text);
        bool follows = !files && inquiry->cores_are_shared;
        if (follows)
            hp_prose_add(&prose, "%s", SHARED_CORES_CAVEAT);
        *HP_PUSH(inquiry->findings->list) =
            (struct hp_finding){.kind = hp_use_name(activity),
                                .view = files ? "io" : "critical-path",
                                .function = (uint32_t)top.index,
                                .stake_ns = stake_ns,
                                .text = hp_prose_take(&prose),
                                .follows = follows};
    }
    hp_sums_deinit(&path);
}

/* Threads that are equally uneven on all ranks keep no rank waiting, and pass for useful time. */
static void add_uneven_threads(struct inquiry *inquiry)
{
    const struct hp_query *query = inquiry->query;
    struct hp_teams teams = hp_teams_of(query);
    const struct hp_efficiency *efficiency = &inquiry->setting.efficiency;
    int64_t stake_ns = HP_MIN(least_of_ranks(&teams.by_rank, query), efficiency->max_useful_ns);
    if (is_worth(inquiry, stake_ns, MIN_BACKGROUND)) {
        struct hp_site site = hp_site_of_node(query, teams.worst_region);
        struct hp_prose prose = {0};
        hp_prose_add(&prose, "On every rank OpenMP's threads wait for each other, most of all in ");
        hp_prose_absorb(&prose, hp_site_describe(&site, inquiry->setting.tree));
        hp_prose_add(&prose, ". Equal work for them would save up to %s of %s.",
                     hp_phrase_time((double)stake_ns).text,
                     hp_phrase_time((double)efficiency->elapsed_ns).text);
        if (inquiry->cores_are_shared)
            hp_prose_add(&prose, "%s", SHARED_CORES_CAVEAT);
        inquiry->about_work++;
        *HP_PUSH(inquiry->findings->list) =
            (struct hp_finding){.kind = "thread imbalance",
                                .view = "openmp",
                                .function = site.caller,
                                .stake_ns = stake_ns,
                                .text = hp_prose_take(&prose),
                                .follows = inquiry->cores_are_shared};
    }
    hp_sums_deinit(&teams.by_rank);
}

static void add_hottest(struct hp_prose *prose, const struct inquiry *inquiry)
{
    const struct hp_query *query = inquiry->query;
    struct hp_sums path = {0};
    for (size_t i = 0; i < query->run.waiting.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.waiting.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        enum hp_use use = hp_use_of(query, function);
        if (use != HP_USE_OFF_CPU && use != HP_USE_TRANSFER)
            hp_sums_add(&path, function, row->path_ns);
    }
    struct hp_ranked top = hp_sums_top(&path);
    if (is_worth(inquiry, top.weight, MIN_FINDING) &&
        hp_function_kind(query, top.index) != HP_FRAME_LABEL) {
        hp_prose_begin(prose, "To go faster, start with ");
        hp_story_add_name(prose, inquiry->setting.tree, (uint32_t)top.index);
        hp_prose_add(prose, ", which takes %s of %s.", hp_phrase_time((double)top.weight).text,
                     hp_phrase_time((double)inquiry->setting.efficiency.elapsed_ns).text);
    }
    hp_sums_deinit(&path);
}

static char *write_headline(const struct inquiry *inquiry)
{
    const struct hp_efficiency *efficiency = &inquiry->setting.efficiency;
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "Parallel efficiency %.0f%%", 100 * efficiency->parallel);
    if (!isnan(efficiency->load_balance))
        hp_prose_add(&prose, " (load balance %.0f%%, communication %.0f%%)",
                     100 * efficiency->load_balance, 100 * efficiency->communication);
    hp_prose_add(&prose, ".");
    if (!hp_summary(inquiry->query)->complete)
        hp_prose_begin(&prose, "This covers only what was recorded of an incomplete run.");
    else if (inquiry->query->run.waiting.scope.items->cut_short)
        hp_prose_begin(&prose, "This covers only the part of the run that was traced.");
    else if (!inquiry->query->is_of_interval && hp_profile_has_pauses(inquiry->query))
        hp_prose_begin(&prose, "This covers only the time in which recording was on.");
    if (inquiry->findings->list.count && !inquiry->about_work) {
        hp_prose_begin(&prose, "No imbalance in the code keeps ranks waiting for long.");
    } else if (!inquiry->findings->list.count && efficiency->parallel < HEALTHY &&
               MIN_BACKGROUND * (double)efficiency->elapsed_ns < MIN_STAKE_NS) {
        hp_prose_add(&prose, " With only %s to go by, the run is too short to name a cause.",
                     hp_phrase_time((double)efficiency->elapsed_ns).text);
    } else if (!inquiry->findings->list.count) {
        bool healthy = efficiency->parallel >= HEALTHY;
        hp_prose_begin(&prose, healthy ? "The run is healthy: the work is balanced, and ranks "
                                         "seldom wait for each other."
                                       : "No one cause costs enough time to name.");
        add_hottest(&prose, inquiry);
    }
    return hp_prose_take(&prose);
}

static int by_stake(const void *left, const void *right)
{
    const struct hp_finding *a = left, *b = right;
    if (a->follows != b->follows)
        return a->follows - b->follows;
    return a->stake_ns != b->stake_ns ? HP_COMPARE(b->stake_ns, a->stake_ns)
                                      : HP_COMPARE(a->function, b->function);
}

static void keep_first(struct hp_findings *findings, size_t count)
{
    for (; findings->list.count > count; findings->list.count--) {
        free(findings->list.items[findings->list.count - 1].ranks);
        free(findings->list.items[findings->list.count - 1].text);
    }
}

bool hp_findings_init(struct hp_findings *findings, const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct inquiry inquiry = {.setting.tree = tree, .findings = findings, .query = query};
    *findings = (struct hp_findings){0};
    if (!can_judge(tree, &inquiry.setting.efficiency))
        return false;
    struct hp_place *places = hp_places_create(query);
    uint32_t *sites = hp_site_nodes(query);
    inquiry.setting.places = places;
    inquiry.setting.sites = sites;
    inquiry.cores_are_shared = are_cores_shared(query, places);
    add_suspects(&inquiry);
    if (inquiry.about_work == inquiry.guesses)
        add_masked(&inquiry);
    add_overhead(&inquiry, HP_USE_TRANSFER);
    add_overhead(&inquiry, HP_USE_FILE);
    add_uneven_threads(&inquiry);
    if (findings->list.count)
        qsort(findings->list.items, findings->list.count, sizeof *findings->list.items, by_stake);
    keep_first(findings, HP_MAX_FINDINGS);
    findings->headline = write_headline(&inquiry);
    hp_places_destroy(places, query);
    free(sites);
    return true;
}

void hp_findings_deinit(struct hp_findings *findings)
{
    keep_first(findings, 0);
    free(findings->list.items);
    free(findings->headline);
}
