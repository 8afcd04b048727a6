#include "merge/waits/reader.h"

#include <stdlib.h>

enum {
    /* CPU time between two polls that is the loop's own, and no work. */
    SPINNING_NS = 2000,
    /* The same for a loop that sleeps, and is off the CPU several times as long. */
    NAPPING_NS = 100000,
    NAP_RATIO = 4,
    SLICE_BITS = 16,
};

static int64_t exact_time(struct hp_reader *reader, uint64_t ticks)
{
    return hp_clock_cursor_at(&reader->to_run,
                              hp_clock_cursor_at(&reader->to_host, (int64_t)ticks));
}

/* Following two curves for every call would take longer than all else here. Within a slice of ticks
 * they are straight to the nanosecond. */
static inline int64_t time_of(struct hp_reader *reader, uint64_t ticks)
{
    uint64_t slice = ticks >> SLICE_BITS, within = ticks - (slice << SLICE_BITS);
    if (slice != reader->slice) {
        reader->slice = slice;
        reader->slice_begin = exact_time(reader, slice << SLICE_BITS);
        int64_t length = exact_time(reader, (slice + 1) << SLICE_BITS) - reader->slice_begin;
        reader->slice_ns = (uint64_t)HP_MIN(HP_MAX(length, 0), INT64_MAX >> SLICE_BITS);
    }
    uint64_t ns = (within * reader->slice_ns + (1 << (SLICE_BITS - 1))) >> SLICE_BITS;
    return HP_MAX(reader->slice_begin + (int64_t)ns, reader->last_event);
}

static inline int64_t clip(const struct hp_reader *reader, int64_t time)
{
    return HP_MIN(HP_MAX(time, reader->trace->begin), reader->to_ns);
}

static inline int64_t common_part(const struct hp_reader *reader, int64_t begin, int64_t end)
{
    return HP_MAX(HP_MIN(end, reader->common_end) - begin, 0);
}

void hp_reader_start(struct hp_reader *reader, uint64_t begin)
{
    const struct hp_run *run = reader->trace->run;
    reader->to_host.curve = hp_run_clock_map(run, reader->rank->knots);
    reader->to_run.curve = hp_run_clock_map(run, run->hosts.items[reader->rank->host].knots);
    reader->paths = reader->rank->paths.count ? run->paths.items + reader->rank->paths.first : NULL;
    reader->slice = UINT64_MAX;
    reader->to_ns = reader->trace->plan->job->to_ns;
    reader->common_end = reader->trace->plan->common_end;
    reader->begin = reader->gap_begin = reader->last_event = time_of(reader, begin);
    reader->moment = reader->status = HP_NO_MOMENT;
    reader->moment.entry.lane = reader->lane->number;
    reader->moment.entry.place = (uint32_t)(reader->lane - reader->trace->lanes.items);
}

void hp_reader_deinit(struct hp_reader *reader)
{
    hp_block_deinit(&reader->block);
    free(reader->operations.items);
}

/* A further thread that starts late is taken to follow on from work of its rank. */
static void open_lane(struct hp_reader *reader)
{
    struct hp_lane *lane = reader->lane;
    lane->begin = clip(reader, reader->gap_begin);
    *hp_tape_append(&lane->tape) =
        (struct hp_tape_step){.begin = lane->begin, .end = lane->begin, .kind = HP_TAPE_BLANK};
    *(lane->is_main ? &lane->blank_ns : &lane->work_ns) +=
        common_part(reader, reader->trace->begin, lane->begin);
}

static inline void begin_gap(struct hp_reader *reader, int64_t time)
{
    reader->gap_begin = reader->last_event = time;
    reader->off_ns = 0;
}

static void add_off_cpu(struct hp_reader *reader, int64_t gap_end)
{
    int64_t from = clip(reader, reader->gap_begin), to = clip(reader, gap_end);
    int64_t gap = gap_end - reader->gap_begin, off = HP_MIN(reader->off_ns, gap);
    if (to - from < gap)
        off = (int64_t)((double)off * (double)(to - from) / (double)gap);
    if (!off)
        return;
    *hp_tape_append(&reader->lane->tape) =
        (struct hp_tape_step){.begin = from, .end = to, .ns = off, .kind = HP_TAPE_OFF_CPU};
    reader->lane->idle_ns += HP_MIN(off, common_part(reader, from, to));
}

/* Closes the gap before `begin`, and adds a step. The next gap begins at its end. */
static inline void add_step(struct hp_reader *reader, enum hp_tape_kind kind, uint32_t node,
                            int64_t begin, int64_t end)
{
    struct hp_lane *lane = reader->lane;
    if (!lane->tape.count)
        open_lane(reader);
    if (reader->off_ns)
        add_off_cpu(reader, begin);
    int64_t from = clip(reader, begin);
    lane->work_ns += common_part(reader, clip(reader, reader->gap_begin), from);
    reader->last_step = lane->tape.count;
    reader->last_kind = kind;
    *hp_tape_append(&lane->tape) = (struct hp_tape_step){
        .begin = from, .end = clip(reader, end), .due = HP_NOT_DUE, .node = node, .kind = kind};
    begin_gap(reader, end);
}

static void extend_step(struct hp_reader *reader, int64_t end)
{
    hp_tape_edit(&reader->lane->tape, reader->last_step)->end = clip(reader, end);
    begin_gap(reader, end);
}

/* The time from the last event until `end` was not recorded. */
static void add_blank(struct hp_reader *reader, int64_t end)
{
    struct hp_lane *lane = reader->lane;
    if (!*reader->started) {
        begin_gap(reader, end);
        return;
    }
    lane->paused = true;
    lane->overhang_ns += reader->gap_begin == reader->last_event ? reader->last_mpi_ns : 0;
    reader->last_mpi_ns = 0;
    lane->blank_ns += common_part(reader, clip(reader, reader->last_event), clip(reader, end));
    reader->polls = (struct hp_polls){0};
    if (reader->last_kind == HP_TAPE_BLANK && reader->gap_begin == reader->last_event)
        extend_step(reader, end);
    else
        add_step(reader, HP_TAPE_BLANK, HP_NONE, reader->last_event, end);
}

static void take_instant(struct hp_reader *reader, const struct hp_signature *signature,
                         uint32_t length)
{
    int64_t time = time_of(reader, reader->ticks);
    if (signature->kind == HP_EVENT_RESUME) {
        add_blank(reader, time);
    } else if (signature->kind == HP_EVENT_OFF_CPU) {
        reader->off_ns += length;
    } else if (signature->kind == HP_EVENT_SAMPLE && *reader->started &&
               clip(reader, time) == time) {
        if (!reader->lane->tape.count)
            open_lane(reader);
        *hp_tape_append(&reader->lane->tape) =
            (struct hp_tape_step){.begin = time,
                                  .end = time,
                                  .ns = HP_MAX(length, 1),
                                  .node = reader->paths[signature->path].node,
                                  .kind = HP_TAPE_SAMPLE};
        reader->lane->efforts++;
    }
    reader->last_event = time;
}

/* A thread ends at a damaged block. */
static bool load_block(struct hp_reader *reader, struct hp_block_reader *blocks)
{
    if (reader->next_block == reader->end_block)
        return false;
    uint64_t number = *reader->next_block++;
    reader->row = &blocks->run->blocks.items[number];
    reader->ticks = reader->row->begin;
    reader->next_event = 0;
    if (hp_block_read(blocks, reader->rank, number, &reader->block) < 0) {
        reader->next_block = reader->end_block;
        reader->block.events.count = 0;
    }
    return reader->block.events.count > 0;
}

/* The next event's signature, or NULL. */
static inline const struct hp_signature *peek(struct hp_reader *reader,
                                              struct hp_block_reader *blocks)
{
    const struct hp_block *block = &reader->block;
    if (reader->next_event == block->events.count && !load_block(reader, blocks))
        return NULL;
    return &block->signatures.items[block->events.items[reader->next_event].signature];
}

bool hp_reader_next(struct hp_reader *reader, struct hp_block_reader *blocks)
{
    const struct hp_signature *signature;
    struct hp_event_row event;
    for (;; take_instant(reader, signature, event.length)) {
        if (!(signature = peek(reader, blocks)))
            return false;
        event = reader->block.events.items[reader->next_event++];
        reader->ticks += event.gap;
        if (reader->ticks > reader->horizon)
            return false;
        if (signature->kind == HP_EVENT_CALL || signature->kind == HP_EVENT_MUTED)
            break;
    }
    bool muted = signature->kind == HP_EVENT_MUTED;
    reader->begin_ticks = reader->ticks;
    if (!muted)
        reader->ticks = hp_block_call_end(reader->row, reader->ticks, event.length);
    reader->end_ticks = reader->ticks;
    reader->begin = time_of(reader, reader->begin_ticks);
    int64_t end = time_of(reader, reader->end_ticks);
    reader->end = HP_MAX(end, reader->begin);
    /* A gap may yet join the call, but that is not when it was entered. */
    reader->moment.entry.time = reader->begin;
    reader->moment.end = reader->end;
    reader->node = muted ? HP_NONE : reader->paths[signature->path].node;
    reader->role = muted ? HP_ROLE_OTHER : reader->trace->plan->roles[reader->node];
    reader->operations.count = 0;
    *HP_PUSH(reader->operations) = *signature;
    while ((signature = peek(reader, blocks)) && signature->kind == HP_EVENT_MORE) {
        reader->ticks += reader->block.events.items[reader->next_event++].gap;
        *HP_PUSH(reader->operations) = *signature;
    }
    return true;
}

/* Whether the call at hand only asks something, as MPI_Wtime does, which a polling loop may. */
static bool only_asks(const struct hp_reader *reader)
{
    const struct hp_signature *first = reader->operations.items;
    return first->op == HP_OP_NONE && !first->object &&
           (reader->role == HP_ROLE_MPI || reader->role == HP_ROLE_STATUS);
}

/* Whether the gap before the call at hand is the overhead of a polling loop, and no work. */
static bool gap_is_idle(struct hp_reader *reader)
{
    const struct hp_signature *first = reader->operations.items;
    int64_t turns = first->op == HP_OP_POLL ? HP_MAX(first->request, 1) : 1;
    int64_t cpu_ns = reader->begin - reader->gap_begin - reader->off_ns, nap_ns = reader->off_ns;
    if (reader->role == HP_ROLE_SLEEP)
        nap_ns += reader->end - reader->begin;
    if (reader->last_kind == HP_TAPE_NAP) {
        const struct hp_tape_step *nap = hp_tape_get(&reader->lane->tape, reader->last_step);
        nap_ns += nap->end - nap->begin;
    }
    return cpu_ns <= turns * SPINNING_NS ||
           (cpu_ns <= turns * NAPPING_NS && nap_ns >= NAP_RATIO * cpu_ns);
}

/* Makes an idle gap part of the loop's steps, without its samples. A sleep is the rank's own time
 * unless it turns out to be waiting, so it never joins an MPI call. */
static void absorb_gap(struct hp_reader *reader)
{
    struct hp_lane *lane = reader->lane;
    int64_t from = reader->gap_begin;
    bool slept = reader->off_ns > 0;
    while (hp_tape_get(&lane->tape, lane->tape.count - 1)->kind == HP_TAPE_SAMPLE)
        lane->tape.count--;
    reader->off_ns = 0;
    if (reader->role == HP_ROLE_SLEEP || (!slept && reader->last_kind != HP_TAPE_NAP)) {
        reader->begin = from;
        return;
    }
    if (reader->last_kind == HP_TAPE_NAP)
        extend_step(reader, reader->begin);
    else
        add_step(reader, HP_TAPE_NAP, HP_NODE_OFF_CPU, from, reader->begin);
    lane->work_ns += common_part(reader, clip(reader, from), clip(reader, reader->begin));
}

/* Adds the call at hand to a lane that has polls behind it, or is making one. */
static void add_among_polls(struct hp_reader *reader)
{
    bool polls = reader->operations.items->op == HP_OP_POLL;
    bool expected = hp_polls_expect(&reader->polls, reader->node);
    bool looping = reader->last_kind == HP_TAPE_POLL || reader->last_kind == HP_TAPE_NAP;
    bool asks = only_asks(reader), sleeps = reader->role == HP_ROLE_SLEEP;
    bool joins = (expected || (looping && (polls || asks || sleeps))) && gap_is_idle(reader);
    if (joins)
        absorb_gap(reader);
    if (joins && reader->last_kind == HP_TAPE_POLL &&
        (asks ||
         (polls && hp_tape_get(&reader->lane->tape, reader->last_step)->node == reader->node))) {
        extend_step(reader, reader->end);
    } else {
        enum hp_tape_kind kind = polls || (joins && asks) ? HP_TAPE_POLL
                                 : joins && sleeps        ? HP_TAPE_NAP
                                                          : HP_TAPE_CALL;
        add_step(reader, kind, reader->node, reader->begin, reader->end);
    }
    reader->moment.polls = hp_polls_before(&reader->polls, reader->node, reader->last_step);
    if (polls)
        hp_polls_add(&reader->polls, reader->node, reader->last_step);
    else if (reader->operations.items->op != HP_OP_NONE)
        hp_polls_end(&reader->polls, reader->node);
}

/* The parts of the call in which work on a GPU held it up become steps of that work. */
static void add_gpu_wait(struct hp_reader *reader)
{
    int64_t at = reader->begin;
    hp_kernels_find(reader->kernels, reader->begin, reader->end);
    for (size_t i = reader->kernels->pieces.count; i-- > 0;) {
        struct hp_gpu_piece piece = reader->kernels->pieces.items[i];
        if (piece.begin > at)
            add_step(reader, HP_TAPE_CALL, reader->node, at, piece.begin);
        add_step(reader, HP_TAPE_CALL, piece.node, piece.begin, piece.end);
        at = piece.end;
    }
    add_step(reader, HP_TAPE_CALL, reader->node, at, reader->end);
}

static inline void add_call(struct hp_reader *reader)
{
    struct hp_lane *lane = reader->lane;
    enum hp_role role = reader->role;
    if (role == HP_ROLE_GPU_WAIT && reader->kernels)
        add_gpu_wait(reader);
    else if (reader->polls.site_count || reader->polls.run ||
             reader->operations.items->op == HP_OP_POLL)
        add_among_polls(reader);
    else
        add_step(reader, HP_TAPE_CALL, reader->node, reader->begin, reader->end);
    reader->moment.entry.step = reader->last_step;
    reader->moment.entry.work_ns = lane->work_ns;
    int64_t begin = clip(reader, reader->begin);
    lane->paused = false;
    lane->end = role == HP_ROLE_FINALIZE ? begin : clip(reader, reader->end);
    int64_t length = common_part(reader, begin, lane->end);
    reader->last_mpi_ns = role >= HP_ROLE_MPI ? length : 0;
    lane->mpi_ns += reader->last_mpi_ns;
    lane->efforts += hp_role_is_file_io(role);
    lane->work_ns += role < HP_ROLE_MPI || role == HP_ROLE_FILE ? length : 0;
    lane->idle_ns += role == HP_ROLE_IDLE ? length : 0;
}

void hp_reader_record(struct hp_reader *reader)
{
    struct hp_moment *moment = &reader->moment;
    moment->entry.step = HP_NO_STEP;
    moment->polls = (struct hp_lead_up){0};
    if (reader->node == HP_NONE)
        add_blank(reader, reader->end);
    else if (*reader->started)
        add_call(reader);
    else
        begin_gap(reader, reader->end);
    if (reader->role == HP_ROLE_STATUS && reader->operations.items->op == HP_OP_NONE)
        reader->status = *moment;
}

void hp_reader_finish(struct hp_reader *reader)
{
    if (!*reader->started || !reader->lane->tape.count)
        return;
    add_step(reader, HP_TAPE_BLANK, HP_NONE, reader->last_event, reader->last_event);
    reader->lane->end = clip(reader, reader->last_event);
}
