#include "analysis/diagnosis/what_if.h"

#include "analysis/diagnosis/efficiency.h"
#include "analysis/diagnosis/thread_losses.h"
#include "analysis/profile/function_lookup.h"
#include "analysis/profile/view.h"
#include "analysis/text/format.h"
#include "merge/whatif/predict.h"
#include "runtime/base/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const double MIN_FACTOR = 1e-3;
static const double MAX_LATENCY_NS = 60e9;
/* Of the run, for which threads must wait for a lock for it to set their pace. */
static const double MIN_LOCK_WAIT_PART = 0.1;

/* ---- The options ---------------------------------------------------------------------------- */

static bool means_infinite(const char *text)
{
    return strcasecmp(text, "inf") == 0 || strcasecmp(text, "infinite") == 0;
}

/* The name may hold '=' itself, as that of an operator does. */
int hp_parse_faster(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit no_unit[] = {{"", 1}, {0}};
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return hp_fail(err, "'%s' is not NAME=FACTOR; write it like solve=2", text);
    char *number = hp_strdup(equals + 1);
    size_t length = strlen(number);
    if (length > 1 && (number[length - 1] == 'x' || number[length - 1] == 'X'))
        number[length - 1] = 0;
    double factor = INFINITY;
    bool is_valid = means_infinite(number) ||
                    (hp_read_quantity(number, no_unit, &factor) && factor >= MIN_FACTOR);
    free(number);
    if (!is_valid)
        return hp_fail(err,
                       "'%s' is not a factor; write 2 for twice as fast, 0.5 for half as fast, or "
                       "inf, and no less than %g",
                       equals + 1, MIN_FACTOR);
    struct hp_what_if *what_if = value;
    *HP_PUSH(what_if->names) = hp_format("%.*s", (int)(equals - text), text);
    *HP_PUSH(what_if->changes) = (struct hp_change){.kind = HP_MAKE_FASTER, .factor = factor};
    return 0;
}

int hp_parse_balance(const char *text, void *value, struct hp_error *err)
{
    if (!*text)
        return hp_fail(err, "name a function; 'hprof-report imbalance' lists the uneven ones");
    struct hp_what_if *what_if = value;
    *HP_PUSH(what_if->names) = hp_strdup(text);
    *HP_PUSH(what_if->changes) = (struct hp_change){.kind = HP_BALANCE};
    return 0;
}

int hp_parse_latency(const char *text, void *value, struct hp_error *err)
{
    int64_t ns;
    if (hp_parse_duration(text, &ns, err) < 0)
        return -1;
    if ((double)ns > MAX_LATENCY_NS)
        return hp_fail(err, "%s is over a minute; a number alone is seconds, so write it like 2us",
                       text);
    ((struct hp_what_if *)value)->network.latency_ns = (double)ns;
    return 0;
}

/* Sizes are read without regard to case, so "Gb" would pass for bytes. */
int hp_parse_bandwidth(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit bits[] = {{"Mbit", 1e6 / 8}, {"Mbps", 1e6 / 8},  {"Gbit", 1e9 / 8},
                                          {"Gbps", 1e9 / 8}, {"Tbit", 1e12 / 8}, {0}};
    char *size = hp_strdup(text);
    size_t length = strlen(size);
    if (length > 2 && strcasecmp(size + length - 2, "/s") == 0)
        size[length -= 2] = 0;
    double bytes = INFINITY;
    uint64_t whole_bytes = 0;
    bool is_ambiguous = (length && size[length - 1] == 'b') || strstr(size, "Bps");
    if (!means_infinite(size) && !hp_read_quantity(size, bits, &bytes))
        bytes = hp_parse_size(size, &whole_bytes, err) < 0 ? 0 : (double)whole_bytes;
    free(size);
    if (is_ambiguous || bytes < 1)
        return hp_fail(err, "'%s' is not a bandwidth; write it like 10GB/s, 100Gbit/s or inf",
                       text);
    ((struct hp_what_if *)value)->network.ns_per_byte = 1e9 / bytes;
    return 0;
}

static bool has_network(const struct hp_what_if *what_if)
{
    return !isnan(what_if->network.latency_ns) || !isnan(what_if->network.ns_per_byte);
}

bool hp_what_if_has_changes(const struct hp_what_if *what_if)
{
    return what_if->changes.count || has_network(what_if) || what_if->is_unshared;
}

void hp_what_if_deinit(struct hp_what_if *what_if)
{
    for (size_t i = 0; i < what_if->names.count; i++)
        free(what_if->names.items[i]);
    free(what_if->names.items);
    free(what_if->changes.items);
}

/* ---- The prediction ------------------------------------------------------------------------- */

/* Why the run cannot be replayed, or NULL. */
static const char *find_obstacle(const struct hp_query *query)
{
    struct hp_efficiency efficiency;
    if (hp_waits_are_unseen(query))
        return "not all MPI calls were traced, so waiting cannot be told from work";
    if (!hp_efficiency_of(query, &efficiency))
        return "no events were traced in this span; record it without --mode profile";
    if ((int64_t)query->run.wait_results.scope.items->ranks < hp_summary(query)->world_size)
        return "some ranks were not recorded, and the others depend on them; record all ranks";
    if (!efficiency.uses_mpi && hp_summary(query)->world_size > 1 &&
        efficiency.mean_idle_ns > 0.05 * (double)efficiency.elapsed_ns)
        return "the ranks use no MPI, so it is not known for whom they wait; 'hprof-report "
               "verdict' "
               "estimates what balancing would save";
    return NULL;
}

/* Whether it has a comma that is not between the brackets of a template or of parameters. */
static bool is_list(const char *name)
{
    int depth = 0;
    for (; *name && (depth || *name != ','); name++)
        depth += (*name == '<' || *name == '(') - (depth && (*name == '>' || *name == ')'));
    return *name;
}

static int find_functions(struct hp_what_if *what_if, const struct hp_call_tree *tree,
                          struct hp_error *err)
{
    for (size_t i = 0; i < what_if->changes.count; i++) {
        struct hp_change *change = &what_if->changes.items[i];
        change->function = hp_function_lookup(tree, what_if->names.items[i], err);
        if (change->function == HP_NONE && is_list(what_if->names.items[i]))
            return hp_fail(
                err,
                "no function '%s' was recorded; to change several, repeat the option, as in %s",
                what_if->names.items[i],
                change->kind == HP_BALANCE ? "--balance a --balance b"
                                           : "--faster a=2 --faster b=2");
        if (change->function == HP_NONE)
            return -1;
        const char *name = hp_call_tree_name(tree, change->function);
        if (change->kind == HP_BALANCE &&
            hp_time_category_of(tree->query, change->function) == HP_TIME_IN_TRANSFER)
            return hp_fail(err,
                           "ranks wait in %s for work elsewhere; balance a function that "
                           "'hprof-report causes' names",
                           name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (what_if->changes.items[earlier].function == change->function &&
                what_if->changes.items[earlier].kind == change->kind)
                return hp_fail(err, "%s is named twice; give it once", name);
    }
    return 0;
}

/* The most time that any rank would still spend in the phase of `loss`. */
static double time_under_lock_ns(const struct hp_what_if *what_if, const struct hp_query *query,
                                 const struct hp_thread_loss *loss,
                                 const struct hp_rank_set *changed)
{
    bool *is_locked = hp_nodes_within(query, hp_node_function(query, loss->node));
    double most_ns = 0;
    HP_FOR_EACH_RANK (rank, query) {
        bool is_changed = !changed->count || hp_rank_set_has(changed, rank->rank);
        double ns = 0;
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            if (!is_locked[spent->node] || hp_node_kind(query, spent->node) != HP_FRAME_CODE)
                continue;
            double kept_ns = (double)spent->self_ns;
            for (size_t i = 0; is_changed && i < what_if->changes.count; i++) {
                const struct hp_change *change = &what_if->changes.items[i];
                if (hp_node_is_within(query, spent->node, change->function))
                    kept_ns = change->kind == HP_MAKE_FASTER ? kept_ns / change->factor : 0;
            }
            ns += kept_ns;
        }
        if (hp_rank_set_has(&loss->ranks, rank->rank))
            most_ns = fmax(most_ns, ns);
    }
    free(is_locked);
    return most_ns;
}

/* The replay does not know when threads release a lock. But they run the code under it one at a
 * time, so the run cannot get shorter than that. */
static void limit_by_thread_lock(struct hp_what_if *what_if, const struct hp_call_tree *tree,
                                 const struct hp_rank_set *changed)
{
    double elapsed_ns = (double)tree->query->run.wait_results.scope.items->elapsed_ns;
    struct hp_phase_finder finder;
    hp_phase_finder_init(&finder, tree);
    struct hp_thread_loss loss = hp_find_thread_lock(&finder);
    if (loss.ranks.count && loss.ns >= MIN_LOCK_WAIT_PART * elapsed_ns) {
        double left_ns = elapsed_ns - time_under_lock_ns(what_if, tree->query, &loss, changed);
        /* Code that has more time than the run did not all run under one lock. */
        if (left_ns > -MIN_LOCK_WAIT_PART * elapsed_ns && left_ns < (double)what_if->saving_ns) {
            what_if->saving_ns = llround(fmax(left_ns, 0));
            what_if->limiting_function = hp_node_function(tree->query, loss.node);
        }
    }
    hp_rank_set_deinit(&loss.ranks);
    hp_phase_finder_deinit(&finder);
}

int hp_what_if_predict(struct hp_what_if *what_if, const struct hp_call_tree *tree,
                       const struct hp_rank_set *ranks, struct hp_error *err)
{
    if (!hp_what_if_has_changes(what_if))
        return 0;
    const char *obstacle = find_obstacle(tree->query);
    if (obstacle)
        return hp_fail(err, "cannot replay the run: %s", obstacle);
    if (find_functions(what_if, tree, err) < 0)
        return -1;
    struct hp_scenario scenario = {.changes = what_if->changes.items,
                                   .change_count = what_if->changes.count,
                                   .ranks = ranks->count ? ranks : NULL,
                                   .network = has_network(what_if) ? &what_if->network : NULL,
                                   .has_own_cores = what_if->is_unshared};
    scenario.changes_machine_everywhere =
        tree->query->is_of_region && (scenario.network || scenario.has_own_cores);
    if (hp_predict(tree->query, &scenario, 1, &what_if->saving_ns, &what_if->measured, err) < 0)
        return -1;
    if (what_if->saving_ns > 0 && !tree->query->is_of_interval && !tree->query->is_of_region)
        limit_by_thread_lock(what_if, tree, ranks);
    return 0;
}

/* ---- The view ------------------------------------------------------------------------------- */

static const struct hp_column columns[] = {
    {.name = "elapsed_s", .type = HP_SECONDS},
    {.name = "predicted_s", .type = HP_SECONDS},
    {.name = "saving_s", .type = HP_SECONDS},
    {.name = "speedup", .type = HP_REAL, .decimals = 2},
    {.name = "changes", .type = HP_TEXT, .uncut = true},
    {0},
};

static char *describe_changes(const struct hp_what_if *what_if, const struct hp_call_tree *tree)
{
    struct hp_strbuf buffer = {0};
    for (size_t i = 0; i < what_if->changes.count; i++) {
        const struct hp_change *change = &what_if->changes.items[i];
        hp_strbuf_add(&buffer, "%s", i ? ", " : "");
        hp_strbuf_add_function(&buffer, tree, change->function);
        if (change->kind == HP_BALANCE)
            hp_strbuf_add(&buffer, " balanced");
        else if (isinf(change->factor))
            hp_strbuf_add(&buffer, " in no time");
        else
            hp_strbuf_add(&buffer, " %g times as fast", change->factor);
    }
    if (!isnan(what_if->network.latency_ns))
        hp_strbuf_add(&buffer, "%slatency %s", buffer.length ? ", " : "",
                      hp_format_time(what_if->network.latency_ns).text);
    if (what_if->network.ns_per_byte > 0)
        hp_strbuf_add(&buffer, "%sbandwidth %s/s", buffer.length ? ", " : "",
                      hp_format_bytes(1e9 / what_if->network.ns_per_byte).text);
    else if (what_if->network.ns_per_byte == 0)
        hp_strbuf_add(&buffer, "%sinfinite bandwidth", buffer.length ? ", " : "");
    if (what_if->is_unshared)
        hp_strbuf_add(&buffer, "%sunshared cores", buffer.length ? ", " : "");
    return hp_strbuf_take(&buffer);
}

static void add_notes(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_what_if *what_if = context->what_if;
    struct hp_network measured = what_if->measured;
    if (!isnan(what_if->network.latency_ns) && measured.latency_ns > 0)
        hp_table_note(table, "The run's own latency was about %s.",
                      hp_format_time(measured.latency_ns).text);
    if (!isnan(what_if->network.ns_per_byte) && measured.ns_per_byte > 0)
        hp_table_note(table, "The run's own bandwidth was about %s/s.",
                      hp_format_bytes(1e9 / measured.ns_per_byte).text);
    if (what_if->limiting_function != HP_NONE)
        hp_table_note(table, "Threads take turns with a lock to run %s, which limits the gain.",
                      hp_call_tree_name(context->tree, what_if->limiting_function));
    if (context->query->is_of_region)
        hp_table_note(
            table,
            "The region limits only --faster and --balance, and the times are of the whole run.");
    if (what_if->changes.count && !hp_summary(context->query)->sample_rate)
        hp_table_note(table, "The run has no samples, so only the time in calls and between those "
                             "of one function can be changed.");
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_wait_coverage(query, table))
        return;
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    int64_t elapsed_ns = query->is_of_region ? scope->end_ns - scope->begin_ns : scope->elapsed_ns;
    bool has_changes = context->what_if && hp_what_if_has_changes(context->what_if);
    int64_t saving_ns = has_changes ? HP_MIN(context->what_if->saving_ns, elapsed_ns) : 0;
    char *changes = has_changes ? describe_changes(context->what_if, context->tree) : NULL;
    HP_TABLE_ADD(
        table, {.integer = elapsed_ns}, {.integer = elapsed_ns - saving_ns}, {.integer = saving_ns},
        {.real = (double)elapsed_ns / (double)(elapsed_ns - saving_ns)}, {.text = changes});
    free(changes);
    if (has_changes)
        add_notes(context, table);
    else
        hp_table_note(table, "Nothing was changed. Give 'hprof-report what-if' --faster "
                             "NAME=FACTOR, --balance NAME, --latency or --bandwidth.");
}

const struct hp_view hp_what_if_view = {
    .name = "what-if",
    .summary = "The run's time with a function faster or balanced, or another network",
    .columns = columns,
    .fill = fill,
    .reads_waits = true,
};
