#include "merge/notes.h"

#include "runtime/format/sync_problems.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Other processes are worth a note from this much CPU time, and this share of the rank's. */
static const double NOTABLE_NS = 1e8, NOTABLE_SHARE = 0.05;

/* Ranks that one note is about, with the earliest time and the sum that it names. */
struct noted_ranks {
    struct hp_rank_set ranks;
    int64_t since_ns;
    double amount;
};

static void add_rank(struct noted_ranks *noted, const struct hp_rank_row *rank, int64_t ns,
                     double amount)
{
    noted->since_ns = noted->ranks.count ? HP_MIN(noted->since_ns, ns) : ns;
    noted->amount += amount;
    hp_rank_set_add(&noted->ranks, rank->rank, rank->rank);
}

/* Frees `text`. */
static void add_note(struct hp_run *run, struct noted_ranks *noted, char *text)
{
    hp_run_note_ranks(run, &noted->ranks, text);
    free(text);
}

static double seconds(int64_t ns)
{
    return (double)HP_MAX(ns, 0) / 1e9;
}

static void note_data(struct hp_run *run, const struct hp_scan_rank *scanned)
{
    struct noted_ranks damaged = {0}, lost = {0}, cut_off = {0}, totals = {0}, others = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        const struct hp_coverage_row *coverage = &run->coverage.items[i];
        double other_cpu_ns = scanned[i].extent.other_cpu_ns;
        if (rank->damaged)
            add_rank(&damaged, rank, 0, 0);
        if (rank->events_lost)
            add_rank(&lost, rank, 0, (double)rank->events_lost);
        if (coverage->lost_events)
            add_rank(&cut_off, rank, hp_run_time_of(run, rank, coverage->last_valid), 0);
        if (rank->profile_since)
            add_rank(&totals, rank, hp_run_time_of(run, rank, rank->profile_since), 0);
        if (other_cpu_ns >= HP_MAX(NOTABLE_NS, NOTABLE_SHARE * (double)rank->wall_ns))
            add_rank(&others, rank, 0, other_cpu_ns);
    }
    hp_run_note_ranks(run, &damaged.ranks,
                      "the rank file is damaged or cut short; only its readable part is counted.");
    add_note(run, &lost,
             hp_format("%.0f events were lost, so counts and times are too low.", lost.amount));
    add_note(run, &cut_off,
             hp_format("messages are not matched after the first missing event, at %.3f s.",
                       seconds(cut_off.since_ns)));
    add_note(run, &totals,
             hp_format("only totals were kept from %.3f s on. They count in the profile, but their "
                       "messages are not matched and have no sizes.",
                       seconds(totals.since_ns)));
    add_note(run, &others,
             hp_format("processes other than the one that called MPI_Init used %.2f s of CPU time, "
                       "which is not counted.",
                       others.amount / 1e9));
}

/* Why a host has no chain of ping-pongs to the reference, and the fix; NULL if it tried none. */
static const char *sync_problem_of(const struct hp_run *run, const struct hp_readings *readings,
                                   uint32_t host)
{
    uint32_t own = readings->hosts.items[host].sync_problem;
    uint32_t reference = readings->hosts.items[0].sync_problem;
    /* A host that has waited in vain cannot know that the reference had ended. */
    bool ended_early = reference && strstr(hp_run_text(run, reference), HP_SYNC_ENDED_EARLY);
    uint32_t problem = own && !ended_early ? own : reference;
    if (problem)
        return hp_run_text(run, problem);
    if (readings->ping_pongs.count)
        return "a node between it and the lowest rank's left no measurements; check that every "
               "rank's file is there, and that all nodes have --clock-sync on";
    return NULL;
}

struct unsynchronised {
    struct hp_rank_set ranks;
    char *problem; /* a copy, since adding a note moves the run's strings */
    bool is_bounded;
};

static void note_clocks(struct hp_run *run, const struct hp_host_clock *clocks,
                        const struct hp_readings *readings)
{
    HP_ARRAY(struct unsynchronised) groups = {0};
    struct hp_map group_numbers = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        bool is_bounded = run->hosts.items[rank->host].error_ns != HP_UNKNOWN;
        const char *problem = sync_problem_of(run, readings, rank->host);
        if (is_bounded && (clocks[rank->host].method <= HP_CLOCK_PING_PONG || !problem))
            continue;
        if (!problem)
            problem = "there are no ping-pongs; record with --clock-sync on";
        uint64_t *number =
            hp_map_at(&group_numbers, hp_hash_bytes(problem, strlen(problem)) + is_bounded);
        if (!*number) {
            *HP_PUSH(groups) =
                (struct unsynchronised){.problem = hp_strdup(problem), .is_bounded = is_bounded};
            *number = groups.count;
        }
        hp_rank_set_add(&groups.items[*number - 1].ranks, rank->rank, rank->rank);
    }
    for (size_t i = 0; i < groups.count; i++) {
        struct unsynchronised *group = &groups.items[i];
        char *text =
            hp_format("the clock is aligned by %s. It is not synchronised, because %s.",
                      group->is_bounded ? "the program's messages alone"
                                        : "wall time and any messages, with an unknown error",
                      group->problem);
        hp_run_note_ranks(run, &group->ranks, text);
        free(text);
        free(group->problem);
    }
    free(groups.items);
    hp_map_deinit(&group_numbers);
}

void hp_note_reversed_messages(struct hp_run *run)
{
    static const char text[] = " messages seem to arrive before they were sent; a clock may have "
                               "jumped, or a call was not recorded.";
    size_t kept = 0;
    for (size_t i = 0; i < run->notes.count; i++)
        if (!strstr(hp_run_text(run, run->notes.items[i].text), text))
            run->notes.items[kept++] = run->notes.items[i];
    run->notes.count = kept;
    uint64_t reversed = 0;
    for (size_t i = 0; i < run->pairs.count; i++)
        reversed += run->pairs.items[i].reversed;
    if (reversed)
        hp_run_note(run, "%" PRIu64 "%s", reversed, text);
}

void hp_notes_add(struct hp_run *run, const struct hp_scan_rank *scanned,
                  const struct hp_host_clock *clocks, const struct hp_readings *readings)
{
    note_data(run, scanned);
    note_clocks(run, clocks, readings);
    hp_note_reversed_messages(run);
}
