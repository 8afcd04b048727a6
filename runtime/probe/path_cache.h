/* The call path of an intercepted call, usually without unwinding.
 *
 * The key is the callee, the return address and the stack pointer. That alone is wrong whenever two
 * callers have frames of equal size, so an entry also lists where each return address lay on the
 * stack, and is a hit only if all those words are unchanged. */
#ifndef HP_PROBE_PATH_CACHE_H
#define HP_PROBE_PATH_CACHE_H

#include "runtime/probe/api.h"
#include "runtime/probe/modules.h"

enum {
    HP_PATH_CHAIN_LIMIT = 32
};

/* In the cache's `words`, whose indices link the entries; 0 is no entry. */
struct hp_path_entry {
    const struct hp_callee *callee;
    struct hp_call_site site;
    /* Of the OpenMP region that begins here; NULL at first. */
    const struct hp_parallel_origin *origin;
    uint32_t next;
    uint16_t number, check_count;
    struct hp_path_check {
        const uintptr_t *source;
        uintptr_t word;
    } checks[];
};

void hp_path_cache_clear(struct hp_path_cache *cache);

/* Unwinds, gives the stack a path number and remembers it. NULL if the definition was dropped. */
const struct hp_path_entry *hp_path_cache_insert(struct hp_thread *thread,
                                                 const struct hp_callee *callee,
                                                 struct hp_call_site site);

static inline uint32_t *hp_path_bucket(struct hp_path_cache *cache, struct hp_call_site site)
{
    uint64_t hash = ((uintptr_t)site.return_address ^ (uintptr_t)site.frame) * 0x9e3779b97f4a7c15u;
    return &cache->buckets[hash >> __builtin_clzll(HP_PATH_BUCKETS - 1)];
}

static inline bool hp_path_cache_is_stale(const struct hp_path_cache *cache)
{
    return cache->generation != atomic_load_explicit(&hp_module_generation, memory_order_relaxed);
}

/* Checks go outwards and stop at the first difference, so only words of live frames are read. */
static inline bool hp_path_entry_matches_stack(const struct hp_path_entry *entry)
{
    const struct hp_path_check *check = entry->checks, *end = check + entry->check_count;
    for (; check + 4 <= end; check += 4)
        if (HP_UNLIKELY(*check[0].source != check[0].word || *check[1].source != check[1].word ||
                        *check[2].source != check[2].word || *check[3].source != check[3].word))
            return false;
    for (; check < end; check++)
        if (*check->source != check->word)
            return false;
    return true;
}

/* This and hp_path_cache_find need a busy thread that has a buffer. They keep errno, and the entry
 * lasts until the next search. This one returns NULL unless the path is known. */
static inline const struct hp_path_entry *hp_path_cache_look_up(const struct hp_thread *thread,
                                                                const struct hp_callee *callee,
                                                                struct hp_call_site site)
{
    struct hp_path_cache *cache = &thread->buffer->paths;
    if (HP_UNLIKELY(hp_path_cache_is_stale(cache)))
        return NULL;
    uint32_t at = *hp_path_bucket(cache, site);
    for (int tries = 0; at && tries < HP_PATH_CHAIN_LIMIT; tries++) {
        const struct hp_path_entry *entry = (const struct hp_path_entry *)&cache->words[at];
        if (entry->site.return_address == site.return_address && entry->site.frame == site.frame &&
            entry->callee == callee && hp_path_entry_matches_stack(entry))
            return entry;
        at = entry->next;
    }
    return NULL;
}

static inline const struct hp_path_entry *hp_path_cache_find(struct hp_thread *thread,
                                                             const struct hp_callee *callee,
                                                             struct hp_call_site site)
{
    const struct hp_path_entry *entry = hp_path_cache_look_up(thread, callee, site);
    if (entry)
        return entry;
    if (hp_path_cache_is_stale(&thread->buffer->paths))
        hp_path_cache_clear(&thread->buffer->paths);
    return hp_path_cache_insert(thread, callee, site);
}

#endif
