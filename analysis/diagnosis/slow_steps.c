#include "analysis/diagnosis/slow_steps.h"

#include "analysis/text/format.h"
#include "merge/trace/lookup.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    NAMED_STEPS = 5,
    MIN_RECURRING_STEPS = 10, /* so many recur, even without a fixed period */
};

static const double MIN_EXTRA_SHARE = 0.02; /* of the loop's time */
static const double MIN_UNNAMED_SHARE =
    0.1; /* the same for a drift with no function, or steps with no extra work */
static const double MIN_WORK_RATIO = 1.25;  /* of the busiest rank, between the ends of a drift */
static const double MIN_LENGTH_RATIO = 1.5; /* for a drift without more work */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define HP_FOR_EACH_STEP_SUMMARY(row, query)                                                       \
    for (const struct hp_step_summary_row *row = (query)->run.steps.summaries.items;               \
         row != (query)->run.steps.summaries.items + (query)->run.steps.summaries.count; row++)
/* NOLINTEND(bugprone-macro-parentheses) */

const struct hp_step_summary_row *hp_leading_steps(const struct hp_query *query)
{
    struct hp_map work_us = {0}; /* by the number of steps */
    HP_FOR_EACH_STEP_SUMMARY (row, query)
        *hp_map_at(&work_us, (uint64_t)row->steps) += (uint64_t)row->work_ns / 1000 + 1;
    const struct hp_step_summary_row *best = NULL;
    uint64_t most = 0;
    HP_FOR_EACH_STEP_SUMMARY (row, query) {
        uint64_t sum = *hp_map_at(&work_us, (uint64_t)row->steps);
        bool is_slower = best && row->steps == best->steps && row->slow_node != HP_NONE &&
                         (best->slow_node == HP_NONE || row->slow_work_ns > 2 * best->slow_work_ns);
        if (sum > most || is_slower) {
            most = sum;
            best = row;
        }
    }
    hp_map_deinit(&work_us);
    return best;
}

void hp_slow_steps_deinit(struct hp_slow_steps *slow)
{
    hp_rank_set_deinit(&slow->ranks);
    free(slow->text);
    slow->text = NULL;
}

static int64_t whole_ns(double ns)
{
    return (int64_t)fmin(fmax(ns, 0), (double)HP_TIME_LIMIT);
}

/* ---- Which function, and which ranks -------------------------------------------------------- */

/* One rank's extra work in the slow steps. */
struct extra_work {
    int64_t ns, node_ns;
    uint32_t node;
};

static struct extra_work extra_work_of(const struct hp_step_summary_row *row,
                                       enum hp_step_pattern pattern)
{
    if (pattern == HP_STEPS_STAND_OUT)
        return (struct extra_work){
            .ns = row->slow_work_ns, .node_ns = row->slow_node_ns, .node = row->slow_node};
    if ((row->last_work_ns > row->first_work_ns) != (pattern == HP_STEPS_SLOW_DOWN))
        return (struct extra_work){.node = HP_NONE};
    return (struct extra_work){
        .ns = row->drift_ns, .node_ns = row->drift_node_ns, .node = row->drift_node};
}

/* The rank with the most extra work, or NULL if none has any. */
static const struct hp_step_summary_row *find_worst(const struct hp_query *query,
                                                    enum hp_step_pattern pattern)
{
    const struct hp_step_summary_row *worst = NULL;
    HP_FOR_EACH_STEP_SUMMARY (row, query)
        if (extra_work_of(row, pattern).ns > (worst ? extra_work_of(worst, pattern).ns : 0))
            worst = row;
    return worst;
}

/* Whether the functions of one node's path are the first of the other's. Ranks with few samples
 * name a caller of the function that the others name. */
static bool are_on_one_path(const struct hp_query *query, uint32_t a, uint32_t b)
{
    for (int turn = 0; turn < 2; turn++) {
        uint32_t function = hp_node_function(query, turn ? a : b);
        for (uint32_t node = turn ? b : a; node != HP_NONE; node = hp_node_parent(query, node))
            if (hp_node_function(query, node) == function)
                return true;
    }
    return false;
}

/* Whether the rank's extra work is worth naming beside that of the worst. */
static bool has_share(const struct hp_step_summary_row *row,
                      const struct hp_step_summary_row *worst, enum hp_step_pattern pattern)
{
    return extra_work_of(row, pattern).ns > extra_work_of(worst, pattern).ns / 8;
}

static void find_function(const struct hp_query *query, const struct hp_step_summary_row *worst,
                          struct hp_slow_steps *slow)
{
    slow->is_work = true;
    slow->node = extra_work_of(worst, slow->pattern).node;
    slow->function = slow->node == HP_NONE ? HP_NONE : hp_node_function(query, slow->node);
    double sum_ns = 0, count = 0;
    HP_FOR_EACH_STEP_SUMMARY (row, query) {
        struct extra_work extra = extra_work_of(row, slow->pattern);
        if (!has_share(row, worst, slow->pattern) ||
            (slow->node != HP_NONE &&
             (extra.node == HP_NONE || !are_on_one_path(query, extra.node, slow->node))))
            continue;
        hp_rank_set_add(&slow->ranks, row->rank, row->rank);
        sum_ns += (double)extra.node_ns;
        count++;
    }
    slow->function_ns = slow->node == HP_NONE ? 0 : whole_ns(sum_ns / fmax(count, 1));
}

static void add_cause(struct hp_strbuf *text, const struct hp_call_tree *tree,
                      const struct hp_slow_steps *slow)
{
    if (slow->function == HP_NONE) {
        hp_strbuf_add(text, " The extra work is on %s; the samples do not show in which function.",
                      hp_format_ranks(&slow->ranks).text);
        return;
    }
    hp_strbuf_add(text, " The extra work is in ");
    hp_strbuf_add_function(text, tree, slow->function);
    hp_strbuf_add(text, " on %s (%s%s).", hp_format_ranks(&slow->ranks).text,
                  hp_format_time((double)slow->function_ns).text,
                  hp_rank_set_size(&slow->ranks) > 1 ? " each" : "");
}

/* ---- Steps that stand out ------------------------------------------------------------------- */

struct listed_step {
    int64_t step; /* HP_UNKNOWN if its rank counts steps differently from the leading one */
    int64_t begin_ns, end_ns, extra_ns;
};

struct listed_steps {
    struct listed_step *items;
    size_t count, capacity;
};

static void list_steps_of(const struct hp_query *query, const struct hp_step_summary_row *row,
                          const struct hp_step_summary_row *leading, bool by_work,
                          struct listed_steps *listed)
{
    struct hp_row_range rows = HP_ROWS_OF_RANK(query->run.steps.slow_steps, row->rank);
    bool has_numbers = row->steps == leading->steps && !query->is_of_interval;
    for (size_t i = rows.first; i < rows.first + rows.count; i++) {
        const struct hp_slow_step_row *step = &query->run.steps.slow_steps.items[i];
        if (step->by_work != by_work)
            continue;
        *HP_PUSH(*listed) =
            (struct listed_step){.step = has_numbers ? step->step : HP_UNKNOWN,
                                 .begin_ns = step->begin_ns,
                                 .end_ns = step->begin_ns + step->length_ns,
                                 .extra_ns = HP_MAX(step->length_ns - row->typical_ns, 0)};
    }
}

static int compare_times(const void *a, const void *b)
{
    const struct listed_step *x = a, *y = b;
    return x->begin_ns != y->begin_ns ? HP_COMPARE(x->begin_ns, y->begin_ns)
                                      : HP_COMPARE(x->end_ns, y->end_ns);
}

/* Leaves one of each step that several ranks have listed: by its number, or else by its time. */
static void unite(struct listed_steps *listed)
{
    hp_sort(listed->items, listed->count, sizeof *listed->items, compare_times);
    struct hp_map places = {0}; /* from a number to 1 + the place */
    size_t kept = 0;
    for (size_t i = 0; i < listed->count; i++) {
        struct listed_step step = listed->items[i], *same = NULL;
        uint64_t *place = step.step == HP_UNKNOWN ? NULL : hp_map_at(&places, (uint64_t)step.step);
        struct listed_step *last = kept ? &listed->items[kept - 1] : NULL;
        if (place && *place)
            same = &listed->items[*place - 1];
        else if (last && (!place || last->step == HP_UNKNOWN) &&
                 last->end_ns - step.begin_ns > (step.end_ns - step.begin_ns) / 2)
            same = last;
        if (same) {
            same->extra_ns = HP_MAX(same->extra_ns, step.extra_ns);
            continue;
        }
        listed->items[kept++] = step;
        if (place)
            *place = kept;
    }
    listed->count = kept;
    hp_map_deinit(&places);
}

/* Where only the slowest are listed, some multiples of the period are missing. */
static int64_t find_period(const struct listed_steps *listed, int64_t steps, int64_t slow_steps)
{
    int64_t period = 0;
    for (size_t i = 0; i < listed->count; i++) {
        if (listed->items[i].step == HP_UNKNOWN)
            return 0;
        for (int64_t rest = llabs(listed->items[i].step - listed->items[0].step); rest;) {
            int64_t next = period % rest;
            period = rest;
            rest = next;
        }
    }
    bool fills_run = period > 1 && llabs(steps / period - slow_steps) <= 1 + slow_steps / 10;
    return listed->count >= 3 && fills_run ? period : 0;
}

static void add_which_steps(struct hp_strbuf *text, const struct listed_steps *listed,
                            const struct hp_slow_steps *slow)
{
    bool has_numbers = true;
    for (size_t i = 0; i < listed->count; i++)
        has_numbers &= listed->items[i].step != HP_UNKNOWN;
    size_t shown = HP_MIN(listed->count, NAMED_STEPS);
    if (slow->period)
        hp_strbuf_add(text, "one in every %" PRId64 ": ", slow->period);
    hp_strbuf_add(text, "%s", !has_numbers ? "at" : slow->slow_steps > 1 ? "steps" : "step");
    for (size_t i = 0; i < shown; i++) {
        if (has_numbers)
            hp_strbuf_add(text, "%s %" PRId64, i ? "," : "", listed->items[i].step);
        else
            hp_strbuf_add(text, "%s %.3f s", i ? "," : "", (double)listed->items[i].begin_ns / 1e9);
    }
    if ((int64_t)shown < slow->slow_steps)
        hp_strbuf_add(text, " and others");
}

static void add_noise(struct hp_strbuf *text, const struct hp_query *query,
                      const struct hp_slow_steps *slow)
{
    struct hp_rank_set displaced = {0};
    HP_FOR_EACH_STEP_SUMMARY (row, query)
        if (row->long_off_cpu_ns > slow->extra_ns / 4)
            hp_rank_set_add(&displaced, row->rank, row->rank);
    hp_strbuf_add(text, " Extra work in a function does not explain that: ");
    if (displaced.count)
        hp_strbuf_add(text, "%s %s off the CPU, as when other processes take the cores.",
                      hp_format_ranks(&displaced).text,
                      hp_verb_for_ranks(&displaced, "was", "were"));
    else
        hp_strbuf_add(text, "most of it is in calls that communicate or wait.");
    hp_rank_set_deinit(&displaced);
}

/* `count` steps of `row` took `ns`. Other ranks may have listed further ones. */
static bool measure_outliers(const struct hp_step_summary_row *row, int64_t count, int64_t ns,
                             struct listed_steps *listed, struct hp_slow_steps *slow)
{
    unite(listed);
    double listed_ns = 0, extra_ns = (double)ns - (double)count * (double)row->typical_ns;
    for (size_t i = 0; i < listed->count; i++)
        listed_ns += (double)listed->items[i].extra_ns;
    slow->steps = row->steps;
    slow->slow_steps = HP_MAX(count, (int64_t)listed->count);
    slow->typical_ns = row->typical_ns;
    slow->extra_ns = whole_ns(fmax(extra_ns, listed_ns));
    slow->slow_ns = row->typical_ns + slow->extra_ns / HP_MAX(slow->slow_steps, 1);
    slow->period = find_period(listed, slow->steps, slow->slow_steps);
    /* Where each rank has its own slow steps and most steps are some rank's, those are typical. */
    return listed->count && slow->slow_steps <= slow->steps / 3 &&
           (double)slow->extra_ns >= MIN_EXTRA_SHARE * (double)row->length_ns;
}

/* Whether the rank's slow steps come again and again, and not in one series. Its own numbers show a
 * period even where the ranks count differently. */
static bool recurs(const struct hp_query *query, const struct hp_step_summary_row *row)
{
    struct listed_steps listed = {0};
    struct hp_row_range rows = HP_ROWS_OF_RANK(query->run.steps.slow_steps, row->rank);
    for (size_t i = rows.first; i < rows.first + rows.count; i++)
        if (query->run.steps.slow_steps.items[i].by_work)
            *HP_PUSH(listed) =
                (struct listed_step){.step = query->run.steps.slow_steps.items[i].step};
    int64_t period = find_period(&listed, row->steps, row->slow_steps);
    int64_t first = row->steps, last = 0;
    for (size_t i = 0; i < listed.count; i++) {
        first = HP_MIN(first, listed.items[i].step);
        last = HP_MAX(last, listed.items[i].step);
    }
    bool are_apart = last - first >= 2 * (int64_t)listed.count;
    free(listed.items);
    return period || (are_apart && row->slow_steps >= MIN_RECURRING_STEPS);
}

static bool is_most_work(const struct hp_query *query)
{
    double extra_ns = 0, all_ns = 0;
    HP_FOR_EACH_STEP_SUMMARY (row, query) {
        extra_ns += (double)row->slow_work_ns;
        all_ns += (double)row->work_ns;
    }
    return 2 * extra_ns > all_ns;
}

static bool find_steps_with_more_work(const struct hp_query *query,
                                      const struct hp_step_summary_row *leading,
                                      struct listed_steps *listed, struct hp_slow_steps *slow)
{
    const struct hp_step_summary_row *worst = find_worst(query, HP_STEPS_STAND_OUT);
    if (!worst || (double)worst->slow_work_ns < MIN_EXTRA_SHARE * (double)worst->work_ns)
        return false;
    /* Work that is too little for samples is no explanation of steps that mostly waited. */
    double extra_ns =
        (double)worst->slow_ns - (double)worst->slow_steps * (double)worst->typical_ns;
    if (worst->slow_node == HP_NONE && (double)worst->slow_work_ns < extra_ns / 2)
        return false;
    int64_t count = worst->slow_steps, ns = worst->slow_ns, all = 0;
    HP_FOR_EACH_STEP_SUMMARY (row, query) {
        if (has_share(row, worst, HP_STEPS_STAND_OUT)) {
            list_steps_of(query, row, leading, true, listed);
            all = HP_MIN(all + row->slow_steps, HP_TIME_LIMIT);
        }
    }
    /* If not all are listed, the long steps show how many of the other ranks' are further ones. */
    if (count > HP_LISTED_SLOW_STEPS && worst->long_steps > count) {
        count = HP_MIN(worst->long_steps, all);
        ns = whole_ns((double)ns * (double)count / (double)worst->slow_steps);
    }
    if (!measure_outliers(worst, count, ns, listed, slow))
        return false;
    find_function(query, worst, slow);
    slow->is_main_work = is_most_work(query) && (slow->period || recurs(query, worst));
    return true;
}

bool hp_slow_steps_find_outliers(const struct hp_call_tree *tree, struct hp_slow_steps *slow)
{
    const struct hp_query *query = tree->query;
    const struct hp_step_summary_row *leading = hp_leading_steps(query);
    *slow =
        (struct hp_slow_steps){.pattern = HP_STEPS_STAND_OUT, .function = HP_NONE, .node = HP_NONE};
    if (!leading)
        return false;
    struct listed_steps listed = {0};
    bool found = find_steps_with_more_work(query, leading, &listed, slow);
    if (!found) {
        listed.count = 0;
        list_steps_of(query, leading, leading, false, &listed);
        found = measure_outliers(leading, leading->long_steps, leading->long_ns, &listed, slow) &&
                (double)slow->extra_ns >= MIN_UNNAMED_SHARE * (double)leading->length_ns;
    }
    if (found) {
        struct hp_strbuf text = {0};
        bool is_one = slow->slow_steps == 1;
        hp_strbuf_add(&text, "%s of %s %s out (", hp_format_number((uint64_t)slow->slow_steps).text,
                      hp_format_count((uint64_t)slow->steps, "step").text,
                      is_one ? "stands" : "stand");
        add_which_steps(&text, &listed, slow);
        hp_strbuf_add(&text, "): %s %s against the usual %s, which adds %s.",
                      is_one ? "it takes" : "they take", hp_format_time((double)slow->slow_ns).text,
                      hp_format_time((double)slow->typical_ns).text,
                      hp_format_time((double)slow->extra_ns).text);
        if (slow->is_work)
            add_cause(&text, tree, slow);
        else
            add_noise(&text, query, slow);
        if (slow->is_main_work)
            hp_strbuf_add(&text, " It recurs and is most of the run's work, so the steps in "
                                 "between may be an inner loop.");
        slow->text = hp_strbuf_take(&text);
    }
    free(listed.items);
    return found;
}

/* ---- Drift ---------------------------------------------------------------------------------- */

/* The busiest rank sets the pace, so work that grows on a rank with time to spare is no drift. */
static bool find_drift_of_work(const struct hp_query *query,
                               const struct hp_step_summary_row *leading,
                               struct hp_slow_steps *slow)
{
    double first_ns = 0, last_ns = 0; /* for each of the leading rank's steps */
    HP_FOR_EACH_STEP_SUMMARY (row, query) {
        double scale = (double)row->steps / (double)leading->steps;
        first_ns = fmax(first_ns, scale * (double)row->first_work_ns);
        last_ns = fmax(last_ns, scale * (double)row->last_work_ns);
    }
    enum hp_step_pattern pattern = last_ns > first_ns ? HP_STEPS_SLOW_DOWN : HP_STEPS_SPEED_UP;
    const struct hp_step_summary_row *worst = find_worst(query, pattern);
    double low_ns = fmin(first_ns, last_ns), high_ns = fmax(first_ns, last_ns);
    if (!worst || high_ns < MIN_WORK_RATIO * low_ns)
        return false;
    double extra_ns =
        fmin((double)worst->work_ns - (double)leading->steps * low_ns, (double)worst->drift_ns);
    double min_share = worst->drift_node == HP_NONE ? MIN_UNNAMED_SHARE : MIN_EXTRA_SHARE;
    if (extra_ns < min_share * (double)leading->length_ns)
        return false;
    slow->pattern = pattern;
    slow->extra_ns = whole_ns(extra_ns);
    find_function(query, worst, slow);
    return true;
}

bool hp_slow_steps_find_drift(const struct hp_call_tree *tree, struct hp_slow_steps *slow)
{
    const struct hp_step_summary_row *leading = hp_leading_steps(tree->query);
    *slow = (struct hp_slow_steps){.function = HP_NONE, .node = HP_NONE};
    if (!leading)
        return false;
    slow->steps = slow->slow_steps = leading->steps;
    slow->typical_ns = HP_MIN(leading->first_ns, leading->last_ns);
    slow->slow_ns = HP_MAX(leading->first_ns, leading->last_ns);
    slow->pattern = leading->last_ns > leading->first_ns ? HP_STEPS_SLOW_DOWN : HP_STEPS_SPEED_UP;
    enum hp_step_pattern of_lengths = slow->pattern;
    if (!find_drift_of_work(tree->query, leading, slow)) {
        if (!leading->length_drifts ||
            (double)slow->slow_ns < MIN_LENGTH_RATIO * (double)slow->typical_ns)
            return false;
        slow->extra_ns =
            whole_ns((double)leading->length_ns - (double)slow->steps * (double)slow->typical_ns);
        if ((double)slow->extra_ns < MIN_UNNAMED_SHARE * (double)leading->length_ns)
            return false;
    }
    /* Other processes may have changed the lengths more than the work did. */
    const char *what = "The steps drift";
    if (slow->pattern != of_lengths) {
        const struct hp_step_summary_row *worst = find_worst(tree->query, slow->pattern);
        slow->typical_ns = HP_MIN(worst->first_work_ns, worst->last_work_ns);
        slow->slow_ns = HP_MAX(worst->first_work_ns, worst->last_work_ns);
        what = "The work in a step drifts";
    }
    bool grows = slow->pattern == HP_STEPS_SLOW_DOWN;
    struct hp_strbuf text = {0};
    hp_strbuf_add(&text, "%s from %s at first to %s at the end of %s, which adds %s to %s.", what,
                  hp_format_time((double)(grows ? slow->typical_ns : slow->slow_ns)).text,
                  hp_format_time((double)(grows ? slow->slow_ns : slow->typical_ns)).text,
                  hp_format_count((uint64_t)slow->steps, "step").text,
                  hp_format_time((double)slow->extra_ns).text,
                  grows ? "the later ones" : "the earlier ones");
    if (slow->is_work)
        add_cause(&text, tree, slow);
    else
        hp_strbuf_add(&text, " No function's work changes as much: the difference is time off the "
                             "CPU, or in calls that communicate or wait.");
    slow->text = hp_strbuf_take(&text);
    return true;
}

bool hp_slow_steps_find(const struct hp_call_tree *tree, struct hp_slow_steps *slow)
{
    *slow = (struct hp_slow_steps){.function = HP_NONE, .node = HP_NONE};
    if (tree->query->is_of_region)
        return false;
    struct hp_slow_steps drift;
    bool has_outliers = hp_slow_steps_find_outliers(tree, slow);
    if (slow->is_main_work) {
        hp_slow_steps_deinit(slow);
        return false;
    }
    if (!hp_slow_steps_find_drift(tree, &drift))
        return has_outliers;
    bool drift_leads =
        !has_outliers ||
        (drift.is_work != slow->is_work ? drift.is_work : drift.extra_ns > slow->extra_ns);
    hp_slow_steps_deinit(drift_leads ? slow : &drift);
    if (drift_leads)
        *slow = drift;
    return true;
}
