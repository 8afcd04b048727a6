/* Calls, CPU time and time off the CPU are measured for every interval, so their excess is a
 * difference. CPU time is divided among functions by the samples of all the group's intervals. */
#include "merge/causes/excess.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double SIGNIFICANT_DEVIATIONS = 3;

/* Time off the CPU is attributed to the extra code of the same intervals only if that code is at
 * least 2% of the time off the CPU, and 5% of the late side's time in code. The 2% also holds for
 * other threads' work. */
static const double MIN_PART_OF_OFF_CPU = 0.02, MIN_PART_OF_CODE = 0.05;

/* Both are by enum hp_delay_side. */
struct amount {
    double ns[2];
    int64_t samples[2];
};

struct item {
    uint32_t node;
    enum hp_item_kind kind;
    struct amount amount;
};

/* The two sides of a group, item by item. */
struct comparison {
    struct amount cpu, off_cpu; /* `cpu.samples` counts every sample, whatever its function */
    HP_ARRAY(struct item) items;
    const uint8_t *roles;
};

/* ---- Summing the entries -------------------------------------------------------------------- */

static enum hp_delay_side side_of(uint32_t profile)
{
    return profile >= HP_PROFILE_OF_BUSY ? HP_LATE : (enum hp_delay_side)(profile % 2);
}

void hp_sort_profile_entries(struct hp_profile_entry *entries, size_t count)
{
    struct hp_radix order = {0};
    HP_RESIZE(order.all, count);
    for (size_t i = 0; i < count; i++)
        order.all.items[i] = (struct hp_keyed){.key = entries[i].item, .item = &entries[i]};
    hp_radix_sort(&order);
    for (size_t i = 0; i < count; i++) {
        const struct hp_profile_entry *entry = order.all.items[i].item;
        order.all.items[i].key = entry->profile - side_of(entry->profile);
    }
    hp_radix_sort(&order);
    struct hp_profile_entry *sorted = hp_alloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = *(const struct hp_profile_entry *)order.all.items[i].item;
    if (count)
        memcpy(entries, sorted, count * sizeof *sorted);
    free(sorted);
    hp_radix_deinit(&order);
}

static void sum_entries(struct comparison *comparison, const struct hp_profile_entry *entries,
                        size_t count)
{
    struct amount *amount = NULL;
    for (size_t i = 0; i < count; i++) {
        uint32_t item = entries[i].item;
        if (item == HP_ITEM_CPU) {
            amount = &comparison->cpu;
        } else if (item == HP_ITEM_OFF_CPU) {
            amount = &comparison->off_cpu;
        } else if (!amount || item != entries[i - 1].item) {
            struct item *added = HP_PUSH(comparison->items);
            *added = (struct item){.node = item / HP_ITEM_KINDS, .kind = item % HP_ITEM_KINDS};
            amount = &added->amount;
        }
        enum hp_delay_side side = side_of(entries[i].profile);
        amount->ns[side] += entries[i].ns;
        amount->samples[side] += entries[i].samples;
    }
}

/* ---- Comparing the two sides ---------------------------------------------------------------- */

static double excess_ns(const struct amount *amount)
{
    return amount->ns[HP_LATE] - amount->ns[HP_EARLY];
}

static struct hp_excess excess_of(const struct item *item, double ns)
{
    return (struct hp_excess){.ns = ns,
                              .samples = (uint64_t)HP_MAX(item->amount.samples[HP_LATE], 0),
                              .node = item->node,
                              .beside = HP_NONE};
}

static struct amount sum_of_kind(const struct comparison *comparison, enum hp_item_kind kind)
{
    struct amount sum = {0};
    for (size_t i = 0; i < comparison->items.count; i++) {
        const struct item *item = &comparison->items.items[i];
        for (int side = 0; side < 2 && item->kind == kind; side++) {
            sum.ns[side] += item->amount.ns[side];
            sum.samples[side] += item->amount.samples[side];
        }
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

/* A function's CPU time on one side. The samples divide a measured time, so its part varies as a
 * binomial does. A side without samples is taken to run the same code as the late one. */
static double estimate_cpu_ns(const struct amount *cpu, const struct amount *all_samples,
                              const struct amount *own_samples, enum hp_delay_side side,
                              double *variance)
{
    enum hp_delay_side sampled = all_samples->ns[side] > 0 ? side : HP_LATE;
    double part = own_samples->ns[sampled] / all_samples->ns[sampled];
    double count = (double)cpu->samples[sampled];
    double smoothed = (part * count + 1) / (count + 2); /* Laplace's rule */
    *variance += cpu->ns[side] * cpu->ns[side] * smoothed * (1 - smoothed) / (count + 1);
    return part * cpu->ns[side];
}

/* A call path with all below it, or the samples of one path itself. */
struct branch {
    struct amount amount;
    const struct item *item; /* of the latter */
    uint32_t parent;         /* an earlier branch; the first is the root of all */
    bool is_significant;
    double excess_ns, share_ns;      /* its own estimate, and what its parent can give it */
    double significant_ns, other_ns; /* the estimates of its children */
};

struct branches {
    HP_ARRAY(struct branch) all;
    struct hp_map index; /* a node to its place */
    HP_ARRAY(uint32_t) missing;
};

static uint32_t find_branch(struct branches *branches, const struct hp_causes *causes,
                            uint32_t node)
{
    const uint64_t *known = NULL;
    while (node != HP_NONE && !(known = hp_map_find(&branches->index, node))) {
        *HP_PUSH(branches->missing) = node;
        node = causes->run->nodes.items[node].parent;
        node = node == HP_NONE ? HP_NONE : causes->blamed_nodes[node];
    }
    uint32_t place = known ? (uint32_t)*known : 0;
    while (branches->missing.count) {
        *HP_PUSH(branches->all) = (struct branch){.parent = place};
        place = (uint32_t)branches->all.count - 1;
        *hp_map_at(&branches->index, branches->missing.items[--branches->missing.count]) = place;
    }
    return place;
}

static void estimate_branches(struct branches *branches, const struct comparison *comparison)
{
    const struct amount *cpu = &comparison->cpu;
    struct amount all_samples = sum_of_kind(comparison, HP_ITEM_SAMPLE);
    for (size_t i = branches->all.count - 1; i > 0; i--) {
        struct branch *branch = &branches->all.items[i];
        struct branch *parent = &branches->all.items[branch->parent];
        parent->amount.ns[HP_LATE] += branch->amount.ns[HP_LATE];
        parent->amount.ns[HP_EARLY] += branch->amount.ns[HP_EARLY];
        if (branch->amount.ns[HP_LATE] <= 0)
            continue;
        double variance = 0;
        double ns = estimate_cpu_ns(cpu, &all_samples, &branch->amount, HP_LATE, &variance);
        ns -= estimate_cpu_ns(cpu, &all_samples, &branch->amount, HP_EARLY, &variance);
        branch->excess_ns = fmax(ns, 0);
        branch->is_significant =
            ns > SIGNIFICANT_DEVIATIONS * sqrt(variance) || cpu->ns[HP_EARLY] <= 0;
        *(branch->is_significant ? &parent->significant_ns : &parent->other_ns) +=
            branch->excess_ns;
    }
}

/* The measured excess in CPU time is handed down the call tree, and no caller hands on more than it
 * has: work that merely differs from the waiter's makes nobody late. Callees whose excess may be
 * chance get only what the others leave. So the noise of many small functions cancels out in their
 * caller. */
static void compare_code(struct hp_excesses *excesses, const struct comparison *comparison,
                         const struct hp_causes *causes)
{
    double net_ns = excess_ns(&comparison->cpu);
    if (net_ns <= 0)
        return;
    struct branches branches = {0};
    *HP_PUSH(branches.all) = (struct branch){.share_ns = net_ns};
    for (size_t i = 0; i < comparison->items.count; i++) {
        const struct item *item = &comparison->items.items[i];
        if (item->kind != HP_ITEM_SAMPLE)
            continue;
        uint32_t parent =
            comparison->cpu.ns[HP_EARLY] > 0 ? find_branch(&branches, causes, item->node) : 0;
        *HP_PUSH(branches.all) =
            (struct branch){.amount = item->amount, .item = item, .parent = parent};
    }
    estimate_branches(&branches, comparison);
    for (size_t i = 1; i < branches.all.count; i++) {
        struct branch *branch = &branches.all.items[i];
        const struct branch *parent = &branches.all.items[branch->parent];
        if (branch->excess_ns <= 0)
            continue;
        double part = branch->is_significant
                          ? fmin(parent->share_ns / parent->significant_ns, 1)
                          : fmax(parent->share_ns - parent->significant_ns, 0) / parent->other_ns;
        branch->share_ns = part * branch->excess_ns;
        if (branch->item && branch->share_ns > 0)
            *HP_PUSH(*excesses) = excess_of(branch->item, branch->share_ns);
    }
    if (!excesses->count)
        *HP_PUSH(*excesses) =
            (struct hp_excess){.ns = net_ns, .node = HP_NODE_UNSAMPLED, .beside = HP_NONE};
    free(branches.all.items);
    free(branches.missing.items);
    hp_map_deinit(&branches.index);
}

/* Adds each item of the kind that the late side has more of. Returns the sum. */
static double add_differences(struct hp_excesses *excesses, const struct comparison *comparison,
                              enum hp_item_kind kind)
{
    double sum_ns = 0;
    for (size_t i = 0; i < comparison->items.count; i++) {
        const struct item *item = &comparison->items.items[i];
        double ns = excess_ns(&item->amount);
        if (item->kind == kind && ns > 0) {
            *HP_PUSH(*excesses) = excess_of(item, ns);
            sum_ns += ns;
        }
    }
    return sum_ns;
}

/* Of the excesses from `first` on, of which there is one at least. */
static uint32_t largest_node(const struct hp_excesses *excesses, size_t first)
{
    size_t largest = first;
    for (size_t i = first; i < excesses->count; i++)
        largest = excesses->items[i].ns > excesses->items[largest].ns ? i : largest;
    return excesses->items[largest].node;
}

/* Whether the excess is more than sampling noise can explain. The early side's number of samples is
 * not kept, so it is estimated from its time. */
static bool is_significant(const struct amount *sampled)
{
    double late_ns = sampled->ns[HP_LATE], early_ns = sampled->ns[HP_EARLY];
    return excess_ns(sampled) * sqrt((double)sampled->samples[HP_LATE]) >
           SIGNIFICANT_DEVIATIONS * sqrt(late_ns * (late_ns + early_ns));
}

/* A thread that is idle for longer while the rank's others work for longer is waiting for them.
 * Their functions take the place of that idle time. If they were off the CPU for some of it, the
 * rest goes with their work. `off_cpu` is the thread's own time off the CPU. */
static void compare_other_threads(struct hp_excesses *excesses, const struct comparison *comparison,
                                  struct hp_excess *off_cpu)
{
    const uint8_t *roles = comparison->roles;
    struct amount others = sum_of_kind(comparison, HP_ITEM_OTHER_THREAD);
    size_t own = excesses->count;
    double idle_ns = off_cpu->ns;
    for (size_t i = 0; i < own; i++)
        if (roles[excesses->items[i].node] == HP_ROLE_THREAD_WAIT)
            idle_ns += excesses->items[i].ns;
    double explained_ns = fmin(idle_ns, excess_ns(&others));
    if (explained_ns <= 0)
        return;
    double added_ns = add_differences(excesses, comparison, HP_ITEM_OTHER_THREAD);
    if (own < excesses->count && explained_ns >= MIN_PART_OF_OFF_CPU * idle_ns) {
        uint32_t node = largest_node(excesses, own);
        if (hp_role_is_file_io(roles[node]) || is_significant(&others))
            off_cpu->beside = node;
    }
    double unexplained = 1 - explained_ns / idle_ns;
    off_cpu->ns *= unexplained;
    for (size_t i = 0; i < excesses->count; i++) {
        struct hp_excess *excess = &excesses->items[i];
        if (i >= own) {
            excess->ns *= explained_ns / added_ns;
        } else if (roles[excess->node] == HP_ROLE_THREAD_WAIT) {
            excess->ns *= unexplained;
            excess->beside = off_cpu->beside;
        }
    }
}

/* Where cores are shared, or code blocks, more work brings more time off the CPU with it. The first
 * `code_count` excesses are that work, and so are calls on files. */
static void add_off_cpu(struct hp_excesses *excesses, const struct comparison *comparison,
                        struct hp_excess off_cpu, size_t code_count)
{
    const uint8_t *roles = comparison->roles;
    size_t count = excesses->count;
    double off_ns = off_cpu.ns, code_ns = 0, file_ns = 0;
    for (size_t i = 0; i < count; i++) {
        const struct hp_excess *work = &excesses->items[i];
        if (i < code_count)
            code_ns += work->ns;
        else if (hp_role_is_file_io(roles[work->node]))
            file_ns += work->ns;
    }
    double min_ns =
        fmax(MIN_PART_OF_OFF_CPU * off_ns, MIN_PART_OF_CODE * comparison->cpu.ns[HP_LATE]);
    if (code_ns + file_ns <= 0 || fmax(excess_ns(&comparison->cpu), 0) + file_ns < min_ns) {
        *HP_PUSH(*excesses) = off_cpu;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct hp_excess work = excesses->items[i];
        if (i >= code_count && !hp_role_is_file_io(roles[work.node]))
            continue;
        off_cpu.ns = off_ns * work.ns / (code_ns + file_ns);
        off_cpu.beside = work.node;
        *HP_PUSH(*excesses) = off_cpu;
    }
}

void hp_find_excesses(struct hp_excesses *excesses, const struct hp_profile_entry *entries,
                      size_t count, const struct hp_causes *causes)
{
    struct comparison comparison = {.roles = causes->roles};
    sum_entries(&comparison, entries, count);
    excesses->count = 0;
    compare_code(excesses, &comparison, causes);
    size_t code_count = excesses->count;
    add_differences(excesses, &comparison, HP_ITEM_CALL);
    struct hp_excess off_cpu = {
        .ns = fmax(excess_ns(&comparison.off_cpu), 0), .node = HP_NODE_OFF_CPU, .beside = HP_NONE};
    compare_other_threads(excesses, &comparison, &off_cpu);
    add_off_cpu(excesses, &comparison, off_cpu, code_count);
    drop_empty(excesses);
    free(comparison.items.items);
}
