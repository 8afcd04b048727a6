#include "runtime/collectors/counters/backend/papi.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/counters/backend/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    OLDEST_MAJOR = 6,
    NEWEST_MAJOR = 9,
    NEWEST_MINOR = 9,
    LOCK_RETRY_NS = 50000,
};

static struct hp_papi papi;
static int papi_major;
static const struct hp_shim *shim;

/* Not a mutex, since libhprof reports the program's waits for those. It guards the next two. */
static atomic_flag lock = ATOMIC_FLAG_INIT;
static unsigned set_count;
static bool is_broken;

static __thread struct hp_papi_client *current __attribute__((tls_model("initial-exec")));

/* ---- What PAPI takes for the kernel -------------------------------------------------------- */

static struct hp_papi_descriptor *descriptor_of(int fd)
{
    unsigned number = (unsigned)fd - HP_SHIM_FIRST_FD;
    bool exists = current && number < HP_MAX_PERF_EVENTS && current->descriptors[number].is_open;
    return exists ? &current->descriptors[number] : NULL;
}

static int open_event(const struct perf_event_attr *attributes, int pid, int cpu, int leader_fd)
{
    if (!current)
        return -ENOSYS;
    int fd = HP_SHIM_FIRST_FD;
    while (descriptor_of(fd))
        fd++;
    int event = fd < HP_SHIM_FIRST_FD + HP_MAX_PERF_EVENTS
                    ? hp_perf_events_add(current->events, attributes, pid, cpu)
                    : -EMFILE;
    if (event < 0) {
        current->error = -event;
        return event;
    }
    current->opened |= (uint64_t)1 << event;
    current->descriptors[fd - HP_SHIM_FIRST_FD] = (struct hp_papi_descriptor){
        true, (unsigned)event, leader_fd < 0 ? fd : leader_fd, attributes->read_format};
    return fd;
}

/* The values are scaled already, so PAPI is told that they ran all the time. Members are in the
 * order of their descriptors, which is that in which PAPI opens them. */
static ssize_t read_event(int fd, void *buffer, size_t size)
{
    const struct hp_papi_descriptor *own = descriptor_of(fd);
    if (!own)
        return -EBADF;
    uint64_t words[3 + HP_MAX_PERF_EVENTS];
    bool whole_group = own->read_format & PERF_FORMAT_GROUP;
    size_t count = 0;
    words[count++] = whole_group ? 0 : current->events->items[own->event].value;
    if (own->read_format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        words[count++] = 1;
    if (own->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        words[count++] = 1;
    for (size_t i = 0; whole_group && i < HP_MAX_PERF_EVENTS; i++) {
        const struct hp_papi_descriptor *member = &current->descriptors[i];
        if (member->is_open && member->leader_fd == fd) {
            words[count++] = current->events->items[member->event].value;
            words[0]++;
        }
    }
    if (size < count * sizeof *words)
        return -ENOSPC;
    memcpy(buffer, words, count * sizeof *words);
    return (ssize_t)(count * sizeof *words);
}

static int close_event(int fd)
{
    struct hp_papi_descriptor *descriptor = descriptor_of(fd);
    if (!descriptor)
        return -EBADF;
    descriptor->is_open = false;
    return 0;
}

static const struct hp_shim_host host = {open_event, read_event, close_event};

/* ---- Using it ------------------------------------------------------------------------------ */

static void take_lock(struct hp_papi_client *client)
{
    while (atomic_flag_test_and_set(&lock))
        syscall(SYS_nanosleep, &(struct timespec){0, LOCK_RETRY_NS}, NULL);
    current = client;
    shim->adopt_thread();
}

bool hp_papi_begin(struct hp_papi_client *client)
{
    if (is_broken)
        return false;
    take_lock(client);
    if (papi.register_thread() == HP_PAPI_OK)
        return true;
    hp_papi_end();
    return false;
}

void hp_papi_end(void)
{
    current = NULL;
    atomic_flag_clear(&lock);
}

void hp_papi_restart_in_child(void)
{
    is_broken |= atomic_flag_test_and_set(&lock);
    atomic_flag_clear(&lock);
}

static unsigned long identify_thread(void)
{
    return (unsigned long)current;
}

int hp_papi_create_set(int *set)
{
    *set = HP_PAPI_NULL;
    int status = set_count < HP_PAPI_MAX_SETS ? papi.create_eventset(set) : HP_PAPI_EINVAL;
    set_count += status == HP_PAPI_OK;
    return status;
}

void hp_papi_destroy_set(int *set)
{
    papi.cleanup_eventset(*set);
    set_count -= papi.destroy_eventset(set) == HP_PAPI_OK;
}

bool hp_papi_read(struct hp_papi_client *client, int set, long long *values)
{
    current = client;
    int status = papi.read(set, values);
    current = NULL;
    return status == HP_PAPI_OK;
}

const char *hp_papi_disabled_reason(const char *component_name)
{
    for (int i = 0; i < papi.num_components(); i++) {
        const struct hp_papi_component_info *info = papi.get_component_info(i);
        if (!info || strcmp(info->name, component_name) != 0)
            continue;
        if (papi_major == 6)
            return info->in_6.disabled ? info->in_6.disabled_reason : NULL;
        return info->from_7.disabled ? info->from_7.disabled_reason : NULL;
    }
    return NULL;
}

/* ---- Loading ------------------------------------------------------------------------------- */

/* Without the development package there is only a name with the version in it. */
static void *open_in_folder(Lmid_t space, const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%slibpapi.so", folder);
    void *library = dlmopen(space, path, RTLD_NOW);
    for (int major = NEWEST_MAJOR; !library && major >= OLDEST_MAJOR; major--) {
        for (int minor = NEWEST_MINOR; !library && minor >= 0; minor--) {
            snprintf(path, sizeof path, "%slibpapi.so.%d.%d", folder, major, minor);
            library = dlmopen(space, path, RTLD_NOW);
        }
    }
    return library;
}

static void *open_in_installation(Lmid_t space, const char *root)
{
    static const char *const folders[] = {"lib/", "lib64/", ""};
    void *library = NULL;
    for (size_t i = 0; root && *root && !library && i < HP_COUNT_OF(folders); i++) {
        char folder[PATH_MAX / 2];
        snprintf(folder, sizeof folder, "%s/%s", root, folders[i]);
        library = open_in_folder(space, folder);
    }
    return library;
}

static void *open_library(Lmid_t space, const char *choice, struct hp_error *err)
{
    void *library;
    if (strcmp(choice, HP_PAPI_AUTO) == 0) {
        library = open_in_installation(space, getenv("PAPI_DIR"));
        library = library ? library : open_in_folder(space, "");
        hp_fail(err, "libpapi is not on the library path; install libpapi-dev, load PAPI's module "
                     "or give --papi DIR");
    } else if (!(library = dlmopen(space, choice, RTLD_NOW))) {
        hp_fail(err, "no PAPI can be loaded from %s", dlerror());
        library = open_in_installation(space, choice);
    }
    return library;
}

static bool find_functions(void *library)
{
    bool complete = true;
#define FIND(result, name, parameters)                                                             \
    complete &= (papi.name = dlsym(library, "PAPI_" #name)) != NULL;
    HP_PAPI_FUNCTIONS(FIND)
#undef FIND
    return complete;
}

/* PAPI wants to be told its own version, and refuses any other at no cost. */
static int initialise(struct hp_error *err)
{
    for (int major = OLDEST_MAJOR; major <= NEWEST_MAJOR; major++) {
        for (int minor = 0; minor <= NEWEST_MINOR; minor++) {
            int status = papi.library_init(HP_PAPI_VERSION(major, minor));
            if (status == HP_PAPI_EINVAL)
                continue;
            papi_major = major;
            snprintf(papi.title, sizeof papi.title, "PAPI %d.%d", major, minor);
            if (status > 0)
                status = papi.thread_init(identify_thread);
            if (status != HP_PAPI_OK)
                return hp_fail(err, "%s does not start: %s", papi.title, papi.strerror(status));
            return 0;
        }
    }
    return hp_fail(err, "%s is not a PAPI of version %d to %d", papi.path, OLDEST_MAJOR,
                   NEWEST_MAJOR);
}

/* PAPI_read looks a set up without a lock, in a table that moves when it grows. So it grows now. */
static void reserve_sets(void)
{
    static int sets[HP_PAPI_MAX_SETS];
    size_t count = 0;
    while (count < HP_PAPI_MAX_SETS && hp_papi_create_set(&sets[count]) == HP_PAPI_OK)
        count++;
    for (size_t i = count; i-- > 0;)
        hp_papi_destroy_set(&sets[i]);
}

static int open_namespace(const char *library_folder, Lmid_t *space, struct hp_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" HP_SHIM_LIBRARY, library_folder);
    void *library = dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
    if (!library || dlinfo(library, RTLD_DI_LMID, space) != 0 ||
        !(shim = dlsym(library, HP_SHIM_SYMBOL)))
        return hp_fail(err, "PAPI cannot be loaded: %s", dlerror());
    return shim->start(&host) ? 0 : hp_fail(err, "PAPI cannot be loaded: out of memory");
}

const struct hp_papi *hp_papi_load(const char *choice, const char *library_folder,
                                   struct hp_error *err)
{
    static struct hp_perf_events trial_events; /* PAPI tries some events as it starts */
    static struct hp_papi_client trial = {.events = &trial_events};
    Lmid_t space = 0;
    if (strcmp(choice, HP_PAPI_OFF) == 0) {
        hp_fail(err, "PAPI is switched off");
        return NULL;
    }
    void *library =
        open_namespace(library_folder, &space, err) == 0 ? open_library(space, choice, err) : NULL;
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return NULL;
    papi.path = map->l_name;
    if (!find_functions(library)) {
        hp_fail(err, "%s is not PAPI", papi.path);
        return NULL;
    }
    take_lock(&trial);
    int status = initialise(err);
    if (status == 0)
        reserve_sets();
    hp_papi_end();
    return status == 0 ? &papi : NULL;
}
