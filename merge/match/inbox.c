#include "merge/match/inbox.h"

#include <stdlib.h>

/* Sends, receives and channels are pooled, and referred to by number. Number 0 stands for none. */
struct send {
    struct hp_send send;
    uint32_t next;
};

enum state {
    OPEN,
    COMPLETE,
    MUTED,
    FREED,
    UNFINISHED
};

/* Receives count as posted in the order of this pair. */
struct order {
    uint64_t begin, serial;
};

struct receive {
    struct order order;
    uint64_t posted_by; /* the end of the posting call */
    int64_t end_ns;
    uint32_t previous, next, channel, thread;
    enum state state;
};

/* A wildcard pattern is a channel too: it never has sends, and all its receives are open. */
struct channel {
    struct hp_envelope envelope;
    struct hp_source source;
    uint32_t first_send, last_send, first_receive, last_receive;
    bool used, held;
};

enum {
    RECENT_BITS = 4,
    CACHE_LINE = 64,
    MAX_PREFETCHED_BYTES = 32 * 1024 /* of one pool */
};

struct hp_inbox {
    struct hp_inbox_owner owner;
    HP_ARRAY(struct send) sends;
    HP_ARRAY(struct receive) receives;
    HP_ARRAY(struct channel) channels;
    uint32_t free_send, free_receive;
    HP_ARRAY(uint32_t) free_channels;
    HP_ARRAY(uint32_t) held; /* channels that wait for a wildcard */
    struct hp_map index;     /* key_of() to a channel */
    struct hp_map freed;     /* key_of() a wildcard to how many such receives were freed */
    uint32_t recent[1 << RECENT_BITS]; /* channels last used, which spare most look-ups */
    size_t sweep_at, open_wildcards;
    uint64_t serial;
    int64_t posted_at, sent_at; /* the watermark at the latest receive, and at the latest send */
    bool closed;
};

enum {
    FIRST_SWEEP = 64
};

struct hp_inbox *hp_inbox_create(struct hp_inbox_owner owner)
{
    struct hp_inbox *inbox = hp_alloc(1, sizeof *inbox);
    *inbox = (struct hp_inbox){.owner = owner, .sweep_at = FIRST_SWEEP};
    *HP_PUSH(inbox->sends) = (struct send){0};
    *HP_PUSH(inbox->receives) = (struct receive){0};
    *HP_PUSH(inbox->channels) = (struct channel){0};
    return inbox;
}

static inline uint64_t key_of(struct hp_envelope envelope)
{
    uint64_t place = hp_key_of(envelope.object, (uint32_t)envelope.source);
    return hp_hash_mix(place, hp_key_of(envelope.flags, (uint32_t)envelope.tag));
}

/* By reading, since the processor drops most of a long run of hints. */
static inline void prefetch(const void *items, size_t size)
{
    for (size_t at = 0; at < HP_MIN(size, MAX_PREFETCHED_BYTES); at += CACHE_LINE)
        (void)((const volatile char *)items)[at];
}

/* Among thousands of ranks an inbox has left the cache by its next round. Its lists would then be
 * fetched one link at a time. */
static inline void warm_up(const struct hp_inbox *inbox, int64_t *last_round)
{
    if (*last_round == *inbox->owner.watermark)
        return;
    *last_round = *inbox->owner.watermark;
    prefetch(inbox->channels.items, inbox->channels.count * sizeof(struct channel));
    prefetch(inbox->receives.items, inbox->receives.count * sizeof(struct receive));
    prefetch(inbox->sends.items, inbox->sends.count * sizeof(struct send));
}

static bool is_wildcard(struct hp_envelope envelope)
{
    return envelope.source == HP_PEER_ANY || envelope.tag == HP_TAG_ANY;
}

/* One of the three wildcards that cover a channel. */
static struct hp_envelope wildcard_over(struct hp_envelope envelope, int which)
{
    envelope.source = which == 0 ? envelope.source : HP_PEER_ANY;
    envelope.tag = which == 1 ? envelope.tag : HP_TAG_ANY;
    return envelope;
}

static bool is_earlier(struct order a, struct order b)
{
    return a.begin < b.begin || (a.begin == b.begin && a.serial < b.serial);
}

/* Empty channels stay for a while, since most are used again; but a tag may never recur. */
static void sweep(struct hp_inbox *inbox)
{
    for (uint32_t i = 1; i < inbox->channels.count; i++) {
        struct channel *channel = &inbox->channels.items[i];
        if (!channel->used || channel->held || channel->first_send || channel->first_receive)
            continue;
        hp_map_remove(&inbox->index, key_of(channel->envelope));
        channel->used = false;
        *HP_PUSH(inbox->free_channels) = i;
    }
    inbox->sweep_at = HP_MAX(2 * inbox->index.count + FIRST_SWEEP, inbox->channels.count - 1);
}

static uint32_t look_up_channel(struct hp_inbox *inbox, struct hp_envelope envelope)
{
    uint64_t key = key_of(envelope);
    const uint64_t *known = hp_map_find(&inbox->index, key);
    if (known)
        return (uint32_t)*known;
    if (inbox->index.count >= inbox->sweep_at)
        sweep(inbox);
    struct channel channel = {.envelope = envelope, .used = true};
    if (!is_wildcard(envelope))
        channel.source = inbox->owner.describe(inbox->owner.context, envelope.source);
    uint32_t number = (uint32_t)inbox->channels.count;
    if (inbox->free_channels.count)
        number = inbox->free_channels.items[--inbox->free_channels.count];
    else
        (void)HP_PUSH(inbox->channels);
    inbox->channels.items[number] = channel;
    *hp_map_at(&inbox->index, key) = number;
    return number;
}

static inline uint32_t channel_of(struct hp_inbox *inbox, struct hp_envelope envelope)
{
    uint32_t hash = (uint32_t)envelope.source * 0x9e3779b1u + (uint32_t)envelope.tag * 0x85ebca6bu;
    uint32_t *recent = &inbox->recent[hash >> (32 - RECENT_BITS)];
    const struct channel *channel = &inbox->channels.items[*recent];
    if (!channel->used || channel->envelope.source != envelope.source ||
        channel->envelope.tag != envelope.tag || channel->envelope.object != envelope.object ||
        channel->envelope.flags != envelope.flags)
        *recent = look_up_channel(inbox, envelope);
    return *recent;
}

/* Puts a receive into a channel after `previous`, or at its head. */
static inline void link_receive(struct hp_inbox *inbox, uint32_t channel_number, uint32_t number,
                                uint32_t previous)
{
    struct channel *channel = &inbox->channels.items[channel_number];
    struct receive *all = inbox->receives.items;
    uint32_t *from = previous ? &all[previous].next : &channel->first_receive, next = *from;
    all[number].channel = channel_number;
    all[number].previous = previous;
    all[number].next = next;
    *from = number;
    *(next ? &all[next].previous : &channel->last_receive) = number;
}

static inline void insert_receive(struct hp_inbox *inbox, uint32_t channel_number, uint32_t number)
{
    const struct channel *channel = &inbox->channels.items[channel_number];
    const struct receive *all = inbox->receives.items;
    uint32_t previous = channel->last_receive;
    if (previous && is_earlier(all[number].order, all[channel->first_receive].order))
        previous = 0;
    while (previous && is_earlier(all[number].order, all[previous].order))
        previous = all[previous].previous;
    link_receive(inbox, channel_number, number, previous);
}

static inline void unlink_receive(struct hp_inbox *inbox, uint32_t number)
{
    struct receive *all = inbox->receives.items, *own = &all[number];
    struct channel *channel = &inbox->channels.items[own->channel];
    *(own->previous ? &all[own->previous].next : &channel->first_receive) = own->next;
    *(own->next ? &all[own->next].previous : &channel->last_receive) = own->previous;
}

static inline void drop_receive(struct hp_inbox *inbox, uint32_t number)
{
    unlink_receive(inbox, number);
    inbox->receives.items[number].next = inbox->free_receive;
    inbox->free_receive = number;
}

static inline void drop_send(struct hp_inbox *inbox, struct channel *channel, uint32_t previous)
{
    struct send *all = inbox->sends.items;
    uint32_t *from = previous ? &all[previous].next : &channel->first_send, number = *from;
    *from = all[number].next;
    if (channel->last_send == number)
        channel->last_send = previous;
    all[number].next = inbox->free_send;
    inbox->free_send = number;
}

static bool wildcard_comes_first(const struct hp_inbox *inbox, const struct channel *channel)
{
    const struct receive *all = inbox->receives.items;
    for (int which = 0; which < 3; which++) {
        const uint64_t *known =
            hp_map_find(&inbox->index, key_of(wildcard_over(channel->envelope, which)));
        uint32_t first = known ? inbox->channels.items[*known].first_receive : 0;
        if (first && is_earlier(all[first].order, all[channel->first_receive].order))
            return true;
    }
    return false;
}

static bool freed_wildcard_explains(struct hp_inbox *inbox, const struct channel *channel)
{
    for (int which = 0; which < 3; which++) {
        uint64_t *left =
            hp_map_find(&inbox->freed, key_of(wildcard_over(channel->envelope, which)));
        if (left && *left) {
            --*left;
            return true;
        }
    }
    return false;
}

/* Settles the channel's first send with its first receive. Either may be absent. */
static inline void settle(struct hp_inbox *inbox, struct channel *channel)
{
    const struct hp_send *send = &inbox->sends.items[channel->first_send].send;
    const struct receive *receive = &inbox->receives.items[channel->first_receive];
    struct hp_message message = {HP_MATCHED, channel->source.pair, channel->envelope.source,
                                 send->begin_ns, receive->end_ns};
    bool known = !send->muted && receive->state != MUTED;
    if (!channel->first_receive) {
        message.outcome = HP_NEVER_RECEIVED;
        known = known && !freed_wildcard_explains(inbox, channel);
    } else if (!channel->first_send) {
        message.outcome = HP_NEVER_SENT;
        known = receive->state == COMPLETE;
    } else if (receive->state != COMPLETE) {
        message.outcome = receive->state == FREED ? HP_MATCHED_UNTIMED : HP_NEVER_RECEIVED;
    }
    if (known)
        inbox->owner.settle(inbox->owner.context, &message);
    if (channel->first_send)
        drop_send(inbox, channel, 0);
    if (channel->first_receive)
        drop_receive(inbox, channel->first_receive);
}

static inline void drain(struct hp_inbox *inbox, uint32_t number)
{
    struct channel *channel = &inbox->channels.items[number];
    while (channel->first_send || channel->first_receive) {
        if (channel->first_send ? inbox->sends.items[channel->first_send].send.doubt != 0
                                : channel->source.last_ns >= *inbox->owner.watermark)
            return;
        if (channel->first_receive ? inbox->receives.items[channel->first_receive].state == OPEN
                                   : !inbox->closed)
            return;
        if (channel->first_receive && channel->first_send && inbox->open_wildcards &&
            wildcard_comes_first(inbox, channel)) {
            if (!channel->held)
                *HP_PUSH(inbox->held) = number;
            channel->held = true;
            return;
        }
        settle(inbox, channel);
    }
}

/* Channels that are still held come back to the list, behind the place that is being read. */
static void release_held(struct hp_inbox *inbox)
{
    size_t count = inbox->held.count;
    inbox->held.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t number = inbox->held.items[i];
        inbox->channels.items[number].held = false;
        drain(inbox, number);
    }
}

void hp_inbox_add_send(struct hp_inbox *inbox, struct hp_envelope envelope, struct hp_send send)
{
    if (is_wildcard(envelope))
        return;
    warm_up(inbox, &inbox->sent_at);
    uint32_t channel_number = channel_of(inbox, envelope), number = inbox->free_send;
    if (number) {
        inbox->free_send = inbox->sends.items[number].next;
    } else {
        number = (uint32_t)inbox->sends.count;
        (void)HP_PUSH(inbox->sends);
    }
    struct channel *channel = &inbox->channels.items[channel_number];
    inbox->sends.items[number] = (struct send){send, 0};
    *(channel->last_send ? &inbox->sends.items[channel->last_send].next : &channel->first_send) =
        number;
    channel->last_send = number;
    drain(inbox, channel_number);
}

void hp_inbox_resolve_send(struct hp_inbox *inbox, struct hp_envelope envelope, uint32_t request,
                           bool cancelled)
{
    uint32_t channel_number = channel_of(inbox, envelope);
    struct channel *channel = &inbox->channels.items[channel_number];
    struct send *all = inbox->sends.items;
    uint32_t previous = 0, number = channel->first_send;
    for (; number && all[number].send.doubt != request; number = all[number].next)
        previous = number;
    if (!number)
        return;
    all[number].send.doubt = 0;
    if (cancelled)
        drop_send(inbox, channel, previous);
    drain(inbox, channel_number);
}

uint32_t hp_inbox_post(struct hp_inbox *inbox, struct hp_envelope pattern, struct hp_posting when)
{
    warm_up(inbox, &inbox->posted_at);
    uint32_t number = inbox->free_receive;
    if (number) {
        inbox->free_receive = inbox->receives.items[number].next;
    } else {
        number = (uint32_t)inbox->receives.count;
        (void)HP_PUSH(inbox->receives);
    }
    inbox->receives.items[number] = (struct receive){
        .order = {when.begin, inbox->serial++}, .posted_by = when.end, .thread = when.thread};
    insert_receive(inbox, channel_of(inbox, pattern), number);
    inbox->open_wildcards += is_wildcard(pattern);
    return number;
}

/* MPI gives no order to receives that two threads post at once. The one that ends first then gets
 * the earlier message, which cannot make a message seem to arrive before it was sent. */
static void overtake_concurrent(struct hp_inbox *inbox, uint32_t number)
{
    struct receive *all = inbox->receives.items, *own = &all[number];
    uint64_t begin = own->order.begin;
    for (struct receive *other; own->previous;) {
        other = &all[own->previous];
        if (other->state != OPEN || other->thread == own->thread || other->posted_by <= begin)
            return;
        struct order order = own->order;
        own->order = other->order;
        other->order = order;
        unlink_receive(inbox, number);
        link_receive(inbox, own->channel, number, other->previous);
    }
}

void hp_inbox_complete(struct hp_inbox *inbox, uint32_t number, int32_t source, int32_t tag,
                       int64_t end_ns, bool muted)
{
    struct receive *receive = &inbox->receives.items[number];
    struct hp_envelope asked = inbox->channels.items[receive->channel].envelope;
    struct hp_envelope found = {asked.object, source, tag, asked.flags};
    if (is_wildcard(found)) {
        hp_inbox_withdraw(inbox, number, HP_RECEIVE_FREED);
        return;
    }
    receive->state = muted ? MUTED : COMPLETE;
    receive->end_ns = end_ns;
    bool moves = asked.source != source || asked.tag != tag;
    bool was_first = !receive->previous;
    if (moves) {
        unlink_receive(inbox, number);
        insert_receive(inbox, channel_of(inbox, found), number);
        inbox->open_wildcards -= is_wildcard(asked);
    }
    overtake_concurrent(inbox, number);
    drain(inbox, receive->channel);
    if (moves && was_first)
        release_held(inbox);
}

void hp_inbox_withdraw(struct hp_inbox *inbox, uint32_t number, enum hp_withdrawal how)
{
    struct receive *receive = &inbox->receives.items[number];
    uint32_t channel = receive->channel;
    struct hp_envelope asked = inbox->channels.items[channel].envelope;
    if (is_wildcard(asked)) {
        if (how == HP_RECEIVE_FREED)
            ++*hp_map_at(&inbox->freed, key_of(asked));
        drop_receive(inbox, number);
        inbox->open_wildcards--;
        release_held(inbox);
        return;
    }
    if (how == HP_RECEIVE_CANCELLED)
        drop_receive(inbox, number);
    else
        receive->state = how == HP_RECEIVE_FREED ? FREED : UNFINISHED;
    drain(inbox, channel);
}

void hp_inbox_close(struct hp_inbox *inbox)
{
    inbox->closed = true;
    for (uint32_t i = 1; i < inbox->channels.count; i++)
        drain(inbox, i);
}

void hp_inbox_destroy(struct hp_inbox *inbox)
{
    hp_inbox_close(inbox);
    free(inbox->sends.items);
    free(inbox->receives.items);
    free(inbox->channels.items);
    free(inbox->free_channels.items);
    free(inbox->held.items);
    hp_map_deinit(&inbox->index);
    hp_map_deinit(&inbox->freed);
    free(inbox);
}
