/* Reading ELF files, and copying them without their code and data. */
#ifndef HP_RECORDER_ELF_SLIM_H
#define HP_RECORDER_ELF_SLIM_H

#include "runtime/base/build_id.h"

#include <stdbool.h>
#include <stdint.h>

/* False if it is no 64-bit ELF file. `hex` stays as it was if the file has no build id. */
bool hp_elf_build_id(int fd, char hex[HP_BUILD_ID_ROOM]);

struct hp_elf_target {
    int fd;
    uint64_t offset; /* at which the copy begins */
};

/* Copies symbols, unwind tables, notes, the PLT and debug information. All other sections keep
 * their addresses and sizes but hold no bytes. Returns the size of the copy, or 0 on failure. With
 * a descriptor of -1 it writes nothing.
 *
 * The ELF header is written last, once the rest is on the disk. Until then the copy is no ELF file,
 * so one that was cut short is never taken for whole. */
uint64_t hp_elf_slim(int source, struct hp_elf_target target);

#endif
