#include "runtime/probe/maps.h"

#include "runtime/probe/descriptors.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t read_number(const char **at, unsigned base)
{
    uint64_t value = 0;
    for (char c; c = **at, (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); ++*at)
        value = value * base + (c <= '9' ? c - '0' : c - 'a' + 10);
    *at += **at != '\0';
    return value;
}

static struct hp_mapping parse_mapping(const char *at)
{
    struct hp_mapping mapping = {0};
    mapping.start = read_number(&at, 16);
    mapping.end = read_number(&at, 16);
    if (strnlen(at, 5) < 5)
        return (struct hp_mapping){.path = ""};
    mapping.executable = at[2] == 'x';
    at += 5;
    mapping.offset = read_number(&at, 16);
    read_number(&at, 16); /* the device */
    read_number(&at, 16);
    mapping.inode = read_number(&at, 10);
    mapping.path = at + strspn(at, " ");
    return mapping;
}

static void visit_lines(int fd, struct hp_maps_buffer *buffer,
                        bool (*visit)(const struct hp_mapping *, void *), void *context)
{
    char *text = buffer->text;
    size_t held = 0;
    for (long got; (got = syscall(SYS_read, fd, text + held, sizeof buffer->text - held)) > 0;) {
        char *line = text, *end = text + held + got;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            struct hp_mapping mapping = parse_mapping(line);
            if (!visit(&mapping, context))
                return;
        }
        held = end - line;
        memmove(text, line, held);
    }
}

/* /proc/self/maps is empty once the main thread has exited; a thread's own never is. */
void hp_maps_visit(struct hp_maps_buffer *buffer, bool (*visit)(const struct hp_mapping *, void *),
                   void *context)
{
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        visit_lines(fd, buffer, visit, context);
        syscall(SYS_close, fd);
    }
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
}
