/* Finds the ELF files that describe a module. Only local files are read, and only those of the
 * build that ran. */
#ifndef HP_MERGE_SYMBOLS_IMAGE_H
#define HP_MERGE_SYMBOLS_IMAGE_H

#include <gelf.h>
#include <stdint.h>

/* As in struct hp_module_row. */
struct hp_module {
    const char *path, *build_id;
    uint64_t size;
    int64_t modified_ns;
};

struct hp_image_search {
    const char *run_folder;
    const char *debug_path; /* folders joined by ':'; may be NULL */
};

/* Each may be NULL. None holds a descriptor. */
struct hp_image {
    Elf *elf;      /* the module itself, or the run's slimmed copy */
    Elf *original; /* the module itself where `elf` is the copy */
    Elf *debug;    /* its separate debug file */
    char *bytes;   /* of `elf`, if that is from the archive */
};

void hp_image_open(struct hp_image *image, const struct hp_module *module,
                   const struct hp_image_search *search);
void hp_image_close(struct hp_image *image);

/* The base name. */
const char *hp_module_name(const struct hp_module *module);

/* The section of that name, or NULL. Accepts a NULL file. */
Elf_Scn *hp_elf_section(Elf *elf, const char *name, GElf_Shdr *header);

/* The section's contents, or NULL if the file does not hold them. */
Elf_Data *hp_elf_contents(Elf *elf, const char *name, GElf_Shdr *header);

#endif
