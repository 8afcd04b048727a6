#include "runtime/base/arena.h"

#include <stdlib.h>
#include <sys/mman.h>

static const size_t HUGE_PAGE = 2 << 20, MAX_BLOCK = 16 << 20;

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* Blocks double, so that a small arena takes no huge page. */
static void add_block(struct hp_arena *arena, size_t min_size)
{
    size_t size = HP_MAX(min_size, HP_MIN(arena->total, MAX_BLOCK));
    size_t alignment = size < HUGE_PAGE ? HP_CACHE_LINE : HUGE_PAGE;
    arena->left = round_up(size, alignment);
    arena->next = aligned_alloc(alignment, arena->left);
    if (!arena->next)
        hp_out_of_memory();
    if (alignment == HUGE_PAGE)
        madvise(arena->next, arena->left, MADV_HUGEPAGE);
    arena->total += arena->left;
    *HP_PUSH(arena->blocks) = arena->next;
}

void *hp_arena_alloc(struct hp_arena *arena, size_t size)
{
    size = round_up(HP_MAX(size, 1), HP_CACHE_LINE);
    if (size > arena->left)
        add_block(arena, size);
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

void hp_arena_deinit(struct hp_arena *arena)
{
    for (size_t i = 0; i < arena->blocks.count; i++)
        free(arena->blocks.items[i]);
    free(arena->blocks.items);
    *arena = (struct hp_arena){0};
}
