#include "merge/input/thread_names.h"

#include <stdlib.h>
#include <string.h>

#define KEY_PREFIX "thread_name "

void hp_thread_names_import(struct hp_run *run, const struct hp_rank_file *file, int32_t rank)
{
    const struct hp_metadata_row *metadata = file->tables[HP_TABLE_METADATA];
    struct hp_map by_tid = {0}; /* to the last name */
    for (size_t i = 0; i < file->state.rows[HP_TABLE_METADATA]; i++) {
        const char *key = hp_rank_file_string(file, metadata[i].key);
        if (strncmp(key, KEY_PREFIX, strlen(KEY_PREFIX)) == 0)
            *hp_map_at(&by_tid, (uint32_t)strtoul(key + strlen(KEY_PREFIX), NULL, 10)) =
                metadata[i].value;
    }
    const struct hp_thread_row *threads = file->tables[HP_TABLE_THREADS];
    for (uint32_t i = 0; by_tid.count && i < file->state.rows[HP_TABLE_THREADS]; i++) {
        const uint64_t *found = hp_map_find(&by_tid, (uint32_t)threads[i].tid);
        uint32_t name = found ? hp_run_string(run, hp_rank_file_string(file, *found)) : 0;
        if (name)
            *HP_PUSH(run->activity.thread_names) =
                (struct hp_thread_name_row){.rank = rank, .thread = i, .name = name};
    }
    hp_map_deinit(&by_tid);
}

static int by_rank_and_thread(const void *left, const void *right)
{
    const struct hp_thread_name_row *a = left, *b = right;
    return a->rank != b->rank ? HP_COMPARE(a->rank, b->rank) : HP_COMPARE(a->thread, b->thread);
}

void hp_thread_names_sort(struct hp_activity *activity)
{
    hp_sort(activity->thread_names.items, activity->thread_names.count,
            sizeof *activity->thread_names.items, by_rank_and_thread);
}

const char *hp_thread_name(const struct hp_activity *activity, const char *strings, int32_t rank,
                           uint32_t thread)
{
    if (!activity->thread_names.count)
        return NULL;
    const struct hp_thread_name_row wanted = {.rank = rank, .thread = thread};
    const struct hp_thread_name_row *found =
        bsearch(&wanted, activity->thread_names.items, activity->thread_names.count, sizeof wanted,
                by_rank_and_thread);
    return found ? strings + found->name : NULL;
}
