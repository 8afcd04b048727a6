/* Every run is set against the base, the one with the fewest ranks. With perfect scaling a rank's
 * time would be the base's times the run's `scale`: the inverse ratio of their ranks for strong
 * scaling, and 1 for weak. */
#include "analysis/diagnosis/scaling.h"

#include "analysis/diagnosis/diff.h"
#include "analysis/diagnosis/differences.h"
#include "analysis/diagnosis/efficiency.h"
#include "analysis/diagnosis/function_times.h"
#include "analysis/mpi/wait_states.h"
#include "analysis/text/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The parts of the busiest rank's work and of the mean rank's that strong scaling divides. */
static const double MIN_DIVIDED_OF_MOST = 0.25, MIN_DIVIDED_OF_MEAN = 0.75;
/* Parts of a caller's loss: what makes one callee matter, and what they must explain together. */
static const double MIN_PART_OF_CALLEE = 0.2, MIN_EXPLAINED = 2.0 / 3;
static const double POOR_SCALING = 0.65;
static const double GOOD_SCALING = 0.8;    /* of a function */
static const double MIN_LOSS = 0.01;       /* of a function, as a part of the elapsed time */
static const double NOTABLE_OFF_CPU = 0.2; /* of the time outside MPI */
static const double BLOCKED_RATIO = 4;     /* of time off the CPU to time on it */

struct run {
    const char *name;
    char *program;
    size_t side; /* in the function times */
    int64_t ranks, recorded_ranks;
    const char *defect; /* why its times are not those of the whole run; or NULL */
    bool is_sampled, has_efficiency;
    struct hp_elapsed elapsed;
    struct hp_efficiency efficiency;
    double mean_cpu_ns, most_cpu_ns;         /* outside calls; NaN if waiting would count */
    double mean_off_cpu_ns, most_outside_ns; /* the latter on the CPU or off it */

    /* These depend on the other runs. */
    int64_t elapsed_ns;
    double scale;
};

struct hp_scaling {
    HP_ARRAY(struct run) runs;
    struct hp_function_times self_times, total_work;
    /* Of the runs without a defect; or if there is none, the first. Set by hp_scaling_tabulate. */
    const struct run *base, *largest;
};

/* ---- Runs ----------------------------------------------------------------------------------- */

struct hp_scaling *hp_scaling_create(size_t run_count)
{
    struct hp_scaling *scaling = hp_alloc(1, sizeof *scaling);
    hp_function_times_init(&scaling->self_times, run_count, HP_SELF_TIME);
    hp_function_times_init(&scaling->total_work, run_count, HP_TOTAL_WORK);
    return scaling;
}

void hp_scaling_destroy(struct hp_scaling *scaling)
{
    for (size_t i = 0; i < scaling->runs.count; i++)
        free(scaling->runs.items[i].program);
    free(scaling->runs.items);
    hp_function_times_deinit(&scaling->self_times);
    hp_function_times_deinit(&scaling->total_work);
    free(scaling);
}

/* Such a run is short, and must not look like a fast one. */
static const char *defect_of(const struct hp_query *query)
{
    if (!hp_summary(query)->complete)
        return "is incomplete";
    return hp_query_has_pauses(query) ? "was recorded for only part of the time" : NULL;
}

void hp_scaling_add(struct hp_scaling *scaling, const char *name, const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct run run = {.name = name,
                      .program =
                          hp_strdup(hp_base_name(hp_query_text(query, hp_summary(query)->program))),
                      .side = scaling->runs.count,
                      .ranks = hp_query_size(query),
                      .recorded_ranks = (int64_t)query->run.ranks.count,
                      .defect = defect_of(query),
                      .is_sampled = hp_summary(query)->sample_rate > 0,
                      .elapsed = hp_elapsed_of(query),
                      .most_cpu_ns = (double)hp_most_compute(query)};
    run.has_efficiency =
        run.elapsed.traced_ns != HP_UNKNOWN && hp_efficiency_of(query, &run.efficiency);
    HP_FOR_EACH_RANK (rank, query) {
        run.mean_cpu_ns += (double)rank->compute_ns / (double)run.recorded_ranks;
        run.mean_off_cpu_ns += (double)rank->off_cpu_ns / (double)run.recorded_ranks;
        run.most_outside_ns =
            fmax(run.most_outside_ns, (double)(rank->compute_ns + rank->off_cpu_ns));
    }
    if (hp_waits_are_unseen(query))
        run.mean_cpu_ns = run.most_cpu_ns = NAN;
    hp_function_times_add(&scaling->self_times, run.side, tree);
    hp_function_times_add(&scaling->total_work, run.side, tree);
    *HP_PUSH(scaling->runs) = run;
}

static int by_size(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return a->ranks != b->ranks ? HP_COMPARE(a->ranks, b->ranks) : strcmp(a->name, b->name);
}

static void order_runs(struct hp_scaling *scaling)
{
    struct run *runs = scaling->runs.items;
    size_t count = scaling->runs.count;
    hp_sort(runs, count, sizeof *runs, by_size);
    bool traced = true;
    scaling->base = scaling->largest = runs;
    for (size_t i = 0; i < count; i++) {
        if (runs[i].defect)
            continue;
        traced &= runs[i].elapsed.traced_ns != HP_UNKNOWN;
        if (scaling->base->defect)
            scaling->base = &runs[i];
        scaling->largest = &runs[i];
    }
    for (size_t i = 0; i < count; i++) {
        struct hp_elapsed elapsed = runs[i].elapsed;
        bool uses_events = traced && elapsed.traced_ns != HP_UNKNOWN;
        runs[i].elapsed_ns = uses_events ? elapsed.traced_ns : elapsed.totals_ns;
    }
}

/* A rank's work in the base and in the largest run. */
struct evidence {
    const char *rank;
    double base_ns, largest_ns;
};

/* The part of the work that is divided among the ranks, by Amdahl's law. */
static double divided_part(const struct hp_scaling *scaling, struct evidence work)
{
    return (1 - work.largest_ns / work.base_ns) /
           (1 - (double)scaling->base->ranks / (double)scaling->largest->ranks);
}

/* Under strong scaling a rank has less to do in a larger run. Imbalance hides that from the busiest
 * rank, and a serial section feigns some of it in the mean. Work is CPU time, which sharing cores
 * does not change, unless even the base is mostly blocked. */
static enum hp_scaling_kind guess_kind(const struct hp_scaling *scaling, struct hp_table *table)
{
    const struct run *base = scaling->base, *largest = scaling->largest;
    if (base->ranks == largest->ranks) {
        hp_table_note(table, "There are no whole runs of different sizes. Name several, as in "
                             "'hprof-report scaling run-1 run-4 run-16'.");
        return HP_SCALING_STRONG;
    }
    struct evidence most = {"busiest", base->most_cpu_ns, largest->most_cpu_ns};
    struct evidence mean = {"mean", base->mean_cpu_ns, largest->mean_cpu_ns};
    if (base->mean_off_cpu_ns > BLOCKED_RATIO * base->mean_cpu_ns) {
        most.base_ns = base->most_outside_ns;
        most.largest_ns = largest->most_outside_ns;
        mean.base_ns += base->mean_off_cpu_ns;
        mean.largest_ns += largest->mean_off_cpu_ns;
    }
    if (!isfinite(divided_part(scaling, mean))) {
        hp_table_note(table, "Strong scaling is assumed, since the ranks' work is not known. If "
                             "the problem grew with the ranks, add --scaling weak.");
        return HP_SCALING_STRONG;
    }
    bool mean_falls = divided_part(scaling, mean) >= MIN_DIVIDED_OF_MEAN;
    bool is_strong = mean_falls || divided_part(scaling, most) >= MIN_DIVIDED_OF_MOST;
    struct evidence shown = mean_falls ? mean : most;
    hp_table_note(table,
                  "%s scaling is assumed, since the %s rank works for %s on %s and %s on "
                  "%s. If the problem %s, add --scaling %s.",
                  is_strong ? "Strong" : "Weak", shown.rank, hp_format_time(shown.base_ns).text,
                  hp_format_count(base->ranks, "rank").text, hp_format_time(shown.largest_ns).text,
                  hp_format_number(largest->ranks).text,
                  is_strong ? "grew with the ranks" : "stayed the same",
                  is_strong ? "weak" : "strong");
    return is_strong ? HP_SCALING_STRONG : HP_SCALING_WEAK;
}

/* ---- The table ------------------------------------------------------------------------------ */

enum column {
    RUN,
    RANKS,
    ELAPSED,
    SPEEDUP,
    EFFICIENCY,
    PARALLEL,
    LOAD_BALANCE,
    COMMUNICATION,
    SERIALISATION,
    TRANSFER,
    COMPUTATION_SCALING,
    CPU_SCALING,
    ASSUMES,
    NAME,
    KIND,
    WITH_CALLEES,
    MEAN,
    MAX,
    MAX_RANK,
    SCALING,
    LOST,
    STOPS_AT,
    COLUMNS
};

static const struct hp_column columns[COLUMNS + 1] = {
    [RUN] = {.name = "run", .type = HP_TEXT},
    [RANKS] = {.name = "ranks", .type = HP_INTEGER},
    [ELAPSED] = {.name = "elapsed_s", .type = HP_SECONDS},
    [SPEEDUP] = {.name = "speedup", .type = HP_REAL},
    [EFFICIENCY] = {.name = "efficiency", .type = HP_REAL},
    [PARALLEL] = {.name = "parallel", .type = HP_REAL},
    [LOAD_BALANCE] = {.name = "load_balance", .type = HP_REAL},
    [COMMUNICATION] = {.name = "communication", .type = HP_REAL},
    [SERIALISATION] = {.name = "serialisation", .type = HP_REAL},
    [TRANSFER] = {.name = "transfer", .type = HP_REAL},
    [COMPUTATION_SCALING] = {.name = "computation_scaling", .type = HP_REAL},
    [CPU_SCALING] = {.name = "cpu_scaling", .type = HP_REAL},
    [ASSUMES] = {.name = "assumes", .type = HP_TEXT},
    [NAME] = {.name = "name", .type = HP_TEXT},
    [KIND] = {.name = "kind", .type = HP_TEXT},
    [WITH_CALLEES] = {.name = "with_callees", .type = HP_BOOLEAN},
    [MEAN] = {.name = "mean_s", .type = HP_SECONDS},
    [MAX] = {.name = "max_s", .type = HP_SECONDS},
    [MAX_RANK] = {.name = "max_rank", .type = HP_INTEGER},
    [SCALING] = {.name = "scaling", .type = HP_REAL},
    [LOST] = {.name = "lost_s", .type = HP_SECONDS},
    [STOPS_AT] = {.name = "stops_at", .type = HP_INTEGER},
};

static void begin_row(union hp_cell *row, const struct run *run)
{
    for (size_t i = 0; i < COLUMNS; i++) {
        if (hp_type_is_text(columns[i].type))
            row[i].text = NULL;
        else if (columns[i].type == HP_REAL)
            row[i].real = NAN;
        else
            row[i].integer = HP_UNKNOWN;
    }
    row[RUN].text = run->name;
}

/* What perfect scaling would give, as a part of what the run took. */
static double scaling_of(const struct run *run, double base_ns, double ns)
{
    return ns > 0 && !run->defect ? base_ns * run->scale / ns : NAN;
}

static void add_run_row(const struct run *base, const struct run *run, enum hp_scaling_kind kind,
                        struct hp_table *table)
{
    union hp_cell row[COLUMNS];
    begin_row(row, run);
    row[RANKS].integer = run->ranks;
    row[ELAPSED].integer = run->elapsed_ns;
    row[EFFICIENCY].real = scaling_of(run, (double)base->elapsed_ns, (double)run->elapsed_ns);
    row[SPEEDUP].real = row[EFFICIENCY].real * (double)run->ranks / (double)base->ranks;
    row[CPU_SCALING].real = scaling_of(run, base->mean_cpu_ns, run->mean_cpu_ns);
    row[ASSUMES].text = kind == HP_SCALING_STRONG ? "strong" : "weak";
    if (run->has_efficiency) {
        row[PARALLEL].real = run->efficiency.parallel;
        row[LOAD_BALANCE].real = run->efficiency.load_balance;
        row[COMMUNICATION].real = run->efficiency.communication;
        row[SERIALISATION].real = run->efficiency.serialisation;
        row[TRANSFER].real = run->efficiency.transfer;
    }
    if (run->has_efficiency && base->has_efficiency)
        row[COMPUTATION_SCALING].real = scaling_of(run, (double)base->efficiency.mean_useful_ns,
                                                   (double)run->efficiency.mean_useful_ns);
    hp_table_append(table, row, COLUMNS);
}

static void note_run(const struct run *base, const struct run *run, struct hp_table *table)
{
    if (run->defect) {
        hp_table_note(table, "Run %s %s, so it is not compared with the others.", run->name,
                      run->defect);
        return;
    }
    if (strcmp(run->program, base->program) != 0)
        hp_table_note(table, "Run %s is of %s, but run %s of %s.", run->name, run->program,
                      base->name, base->program);
    if (run->recorded_ranks < run->ranks)
        hp_table_note(table, "In run %s, %s must stand for all %s.", run->name,
                      hp_format_count(run->recorded_ranks, "rank").text,
                      hp_format_number(run->ranks).text);
    if (!run->has_efficiency)
        hp_table_note(table, "Run %s has no POP factors, which need all its MPI calls traced.",
                      run->name);
    if (!run->is_sampled)
        hp_table_note(table, "Run %s has no samples, so its time in code is unknown.", run->name);
    double off_cpu = run->mean_off_cpu_ns / (run->mean_off_cpu_ns + run->mean_cpu_ns);
    if (off_cpu > NOTABLE_OFF_CPU)
        hp_table_note(table,
                      "In run %s the ranks were off the CPU for %.0f%% of their time outside MPI, "
                      "as when they share cores. cpu_scaling leaves that out.",
                      run->name, 100 * off_cpu);
}

/* ---- Functions ------------------------------------------------------------------------------ */

/* The slowest rank's, since a function that only one rank runs scales perfectly in the mean. For a
 * call that waits it is the mean, since the slowest rank there is only the earliest. */
static struct hp_estimate judged_time(const struct hp_function_time *function,
                                      const struct run *run)
{
    const struct hp_side_time *time = &function->sides[run->side];
    return hp_frame_waits(function->kind) ? time->mean : time->max;
}

/* As <off-cpu> and <unsampled> are. */
static bool is_placeholder(const struct hp_function_time *function)
{
    return function->kind == HP_FRAME_LABEL && function->name[0] == '<';
}

static bool is_timed(const struct hp_function_time *function, const struct run *run)
{
    return run->is_sampled || function->kind != HP_FRAME_CODE;
}

/* The time beyond perfect scaling, or HP_UNKNOWN. */
static int64_t loss_of(const struct hp_function_time *function, const struct run *base,
                       const struct run *run)
{
    /* Without samples, the label <unsampled> has the time of all code. */
    bool stands_for_code = is_placeholder(function) && base->is_sampled != run->is_sampled;
    if (run->defect || !is_timed(function, base) || !is_timed(function, run) || stands_for_code)
        return HP_UNKNOWN;
    return judged_time(function, run).ns -
           llround((double)judged_time(function, base).ns * run->scale);
}

static bool fails_to_scale(const struct hp_function_time *function, const struct run *base,
                           const struct run *run)
{
    int64_t lost_ns = loss_of(function, base, run);
    struct hp_estimate before = judged_time(function, base), time = judged_time(function, run);
    return run->ranks > base->ranks && (double)lost_ns > MIN_LOSS * (double)run->elapsed_ns &&
           scaling_of(run, (double)before.ns, (double)time.ns) < GOOD_SCALING &&
           hp_estimates_differ(before, run->scale, time,
                               hp_deviations_of_max((double)run->recorded_ranks));
}

/* The size from which the function no longer scales. */
static int64_t stop_of(const struct hp_scaling *scaling, const struct hp_function_time *function)
{
    int64_t ranks = HP_UNKNOWN;
    for (const struct run *run = scaling->largest; run > scaling->base; run--) {
        if (loss_of(function, scaling->base, run) == HP_UNKNOWN)
            continue;
        /* Once a larger run has shown it, a smaller one need not rule out noise again. */
        double factor = scaling_of(run, (double)judged_time(function, scaling->base).ns,
                                   (double)judged_time(function, run).ns);
        if (!fails_to_scale(function, scaling->base, run) &&
            !(ranks != HP_UNKNOWN && run->ranks > scaling->base->ranks && factor < POOR_SCALING))
            break;
        ranks = run->ranks;
    }
    return ranks;
}

static void add_function_rows(const struct hp_scaling *scaling,
                              const struct hp_function_time *function, bool with_callees,
                              struct hp_table *table)
{
    int64_t stops_at = stop_of(scaling, function);
    for (size_t i = 0; i < scaling->runs.count; i++) {
        const struct run *run = &scaling->runs.items[i];
        const struct hp_side_time *time = &function->sides[run->side];
        union hp_cell row[COLUMNS];
        begin_row(row, run);
        row[NAME].text = function->name;
        row[KIND].text = hp_frame_kind_name(function->kind);
        row[WITH_CALLEES].integer = with_callees;
        row[MEAN].integer = hp_known_if(is_timed(function, run), time->mean.ns);
        row[MAX].integer = hp_known_if(is_timed(function, run), time->max.ns);
        row[MAX_RANK].integer = hp_known_if(time->max.ns > 0, time->max_rank);
        row[LOST].integer = loss_of(function, scaling->base, run);
        if (row[LOST].integer != HP_UNKNOWN)
            row[SCALING].real = scaling_of(run, (double)judged_time(function, scaling->base).ns,
                                           (double)judged_time(function, run).ns);
        row[STOPS_AT].integer = stops_at;
        hp_table_append(table, row, COLUMNS);
    }
}

static double final_loss(const struct hp_scaling *scaling, const struct hp_function_time *function)
{
    return function ? fmax((double)loss_of(function, scaling->base, scaling->largest), 0) : 0;
}

/* Whether a function stops scaling as a whole, with a loss that neither its own code nor a few
 * callees explain: a phase with many leaves. */
static bool is_failing_phase(const struct hp_scaling *scaling, const struct hp_function_time *total)
{
    if (!total->callees.count || is_placeholder(total) ||
        !fails_to_scale(total, scaling->base, scaling->largest))
        return false;
    double lost_ns = final_loss(scaling, total);
    double explained_ns = final_loss(scaling, hp_function_times_find(&scaling->self_times, total));
    for (size_t i = 0; i < total->callees.count; i++) {
        double ns =
            final_loss(scaling, &scaling->total_work.functions.items[total->callees.items[i]]);
        explained_ns += ns >= MIN_PART_OF_CALLEE * lost_ns ? ns : 0;
    }
    return explained_ns < MIN_EXPLAINED * lost_ns;
}

/* Numbers the self times, and after them the totals. */
static const struct hp_function_time *function_at(const struct hp_scaling *scaling, size_t number)
{
    size_t count = scaling->self_times.functions.count;
    return number < count ? &scaling->self_times.functions.items[number]
                          : &scaling->total_work.functions.items[number - count];
}

/* Time in MPI or off the CPU mostly follows from the rest, and so comes after it. */
static void add_functions(const struct hp_scaling *scaling, size_t max_functions,
                          struct hp_table *table)
{
    struct hp_order order = {0};
    size_t self_count = scaling->self_times.functions.count;
    for (size_t i = 0; i < self_count + scaling->total_work.functions.count; i++) {
        const struct hp_function_time *function = function_at(scaling, i);
        bool follows = hp_frame_waits(function->kind) || is_placeholder(function);
        bool fails = i < self_count ? fails_to_scale(function, scaling->base, scaling->largest)
                                    : is_failing_phase(scaling, function);
        if (fails && !function->starts_or_ends_mpi)
            hp_order_add(&order, i, !follows, loss_of(function, scaling->base, scaling->largest));
    }
    hp_order_sort(&order);
    for (size_t i = 0; i < HP_MIN(order.count, max_functions); i++) {
        size_t number = order.items[i].index;
        add_function_rows(scaling, function_at(scaling, number), number >= self_count, table);
    }
    if (order.count > max_functions)
        hp_table_note(table, "Showing %zu of %zu functions; --top all shows the rest.",
                      max_functions, order.count);
    if (!order.count && scaling->base->ranks < scaling->largest->ranks)
        hp_table_note(table, "No single function clearly stops scaling.");
    free(order.items);
}

void hp_scaling_tabulate(struct hp_scaling *scaling, enum hp_scaling_kind kind,
                         size_t max_functions, struct hp_table *table)
{
    hp_table_init(table, HP_SCALING_NAME, columns);
    order_runs(scaling);
    if (kind == HP_SCALING_GUESS)
        kind = guess_kind(scaling, table);
    const struct run *base = scaling->base;
    if (kind == HP_SCALING_WEAK)
        hp_table_note(table, "With weak scaling, speedup is of the work done in a second.");
    for (size_t i = 0; i < scaling->runs.count; i++) {
        struct run *run = &scaling->runs.items[i];
        run->scale = kind == HP_SCALING_STRONG ? (double)base->ranks / (double)run->ranks : 1;
        add_run_row(base, run, kind, table);
        note_run(base, run, table);
    }
    add_functions(scaling, max_functions, table);
}

/* ---- Text ----------------------------------------------------------------------------------- */

/* `chosen` ends with COLUMNS. */
static void compose_runs(const struct hp_scaling *scaling, const struct hp_table *data,
                         const enum column *chosen, struct hp_document *document)
{
    struct hp_table *table = hp_document_table(document, NULL);
    for (const enum column *column = chosen; *column != COLUMNS; column++)
        hp_table_add_column(table, columns[*column]);
    for (size_t i = 0; i < scaling->runs.count; i++) {
        union hp_cell row[COLUMNS];
        for (size_t c = 0; c < table->column_count; c++)
            row[c] = hp_table_row(data, i)[chosen[c]];
        hp_table_append(table, row, table->column_count);
    }
    hp_document_blank_line(document);
}

/* A line for each function, with its time in each run. */
static void compose_functions(const struct hp_scaling *scaling, const struct hp_table *data,
                              struct hp_document *document)
{
    enum {
        MAX_RUNS_SHOWN = 6
    };
    size_t runs = scaling->runs.count, shown[MAX_RUNS_SHOWN], count = HP_MIN(runs, MAX_RUNS_SHOWN);
    struct hp_table *table = hp_document_table(document, NULL);
    table->title = hp_format("Functions that stop scaling, with the slowest rank's self time (for "
                             "MPI, the mean rank's), and the loss on %s:",
                             hp_format_count(scaling->largest->ranks, "rank").text);
    hp_table_add_column(table, columns[NAME]);
    for (size_t i = 0; i < count; i++) {
        shown[i] = i * (runs - 1) / HP_MAX(count - 1, 1);
        struct hp_short_text ranks = hp_format_count(scaling->runs.items[shown[i]].ranks, "rank");
        hp_table_add_column(table, (struct hp_column){.name = ranks.text, .type = HP_SECONDS});
    }
    for (enum column column = SCALING; column <= STOPS_AT; column++)
        hp_table_add_column(table, columns[column]);

    for (size_t first = runs; first < data->row_count; first += runs) {
        const union hp_cell *largest =
            hp_table_row(data, first + (size_t)(scaling->largest - scaling->runs.items));
        bool waits = strcmp(largest[KIND].text, hp_frame_kind_name(HP_FRAME_MPI)) == 0 ||
                     strcmp(largest[KIND].text, hp_frame_kind_name(HP_FRAME_HPROF)) == 0;
        char *name = hp_format("%s%s", largest[NAME].text,
                               largest[WITH_CALLEES].integer ? " with callees" : "");
        union hp_cell row[COLUMNS] = {{.text = name}}, *next = row + 1;
        for (size_t i = 0; i < count; i++)
            *next++ = hp_table_row(data, first + shown[i])[waits ? MEAN : MAX];
        for (enum column column = SCALING; column <= STOPS_AT; column++)
            *next++ = largest[column];
        hp_table_append(table, row, table->column_count);
        free(name);
    }
    hp_document_blank_line(document);
}

void hp_scaling_compose(const struct hp_scaling *scaling, const struct hp_table *table,
                        struct hp_document *document)
{
    static const enum column speed[] = {
        RUN, RANKS, ELAPSED, SPEEDUP, EFFICIENCY, PARALLEL, COMPUTATION_SCALING, COLUMNS};
    static const enum column factors[] = {RUN,           RANKS,    LOAD_BALANCE, COMMUNICATION,
                                          SERIALISATION, TRANSFER, CPU_SCALING,  COLUMNS};
    compose_runs(scaling, table, speed, document);
    compose_runs(scaling, table, factors, document);
    if (table->row_count > scaling->runs.count)
        compose_functions(scaling, table, document);
    hp_table_copy_notes(hp_document_table(document, NULL), table);
}
