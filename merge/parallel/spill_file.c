#include "merge/parallel/spill_file.h"

#include "merge/run/output.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* A file that never has a name cannot be left behind by a kill. NFS has no such files. */
static int open_nameless(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;
    char *path = hp_format("%s/.hprof-spool-XXXXXX", folder);
    fd = mkostemp(path, O_CLOEXEC);
    int cause = errno;
    if (fd >= 0)
        unlink(path);
    free(path);
    errno = cause;
    return fd;
}

int hp_spill_file_init(struct hp_spill_file *spool, const char *folder, struct hp_error *err)
{
    *spool = (struct hp_spill_file){.fd = open_nameless(folder), .folder = folder};
    if (spool->fd < 0)
        spool->failure = errno;
    return hp_spill_file_check(spool, err);
}

void hp_spill_file_deinit(struct hp_spill_file *spool)
{
    if (spool->fd >= 0)
        close(spool->fd);
    spool->fd = -1;
}

/* Takes the result of one read or write, and returns the bytes that it moved. */
static size_t progress_of(struct hp_spill_file *spool, ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EINTR))
        spool->failure = result ? errno : EIO;
    return result > 0 ? (size_t)result : 0;
}

void hp_spill_file_write(struct hp_spill_file *spool, uint64_t offset, const void *bytes,
                         size_t size)
{
    for (size_t done = 0; done < size && !spool->failure;)
        done += progress_of(spool, pwrite(spool->fd, (const char *)bytes + done, size - done,
                                          (off_t)(offset + done)));
}

uint64_t hp_spill_file_append(struct hp_spill_file *spool, const void *bytes, size_t size)
{
    uint64_t offset = atomic_fetch_add(&spool->size, size);
    hp_spill_file_write(spool, offset, bytes, size);
    return offset;
}

bool hp_spill_file_read(struct hp_spill_file *spool, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !spool->failure;)
        done += progress_of(
            spool, pread(spool->fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
    return !spool->failure;
}

int hp_spill_file_check(const struct hp_spill_file *spool, struct hp_error *err)
{
    return spool->failure ? hp_output_fail(spool->folder, spool->failure, err) : 0;
}
