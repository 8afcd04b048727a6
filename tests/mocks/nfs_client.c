/* nfs_client MOUNT SERVER [CACHE PAGE_MS]: a FUSE mock of one NFS client. SERVER and CACHE are
 * folders.
 *
 * Without CACHE it is a client that reads. The kernel keeps what it has learnt of a file's size and
 * time for a minute, as with acregmax=60.
 *
 * With CACHE it is a client that writes. Changes to folders reach the server at once. Data stays in
 * CACHE until fsync or close. Then the changed pages go out in a random order, each taking PAGE_MS,
 * and writes wait meanwhile. */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fuse3/fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE = 4096
};

/* Descriptors of folders. `local` is CACHE, or SERVER again for a client that only reads. */
static int server, local;
static long page_ms;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static const char *relative(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static int result(long status)
{
    return status < 0 ? -errno : (int)status;
}

static void *start(struct fuse_conn_info *connection, struct fuse_config *config)
{
    (void)connection;
    config->attr_timeout = config->entry_timeout = local == server ? 60 : 0;
    config->hard_remove = 1;
    return NULL;
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
    return result(file ? fstat(file->fh, status) : fstatat(local, relative(path), status, 0));
}

static int list(const char *path, void *buffer, fuse_fill_dir_t fill, off_t offset,
                struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    (void)offset, (void)file, (void)flags;
    DIR *folder = fdopendir(openat(local, relative(path), O_RDONLY));
    if (!folder)
        return -errno;
    for (struct dirent *entry; (entry = readdir(folder));)
        fill(buffer, entry->d_name, NULL, 0, 0);
    return closedir(folder);
}

#define ON_BOTH(call, ...)                                                                         \
    result(call(server, __VA_ARGS__) < 0 ? -1 : local == server ? 0 : call(local, __VA_ARGS__))

static int make_folder(const char *path, mode_t mode)
{
    return ON_BOTH(mkdirat, relative(path), mode);
}

static int make_file(const char *path, mode_t mode, dev_t device)
{
    return ON_BOTH(mknodat, relative(path), mode, device);
}

static int remove_file(const char *path)
{
    return ON_BOTH(unlinkat, relative(path), 0);
}

static int rename_in(int folder, const char *from, const char *to)
{
    return renameat(folder, from, folder, to);
}

static int rename_file(const char *from, const char *to, unsigned flags)
{
    return flags ? -EINVAL : ON_BOTH(rename_in, relative(from), relative(to));
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    int fd = openat(local, relative(path), O_RDWR | (file->flags & O_TRUNC));
    file->fh = fd;
    return fd < 0 ? -errno : 0;
}

static int read_file(const char *path, char *bytes, size_t size, off_t at,
                     struct fuse_file_info *file)
{
    (void)path;
    return result(pread(file->fh, bytes, size, at));
}

static int write_file(const char *path, const char *bytes, size_t size, off_t at,
                      struct fuse_file_info *file)
{
    (void)path;
    pthread_mutex_lock(&writing);
    int written = result(pwrite(file->fh, bytes, size, at));
    pthread_mutex_unlock(&writing);
    return written;
}

static int resize(const char *path, off_t size, struct fuse_file_info *file)
{
    (void)path;
    return file ? result(ftruncate(file->fh, size)) : -EOPNOTSUPP;
}

static void send_pages(int from, int to)
{
    size_t count = (lseek(from, 0, SEEK_END) + PAGE - 1) / PAGE;
    off_t *order = calloc(count + 1, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        size_t place = random() % (i + 1);
        order[i] = order[place];
        order[place] = i * PAGE;
    }
    for (size_t i = 0; i < count; i++) {
        char new[PAGE], old[PAGE];
        ssize_t size = pread(from, new, PAGE, order[i]);
        if (size > 0 && (pread(to, old, size, order[i]) != size || memcmp(old, new, size) != 0) &&
            pwrite(to, new, size, order[i]) == size)
            usleep(page_ms * 1000);
    }
    free(order);
}

static int write_back(const char *path, struct fuse_file_info *file)
{
    int to = path && local != server ? openat(server, relative(path), O_RDWR) : -1;
    if (to < 0)
        return 0;
    int is_rank_file = strstr(path, ".h5") != NULL;
    if (is_rank_file)
        pthread_mutex_lock(&writing);
    send_pages(file->fh, to);
    if (is_rank_file)
        pthread_mutex_unlock(&writing);
    return close(to);
}

static int sync_file(const char *path, int only_data, struct fuse_file_info *file)
{
    (void)only_data;
    return write_back(path, file);
}

static int release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return close(file->fh);
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = start,
        .getattr = get_attributes,
        .readdir = list,
        .mkdir = make_folder,
        .mknod = make_file,
        .unlink = remove_file,
        .rename = rename_file,
        .open = open_file,
        .read = read_file,
        .write = write_file,
        .truncate = resize,
        .flush = write_back,
        .fsync = sync_file,
        .release = release,
    };
    if (argc != 3 && argc != 5)
        return 2;
    local = server = open(argv[2], O_RDONLY);
    if (argc == 5) {
        local = open(argv[3], O_RDONLY);
        page_ms = atol(argv[4]);
    }
    char *arguments[] = {argv[0], "-f", argv[1], NULL};
    return fuse_main(3, arguments, &operations, NULL);
}
