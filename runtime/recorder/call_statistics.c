#include "runtime/recorder/call_statistics.h"

#include "runtime/recorder/recorder.h"
#include "runtime/recorder/threads.h"

enum {
    MAX_FILES = 4096,      /* of a rank; further ones share a name */
    MAX_EVENT_SECONDS = 4, /* an event's length has 32 bits */
};

static int64_t ns_of(const struct hp_recorder *recorder, uint64_t ticks)
{
    static const uint64_t max_ticks = (uint64_t)1 << 56;
    return hp_ticks_to_ns(&recorder->setup.clock, HP_MIN(ticks, max_ticks));
}

/* Moves `seen` up to `now`, and returns the step. */
static uint64_t advance(uint64_t *seen, uint64_t now)
{
    uint64_t step = now > *seen ? now - *seen : 0;
    *seen += step;
    return step;
}

static void add_row_for_slot(struct hp_recorder *recorder, struct hp_ring_reader *reader,
                             struct hp_slot_state *state,
                             const struct hp_call_statistics *statistics, uint64_t now)
{
    struct hp_call_statistics *seen = &state->seen;
    bool has_ended = statistics->min_ticks != UINT64_MAX;
    now = HP_MAX(now, state->since);
    struct hp_call_statistics_row row = {
        .head = {(int64_t)state->since, (int64_t)now, hp_threads_listed(recorder, reader),
                 state->path, HP_NONE, 0},
        .kind = state->kind,
        .name = state->name,
        .calls = advance(&seen->calls, statistics->calls),
        .ns = ns_of(recorder, advance(&seen->ticks, statistics->ticks)),
        .min_ns = has_ended ? ns_of(recorder, statistics->min_ticks) : -1,
        .max_ns = has_ended ? ns_of(recorder, statistics->max_ticks) : -1,
        .read = advance(&seen->read, statistics->read),
        .written = advance(&seen->written, statistics->written),
        .team_ns = ns_of(recorder, advance(&seen->team_ticks, statistics->team_ticks)),
        .wait_ns = ns_of(recorder, advance(&seen->wait_ticks, statistics->wait_ticks)),
        .imbalance_ns =
            ns_of(recorder, advance(&seen->imbalance_ticks, statistics->imbalance_ticks)),
    };
    row.wait_ns += state->off_cpu_ns;
    state->off_cpu_ns = 0;
    bool has_news = advance(&seen->max_ticks, statistics->max_ticks) || row.calls || row.ns ||
                    row.read || row.written || row.team_ns || row.wait_ns || row.imbalance_ns;
    state->since = now;
    if (has_news)
        hp_collector_rows_add(&recorder->collector_rows, &recorder->sink, HP_CALL_STATISTICS_TABLE,
                              &row);
}

static struct hp_slot_state *state_of_slot(const struct hp_ring_reader *reader, uint32_t slot)
{
    for (size_t i = 0; i < reader->slot_states.count; i++)
        if (reader->slot_states.items[i].slot == slot)
            return &reader->slot_states.items[i];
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

void hp_statistics_slot_changed(struct hp_recorder *recorder, struct hp_ring_reader *reader,
                                const struct hp_statistics_slot_body *body, const char *name)
{
    struct hp_slot_states *slot_states = &reader->slot_states;
    uint64_t now = HP_MAX(HP_MIN(body->ticks, hp_recorder_now(recorder)), 1);
    struct hp_slot_state *old = state_of_slot(reader, body->slot);
    if (old && old->seen.serial == body->last.serial)
        add_row_for_slot(recorder, reader, old, &body->last, now);
    if (old)
        *old = slot_states->items[--slot_states->count];
    if (!body->serial)
        return;
    bool is_file = body->kind == HP_STATISTICS_FILE;
    uint32_t string = is_file ? name_file(recorder, name)
                              : hp_sink_string(&recorder->sink, HP_DETAIL_ESSENTIAL, name);
    if (string == HP_NONE)
        hp_sink_omit(&recorder->sink, HP_OMITS_COLLECTOR_ROWS);
    else if (string || !is_file)
        *HP_PUSH(*slot_states) = (struct hp_slot_state){.slot = body->slot,
                                                        .kind = body->kind,
                                                        .name = string,
                                                        .path = body->path,
                                                        .since = now,
                                                        .seen.serial = body->serial};
}

static void add_blocked_events(struct hp_ring_reader *reader, const struct hp_long_call_body *call,
                               int64_t blocked_ns)
{
    const int64_t max_ns = MAX_EVENT_SECONDS * HP_SECOND;
    struct hp_signature signature = {
        .kind = HP_EVENT_BLOCKED, .path = call->path, .peer = HP_PEER_NONE};
    for (; blocked_ns > 0; blocked_ns -= max_ns) {
        struct hp_event_body event = {call->end, (uint64_t)HP_MIN(blocked_ns, max_ns), signature};
        hp_thread_writer_add(&reader->thread_writer, &event);
    }
}

/* Of a call's time, as far as that can be true. */
static int64_t own_ns(const struct hp_recorder *recorder, uint64_t ticks)
{
    return ns_of(recorder, HP_MIN(ticks, hp_recorder_now(recorder) - recorder->setup.start_ticks));
}

static void add_off_cpu(struct hp_slot_state *state, int64_t ns)
{
    static const int64_t max_ns = (int64_t)1 << 56;
    if (state)
        state->off_cpu_ns = HP_MIN(state->off_cpu_ns + ns, max_ns);
}

void hp_statistics_add_long_call(struct hp_recorder *recorder, struct hp_ring_reader *reader,
                                 const struct hp_long_call_body *call)
{
    struct hp_signature signature = {.kind = HP_EVENT_CALL,
                                     .path = call->path,
                                     .peer = HP_PEER_NONE,
                                     .flags = call->flags & HP_FLAG_PAUSED};
    struct hp_event_body event = {call->begin, call->end - call->begin, signature};
    hp_thread_writer_add(&reader->thread_writer, &event);
    if (reader->thread_writer.call_paused)
        return;
    int64_t ns = own_ns(recorder, call->ticks);
    int64_t blocked_ns = HP_MAX(HP_MIN(call->blocked_ns, ns), 0);
    struct hp_slot_state *state = state_of_slot(reader, call->slot);
    add_off_cpu(state, blocked_ns);
    if (state && state->kind == HP_STATISTICS_OS)
        add_blocked_events(reader, call, blocked_ns);
    struct hp_call_statistics_row row = {
        .head = {(int64_t)call->begin, (int64_t)call->end, hp_threads_listed(recorder, reader),
                 call->path, HP_NONE, 0},
        .kind = HP_STATISTICS_TRACED,
        .calls = 1,
        .ns = ns,
        .min_ns = ns,
        .max_ns = ns,
        .wait_ns = blocked_ns,
    };
    hp_collector_rows_add(&recorder->collector_rows, &recorder->sink, HP_CALL_STATISTICS_TABLE,
                          &row);
}

/* When the call in progress began, and up to when it has lasted. A later event shows that a signal
 * handler has jumped out of it. */
static bool find_open_call(const struct hp_ring_reader *reader, uint64_t now, uint64_t *begin,
                           uint64_t *end)
{
    const struct hp_thread_statistics *thread_statistics = &reader->ring->thread_statistics;
    uint64_t until = thread_statistics->until;
    *begin = thread_statistics->begin;
    *end = until ? HP_MIN(until, now) : now;
    return *begin && *begin >= reader->thread_writer.end && *begin < *end;
}

/* The time comes first and the open call last, so that a call that ends meanwhile is never counted
 * for longer than it took. */
void hp_statistics_read(struct hp_recorder *recorder, struct hp_ring_reader *reader)
{
    const struct hp_thread_statistics *thread_statistics = &reader->ring->thread_statistics;
    uint64_t now = hp_recorder_now(recorder), begin, end;
    for (size_t i = 0; i < reader->slot_states.count; i++) {
        struct hp_slot_state *state = &reader->slot_states.items[i];
        const volatile struct hp_call_statistics *shared = &thread_statistics->slots[state->slot];
        if (shared->serial != state->seen.serial)
            continue;
        atomic_thread_fence(memory_order_acquire);
        struct hp_call_statistics statistics = *shared;
        atomic_thread_fence(memory_order_acquire);
        if (find_open_call(reader, now, &begin, &end) && thread_statistics->slot == state->slot &&
            thread_statistics->begin == begin) {
            statistics.ticks += end - begin;
            statistics.max_ticks = HP_MAX(statistics.max_ticks, end - begin);
        }
        if (shared->serial == state->seen.serial)
            add_row_for_slot(recorder, reader, state, &statistics, now);
    }
}

/* Whether the thread ran in its last call is not known, and it is taken to have slept. */
void hp_statistics_end(struct hp_recorder *recorder, struct hp_ring_reader *reader, uint64_t now)
{
    const struct hp_thread_statistics *thread_statistics = &reader->ring->thread_statistics;
    struct hp_long_call_body call = {.path = hp_ring_reader_path(reader, thread_statistics->path),
                                     .slot = HP_NONE};
    bool is_open = find_open_call(reader, now, &call.begin, &call.end);
    call.ticks = call.end - call.begin;
    if (is_open) {
        call.blocked_ns = own_ns(recorder, call.ticks);
        add_off_cpu(state_of_slot(reader, thread_statistics->slot), call.blocked_ns);
    }
    hp_statistics_read(recorder, reader);
    if (is_open && call.path != HP_NONE && call.blocked_ns >= recorder->setup.threshold_ns)
        hp_statistics_add_long_call(recorder, reader, &call);
}
