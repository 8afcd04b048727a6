#include "analysis/diagnosis/finding_text.h"

#include "analysis/system/openmp.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MAJORITY = 0.75, MIN_PART_MENTIONED = 0.2; /* of a cause's cost */
static const double MIN_LEAF_PART = 0.15;

enum {
    LEAVES_NAMED = 3
};

/* ---- Where the time goes -------------------------------------------------------------------- */

static bool is_unsampled(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_LABEL &&
           strcmp(hp_function_name(query, function), HP_LABEL_UNSAMPLED) == 0;
}

void hp_describe_location(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                          uint32_t function, uint32_t caller)
{
    if (hp_function_is_off_cpu(tree->query, function)) {
        hp_strbuf_add(buffer, "off the CPU (asleep, blocked or waiting for a core)");
    } else if (is_unsampled(tree->query, function)) {
        hp_strbuf_add(buffer, "in code that was not sampled");
    } else {
        bool on_gpu = hp_time_category_of(tree->query, function) == HP_TIME_ON_GPU;
        hp_strbuf_add(buffer, on_gpu ? "waiting for the GPU to run " : "in ");
        hp_strbuf_add_function(buffer, tree, function);
        if (caller != HP_NONE) {
            hp_strbuf_add(buffer, on_gpu ? " (launched from " : " (called from ");
            hp_strbuf_add_function(buffer, tree, caller);
            hp_strbuf_add(buffer, ")");
        }
    }
}

/* A phase comes with its nearest caller that has a name, and the part of the program that it is in.
 */
static void add_phase(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                      uint32_t node, bool has_many_callers)
{
    const struct hp_call_tree *tree = context->tree;
    const struct hp_query *query = tree->query;
    uint32_t function = hp_node_function(query, node);
    if (hp_node_kind(query, node) != HP_FRAME_CODE) {
        hp_describe_location(buffer, tree, function, hp_caller_of_node(query, node));
        return;
    }
    hp_describe_location(buffer, tree, function, HP_NONE);
    uint32_t caller, part;
    hp_phase_callers(&context->finder, node, &caller, &part);
    if (caller == HP_NONE || has_many_callers)
        return;
    hp_strbuf_add(buffer, " (called from ");
    hp_strbuf_add_function(buffer, tree, caller);
    if (part != HP_NONE && part != caller) {
        hp_strbuf_add(buffer, ", within ");
        hp_strbuf_add_function(buffer, tree, part);
    }
    hp_strbuf_add(buffer, ")");
}

/* Names the functions below the phase that the samples single out. */
static void add_leaves(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                       const struct hp_root_cause *cause)
{
    struct hp_order order = hp_sums_sorted(&cause->leaves);
    size_t named = 0, others = 0;
    for (size_t i = 0; cause->leaves.total > 0 && i < order.count; i++) {
        struct hp_order_entry leaf = order.items[i];
        double part = fmin((double)leaf.weight / (double)cause->leaves.total, 1);
        bool is_sampled = hp_function_kind(tree->query, leaf.index) == HP_FRAME_CODE;
        if (leaf.index == cause->function && part > 1 - MIN_LEAF_PART)
            break;
        if (named == LEAVES_NAMED || part < MIN_LEAF_PART ||
            (is_sampled && leaf.tie < HP_ENOUGH_SAMPLES)) {
            others += leaf.weight > 0;
            continue;
        }
        hp_strbuf_add(buffer, named++ ? ", %.0f%% in " : " Of that, %.0f%% is in ", 100 * part);
        hp_strbuf_add_function(buffer, tree, (uint32_t)leaf.index);
        hp_strbuf_add(buffer, "%s", leaf.index == cause->function ? " itself" : "");
    }
    if (named)
        hp_strbuf_add(buffer, ".");
    else if (others > LEAVES_NAMED)
        hp_strbuf_add(buffer, " No one function below it stands out.");
    free(order.items);
}

/* ---- Who waits ------------------------------------------------------------------------------ */

/* Whether other causes account for much of the waiting at the cause's main call site. */
static bool shares_site(const struct hp_verdict_context *context, const struct hp_root_cause *cause)
{
    const struct hp_wait_results *results = &context->tree->query->run.wait_results;
    uint64_t node = hp_sums_top(&cause->sites).index;
    int64_t cost_ns = 0;
    for (size_t i = 0; i < results->causes.count; i++)
        if (context->sites[results->causes.items[i].site] == node)
            cost_ns += results->causes.items[i].cost_ns;
    return (double)hp_sums_top(&cause->sites).weight < MAJORITY * (double)cost_ns;
}

/* The ranks that a late rank sends to or receives from. The caller deinitialises the map. */
static struct hp_map peers_of(const struct hp_run *run, const struct hp_rank_set *late)
{
    struct hp_map peers = {0};
    for (size_t i = 0; i < run->pairs.count; i++) {
        const struct hp_pair *pair = &run->pairs.items[i];
        if (hp_rank_set_has(late, pair->src))
            hp_map_at(&peers, (uint64_t)pair->dst);
        if (hp_rank_set_has(late, pair->dst))
            hp_map_at(&peers, (uint64_t)pair->src);
    }
    return peers;
}

/* The communicators, smaller than the run, on which a late rank takes part in collectives. The
 * caller deinitialises the map. */
static struct hp_map groups_of(const struct hp_query *query, const struct hp_rank_set *late)
{
    struct hp_map groups = {0};
    HP_FOR_EACH_RANK (rank, query) {
        const struct hp_object_profile_row *rows = hp_object_profile_rows_of(query, rank);
        for (size_t i = 0; hp_rank_set_has(late, rank->rank) && i < rank->object_profile.count; i++)
            if (rows[i].collectives && query->run.objects.items[rows[i].object].size > 1 &&
                query->run.objects.items[rows[i].object].size < query->run.ranks.count)
                hp_map_at(&groups, rows[i].object);
    }
    return groups;
}

/* Whether the rank is in one of those groups, or there are none. */
static bool meets_late_rank(const struct hp_query *query, const struct hp_map *groups, int32_t rank)
{
    const struct hp_rank_row *row = &query->run.ranks.items[hp_run_find_rank(&query->run, rank)];
    for (size_t i = 0; i < row->object_profile.count; i++)
        if (hp_map_find(groups, hp_object_profile_rows_of(query, row)[i].object))
            return true;
    return !groups->count;
}

/* The other ranks' waits at the cause's main call site. With `peers`, waits for messages count only
 * on those ranks, and others only on ranks in a group with a late one. */
static struct hp_sums sum_waits_by_rank(const struct hp_verdict_context *context,
                                        const struct hp_root_cause *cause,
                                        const struct hp_rank_set *late, const struct hp_map *peers)
{
    const struct hp_wait_results *results = &context->tree->query->run.wait_results;
    uint64_t node = hp_sums_top(&cause->sites).index;
    struct hp_sums by_rank = {0};
    struct hp_map partners = peers ? groups_of(context->tree->query, late) : (struct hp_map){0};
    for (size_t i = 0; i < results->wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &results->wait_sums.items[i];
        bool is_for_message = row->pattern == HP_LATE_SENDER || row->pattern == HP_LATE_RECEIVER;
        if ((peers && is_for_message && !hp_map_find(peers, (uint64_t)row->rank)) ||
            (peers && !is_for_message &&
             !meets_late_rank(context->tree->query, &partners, row->rank)))
            continue;
        if (context->sites[row->node] == node && !hp_rank_set_has(late, row->rank))
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->wait_ns);
    }
    hp_map_deinit(&partners);
    return by_rank;
}

/* The sums of waits do not say for whom they were. So at a call site that has several causes, only
 * the late ranks' own peers are named, if any is known: an interval may hold none of the sends. */
static void add_waiters(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                        const struct hp_root_cause *cause, const struct hp_rank_set *late)
{
    const struct hp_query *query = context->tree->query;
    uint32_t node = (uint32_t)hp_sums_top(&cause->sites).index;
    struct hp_map peers = peers_of(&query->run, late);
    struct hp_sums by_rank = sum_waits_by_rank(
        context, cause, late, late->count && shares_site(context, cause) ? &peers : NULL);
    hp_map_deinit(&peers);
    if (!hp_sums_top(&by_rank).weight) {
        hp_sums_deinit(&by_rank);
        by_rank = sum_waits_by_rank(context, cause, late, NULL);
    }
    struct hp_rank_set waiters = hp_sums_leading_ranks(&by_rank);
    hp_strbuf_begin_sentence(buffer, waiters.count ? hp_format_ranks(&waiters).text : "The others");
    hp_strbuf_add(buffer, " %s in ", hp_verb_for_ranks(&waiters, "waits", "wait"));
    struct hp_site site = hp_site_of_node(query, node);
    hp_strbuf_add_owned(buffer, hp_site_describe(&site, context->tree));
    if ((double)hp_sums_top(&cause->sites).weight <
        (1 - MIN_PART_MENTIONED) * (double)cause->cost_ns)
        hp_strbuf_add(buffer, ", among other calls");
    if ((double)cause->indirect_ns >= MIN_PART_MENTIONED * (double)cause->cost_ns)
        hp_strbuf_add(buffer, "; %.0f%% of the cost is delay passed on from rank to rank",
                      100 * (double)cause->indirect_ns / (double)cause->cost_ns);
    hp_strbuf_add(buffer, ".");
    hp_rank_set_deinit(&waiters);
    hp_sums_deinit(&by_rank);
}

/* ---- Root causes ---------------------------------------------------------------------------- */

static void add_host_name(struct hp_strbuf *buffer, const struct hp_query *query, uint32_t host)
{
    hp_strbuf_begin_sentence(buffer, "On host ");
    hp_strbuf_add_owned(buffer, hp_text_fit(hp_hostname(query, host), HP_NAME_WIDTH));
}

static void add_lateness(struct hp_strbuf *buffer, const struct hp_root_cause *cause,
                         enum hp_shape shape, const struct hp_rank_set *ranks, size_t rank_count)
{
    double extra_ns = hp_root_cause_extra_ns(cause, ranks, rank_count);
    if (shape == HP_SHAPE_MOVING_IMBALANCE)
        hp_strbuf_add(buffer, " take turns to be late, by time spent ");
    else if (extra_ns <= 0)
        hp_strbuf_add(buffer, " %s late at times, by time spent ",
                      hp_verb_for_ranks(ranks, "is", "are"));
    else
        hp_strbuf_add(buffer,
                      shape == HP_SHAPE_SERIAL_SECTION || shape == HP_SHAPE_ALTERNATION
                          ? " alone %s %s "
                          : " %s %s more than the others ",
                      hp_verb_for_ranks(ranks, "spends", "spend on average"),
                      hp_format_time(extra_ns).text);
}

static void add_lock_holders(struct hp_strbuf *buffer, const struct hp_root_cause *cause,
                             const struct hp_rank_set *rivals)
{
    struct hp_rank_set holders = hp_sums_leading_ranks(&cause->busy);
    if (hp_rank_set_size(&holders) >= hp_rank_set_size(rivals))
        hp_strbuf_add(buffer, " take turns with a window lock, and hold it for up to %s in all ",
                      hp_format_time(hp_sums_over(&cause->busy, rivals)).text);
    else
        hp_strbuf_add(buffer, " take turns with a window lock, which %s %s for up to %s ",
                      hp_format_ranks(&holders).text, hp_verb_for_ranks(&holders, "holds", "hold"),
                      hp_format_time(hp_sums_over(&cause->busy, &holders)).text);
    hp_rank_set_deinit(&holders);
}

static void add_shape(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                      const struct hp_root_cause *cause, enum hp_shape shape,
                      const struct hp_rank_set *ranks)
{
    const struct hp_dispatcher *dispatcher = &context->dispatcher;
    struct hp_short_text in_all = hp_format_time(hp_sums_over(&cause->busy, ranks));
    const char *ending = ".";
    hp_strbuf_begin_sentence(buffer, hp_format_ranks(ranks).text);
    if (shape == HP_SHAPE_SERIALISATION) {
        hp_strbuf_add(buffer, " work one after another, for %s in all, ", in_all.text);
        ending = ": each waits for the one before it, so equal work would not help.";
    } else if (shape == HP_SHAPE_LOCK_CONTENTION) {
        add_lock_holders(buffer, cause, ranks);
    } else if (shape == HP_SHAPE_BUSY_TARGET) {
        hp_strbuf_add(buffer, " %s one-sided calls only while inside MPI, but %s %s ",
                      hp_verb_for_ranks(ranks, "answers", "answer"),
                      hp_verb_for_ranks(ranks, "spends", "together spend"), in_all.text);
    } else if (shape == HP_SHAPE_IDLE_DISPATCHER) {
        hp_strbuf_add(buffer, " only hands out tasks, in %s, while %s %s ",
                      hp_format_count(dispatcher->messages, "message").text,
                      hp_format_ranks(&dispatcher->workers).text,
                      hp_verb_for_ranks(&dispatcher->workers, "works", "work"));
        ending = ". Its waiting is no imbalance among the workers.";
    } else if (shape == HP_SHAPE_BUSY_DISPATCHER) {
        hp_strbuf_add(
            buffer, " hands out tasks too slowly for %s: it spends %s ",
            hp_format_count(hp_rank_set_size(&dispatcher->workers), "worker").text,
            hp_format_time((double)hp_sums_get(&cause->busy, (uint64_t)dispatcher->rank)).text);
    } else {
        add_lateness(buffer, cause, shape, ranks, context->tree->query->run.ranks.count);
        if (shape == HP_SHAPE_MOVING_IMBALANCE)
            ending = "; whole-run totals hide this.";
        else if (shape == HP_SHAPE_ALTERNATION)
            ending =
                ". The others have as much to do at other times: the ranks work one after another.";
    }
    add_phase(buffer, context, cause->node,
              (double)cause->path_cost_ns < MAJORITY * (double)cause->cost_ns);
    hp_strbuf_add(buffer, "%s", ending);
}

void hp_describe_cause(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                       const struct hp_root_cause *cause, enum hp_shape shape,
                       const struct hp_rank_set *ranks, uint32_t slow_host)
{
    const struct hp_query *query = context->tree->query;
    add_shape(buffer, context, cause, shape, ranks);
    if (shape == HP_SHAPE_IDLE_DISPATCHER)
        return;
    add_leaves(buffer, context->tree, cause);
    if (slow_host != HP_NONE) {
        add_host_name(buffer, query, slow_host);
        hp_strbuf_add(buffer,
                      " every main function takes about %.1f times as long as elsewhere, so "
                      "the host is slow, unless all its ranks have more data.",
                      context->hosts[slow_host].ratio);
    }
    if (hp_function_waits_for_threads(query, cause->function))
        hp_strbuf_add(buffer, " No extra work of other threads explains this, so they were asleep, "
                              "blocked or waiting for a core.");
    if (!context->core_waits.ranks.count &&
        (double)cause->off_cpu_ns > MIN_PART_MENTIONED * (double)cause->cost_ns)
        hp_strbuf_add(
            buffer,
            " Time off the CPU around this work (blocked, or waiting for a core) makes up "
            "%.0f%% of the delay.",
            100 * (double)cause->off_cpu_ns / (double)cause->cost_ns);
    bool all_wait = shape >= HP_SHAPE_MOVING_IMBALANCE && shape <= HP_SHAPE_BUSY_TARGET;
    if (cause->cost_ns)
        add_waiters(buffer, context, cause, all_wait ? &(struct hp_rank_set){0} : ranks);
}

/* ---- Cores and threads ---------------------------------------------------------------------- */

void hp_describe_core_waits(struct hp_strbuf *buffer, const struct hp_verdict_context *context)
{
    const struct hp_core_waits *waits = &context->core_waits;
    int64_t longest_ns = hp_sums_top(&waits->by_rank).weight;
    bool blames_others = waits->others_cpu_ns > MIN_PART_MENTIONED * (double)longest_ns;
    if (hp_job_oversubscribes(waits)) {
        add_host_name(buffer, context->tree->query, waits->host);
        hp_strbuf_add(
            buffer, ", %s share %s.",
            hp_format_count(waits->threads, waits->counts_ranks ? "rank" : "busy thread").text,
            hp_format_count(waits->cores, "core").text);
    }
    if (blames_others) {
        hp_strbuf_begin_sentence(buffer, "Other processes took the cores: on host ");
        hp_strbuf_add_owned(
            buffer, hp_text_fit(hp_hostname(context->tree->query, waits->host), HP_NAME_WIDTH));
        hp_strbuf_add(buffer, " they used %s of CPU time on those of the job.",
                      hp_format_time(waits->others_cpu_ns).text);
    }
    if (longest_ns) {
        hp_strbuf_begin_sentence(buffer, "The threads of ");
        hp_strbuf_add(buffer, "%s were ready but had no core for %s%s, inside calls too.",
                      hp_format_ranks(&waits->ranks).text,
                      hp_verb_for_ranks(&waits->ranks, "", "up to "),
                      hp_format_time((double)longest_ns).text);
    }
}

static void add_site(struct hp_strbuf *buffer, const struct hp_call_tree *tree, uint32_t node)
{
    struct hp_site site = hp_site_of_node(tree->query, node);
    hp_strbuf_add_owned(buffer, hp_site_describe(&site, tree));
}

void hp_describe_serial_share(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                              const struct hp_thread_loss *loss)
{
    hp_strbuf_add(buffer, "On %s, one of %.3g OpenMP threads spends %s ",
                  hp_format_ranks(&loss->ranks).text, loss->threads, hp_format_time(loss->ns).text);
    add_phase(buffer, context, loss->node, false);
    if (loss->site == HP_NONE) {
        hp_strbuf_add(buffer, ", outside parallel regions, while the others are idle.");
        return;
    }
    hp_strbuf_add(buffer, ", while the others wait, most of all in ");
    add_site(buffer, context->tree, loss->site);
    hp_strbuf_add(buffer, ".");
}

void hp_describe_uneven_threads(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                                const struct hp_thread_loss *loss)
{
    hp_strbuf_add(buffer, "%s%.3g threads wait for each other, most of all in ",
                  context->tree->query->run.ranks.count > 1 ? "On every rank, " : "The rank's ",
                  loss->threads);
    add_site(buffer, context->tree, loss->site);
    if (loss->ns > 0) {
        hp_strbuf_add(buffer, ". Their work is unequal ");
        add_phase(buffer, context, loss->node, false);
    }
    hp_strbuf_add(buffer, ".");
}

void hp_describe_thread_lock(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                             const struct hp_thread_loss *loss)
{
    hp_strbuf_add(buffer, "On %s, %.3g threads each wait for %s in ",
                  hp_format_ranks(&loss->ranks).text, loss->threads, hp_format_time(loss->ns).text);
    add_site(buffer, context->tree, loss->site);
    hp_strbuf_add(buffer, ". The time after that call is spent ");
    add_phase(buffer, context, loss->node, false);
    hp_strbuf_add(buffer, ".");
}
