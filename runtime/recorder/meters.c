#include "runtime/recorder/meters.h"

#include "runtime/recorder/recorder.h"
#include "runtime/recorder/threads.h"

enum {
    MAX_FILES = 4096,      /* of a rank; further ones share a name */
    MAX_EVENT_SECONDS = 4, /* an event's length has 32 bits */
};

static int64_t ns_of(const struct hp_recorder *recorder, uint64_t ticks)
{
    static const uint64_t most_ticks = (uint64_t)1 << 56;
    return hp_ticks_to_ns(&recorder->setup.clock, HP_MIN(ticks, most_ticks));
}

/* Moves `seen` up to `now`, and returns the step. */
static uint64_t advance(uint64_t *seen, uint64_t now)
{
    uint64_t step = now > *seen ? now - *seen : 0;
    *seen += step;
    return step;
}

static void book(struct hp_recorder *recorder, struct hp_reader *reader,
                 struct hp_meter_account *account, const struct hp_meter *meter, uint64_t now)
{
    struct hp_meter *seen = &account->seen;
    bool has_ended = meter->least != UINT64_MAX;
    now = HP_MAX(now, account->since);
    struct hp_tally_row row = {
        .head = {(int64_t)account->since, (int64_t)now, hp_threads_listed(recorder, reader),
                 account->path, HP_NONE, 0},
        .kind = account->kind,
        .name = account->name,
        .calls = advance(&seen->calls, meter->calls),
        .ns = ns_of(recorder, advance(&seen->ticks, meter->ticks)),
        .min_ns = has_ended ? ns_of(recorder, meter->least) : -1,
        .max_ns = has_ended ? ns_of(recorder, meter->most) : -1,
        .read = advance(&seen->read, meter->read),
        .written = advance(&seen->written, meter->written),
        .team_ns = ns_of(recorder, advance(&seen->team_ticks, meter->team_ticks)),
        .wait_ns = ns_of(recorder, advance(&seen->wait_ticks, meter->wait_ticks)),
        .imbalance_ns = ns_of(recorder, advance(&seen->imbalance_ticks, meter->imbalance_ticks)),
    };
    row.wait_ns += account->off_cpu_ns;
    account->off_cpu_ns = 0;
    bool has_news = advance(&seen->most, meter->most) || row.calls || row.ns || row.read ||
                    row.written || row.team_ns || row.wait_ns || row.imbalance_ns;
    account->since = now;
    if (has_news)
        hp_side_add(&recorder->side, &recorder->sink, HP_SIDE_TALLIES, &row);
}

static struct hp_meter_account *account_of(const struct hp_reader *reader, uint32_t slot)
{
    for (size_t i = 0; i < reader->accounts.count; i++)
        if (reader->accounts.items[i].slot == slot)
            return &reader->accounts.items[i];
    return NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* `link` is the descriptor's in /proc. Returns 0 for a pipe, a socket, a device and the like. */
static uint32_t name_file(struct hp_recorder *recorder, const char *link)
{
    static const char deleted[] = " (deleted)";
    bool is_device = starts_with(link, "/dev/") && !starts_with(link, "/dev/shm/");
    if (*link != '/' || is_device || starts_with(link, "/proc/") || starts_with(link, "/sys/"))
        return 0;
    char path[PATH_MAX] = "";
    size_t length = strnlen(link, sizeof path - 1);
    memcpy(path, link, length);
    if (length > strlen(deleted) && strcmp(path + length - strlen(deleted), deleted) == 0)
        path[length -= strlen(deleted)] = '\0';
    uint64_t hash = hp_hash_bytes(path, length);
    bool has_room = hp_map_find(&recorder->files, hash) ||
                    (recorder->files.count < MAX_FILES && hp_map_insert(&recorder->files, hash));
    return hp_sink_name(&recorder->sink, has_room ? path : HP_OTHER_FILES, HP_OTHER_FILES);
}

void hp_meters_assign(struct hp_recorder *recorder, struct hp_reader *reader,
                      const struct hp_meter_body *body, const char *name)
{
    struct hp_meter_accounts *accounts = &reader->accounts;
    uint64_t now = HP_MAX(HP_MIN(body->ticks, hp_recorder_now(recorder)), 1);
    struct hp_meter_account *old = account_of(reader, body->slot);
    if (old && old->seen.serial == body->last.serial)
        book(recorder, reader, old, &body->last, now);
    if (old)
        *old = accounts->items[--accounts->count];
    if (!body->serial)
        return;
    bool is_file = body->kind == HP_TALLY_FILE;
    uint32_t string = is_file ? name_file(recorder, name)
                              : hp_sink_string(&recorder->sink, HP_DETAIL_ESSENTIAL, name);
    if (string == HP_NONE)
        hp_sink_omit(&recorder->sink, HP_OMITS_SIDE_ROWS);
    else if (string || !is_file)
        *HP_PUSH(*accounts) = (struct hp_meter_account){.slot = body->slot,
                                                        .kind = body->kind,
                                                        .name = string,
                                                        .path = body->path,
                                                        .since = now,
                                                        .seen.serial = body->serial};
}

static void add_blocked_events(struct hp_reader *reader, const struct hp_long_call_body *call,
                               int64_t blocked_ns)
{
    const int64_t most_ns = MAX_EVENT_SECONDS * HP_SECOND;
    struct hp_signature signature = {
        .kind = HP_EVENT_BLOCKED, .path = call->path, .peer = HP_PEER_NONE};
    for (; blocked_ns > 0; blocked_ns -= most_ns) {
        struct hp_event_body event = {call->end, (uint64_t)HP_MIN(blocked_ns, most_ns), signature};
        hp_timeline_add(&reader->timeline, &event);
    }
}

/* Of a call's time, as far as that can be true. */
static int64_t own_ns(const struct hp_recorder *recorder, uint64_t ticks)
{
    return ns_of(recorder, HP_MIN(ticks, hp_recorder_now(recorder) - recorder->setup.start_ticks));
}

static void add_off_cpu(struct hp_meter_account *account, int64_t ns)
{
    static const int64_t most_ns = (int64_t)1 << 56;
    if (account)
        account->off_cpu_ns = HP_MIN(account->off_cpu_ns + ns, most_ns);
}

void hp_meters_add_long_call(struct hp_recorder *recorder, struct hp_reader *reader,
                             const struct hp_long_call_body *call)
{
    struct hp_signature signature = {.kind = HP_EVENT_CALL,
                                     .path = call->path,
                                     .peer = HP_PEER_NONE,
                                     .flags = call->flags & HP_FLAG_PAUSED};
    struct hp_event_body event = {call->begin, call->end - call->begin, signature};
    hp_timeline_add(&reader->timeline, &event);
    if (reader->timeline.call_muted)
        return;
    int64_t ns = own_ns(recorder, call->ticks);
    int64_t blocked_ns = HP_MAX(HP_MIN(call->blocked_ns, ns), 0);
    struct hp_meter_account *account = account_of(reader, call->slot);
    add_off_cpu(account, blocked_ns);
    if (account && account->kind == HP_TALLY_OS)
        add_blocked_events(reader, call, blocked_ns);
    struct hp_tally_row row = {
        .head = {(int64_t)call->begin, (int64_t)call->end, hp_threads_listed(recorder, reader),
                 call->path, HP_NONE, 0},
        .kind = HP_TALLY_TRACED,
        .calls = 1,
        .ns = ns,
        .min_ns = ns,
        .max_ns = ns,
        .wait_ns = blocked_ns,
    };
    hp_side_add(&recorder->side, &recorder->sink, HP_SIDE_TALLIES, &row);
}

/* When the call in progress began, and up to when it has lasted. A later event shows that a signal
 * handler has jumped out of it. */
static bool find_open_call(const struct hp_reader *reader, uint64_t now, uint64_t *begin,
                           uint64_t *end)
{
    const struct hp_meters *meters = &reader->ring->meters;
    uint64_t until = meters->until;
    *begin = meters->begin;
    *end = until ? HP_MIN(until, now) : now;
    return *begin && *begin >= reader->timeline.end && *begin < *end;
}

/* The time comes first and the open call last, so that a call that ends meanwhile is never counted
 * for longer than it took. */
void hp_meters_read(struct hp_recorder *recorder, struct hp_reader *reader)
{
    const struct hp_meters *meters = &reader->ring->meters;
    uint64_t now = hp_recorder_now(recorder), begin, end;
    for (size_t i = 0; i < reader->accounts.count; i++) {
        struct hp_meter_account *account = &reader->accounts.items[i];
        const volatile struct hp_meter *shared = &meters->slots[account->slot];
        if (shared->serial != account->seen.serial)
            continue;
        atomic_thread_fence(memory_order_acquire);
        struct hp_meter meter = *shared;
        atomic_thread_fence(memory_order_acquire);
        if (find_open_call(reader, now, &begin, &end) && meters->slot == account->slot &&
            meters->begin == begin) {
            meter.ticks += end - begin;
            meter.most = HP_MAX(meter.most, end - begin);
        }
        if (shared->serial == account->seen.serial)
            book(recorder, reader, account, &meter, now);
    }
}

/* Whether the thread ran in its last call is not known, and it is taken to have slept. */
void hp_meters_end(struct hp_recorder *recorder, struct hp_reader *reader, uint64_t now)
{
    const struct hp_meters *meters = &reader->ring->meters;
    struct hp_long_call_body call = {.path = hp_reader_path(reader, meters->path), .slot = HP_NONE};
    bool is_open = find_open_call(reader, now, &call.begin, &call.end);
    call.ticks = call.end - call.begin;
    if (is_open) {
        call.blocked_ns = own_ns(recorder, call.ticks);
        add_off_cpu(account_of(reader, meters->slot), call.blocked_ns);
    }
    hp_meters_read(recorder, reader);
    if (is_open && call.path != HP_NONE && call.blocked_ns >= recorder->setup.threshold_ns)
        hp_meters_add_long_call(recorder, reader, &call);
}
