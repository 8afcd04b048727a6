#include "merge/waits/reader.h"

#include <stdlib.h>

enum {
    /* CPU time between two polls that is the loop's own, and no work. */
    SPINNING_NS = 2000,
    /* The same for a loop that sleeps, and is off the CPU several times as long. */
    NAPPING_NS = 100000,
    NAP_RATIO = 4,
};

static inline int64_t time_of(struct hp_reader *reader, uint64_t ticks)
{
    int64_t host = hp_curve_follow(&reader->to_host, (int64_t)ticks);
    return HP_MAX(hp_curve_follow(&reader->to_run, host), reader->last_event);
}

static inline int64_t clip(const struct hp_reader *reader, int64_t time)
{
    return HP_MIN(HP_MAX(time, reader->trace->begin), reader->trace->job->to_ns);
}

static inline int64_t common_part(const struct hp_reader *reader, int64_t begin, int64_t end)
{
    return HP_MAX(HP_MIN(end, reader->trace->common_end) - begin, 0);
}

void hp_reader_start(struct hp_reader *reader, uint64_t begin)
{
    const struct hp_run *run = reader->trace->run;
    reader->to_host.curve = hp_run_curve(run, reader->rank->knots);
    reader->to_run.curve = hp_run_curve(run, run->hosts.items[reader->rank->host].knots);
    reader->begin = reader->gap_begin = reader->last_event = time_of(reader, begin);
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
    int64_t begin = clip(reader, reader->gap_begin);
    hp_tape_append(&lane->tape,
                   (struct hp_tape_step){.begin = begin, .end = begin, .kind = HP_TAPE_BLANK});
    *(lane->is_main ? &lane->blank_ns : &lane->work_ns) =
        common_part(reader, reader->trace->begin, begin);
}

/* Closes the gap before `begin`, and adds a step. Returns the lane's work up to the step. */
static inline int64_t add_step(struct hp_reader *reader, enum hp_tape_kind kind, int64_t begin,
                               int64_t end)
{
    struct hp_lane *lane = reader->lane;
    if (!lane->tape.count)
        open_lane(reader);
    int64_t from = clip(reader, reader->gap_begin), to = clip(reader, begin);
    int64_t gap = begin - reader->gap_begin, off = HP_MIN(reader->off_ns, gap);
    if (off && to - from < gap)
        off = (int64_t)((double)off * (double)(to - from) / (double)gap);
    reader->last_step = lane->tape.count;
    reader->polling = kind == HP_TAPE_POLL;
    hp_tape_append(&lane->tape, (struct hp_tape_step){.begin = to,
                                                      .end = clip(reader, end),
                                                      .until = to,
                                                      .cause = HP_NO_STEP,
                                                      .off_ns = off,
                                                      .node = reader->node,
                                                      .kind = (uint8_t)kind});
    return lane->work_ns += common_part(reader, from, to);
}

static inline void begin_gap(struct hp_reader *reader, int64_t time)
{
    reader->gap_begin = reader->last_event = time;
    reader->off_ns = 0;
}

/* The time from the last event until `end` was not recorded. */
static void add_blank(struct hp_reader *reader, int64_t end)
{
    struct hp_lane *lane = reader->lane;
    if (*reader->started) {
        if (lane->tape.count > 1 && reader->gap_begin == reader->last_event &&
            hp_tape_get(&lane->tape, lane->tape.count - 1)->kind == HP_TAPE_BLANK)
            hp_tape_edit(&lane->tape, lane->tape.count - 1)->end = clip(reader, end);
        else
            add_step(reader, HP_TAPE_BLANK, reader->last_event, end);
        lane->paused = true;
        lane->blank_ns += common_part(reader, clip(reader, reader->last_event), clip(reader, end));
    }
    begin_gap(reader, end);
}

static uint32_t node_of(const struct hp_reader *reader, uint32_t path)
{
    return reader->trace->run->paths.items[reader->rank->paths.first + path].node;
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
        hp_tape_append(&reader->lane->tape,
                       (struct hp_tape_step){.begin = time,
                                             .end = time,
                                             .weight = HP_MAX(length, 1),
                                             .node = node_of(reader, signature->path),
                                             .kind = HP_TAPE_SAMPLE});
    }
    reader->last_event = time;
}

/* The next event's signature, or NULL. A thread ends at a damaged block. */
static inline const struct hp_signature *peek(struct hp_reader *reader,
                                              struct hp_block_reader *blocks)
{
    while (reader->next_event == reader->block.events.count) {
        if (reader->next_block == reader->end_block)
            return NULL;
        uint64_t number = *reader->next_block++;
        reader->row = &blocks->run->blocks.items[number];
        reader->ticks = reader->row->begin;
        reader->next_event = 0;
        if (hp_block_read(blocks, reader->rank, number, &reader->block) < 0) {
            reader->next_block = reader->end_block;
            reader->block.events.count = 0;
        }
    }
    const struct hp_block *block = &reader->block;
    return &block->signatures.items[block->events.items[reader->next_event].signature];
}

static inline void add_operation(struct hp_reader *reader, const struct hp_signature *signature)
{
    if (reader->operations.count < reader->operations.capacity)
        reader->operations.items[reader->operations.count++] = *signature;
    else
        *HP_PUSH(reader->operations) = *signature;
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
    reader->end = time_of(reader, reader->end_ticks);
    reader->end = HP_MAX(reader->end, reader->begin);
    reader->node = muted ? HP_NONE : node_of(reader, signature->path);
    reader->operations.count = 0;
    add_operation(reader, signature);
    while ((signature = peek(reader, blocks)) && signature->kind == HP_EVENT_MORE) {
        reader->ticks += reader->block.events.items[reader->next_event++].gap;
        add_operation(reader, signature);
    }
    return true;
}

/* Whether the thread did nothing between its last poll and the `polls` calls at hand. */
static bool gap_is_idle(const struct hp_reader *reader, int64_t polls)
{
    int64_t cpu_ns = reader->begin - reader->gap_begin - reader->off_ns;
    return cpu_ns <= polls * SPINNING_NS ||
           (cpu_ns <= polls * NAPPING_NS && reader->off_ns >= NAP_RATIO * cpu_ns);
}

/* A polling loop counts as one long call, with its idle gaps and without their samples. Returns
 * whether the call at hand has become part of the step before. */
static bool continue_polling(struct hp_reader *reader, bool polls)
{
    struct hp_tape *tape = &reader->lane->tape;
    bool same_call = hp_tape_get(tape, reader->last_step)->node == reader->node;
    if ((!polls && !same_call) ||
        !gap_is_idle(reader, polls ? HP_MAX(reader->operations.items->request, 1) : 1))
        return false;
    tape->count = reader->last_step + 1;
    reader->begin = reader->gap_begin;
    if (polls && same_call)
        hp_tape_edit(tape, reader->last_step)->end = clip(reader, reader->end);
    return polls && same_call;
}

struct hp_moment hp_reader_record(struct hp_reader *reader)
{
    struct hp_lane *lane = reader->lane;
    struct hp_moment moment = {.step = HP_NO_STEP};
    if (reader->node == HP_NONE) {
        add_blank(reader, reader->end);
    } else if (*reader->started) {
        enum hp_role role = reader->trace->roles[reader->node];
        bool polls = reader->operations.items->op == HP_OP_POLL;
        if (!reader->polling || !continue_polling(reader, polls))
            add_step(reader, polls ? HP_TAPE_POLL : HP_TAPE_CALL, reader->begin, reader->end);
        moment = (struct hp_moment){hp_step_id_of(reader->number, reader->last_step),
                                    clip(reader, reader->begin), lane->work_ns,
                                    lane->work_ns + lane->lag_ns};
        lane->paused = false;
        lane->end = role == HP_ROLE_FINALIZE ? moment.time : clip(reader, reader->end);
        int64_t length = common_part(reader, moment.time, lane->end);
        lane->mpi_ns += role == HP_ROLE_OTHER ? 0 : length;
        lane->work_ns += role == HP_ROLE_OTHER || role == HP_ROLE_FILE ? length : 0;
    }
    begin_gap(reader, reader->end);
    return moment;
}

void hp_reader_finish(struct hp_reader *reader)
{
    if (!*reader->started || !reader->lane->tape.count)
        return;
    add_step(reader, HP_TAPE_BLANK, reader->last_event, reader->last_event);
    reader->lane->end = clip(reader, reader->last_event);
}
