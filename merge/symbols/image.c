#include "merge/symbols/image.h"

#include "runtime/base/memory.h"
#include "runtime/format/module_archive.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

const char *hp_module_name(const struct hp_module *module)
{
    const char *slash = strrchr(module->path, '/');
    return slash ? slash + 1 : module->path;
}

Elf_Scn *hp_elf_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

Elf_Data *hp_elf_contents(Elf *elf, const char *name, GElf_Shdr *header)
{
    Elf_Scn *section = hp_elf_section(elf, name, header);
    Elf_Data *data = section && header->sh_type != SHT_NOBITS ? elf_getdata(section, NULL) : NULL;
    return data && data->d_buf && data->d_size ? data : NULL;
}

static bool has_build_id(Elf *elf, const char *hex)
{
    const void *bytes = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
    if (length <= 0 || !*hex)
        return length <= 0 && !*hex;
    if (strlen(hex) != 2 * (size_t)length)
        return false;
    for (ssize_t i = 0; i < length; i++) {
        char digits[3];
        snprintf(digits, sizeof digits, "%02x", ((const unsigned char *)bytes)[i]);
        if (strncasecmp(digits, hex + 2 * i, 2) != 0)
            return false;
    }
    return true;
}

/* Opens `path` if it has the module's build id, or like the module has none. Frees `path`. */
static Elf *open_build(char *path, const struct hp_module *module, struct stat *status)
{
    /* The path comes from a file, and opening a device or a pipe could have effects or block. */
    bool regular = stat(path, status) == 0 && S_ISREG(status->st_mode);
    int fd = regular ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    free(path);
    if (fd < 0)
        return NULL;
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) < 0 ||
                !has_build_id(elf, module->build_id))) {
        elf_end(elf);
        elf = NULL;
    }
    close(fd);
    return elf;
}

/* Opens `path` if it is the very file that ran, and frees `path`. */
static Elf *open_original(char *path, const struct hp_module *module)
{
    struct stat status;
    Elf *elf = open_build(path, module, &status);
    if (!elf || *module->build_id)
        return elf;
    uint64_t modified = (uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    if ((uint64_t)status.st_size == module->size && modified == (uint64_t)module->modified_ns)
        return elf;
    elf_end(elf);
    return NULL;
}

/* The image is read to `image->bytes`, since a member of an archive is not aligned. */
static Elf *open_member(struct hp_image *image, const char *path, const char *name,
                        const struct hp_module *module)
{
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    struct hp_archive_member member;
    Elf *elf = NULL;
    if (hp_archive_find(fd, name, &member) && member.size <= (uint64_t)status.st_size) {
        free(image->bytes);
        image->bytes = hp_alloc(member.size, 1);
        if (pread(fd, image->bytes, member.size, (off_t)member.offset) == (ssize_t)member.size)
            elf = elf_memory(image->bytes, member.size);
    }
    close(fd);
    if (elf && elf_kind(elf) == ELF_K_ELF && has_build_id(elf, module->build_id))
        return elf;
    elf_end(elf);
    return NULL;
}

static Elf *open_archived(struct hp_image *image, const char *folder, const char *name,
                          const struct hp_module *module)
{
    DIR *listing = opendir(folder);
    Elf *elf = NULL;
    for (const struct dirent *entry; listing && !elf && (entry = readdir(listing));) {
        if (fnmatch(HP_MODULE_ARCHIVES, entry->d_name, 0) != 0)
            continue;
        char *path = hp_format("%s/%s", folder, entry->d_name);
        elf = open_member(image, path, name, module);
        free(path);
    }
    if (listing)
        closedir(listing);
    return elf;
}

static Elf *open_saved(struct hp_image *image, const struct hp_module *module,
                       const char *run_folder)
{
    struct stat status;
    char *name = *module->build_id ? hp_strdup(module->build_id)
                                   : hp_format("%s-%" PRIu64 "-%" PRId64, hp_module_name(module),
                                               module->size, module->modified_ns);
    char *folder = hp_format("%s/modules", run_folder);
    Elf *elf = open_build(hp_format("%s/%s", folder, name), module, &status);
    if (!elf)
        elf = open_archived(image, folder, name, module);
    free(folder);
    free(name);
    return elf;
}

/* Without a build id, only the checksum in the link shows that a debug file belongs. */
static Elf *open_linked(char *path, const struct hp_module *module, uint32_t crc)
{
    struct stat status;
    Elf *elf = open_build(path, module, &status);
    if (!elf)
        return NULL;
    size_t size = 0;
    GElf_Shdr header;
    const char *bytes = elf_rawfile(elf, &size);
    bool belongs = *module->build_id || (bytes && libdeflate_crc32(0, bytes, size) == crc);
    /* A link may bear the name of the stripped file itself. */
    if (belongs &&
        (hp_elf_section(elf, ".symtab", &header) || hp_elf_section(elf, ".debug_info", &header)))
        return elf;
    elf_end(elf);
    return NULL;
}

static Elf *open_debug_in(const char *folder, const struct hp_module *module, const char *link,
                          uint32_t crc)
{
    const char *id = module->build_id;
    int directory = (int)(hp_module_name(module) - module->path);
    Elf *elf = NULL;
    if (strlen(id) > 2)
        elf = open_linked(hp_format("%s/.build-id/%.2s/%s.debug", folder, id, id + 2), module, 0);
    if (!elf && link)
        elf = open_linked(hp_format("%s/%s", folder, link), module, crc);
    if (!elf && link)
        elf =
            open_linked(hp_format("%s/%.*s%s", folder, directory, module->path, link), module, crc);
    if (!elf && *id)
        elf = open_linked(hp_format("%s/%s.debug", folder, hp_module_name(module)), module, 0);
    if (!elf && *id)
        elf = open_linked(hp_format("%s/%s", folder, hp_module_name(module)), module, 0);
    return elf;
}

static Elf *open_debug(Elf *image, const struct hp_module *module, const char *debug_path)
{
    GElf_Word crc = 0;
    const char *link = image ? dwelf_elf_gnu_debuglink(image, &crc) : NULL;
    int directory = (int)(hp_module_name(module) - module->path);
    char *folders = hp_format("%s:" SYSTEM_DEBUG_FOLDER, debug_path), *rest = NULL;
    Elf *elf = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder && !elf;
         folder = strtok_r(NULL, ":", &rest))
        elf = open_debug_in(folder, module, link, crc);
    free(folders);
    if (!elf && link)
        elf = open_linked(hp_format("%.*s%s", directory, module->path, link), module, crc);
    if (!elf && link)
        elf = open_linked(hp_format("%.*s.debug/%s", directory, module->path, link), module, crc);
    return elf;
}

static Elf *open_moved(const struct hp_module *module, const char *debug_path)
{
    char *folders = hp_strdup(debug_path), *rest = NULL;
    Elf *elf = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder && !elf;
         folder = strtok_r(NULL, ":", &rest))
        elf = open_original(hp_format("%s/%s", folder, hp_module_name(module)), module);
    free(folders);
    return elf;
}

void hp_image_open(struct hp_image *image, const struct hp_module *module,
                   const struct hp_image_search *search)
{
    const char *debug_path = search->debug_path ? search->debug_path : "";
    *image = (struct hp_image){0};
    if (module->build_id[strspn(module->build_id, "0123456789abcdefABCDEF")])
        return;
    elf_version(EV_CURRENT);
    Elf *original = open_original(hp_strdup(module->path), module);
    if (!original)
        original = open_moved(module, debug_path);
    image->elf = open_saved(image, module, search->run_folder);
    if (image->elf)
        image->original = original;
    else
        image->elf = original;

    GElf_Shdr header;
    if (!hp_elf_contents(image->elf, ".debug_info", &header))
        image->debug = open_debug(image->elf, module, debug_path);
}

void hp_image_close(struct hp_image *image)
{
    elf_end(image->elf);
    elf_end(image->original);
    elf_end(image->debug);
    free(image->bytes);
}
