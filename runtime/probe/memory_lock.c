/* Keeps hprof's memory out of mlockall, where it would count against `ulimit -l`. */
#include "runtime/probe/maps.h"
#include "runtime/probe/pages.h"
#include "runtime/probe/probe.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_own(const struct hp_mapping *mapping)
{
    return hp_pages_begin_at(mapping->start) || strstr(mapping->path, "/libhprof");
}

static bool unlock_own(const struct hp_mapping *mapping, void *program_bytes)
{
    if (is_own(mapping))
        syscall(SYS_munlock, mapping->start, mapping->end - mapping->start);
    else
        *(uint64_t *)program_bytes += mapping->end - mapping->start;
    return true;
}

/* Like mlockall, this ignores pages that cannot be brought in. */
static bool lock_programs(const struct hp_mapping *mapping, void *flags)
{
    if (!is_own(mapping))
        syscall(SYS_mlock2, mapping->start, mapping->end - mapping->start,
                *(int *)flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
    return true;
}

/* The kernel refuses if the whole address space is larger than the limit. Where only hprof's part
 * makes it so, the program's mappings are locked one by one. */
HP_EXPORT int mlockall(int flags)
{
    int status = HP_NEXT(mlockall)(flags), cause = errno;
    struct hp_maps_buffer *buffer = flags & MCL_CURRENT ? malloc(sizeof *buffer) : NULL;
    uint64_t program_bytes = 0;
    struct rlimit limit;
    if (buffer)
        hp_maps_visit(buffer, unlock_own, &program_bytes);
    if (status != 0 && cause == ENOMEM && program_bytes && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        program_bytes <= limit.rlim_cur) {
        hp_maps_visit(buffer, lock_programs, &flags);
        status = flags & MCL_FUTURE ? (int)syscall(SYS_mlockall, flags & ~MCL_CURRENT) : 0;
    }
    free(buffer);
    errno = cause;
    return status;
}
