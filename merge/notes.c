#include "merge/notes.h"

#include <inttypes.h>
#include <stdlib.h>

/* Other processes are worth a note from this much CPU time, and this share of the rank's. */
static const double NOTABLE_NS = 1e8, NOTABLE_SHARE = 0.05;

/* Ranks that one note is about, with the earliest time and the sum that it names. */
struct finding {
    struct hp_rank_set ranks;
    int64_t since_ns;
    double amount;
};

static void add(struct finding *finding, const struct hp_rank_row *rank, int64_t ns, double amount)
{
    finding->since_ns = finding->ranks.count ? HP_MIN(finding->since_ns, ns) : ns;
    finding->amount += amount;
    hp_rank_set_add(&finding->ranks, rank->rank, rank->rank);
}

/* Frees `text`. */
static void report(struct hp_run *run, struct finding *finding, char *text)
{
    hp_run_note_ranks(run, &finding->ranks, text);
    free(text);
}

static double seconds(int64_t ns)
{
    return (double)HP_MAX(ns, 0) / 1e9;
}

static void note_data(struct hp_run *run, const struct hp_rank_costs *costs)
{
    struct finding damaged = {0}, lost = {0}, cut_off = {0}, totals = {0}, others = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        if (rank->damaged)
            add(&damaged, rank, 0, 0);
        if (rank->events_lost)
            add(&lost, rank, 0, (double)rank->events_lost);
        if (costs[i].first_loss != HP_NEVER)
            add(&cut_off, rank, hp_run_time_of(run, rank, costs[i].first_loss), 0);
        if (rank->profile_since)
            add(&totals, rank, hp_run_time_of(run, rank, rank->profile_since), 0);
        if (costs[i].other_cpu_ns >= HP_MAX(NOTABLE_NS, NOTABLE_SHARE * (double)rank->wall_ns))
            add(&others, rank, 0, costs[i].other_cpu_ns);
    }
    hp_run_note_ranks(run, &damaged.ranks,
                      "the rank file is damaged or cut short; only its readable part is counted.");
    report(run, &lost,
           hp_format("%.0f events were lost, so counts and times are too low.", lost.amount));
    report(run, &cut_off,
           hp_format("messages are not matched after the first missing event, at %.3f s.",
                     seconds(cut_off.since_ns)));
    report(run, &totals,
           hp_format("only totals were kept from %.3f s on. They count in the profile, but their "
                     "messages are not matched and have no sizes.",
                     seconds(totals.since_ns)));
    report(run, &others,
           hp_format("processes other than the one that called MPI_Init used %.2f s of CPU time, "
                     "which is not counted.",
                     others.amount / 1e9));
}

static void note_clocks(struct hp_run *run)
{
    struct hp_rank_set unbounded = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        if (run->hosts.items[rank->host].error_ns == HP_UNKNOWN)
            hp_rank_set_add(&unbounded, rank->rank, rank->rank);
    }
    hp_run_note_ranks(run, &unbounded,
                      "the clock is aligned by wall time and any messages, with an unknown error, "
                      "for lack of ping-pongs.");
    uint64_t reversed = 0;
    for (size_t i = 0; i < run->pairs.count; i++)
        reversed += run->pairs.items[i].reversed;
    if (reversed)
        hp_run_note(run,
                    "%" PRIu64 " messages seem to arrive before they were sent; a clock may have "
                    "jumped, or a call was not recorded.",
                    reversed);
}

void hp_notes_add(struct hp_run *run, const struct hp_rank_costs *costs)
{
    note_data(run, costs);
    note_clocks(run);
}
