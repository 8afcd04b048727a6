#include "merge/waits/gatherings.h"

#include <stdlib.h>

/* The members of an object, counted when it is first used. */
struct hp_company {
    uint32_t recorded;
    bool known;
    bool partial;         /* there are others */
    int64_t last_ns;      /* after which one of them has no events */
    struct hp_map places; /* for scans: a rank of MPI_COMM_WORLD to its rank in the object */
};

struct member {
    struct hp_point entry;
    uint32_t operation; /* 0 once it has been told its need */
    uint32_t place;
};

struct hp_gathering {
    HP_ARRAY(struct member) members; /* that take part */
    struct hp_need root;
    uint32_t arrived;
    uint8_t pattern;
};

void hp_gatherings_init(struct hp_gatherings *gatherings, struct hp_old_trace *trace,
                        const int64_t *watermark)
{
    *gatherings = (struct hp_gatherings){.trace = trace, .watermark = watermark};
    gatherings->companies = hp_alloc(trace->run->objects.count, sizeof *gatherings->companies);
}

static void count_members(struct hp_company *company, const struct hp_plan *plan, uint32_t object)
{
    struct hp_row_range members = plan->run->objects.items[object].members;
    company->known = true;
    company->last_ns = INT64_MAX;
    for (size_t i = 0; i < members.count; i++) {
        struct hp_member_row row = plan->run->members.items[members.first + i];
        company->partial |= row.first < 0;
        for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
            uint32_t rank = hp_run_find_rank(plan->run, row.first + j * row.stride);
            company->partial |= rank == HP_NONE;
            company->recorded += rank != HP_NONE;
            if (rank != HP_NONE)
                company->last_ns = HP_MIN(company->last_ns, plan->rosters[rank].last_ns);
        }
    }
}

static uint32_t place_in(struct hp_gatherings *gatherings, uint32_t object, int32_t rank)
{
    const struct hp_run *run = gatherings->trace->run;
    struct hp_map *places = &gatherings->companies[object].places;
    struct hp_row_range members = run->objects.items[object].members;
    if (!places->count) {
        for (size_t i = 0; i < members.count; i++) {
            struct hp_member_row row = run->members.items[members.first + i];
            for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
                size_t place = places->count;
                *hp_map_at(places, (uint32_t)(row.first + j * row.stride)) = place;
            }
        }
    }
    const uint64_t *place = hp_map_find(places, (uint32_t)rank);
    return place ? (uint32_t)*place : HP_NONE;
}

static void tell(struct hp_gatherings *gatherings, struct member *member,
                 const struct hp_need *need)
{
    struct hp_old_trace *trace = gatherings->trace;
    if (member->operation)
        hp_tell_need(trace->worker, hp_old_trace_lane_owner(trace, member->entry.lane),
                     member->operation, need);
    member->operation = 0;
}

static void tell_all(struct hp_gatherings *gatherings, struct hp_gathering *gathering,
                     const struct hp_need *need)
{
    for (size_t i = 0; i < gathering->members.count; i++)
        tell(gatherings, &gathering->members.items[i], need);
    gathering->members.count = 0;
}

static void count_unmeasured(struct hp_gatherings *gatherings, const struct member *members,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        gatherings->trace->unmeasured +=
            members[i].operation && members[i].entry.step != HP_NO_STEP;
}

void hp_gatherings_deinit(struct hp_gatherings *gatherings)
{
    for (size_t i = 0; i < gatherings->all.count; i++) {
        struct hp_gathering *gathering = &gatherings->all.items[i];
        count_unmeasured(gatherings, gathering->members.items, gathering->members.count);
        free(gathering->members.items);
    }
    for (size_t i = 0; i < gatherings->trace->run->objects.count; i++)
        hp_map_deinit(&gatherings->companies[i].places);
    free(gatherings->companies);
    free(gatherings->all.items);
    free(gatherings->unused.items);
    free(gatherings->junctions.items);
    hp_map_deinit(&gatherings->index);
}

static void extend(struct hp_need *latest, const struct hp_point *entry)
{
    if (latest->lane != HP_NONE &&
        (entry->time < latest->time || (entry->time == latest->time && entry->lane > latest->lane)))
        return;
    bool partial = latest->partial;
    *latest = hp_need_of(entry, latest->pattern);
    latest->partial = partial;
}

static int by_place(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return HP_COMPARE(hp_key_of(a->place, a->entry.lane), hp_key_of(b->place, b->entry.lane));
}

/* In a scan each member needs those before it. */
static void release_scan(struct hp_gatherings *gatherings, struct hp_gathering *gathering,
                         struct hp_need need)
{
    hp_sort(gathering->members.items, gathering->members.count, sizeof(struct member), by_place);
    for (size_t i = 0; i < gathering->members.count; i++) {
        tell(gatherings, &gathering->members.items[i], &need);
        extend(&need, &gathering->members.items[i].entry);
    }
    gathering->members.count = 0;
}

/* The latest member in the run need not be the latest in the replay. Only those who ask for the
 * junction there may be counted, or it would be kept for ever. */
static void add_junction(struct hp_gatherings *gatherings, const struct hp_gathering *gathering,
                         uint64_t key, struct hp_need *need)
{
    size_t head = gatherings->junctions.count;
    *HP_PUSH(gatherings->junctions) = (struct hp_bound){key, 0, 0, HP_JUNCTION, HP_NONE};
    for (size_t i = 0; i < gathering->members.count; i++) {
        const struct member *member = &gathering->members.items[i];
        if (member->entry.step == HP_NO_STEP)
            continue;
        gatherings->junctions.items[head].ns += member->operation != 0;
        *HP_PUSH(gatherings->junctions) = (struct hp_bound){
            key, member->entry.step, member->entry.work_ns, HP_JUNCTION, member->entry.lane};
    }
    if (!gatherings->junctions.items[head].ns) {
        gatherings->junctions.count = head;
        return;
    }
    need->junction = true;
    need->step = key;
    need->work_ns = 0;
}

static void conclude(struct hp_gatherings *gatherings, struct hp_gathering *gathering,
                     const struct hp_arrival_notice *last)
{
    enum hp_pattern pattern = gathering->pattern;
    struct hp_need need = {.lane = HP_NONE,
                           .pattern = pattern,
                           .partial = gatherings->companies[last->object].partial};
    if (pattern == HP_EARLY_SCAN) {
        release_scan(gatherings, gathering, need);
        return;
    }
    if (pattern == HP_LATE_BROADCAST) { /* whose root was not recorded, if any are left */
        count_unmeasured(gatherings, gathering->members.items, gathering->members.count);
        tell_all(gatherings, gathering, &need);
        return;
    }
    for (size_t i = 0; i < gathering->members.count; i++)
        extend(&need, &gathering->members.items[i].entry);
    bool holds_all = pattern != HP_WAIT_AT_MANAGEMENT && pattern != HP_WAIT_AT_FILE;
    if (holds_all && need.step != HP_NO_STEP && need.time < gatherings->trace->plan->common_end)
        add_junction(gatherings, gathering, last->key, &need);
    tell_all(gatherings, gathering, &need);
}

static void join(struct hp_gatherings *gatherings, struct hp_gathering *gathering,
                 const struct hp_arrival_notice *arrival)
{
    struct member member = {arrival->entry, arrival->operation, 0};
    bool spreads = gathering->pattern == HP_LATE_BROADCAST;
    bool rooted = spreads || gathering->pattern == HP_EARLY_REDUCE;
    bool is_root = arrival->root == arrival->rank;
    /* The rest of the root's group in an inter-communicator has no part in the operation. */
    bool takes_part = !rooted || arrival->root != HP_PEER_NONE;
    if (!takes_part || (rooted && is_root == spreads))
        tell(gatherings, &member, &HP_NO_NEED);
    if (gathering->pattern == HP_EARLY_SCAN)
        member.place = place_in(gatherings, arrival->object, arrival->rank);
    if (takes_part)
        *HP_PUSH(gathering->members) = member;
    if (spreads && is_root)
        gathering->root = hp_need_of(&arrival->entry, HP_LATE_BROADCAST);
    if (gathering->root.lane != HP_NONE)
        tell_all(gatherings, gathering, &gathering->root);
}

static uint32_t open_gathering(struct hp_gatherings *gatherings,
                               const struct hp_arrival_notice *arrival)
{
    uint32_t place = (uint32_t)gatherings->all.count;
    if (gatherings->unused.count)
        place = gatherings->unused.items[--gatherings->unused.count];
    else
        (void)HP_PUSH(gatherings->all);
    struct hp_gathering *gathering = &gatherings->all.items[place];
    gathering->root = HP_NO_NEED;
    gathering->arrived = 0;
    gathering->pattern = arrival->pattern;
    *hp_map_at(&gatherings->index, arrival->key) = place;
    return place;
}

void hp_gatherings_arrive(struct hp_gatherings *gatherings, const struct hp_arrival_notice *arrival)
{
    struct hp_company *company = &gatherings->companies[arrival->object];
    if (!company->known)
        count_members(company, gatherings->trace->plan, arrival->object);
    const uint64_t *known = hp_map_find(&gatherings->index, arrival->key);
    if (!known && company->last_ns < *gatherings->watermark) { /* that member will not come */
        struct member member = {arrival->entry, arrival->operation, 0};
        count_unmeasured(gatherings, &member, 1);
        tell(gatherings, &member, &HP_NO_NEED);
        return;
    }
    uint32_t place = known ? (uint32_t)*known : open_gathering(gatherings, arrival);
    struct hp_gathering *gathering = &gatherings->all.items[place];
    join(gatherings, gathering, arrival);
    if (++gathering->arrived < company->recorded)
        return;
    conclude(gatherings, gathering, arrival);
    hp_map_remove(&gatherings->index, arrival->key);
    *HP_PUSH(gatherings->unused) = place;
}

void hp_gatherings_post_junctions(struct hp_gatherings *gatherings)
{
    hp_worker_post(gatherings->trace->worker, HP_CHAIN_WORKER, gatherings->junctions.items,
                   gatherings->junctions.count * sizeof(struct hp_bound));
    gatherings->junctions.count = 0;
}
