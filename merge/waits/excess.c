#include "merge/waits/excess.h"

#include <math.h>

static const double CLEAR_DEVIATIONS = 3;
/* Time off the CPU goes with the extra code of the same intervals if that code is at least these
 * parts of it, and of all the late side's code. The first also holds for other threads' work. */
static const double MIN_PART_OF_OFF_CPU = 0.02, MIN_PART_OF_CODE = 0.05;

static double lead_of(const struct hp_amount *amount)
{
    return hp_amount_ns(amount, HP_LATE) - hp_amount_ns(amount, HP_EARLY);
}

static bool is_of_kind(const struct hp_pool_entry *entry, enum hp_item_kind kind)
{
    return entry->item % HP_ITEM_KINDS == kind;
}

static struct hp_excess excess_of(const struct hp_pool_entry *entry, double ns)
{
    return (struct hp_excess){.ns = ns,
                              .samples = (uint64_t)entry->amount.samples[HP_LATE],
                              .node = entry->item / HP_ITEM_KINDS,
                              .beside = HP_NONE,
                              .clear = true};
}

static struct hp_amount sum_of_kind(struct hp_whole_pool pool, enum hp_item_kind kind)
{
    struct hp_amount sum = {0};
    for (size_t i = 0; i < pool.entry_count; i++)
        for (int side = 0; side < 2 && is_of_kind(&pool.entries[i], kind); side++) {
            hp_ns_add(&sum.units[side], pool.entries[i].amount.units[side]);
            sum.samples[side] += pool.entries[i].amount.samples[side];
        }
    return sum;
}

static void drop_empty(struct hp_excesses *excesses)
{
    size_t kept = 0;
    for (size_t i = 0; i < excesses->count; i++)
        if (excesses->items[i].ns > 0)
            excesses->items[kept++] = excesses->items[i];
    excesses->count = kept;
}

/* The samples divide a measured time, so a function's part varies as a binomial does. */
static double estimate(const struct hp_amount *cpu, const struct hp_amount *weight,
                       const struct hp_amount *own, enum hp_side side, double *variance)
{
    enum hp_side witness = weight->units[side] > 0 ? side : HP_LATE;
    double part = (double)own->units[witness] / (double)weight->units[witness];
    double count = (double)cpu->samples[witness], cpu_ns = hp_amount_ns(cpu, side);
    double cautious = (part * count + 1) / (count + 2);
    *variance += cpu_ns * cpu_ns * cautious * (1 - cautious) / (count + 1);
    return part * cpu_ns;
}

/* The functions share the measured excess in CPU time, and no more: work that merely differs from
 * the waiter's makes nobody late. Those whose lead may be chance get only what the clear ones
 * leave. */
static void compare_code(struct hp_excesses *excesses, struct hp_whole_pool pool)
{
    const struct hp_amount *cpu = &pool.sums->cpu;
    struct hp_amount weight = sum_of_kind(pool, HP_ITEM_SAMPLE);
    double net = lead_of(cpu), clear = 0, unclear = 0;
    for (size_t i = 0; i < pool.entry_count; i++) {
        const struct hp_pool_entry *entry = &pool.entries[i];
        if (!is_of_kind(entry, HP_ITEM_SAMPLE) || entry->amount.units[HP_LATE] <= 0)
            continue;
        double variance = 0, ns = estimate(cpu, &weight, &entry->amount, HP_LATE, &variance);
        ns -= estimate(cpu, &weight, &entry->amount, HP_EARLY, &variance);
        if (ns <= 0)
            continue;
        struct hp_excess excess = excess_of(entry, ns);
        excess.clear = ns > CLEAR_DEVIATIONS * sqrt(variance) || cpu->units[HP_EARLY] <= 0;
        *(excess.clear ? &clear : &unclear) += ns;
        *HP_PUSH(*excesses) = excess;
    }
    double shrink = clear > 0 ? fmin(fmax(net, 0) / clear, 1) : 1, left = fmax(net - clear, 0);
    for (size_t i = 0; i < excesses->count; i++)
        excesses->items[i].ns *= excesses->items[i].clear ? shrink : left / unclear;
    drop_empty(excesses);
    if (!excesses->count && left > 0)
        *HP_PUSH(*excesses) =
            (struct hp_excess){.ns = left, .node = HP_NODE_UNSAMPLED, .beside = HP_NONE};
}

/* Adds each entry of the kind that has a lead. Returns the sum. */
static double add_leads(struct hp_excesses *excesses, struct hp_whole_pool pool,
                        enum hp_item_kind kind)
{
    double sum = 0;
    for (size_t i = 0; i < pool.entry_count; i++) {
        double ns = lead_of(&pool.entries[i].amount);
        if (is_of_kind(&pool.entries[i], kind) && ns > 0) {
            *HP_PUSH(*excesses) = excess_of(&pool.entries[i], ns);
            sum += ns;
        }
    }
    return sum;
}

/* Of the excesses from `first` on, of which there is one at least. */
static uint32_t largest_node(const struct hp_excesses *excesses, size_t first)
{
    size_t largest = first;
    for (size_t i = first; i < excesses->count; i++)
        largest = excesses->items[i].ns > excesses->items[largest].ns ? i : largest;
    return excesses->items[largest].node;
}

/* By more than the two sides' counts of samples vary. Only the late side's is kept. */
static bool leads_clearly(const struct hp_amount *sampled)
{
    double late_ns = hp_amount_ns(sampled, HP_LATE), early_ns = hp_amount_ns(sampled, HP_EARLY);
    return lead_of(sampled) * sqrt((double)sampled->samples[HP_LATE]) >
           CLEAR_DEVIATIONS * sqrt(late_ns * (late_ns + early_ns));
}

/* A thread that is idle for longer while the rank's others work for longer is waiting for them.
 * Their functions take the place of that idle time. If they were off the CPU for some of it, the
 * rest goes with their work. `off` is the thread's own time off the CPU. */
static void compare_helpers(struct hp_excesses *excesses, struct hp_whole_pool pool,
                            const uint8_t *roles, struct hp_excess *off)
{
    struct hp_amount helpers = sum_of_kind(pool, HP_ITEM_HELPER);
    size_t own = excesses->count;
    double idle_ns = off->ns;
    for (size_t i = 0; i < own; i++)
        idle_ns += roles[excesses->items[i].node] == HP_ROLE_IDLE ? excesses->items[i].ns : 0;
    double covered = fmin(idle_ns, lead_of(&helpers));
    if (covered <= 0)
        return;
    double leads = add_leads(excesses, pool, HP_ITEM_HELPER), left = 1 - covered / idle_ns;
    if (own < excesses->count && covered >= MIN_PART_OF_OFF_CPU * idle_ns) {
        uint32_t node = largest_node(excesses, own);
        if (hp_role_is_file_io(roles[node]) || leads_clearly(&helpers))
            off->beside = node;
    }
    off->ns *= left;
    for (size_t i = 0; i < excesses->count; i++) {
        struct hp_excess *excess = &excesses->items[i];
        if (i >= own) {
            excess->ns *= covered / leads;
        } else if (roles[excess->node] == HP_ROLE_IDLE) {
            excess->ns *= left;
            excess->beside = off->beside;
        }
    }
}

/* Where cores are shared, or code blocks, more work brings more time off the CPU with it. The first
 * `code_count` excesses are that work, and so are calls on files. */
static void add_off_cpu(struct hp_excesses *excesses, const struct hp_amount *cpu,
                        const uint8_t *roles, struct hp_excess row, size_t code_count)
{
    size_t count = excesses->count;
    double off_ns = row.ns, code_ns = 0, file_ns = 0;
    for (size_t i = 0; i < count; i++) {
        const struct hp_excess *work = &excesses->items[i];
        if (i < code_count)
            code_ns += work->ns;
        else if (hp_role_is_file_io(roles[work->node]))
            file_ns += work->ns;
    }
    double least =
        fmax(MIN_PART_OF_OFF_CPU * off_ns, MIN_PART_OF_CODE * hp_amount_ns(cpu, HP_LATE));
    if (code_ns + file_ns <= 0 || fmax(lead_of(cpu), 0) + file_ns < least) {
        *HP_PUSH(*excesses) = row;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct hp_excess work = excesses->items[i];
        if (i >= code_count && !hp_role_is_file_io(roles[work.node]))
            continue;
        row.ns = off_ns * work.ns / (code_ns + file_ns);
        row.beside = work.node;
        *HP_PUSH(*excesses) = row;
    }
}

void hp_excesses_find(struct hp_excesses *excesses, struct hp_whole_pool pool, const uint8_t *roles)
{
    excesses->count = 0;
    compare_code(excesses, pool);
    size_t code_count = excesses->count;
    add_leads(excesses, pool, HP_ITEM_CALL);
    struct hp_excess off = {
        .ns = fmax(lead_of(&pool.sums->off), 0), .node = HP_NODE_OFF_CPU, .beside = HP_NONE};
    compare_helpers(excesses, pool, roles, &off);
    add_off_cpu(excesses, &pool.sums->cpu, roles, off, code_count);
    drop_empty(excesses);
}
