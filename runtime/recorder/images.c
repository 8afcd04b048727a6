#include "runtime/recorder/images.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/format/setup.h"
#include "runtime/recorder/elf_slim.h"
#include "runtime/recorder/permissions.h"
#include "runtime/recorder/space.h"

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
    MAX_IMAGES = 512,      /* of a run; and the modules of a rank that are considered */
    MAX_SYSTEM_PLACES = 9, /* a library of the system is saved only while there are fewer images */
    SYSTEM_LIBRARY_USES = 8, /* frames, from which that happens before the end */
    BLOCK_BYTES = 4096,      /* by which a file may take more than its size */
    LOCK_TRIES = 2000,       /* a millisecond apart */
    STACK_BYTES = 256 * 1024,
};

struct image {
    char *path, *build_id, *name;
    int pid;
    uint32_t uses;
    bool is_system, is_started;
    /* For the copier. */
    char *folder; /* RUN/modules */
    int source;
    bool is_at_path; /* the source was opened by `path` */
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

void hp_images_set_limit(uint64_t bytes)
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
    char *places[] = {hp_strdup(image->path), hp_format("/proc/%d/exe", image->pid),
                      hp_format("/proc/%d/root%s", image->pid, image->path)};
    int fd = -1;
    for (size_t i = 0; i < HP_COUNT_OF(places); i++) {
        if (fd < 0 && (i == 0 || *image->build_id)) {
            fd = keep_if_same(open(places[i], O_RDONLY | O_CLOEXEC), image->build_id);
            image->is_at_path = i == 0;
        }
        free(places[i]);
    }
    return fd;
}

/* ---- Copying ------------------------------------------------------------------------------- */

static uint64_t node_name_of(const char *folder, const char *name)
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
        if ((lock = hp_node_name_take(node_name_of(folder, ""))) >= 0 || errno != EADDRINUSE)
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

static bool has_place(DIR *folder, const struct image *image, uint64_t size)
{
    if (faccessat(dirfd(folder), image->name, F_OK, 0) == 0)
        return false;
    struct contents contents = list_folder(folder);
    if (contents.count >= (image->is_system ? MAX_SYSTEM_PLACES : MAX_IMAGES) ||
        contents.bytes + size + BLOCK_BYTES > max_bytes)
        return false;
    struct hp_space space = hp_space_read(dirfd(folder));
    return space.spare_files && size < space.spare_bytes / 2;
}

/* Creating the file is the claim among nodes. It gets its full size at once, so that every later
 * look at the folder counts it. A node that finds another to have passed the limit at the same
 * moment gives the room back. Returns the file, or -1. */
static int claim(const struct image *image, uint64_t size)
{
    DIR *folder = opendir(image->folder);
    if (!folder && errno == ENOENT && (mkdir(image->folder, 0777) == 0 || errno == EEXIST))
        folder = opendir(image->folder);
    if (!folder)
        return -1;
    int target = -1;
    if (has_place(folder, image, size))
        target = hp_permissions_create(dirfd(folder), image->name, image->source,
                                       is_vdso(image)      ? "/"
                                       : image->is_at_path ? image->path
                                                           : NULL,
                                       creation_mask);
    if (target >= 0 &&
        (ftruncate(target, (off_t)size) < 0 || list_folder(folder).bytes > max_bytes)) {
        (void)!ftruncate(target, 0);
        close(target);
        target = -1;
    }
    closedir(folder);
    return target;
}

static void copy(const struct image *image)
{
    uint64_t size = hp_elf_slim(image->source, -1);
    if (!size || size > max_bytes)
        return;
    int lock = lock_folder(image->folder), target = claim(image, size);
    if (lock >= 0)
        close(lock);
    if (target < 0)
        return;
    if (!hp_elf_slim(image->source, target))
        (void)!ftruncate(target, 0);
    close(target);
}

static void *run_copier(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    for (struct image *image; (image = queue);) {
        if (!(queue = image->next))
            queue_end = &queue;
        pthread_mutex_unlock(&queue_lock);
        copy(image);
        close(image->source);
        pthread_mutex_lock(&queue_lock);
    }
    is_copying = false;
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

void hp_images_wait(void)
{
    if (has_copier)
        pthread_join(copier, NULL);
    has_copier = false;
}

static void start_copier(void)
{
    hp_images_wait();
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

/* The name on the node stays taken until this recorder ends. Where names cannot be taken at all,
 * creating the file still decides. */
static void start(struct image *image, const char *folder)
{
    image->is_started = true;
    image->folder = hp_format("%s/modules", folder);
    int name = hp_node_name_take(node_name_of(image->folder, image->name));
    if (name < 0 && errno == EADDRINUSE)
        return;
    if ((image->source = open_module(image)) < 0) {
        if (name >= 0)
            close(name);
        return;
    }
    pthread_mutex_lock(&queue_lock);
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

void hp_images_add(const char *folder, uint32_t number, const char *path, const char *build_id,
                   const struct hp_module_row *row, int pid)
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
    if (!image->is_system)
        start(image, folder);
}

void hp_images_use(const char *folder, uint32_t number)
{
    struct image *image = number < MAX_IMAGES ? images[number] : NULL;
    if (image && !image->is_started && ++image->uses == SYSTEM_LIBRARY_USES)
        start(image, folder);
}

void hp_images_finish(const char *folder)
{
    for (uint32_t uses = SYSTEM_LIBRARY_USES; uses > 0; uses--)
        for (size_t i = 0; i < MAX_IMAGES; i++)
            if (images[i] && !images[i]->is_started && images[i]->uses == uses)
                start(images[i], folder);
    hp_images_wait();
}
