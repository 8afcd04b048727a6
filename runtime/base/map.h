/* A hash map from 64-bit keys to 64-bit values. Not thread safe. It reports a lack of memory
 * instead of exiting, because the MPI wrappers use it inside the profiled program. */
#ifndef HP_BASE_MAP_H
#define HP_BASE_MAP_H

#include "runtime/base/memory.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hp_map_slot {
    uint64_t key, value;
    bool used;
};

/* All zeros is an empty map. To visit it, walk `slots` up to `capacity` and test `used`. */
struct hp_map {
    struct hp_map_slot *slots;
    size_t capacity, count;
};

static inline size_t hp_map_home(const struct hp_map *map, uint64_t key)
{
    return (size_t)((unsigned __int128)(key * 0x9e3779b97f4a7c15u) * map->capacity >> 64);
}

/* The key's slot, or the free slot where it belongs. */
static inline struct hp_map_slot *hp_map_probe(const struct hp_map *map, uint64_t key)
{
    size_t at = hp_map_home(map, key);
    while (map->slots[at].used && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline void hp_map_prefetch(const struct hp_map *map, uint64_t key)
{
    if (map->count)
        hp_prefetch(&map->slots[hp_map_home(map, key)]);
}

/* The address of the key's value, valid until the next insert or remove; NULL if it is absent. */
static inline uint64_t *hp_map_find(const struct hp_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct hp_map_slot *slot = hp_map_probe(map, key);
    return slot->used ? &slot->value : NULL;
}

/* Likewise, but a new key gets the value 0. NULL without memory. */
uint64_t *hp_map_insert(struct hp_map *map, uint64_t key);

/* hp_map_insert, ending the process when memory runs out. Not for use inside the program. */
static inline uint64_t *hp_map_at(struct hp_map *map, uint64_t key)
{
    uint64_t *value = hp_map_find(map, key);
    if (!value)
        value = hp_map_insert(map, key);
    if (!value)
        hp_out_of_memory();
    return value;
}

void hp_map_remove(struct hp_map *map, uint64_t key);
void hp_map_deinit(struct hp_map *map);

/* Folds `value` into `hash`. Communicator ids come from these two, so every rank of a run must
 * compute the same values. */
static inline uint64_t hp_hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ (hash >> 29)) * 0xbf58476d1ce4e5b9u + value + 0x9e3779b97f4a7c15u;
    hash = (hash ^ (hash >> 32)) * 0x94d049bb133111ebu;
    return hash ^ (hash >> 31);
}

uint64_t hp_hash_bytes(const void *bytes, size_t length);

#endif
