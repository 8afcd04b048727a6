#include "merge/waits/tape.h"

#include <stdlib.h>
#include <string.h>

/* In the file, most steps take one word: the gap since the step before, their length and their
 * node. A second word holds the rest of any but a call that did not wait. What does not fit those
 * is stored whole, after a word that says so. */
enum form {
    PLAIN,
    DETAILED,
    WHOLE
};

enum {
    FORM_BITS = 2,
    TIME_BITS = 21, /* a thread has few longer gaps or steps in a second */
    NODE_BITS = 64 - FORM_BITS - 2 * TIME_BITS,
    WHOLE_WORDS = 1 + sizeof(struct hp_tape_step) / sizeof(uint64_t),
};

struct head {
    uint64_t form : FORM_BITS, gap : TIME_BITS, length : TIME_BITS, node : NODE_BITS;
};

struct detail {
    int32_t due; /* from the step's beginning */
    uint32_t cause : HP_LANE_BITS, kind : 3, pattern : 4, uncertain : 1;
};

union hp_tape_word {
    struct head head;
    struct detail detail;
};

struct hp_page_place {
    uint64_t offset;
    uint32_t words, room;
};

void hp_tape_init(struct hp_tape *tape, struct hp_tape_store *store, uint64_t page_steps)
{
    *tape = (struct hp_tape){.store = store, .page_limit = HP_TAPE_PAGES};
    while ((uint64_t)1 << tape->page_bits < page_steps)
        tape->page_bits++;
}

void hp_tape_deinit(struct hp_tape *tape)
{
    for (size_t i = 0; i < HP_TAPE_PAGES; i++)
        free(tape->pages[i].steps);
    free(tape->places.items);
    *tape = (struct hp_tape){0};
}

static size_t page_steps(const struct hp_tape *tape)
{
    return (size_t)1 << tape->page_bits;
}

static size_t steps_on(const struct hp_tape *tape, uint64_t page)
{
    uint64_t first = page << tape->page_bits;
    return first < tape->count ? HP_MIN(tape->count - first, page_steps(tape)) : 0;
}

static union hp_tape_word *packing_room(struct hp_tape *tape)
{
    struct hp_tape_store *store = tape->store;
    store->packed.items = hp_grow(store->packed.items, &store->packed.capacity,
                                  page_steps(tape) * WHOLE_WORDS, sizeof *store->packed.items);
    return store->packed.items;
}

static size_t pack(const struct hp_tape_step *steps, size_t count, union hp_tape_word *words)
{
    union hp_tape_word *out = words;
    int64_t time = 0;
    for (const struct hp_tape_step *step = steps; step < steps + count; step++) {
        uint64_t gap = (uint64_t)(step->begin - time), length = (uint64_t)(step->end - step->begin);
        bool fits = !((gap | length) >> TIME_BITS | step->node >> NODE_BITS);
        if (fits && step->kind == HP_TAPE_CALL && step->due == HP_NOT_DUE) {
            (out++)->head = (struct head){PLAIN, gap, length, step->node};
        } else if (fits && step->due >= step->begin + INT32_MIN &&
                   step->due <= step->begin + INT32_MAX) {
            (out++)->head = (struct head){DETAILED, gap, length, step->node};
            (out++)->detail = (struct detail){(int32_t)(step->due - step->begin), step->cause,
                                              step->kind, step->pattern, step->uncertain};
        } else {
            out->head = (struct head){.form = WHOLE};
            memcpy(out + 1, step, sizeof *step);
            out += WHOLE_WORDS;
        }
        time = step->end;
    }
    return (size_t)(out - words);
}

static void unpack(const union hp_tape_word *words, size_t count, struct hp_tape_step *step)
{
    int64_t time = 0;
    for (const union hp_tape_word *in = words; in < words + count; step++) {
        struct head head = in->head;
        if (head.form == WHOLE) {
            memcpy(step, in + 1, sizeof *step);
            time = step->end;
            in += WHOLE_WORDS;
            continue;
        }
        int64_t begin = time + (int64_t)head.gap;
        time = begin + (int64_t)head.length;
        *step = (struct hp_tape_step){.begin = begin,
                                      .end = time,
                                      .due = HP_NOT_DUE,
                                      .node = head.node,
                                      .kind = HP_TAPE_CALL};
        in++;
        if (head.form == PLAIN)
            continue;
        struct detail detail = (in++)->detail;
        step->due = begin + detail.due;
        step->cause = detail.cause;
        step->kind = detail.kind;
        step->pattern = detail.pattern;
        step->uncertain = detail.uncertain;
    }
}

/* A page that has outgrown its place moves, once, to one that it can never outgrow. */
static void write_back(struct hp_tape *tape, struct hp_page *page)
{
    if (!page->dirty)
        return;
    page->dirty = false;
    while (tape->places.count <= page->number)
        *HP_PUSH(tape->places) = (struct hp_page_place){0};
    struct hp_page_place *place = &tape->places.items[page->number];
    struct hp_spill_file *spool = tape->store->spool;
    union hp_tape_word *words = packing_room(tape);
    place->words = (uint32_t)pack(page->steps, steps_on(tape, page->number), words);
    if (place->words > place->room) {
        place->room = place->room ? (uint32_t)(page_steps(tape) * WHOLE_WORDS) : place->words;
        place->offset = atomic_fetch_add(&spool->size, place->room * sizeof *words);
    }
    hp_spill_file_write(spool, place->offset, words, place->words * sizeof *words);
}

void hp_tape_put_away(struct hp_tape *tape)
{
    for (struct hp_page *page = tape->pages; page < tape->pages + HP_TAPE_PAGES; page++) {
        write_back(tape, page);
        free(page->steps);
        *page = (struct hp_page){0};
    }
    tape->current = NULL;
    tape->page_limit = 1;
}

static void replace(struct hp_tape *tape, struct hp_page *page, uint64_t number)
{
    if (!page->steps)
        page->steps = hp_alloc(page_steps(tape), sizeof *page->steps);
    write_back(tape, page);
    page->number = number;
    if (number >= tape->places.count)
        return;
    struct hp_page_place place = tape->places.items[number];
    union hp_tape_word *words = packing_room(tape);
    if (hp_spill_file_read(tape->store->spool, place.offset, words, place.words * sizeof *words))
        unpack(words, place.words, page->steps);
    else
        for (size_t i = 0; i < page_steps(tape); i++)
            page->steps[i] = (struct hp_tape_step){.kind = HP_TAPE_BLANK};
}

void hp_tape_turn_to(struct hp_tape *tape, uint64_t number)
{
    struct hp_page *found = NULL, *oldest = tape->pages;
    for (struct hp_page *page = tape->pages; page < tape->pages + tape->page_limit; page++) {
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
