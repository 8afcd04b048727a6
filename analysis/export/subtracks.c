#include "analysis/export/subtracks.h"

#include "analysis/export/names.h"

#include <stdlib.h>
#include <string.h>

/* The ends of the slices that are open in a subtrack, outermost first. */
struct subtrack {
    HP_ARRAY(int64_t) ends;
};

struct layout {
    HP_ARRAY(struct subtrack) subtracks;
    uint64_t row;
};

static int by_place(const void *left, const void *right)
{
    const struct hp_slice *a = left, *b = right;
    if (a->row != b->row)
        return HP_COMPARE(a->row, b->row);
    if (a->subtrack != b->subtrack)
        return HP_COMPARE(a->subtrack, b->subtrack);
    if (a->begin_ns != b->begin_ns)
        return HP_COMPARE(a->begin_ns, b->begin_ns);
    return HP_COMPARE(b->end_ns, a->end_ns);
}

static uint32_t place(struct layout *layout, const struct hp_slice *slice)
{
    for (size_t i = 0; slice->row != layout->row && i < layout->subtracks.count; i++)
        layout->subtracks.items[i].ends.count = 0;
    layout->row = slice->row;
    for (uint32_t number = 0;; number++) {
        if (number == layout->subtracks.count)
            *HP_PUSH(layout->subtracks) = (struct subtrack){0};
        struct subtrack *subtrack = &layout->subtracks.items[number];
        while (subtrack->ends.count &&
               subtrack->ends.items[subtrack->ends.count - 1] <= slice->begin_ns)
            subtrack->ends.count--;
        if (!subtrack->ends.count ||
            (slice->nests && slice->end_ns <= subtrack->ends.items[subtrack->ends.count - 1])) {
            *HP_PUSH(subtrack->ends) = slice->end_ns;
            return number;
        }
    }
}

/* Takes slices that are all in sub-track 0, and returns them with their
 * subtracks. Destroys `unplaced`. */
static struct hp_sorter *lay_out(struct hp_export *export, struct hp_sorter *unplaced, size_t size)
{
    struct hp_sorter *placed =
        hp_sorter_create(export->destination, size, HP_SORTER_BYTES, by_place);
    struct hp_slice *copy = hp_alloc(1, size);
    struct layout layout = {0};
    for (const void *slice; (slice = hp_sorter_peek(unplaced)); hp_sorter_drop(unplaced)) {
        memcpy(copy, slice, size);
        copy->subtrack = place(&layout, copy);
        hp_sorter_add(placed, copy);
    }
    for (size_t i = 0; i < layout.subtracks.count; i++)
        free(layout.subtracks.items[i].ends.items);
    free(layout.subtracks.items);
    free(copy);
    hp_sorter_destroy(unplaced);
    return placed;
}

static bool begins_subtrack(struct hp_slice *last, const struct hp_slice *slice)
{
    bool begins = slice->row != last->row || slice->subtrack != last->subtrack;
    *last = *slice;
    return begins;
}

/* Frees the row's name. */
static void open_subtrack(const struct hp_subtrack_visitor *visitor, char *row_name,
                          uint32_t subtrack)
{
    char *name = subtrack ? hp_format("%s (%u)", row_name, subtrack + 1) : hp_strdup(row_name);
    visitor->open(visitor->context, name);
    free(name);
    free(row_name);
}

static void add_region(void *sorter, const struct hp_region_slice *region)
{
    hp_sorter_add(sorter, region);
}

void hp_subtracks_visit_regions(struct hp_export *export, const struct hp_rank_trace *rank,
                                const struct hp_subtrack_visitor *visitor)
{
    const struct hp_region_slice *region;
    struct hp_sorter *all =
        hp_sorter_create(export->destination, sizeof *region, HP_SORTER_BYTES, by_place);
    hp_region_slices_visit(export, rank, add_region, all);
    all = lay_out(export, all, sizeof *region);
    for (struct hp_slice last = {.subtrack = HP_NONE}; (region = hp_sorter_peek(all));
         hp_sorter_drop(all)) {
        if (begins_subtrack(&last, &region->slice)) {
            char *thread = hp_export_thread_name(export->run, rank->row, region->region.thread);
            open_subtrack(visitor,
                          hp_format("%s %s", thread, region->region.nested ? "regions" : "ranges"),
                          last.subtrack);
            free(thread);
        }
        visitor->region(visitor->context, region);
    }
    hp_sorter_destroy(all);
}

static void add_work(void *sorter, const struct hp_gpu_slice *work)
{
    hp_sorter_add(sorter, work);
}

void hp_subtracks_visit_gpu(struct hp_export_launches *launches, const struct hp_rank_row *rank,
                            const struct hp_subtrack_visitor *visitor)
{
    const struct hp_gpu_slice *work;
    struct hp_sorter *all =
        hp_sorter_create(launches->export->destination, sizeof *work, HP_SORTER_BYTES, by_place);
    hp_gpu_slices_visit(launches, rank, add_work, all);
    all = lay_out(launches->export, all, sizeof *work);
    for (struct hp_slice last = {.subtrack = HP_NONE}; (work = hp_sorter_peek(all));
         hp_sorter_drop(all)) {
        if (begins_subtrack(&last, &work->slice))
            open_subtrack(visitor, hp_gpu_row_name(work), last.subtrack);
        visitor->work(visitor->context, work);
    }
    hp_sorter_destroy(all);
}
