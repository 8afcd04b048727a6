#include "merge/waits/journal.h"

#include "runtime/base/sort.h"

#include <stdlib.h>

enum {
    PAGE_ENTRIES = 4096,
    MEETINGS_KEPT = 8,
    /* Contacts for each lane, on average, after which the oldest are forgotten. */
    CONTACTS_KEPT = 32,
    MIN_CONTACTS = 4096,
    LOOK_AHEAD = 8, /* waits, between the stages of fetching one from memory */
};

/* A time, and how long some lane had waited by then. */
struct mark {
    int64_t time, waited_ns;
};

struct diarist {
    int64_t waited_ns, last_due, birth;
    size_t next, end; /* its waits in this round */
    /* Its latest collectives that held all members, one for each object, the latest first. */
    unsigned meeting_count;
    uint32_t objects[MEETINGS_KEPT];
    struct mark meetings[MEETINGS_KEPT];
};

/* When two lanes last synchronised, and how long each had waited by then. */
struct contact {
    int64_t time, waited_ns[2];
};

struct contacts {
    HP_ARRAY(struct contact) all; /* the lower lane first */
    struct hp_map index;          /* a pair of lanes to 1 + its place */
};

struct hp_journal {
    const struct hp_old_trace *trace;
    struct hp_spill_file *spool;
    struct diarist *lanes;
    struct contacts contacts, older;
    HP_ARRAY(struct hp_listed_wait) taken;
    HP_ARRAY(uint32_t) due; /* the lanes that have some */
    struct hp_radix queue;
    uint64_t count;
    size_t on_page;
    struct hp_journal_entry page[PAGE_ENTRIES]; /* the last entries */
};

struct hp_journal *hp_journal_create(const struct hp_old_trace *trace, struct hp_spill_file *spool)
{
    struct hp_journal *journal = hp_alloc(1, sizeof *journal);
    journal->trace = trace;
    journal->spool = spool;
    journal->lanes = hp_alloc(trace->plan->lanes.count, sizeof *journal->lanes);
    return journal;
}

static void forget(struct contacts *contacts)
{
    free(contacts->all.items);
    hp_map_deinit(&contacts->index);
    *contacts = (struct contacts){0};
}

void hp_journal_destroy(struct hp_journal *journal)
{
    if (!journal)
        return;
    forget(&journal->contacts);
    forget(&journal->older);
    free(journal->lanes);
    free(journal->taken.items);
    free(journal->due.items);
    hp_radix_deinit(&journal->queue);
    free(journal);
}

void hp_journal_take(void *context, const void *records, size_t size)
{
    struct hp_journal *journal = context;
    const struct hp_listed_wait *waits = records;
    size_t count = size / sizeof *waits, first = HP_APPEND(journal->taken, waits, count).first;
    for (size_t i = 0; i < count;) {
        uint32_t lane = waits[i].wait.lane;
        journal->lanes[lane].next = first + i;
        while (i < count && waits[i].wait.lane == lane)
            i++;
        journal->lanes[lane].end = first + i;
        *HP_PUSH(journal->due) = lane;
    }
}

static void meet(struct diarist *lane, uint32_t object, int64_t time)
{
    unsigned at = 0;
    while (at < lane->meeting_count && lane->objects[at] != object)
        at++;
    if (at == MEETINGS_KEPT)
        at--;
    else if (at == lane->meeting_count)
        lane->meeting_count++;
    for (; at; at--) {
        lane->objects[at] = lane->objects[at - 1];
        lane->meetings[at] = lane->meetings[at - 1];
    }
    lane->objects[0] = object;
    lane->meetings[0] = (struct mark){time, lane->waited_ns};
}

/* Both lanes are members of an object that both have met on. */
static struct contact last_meeting(const struct diarist *ours, const struct diarist *theirs)
{
    for (unsigned i = 0; i < ours->meeting_count; i++)
        for (unsigned j = 0; j < theirs->meeting_count; j++)
            if (ours->objects[i] == theirs->objects[j])
                return (struct contact){
                    ours->meetings[i].time,
                    {ours->meetings[i].waited_ns, theirs->meetings[j].waited_ns}};
    return (struct contact){.time = INT64_MIN};
}

static inline uint64_t pair_of(const struct hp_wait *wait)
{
    return hp_key_of(HP_MIN(wait->lane, wait->cause), HP_MAX(wait->lane, wait->cause));
}

static inline struct contact *find_contact(const struct contacts *contacts, uint64_t pair)
{
    const uint64_t *known = hp_map_find(&contacts->index, pair);
    return known ? &contacts->all.items[*known - 1] : NULL;
}

/* Without a limit, ranks that each wait for all others in turn would have a square of contacts. */
static struct contact *add_contact(struct hp_journal *journal, uint64_t pair)
{
    size_t limit = HP_MAX(CONTACTS_KEPT * journal->trace->plan->lanes.count, MIN_CONTACTS);
    if (journal->contacts.all.count >= limit) {
        forget(&journal->older);
        journal->older = journal->contacts;
        journal->contacts = (struct contacts){0};
    }
    struct contact *contact = HP_PUSH(journal->contacts.all);
    *hp_map_at(&journal->contacts.index, pair) = journal->contacts.all.count;
    return contact;
}

/* When the two lanes last synchronised, with the waiter's waiting first. The wait becomes their
 * latest contact, unless a meeting stands for that. */
static struct contact synchronise(struct hp_journal *journal, const struct hp_listed_wait *listed)
{
    const struct hp_wait *wait = &listed->wait;
    const struct diarist *ours = &journal->lanes[wait->lane],
                         *theirs = &journal->lanes[wait->cause];
    int us = wait->lane > wait->cause;
    uint64_t pair = pair_of(wait);
    struct contact *current = find_contact(&journal->contacts, pair);
    const struct contact *known = current ? current : find_contact(&journal->older, pair);
    struct contact last = last_meeting(ours, theirs);
    if (known && known->time > last.time)
        last = (struct contact){known->time, {known->waited_ns[us], known->waited_ns[!us]}};
    if (listed->met == HP_NONE) {
        current = current ? current : add_contact(journal, pair);
        current->time = wait->due;
        current->waited_ns[us] = ours->waited_ns + wait->ns;
        current->waited_ns[!us] = theirs->waited_ns;
    }
    return last;
}

/* The part of a lane's waiting since `since` that came after `birth`, were it spread evenly. */
static int64_t waited_after(const struct diarist *lane, int64_t ns, int64_t since, int64_t birth)
{
    if (lane->birth >= birth)
        return ns;
    if (lane->last_due <= birth)
        return 0;
    return (int64_t)((double)ns * (double)(lane->last_due - birth) /
                     (double)(lane->last_due - since));
}

/* A few polls amid work do not show that the two ranks were in step, and answer only for the time
 * that they span. */
static bool is_in_passing(const struct hp_wait *wait)
{
    return !wait->binds && wait->ns < (wait->due - wait->begin) / 2;
}

/* Two lanes can be compared only for as long as both have existed. */
static void look_back(struct hp_journal *journal, const struct hp_listed_wait *listed,
                      struct hp_journal_entry *entry)
{
    const struct diarist *ours = &journal->lanes[listed->wait.lane];
    const struct diarist *theirs = &journal->lanes[listed->wait.cause];
    if (is_in_passing(&listed->wait)) {
        entry->since = listed->wait.begin;
        entry->ours_ns = entry->theirs_ns = 0;
        return;
    }
    struct contact last = synchronise(journal, listed);
    entry->since = HP_MAX(last.time, journal->trace->begin);
    entry->ours_ns = ours->waited_ns - last.waited_ns[0];
    entry->theirs_ns = theirs->waited_ns - last.waited_ns[1];
    int64_t birth = HP_MIN(HP_MAX(ours->birth, theirs->birth), listed->wait.begin);
    if (birth <= entry->since)
        return;
    entry->ours_ns = waited_after(ours, entry->ours_ns, entry->since, birth);
    entry->theirs_ns = waited_after(theirs, entry->theirs_ns, entry->since, birth);
    entry->since = birth;
}

static struct hp_journal_entry *add_entry(struct hp_journal *journal, const struct hp_wait *wait)
{
    if (journal->on_page == PAGE_ENTRIES) {
        hp_spill_file_append(journal->spool, journal->page, sizeof journal->page);
        journal->on_page = 0;
    }
    journal->count++;
    journal->page[journal->on_page].wait = *wait;
    return &journal->page[journal->on_page++];
}

static void enter(struct hp_journal *journal, const struct hp_listed_wait *listed)
{
    const struct hp_wait *wait = &listed->wait;
    struct diarist *lane = &journal->lanes[wait->lane];
    if (wait->is_birth) {
        lane->birth = wait->due;
        add_entry(journal, wait);
    } else if (wait->ns) {
        look_back(journal, listed, add_entry(journal, wait));
        lane->waited_ns += wait->ns;
        lane->last_due = wait->due;
    }
    if (listed->met != HP_NONE)
        meet(lane, listed->met, wait->due);
}

static int ascending(const void *left, const void *right)
{
    return HP_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* The last member of a meeting notes it after the others' waits have looked back beyond it. The
 * order in which lanes join the queue breaks other ties, so it must not follow the workers. */
static void line_up(struct hp_journal *journal)
{
    hp_sort(journal->due.items, journal->due.count, sizeof *journal->due.items, ascending);
    for (size_t i = 0; i < journal->due.count; i++) {
        const struct diarist *lane = &journal->lanes[journal->due.items[i]];
        int64_t key = INT64_MIN;
        for (size_t at = lane->next; at < lane->end; at++) {
            const struct hp_wait *wait = &journal->taken.items[at].wait;
            key = HP_MAX(key, 2 * wait->due + (!wait->ns && !wait->is_birth));
            *HP_PUSH(journal->queue.all) = (struct hp_keyed){key, &journal->taken.items[at]};
        }
    }
    hp_radix_sort(&journal->queue);
}

static inline const struct hp_listed_wait *queued(const struct hp_journal *journal, size_t at)
{
    return journal->queue.all.items[HP_MIN(at, journal->queue.all.count - 1)].item;
}

/* Among many lanes, neither a wait, nor its lanes, nor their contact is in the cache. */
static inline void fetch_ahead(const struct hp_journal *journal, size_t at)
{
    const struct hp_listed_wait *furthest = queued(journal, at + 3 * (size_t)LOOK_AHEAD);
    __builtin_prefetch(&furthest->wait);
    __builtin_prefetch(&furthest->met);
    const struct hp_wait *wait = &queued(journal, at + 2 * (size_t)LOOK_AHEAD)->wait;
    const struct hp_map *index = &journal->contacts.index;
    __builtin_prefetch(&journal->lanes[wait->lane]);
    if (!index->count)
        return;
    __builtin_prefetch(&index->slots[hp_map_home(index, pair_of(wait))]);
    wait = &queued(journal, at + LOOK_AHEAD)->wait;
    __builtin_prefetch(find_contact(&journal->contacts, pair_of(wait)));
}

void hp_journal_write(void *context)
{
    struct hp_journal *journal = context;
    line_up(journal);
    for (size_t i = 0; i < journal->queue.all.count; i++) {
        fetch_ahead(journal, i);
        enter(journal, queued(journal, i));
    }
    journal->taken.count = journal->due.count = journal->queue.all.count = 0;
}

uint64_t hp_journal_count(const struct hp_journal *journal)
{
    return journal->count;
}

const struct hp_journal_entry *hp_journal_pop(struct hp_journal *journal)
{
    if (journal->count && !journal->on_page) {
        uint64_t offset = (journal->count - PAGE_ENTRIES) * sizeof *journal->page;
        journal->on_page = PAGE_ENTRIES;
        if (!hp_spill_file_read(journal->spool, offset, journal->page, sizeof journal->page))
            journal->count = 0;
    }
    if (!journal->count)
        return NULL;
    journal->count--;
    return &journal->page[--journal->on_page];
}
