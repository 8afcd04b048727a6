/* A preload that mocks a quota on the folder QUOTA_FOLDER, for kernels that are built without
 * quotas. It only reports, and enforces nothing. What lies in the folder counts as used.
 *
 * QUOTA_TYPE is 0, 1 or 2 for the user, the group or the project. QUOTA_KIB and QUOTA_FILES are the
 * soft limits. With QUOTA_LUSTRE it answers as Lustre does, and otherwise as Linux does. */
#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <linux/fs.h>
#include <linux/quota.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    PROJECT = 4711,
    QUOTACTL_FD = 443,
    LUSTRE_QUOTA_OFFSET = 48, /* of qc_dqblk in struct if_quotactl */
};

#define LUSTRE_QUOTACTL 0xc0b066a2ul
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static __thread struct if_dqblk quota;

static uint64_t setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static int count(const char *path, const struct stat *file, int kind)
{
    (void)path, (void)kind;
    quota.dqb_curspace += (uint64_t)file->st_size;
    quota.dqb_curinodes++;
    return 0;
}

static int answer(unsigned command, unsigned type, unsigned id, void *result)
{
    const unsigned ids[] = {geteuid(), getegid(), PROJECT};
    const char *folder = getenv("QUOTA_FOLDER");
    if (!folder || command != Q_GETQUOTA || type != setting("QUOTA_TYPE") || id != ids[type]) {
        errno = ESRCH;
        return -1;
    }
    quota = (struct if_dqblk){.dqb_bsoftlimit = setting("QUOTA_KIB"),
                              .dqb_bhardlimit = 100 * setting("QUOTA_KIB"),
                              .dqb_isoftlimit = setting("QUOTA_FILES")};
    ftw(folder, count, 8);
    memcpy(result, &quota, sizeof quota);
    return 0;
}

long syscall(long number, ...)
{
    static long (*next)(long, ...);
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == QUOTACTL_FD && !setting("QUOTA_LUSTRE"))
        return answer((unsigned)a[1] >> SUBCMDSHIFT, a[1] & SUBCMDMASK, a[2], (void *)a[3]);
    if (!next)
        next = NEXT(syscall);
    return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

int ioctl(int fd, unsigned long request, void *argument)
{
    const uint32_t *words = argument;
    if (request == LUSTRE_QUOTACTL && setting("QUOTA_LUSTRE"))
        return answer(words[0], words[1], words[2], (char *)argument + LUSTRE_QUOTA_OFFSET);
    if (request != FS_IOC_FSGETXATTR)
        return NEXT(ioctl)(fd, request, argument);
    *(struct fsxattr *)argument = (struct fsxattr){.fsx_projid = PROJECT};
    return 0;
}

int fstatfs(int fd, struct statfs *system)
{
    int status = NEXT(fstatfs)(fd, system);
    if (setting("QUOTA_LUSTRE"))
        system->f_type = 0x0bd00bd0;
    return status;
}
