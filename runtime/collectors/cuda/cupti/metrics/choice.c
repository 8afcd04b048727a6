#include "runtime/collectors/cuda/cupti/metrics/choice.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/metrics/session.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATTERN_BYTES = 1024
};

/* A kernel's state is these flags, and above them how many of its launches have been measured. */
enum {
    KNOWN = 1 << 0,
    CHOSEN = 1 << 1,
    COMMUNICATES = 1 << 2,
    PASSED_OVER = 1 << 3,
    ONE_LAUNCH = 1 << 4,
};

static char *patterns;
static uint64_t max_launches;
static char *(*demangle)(const char *, char *, size_t *, int *);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hp_map states; /* by the hash of a name */
static bool any_chosen;

/* Measuring waits for the device. A kernel that communicates may in turn wait for a peer, which may
 * wait for what this rank has yet to launch. */
static atomic_bool may_be_communicating;
static atomic_bool graphs_communicate; /* such a kernel has been captured into one of them */
static __thread bool has_launched;

int hp_launch_filter_start(struct hp_error *err)
{
    const char *kernels = getenv(HP_GPU_KERNELS_VARIABLE);
    const char *launches = getenv(HP_GPU_LAUNCHES_VARIABLE);
    max_launches = launches ? strtoull(launches, NULL, 10) : 1;
    if (!kernels)
        return 0;
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    *(void **)&demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
    patterns = strdup(kernels);
    return patterns ? 0 : hp_fail(err, "out of memory");
}

static bool communicates(const char *kernel)
{
    static const char *const parts[] = {"ncclDevKernel", "ncclSym", "ncclKernel", "nvshmem"};
    for (size_t i = 0; i < HP_COUNT_OF(parts); i++)
        if (strstr(kernel, parts[i]))
            return true;
    return false;
}

/* Up to the next separator outside a template's or a function's arguments. */
static size_t pattern_length(const char *text)
{
    size_t length = 0;
    for (int depth = 0; text[length] && (depth > 0 || !strchr(",|", text[length])); length++)
        depth += (strchr("<(", text[length]) != NULL) - (strchr(">)", text[length]) != NULL);
    return length;
}

static bool matches(const char *kernel)
{
    int status;
    char *plain = demangle ? demangle(kernel, NULL, NULL, &status) : NULL;
    bool found = false;
    for (const char *at = patterns; *at && !found; at += *at != '\0') {
        at += strspn(at, " ");
        char pattern[PATTERN_BYTES];
        size_t length = pattern_length(at);
        snprintf(pattern, sizeof pattern, "*%.*s*", (int)length, at);
        found = length &&
                (fnmatch(pattern, kernel, 0) == 0 || (plain && fnmatch(pattern, plain, 0) == 0));
        at += length;
    }
    hp_program_free(plain);
    return found;
}

/* With the lock held. NULL without memory. */
static uint64_t *state_of(const char *kernel)
{
    uint64_t *state = hp_map_insert(&states, hp_hash_bytes(kernel, strlen(kernel)));
    if (!state || *state)
        return state;
    *state = KNOWN;
    if (communicates(kernel))
        *state |= COMMUNICATES;
    else if (!patterns || matches(kernel))
        *state |= CHOSEN;
    any_chosen |= (*state & CHOSEN) != 0;
    return state;
}

bool hp_launch_filter_wants(const char *kernel, bool captured)
{
    has_launched = true;
    if (!kernel) {
        if (graphs_communicate)
            may_be_communicating = true;
        return false;
    }
    pthread_mutex_lock(&lock);
    uint64_t *state = state_of(kernel);
    if (state && (*state & COMMUNICATES)) {
        may_be_communicating = true;
        if (captured)
            graphs_communicate = true;
    }
    bool wanted = state && (*state & CHOSEN) && *state / ONE_LAUNCH < max_launches;
    if (wanted && may_be_communicating && !patterns) {
        *state |= PASSED_OVER;
        wanted = false;
    }
    pthread_mutex_unlock(&lock);
    return wanted;
}

bool hp_launch_filter_take(const char *kernel)
{
    pthread_mutex_lock(&lock);
    uint64_t *state = state_of(kernel);
    bool taken = state && *state / ONE_LAUNCH < max_launches && (patterns || !may_be_communicating);
    if (taken)
        *state += ONE_LAUNCH;
    pthread_mutex_unlock(&lock);
    return taken;
}

/* Watchdogs and progress threads poll older events all the time, which says nothing. */
void hp_gpu_metrics_note_wait(void)
{
    if (has_launched && atomic_load_explicit(&may_be_communicating, memory_order_relaxed))
        may_be_communicating = false;
}

void hp_launch_filter_finish(void)
{
    pthread_mutex_lock(&lock);
    bool missed = false, unmatched = patterns && states.count && !any_chosen;
    for (size_t i = 0; i < states.capacity; i++) {
        const struct hp_map_slot *slot = &states.slots[i];
        missed |= slot->used && (slot->value & PASSED_OVER) && slot->value < ONE_LAUNCH;
    }
    pthread_mutex_unlock(&lock);
    if (unmatched)
        hp_session_warn("--gpu-kernels '%s' matches no kernel that may be measured; 'hprof-report "
                        "gpu-kernels' lists their names",
                        patterns);
    if (missed)
        hp_session_warn("some kernels have no GPU metrics, because a communication kernel may have "
                        "been running at each of their launches; if the device can be synchronised "
                        "there, name them with --gpu-kernels");
}
