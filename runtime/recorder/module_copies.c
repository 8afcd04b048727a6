/* Changes to folders are expensive on a parallel file system, so a node makes a dozen at most: the
 * folder, a file for each of the first modules, and for all others an archive for each kind of
 * readers. Appending is not atomic between nodes, so an archive belongs to the node that creates
 * it. The other nodes have much the same modules. They give that node a second, and then give a
 * file to any that it lacks. */
#include "runtime/recorder/module_copies.h"

#include "runtime/base/clock.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/format/module_archive.h"
#include "runtime/protocol/setup.h"
#include "runtime/recorder/disk_space.h"
#include "runtime/recorder/elf_slim.h"
#include "runtime/recorder/permissions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_IMAGES = 1024, /* the modules of a rank that are saved */
    /* A module gets a file while the folder has fewer entries. The system's libraries leave some of
     * those places to the user's. */
    MAX_FILES = 8,
    MAX_SYSTEM_FILES = 4,
    BLOCK_BYTES = 4096, /* by which a file may take more than its size */
    LOCK_TRIES = 2000,  /* a millisecond apart */
    STACK_BYTES = 256 * 1024,
};

#define DEFERRAL_NS HP_SECOND

static const char *const ARCHIVES[] = {[HP_READERS_USER] = "more-user.a",
                                       [HP_READERS_GROUP] = "more-group.a",
                                       [HP_READERS_EVERYONE] = "more.a"};

struct image {
    char *path, *build_id, *name;
    int pid;
    bool is_system;
    /* For the thread that copies. */
    char *folder; /* RUN/modules */
    int source;
    bool is_at_path;          /* the source was opened by `path` */
    bool is_deferred;         /* the source stays open */
    _Atomic int64_t retry_ns; /* not 0 once the copier has handed a deferred image back */
    struct image *next;
};

static struct image *images[MAX_IMAGES];
static _Atomic uint64_t max_bytes;
static mode_t creation_mask;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER; /* for the next two lines */
static struct image *queue, **queue_end = &queue;
static bool is_copying;
static pthread_t copier;
static bool has_copier; /* to be joined */

void hp_module_copies_set_limit(uint64_t bytes)
{
    max_bytes = bytes;
}

/* ---- Finding the module's file ------------------------------------------------------------- */

/* The recorder's own vDSO is the program's too. Its section headers come last. */
static int open_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0 && write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) < 0) {
        close(fd);
        return -1;
    }
    return fd;
}

static int keep_if_same(int fd, const char *build_id)
{
    char found[HP_BUILD_ID_ROOM] = "";
    if (fd < 0 || (hp_elf_build_id(fd, found) && strcmp(found, build_id) == 0))
        return fd;
    close(fd);
    return -1;
}

static bool is_vdso(const struct image *image)
{
    return strcmp(image->path, "[vdso]") == 0;
}

static int open_module(struct image *image)
{
    if (is_vdso(image))
        return keep_if_same(open_vdso(), image->build_id);
    /* The second finds an executable that has been replaced, the third a container's files. */
    char *candidates[] = {hp_strdup(image->path), hp_format("/proc/%d/exe", image->pid),
                          hp_format("/proc/%d/root%s", image->pid, image->path)};
    int fd = -1;
    for (size_t i = 0; i < HP_COUNT_OF(candidates); i++) {
        if (fd < 0 && (i == 0 || *image->build_id)) {
            fd = keep_if_same(open(candidates[i], O_RDONLY | O_CLOEXEC), image->build_id);
            image->is_at_path = i == 0;
        }
        free(candidates[i]);
    }
    return fd;
}

/* ---- Copying ------------------------------------------------------------------------------- */

static uint64_t lock_number_of(const char *folder, const char *name)
{
    uint64_t hash = hp_hash_mix(hp_hash_bytes(folder, strlen(folder)), geteuid());
    return hp_hash_mix(hash, hp_hash_bytes(name, strlen(name)));
}

/* The recorders of a node take turns to look at the folder and change it. Returns a descriptor to
 * close, or -1 if the holder seems to be stuck. */
static int lock_folder(const char *folder)
{
    int lock = -1;
    for (int i = 0; i < LOCK_TRIES; i++) {
        if ((lock = hp_node_lock_try(lock_number_of(folder, ""))) >= 0 || errno != EADDRINUSE)
            break;
        usleep(1000);
    }
    return lock;
}

struct contents {
    uint64_t count, bytes;
};

static struct contents list_folder(DIR *folder)
{
    struct contents contents = {0, 0};
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct statx file;
        if (*entry->d_name != '.' &&
            statx(dirfd(folder), entry->d_name, AT_STATX_FORCE_SYNC, STATX_SIZE, &file) == 0) {
            contents.count++;
            contents.bytes += file.stx_size + BLOCK_BYTES;
        }
    }
    return contents;
}

/* Tells nodes apart exactly as far as lock_folder does. The caller frees it. */
static char *describe_node(void)
{
    char boot[64] = "";
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        (void)!read(fd, boot, sizeof boot - 1);
        close(fd);
    }
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return hp_format("node %s %s %ju", host, boot, (uintmax_t)network.st_ino);
}

static const struct hp_elf_target NO_TARGET = {.fd = -1};

/* Where others would find the module, or NULL. */
static const char *public_path(const struct image *image)
{
    return is_vdso(image) ? "/" : image->is_at_path ? image->path : NULL;
}

/* Creating the file is the claim among nodes. It gets its full size at once, so that every later
 * look at the folder counts it. A node that finds another to have passed the limit at the same
 * moment gives the room back. */
static struct hp_elf_target claim_file(DIR *folder, const struct image *image, uint64_t size)
{
    int fd = hp_permissions_create(dirfd(folder), image->name, image->source, public_path(image),
                                   creation_mask);
    if (fd < 0 || (ftruncate(fd, (off_t)size) == 0 && list_folder(folder).bytes <= max_bytes))
        return (struct hp_elf_target){.fd = fd};
    (void)!ftruncate(fd, 0);
    close(fd);
    return NO_TARGET;
}

/* The archive for the module's readers. Returns -1 if it is another node's. */
static int open_own_archive(DIR *folder, const struct image *image)
{
    const char *path = public_path(image);
    const char *name = ARCHIVES[hp_permissions_readers(dirfd(folder), image->source, path)];
    char *node = describe_node();
    int fd = openat(dirfd(folder), name, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        fd = hp_permissions_create(dirfd(folder), name, image->source, path, creation_mask);
        hp_archive_append(fd, node, 0);
    }
    if (fd >= 0 && !(hp_archive_find(fd, node, &(struct hp_archive_member){0}) &&
                     hp_permissions_suit(fd, image->source, path))) {
        close(fd);
        fd = -1;
    }
    free(node);
    return fd;
}

static bool is_saved(DIR *folder, const struct image *image)
{
    bool found = faccessat(dirfd(folder), image->name, F_OK, 0) == 0;
    for (size_t i = 0; i < HP_COUNT_OF(ARCHIVES) && !found; i++) {
        int archive = openat(dirfd(folder), ARCHIVES[i], O_RDONLY | O_CLOEXEC);
        if (archive < 0)
            continue;
        found = hp_archive_find(archive, image->name, &(struct hp_archive_member){0});
        close(archive);
    }
    return found;
}

static struct hp_elf_target claim(DIR *folder, struct image *image, uint64_t size, bool has_lock)
{
    bool was_deferred = image->is_deferred;
    image->is_deferred = false;
    if (is_saved(folder, image))
        return NO_TARGET;
    struct contents contents = list_folder(folder);
    struct hp_space space = hp_space_read(dirfd(folder));
    if (contents.bytes + size + 2 * (uint64_t)BLOCK_BYTES > max_bytes || !space.spare_files ||
        size > space.spare_bytes / 2)
        return NO_TARGET;
    if (was_deferred || contents.count < (image->is_system ? MAX_SYSTEM_FILES : MAX_FILES))
        return claim_file(folder, image, size);
    int archive = has_lock ? open_own_archive(folder, image) : -1;
    image->is_deferred = archive < 0;
    uint64_t offset = archive < 0 ? 0 : hp_archive_append(archive, image->name, size);
    if (archive >= 0 && !offset)
        close(archive);
    return offset ? (struct hp_elf_target){archive, offset} : NO_TARGET;
}

static void copy(struct image *image)
{
    uint64_t size = hp_elf_slim(image->source, NO_TARGET);
    if (!size || size > max_bytes)
        return;
    int lock = lock_folder(image->folder);
    DIR *folder = opendir(image->folder);
    if (!folder && errno == ENOENT && (mkdir(image->folder, 0777) == 0 || errno == EEXIST))
        folder = opendir(image->folder);
    struct hp_elf_target target = folder ? claim(folder, image, size, lock >= 0) : NO_TARGET;
    if (folder)
        closedir(folder);
    if (lock >= 0)
        close(lock);
    if (target.fd >= 0) {
        hp_elf_slim(image->source, target);
        close(target.fd);
    }
}

static void *run_copier(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    for (struct image *image; (image = queue);) {
        if (!(queue = image->next))
            queue_end = &queue;
        pthread_mutex_unlock(&queue_lock);
        bool is_retry = image->is_deferred;
        copy(image);
        if (image->is_deferred && !is_retry)
            image->retry_ns = hp_clock_ns(CLOCK_MONOTONIC) + DEFERRAL_NS;
        else
            close(image->source);
        pthread_mutex_lock(&queue_lock);
    }
    is_copying = false;
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

void hp_module_copies_wait(void)
{
    if (has_copier)
        pthread_join(copier, NULL);
    has_copier = false;
}

static void start_copier(void)
{
    hp_module_copies_wait();
    creation_mask = umask(0777);
    umask(creation_mask);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    has_copier = pthread_create(&copier, &attributes, run_copier, NULL) == 0;
    pthread_attr_destroy(&attributes);
    if (!has_copier)
        run_copier(NULL);
}

static void enqueue(struct image *image)
{
    pthread_mutex_lock(&queue_lock);
    image->next = NULL;
    *queue_end = image;
    queue_end = &image->next;
    bool was_copying = is_copying;
    is_copying = true;
    pthread_mutex_unlock(&queue_lock);
    if (!was_copying)
        start_copier();
}

/* ---- Choosing ------------------------------------------------------------------------------ */

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_system_library(const char *path, const struct hp_module_row *row)
{
    return row->size &&
           (starts_with(path, "/usr/lib") || starts_with(path, "/lib/") ||
            starts_with(path, "/lib64/")) &&
           strstr(basename(path), ".so");
}

void hp_module_copies_add(const char *folder, uint32_t number, const char *path,
                          const char *build_id, const struct hp_module_row *row, int pid)
{
    if (number >= MAX_IMAGES || images[number])
        return;
    struct image *image = images[number] = hp_alloc(1, sizeof *image);
    image->path = hp_strdup(path);
    image->build_id = hp_strdup(build_id);
    image->name = *build_id ? hp_strdup(build_id)
                            : hp_format("%s-%" PRIu64 "-%" PRId64, basename(path), row->size,
                                        row->modified_ns);
    image->pid = pid;
    image->is_system = is_system_library(path, row);
    image->folder = hp_format("%s/modules", folder);
    /* The name stays taken until this recorder ends. Where names cannot be taken at all, creating
     * the file still decides. */
    int name = hp_node_lock_try(lock_number_of(image->folder, image->name));
    if (name < 0 && errno == EADDRINUSE)
        return;
    if ((image->source = open_module(image)) >= 0)
        enqueue(image);
    else if (name >= 0)
        close(name);
}

static void retry_until(const char *folder, int64_t ns)
{
    for (size_t i = 0; i < MAX_IMAGES; i++) {
        struct image *image = images[i];
        int64_t due_ns = image ? image->retry_ns : 0;
        if (!due_ns || due_ns > ns)
            continue;
        image->retry_ns = 0;
        free(image->folder);
        image->folder = hp_format("%s/modules", folder);
        enqueue(image);
    }
}

void hp_module_copies_retry(const char *folder)
{
    retry_until(folder, hp_clock_ns(CLOCK_MONOTONIC));
}

void hp_module_copies_finish(const char *folder)
{
    hp_module_copies_wait();
    retry_until(folder, INT64_MAX);
    hp_module_copies_wait();
}
