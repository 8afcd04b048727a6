#include "merge/waits/gatherings.h"

#include <stdlib.h>

/* The members of an object. */
struct hp_company {
    uint32_t recorded;
    bool partial;    /* there are others */
    int64_t last_ns; /* after which one of them has no events */
};

struct hp_gathering {
    struct hp_need latest, root;
    uint32_t arrived, first_waiting;
    uint8_t class; /* enum hp_collective */
    bool muted, has_root, blocking;
};

static const uint8_t patterns[] = {
    [HP_COLLECTIVE_BARRIER] = HP_WAIT_AT_BARRIER,
    [HP_COLLECTIVE_ALL_TO_ALL] = HP_WAIT_AT_ALL_TO_ALL,
    [HP_COLLECTIVE_ONE_TO_ALL] = HP_LATE_BROADCAST,
    [HP_COLLECTIVE_ALL_TO_ONE] = HP_EARLY_REDUCE,
    [HP_COLLECTIVE_SCAN] = HP_EARLY_SCAN,
    [HP_COLLECTIVE_MANAGE] = HP_WAIT_AT_MANAGEMENT,
};

void hp_gatherings_init(struct hp_gatherings *gatherings, struct hp_links *links,
                        const int64_t *last_ns)
{
    const struct hp_run *run = links->trace->run;
    *gatherings = (struct hp_gatherings){.links = links};
    gatherings->companies = hp_alloc(run->objects.count, sizeof *gatherings->companies);
    for (size_t o = 0; o < run->objects.count; o++) {
        struct hp_company *company = &gatherings->companies[o];
        struct hp_span members = run->objects.items[o].members;
        company->last_ns = INT64_MAX;
        for (size_t i = 0; i < members.count; i++) {
            struct hp_member_row row = run->members.items[members.first + i];
            company->partial |= row.first < 0;
            for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
                uint32_t rank = hp_run_find_rank(run, row.first + j * row.stride);
                company->partial |= rank == HP_NONE;
                company->recorded += rank != HP_NONE;
                if (rank != HP_NONE)
                    company->last_ns = HP_MIN(company->last_ns, last_ns[rank]);
            }
        }
    }
}

static void give_up(struct hp_links *links, uint32_t operation)
{
    links->trace->unmeasured += links->operations.items[operation].start.step != HP_NO_STEP;
    hp_links_resolve(links, operation, HP_NO_NEED);
}

/* Resolves all who are waiting. A need without a step is one that was not recorded. */
static void release(struct hp_links *links, struct hp_gathering *gathering, struct hp_need need)
{
    for (uint32_t at = gathering->first_waiting, next; at; at = next) {
        next = links->operations.items[at].next;
        if (need.step == HP_NO_STEP)
            give_up(links, at);
        else
            hp_links_resolve(links, at, need);
    }
    gathering->first_waiting = 0;
}

void hp_gatherings_deinit(struct hp_gatherings *gatherings)
{
    for (size_t i = 0; i < gatherings->all.count; i++)
        release(gatherings->links, &gatherings->all.items[i], HP_NO_NEED);
    free(gatherings->companies);
    free(gatherings->all.items);
    free(gatherings->unused.items);
    free(gatherings->order.items);
    hp_map_deinit(&gatherings->index);
}

/* The latest member in the run need not be the latest in the replay. */
static void extend(struct hp_need *latest, struct hp_moment moment)
{
    if (latest->step == HP_NO_STEP || moment.time > latest->time) {
        latest->step = moment.step;
        latest->time = moment.time;
    }
    latest->ideal_ns = HP_MAX(latest->ideal_ns, moment.ideal_ns);
}

static uint32_t place_in(const struct hp_run *run, uint32_t object, int32_t rank)
{
    struct hp_span members = run->objects.items[object].members;
    uint32_t place = 0;
    for (size_t i = 0; i < members.count; i++) {
        struct hp_member_row row = run->members.items[members.first + i];
        int32_t steps = row.stride ? (rank - row.first) / row.stride : 0;
        if (steps >= 0 && steps < row.count && row.first + steps * row.stride == rank)
            return place + (uint32_t)steps;
        place += (uint32_t)row.count;
    }
    return place;
}

static int ascending(const void *left, const void *right)
{
    return HP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* In a scan each member needs those before it. */
static void release_scan(struct hp_gatherings *gatherings, struct hp_gathering *gathering)
{
    struct hp_links *links = gatherings->links;
    gatherings->order.count = 0;
    for (uint32_t at = gathering->first_waiting; at; at = links->operations.items[at].next)
        *HP_PUSH(gatherings->order) = hp_key_of(links->operations.items[at].place, at);
    hp_sort(gatherings->order.items, gatherings->order.count, sizeof(uint64_t), ascending);
    struct hp_need need = {
        .step = HP_NO_STEP, .pattern = HP_EARLY_SCAN, .partial = gathering->latest.partial};
    for (size_t i = 0; i < gatherings->order.count; i++) {
        uint32_t operation = (uint32_t)gatherings->order.items[i];
        struct hp_moment start = links->operations.items[operation].start;
        hp_links_resolve(links, operation, need);
        extend(&need, start);
    }
    gathering->first_waiting = 0;
}

static void release_meeting(struct hp_gatherings *gatherings, struct hp_gathering *gathering,
                            uint32_t object)
{
    struct hp_links *links = gatherings->links;
    for (uint32_t at = gathering->first_waiting; at; at = links->operations.items[at].next)
        hp_links_meet(links,
                      hp_trace_lane(links->trace, links->operations.items[at].start.step)->rank,
                      object, gathering->latest.time);
    gathering->latest.meeting = true;
    release(links, gathering, gathering->latest);
}

static void conclude(struct hp_gatherings *gatherings, struct hp_gathering *gathering,
                     uint32_t object)
{
    if (gathering->muted || gathering->class == HP_COLLECTIVE_ONE_TO_ALL)
        release(gatherings->links, gathering, HP_NO_NEED);
    else if (gathering->class == HP_COLLECTIVE_SCAN)
        release_scan(gatherings, gathering);
    else if (gathering->blocking && gathering->class <= HP_COLLECTIVE_ALL_TO_ALL)
        release_meeting(gatherings, gathering, object);
    else
        release(gatherings->links, gathering, gathering->latest);
}

static void join(struct hp_links *links, struct hp_gathering *gathering,
                 const struct hp_arrival *arrival)
{
    struct hp_operation *operation = &links->operations.items[arrival->operation];
    bool spreads = gathering->class == HP_COLLECTIVE_ONE_TO_ALL;
    bool rooted = spreads || gathering->class == HP_COLLECTIVE_ALL_TO_ONE;
    bool is_root = arrival->signature->peer == arrival->rank;
    /* The rest of the root's group in an inter-communicator has no part in the operation. */
    bool takes_part = !rooted || arrival->signature->peer != HP_PEER_NONE;
    gathering->muted |= operation->start.step == HP_NO_STEP;
    if (takes_part)
        extend(&gathering->latest, operation->start);
    if (spreads && is_root) {
        gathering->root = hp_need_of(operation->start, HP_LATE_BROADCAST);
        gathering->has_root = true;
    }
    if (gathering->class == HP_COLLECTIVE_SCAN)
        operation->place = place_in(links->trace->run, arrival->object, arrival->rank);
    if (!takes_part || (rooted && is_root == spreads)) {
        hp_links_resolve(links, arrival->operation, HP_NO_NEED);
    } else {
        operation->next = gathering->first_waiting;
        gathering->first_waiting = arrival->operation;
    }
    if (gathering->has_root)
        release(links, gathering, gathering->root);
}

static uint32_t open_gathering(struct hp_gatherings *gatherings, const struct hp_arrival *arrival)
{
    uint32_t place = (uint32_t)gatherings->all.count;
    if (gatherings->unused.count)
        place = gatherings->unused.items[--gatherings->unused.count];
    else
        (void)HP_PUSH(gatherings->all);
    uint8_t class = (uint8_t)arrival->signature->tag;
    gatherings->all.items[place] =
        (struct hp_gathering){.latest = {.step = HP_NO_STEP,
                                         .pattern = patterns[class],
                                         .partial = gatherings->companies[arrival->object].partial},
                              .class = class,
                              .blocking = !arrival->signature->request};
    return place;
}

void hp_gatherings_arrive(struct hp_gatherings *gatherings, const struct hp_arrival *arrival)
{
    const struct hp_company *company = &gatherings->companies[arrival->object];
    uint64_t key = hp_hash_mix(hp_hash_mix(0, arrival->object), arrival->ordinal);
    const uint64_t *known = hp_map_find(&gatherings->index, key);
    int32_t class = arrival->signature->tag;
    /* A member's neighbours are not recorded, and one whose events have ended will not come. */
    if (class < 0 || class > HP_COLLECTIVE_MANAGE || class == HP_COLLECTIVE_NEIGHBOUR ||
        (!known && company->last_ns < arrival->now)) {
        give_up(gatherings->links, arrival->operation);
        return;
    }
    uint32_t place = known ? (uint32_t)(*known - 1) : open_gathering(gatherings, arrival);
    if (!known)
        *hp_map_at(&gatherings->index, key) = (uint64_t)place + 1;
    struct hp_gathering *gathering = &gatherings->all.items[place];
    join(gatherings->links, gathering, arrival);
    if (++gathering->arrived < company->recorded)
        return;
    conclude(gatherings, gathering, arrival->object);
    hp_map_remove(&gatherings->index, key);
    *HP_PUSH(gatherings->unused) = place;
}
