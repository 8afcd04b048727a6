#include "merge/profile/account.h"

#include "merge/profile/gaps.h"

#include <math.h>
#include <stdlib.h>

/* The sums of one signature within a block, in ticks. */
struct hp_slot {
    uint64_t count, ticks;
    uint64_t gap_ticks; /* of the plain gaps between a call at `before` and this one */
    uint32_t before, path;
    uint8_t kind;
};

struct account {
    struct hp_ledger *ledger;
    struct hp_time_filter window;
    struct hp_clock_map clock;
    struct hp_gaps gaps;
    struct hp_thread_sums sums;
    struct hp_entries os_calls; /* their wall time, by node */

    uint64_t time;       /* the end of the last event */
    uint64_t call_begin; /* of the last call */
    uint32_t before;     /* the path of the last call */
    bool call_counted;   /* it began in the window */
    /* A gap is plain while it lies in one block and holds no other event. Otherwise: */
    bool eventful;
    uint64_t gap_begin;
    double gap_off_ns;
    /* Time off the CPU that has yet to be placed: it was reported at `idle_end`, and the event
     * before that was at `idle_begin`. */
    double idle_ns;
    uint64_t idle_begin, idle_end;
};

void hp_accountant_deinit(struct hp_accountant *accountant)
{
    hp_block_reader_deinit(&accountant->reader);
    hp_block_deinit(&accountant->block);
    free(accountant->slots.items);
}

static inline uint64_t clip(struct hp_time_filter window, uint64_t ticks)
{
    return hp_time_filter_elapsed(window, ticks);
}

static inline bool is_inside(struct hp_time_filter window, uint64_t ticks)
{
    return hp_time_filter_contains(window, ticks);
}

static double ns_per_tick(const struct account *account, uint64_t begin, uint64_t end)
{
    return hp_clock_map_slope(account->clock, (int64_t)begin, (int64_t)end);
}

static double ns_inside(const struct account *account, uint64_t begin, uint64_t end)
{
    begin = hp_time_filter_clamp(account->window, begin);
    end = hp_time_filter_clamp(account->window, end);
    uint64_t ticks = hp_time_filter_overlap(account->window, begin, end);
    return ticks ? (double)ticks * ns_per_tick(account, begin, end) : 0;
}

/* An idle thread takes no samples, so its idle time lies just before the event that reports it.
 * The place matters only where a window cuts the gap. */
static void place_idle_time(struct account *account)
{
    if (account->idle_ns <= 0)
        return;
    uint64_t end = account->idle_end;
    double ticks = ceil(account->idle_ns / ns_per_tick(account, account->gap_begin, end));
    uint64_t begin = end - (uint64_t)fmin(ticks, (double)(end - account->gap_begin));
    begin = HP_MIN(begin, account->idle_begin);
    uint64_t inside = clip(account->window, end) - clip(account->window, begin);
    if (end > begin)
        account->gap_off_ns += account->idle_ns * ((double)inside / (double)(end - begin));
    account->idle_ns = 0;
}

static void close_gap(struct account *account, uint64_t end, uint32_t after)
{
    place_idle_time(account);
    double span = ns_inside(account, account->gap_begin, end);
    double off = fmin(account->gap_off_ns, span);
    account->sums.off_cpu_ns += off;
    hp_gaps_close(&account->gaps, account->before, after, span - off);
    account->gap_off_ns = 0;
    account->gap_begin = end;
}

/* The time from the last event until `end` belongs to nothing. */
static void skip_to(struct account *account, uint64_t end)
{
    close_gap(account, account->time, HP_NONE);
    account->gap_begin = account->time = end;
    account->before = HP_NONE;
    account->call_counted = false;
}

static void mark_loss(struct account *account)
{
    account->sums.first_loss = HP_MIN(account->sums.first_loss, account->time);
}

static void make_eventful(struct account *account)
{
    if (!account->eventful)
        account->gap_begin = account->time;
    account->eventful = true;
}

/* Any event but a call or its further operations. */
static void take_other(struct account *account, struct hp_slot *slot, uint64_t at, uint32_t length)
{
    make_eventful(account);
    if (slot->kind != HP_EVENT_OFF_CPU || at != account->idle_end)
        place_idle_time(account);
    if (slot->kind == HP_EVENT_OFF_CPU) {
        if (account->idle_ns <= 0)
            account->idle_begin = account->time;
        account->idle_ns += length;
        account->idle_end = at;
    } else if (slot->kind == HP_EVENT_SAMPLE && is_inside(account->window, at)) {
        hp_gaps_sample(&account->gaps, slot->path, length, 1);
    } else if (slot->kind == HP_EVENT_RESUME || slot->kind == HP_EVENT_MUTED) {
        if (slot->kind == HP_EVENT_RESUME && account->ledger->rank->events_lost)
            mark_loss(account);
        slot->count += is_inside(account->window, at);
        skip_to(account, at);
    }
    account->time = at;
}

static void flush_gaps(struct account *account, struct hp_slot *slot, double scale)
{
    if (slot->gap_ticks)
        hp_gaps_add(&account->gaps, slot->before, slot->path, (double)slot->gap_ticks * scale);
    slot->gap_ticks = 0;
}

static inline void take_call(struct account *account, struct hp_slot *slot, uint64_t begin,
                             uint64_t end, double scale)
{
    struct hp_time_filter window = account->window;
    if (account->eventful) {
        close_gap(account, begin, slot->path);
        account->eventful = false;
    } else {
        if (slot->before != account->before) {
            flush_gaps(account, slot, scale);
            slot->before = account->before;
        }
        slot->gap_ticks += clip(window, begin) - clip(window, account->time);
    }
    account->call_counted = is_inside(window, begin);
    slot->count += account->call_counted;
    slot->ticks += clip(window, end) - clip(window, begin);
    account->before = slot->path;
    account->call_begin = begin;
    account->time = end;
}

static bool is_of_kind(const struct account *account, uint32_t path, enum hp_frame_kind kind)
{
    const struct hp_ledger *ledger = account->ledger;
    return path < ledger->rank->paths.count &&
           hp_run_node_kind(ledger->run, hp_ledger_node(ledger, path)) == kind;
}

static void add_calls(struct account *account, const struct hp_signature *signature, uint64_t count,
                      double ns, bool summed)
{
    hp_ledger_add_calls(account->ledger, signature, count, ns, summed);
    account->sums.call_ns += ns;
    account->sums.has_calls |= signature->op != HP_OP_NONE;
    if (ns > 0 && is_of_kind(account, signature->path, HP_FRAME_OS)) {
        account->sums.os_ns += ns;
        hp_entry_of(&account->os_calls, hp_ledger_node(account->ledger, signature->path))->ns += ns;
    }
}

static void add_blocked(struct account *account, uint32_t path, double ns)
{
    if (ns > 0 && is_of_kind(account, path, HP_FRAME_OS))
        hp_entry_of(&account->sums.blocked, hp_ledger_node(account->ledger, path))->ns += ns;
}

/* Where a window cuts the call, it is taken to have been blocked evenly. */
static void take_blocked(struct account *account, const struct hp_slot *slot, uint64_t at,
                         uint32_t length)
{
    uint64_t begin = account->call_begin, end = account->time;
    if (slot->path == account->before && end > begin)
        add_blocked(account, slot->path,
                    length * ((double)hp_time_filter_overlap(account->window, begin, end) /
                              (double)(end - begin)));
    account->time = at;
}

/* Leaves the ledger with the calls' CPU time alone. Clocks differ a little, and a file may lie. */
static void take_blocked_time_out(struct account *account)
{
    const struct hp_entries *blocked = &account->sums.blocked;
    for (size_t i = 0; i < blocked->list.count; i++) {
        struct hp_entry *entry = &blocked->list.items[i];
        entry->ns = fmin(entry->ns, hp_entry_of(&account->os_calls, entry->key)->ns);
        hp_entry_of(&account->ledger->nodes, entry->key)->ns -= entry->ns;
    }
    hp_map_deinit(&account->sums.blocked.index);
    hp_entries_deinit(&account->os_calls);
}

/* Looks at a block's ends for the first collective and the last call, outside the main loop. */
static void find_landmarks(struct account *account, const struct hp_block_row *row,
                           const struct hp_block *block, bool has_collective)
{
    const struct hp_event_row *events = block->events.items;
    uint64_t time = row->begin;
    for (size_t i = 0; has_collective && account->sums.first_meeting == HP_NEVER; i++) {
        if (i == block->events.count)
            break;
        const struct hp_signature *signature = &block->signatures.items[events[i].signature];
        time += events[i].gap;
        if (signature->kind == HP_EVENT_CALL)
            time = hp_block_call_end(row, time, events[i].length);
        if (signature->op == HP_OP_COLLECTIVE)
            account->sums.first_meeting = time;
    }
    time = row->end;
    for (size_t i = block->events.count; i-- > 0;) {
        const struct hp_signature *signature = &block->signatures.items[events[i].signature];
        if (signature->kind == HP_EVENT_CALL &&
            is_of_kind(account, signature->path, HP_FRAME_MPI)) {
            account->sums.last_call_end = time;
            account->sums.last_call_path = signature->path;
            return;
        }
        uint64_t length = signature->kind == HP_EVENT_CALL ? events[i].length : 0;
        time -= HP_MIN(time, events[i].gap + length);
    }
}

/* Returns whether the block has a collective. */
static bool flush_slots(struct account *account, const struct hp_block *block,
                        struct hp_slot *slots, double scale)
{
    bool has_collective = false;
    for (size_t i = 0; i < block->signatures.count; i++) {
        struct hp_slot *slot = &slots[i];
        if (slot->kind != HP_EVENT_CALL && slot->kind != HP_EVENT_MORE &&
            slot->kind != HP_EVENT_MUTED)
            continue;
        double ns = (double)slot->ticks * scale;
        flush_gaps(account, slot, scale);
        add_calls(account, &block->signatures.items[i], slot->count, ns, false);
        has_collective |= block->signatures.items[i].op == HP_OP_COLLECTIVE;
    }
    return has_collective;
}

static void take_block(struct account *account, const struct hp_block_row *row,
                       const struct hp_block *block, struct hp_slot *slots)
{
    double scale = ns_per_tick(account, row->begin, row->end);
    for (size_t i = 0; i < block->signatures.count; i++)
        slots[i] = (struct hp_slot){.path = block->signatures.items[i].path,
                                    .kind = block->signatures.items[i].kind};
    uint64_t time = row->begin;
    for (size_t i = 0; i < block->events.count; i++) {
        struct hp_event_row event = block->events.items[i];
        struct hp_slot *slot = &slots[event.signature];
        time += event.gap;
        if (slot->kind == HP_EVENT_CALL) {
            uint64_t begin = time;
            time = hp_block_call_end(row, begin, event.length);
            take_call(account, slot, begin, time, scale);
        } else if (slot->kind == HP_EVENT_MORE) {
            slot->count += account->call_counted;
        } else if (slot->kind == HP_EVENT_BLOCKED) {
            take_blocked(account, slot, time, event.length);
        } else {
            take_other(account, slot, time, event.length);
        }
    }
    make_eventful(account);
    find_landmarks(account, row, block, flush_slots(account, block, slots, scale));
}

static void take_blocks(struct account *account, struct hp_accountant *accountant,
                        const struct hp_old_thread_trace *trace)
{
    const struct hp_block_row *rows = account->ledger->run->blocks.items;
    bool beyond = false, after_damage = false;
    for (size_t i = 0; i < trace->block_count; i++) {
        const struct hp_block_row *row = &rows[trace->blocks[i]];
        /* One block past the window is still read: it may report idle time that lies within. */
        if ((beyond || row->end < account->window.from) && row->begin >= account->time) {
            skip_to(account, row->end);
            continue;
        }
        if (row->begin < account->time || hp_block_read(&accountant->reader, account->ledger->rank,
                                                        trace->blocks[i], &accountant->block) < 0) {
            account->sums.damaged_blocks++;
            mark_loss(account);
            after_damage = true;
            continue;
        }
        if (after_damage)
            skip_to(account, row->begin);
        after_damage = false;
        accountant->slots.items = hp_grow(accountant->slots.items, &accountant->slots.capacity,
                                          row->signature_count, sizeof(struct hp_slot));
        take_block(account, row, &accountant->block, accountant->slots.items);
        beyond = row->begin >= account->window.to;
    }
}

/* Totals have no times, so they count only in a window that holds them all. */
static void take_totals(struct account *account, const struct hp_old_thread_trace *trace)
{
    const struct hp_rank_row *rank = account->ledger->rank;
    double covered = 0, call_ns = 0, off_ns = 0;
    for (size_t i = 0; i < trace->total_count; i++)
        if (trace->totals[i].signature.kind == HP_EVENT_THREAD_END)
            covered += (double)trace->totals[i].length;
    uint64_t begin = account->time, last = HP_MAX(rank->state_ticks, begin);
    uint64_t end = HP_MIN(begin + (uint64_t)hp_time_round(covered), last);
    skip_to(account, end);
    if (begin < account->window.from || end > account->window.to || account->window.only) {
        account->sums.totals_left_out = begin < account->window.to && end > account->window.from;
        return;
    }
    double scale = ns_per_tick(account, begin, end);
    for (size_t i = 0; i < trace->total_count; i++) {
        const struct hp_total_row *row = &trace->totals[i];
        enum hp_event_kind kind = row->signature.kind;
        double ns = kind == HP_EVENT_CALL ? (double)row->length * scale : 0;
        if (kind == HP_EVENT_CALL || kind == HP_EVENT_MORE) {
            add_calls(account, &row->signature, row->count, ns, true);
            call_ns += ns;
        } else if (kind == HP_EVENT_BLOCKED) {
            add_blocked(account, row->signature.path, (double)row->length);
        } else if (kind == HP_EVENT_SAMPLE) {
            hp_gaps_sample(&account->gaps, row->signature.path, (double)row->length, row->count);
        } else if (kind == HP_EVENT_OFF_CPU) {
            off_ns += (double)row->length;
        }
    }
    double outside_ns = fmax(covered * scale - call_ns, 0);
    off_ns = fmin(off_ns, outside_ns);
    account->sums.off_cpu_ns += off_ns;
    /* No gap has these paths, so the totals are a class of their own. */
    hp_gaps_close(&account->gaps, HP_NONE - 1, HP_NONE - 1, outside_ns - off_ns);
}

static void take_open_call(struct account *account, const struct hp_unfinished_row *call)
{
    struct hp_ledger *ledger = account->ledger;
    uint64_t begin = HP_MAX(call->begin, account->time);
    enum hp_frame_kind kind = hp_run_node_kind(ledger->run, hp_ledger_node(ledger, call->path));
    if (!hp_frame_is_call(kind))
        return;
    if (account->sums.damaged_blocks)
        skip_to(account, begin);
    close_gap(account, begin, call->path);
    uint64_t end = HP_MAX(ledger->rank->state_ticks, begin);
    double ns = ns_inside(account, begin, end);
    struct hp_signature signature = {.path = call->path, .peer = HP_PEER_NONE};
    for (size_t i = 0; call->object != HP_NONE && i < ledger->rank->object_numbers.count; i++) {
        struct hp_object_number_row row =
            ledger->run->object_numbers.items[ledger->rank->object_numbers.first + i];
        if (row.object == call->object)
            signature.object = row.number;
    }
    hp_ledger_add_calls(ledger, &signature, is_inside(account->window, begin), ns, false);
    account->sums.call_ns += ns;
    account->sums.has_calls = true;
    account->gap_begin = account->time = end;
}

static void charge(void *context, uint32_t path, double ns, uint64_t samples)
{
    struct hp_ledger *ledger = context;
    hp_ledger_add_time(ledger, path == HP_NONE ? HP_NODE_UNSAMPLED : hp_ledger_node(ledger, path),
                       ns, samples);
}

struct hp_thread_sums hp_account_thread(struct hp_accountant *accountant, struct hp_ledger *ledger,
                                        const struct hp_old_thread_trace *trace,
                                        struct hp_time_filter window)
{
    uint64_t begin = trace->begin;
    if (trace->block_count)
        begin = HP_MIN(begin, ledger->run->blocks.items[trace->blocks[0]].begin);
    struct account account = {
        .ledger = ledger,
        .window = window,
        .clock = hp_run_clock_map(ledger->run, ledger->rank->knots),
        .sums = {.begin = begin,
                 .first_loss = HP_NEVER,
                 .first_meeting = HP_NEVER,
                 .last_call_path = HP_NONE},
        .time = begin,
        .before = HP_NONE,
        .eventful = true,
        .gap_begin = begin,
    };
    take_blocks(&account, accountant, trace);
    if (trace->total_count)
        take_totals(&account, trace);
    if (trace->open_call)
        take_open_call(&account, trace->open_call);
    close_gap(&account, account.time, HP_NONE);
    account.sums.end = account.time;
    account.sums.life_ns = ns_inside(&account, begin, account.time);
    take_blocked_time_out(&account);
    account.sums.cpu_ns = hp_gaps_share(&account.gaps, ledger->rank->sample_rate, charge, ledger);
    hp_gaps_deinit(&account.gaps);
    return account.sums;
}
