#include "runtime/recorder/elf_slim.h"

#include "runtime/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 64 * 1024,
    MAX_NAME_BYTES = 1 << 24
};

/* The bytes and a NUL after them, which the caller frees, or NULL. */
static void *read_part(int fd, uint64_t offset, size_t size)
{
    char *part = hp_alloc(size + 1, 1);
    if (pread(fd, part, size, (off_t)offset) == (ssize_t)size)
        return part;
    free(part);
    return NULL;
}

static bool write_part(struct hp_elf_target target, uint64_t offset, const void *part, size_t size)
{
    return pwrite(target.fd, part, size, (off_t)(target.offset + offset)) == (ssize_t)size;
}

/* Returns the program headers, which the caller frees, or NULL. */
static Elf64_Phdr *read_headers(int fd, Elf64_Ehdr *header)
{
    if (pread(fd, header, sizeof *header, 0) != sizeof *header ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    return read_part(fd, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
}

bool hp_elf_build_id(int fd, char hex[HP_BUILD_ID_ROOM])
{
    Elf64_Ehdr header;
    Elf64_Phdr *segments = read_headers(fd, &header);
    if (!segments)
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        size_t size = HP_MIN(segment->p_filesz, PIECE_BYTES);
        unsigned char *notes =
            segment->p_type == PT_NOTE ? read_part(fd, segment->p_offset, size) : NULL;
        if (notes)
            hp_build_id_find(notes, size, segment->p_align, hex);
        free(notes);
    }
    free(segments);
    return true;
}

static bool is_needed(const Elf64_Shdr *section, const char *name)
{
    static const char *const unused_debug[] = {".debug_loc", ".debug_macro", ".debug_macinfo",
                                               ".debug_pub", ".gdb_index"};
    for (size_t i = 0; i < HP_COUNT_OF(unused_debug); i++)
        if (strncmp(name, unused_debug[i], strlen(unused_debug[i])) == 0)
            return false;
    if (!(section->sh_flags & SHF_ALLOC))
        return true;
    if (section->sh_type == SHT_PROGBITS)
        return strncmp(name, ".eh_frame", strlen(".eh_frame")) == 0 ||
               strncmp(name, ".plt", strlen(".plt")) == 0;
    return section->sh_type != SHT_GNU_HASH && section->sh_type != SHT_HASH;
}

static bool copy_section(int source, struct hp_elf_target target, const Elf64_Shdr *section,
                         uint64_t to)
{
    char piece[PIECE_BYTES];
    for (uint64_t done = 0; done < section->sh_size; done += sizeof piece) {
        size_t size = HP_MIN(section->sh_size - done, sizeof piece);
        if (pread(source, piece, size, (off_t)(section->sh_offset + done)) != (ssize_t)size ||
            !write_part(target, to + done, piece, size))
            return false;
    }
    return true;
}

/* Copies the needed sections to *end onwards, and rewrites the headers to suit. */
static bool copy_sections(int source, struct hp_elf_target target, const Elf64_Ehdr *header,
                          Elf64_Shdr *sections, uint64_t *end)
{
    const uint64_t max_size = (uint64_t)1 << 40; /* so that no sum overflows */
    Elf64_Shdr table = sections[header->e_shstrndx];
    char *names =
        table.sh_size < MAX_NAME_BYTES ? read_part(source, table.sh_offset, table.sh_size) : NULL;
    bool whole = names;
    for (Elf64_Shdr *section = sections + 1; whole && section < sections + header->e_shnum;
         section++) {
        if (!is_needed(section, names + HP_MIN(section->sh_name, table.sh_size)))
            section->sh_type = SHT_NOBITS;
        uint64_t size = section->sh_type == SHT_NOBITS ? 0 : section->sh_size;
        whole = size <= max_size &&
                (!size || target.fd < 0 || copy_section(source, target, section, *end));
        section->sh_offset = *end;
        *end = (*end + size + 15) & ~(uint64_t)15;
    }
    free(names);
    return whole;
}

uint64_t hp_elf_slim(int source, struct hp_elf_target target)
{
    Elf64_Ehdr header;
    Elf64_Phdr *segments = read_headers(source, &header);
    if (!segments)
        return 0;
    size_t segment_bytes = header.e_phnum * sizeof *segments;
    size_t section_bytes = header.e_shnum * sizeof(Elf64_Shdr);
    Elf64_Shdr *sections = header.e_shstrndx < header.e_shnum
                               ? read_part(source, header.e_shoff, section_bytes)
                               : NULL;
    uint64_t end = (sizeof header + segment_bytes + 15) & ~(uint64_t)15;
    bool whole = sections && copy_sections(source, target, &header, sections, &end);

    for (size_t i = 0; i < header.e_phnum; i++) /* only their addresses still hold */
        segments[i].p_offset = segments[i].p_filesz = 0;
    header.e_phoff = sizeof header;
    header.e_shoff = end;
    if (whole && target.fd >= 0)
        whole = write_part(target, header.e_phoff, segments, segment_bytes) &&
                write_part(target, header.e_shoff, sections, section_bytes) &&
                (fdatasync(target.fd) == 0 || errno == EINVAL || errno == ENOSYS) &&
                write_part(target, 0, &header, sizeof header);
    free(sections);
    free(segments);
    return whole ? end + section_bytes : 0;
}
