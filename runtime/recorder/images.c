#include "runtime/recorder/images.h"

#include "runtime/base/memory.h"
#include "runtime/recorder/elf_slim.h"
#include "runtime/recorder/space.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct copy {
    int source;
    char *folder, *target;
};

static HP_ARRAY(pthread_t) copiers;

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

static int open_module(const char *path, const char *build_id, int pid)
{
    if (strcmp(path, "[vdso]") == 0)
        return keep_if_same(open_vdso(), build_id);
    /* The second finds an executable that has been replaced, the third a container's files. */
    char *places[] = {hp_strdup(path), hp_format("/proc/%d/exe", pid),
                      hp_format("/proc/%d/root%s", pid, path)};
    int fd = -1;
    for (size_t i = 0; i < HP_COUNT_OF(places); i++) {
        if (fd < 0 && (i == 0 || *build_id))
            fd = keep_if_same(open(places[i], O_RDONLY | O_CLOEXEC), build_id);
        free(places[i]);
    }
    return fd;
}

/* Creating the partial file is the claim, and the rename makes the image appear whole. */
static void *run_copy(void *argument)
{
    struct copy *copy = argument;
    char *partial = hp_format("%s.partial", copy->target);
    mkdir(copy->folder, 0777);
    int target = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (target >= 0) {
        bool whole = access(copy->target, F_OK) != 0 &&
                     hp_elf_slim(copy->source, target, hp_space_spare(copy->folder) / 2);
        if (close(target) != 0 || !whole || rename(partial, copy->target) != 0)
            unlink(partial);
    }
    close(copy->source);
    free(partial);
    free(copy->folder);
    free(copy->target);
    free(copy);
    return NULL;
}

void hp_images_save(const char *folder, const char *path, const char *build_id,
                    const struct hp_module_row *row, int pid)
{
    char *target = *build_id ? hp_format("%s/modules/%s", folder, build_id)
                             : hp_format("%s/modules/%s-%" PRIu64 "-%" PRId64, folder,
                                         basename(path), row->size, row->modified_ns);
    int source = access(target, F_OK) == 0 ? -1 : open_module(path, build_id, pid);
    if (source < 0) {
        free(target);
        return;
    }
    struct copy *copy = hp_alloc(1, sizeof *copy);
    *copy = (struct copy){source, hp_format("%s/modules", folder), target};
    while (copiers.count && pthread_tryjoin_np(copiers.items[copiers.count - 1], NULL) == 0)
        copiers.count--;
    if (pthread_create(HP_PUSH(copiers), NULL, run_copy, copy) != 0) {
        copiers.count--;
        run_copy(copy);
    }
}

void hp_images_wait(void)
{
    while (copiers.count)
        pthread_join(copiers.items[--copiers.count], NULL);
}
