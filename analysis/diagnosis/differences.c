#include "analysis/diagnosis/differences.h"

#include "analysis/mpi/wait_states.h"
#include "analysis/text/format.h"

#include <string.h>

static const double MIN_COVERAGE = 0.99; /* of a rank's time, in a run without pauses */

enum {
    MAX_BUILDS_NAMED = 5
};

/* Returns whether they differ. */
static bool compare(struct hp_table *table, const char *what, const char *a, const char *b)
{
    if (strcmp(a, b) == 0)
        return false;
    hp_table_note(table, "%s: %s in A, %s in B.", what, *a ? a : "none", *b ? b : "none");
    return true;
}

static void compare_quoted(struct hp_table *table, const char *what, const char *a, const char *b)
{
    if (strcmp(a, b) != 0)
        hp_table_note(table, "%s: '%s' in A, '%s' in B.", what, a, b);
}

static void compare_counts(struct hp_table *table, const char *what, size_t a, size_t b)
{
    compare(table, what, hp_format_number(a).text, hp_format_number(b).text);
}

/* Notes the first rank of both runs that differs in its binding, and the first in its host. */
static void compare_placement(const struct hp_query *a, const struct hp_query *b,
                              struct hp_table *table)
{
    bool binding_differs = false, host_differs = false;
    HP_FOR_EACH_RANK (rank, a) {
        uint32_t index = hp_run_find_rank(&b->run, rank->rank);
        if (index == HP_NONE)
            continue;
        const struct hp_rank_row *other = &b->run.ranks.items[index];
        if (!binding_differs)
            binding_differs =
                compare(table, hp_format_short("Binding, first at rank %d", rank->rank).text,
                        hp_query_text(a, rank->cpus), hp_query_text(b, other->cpus));
        if (!host_differs)
            host_differs =
                compare(table, hp_format_short("Host, first at rank %d", rank->rank).text,
                        hp_hostname(a, rank->host), hp_hostname(b, other->host));
    }
}

/* The module's build id in the run: `wanted` if it has that one among several. NULL if none. */
static const char *build_of(const struct hp_query *query, const char *module, const char *wanted)
{
    const char *found = NULL;
    for (size_t i = 0; i < query->run.builds.count; i++) {
        const struct hp_build_row *build = &query->run.builds.items[i];
        if (strcmp(hp_query_text(query, build->module), module) == 0 &&
            (!found || strcmp(found, wanted) != 0))
            found = hp_query_text(query, build->id);
    }
    return found;
}

static void compare_builds(const struct hp_query *a, const struct hp_query *b,
                           struct hp_table *table)
{
    size_t changed = 0;
    for (size_t i = 0; i < a->run.builds.count; i++) {
        const char *module = hp_query_text(a, a->run.builds.items[i].module);
        const char *id = hp_query_text(a, a->run.builds.items[i].id);
        bool is_program =
            strcmp(module, hp_base_name(hp_query_text(a, hp_summary(a)->program))) == 0;
        const char *other = build_of(
            b, is_program ? hp_base_name(hp_query_text(b, hp_summary(b)->program)) : module, id);
        if (other && strcmp(other, id) != 0 && ++changed <= MAX_BUILDS_NAMED)
            hp_table_note(table, "Build id of %s: %.12s in A, %.12s in B.", module, id, other);
    }
    if (changed > MAX_BUILDS_NAMED)
        hp_table_note(table, "Build ids also differ for %s.",
                      hp_format_count(changed - MAX_BUILDS_NAMED, "more module").text);
}

/* As after --delay, --duration or a pause, which make a run look faster than it was. */
bool hp_query_has_pauses(const struct hp_query *query)
{
    for (size_t r = 0; r < query->run.pauses.count; r++) {
        double recorded_ns = (double)query->run.ranks.items[r].wall_ns;
        if (recorded_ns < MIN_COVERAGE * (recorded_ns + (double)query->run.pauses.items[r].ns))
            return true;
    }
    return false;
}

static const char *coverage_of(const struct hp_query *query)
{
    return hp_query_has_pauses(query) ? "only part of the time" : "the whole time";
}

static bool is_traced(const struct hp_query *query)
{
    HP_FOR_EACH_RANK (rank, query)
        if (hp_rank_has_totals(rank))
            return false;
    return true;
}

static bool has_mpi_calls(const struct hp_query *query)
{
    HP_FOR_EACH_RANK (rank, query)
        if (rank->mpi_ns)
            return !hp_waits_are_unseen(query);
    return false;
}

int64_t hp_query_size(const struct hp_query *query)
{
    return HP_MAX((int64_t)hp_summary(query)->world_size, (int64_t)query->run.ranks.count);
}

bool hp_queries_have_same_ranks(const struct hp_query *a, const struct hp_query *b)
{
    bool same = a->run.ranks.count == b->run.ranks.count;
    for (size_t r = 0; same && r < a->run.ranks.count; r++)
        same = a->run.ranks.items[r].rank == b->run.ranks.items[r].rank;
    return same;
}

/* The slowest rank may be among those that are left out. */
static bool leave_out_the_same(const struct hp_query *a, const struct hp_query *b)
{
    if ((int64_t)a->run.ranks.count >= hp_summary(a)->world_size &&
        (int64_t)b->run.ranks.count >= hp_summary(b)->world_size)
        return true;
    return hp_queries_have_same_ranks(a, b);
}

const char *hp_differences_in_recording(const struct hp_query *a, const struct hp_query *b)
{
    if (hp_query_has_pauses(a) != hp_query_has_pauses(b))
        return "only one was recorded for the whole time";
    if (!leave_out_the_same(a, b))
        return "different ranks were recorded";
    if (a->has_unseen_mpi != b->has_unseen_mpi)
        return "only one has all its MPI calls on record";
    if (has_mpi_calls(a) != has_mpi_calls(b))
        return "only one has MPI calls on record";
    return NULL;
}

void hp_differences_note(const struct hp_query *a, const struct hp_query *b, struct hp_table *table)
{
    size_t before = table->notes.count;
    compare_quoted(table, "Label", hp_query_text(a, hp_summary(a)->label),
                   hp_query_text(b, hp_summary(b)->label));
    compare_quoted(table, "Command", hp_query_text(a, hp_summary(a)->command),
                   hp_query_text(b, hp_summary(b)->command));
    compare_counts(table, "Ranks", (size_t)hp_summary(a)->world_size,
                   (size_t)hp_summary(b)->world_size);
    if (hp_summary(a)->world_size - (int64_t)a->run.ranks.count !=
        hp_summary(b)->world_size - (int64_t)b->run.ranks.count)
        compare_counts(table, "Ranks left out", hp_summary(a)->world_size - a->run.ranks.count,
                       hp_summary(b)->world_size - b->run.ranks.count);
    compare(table, "Recorded", coverage_of(a), coverage_of(b));
    compare(table, "Mode", is_traced(a) ? "trace" : "profile", is_traced(b) ? "trace" : "profile");
    compare_counts(table, "Hosts", a->run.hosts.count, b->run.hosts.count);
    compare_placement(a, b, table);
    compare_builds(a, b, table);
    compare_quoted(table, "MPI library", hp_query_text(a, hp_summary(a)->mpi_library),
                   hp_query_text(b, hp_summary(b)->mpi_library));
    compare_counts(table, "Sample rate", hp_summary(a)->sample_rate, hp_summary(b)->sample_rate);
    compare(table, "Complete", hp_summary(a)->complete ? "yes" : "no",
            hp_summary(b)->complete ? "yes" : "no");
    if (!a->run.builds.count || !b->run.builds.count)
        hp_table_note(table, "Build ids were not compared, since a run has none on record.");
    else if (table->notes.count == before)
        hp_table_note(table, "The runs have the same label, command, builds, hosts and binding.");
}

static struct hp_short_text ranks_of(const struct hp_query *query)
{
    struct hp_rank_set ranks = {0};
    HP_FOR_EACH_RANK (rank, query)
        hp_rank_set_add(&ranks, rank->rank, rank->rank);
    struct hp_short_text text = hp_format_ranks(&ranks);
    hp_rank_set_deinit(&ranks);
    return text;
}

static const char *host_of(const struct hp_query *query)
{
    HP_FOR_EACH_RANK (rank, query)
        if (rank->host != query->run.ranks.items->host)
            return "several";
    return hp_hostname(query, query->run.ranks.items->host);
}

static const char *binding_of(const struct hp_query *query)
{
    const char *first = hp_query_text(query, query->run.ranks.items->cpus);
    HP_FOR_EACH_RANK (rank, query)
        if (strcmp(hp_query_text(query, rank->cpus), first) != 0)
            return "several";
    return first;
}

void hp_differences_note_ranks(const struct hp_query *a, const struct hp_query *b,
                               struct hp_table *table)
{
    hp_table_note(table, "A is %s, and B is %s.", ranks_of(a).text, ranks_of(b).text);
    compare(table, "Host", host_of(a), host_of(b));
    compare(table, "Binding", binding_of(a), binding_of(b));
    compare(table, "Recorded", coverage_of(a), coverage_of(b));
}
