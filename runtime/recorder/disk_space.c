#include "runtime/recorder/disk_space.h"

#include "runtime/base/memory.h"

#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifndef SYS_quotactl_fd
#define SYS_quotactl_fd 443 /* on every processor */
#endif

enum {
    /* The reserve is a tenth of the capacity, up to these. */
    MAX_RESERVE_BYTES = 1 << 30,
    MAX_RESERVE_FILES = 1000,
    PROJECT_QUOTA = 2,
    LUSTRE_MAGIC = 0x0bd00bd0,
};

static const uint64_t UNKNOWN = (uint64_t)1 << 62;

/* The argument of the ioctl behind llapi_quotactl(3): struct if_quotactl of Lustre 2. */
struct lustre_request {
    uint32_t command, type, id, unused[3];
    uint64_t grace[3];
    struct if_dqblk quota;
    char server[56];
};

_Static_assert(sizeof(struct lustre_request) == 176, "the size is a part of the ioctl's number");
#define LUSTRE_QUOTACTL _IOWR('f', 162, struct lustre_request)

static bool read_quota(int fd, bool is_lustre, int type, uint32_t id, struct if_dqblk *quota)
{
    if (is_lustre) {
        struct lustre_request request = {.command = Q_GETQUOTA, .type = (uint32_t)type, .id = id};
        bool found = ioctl(fd, LUSTRE_QUOTACTL, &request) == 0;
        *quota = request.quota;
        return found;
    }
    unsigned command = QCMD((unsigned)Q_GETQUOTA, type);
    if (syscall(SYS_quotactl_fd, fd, command, id, quota) == 0)
        return true;
    /* Before Linux 5.14 the call takes the device. */
    struct stat folder;
    if (fstat(fd, &folder) < 0 || !major(folder.st_dev))
        return false;
    char device[64];
    snprintf(device, sizeof device, "/dev/block/%u:%u", major(folder.st_dev), minor(folder.st_dev));
    return quotactl((int)command, device, (int)id, (void *)quota) == 0;
}

/* Lowers *spare to what is free beyond the reserve. Returns whether it has. */
static bool lower(uint64_t *spare, uint64_t capacity, uint64_t available, uint64_t max_reserve)
{
    uint64_t left = available - HP_MIN(available, HP_MIN(capacity / 10, max_reserve));
    if (!capacity || left >= *spare)
        return false;
    *spare = left;
    return true;
}

static bool lower_bytes(struct hp_space *space, uint64_t capacity, uint64_t available)
{
    bool lowered = lower(&space->spare_bytes, capacity, available, MAX_RESERVE_BYTES);
    if (capacity)
        space->reserve_bytes = HP_MIN(space->reserve_bytes,
                                      HP_MIN(available, HP_MIN(capacity / 10, MAX_RESERVE_BYTES)));
    return lowered;
}

/* A soft limit turns into a hard one after a while, so the lower of the two counts. 0 is none. */
static uint64_t limit_of(uint64_t soft, uint64_t hard)
{
    return HP_MIN(soft && (soft < hard || !hard) ? soft : hard, UNKNOWN / QIF_DQBLKSIZE);
}

static void apply_quota(struct hp_space *space, int fd, bool is_lustre, int type, uint32_t id)
{
    struct if_dqblk quota = {0};
    if (!read_quota(fd, is_lustre, type, id, &quota))
        return;
    uint64_t bytes = limit_of(quota.dqb_bsoftlimit, quota.dqb_bhardlimit) * QIF_DQBLKSIZE;
    uint64_t files = limit_of(quota.dqb_isoftlimit, quota.dqb_ihardlimit);
    space->is_quota |= lower_bytes(space, bytes, bytes - HP_MIN(bytes, quota.dqb_curspace));
    space->is_file_quota |= lower(&space->spare_files, files,
                                  files - HP_MIN(files, quota.dqb_curinodes), MAX_RESERVE_FILES);
}

struct hp_space hp_space_read(int fd)
{
    struct hp_space space = {UNKNOWN, UNKNOWN, UNKNOWN, false, false};
    struct statfs disk;
    struct stat folder;
    if (fstatfs(fd, &disk) < 0 || fstat(fd, &folder) < 0)
        return space;
    uint64_t block = (uint64_t)(disk.f_frsize ? disk.f_frsize : disk.f_bsize);
    lower_bytes(&space, disk.f_blocks * block, disk.f_bavail * block);
    lower(&space.spare_files, disk.f_files, disk.f_ffree, MAX_RESERVE_FILES);

    bool is_lustre = disk.f_type == LUSTRE_MAGIC;
    apply_quota(&space, fd, is_lustre, USRQUOTA, geteuid());
    apply_quota(&space, fd, is_lustre, GRPQUOTA,
                folder.st_mode & S_ISGID ? folder.st_gid : getegid());
    /* Only root may ask Linux for a project's quota, but ext4 and XFS put it into statfs. */
    struct fsxattr attributes = {0};
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) == 0 && attributes.fsx_projid)
        apply_quota(&space, fd, is_lustre, PROJECT_QUOTA, attributes.fsx_projid);
    return space;
}
