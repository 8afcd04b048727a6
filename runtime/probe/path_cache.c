#include "runtime/probe/path_cache.h"

#include "runtime/probe/lane.h"
#include "runtime/probe/origin.h"
#include "runtime/probe/pages.h"
#include "runtime/probe/stack.h"

#include <errno.h>

struct lesson {
    struct hp_thread *thread;
    const struct hp_callee *callee;
    struct hp_call_site site;
    struct hp_registers registers;
    const struct hp_path_entry *entry;
};

void hp_path_cache_clear(struct hp_path_cache *cache)
{
    if (!cache->words) {
        cache->words = cache->small_words;
        cache->capacity = HP_PATH_CACHE_SMALL_WORDS;
    }
    cache->generation = hp_module_generation;
    cache->used = 1;
    cache->next_number = HP_SCRATCH_PATH + 1;
    memset(cache->buckets, 0, sizeof cache->buckets);
}

static size_t words_for(size_t check_count)
{
    return sizeof(struct hp_path_entry) / sizeof(uint64_t) + 2 * check_count;
}

static void load_stack(const struct lesson *lesson)
{
    if (lesson->site.frame) {
        hp_stack_capture(lesson->thread, lesson->registers);
        return;
    }
    const struct hp_origin *origin = lesson->site.return_address;
    struct hp_stack *stack = &lesson->thread->lane->stack;
    stack->source_count = 0;
    stack->frames[0] = origin->body;
    stack->frame_count = origin->body != 0;
    hp_origin_append(origin, stack);
}

static void add_check(struct hp_path_entry *entry, const uintptr_t *source)
{
    entry->checks[entry->check_count].source = source;
    entry->checks[entry->check_count++].word = *source;
}

/* Entries are linked by their indices, so they can be moved. */
static bool enlarge(struct hp_path_cache *cache)
{
    if (cache->capacity == HP_PATH_CACHE_LARGE_WORDS)
        return false;
    uint64_t *words = hp_pages_map(HP_PATH_CACHE_LARGE_WORDS * sizeof *words, -1, HP_OPTIONAL);
    if (!words)
        return false;
    cache->words = memcpy(words, cache->words, cache->used * sizeof *words);
    cache->capacity = HP_PATH_CACHE_LARGE_WORDS;
    return true;
}

static void learn(void *argument)
{
    struct lesson *lesson = argument;
    struct hp_path_cache *cache = &lesson->thread->lane->paths;
    const struct hp_stack *stack = &lesson->thread->lane->stack;
    load_stack(lesson);
    if (cache->next_number == HP_MAX_PATH_NUMBERS ||
        (cache->used + words_for(stack->source_count + 1) > cache->capacity && !enlarge(cache)))
        hp_path_cache_clear(cache);
    if (!hp_stack_define(lesson->thread, cache->next_number, lesson->callee->kind,
                         lesson->callee->name))
        return;

    uint32_t *bucket = hp_path_bucket(cache, lesson->site);
    struct hp_path_entry *entry = (struct hp_path_entry *)&cache->words[cache->used];
    *entry = (struct hp_path_entry){.callee = lesson->callee,
                                    .site = lesson->site,
                                    .next = *bucket,
                                    .number = (uint16_t)cache->next_number++};
    uint32_t first = 0; /* the checks begin with the wrapper's own return address */
    while (first + 1 < stack->source_count &&
           (const void *)stack->sources[first + 1] < lesson->site.frame)
        first++;
    for (uint32_t i = first; i < stack->source_count; i++)
        add_check(entry, stack->sources[i]);
    /* A worker's stack is the same whoever began its region. */
    if (lesson->site.frame && lesson->thread->origin)
        add_check(entry, (const uintptr_t *)&lesson->thread->origin);
    lesson->entry = entry;
    *bucket = cache->used;
    cache->used += words_for(entry->check_count);
}

const struct hp_path_entry *hp_path_cache_learn(struct hp_thread *thread,
                                                const struct hp_callee *callee,
                                                struct hp_call_site site)
{
    if (!hp_recording)
        return NULL;
    int saved_errno = errno;
    struct lesson lesson = {thread, callee, site, hp_arch_here(), NULL};
    hp_lane_work(thread->lane, learn, &lesson);
    errno = saved_errno;
    return lesson.entry;
}
