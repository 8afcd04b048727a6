#include "runtime/collectors/cuda/cupti/capture.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FOLDER_VARIABLE "HPROF_CUPTI_CAPTURE"

static atomic_bool capturing;
static int file;             /* never closed, since any thread may be about to write to it */
static _Atomic int64_t room; /* bytes left under --max-size and the limit that raises SIGXFSZ */

/* One appending write for each entry keeps threads apart without a lock, and leaves nothing behind
 * in a buffer when the job is killed. */
static void write_entry(enum hp_capture_type type, const void *body, size_t size, const char *text)
{
    static const char zeros[8];
    size_t length = text ? strlen(text) : 0, padding = 8 - (size + length) % 8;
    struct hp_capture_header header = {sizeof header + size + length + padding, type, size,
                                       hp_clock_ns(CLOCK_REALTIME)};
    struct iovec parts[] = {
        {&header, sizeof header},
        {(void *)body, size},
        {(void *)text, length},
        {(void *)zeros, padding},
    };
    bool fits = atomic_fetch_sub(&room, header.size) >= header.size;
    if (fits && syscall(SYS_writev, file, parts, HP_COUNT_OF(parts)) == header.size)
        return;
    if (atomic_exchange(&capturing, false))
        hp_tracer_warn("the CUPTI capture ends early: %s",
                       fits ? "it cannot be written" : "it has reached its size limit");
}

void hp_capture_start(void)
{
    const char *folder = getenv(FOLDER_VARIABLE);
    if (!folder || !*folder)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rank%d-%d.cupti", folder, hp_api->setup->rank, getpid());
    mkdir(folder, 0777);
    file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0) {
        hp_tracer_warn("cannot create %s: %s; set " FOLDER_VARIABLE " to a writable folder", path,
                       strerror(errno));
        return;
    }
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    room = (int64_t)HP_MIN(HP_MIN(limit.rlim_cur, hp_api->setup->max_size), (uint64_t)INT64_MAX);
    capturing = true;
    uint64_t version = hp_cupti.version;
    write_entry(HP_CAPTURE_START, &version, sizeof version, HP_CAPTURE_MAGIC);
}

void hp_capture_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const CUpti_CallbackData *call, bool failed)
{
    if (!capturing)
        return;
    struct hp_capture_call body = {
        domain, id, call->callbackSite, call->correlationId, (int32_t)syscall(SYS_gettid), failed,
    };
    write_entry(HP_CAPTURE_CALL, &body, sizeof body, call->functionName);
}

void hp_capture_record(const CUpti_Activity *record, size_t size)
{
    if (!capturing)
        return;
    const char *name = NULL;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        name = ((const CUpti_ActivityKernel9 *)record)->name;
    else if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
        name = ((const CUpti_ActivityDevice4 *)record)->name;
    write_entry(HP_CAPTURE_RECORD, record, HP_MIN(size, HP_CAPTURE_MAX_BODY_BYTES), name);
}

void hp_capture_dropped(uint64_t count)
{
    if (capturing)
        write_entry(HP_CAPTURE_DROPPED, &count, sizeof count, NULL);
}

void hp_capture_clocks(void)
{
    uint64_t monotonic_ns = hp_clock_ns(CLOCK_MONOTONIC);
    if (capturing)
        write_entry(HP_CAPTURE_CLOCKS, &monotonic_ns, sizeof monotonic_ns, NULL);
}
