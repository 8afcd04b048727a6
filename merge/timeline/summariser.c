#include "merge/timeline/summariser.h"

#include "merge/parallel/pool.h"
#include "merge/timeline/summary.h"

#include <stdlib.h>

struct hp_rank_outlines {
    HP_ARRAY(struct hp_summary_bin) bins; /* empty until its first block is seen */
};

static void see(void *context, uint32_t index, uint64_t number, const struct hp_block *block)
{
    struct hp_outliner *outliner = context;
    const struct hp_rank_row *rank = &outliner->run->ranks.items[index];
    const struct hp_block_row *row = &outliner->run->blocks.items[number];
    struct hp_rank_outlines *own = &outliner->ranks[index];
    uint64_t first = outliner->starts[rank->blocks.first];
    if (!own->bins.items) {
        own->bins.count = outliner->starts[rank->blocks.first + rank->blocks.count] - first;
        own->bins.capacity = own->bins.count;
        own->bins.items = hp_alloc(own->bins.count, sizeof *own->bins.items);
    }
    double ns_per_tick = hp_clock_map_slope(hp_run_clock_map(outliner->run, rank->knots),
                                            (int64_t)row->begin, (int64_t)row->end);
    hp_summarise_block(row, block, ns_per_tick,
                       own->bins.items + (outliner->starts[number] - first));
}

struct hp_block_source hp_outliner_begin(struct hp_outliner *outliner, struct hp_run *run,
                                         struct hp_block_source source)
{
    *outliner = (struct hp_outliner){.run = run,
                                     .tap = {.run = run, .see = see, .context = outliner},
                                     .starts = hp_block_summary_starts(run),
                                     .ranks = hp_alloc(run->ranks.count, sizeof *outliner->ranks)};
    return hp_tap_begin(&outliner->tap, source);
}

static void publish(const struct hp_outliner *outliner)
{
    struct hp_run *run = outliner->run;
    free(run->outlines.items);
    run->outlines.count = run->outlines.capacity = outliner->starts[run->blocks.count];
    run->outlines.items = hp_alloc(run->outlines.count, sizeof *run->outlines.items);
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_outlines *own = &outliner->ranks[i];
        if (own->bins.count)
            memcpy(run->outlines.items + outliner->starts[run->ranks.items[i].blocks.first],
                   own->bins.items, own->bins.count * sizeof *own->bins.items);
    }
}

void hp_outliner_finish(struct hp_outliner *outliner, unsigned threads)
{
    size_t ranks = outliner->run->ranks.count;
    hp_tap_finish(&outliner->tap, threads);
    hp_gather_items(outliner->ranks, ranks, sizeof *outliner->ranks,
                    (struct hp_part[]){HP_ARRAY_PART(struct hp_rank_outlines, bins), {0}});
    if (hp_is_root())
        publish(outliner);
    for (size_t i = 0; i < ranks; i++)
        free(outliner->ranks[i].bins.items);
    free(outliner->ranks);
    free(outliner->starts);
}
