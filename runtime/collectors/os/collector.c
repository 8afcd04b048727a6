#include "runtime/collectors/os/wrapper.h"
#include "runtime/probe/hooks.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DECIMAL_DIGITS = 10 /* of an int */
};

_Atomic uint32_t hp_descriptor_generations[HP_DESCRIPTOR_CLASSES];

void hp_os_forget_descriptor(int fd)
{
    if (fd >= 0)
        hp_descriptor_generations[fd % HP_DESCRIPTOR_CLASSES]++;
}

/* Runs on the work stack, which has room for a path. */
static void name_file(void *argument)
{
    int fd = *(const int *)argument;
    uint64_t key = hp_os_file_key(fd);
    static const char folder[] = "/proc/thread-self/fd/";
    char link[sizeof folder + DECIMAL_DIGITS], *at = link + sizeof link - 1, path[PATH_MAX];
    *at = '\0';
    for (int rest = fd; rest || !*at; rest /= 10)
        *--at = (char)('0' + rest % 10);
    at = memcpy(at - strlen(folder), folder, sizeof folder - 1);
    long length = syscall(SYS_readlinkat, AT_FDCWD, at, path, sizeof path - 1);
    path[length > 0 ? length : 0] = '\0';
    hp_statistics_assign_slot(&hp_self, hp_os_file_slot(fd), key, HP_STATISTICS_FILE, path,
                              HP_NONE);
}

struct hp_call_statistics *hp_os_introduce_file(struct hp_thread *thread, int fd)
{
    struct hp_critical_section section;
    if (!hp_critical_section_enter(thread, &section))
        return NULL;
    hp_call_on_work_stack(thread->buffer, name_file, &fd);
    hp_critical_section_leave(thread, &section);
    return &hp_thread_statistics_of(thread)->slots[hp_os_file_slot(fd)];
}

void hp_os_begin_summed(struct hp_os_call *call, struct hp_summed_function *function,
                        const void *code, int fd)
{
    struct hp_thread *thread = &hp_self;
    struct hp_call_statistics *statistics = hp_statistics_of_function(thread, function);
    if (!statistics)
        return;
    call->file = hp_os_file(thread, fd);
    call->fd = fd;
    call->begin = hp_os_call_open(thread, function, statistics, code);
    if (call->begin)
        call->function = function;
}

static void add_to_file(struct hp_call_statistics *file, uint64_t ticks,
                        struct hp_os_outcome outcome)
{
    file->calls++;
    file->ticks += ticks;
    file->read += outcome.read;
    file->written += outcome.written;
}

void hp_os_end_summed(const struct hp_os_call *call, struct hp_os_outcome outcome)
{
    uint64_t ticks = hp_os_call_close(call->function, call->site, call->begin, call->fd);
    if (!hp_self.sums_os_calls)
        return;
    struct hp_call_statistics *statistics =
        &hp_thread_statistics_of(&hp_self)->slots[call->function->slot];
    statistics->read += outcome.read;
    statistics->written += outcome.written;
    if (call->file)
        add_to_file(call->file, ticks, outcome);
}

void hp_os_end_opening(struct hp_os_call *call, int fd)
{
    hp_os_forget_descriptor(fd);
    if (!call->function)
        return;
    uint64_t ticks = hp_os_call_close(call->function, call->site, call->begin, fd);
    struct hp_call_statistics *file = hp_self.sums_os_calls ? hp_os_file(&hp_self, fd) : NULL;
    if (file)
        add_to_file(file, ticks, HP_NO_BYTES);
}

/* The file is not looked up for this, since programs close whole ranges of descriptors blindly. */
void hp_os_begin_closing(struct hp_os_call *call, struct hp_summed_function *function,
                         const void *code, int fd, struct hp_call_site site)
{
    hp_os_begin(call, function, code, HP_NO_FILE, site);
    if (call->function)
        call->file = hp_os_known_file(&hp_self, fd);
    hp_os_forget_descriptor(fd);
}

/* It needs no hooks: its wrappers do the work, and the probe keeps the statistics
 * of summed calls. */
const struct hp_collector hp_os_collector = {0};
