#include "runtime/probe/parallel_origin.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/probe/heap.h"

enum {
    SLOTS = 16384,
    MAX_ORIGINS = SLOTS / 2,
};

static _Atomic uint32_t origin_count;
static const struct hp_parallel_origin *_Atomic slots[SLOTS];

static const struct hp_parallel_origin *create(const struct hp_captured_stack *callers,
                                               uint64_t body, uint64_t hash)
{
    size_t size =
        sizeof(struct hp_parallel_origin) + callers->frame_count * sizeof *callers->frames;
    struct hp_parallel_origin *origin =
        origin_count < MAX_ORIGINS ? hp_heap_alloc_permanent(size) : NULL;
    if (!origin)
        return NULL;
    *origin = (struct hp_parallel_origin){.hash = hash,
                                          .body = body,
                                          .number = ++origin_count,
                                          .frame_count = callers->frame_count,
                                          .truncated = callers->truncated};
    memcpy(origin->frames, callers->frames, callers->frame_count * sizeof *origin->frames);
    return origin;
}

const struct hp_parallel_origin *hp_parallel_origin_intern(const struct hp_captured_stack *callers,
                                                           uint64_t body)
{
    static const struct hp_parallel_origin unknown = {.truncated = true};
    uint64_t hash = hp_hash_bytes(callers->frames, callers->frame_count * sizeof *callers->frames);
    hash = hp_hash_mix(hp_hash_mix(hash, body), callers->truncated);
    const struct hp_parallel_origin *made = NULL;
    for (size_t slot = hash % SLOTS;; slot = (slot + 1) % SLOTS) {
        const struct hp_parallel_origin *found = slots[slot];
        if (!found && !made && !(made = create(callers, body, hash)))
            return &unknown;
        if (!found && atomic_compare_exchange_strong(&slots[slot], &found, made))
            return made;
        if (found->hash == hash)
            return found;
    }
}

void hp_parallel_origin_append(const struct hp_parallel_origin *origin,
                               struct hp_captured_stack *stack)
{
    uint32_t count = HP_MIN(origin->frame_count, HP_MAX_FRAMES - stack->frame_count);
    memcpy(stack->frames + stack->frame_count, origin->frames, count * sizeof *stack->frames);
    stack->frame_count += count;
    stack->truncated = origin->truncated || count < origin->frame_count;
}
