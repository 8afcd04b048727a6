#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"
#include "analysis/text/layout.h"

#include <math.h>

extern const struct hp_view hp_efficiency_view;

#define NOTE_NO_COMMON_SPAN "There is no span of time for which every rank has events."

static const struct hp_column columns[] = {
    {.name = "parallel", .type = HP_REAL},         {.name = "load_balance", .type = HP_REAL},
    {.name = "communication", .type = HP_REAL},    {.name = "serialisation", .type = HP_REAL},
    {.name = "transfer", .type = HP_REAL},         {.name = "elapsed_s", .type = HP_SECONDS},
    {.name = "ideal_s", .type = HP_SECONDS},       {.name = "max_useful_s", .type = HP_SECONDS},
    {.name = "mean_useful_s", .type = HP_SECONDS}, {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_efficiency it;
    if (study->query->has_unseen_mpi) {
        HP_TABLE_ADD(table, {.real = NAN}, {.real = NAN}, {.real = NAN}, {.real = NAN},
                     {.real = NAN}, {.integer = HP_UNKNOWN}, {.integer = HP_UNKNOWN},
                     {.integer = HP_UNKNOWN}, {.integer = HP_UNKNOWN});
        hp_table_note(table, HP_NOTE_UNSEEN_MPI);
        return;
    }
    if (!hp_waiting_explain(study->query, table))
        return;
    if (!hp_efficiency_of(study->query, &it)) {
        hp_table_note(table, "%s",
                      hp_waits_are_unseen(study->query)
                          ? "MPI calls were not traced, so waiting cannot be told from work."
                          : NOTE_NO_COMMON_SPAN);
        return;
    }
    HP_TABLE_ADD(table, {.real = it.parallel}, {.real = it.load_balance},
                 {.real = it.communication}, {.real = it.serialisation}, {.real = it.transfer},
                 {.integer = it.elapsed_ns}, {.integer = it.ideal_ns},
                 {.integer = it.max_useful_ns}, {.integer = it.mean_useful_ns});
}

static void print_metric(FILE *out, const char *name, double value, const char *part,
                         int64_t part_ns, const char *whole, int64_t whole_ns)
{
    fprintf(out, "%-20s %6s  %s %s / %s %s\n", name,
            isnan(value) ? "-" : hp_phrase_format("%.1f%%", 100 * value).text, part,
            hp_phrase_time((double)part_ns).text, whole, hp_phrase_time((double)whole_ns).text);
}

static void print(const struct hp_study *study, FILE *out)
{
    static const char mean[] = "mean outside MPI", most[] = "most outside MPI",
                      ideal[] = "on an ideal network", elapsed[] = "elapsed";
    struct hp_efficiency it;
    if (hp_efficiency_of(study->query, &it)) {
        print_metric(out, "Parallel efficiency", it.parallel, mean, it.mean_useful_ns, elapsed,
                     it.elapsed_ns);
        print_metric(out, "  Load balance", it.load_balance, mean, it.mean_useful_ns, most,
                     it.max_useful_ns);
        print_metric(out, "  Communication", it.communication, most, it.max_useful_ns, elapsed,
                     it.elapsed_ns);
        print_metric(out, "    Serialisation", it.serialisation, most, it.max_useful_ns, ideal,
                     it.ideal_ns);
        print_metric(out, "    Transfer", it.transfer, ideal, it.ideal_ns, elapsed, it.elapsed_ns);
        fputs("Each is the product of the two below it. MPI_Init and MPI_Finalize are left out.\n",
              out);
    }
    struct hp_table table;
    hp_view_tabulate(&hp_efficiency_view, study, &table);
    for (size_t i = 0; i < table.notes.count; i++)
        hp_text_wrap(out, "", table.notes.items[i]);
    hp_table_deinit(&table);
}

const struct hp_view hp_efficiency_view = {
    .name = "efficiency",
    .summary = "Parallel efficiency and its factors (the POP metrics)",
    .columns = columns,
    .fill = fill,
    .print = print,
    .reads_waits = true,
};
