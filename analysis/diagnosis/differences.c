#include "analysis/diagnosis/differences.h"

#include "analysis/mpi/wait_states.h"
#include "analysis/text/phrase.h"

#include <string.h>

static const double MIN_COVERAGE = 0.99; /* of a rank's time, in a run without pauses */

enum {
    BUILDS_TOLD = 5
};

static void compare(struct hp_table *table, const char *what, const char *a, const char *b)
{
    if (strcmp(a, b) != 0)
        hp_table_note(table, "%s: %s in A, %s in B.", what, *a ? a : "none", *b ? b : "none");
}

static void compare_quoted(struct hp_table *table, const char *what, const char *a, const char *b)
{
    if (strcmp(a, b) != 0)
        hp_table_note(table, "%s: '%s' in A, '%s' in B.", what, a, b);
}

static void compare_counts(struct hp_table *table, const char *what, size_t a, size_t b)
{
    compare(table, what, hp_phrase_number(a).text, hp_phrase_number(b).text);
}

/* Tells of the first rank of both runs that differs in its binding, and of the first in its host.
 */
static void compare_places(const struct hp_profile *a, const struct hp_profile *b,
                           struct hp_table *table)
{
    bool binding_told = false, host_told = false;
    for (size_t r = 0; r < a->rank_count; r++) {
        uint32_t index = hp_rank_index(b, a->ranks[r].rank);
        if (index == HP_NONE)
            continue;
        const struct hp_rank *ours = &a->ranks[r], *theirs = &b->ranks[index];
        const char *our_host = a->hosts[ours->host].name, *their_host = b->hosts[theirs->host].name;
        if (!binding_told)
            compare(table, hp_phrase_format("Binding, first at rank %d", ours->rank).text,
                    ours->cpus, theirs->cpus);
        if (!host_told)
            compare(table, hp_phrase_format("Host, first at rank %d", ours->rank).text, our_host,
                    their_host);
        binding_told |= strcmp(ours->cpus, theirs->cpus) != 0;
        host_told |= strcmp(our_host, their_host) != 0;
    }
}

/* The module's build id in the run: `wanted` if it has that one among several. NULL if none. */
static const char *build_of(const struct hp_profile *run, const char *module, const char *wanted)
{
    const char *found = NULL;
    for (size_t i = 0; i < run->build_count; i++)
        if (strcmp(run->builds[i].module, module) == 0 && (!found || strcmp(found, wanted) != 0))
            found = run->builds[i].id;
    return found;
}

static void compare_builds(const struct hp_profile *a, const struct hp_profile *b,
                           struct hp_table *table)
{
    size_t changed = 0;
    for (size_t i = 0; i < a->build_count; i++) {
        const struct hp_build *build = &a->builds[i];
        bool is_program = strcmp(build->module, hp_base_name(a->program)) == 0;
        const char *other =
            build_of(b, is_program ? hp_base_name(b->program) : build->module, build->id);
        if (other && strcmp(other, build->id) != 0 && ++changed <= BUILDS_TOLD)
            hp_table_note(table, "Build id of %s: %.12s in A, %.12s in B.", build->module,
                          build->id, other);
    }
    if (changed > BUILDS_TOLD)
        hp_table_note(table, "Build ids also differ for %s.",
                      hp_phrase_count(changed - BUILDS_TOLD, "more module").text);
}

/* As after --delay, --duration or a pause, which make a run look faster than it was. */
bool hp_profile_has_pauses(const struct hp_profile *profile)
{
    for (size_t r = 0; r < profile->rank_count; r++) {
        const struct hp_rank *rank = &profile->ranks[r];
        /* Where pauses are not on record, other threads that outlive the main one pass for one. */
        double life_ns = rank->paused_ns == HP_UNKNOWN
                             ? (double)(rank->end_ns - rank->begin_ns)
                             : (double)rank->wall_ns + (double)rank->paused_ns;
        if ((double)rank->wall_ns < MIN_COVERAGE * life_ns)
            return true;
    }
    return false;
}

static const char *coverage_of(const struct hp_profile *profile)
{
    return hp_profile_has_pauses(profile) ? "only part of the time" : "the whole time";
}

static bool is_traced(const struct hp_profile *profile)
{
    for (size_t r = 0; r < profile->rank_count; r++)
        if (profile->ranks[r].has_totals)
            return false;
    return true;
}

static bool has_mpi_calls(const struct hp_profile *profile)
{
    for (size_t r = 0; r < profile->rank_count; r++)
        if (profile->ranks[r].mpi_ns)
            return !hp_waits_are_unseen(profile);
    return false;
}

/* The slowest rank may be among those that are left out. */
static bool leave_out_the_same(const struct hp_profile *a, const struct hp_profile *b)
{
    if ((int64_t)a->rank_count >= a->world_size && (int64_t)b->rank_count >= b->world_size)
        return true;
    bool same = a->rank_count == b->rank_count;
    for (size_t r = 0; same && r < a->rank_count; r++)
        same = a->ranks[r].rank == b->ranks[r].rank;
    return same;
}

const char *hp_differences_in_recording(const struct hp_profile *a, const struct hp_profile *b)
{
    if (hp_profile_has_pauses(a) != hp_profile_has_pauses(b))
        return "only one was recorded for the whole time";
    if (!leave_out_the_same(a, b))
        return "different ranks were recorded";
    if (a->has_unseen_mpi != b->has_unseen_mpi)
        return "only one has all its MPI calls on record";
    if (has_mpi_calls(a) != has_mpi_calls(b))
        return "only one has MPI calls on record";
    return NULL;
}

void hp_differences_note(const struct hp_profile *a, const struct hp_profile *b,
                         struct hp_table *table)
{
    size_t before = table->notes.count;
    compare_quoted(table, "Label", a->label, b->label);
    compare_quoted(table, "Command", a->command, b->command);
    compare_counts(table, "Ranks", (size_t)a->world_size, (size_t)b->world_size);
    if (a->world_size - (int64_t)a->rank_count != b->world_size - (int64_t)b->rank_count)
        compare_counts(table, "Ranks left out", a->world_size - a->rank_count,
                       b->world_size - b->rank_count);
    compare(table, "Recorded", coverage_of(a), coverage_of(b));
    compare(table, "Mode", is_traced(a) ? "trace" : "profile", is_traced(b) ? "trace" : "profile");
    compare_counts(table, "Hosts", a->host_count, b->host_count);
    compare_places(a, b, table);
    compare_builds(a, b, table);
    compare_quoted(table, "MPI library", a->mpi_library, b->mpi_library);
    compare_counts(table, "Sample rate", a->sample_rate, b->sample_rate);
    compare(table, "Complete", a->complete ? "yes" : "no", b->complete ? "yes" : "no");
    if (!a->build_count || !b->build_count)
        hp_table_note(table, "Build ids were not compared, since a run has none on record.");
    else if (table->notes.count == before)
        hp_table_note(table, "The runs have the same label, command, builds, hosts and binding.");
}
