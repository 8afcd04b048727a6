/* Finds the GNU build id among ELF notes. Safe in a signal handler. */
#ifndef HP_BASE_BUILD_ID_H
#define HP_BASE_BUILD_ID_H

#include <elf.h>
#include <stddef.h>
#include <string.h>

enum {
    HP_BUILD_ID_ROOM = 2 * 64 + 1
};

/* Writes it to `hex`, which stays as it was if there is none. `alignment` is the segment's. */
static inline void hp_build_id_find(const unsigned char *notes, size_t size, size_t alignment,
                                    char hex[HP_BUILD_ID_ROOM])
{
    size_t mask = alignment == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note, id = (name + note.n_namesz + mask) & ~mask;
        if (id + note.n_descsz > size)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            memcmp(notes + name, "GNU", 4) == 0 && note.n_descsz <= HP_BUILD_ID_ROOM / 2) {
            for (size_t i = 0; i < note.n_descsz; i++) {
                *hex++ = "0123456789abcdef"[notes[id + i] >> 4];
                *hex++ = "0123456789abcdef"[notes[id + i] & 15];
            }
            *hex = '\0';
            return;
        }
        at = (id + note.n_descsz + mask) & ~mask;
    }
}

#endif
