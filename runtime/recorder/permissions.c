#include "runtime/recorder/permissions.h"

#include "runtime/base/memory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL "system.posix_acl_access"

/* Who gets past a file or a folder. */
struct readers {
    bool everyone, group; /* the second: all members of the copy's group */
};

/* `bit` is what it takes, as the bit for others. A member of the file's own group is never judged
 * by that bit, and any user may be one. An access control list may shut out anybody. */
static void narrow(struct readers *readers, const struct stat *file, bool has_acl, mode_t bit,
                   gid_t group)
{
    bool members = !has_acl && (file->st_mode & bit << 3), others = file->st_mode & bit;
    readers->everyone &= members && others;
    readers->group &= members && (others || file->st_gid == group);
}

static struct readers readers_of(int original, const char *path, gid_t group)
{
    struct stat file;
    if (!path || fstat(original, &file) < 0)
        return (struct readers){false, false};
    struct readers readers = {true, true};
    narrow(&readers, &file, fgetxattr(original, ACL, NULL, 0) > 0, S_IROTH, group);
    char *folder = hp_strdup(path);
    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (stat(folder, &file) < 0)
            file.st_mode = 0;
        narrow(&readers, &file, getxattr(folder, ACL, NULL, 0) > 0, S_IXOTH, group);
    }
    free(folder);
    return readers;
}

enum hp_readers hp_permissions_readers(int folder, int original, const char *path)
{
    struct stat parent;
    bool inherits = fstat(folder, &parent) == 0 && (parent.st_mode & S_ISGID);
    struct readers readers = readers_of(original, path, inherits ? parent.st_gid : getegid());
    return readers.everyone ? HP_READERS_EVERYONE
           : readers.group  ? HP_READERS_GROUP
                            : HP_READERS_USER;
}

bool hp_permissions_suit(int copy, int original, const char *path)
{
    struct stat file;
    if (fstat(copy, &file) < 0)
        return false;
    struct readers readers = readers_of(original, path, file.st_gid);
    bool allows_group = readers.group && fgetxattr(copy, ACL, NULL, 0) <= 0;
    return readers.everyone || !(file.st_mode & (allows_group ? S_IROTH : S_IROTH | S_IRGRP));
}

int hp_permissions_create(int folder, const char *name, int original, const char *path, mode_t mask)
{
    bool is_public = readers_of(original, path, 0).everyone;
    int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, is_public ? 0666 : 0600);
    /* Only now is its group known. With a list inherited from the folder, the group's bits would
     * let in all whom that names. */
    struct stat copy;
    if (fd >= 0 && !is_public && fstat(fd, &copy) == 0 && fgetxattr(fd, ACL, NULL, 0) <= 0 &&
        (0060 & ~mask) && readers_of(original, path, copy.st_gid).group)
        fchmod(fd, 0660 & ~mask);
    return fd;
}
