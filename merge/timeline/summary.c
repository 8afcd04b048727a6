#include "merge/timeline/summary.h"

#include "merge/trace/block.h"

#include <math.h>

enum share {
    IN_CALLS,
    OFF_CPU,
    UNRECORDED,
    SHARES
};

/* Times are ticks since the block's beginning. */
struct sums {
    uint64_t width;
    uint64_t ticks[HP_BLOCK_SUMMARY_MAX_BINS][SHARES];
    uint64_t longest[HP_BLOCK_SUMMARY_MAX_BINS];
    struct hp_summary_bin *bins;
};

uint64_t *hp_block_summary_starts(const struct hp_run *run)
{
    uint64_t *starts = hp_alloc(run->blocks.count + 1, sizeof *starts);
    for (size_t i = 0; i < run->blocks.count; i++)
        starts[i + 1] = starts[i] + hp_block_summary_bins(&run->blocks.items[i]);
    return starts;
}

static inline void add_call(struct sums *sums, uint64_t bin, uint64_t ticks, uint32_t path)
{
    sums->ticks[bin][IN_CALLS] += ticks;
    if (ticks >= sums->longest[bin]) {
        sums->longest[bin] = ticks;
        sums->bins[bin].call = path + 1;
    }
}

static void spread(struct sums *sums, enum share share, uint64_t begin, uint64_t end, uint32_t path)
{
    for (uint64_t bin = begin / sums->width; begin < end; bin++) {
        uint64_t until = HP_MIN(end, (bin + 1) * sums->width);
        if (share == IN_CALLS)
            add_call(sums, bin, until - begin, path);
        else
            sums->ticks[bin][share] += until - begin;
        begin = until;
    }
}

static uint8_t share_of(uint64_t ticks, uint64_t whole)
{
    double share = ceil(HP_BLOCK_SUMMARY_FULL * (double)ticks / (double)HP_MAX(whole, 1));
    return (uint8_t)fmin(share, HP_BLOCK_SUMMARY_FULL);
}

static void conclude(const struct sums *sums, const struct hp_block_row *row)
{
    uint64_t left = row->end - row->begin;
    for (uint32_t i = 0; i < hp_block_summary_bins(row); i++) {
        uint64_t whole = HP_MIN(left, sums->width);
        sums->bins[i].in_calls = share_of(sums->ticks[i][IN_CALLS], whole);
        sums->bins[i].off_cpu = share_of(sums->ticks[i][OFF_CPU], whole);
        sums->bins[i].unrecorded = share_of(sums->ticks[i][UNRECORDED], whole);
        left -= whole;
    }
}

bool hp_block_summary_continues_idle(const struct hp_block *block, size_t event)
{
    const struct hp_event_row *row = &block->events.items[event];
    return event + 1 < block->events.count && row[1].gap == 0 &&
           block->signatures.items[row[0].signature].kind == HP_EVENT_OFF_CPU &&
           block->signatures.items[row[1].signature].kind == HP_EVENT_OFF_CPU;
}

void hp_summarise_block(const struct hp_block_row *row, const struct hp_block *block,
                        double ns_per_tick, struct hp_summary_bin *bins)
{
    struct sums sums = {.width = hp_block_summary_bin_width(row), .bins = bins};
    for (uint32_t i = 0; i < hp_block_summary_bins(row); i++)
        bins[i] = (struct hp_summary_bin){0};
    uint64_t time = 0, call_end = 0, bin = 0, bin_end = sums.width;
    for (size_t i = 0; i < block->events.count; i++) {
        struct hp_event_row event = block->events.items[i];
        const struct hp_signature *signature = &block->signatures.items[event.signature];
        uint64_t begin = time + event.gap;
        for (; begin >= bin_end; bin_end += sums.width)
            bin++;
        if (signature->kind == HP_EVENT_CALL) {
            time = hp_block_call_end(row, row->begin + begin, event.length) - row->begin;
            if (time <= bin_end)
                add_call(&sums, bin, time - begin, signature->path);
            else
                spread(&sums, IN_CALLS, begin, time, signature->path);
            call_end = time;
            continue;
        }
        if (signature->kind == HP_EVENT_SAMPLE) {
            bins[bin].sample = signature->path + 1;
        } else if (signature->kind == HP_EVENT_OFF_CPU) {
            double ns = event.length;
            while (hp_block_summary_continues_idle(block, i))
                ns += block->events.items[++i].length;
            double ticks = fmin(ns / ns_per_tick, (double)(begin - call_end));
            spread(&sums, OFF_CPU, begin - HP_MIN((uint64_t)ticks, begin), begin, HP_NONE);
            call_end = begin;
        } else if (signature->kind == HP_EVENT_RESUME || signature->kind == HP_EVENT_MUTED) {
            spread(&sums, UNRECORDED, time, begin, HP_NONE);
        }
        time = begin;
    }
    conclude(&sums, row);
}
