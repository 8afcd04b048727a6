/* Sums what each thread did in the intervals that delays.c has charged to it.
 *
 * Intervals overlap, as when many ranks wait for one, yet each thread is read only once. Between
 * two changes of weight lies a segment. Its calls, CPU time and samples are summed, and then added
 * to every interval profile that is open, times that profile's weight:
 *
 *     events      |solve....|MPI_Send|smooth..|MPI_Recv: wait|transfer|solve..
 *     group A, late, weight 2     [-----------------------]
 *     group B, early, weight 1           [-------------------]
 *     segments    |               |      |                |  |
 *
 * The waiting part of a call counts for nothing but the critical path. The same pass sums the waits
 * themselves, and the times that the efficiency needs.
 *
 * Under --region a segment also ends where the rank enters or leaves the region. Only what is
 * inside counts for waits, the critical path and the efficiency. Delay groups get all of their
 * intervals, since a wait inside may have its cause outside. */
#include "merge/causes/concurrent_work.h"
#include "merge/causes/excess.h"
#include "merge/match/call_classifier.h"
#include "merge/trace/indexed_table.h"

#include <stdlib.h>

enum {
    /* A master that waits for each of its workers in turn is the early side of all their groups.
     * Each segment then goes to no more than this many, weighted to make up for the others. */
    MAX_EARLY_GROUPS = 32,
    MAX_SEGMENT_ITEMS = 256,
    COLUMNS = 24,              /* see struct profile */
    MAX_GAP_SAMPLES = 1 << 20, /* that are held until their gap's time off the CPU is known */
};

/* An MPI-only call is no more than time in MPI with a gap before it: no poll, no file access, not
 * MPI_Init or MPI_Finalize. `mpi_only_paths` has the call path of each, and for other events
 * one of these two markers. */
#define NOT_MPI_ONLY UINT32_MAX
#define FURTHER_OPERATION (UINT32_MAX - 1)

struct segment_item {
    double ns;
    uint32_t item;
    uint32_t samples;
    uint32_t column; /* COLUMNS if it has none */
};

/* One rank's part of an interval profile. Nearly all that is added to it is CPU time or one of a
 * few calls, so the first calls that the rank meets get a column. The rest goes to `entries`. */
struct profile {
    double cpu_ns, off_cpu_ns;
    int64_t samples;
    uint32_t number; /* from hp_profile_of_group(), or HP_PROFILE_OF_* */
    double call_ns[COLUMNS];
};

/* A rank's threads are read one batch at a time, so they share one segment. */
struct segment {
    double cpu_ns;
    int64_t off_cpu_ns, samples;
    HP_ARRAY(struct segment_item) items;
    /* Most calls are summed by the rank's own rows of `paths`, which needs no look-up. */
    double *call_ns;
    HP_ARRAY(uint32_t) called_paths;
};

struct rank {
    struct hp_causes *causes;
    const struct hp_rank_trace *trace;
    struct hp_rank_causes *results;
    double ns_per_tick, ticks_per_ns;
    struct segment segment;
    HP_ARRAY(uint32_t) mpi_only_paths; /* by the signatures of the batch at hand */
    HP_ARRAY(struct hp_profile_entry) entries;
    HP_ARRAY(struct profile) profiles; /* the first two are BUSY and CRITICAL_PATH */
    struct hp_map entry_index, wait_index, profile_index; /* all to 1 + a place */
    uint32_t column_items[COLUMNS];
    uint32_t column_count;
    struct hp_awaited_list gpu_waits;
};

enum {
    BUSY,
    CRITICAL_PATH
};

struct open_profile {
    double weight;
    uint32_t profile, place; /* the latter in the rank's `profiles` */
    int32_t intervals;
};

struct gap_sample {
    int64_t ns;
    uint32_t node, weight_ns;
};

struct thread {
    struct rank *rank;
    struct hp_causes *causes;
    struct hp_thread_trace trace;
    struct hp_call_classifier classifier;
    struct hp_time_cursor time;
    uint64_t first_ticks, last_ticks; /* events outside these need not be looked at */
    bool has_batches, has_reached_analysed_interval, has_ended, represents_rank;

    int64_t now_ns;  /* all before it has been summed */
    int64_t stop_ns; /* up to which there is no change of weight, no wait and no end */

    const struct hp_visits *visits; /* of the --region, or NULL */
    int64_t region_edge_ns;         /* up to which `is_in_region` holds */
    bool is_in_region;

    struct hp_shuffle_reader changes;
    const struct hp_weight_change *change; /* the next, or NULL */
    HP_ARRAY(struct open_profile) open[2]; /* by side */
    struct hp_map open_index;              /* a profile to 1 + its place on its side, or 0 */
    int32_t on_critical_path;
    uint64_t thinned_segments; /* that went to only some early groups; it varies the choice */

    struct hp_row_cursor waits;
    int64_t wait_begin_ns, wait_end_ns; /* of the current or next wait; INT64_MAX after the last */
    size_t last_wait_row;               /* 1 + the row of results that the last wait went to */
    int64_t last_wait_until_ns;         /* when that wait's partner came */
    int64_t last_wait_ns;               /* its length, summed over its polls */

    HP_ARRAY(struct gap_sample) gap_samples;
    uint32_t sleep_node; /* the latest call if that is a polling sleep, or HP_NODE_OFF_CPU */
    int64_t last_mpi_ns; /* the length of its latest call, if that is one of MPI */
    int64_t excluded_ns; /* in communication or unrecorded */
    struct hp_thread_times times;
    struct hp_gpu_wait_reader *gpu_waits;
    struct hp_concurrent_work concurrent; /* its own samples are those on the critical path */
    bool waited_on_path;                  /* in its latest wait for threads */
};

/* ---- Segments and profiles ------------------------------------------------------------------ */

static inline void add_to_entry(struct rank *rank, uint32_t profile, uint32_t item, double ns,
                                int64_t samples)
{
    uint64_t key = hp_key_of(profile, item);
    uint64_t *place = hp_map_find(&rank->entry_index, key);
    if (!place) {
        *HP_PUSH(rank->entries) = (struct hp_profile_entry){.profile = profile, .item = item};
        place = hp_map_at(&rank->entry_index, key);
        *place = rank->entries.count;
    }
    rank->entries.items[*place - 1].ns += ns;
    rank->entries.items[*place - 1].samples += samples;
}

/* Returns its place in `profiles`. */
static inline uint32_t find_profile(struct rank *rank, uint32_t number)
{
    const uint64_t *place = hp_map_find(&rank->profile_index, number);
    if (place)
        return (uint32_t)*place - 1;
    HP_PUSH(rank->profiles)->number = number;
    *hp_map_at(&rank->profile_index, number) = rank->profiles.count;
    return (uint32_t)rank->profiles.count - 1;
}

static inline uint32_t find_column(struct rank *rank, uint32_t item)
{
    uint32_t column = 0;
    while (column < rank->column_count && rank->column_items[column] != item)
        column++;
    if (column == rank->column_count && column < COLUMNS)
        rank->column_items[rank->column_count++] = item;
    return column;
}

static void move_profiles_to_entries(struct rank *rank)
{
    for (size_t i = 0; i < rank->profiles.count; i++) {
        const struct profile *profile = &rank->profiles.items[i];
        if (profile->cpu_ns != 0 || profile->samples)
            add_to_entry(rank, profile->number, HP_ITEM_CPU, profile->cpu_ns, profile->samples);
        if (profile->off_cpu_ns != 0)
            add_to_entry(rank, profile->number, HP_ITEM_OFF_CPU, profile->off_cpu_ns, 0);
        for (size_t column = 0; column < rank->column_count; column++)
            if (profile->call_ns[column] != 0)
                add_to_entry(rank, profile->number, rank->column_items[column],
                             profile->call_ns[column], 0);
    }
}

static inline void add_segment_to(struct rank *rank, uint32_t place, double weight,
                                  bool counts_samples)
{
    const struct segment *segment = &rank->segment;
    struct profile *profile = &rank->profiles.items[place];
    weight = HP_MAX(weight, 0); /* rounding may leave a little less */
    profile->cpu_ns += weight * segment->cpu_ns;
    profile->off_cpu_ns += weight * (double)segment->off_cpu_ns;
    profile->samples += segment->samples;
    for (size_t i = 0; i < segment->items.count; i++) {
        const struct segment_item *item = &segment->items.items[i];
        if (item->column < COLUMNS)
            profile->call_ns[item->column] += weight * item->ns;
        else
            add_to_entry(rank, profile->number, item->item, weight * item->ns,
                         counts_samples ? item->samples : 0);
    }
}

/* A sample is evidence only once: for the group that costs the most. */
static void add_to_late_sides(const struct thread *thread)
{
    const struct hp_delay_group *groups = thread->causes->groups.items;
    const struct open_profile *open = thread->open[HP_LATE].items;
    size_t count = thread->open[HP_LATE].count, costliest = 0;
    for (size_t i = 1; i < count; i++)
        if (groups[open[i].profile / 2].cost_ns > groups[open[costliest].profile / 2].cost_ns)
            costliest = i;
    for (size_t i = 0; i < count; i++)
        add_segment_to(thread->rank, open[i].place, open[i].weight, i == costliest);
}

static void add_to_early_sides(struct thread *thread)
{
    const struct open_profile *open = thread->open[HP_EARLY].items;
    size_t count = thread->open[HP_EARLY].count, stride = 1, first = 0;
    if (count > MAX_EARLY_GROUPS) {
        stride = (count + MAX_EARLY_GROUPS - 1) / MAX_EARLY_GROUPS;
        first = hp_hash_mix(0, thread->thinned_segments++) % stride;
    }
    for (size_t i = first; i < count; i += stride)
        add_segment_to(thread->rank, open[i].place, open[i].weight * (double)stride, false);
}

static inline uint32_t item_of(const struct hp_causes *causes, uint32_t node,
                               enum hp_item_kind kind)
{
    return hp_item_of(causes->blamed_nodes[node], kind);
}

static void end_segment(struct thread *thread)
{
    struct rank *rank = thread->rank;
    struct segment *segment = &rank->segment;
    const struct hp_run_path_row *paths = rank->trace->run->paths.items;
    for (size_t i = 0; i < segment->called_paths.count; i++) {
        uint32_t path = segment->called_paths.items[i];
        uint32_t node = paths[rank->trace->row->paths.first + path].node;
        uint32_t item = item_of(thread->causes, node, HP_ITEM_CALL);
        *HP_PUSH(segment->items) = (struct segment_item){
            .ns = segment->call_ns[path], .item = item, .column = find_column(rank, item)};
        segment->call_ns[path] = 0;
    }
    if (!segment->items.count && !segment->cpu_ns && !segment->off_cpu_ns)
        return;
    if (thread->represents_rank && thread->is_in_region)
        add_segment_to(rank, BUSY, 1, false);
    if (thread->on_critical_path > 0 && thread->is_in_region)
        add_segment_to(rank, CRITICAL_PATH, 1, true);
    add_to_late_sides(thread);
    add_to_early_sides(thread);
    segment->items.count = segment->called_paths.count = 0;
    segment->cpu_ns = 0;
    segment->off_cpu_ns = segment->samples = 0;
}

static inline void add_item(struct thread *thread, uint32_t node, enum hp_item_kind kind,
                            int64_t ns)
{
    struct segment *segment = &thread->rank->segment;
    if (segment->items.count >= MAX_SEGMENT_ITEMS)
        end_segment(thread);
    uint32_t item = item_of(thread->causes, node, kind);
    if (!segment->items.count || segment->items.items[segment->items.count - 1].item != item)
        *HP_PUSH(segment->items) = (struct segment_item){
            .item = item,
            .column = kind == HP_ITEM_CALL ? find_column(thread->rank, item) : COLUMNS};
    struct segment_item *last = &segment->items.items[segment->items.count - 1];
    last->ns += (double)ns;
    last->samples += kind != HP_ITEM_CALL;
    segment->samples += kind == HP_ITEM_SAMPLE;
}

static void apply_change(struct thread *thread, const struct hp_weight_change *change)
{
    if (change->profile == HP_PROFILE_OF_CRITICAL_PATH) {
        thread->on_critical_path += change->intervals;
        return;
    }
    __typeof__(*thread->open) *side = &thread->open[change->profile % 2];
    uint64_t *place = hp_map_at(&thread->open_index, change->profile);
    if (!*place) {
        *HP_PUSH(*side) = (struct open_profile){
            .profile = change->profile, .place = find_profile(thread->rank, change->profile)};
        *place = side->count;
    }
    struct open_profile *open = &side->items[*place - 1];
    open->weight += change->weight;
    open->intervals += change->intervals;
    if (open->intervals)
        return;
    if (*place < side->count) {
        *open = side->items[side->count - 1];
        *hp_map_find(&thread->open_index, open->profile) = *place;
    }
    side->count--;
    *place = 0;
}

/* Applies the changes that are due, and returns the time of the next. */
static inline int64_t apply_changes(struct thread *thread)
{
    if (thread->change && thread->change->ns <= thread->now_ns) {
        end_segment(thread);
        for (; thread->change && thread->change->ns <= thread->now_ns;
             thread->change = hp_shuffle_next(&thread->changes))
            apply_change(thread, thread->change);
    }
    if (thread->region_edge_ns <= thread->now_ns) {
        end_segment(thread);
        thread->region_edge_ns =
            hp_visits_next_edge(thread->visits, thread->now_ns, &thread->is_in_region);
    }
    int64_t next_ns =
        HP_MIN(thread->change ? thread->change->ns : INT64_MAX, thread->region_edge_ns);
    /* Ranks are compared only for as long as all have events. */
    if (thread->represents_rank && thread->now_ns >= thread->causes->common_end_ns) {
        end_segment(thread);
        thread->represents_rank = false;
    }
    return thread->represents_rank ? HP_MIN(next_ns, thread->causes->common_end_ns) : next_ns;
}

/* The part of an interval that the sums for the efficiency cover. */
static inline int64_t common_part(const struct thread *thread, int64_t begin_ns, int64_t end_ns)
{
    return hp_visits_overlap(thread->visits, HP_MAX(begin_ns, thread->times.begin_ns),
                             HP_MIN(end_ns, thread->causes->common_end_ns));
}

/* ---- Waits ---------------------------------------------------------------------------------- */

/* The rows of one polling loop are one wait. */
static void count_wait(struct thread *thread, const struct hp_wait_state_row *wait)
{
    struct rank *rank = thread->rank;
    struct hp_rank_causes *results = rank->results;
    int64_t begin_ns = thread->wait_begin_ns, end_ns = thread->wait_end_ns;
    int64_t ns = hp_visits_overlap(thread->visits, begin_ns, end_ns);
    if (!ns)
        return;
    bool is_of_helper = thread->causes->is_helper[thread->trace.index];
    __typeof__(results->wait_sums) *sums =
        is_of_helper ? &results->helper_waits : &results->wait_sums;
    uint64_t *place =
        hp_map_at(&rank->wait_index, hp_key_of(2 * wait->pattern + is_of_helper, wait->node));
    if (!*place) {
        *HP_PUSH(*sums) = (struct hp_wait_sum_row){
            .rank = rank->trace->row->rank, .node = wait->node, .pattern = wait->pattern};
        *place = sums->count;
    }
    int64_t until_ns = wait->end_ns + wait->remaining_ns;
    bool continues = thread->last_wait_row == *place && thread->last_wait_until_ns == until_ns;
    thread->last_wait_ns = (continues ? thread->last_wait_ns : 0) + ns;
    thread->last_wait_row = *place;
    thread->last_wait_until_ns = until_ns;

    struct hp_wait_sum_row *row = &sums->items[*place - 1];
    row->count += !continues;
    row->wait_ns += ns;
    row->uncertain_ns += wait->uncertain ? ns : 0;
    row->longest_ns = HP_MAX(row->longest_ns, thread->last_wait_ns);
    hp_add_to_periods(thread->causes, results->wait_periods, begin_ns, end_ns, ns);
    if (wait->is_sleep)
        thread->times.mpi_ns += common_part(thread, begin_ns, end_ns);
}

/* A thread's waits do not overlap, whatever a damaged file says. */
static void next_wait(struct thread *thread)
{
    int64_t earliest_ns = thread->wait_end_ns;
    for (const struct hp_wait_state_row *wait; (wait = hp_row_next(&thread->waits));) {
        thread->wait_begin_ns = HP_MAX(wait->end_ns - wait->length_ns, earliest_ns);
        thread->wait_end_ns = HP_MIN(wait->end_ns, thread->causes->end_ns);
        if (thread->wait_end_ns > thread->wait_begin_ns) {
            count_wait(thread, wait);
            return;
        }
    }
    thread->wait_begin_ns = thread->wait_end_ns = INT64_MAX;
}

/* ---- Summing the thread's time -------------------------------------------------------------- */

static inline void update_stop(struct thread *thread)
{
    while (thread->wait_end_ns <= thread->now_ns)
        next_wait(thread);
    const struct hp_causes *causes = thread->causes;
    thread->stop_ns = HP_MIN(HP_MIN(causes->end_ns, causes->common_end_ns), thread->wait_begin_ns);
    thread->stop_ns = HP_MIN(thread->stop_ns, thread->region_edge_ns);
    if (thread->change)
        thread->stop_ns = HP_MIN(thread->stop_ns, thread->change->ns);
}

/* The thread is idle from `now_ns` until `to_ns`. */
static void add_other_threads(struct thread *thread, int64_t to_ns)
{
    struct hp_awaited_work work;
    while (hp_concurrent_work_next(&thread->concurrent, thread->now_ns, to_ns, &work))
        add_item(thread, work.node, HP_ITEM_OTHER_THREAD, work.ns);
}

/* A gap between calls. Its time off the CPU is taken to be spread evenly over it. */
struct gap {
    int64_t end_ns, off_cpu_left_ns;
};

/* Adds the time from `now_ns` to `to_ns` to the segments, and advances `now_ns`. */
static inline void sum_gap_until(struct thread *thread, struct gap *gap, int64_t to_ns,
                                 bool is_idle)
{
    struct segment *segment = &thread->rank->segment;
    to_ns = HP_MIN(to_ns, thread->causes->end_ns);
    while (thread->now_ns < to_ns) {
        int64_t until_ns = apply_changes(thread);
        until_ns = HP_MIN(until_ns, to_ns);
        int64_t ns = until_ns - thread->now_ns, off_cpu_ns = 0;
        if (gap->off_cpu_left_ns) {
            double part = (double)ns / (double)(gap->end_ns - thread->now_ns);
            off_cpu_ns = HP_MIN(hp_time_round((double)gap->off_cpu_left_ns * part), ns);
            gap->off_cpu_left_ns -= off_cpu_ns;
        }
        segment->cpu_ns += (double)(ns - off_cpu_ns);
        segment->off_cpu_ns += off_cpu_ns;
        if (is_idle)
            add_other_threads(thread, until_ns);
        thread->now_ns = until_ns;
    }
}

/* Sums the gap from `begin`, in ticks, to `end_ns`, with the samples that it holds. */
static void close_gap(struct thread *thread, uint64_t begin, int64_t end_ns, int64_t off_cpu_ns)
{
    const struct hp_causes *causes = thread->causes;
    struct gap gap = {.end_ns = end_ns};
    bool is_idle = false;
    if (off_cpu_ns && end_ns > thread->now_ns) {
        int64_t begin_ns = HP_MIN(hp_time_at(&thread->time, begin), thread->now_ns);
        double share = HP_MIN((double)off_cpu_ns / (double)(end_ns - begin_ns), 1);
        gap.off_cpu_left_ns = hp_time_round(share * (double)(end_ns - thread->now_ns));
        int64_t clipped_ns = hp_visits_overlap(thread->visits, thread->now_ns,
                                               HP_MIN(end_ns, causes->scan->interval.to_ns));
        thread->times.idle_ns += HP_MIN(hp_time_round(share * (double)clipped_ns),
                                        common_part(thread, thread->now_ns, end_ns));
        is_idle = share > 0.5;
    }
    for (size_t i = 0; i < thread->gap_samples.count; i++) {
        struct gap_sample sample = thread->gap_samples.items[i];
        /* A thread that spins is idle for as long as its samples say so. */
        bool spins = !off_cpu_ns && causes->roles[sample.node] == HP_ROLE_THREAD_WAIT;
        sum_gap_until(thread, &gap, sample.ns, is_idle || spins);
        if (sample.ns <= causes->begin_ns || sample.ns > causes->end_ns)
            continue;
        add_item(thread, sample.node, HP_ITEM_SAMPLE, HP_MAX(sample.weight_ns, 1));
        if (thread->on_critical_path > 0 && thread->is_in_region)
            hp_concurrent_work_add(&thread->concurrent, sample.node, sample.ns,
                                   HP_MAX(sample.weight_ns, 1));
    }
    thread->gap_samples.count = 0;
    sum_gap_until(thread, &gap, end_ns, is_idle);
}

/* Like sum_gap_until, for time in a call. `node` is the call's, or HP_NODE_OFF_CPU for a sleep
 * between polls that is no call. */
static void sum_call_until(struct thread *thread, uint32_t node, int64_t to_ns)
{
    const struct hp_causes *causes = thread->causes;
    to_ns = HP_MIN(to_ns, causes->end_ns);
    while (thread->now_ns < to_ns) {
        int64_t until_ns = apply_changes(thread);
        while (thread->wait_end_ns <= thread->now_ns)
            next_wait(thread);
        bool waits = thread->wait_begin_ns <= thread->now_ns;
        until_ns = HP_MIN(until_ns, waits ? thread->wait_end_ns : thread->wait_begin_ns);
        until_ns = HP_MIN(until_ns, to_ns);
        int64_t ns = until_ns - thread->now_ns;
        bool is_off_cpu = node == HP_NODE_OFF_CPU;
        /* The path stays on a thread through waits that end early, so they are part of it. */
        if (waits && thread->on_critical_path > 0 && thread->is_in_region)
            add_to_entry(thread->rank, HP_PROFILE_OF_CRITICAL_PATH,
                         is_off_cpu ? HP_ITEM_OFF_CPU : item_of(causes, node, HP_ITEM_CALL),
                         (double)ns, 0);
        else if (!waits && is_off_cpu)
            thread->rank->segment.off_cpu_ns += ns;
        else if (!waits)
            add_item(thread, node, HP_ITEM_CALL, ns);
        if (causes->roles[node] == HP_ROLE_THREAD_WAIT)
            add_other_threads(thread, until_ns);
        thread->now_ns = until_ns;
    }
}

/* The parts of the call in which work on a GPU held it up count for that work. */
static void sum_gpu_wait(struct thread *thread, uint32_t node, int64_t begin_ns, int64_t end_ns)
{
    struct hp_awaited_list *found = &thread->rank->gpu_waits;
    if (!thread->gpu_waits)
        thread->gpu_waits = hp_gpu_wait_reader_create(thread->rank->trace, begin_ns);
    hp_find_gpu_waits(thread->gpu_waits, begin_ns, end_ns, found);
    for (size_t i = found->count; i-- > 0;) {
        sum_call_until(thread, node, found->items[i].begin_ns);
        sum_call_until(thread, found->items[i].node, found->items[i].end_ns);
    }
}

static void add_to_path(struct thread *thread, uint32_t node, enum hp_item_kind kind, double ns,
                        int64_t samples)
{
    add_to_entry(thread->rank, HP_PROFILE_OF_CRITICAL_PATH, item_of(thread->causes, node, kind), ns,
                 samples);
}

/* `awaited` alone fills the wait. Unless it woke late, the critical path ran through it before the
 * wait too, so its samples from then, or failing those its first, take the place of the waiter's.
 */
static void move_path_to(struct thread *thread, uint32_t awaited, int64_t wait_begin_ns,
                         bool woke_late)
{
    const struct hp_awaited_list *own = &thread->concurrent.own,
                                 *others = &thread->concurrent.others;
    double own_ns = 0, early_ns = 0;
    for (size_t i = 0; i < own->count && !woke_late; i++) {
        own_ns += (double)own->items[i].ns;
        add_to_path(thread, own->items[i].node, HP_ITEM_SAMPLE, -(double)own->items[i].ns, -1);
    }
    size_t early = 0;
    for (size_t i = 0; i < others->count; i++) {
        struct hp_awaited_work work = others->items[i];
        bool is_early = work.end_ns <= wait_begin_ns;
        if (work.thread != awaited && !work.is_wake && !is_early) {
            int64_t ns = work.ns - HP_MAX(wait_begin_ns - work.begin_ns, 0);
            add_to_path(thread, work.node, HP_ITEM_OTHER_THREAD, -(double)ns, -1);
        } else if (work.thread == awaited && hp_work_is_sample(&work) && (is_early || !early)) {
            early_ns += (double)work.ns;
            others->items[early++] = work;
        }
    }
    for (size_t i = 0; i < early && own_ns > 0; i++)
        add_to_path(thread, others->items[i].node, HP_ITEM_SAMPLE,
                    (double)others->items[i].ns * own_ns / early_ns,
                    others->items[i].end_ns <= wait_begin_ns);
}

static void take_thread_wait(void *context, const struct hp_concurrent_work *work)
{
    struct thread *thread = context;
    bool woke_late;
    uint32_t awaited =
        thread->waited_on_path ? hp_concurrent_work_critical_thread(work, &woke_late) : HP_NONE;
    if (awaited != HP_NONE)
        move_path_to(thread, awaited, work->wait.begin_ns, woke_late);
}

static void sum_thread_wait(struct thread *thread, uint32_t node, int64_t end_ns)
{
    struct hp_thread_wait wait = {
        .begin_ns = thread->now_ns, .end_ns = HP_MIN(end_ns, thread->causes->end_ns), .node = node};
    if (wait.end_ns <= wait.begin_ns)
        return;
    hp_concurrent_work_add_wait(&thread->concurrent, wait);
    sum_call_until(thread, node, end_ns);
    thread->waited_on_path = thread->on_critical_path > 0 && thread->is_in_region;
}

/* ---- Events --------------------------------------------------------------------------------- */

/* For the replay: the thread's time in communication or unrecorded before the analysed interval. It
 * is known at the first event that reaches into that, which ends at `end_ns`. */
static void note_start(struct thread *thread, int64_t excluded_since_ns, int64_t end_ns)
{
    if (thread->has_reached_analysed_interval || end_ns <= thread->times.begin_ns)
        return;
    thread->has_reached_analysed_interval = true;
    double until_end_ns = (double)thread->classifier.state.excluded * thread->rank->ns_per_tick;
    thread->times.excluded_before_ns =
        hp_time_round(until_end_ns) - (end_ns - HP_MAX(excluded_since_ns, thread->times.begin_ns));
}

static void add_to_thread_times(struct thread *thread, enum hp_role role, int64_t begin_ns,
                                int64_t end_ns)
{
    int64_t ns = role == HP_ROLE_FINALIZE ? 0 : common_part(thread, begin_ns, end_ns);
    thread->last_mpi_ns = hp_role_is_mpi(role) ? ns : 0;
    thread->times.mpi_ns += thread->last_mpi_ns;
    thread->times.idle_ns += role == HP_ROLE_THREAD_WAIT ? ns : 0;
    thread->excluded_ns += hp_role_is_communication(role) ? ns : 0;
}

static void take_call(struct thread *thread, const struct hp_batch *batch, size_t event,
                      enum hp_role role)
{
    struct hp_call_classifier *classifier = &thread->classifier;
    int64_t off_cpu_ns = (int64_t)classifier->state.off_cpu_ns;
    struct hp_classified_call call = hp_classify_any_call(classifier, batch, event, role);
    thread->has_ended = role == HP_ROLE_FINALIZE;
    if (batch->ends[event] < thread->first_ticks)
        return;

    uint64_t begin = call.gap == HP_GAP_JOINS_CALL ? call.gap_begin : batch->begins[event];
    int64_t begin_ns = hp_time_at(&thread->time, begin);
    int64_t end_ns = hp_time_at(&thread->time, batch->ends[event]);
    note_start(thread, hp_role_is_communication(role) ? begin_ns : end_ns, end_ns);
    if (call.gap == HP_GAP_IS_WORK)
        close_gap(thread, call.gap_begin, begin_ns, off_cpu_ns);
    thread->gap_samples.count = 0;
    if (call.gap == HP_GAP_IS_POLLING_SLEEP)
        sum_call_until(thread, thread->sleep_node, begin_ns);
    thread->sleep_node = call.class == HP_CLASS_POLLING_SLEEP ? call.node : HP_NODE_OFF_CPU;
    if (role == HP_ROLE_GPU_WAIT)
        sum_gpu_wait(thread, call.node, begin_ns, end_ns);
    if (role == HP_ROLE_THREAD_WAIT)
        sum_thread_wait(thread, call.node, end_ns);
    else
        sum_call_until(thread, call.node, end_ns);
    add_to_thread_times(thread, role, begin_ns, end_ns);
    thread->has_ended |= thread->now_ns >= thread->causes->end_ns;
    update_stop(thread);
}

/* Closes the open gap at the latest event. Returns that time. */
static int64_t close_gap_at_last_event(struct thread *thread)
{
    const struct hp_call_classifier *classifier = &thread->classifier;
    int64_t end_ns = hp_time_at(&thread->time, classifier->last_event);
    close_gap(thread, classifier->state.gap_begin, end_ns, (int64_t)classifier->state.off_cpu_ns);
    return end_ns;
}

static void take_unrecorded(struct thread *thread, uint64_t ticks)
{
    struct hp_call_classifier *classifier = &thread->classifier;
    if (classifier->state.gap_begin == classifier->last_event)
        thread->times.overhang_ns += thread->last_mpi_ns;
    thread->last_mpi_ns = 0;
    int64_t begin_ns = close_gap_at_last_event(thread), end_ns = hp_time_at(&thread->time, ticks);
    hp_classify_unrecorded(classifier, ticks);
    note_start(thread, begin_ns, end_ns);
    thread->times.unrecorded_ns += common_part(thread, begin_ns, end_ns);
    thread->excluded_ns += common_part(thread, begin_ns, end_ns);
    thread->now_ns = HP_MAX(thread->now_ns, HP_MIN(end_ns, thread->causes->end_ns));
    update_stop(thread);
}

static void take_instant(struct thread *thread, const struct hp_batch *batch, size_t event)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    if (resolved->kind == HP_EVENT_RESUME || resolved->kind == HP_EVENT_PAUSED) {
        take_unrecorded(thread, batch->begins[event]);
        return;
    }
    hp_classify_instant(&thread->classifier, batch, event);
    if (resolved->kind != HP_EVENT_SAMPLE || batch->begins[event] < thread->first_ticks)
        return;
    *HP_PUSH(thread->gap_samples) =
        (struct gap_sample){.ns = hp_time_at(&thread->time, batch->begins[event]),
                            .node = resolved->node,
                            .weight_ns = batch->events[event].length};
    if (thread->gap_samples.count == MAX_GAP_SAMPLES) {
        close_gap_at_last_event(thread);
        thread->classifier.state.off_cpu_ns = 0;
    }
}

static void find_mpi_only_paths(struct rank *rank, const struct hp_batch *batch)
{
    HP_RESIZE(rank->mpi_only_paths, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++) {
        const struct hp_resolved_signature *resolved = &batch->resolved[i];
        uint32_t path = resolved->kind == HP_EVENT_MORE ? FURTHER_OPERATION : NOT_MPI_ONLY;
        if (resolved->kind == HP_EVENT_CALL && resolved->op != HP_OP_POLL &&
            rank->causes->roles[resolved->node] == HP_ROLE_MPI)
            path = batch->signatures[i].path;
        rank->mpi_only_paths.items[i] = path;
    }
}

/* Finds the last of the MPI-only calls from `first` on that end by the thread's `stop_ns`, and its
 * end. False if there is none. Converting each call's times would take longer than all else here,
 * so the stop is guessed in ticks, and only the last call is checked. */
static inline bool find_last_mpi_only_call(struct thread *thread, const struct hp_batch *batch,
                                           size_t first, int64_t first_ns, size_t *last,
                                           int64_t *end_ns)
{
    const uint32_t *paths = thread->rank->mpi_only_paths.items;
    double ticks = (double)(thread->stop_ns - first_ns) * thread->rank->ticks_per_ns;
    uint64_t stop = batch->begins[first] + (uint64_t)hp_time_round(ticks);
    stop = HP_MIN(stop, thread->last_ticks);
    size_t end = first;
    while (end < batch->count && batch->ends[end] <= stop &&
           paths[batch->events[end].signature] != NOT_MPI_ONLY)
        end++;
    for (*last = end; (*last)-- > first;)
        if (paths[batch->events[*last].signature] != FURTHER_OPERATION &&
            (*end_ns = hp_time_at(&thread->time, batch->ends[*last])) <= thread->stop_ns)
            return true;
    return false;
}

/* Takes the MPI-only calls from `first` on, as nearly all are. Returns the first event after them.
 */
static inline size_t take_mpi_only_calls(struct thread *thread, const struct hp_batch *batch,
                                         size_t first)
{
    struct hp_call_classifier *classifier = &thread->classifier;
    const uint32_t *paths = thread->rank->mpi_only_paths.items;
    if (paths[batch->events[first].signature] >= FURTHER_OPERATION ||
        !thread->has_reached_analysed_interval || !hp_call_is_plain(classifier, HP_OP_NONE) ||
        classifier->state.off_cpu_ns || thread->gap_samples.count)
        return first;
    int64_t begin_ns = hp_time_at(&thread->time, batch->begins[first]), end_ns;
    size_t last;
    if (begin_ns < thread->now_ns || begin_ns > thread->stop_ns ||
        !find_last_mpi_only_call(thread, batch, first, begin_ns, &last, &end_ns) ||
        end_ns < begin_ns)
        return first;

    struct segment *segment = &thread->rank->segment;
    uint64_t ticks = batch->ends[last] - batch->begins[first], call_ticks = 0;
    double scale = ticks ? (double)(end_ns - begin_ns) / (double)ticks : 0;
    for (size_t event = first; event <= last; event++) {
        uint32_t path = paths[batch->events[event].signature];
        int64_t length = (int64_t)(batch->ends[event] - batch->begins[event]);
        if (!length)
            continue;
        if (segment->call_ns[path] == 0)
            *HP_PUSH(segment->called_paths) = path;
        segment->call_ns[path] += (double)length * scale;
        call_ticks += (uint64_t)length;
    }
    double calls_ns = (double)call_ticks * scale;
    segment->cpu_ns += (double)(end_ns - thread->now_ns) - calls_ns;
    /* The classifier's `excluded` is read only in note_start(), so it need not be kept up. */
    hp_classify_plain_call(classifier, HP_ROLE_OTHER, batch->begins[last], batch->ends[last]);
    thread->now_ns = end_ns;
    if (!thread->is_in_region)
        return last + 1;
    thread->times.mpi_ns += hp_time_round(calls_ns);
    thread->excluded_ns += hp_time_round(calls_ns);
    thread->last_mpi_ns = hp_time_round((double)(batch->ends[last] - batch->begins[last]) * scale);
    return last + 1;
}

void hp_intervals_take_batch(void *state, const struct hp_batch *batch)
{
    struct thread *thread = state;
    if (!thread->has_batches && batch->number != thread->trace.blocks[0])
        hp_call_classifier_init(&thread->classifier, thread->rank->trace, batch->block->begin,
                                &thread->causes->run->classifier_states.items[batch->number]);
    thread->has_batches = true;
    thread->has_ended |= batch->damaged || batch->block->begin < thread->classifier.last_event;
    find_mpi_only_paths(thread->rank, batch);
    for (size_t event = 0; event < batch->count && !thread->has_ended; event++) {
        if (hp_batch_resolved(batch, event)->kind == HP_EVENT_MORE)
            continue;
        event = take_mpi_only_calls(thread, batch, event);
        if (event == batch->count)
            break;
        const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
        if (batch->begins[event] > thread->last_ticks)
            thread->has_ended = true;
        else if (resolved->kind == HP_EVENT_CALL)
            take_call(thread, batch, event, thread->causes->roles[resolved->node]);
        else if (resolved->kind != HP_EVENT_MORE)
            take_instant(thread, batch, event);
    }
    end_segment(thread);
}

/* ---- Threads and ranks ---------------------------------------------------------------------- */

void *hp_intervals_begin_thread(void *state, const struct hp_thread_trace *trace)
{
    struct rank *rank = state;
    struct hp_causes *causes = rank->causes;
    const struct hp_run *run = causes->run;
    const struct hp_thread_extent_row *extent = &run->thread_extents.items[trace->index];
    bool represents_rank = causes->representatives[rank->trace->index] == trace->index;
    if (!represents_rank && !extent->has_operations)
        return NULL;
    struct thread *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread){.rank = rank,
                              .causes = causes,
                              .trace = *trace,
                              .time = hp_time_cursor_of(run, rank->trace->row),
                              .first_ticks = causes->scan->ranks[rank->trace->index].filter.from,
                              .last_ticks = run->coverage.items[rank->trace->index].last_valid,
                              .represents_rank = represents_rank,
                              .visits = causes->scan->ranks[rank->trace->index].visits,
                              .is_in_region = true,
                              .wait_end_ns = causes->begin_ns,
                              .times.thread = trace->index};
    thread->times.begin_ns = hp_causes_clip(causes, hp_time_at(&thread->time, extent->begin));
    thread->times.end_ns = hp_causes_clip(causes, hp_time_at(&thread->time, extent->end));
    thread->now_ns = thread->times.begin_ns;
    thread->concurrent = (struct hp_concurrent_work){.rank = rank->trace,
                                                     .roles = causes->roles,
                                                     .waiter = trace->number,
                                                     .take_wait = take_thread_wait,
                                                     .context = thread,
                                                     .from_ns = thread->now_ns};
    thread->region_edge_ns =
        thread->visits ? hp_visits_next_edge(thread->visits, thread->now_ns, &thread->is_in_region)
                       : INT64_MAX;
    hp_call_classifier_init(&thread->classifier, rank->trace, trace->begin, NULL);

    uint64_t bucket = hp_bucket(rank->trace->index, trace->index);
    hp_shuffle_reader_init(&thread->changes, &causes->weight_changes,
                           hp_shuffle_find(&causes->weight_changes, bucket, bucket), HP_BACKWARD);
    thread->change = hp_shuffle_next(&thread->changes);
    hp_row_cursor_init(&thread->waits, rank->trace->reader, HP_WAIT_STATES, trace->index,
                       (struct hp_interval){.from_ns = causes->begin_ns, .to_ns = causes->end_ns},
                       NULL);
    update_stop(thread);
    return thread;
}

/* All time outside the region counts as unrecorded, from the beginning of the analysed interval to
 * its end. So the elapsed time becomes the longest that one rank spent inside. */
static void complete_times_in_region(struct thread *thread)
{
    const struct hp_causes *causes = thread->causes;
    struct hp_thread_times *times = &thread->times;
    int64_t inside_ns = common_part(thread, times->begin_ns, times->end_ns);
    times->kept_ns = inside_ns - thread->excluded_ns;
    times->begin_ns = causes->begin_ns;
    times->end_ns = hp_causes_clip(causes, causes->common_end_ns);
    times->unrecorded_ns += times->end_ns - times->begin_ns - inside_ns;
    times->overhang_ns = 0;
}

/* The time before a main thread starts is unrecorded. For any other it counts as work. */
static void complete_times(struct thread *thread)
{
    const struct hp_causes *causes = thread->causes;
    struct hp_thread_times *times = &thread->times;
    int64_t before_ns = hp_overlap(causes->begin_ns, times->begin_ns, 0, causes->common_end_ns);
    times->kept_ns = common_part(thread, times->begin_ns, times->end_ns) - thread->excluded_ns;
    if (hp_is_main_thread(causes, thread->trace.index))
        times->unrecorded_ns += before_ns;
    else
        times->kept_ns += before_ns;
}

void hp_intervals_end_thread(void *state)
{
    struct thread *thread = state;
    int64_t end_ns = close_gap_at_last_event(thread);
    end_ns = HP_MAX(end_ns, thread->times.begin_ns + 1);
    note_start(thread, end_ns, end_ns);
    hp_concurrent_work_restart(&thread->concurrent, end_ns);
    end_segment(thread);
    while (thread->wait_end_ns != INT64_MAX)
        next_wait(thread);
    if (thread->visits)
        complete_times_in_region(thread);
    else
        complete_times(thread);
    *HP_PUSH(thread->rank->results->threads) = thread->times;
    thread->rank->results->is_damaged |= thread->waits.damaged_chunks > 0;

    hp_shuffle_reader_deinit(&thread->changes);
    hp_row_cursor_deinit(&thread->waits);
    hp_gpu_wait_reader_destroy(thread->gpu_waits);
    hp_concurrent_work_deinit(&thread->concurrent);
    hp_map_deinit(&thread->open_index);
    free(thread->open[HP_LATE].items);
    free(thread->open[HP_EARLY].items);
    free(thread->gap_samples.items);
    free(thread);
}

void *hp_intervals_begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct hp_causes *causes = state;
    struct rank *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank){.causes = causes,
                          .trace = trace,
                          .results = &causes->ranks[trace->index],
                          .ns_per_tick = hp_run_ns_per_tick(trace->run, trace->row),
                          .segment.call_ns = hp_alloc(trace->row->paths.count, sizeof(double))};
    find_profile(rank, HP_PROFILE_OF_BUSY);
    find_profile(rank, HP_PROFILE_OF_CRITICAL_PATH);
    rank->ticks_per_ns = 1 / rank->ns_per_tick;
    return rank;
}

/* Takes the entries of `profile` off the end of the sorted ones, and makes them the rank's times on
 * the critical path or in all. `rows` leads from a node to 1 + its row. */
static void add_critical_rows(struct rank *rank, uint32_t profile, struct hp_map *rows)
{
    size_t end = rank->entries.count;
    while (rank->entries.count && rank->entries.items[rank->entries.count - 1].profile == profile)
        rank->entries.count--;
    if (rank->entries.count == end)
        return;
    struct hp_excesses times = {0};
    hp_find_excesses(&times, rank->entries.items + rank->entries.count, end - rank->entries.count,
                     rank->causes);
    double sum_ns = 0;
    for (const struct hp_excess *time = times.items; time < times.items + times.count; time++) {
        uint64_t *place = hp_map_at(rows, time->node);
        if (!*place) {
            *HP_PUSH(rank->results->critical) =
                (struct hp_critical_row){.rank = rank->trace->row->rank, .node = time->node};
            *place = rank->results->critical.count;
        }
        struct hp_critical_row *row = &rank->results->critical.items[*place - 1];
        /* Rounding the running sum keeps the total exact. */
        int64_t ns = hp_time_round(sum_ns + time->ns) - hp_time_round(sum_ns);
        sum_ns += time->ns;
        if (profile == HP_PROFILE_OF_CRITICAL_PATH) {
            row->path_ns += ns;
            row->samples += time->samples;
        } else {
            row->busy_ns += ns;
        }
    }
    free(times.items);
}

void hp_intervals_end_rank(void *state)
{
    struct rank *rank = state;
    struct hp_map rows = {0};
    move_profiles_to_entries(rank);
    hp_sort_profile_entries(rank->entries.items, rank->entries.count);
    add_critical_rows(rank, HP_PROFILE_OF_CRITICAL_PATH, &rows);
    add_critical_rows(rank, HP_PROFILE_OF_BUSY, &rows);
    HP_APPEND(rank->results->entries, rank->entries.items, rank->entries.count);
    hp_map_deinit(&rows);
    hp_map_deinit(&rank->entry_index);
    hp_map_deinit(&rank->wait_index);
    hp_map_deinit(&rank->profile_index);
    free(rank->profiles.items);
    free(rank->entries.items);
    free(rank->segment.items.items);
    free(rank->segment.call_ns);
    free(rank->mpi_only_paths.items);
    free(rank->segment.called_paths.items);
    free(rank->gpu_waits.items);
    free(rank);
}
