#include "runtime/recorder/sink.h"

#include "runtime/recorder/paths.h"
#include "runtime/recorder/thread_writer.h"

#include <string.h>
#include <sys/mman.h>

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    /* Never given out. It is for notes, the last metadata, and tables that grow by
     * a whole chunk. */
    CLOSING_BYTES = 8 * KIB,
    MAX_ESSENTIAL_BYTES = 256 * KIB,
    MAX_COARSE_BYTES = 3 * MIB,
    MAX_FULL_BYTES = 16 * MIB,
    /* An event in a block of its own, and the new polls that it may set off. */
    MAX_EVENT_BYTES = 3 * HP_BLOCK_BYTES,
    FOLD_BYTES = HP_BLOCK_BYTES + HP_FOLDED_SITES * (HP_EVENT_BYTES + HP_SIGNATURE_BYTES),
    MAX_BACKLOG_BYTES = 64 * MIB,
    ESSENTIAL_STRINGS = 4096, /* of those that the writer remembers */
    /* Free address space: for the largest table to double, for new rings, and for the rest. */
    FULL_MEMORY_BYTES = 10 * MIB,
    COARSE_MEMORY_BYTES = 6 * MIB,
    ESSENTIAL_MEMORY_BYTES = 2 * MIB,
};

uint64_t hp_sink_min_limit(uint64_t size)
{
    return size + hp_writer_slack(size + size / 64) + CLOSING_BYTES;
}

void hp_sink_set_limit(struct hp_sink *sink, uint64_t limit, uint64_t base)
{
    hp_writer_set_limit(sink->writer, limit);
    uint64_t *ceilings = sink->ceilings;
    uint64_t top = limit - HP_MIN(limit, hp_writer_slack(limit) + CLOSING_BYTES);
    uint64_t room = top - HP_MIN(top, base);
    ceilings[HP_DETAIL_ESSENTIAL] = top;
    ceilings[HP_DETAIL_COARSE] =
        top - HP_MIN(HP_MAX(room / 8, HP_MIN(room / 3, 32 * (uint64_t)KIB)), MAX_ESSENTIAL_BYTES);
    ceilings[HP_DETAIL_FULL] = ceilings[HP_DETAIL_COARSE] - HP_MIN(room / 12, MAX_COARSE_BYTES);
    ceilings[HP_DETAIL_TRACE] = ceilings[HP_DETAIL_FULL] - HP_MIN(room / 8, MAX_FULL_BYTES);
}

static bool lacks_memory(const struct hp_sink *sink, enum hp_detail detail)
{
    return detail >= HP_DETAILS - sink->levels_without_memory;
}

uint64_t hp_sink_room(const struct hp_sink *sink, enum hp_detail detail)
{
    uint64_t size = hp_writer_size(sink->writer) + (uint64_t)sink->folding_threads * FOLD_BYTES;
    uint64_t ceiling = lacks_memory(sink, detail) ? 0 : sink->ceilings[detail];
    return ceiling - HP_MIN(ceiling, size);
}

static void stop_tracing(struct hp_sink *sink, enum hp_lack lack)
{
    if (!sink->lack)
        sink->lack = lack;
    if (sink->profile_since)
        return;
    sink->profile_since = HP_MAX(sink->drained_ticks, 1);
    hp_writer_pack(sink->writer);
    /* What the trace has left in memory must not keep out the names and paths of the totals. */
    if (hp_writer_string_count(sink->writer) > HP_MAX_REMEMBERED_STRINGS / 2)
        hp_writer_forget_strings(sink->writer);
    if (sink->paths)
        hp_paths_make_room(sink->paths);
}

bool hp_sink_has_room(struct hp_sink *sink, enum hp_detail detail, uint64_t bytes)
{
    if (hp_sink_room(sink, detail) > bytes)
        return true;
    if (!sink->profile_since) /* events take much less than their bound */
        hp_writer_pack(sink->writer);
    if (hp_sink_room(sink, detail) > bytes)
        return true;
    stop_tracing(sink, lacks_memory(sink, detail) ? HP_LACKS_MEMORY : HP_LACKS_ROOM);
    return false;
}

bool hp_sink_is_tracing(struct hp_sink *sink)
{
    if (sink->profile_since)
        return false;
    if (hp_write_queue_backlog(hp_writer_queue(sink->writer)) > MAX_BACKLOG_BYTES)
        stop_tracing(sink, HP_LACKS_SPEED);
    return !sink->profile_since && hp_sink_has_room(sink, HP_DETAIL_TRACE, MAX_EVENT_BYTES);
}

static bool can_map(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

bool hp_sink_has_memory(const struct hp_sink *sink, size_t bytes)
{
    return !sink->has_memory_limit || can_map(bytes + ESSENTIAL_MEMORY_BYTES);
}

void hp_sink_check_memory(struct hp_sink *sink)
{
    if (!sink->has_memory_limit)
        return;
    enum hp_detail highest = can_map(FULL_MEMORY_BYTES)     ? HP_DETAIL_TRACE
                             : can_map(COARSE_MEMORY_BYTES) ? HP_DETAIL_COARSE
                                                            : HP_DETAIL_ESSENTIAL;
    sink->levels_without_memory = HP_DETAIL_TRACE - highest;
}

uint32_t hp_sink_string(struct hp_sink *sink, enum hp_detail detail, const char *text)
{
    uint32_t offset = hp_writer_find_string(sink->writer, text);
    if (offset != HP_NONE || !hp_sink_has_room(sink, detail, strlen(text) + 1))
        return offset;
    size_t max_count =
        HP_MAX_REMEMBERED_STRINGS - (detail == HP_DETAIL_ESSENTIAL ? 0 : ESSENTIAL_STRINGS);
    if (hp_writer_string_count(sink->writer) >= max_count) {
        if (sink->profile_since) /* storing them again would make the file grow with time */
            return HP_NONE;
        hp_writer_forget_strings(sink->writer);
    }
    return hp_writer_string(sink->writer, text);
}

uint32_t hp_sink_name(struct hp_sink *sink, const char *text, const char *other)
{
    uint32_t offset = hp_sink_string(sink, HP_DETAIL_COARSE, text);
    if (offset != HP_NONE)
        return offset;
    hp_sink_omit(sink, HP_OMITS_NAMES);
    return hp_writer_string(sink->writer, other);
}

void hp_sink_omit(struct hp_sink *sink, enum hp_omission omission)
{
    static const char *const notes[HP_OMISSIONS] = {
        [HP_OMITS_CALLERS] = "not all call paths had room; the others count under <truncated>",
        [HP_OMITS_NAMES] = "not all names had room; the others are left out or counted together",
        [HP_OMITS_THREADS] = "not all threads and processes had room; the others are summed, and "
                             "may be missing from the number of threads",
        [HP_OMITS_OBJECTS] = "not all communicators, windows and files had room, so some calls "
                             "count under none of them",
        [HP_OMITS_PEERS] = "not all peers had room, so the counts between pairs of ranks are too "
                           "low; those of functions are exact",
        [HP_OMITS_COLLECTOR_ROWS] = "not all OS, counter and GPU figures had room, so their sums "
                                    "are too low",
        [HP_OMITS_CORES] = "not all readings of the node's cores had room",
        [HP_OMITS_OPEN_CALLS] = "not all calls in progress had room",
    };
    if (!(sink->omissions >> omission & 1))
        hp_writer_metadata(sink->writer, "note", notes[omission]);
    sink->omissions |= 1u << omission;
}
