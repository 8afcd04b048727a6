#include "runtime/probe/path_cache.h"

#include "runtime/probe/pages.h"
#include "runtime/probe/parallel_origin.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread_buffer.h"

#include <errno.h>

struct insertion {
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

static void load_stack(const struct insertion *insertion)
{
    if (insertion->site.frame) {
        hp_stack_capture(insertion->thread, insertion->registers);
        return;
    }
    const struct hp_parallel_origin *origin = insertion->site.return_address;
    struct hp_captured_stack *stack = &insertion->thread->buffer->stack;
    stack->source_count = 0;
    stack->frames[0] = origin->body;
    stack->frame_count = origin->body != 0;
    hp_parallel_origin_append(origin, stack);
}

static void add_check(struct hp_path_entry *entry, const uintptr_t *source)
{
    entry->checks[entry->check_count].source = source;
    entry->checks[entry->check_count++].word = *source;
}

/* A cache moves to its large size once, when the small one is full, at about a hundred paths.
 * Entries are linked by their indices, so they can be moved. */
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

static void insert(void *argument)
{
    struct insertion *insertion = argument;
    struct hp_path_cache *cache = &insertion->thread->buffer->paths;
    const struct hp_captured_stack *stack = &insertion->thread->buffer->stack;
    load_stack(insertion);
    if (cache->next_number == HP_MAX_PATH_NUMBERS ||
        (cache->used + words_for(stack->source_count + 1) > cache->capacity && !enlarge(cache)))
        hp_path_cache_clear(cache);
    if (!hp_stack_define_path(insertion->thread, cache->next_number, insertion->callee->kind,
                              insertion->callee->name))
        return;

    uint32_t *bucket = hp_path_bucket(cache, insertion->site);
    struct hp_path_entry *entry = (struct hp_path_entry *)&cache->words[cache->used];
    *entry = (struct hp_path_entry){.callee = insertion->callee,
                                    .site = insertion->site,
                                    .next = *bucket,
                                    .number = (uint16_t)cache->next_number++};
    uint32_t first = 0; /* the checks begin with the wrapper's own return address */
    while (first + 1 < stack->source_count &&
           (const void *)stack->sources[first + 1] < insertion->site.frame)
        first++;
    for (uint32_t i = first; i < stack->source_count; i++)
        add_check(entry, stack->sources[i]);
    /* A worker's stack is the same whoever began its region. */
    if (insertion->site.frame && insertion->thread->origin)
        add_check(entry, (const uintptr_t *)&insertion->thread->origin);
    insertion->entry = entry;
    *bucket = cache->used;
    cache->used += words_for(entry->check_count);
}

const struct hp_path_entry *hp_path_cache_insert(struct hp_thread *thread,
                                                 const struct hp_callee *callee,
                                                 struct hp_call_site site)
{
    if (!hp_recording)
        return NULL;
    int saved_errno = errno;
    struct insertion insertion = {thread, callee, site, hp_arch_here(), NULL};
    hp_call_on_work_stack(thread->buffer, insert, &insertion);
    errno = saved_errno;
    return insertion.entry;
}
