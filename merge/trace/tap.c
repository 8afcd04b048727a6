#include "merge/trace/tap.h"

#include "merge/parallel/pool.h"

#include <stdlib.h>

static const uint64_t NO_BLOCK = UINT64_MAX;

static void on_block(void *context, const struct hp_rank_row *rank, uint64_t number,
                     const struct hp_block *block)
{
    struct hp_tap *tap = context;
    const struct hp_worker *worker = hp_worker_self();
    uint32_t index = (uint32_t)(rank - tap->run->ranks.items);
    if (!worker || hp_worker_owner(worker, index) != worker->index)
        return;
    uint64_t *due = &tap->due[rank->threads.first + tap->run->blocks.items[number].thread];
    if (*due != number)
        return;
    *due = tap->following[number];
    tap->see(tap->context, index, number, block);
}

struct hp_block_source hp_tap_begin(struct hp_tap *tap, struct hp_block_source source)
{
    const struct hp_run *run = tap->run;
    tap->source = source;
    tap->following = hp_alloc(run->blocks.count, sizeof *tap->following);
    tap->due = hp_alloc(run->threads.count, sizeof *tap->due);
    for (size_t i = 0; i < run->threads.count; i++)
        tap->due[i] = NO_BLOCK;
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        for (uint64_t j = rank->blocks.first + rank->blocks.count; j-- > rank->blocks.first;) {
            uint64_t *due = &tap->due[rank->threads.first + run->blocks.items[j].thread];
            tap->following[j] = *due;
            *due = j;
        }
    }
    source.observe = on_block;
    source.observer = tap;
    return source;
}

static void see_the_rest(struct hp_worker *worker, void *context)
{
    struct hp_tap *tap = context;
    struct hp_block block = {0};
    struct hp_block_reader reader;
    hp_block_reader_init(&reader, tap->run, tap->source);
    for (uint32_t i = worker->index; i < tap->run->ranks.count; i += worker->count) {
        const struct hp_rank_row *rank = &tap->run->ranks.items[i];
        for (size_t thread = 0; thread < rank->threads.count; thread++)
            for (uint64_t number = tap->due[rank->threads.first + thread]; number != NO_BLOCK;
                 number = tap->following[number])
                if (hp_block_read(&reader, rank, number, &block) == 0)
                    tap->see(tap->context, i, number, &block);
    }
    hp_block_reader_deinit(&reader);
    hp_block_deinit(&block);
}

void hp_tap_finish(struct hp_tap *tap, unsigned threads)
{
    hp_pool_run(hp_pool_size(threads, tap->run->ranks.count), see_the_rest, tap);
    free(tap->following);
    free(tap->due);
    tap->following = tap->due = NULL;
}
