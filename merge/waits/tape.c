#include "merge/waits/tape.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

void hp_tape_deinit(struct hp_tape *tape)
{
    for (size_t i = 0; i < HP_TAPE_PAGES; i++)
        free(tape->pages[i].steps);
    *tape = (struct hp_tape){0};
}

static size_t steps_on(const struct hp_tape *tape, uint64_t page)
{
    uint64_t first = page * HP_PAGE_STEPS;
    return first < tape->count ? HP_MIN(tape->count - first, HP_PAGE_STEPS) : 0;
}

static uint64_t offset_of(const struct hp_tape *tape, uint64_t page)
{
    return tape->offset + page * HP_PAGE_STEPS * sizeof(struct hp_tape_step);
}

static void write_back(struct hp_tape *tape, struct hp_page *page)
{
    if (page->dirty)
        hp_spool_write(tape->spool, offset_of(tape, page->number), page->steps,
                       steps_on(tape, page->number) * sizeof *page->steps);
    page->dirty = false;
}

void hp_tape_put_away(struct hp_tape *tape)
{
    for (struct hp_page *page = tape->pages; page < tape->pages + HP_TAPE_PAGES; page++) {
        write_back(tape, page);
        free(page->steps);
        *page = (struct hp_page){0};
    }
    tape->current = NULL;
}

static void replace(struct hp_tape *tape, struct hp_page *page, uint64_t number)
{
    if (!page->steps)
        page->steps = hp_alloc(HP_PAGE_STEPS, sizeof *page->steps);
    write_back(tape, page);
    page->number = number;
    if (!hp_spool_read(tape->spool, offset_of(tape, number), page->steps,
                       steps_on(tape, number) * sizeof *page->steps))
        for (size_t i = 0; i < HP_PAGE_STEPS; i++)
            page->steps[i] = (struct hp_tape_step){.kind = HP_TAPE_BLANK};
}

void hp_tape_turn_to(struct hp_tape *tape, uint64_t number)
{
    struct hp_page *found = NULL, *oldest = tape->pages;
    for (struct hp_page *page = tape->pages; page < tape->pages + HP_TAPE_PAGES; page++) {
        if (page->steps && page->number == number)
            found = page;
        if (page->used_at < oldest->used_at)
            oldest = page;
    }
    if (!found)
        replace(tape, found = oldest, number);
    found->used_at = ++tape->clock;
    tape->current = found;
}
