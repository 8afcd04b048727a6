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
    char *path = hp_format("%s/.hprof-spill-XXXXXX", folder);
    fd = mkostemp(path, O_CLOEXEC);
    int cause = errno;
    if (fd >= 0)
        unlink(path);
    free(path);
    errno = cause;
    return fd;
}

int hp_spill_file_init(struct hp_spill_file *spill, const char *folder, struct hp_error *err)
{
    *spill = (struct hp_spill_file){.fd = open_nameless(folder), .folder = folder};
    if (spill->fd < 0)
        spill->failure = errno;
    return hp_spill_file_check(spill, err);
}

void hp_spill_file_deinit(struct hp_spill_file *spill)
{
    if (spill->fd >= 0)
        close(spill->fd);
    spill->fd = -1;
}

/* Takes the result of one read or write, and returns the bytes that it moved. */
static size_t progress_of(struct hp_spill_file *spill, ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EINTR))
        spill->failure = result ? errno : EIO;
    return result > 0 ? (size_t)result : 0;
}

void hp_spill_file_write(struct hp_spill_file *spill, uint64_t offset, const void *bytes,
                         size_t size)
{
    for (size_t done = 0; done < size && !spill->failure;)
        done += progress_of(spill, pwrite(spill->fd, (const char *)bytes + done, size - done,
                                          (off_t)(offset + done)));
}

uint64_t hp_spill_file_append(struct hp_spill_file *spill, const void *bytes, size_t size)
{
    uint64_t offset = atomic_fetch_add(&spill->size, size);
    hp_spill_file_write(spill, offset, bytes, size);
    return offset;
}

bool hp_spill_file_read(struct hp_spill_file *spill, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !spill->failure;)
        done += progress_of(
            spill, pread(spill->fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
    return !spill->failure;
}

void hp_spill_file_discard(struct hp_spill_file *spill, uint64_t offset, size_t size)
{
    fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

int hp_spill_file_check(const struct hp_spill_file *spill, struct hp_error *err)
{
    return spill->failure ? hp_merge_output_fail(spill->folder, spill->failure, err) : 0;
}
