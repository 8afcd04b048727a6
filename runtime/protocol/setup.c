#include "runtime/protocol/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The text is the version, the bytes before `folder` in hex, and the folder. */
#define PREFIX HP_VERSION ":"
enum {
    FIXED_BYTES = offsetof(struct hp_setup, folder)
};

static const char digits[] = "0123456789abcdef";

static char *write_hex(char *text, const void *bytes, size_t count)
{
    for (const unsigned char *byte = bytes; count--; byte++) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 15];
    }
    return text;
}

bool hp_setup_export(const struct hp_setup *setup)
{
    char text[sizeof PREFIX + 2 * FIXED_BYTES + PATH_MAX] = PREFIX;
    char *end = write_hex(text + strlen(PREFIX), setup, FIXED_BYTES);
    snprintf(end, PATH_MAX, "%s", setup->folder);
    return setenv(HP_SETUP_VARIABLE, text, 1) == 0;
}

bool hp_setup_import(struct hp_setup *setup)
{
    const char *text = getenv(HP_SETUP_VARIABLE);
    if (!text || strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return false;
    text += strlen(PREFIX);
    if (strspn(text, digits) != 2 * (size_t)FIXED_BYTES)
        return false;
    unsigned char *bytes = (unsigned char *)setup;
    for (size_t i = 0; i < FIXED_BYTES; i++, text += 2)
        bytes[i] = (strchr(digits, text[0]) - digits) << 4 | (strchr(digits, text[1]) - digits);
    snprintf(setup->folder, sizeof setup->folder, "%s", text);
    return setup->clock.ns_per_tick != 0;
}

socklen_t hp_setup_address(uint64_t number, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX, .sun_path = "\0hprof-"};
    char *end = write_hex(address->sun_path + sizeof "hprof-", &number, sizeof number);
    return (socklen_t)(end - (char *)address);
}

int hp_node_lock_try(uint64_t number)
{
    struct sockaddr_un address;
    socklen_t length = hp_setup_address(number, &address);
    int lock_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (lock_fd < 0 || bind(lock_fd, (struct sockaddr *)&address, length) == 0)
        return lock_fd;
    int cause = errno;
    close(lock_fd);
    errno = cause;
    return -1;
}

/* Through system calls, since the program calls this too, where libc's are cancellation points. */
bool hp_setup_first_to_warn(const struct hp_setup *setup, const char *mark)
{
    long folder = syscall(SYS_openat, AT_FDCWD, setup->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    long file = syscall(SYS_openat, folder, mark, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool first = file >= 0 || (errno != EEXIST && (setup->flags & HP_SETUP_PRINTS_WARNINGS));
    if (file >= 0)
        syscall(SYS_close, file);
    if (folder >= 0)
        syscall(SYS_close, folder);
    return first;
}
