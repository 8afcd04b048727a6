#include "merge/symbols/source_file.h"

#include "runtime/base/clock.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

bool hp_source_file_read(struct hp_source_file *file, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= 0 ||
        status.st_size > HP_SOURCE_MAX_BYTES)
        return false;
    FILE *stream = fopen(path, "re");
    if (!stream)
        return false;
    size_t size = (size_t)status.st_size;
    char *text = hp_alloc(size + 1, 1);
    bool whole = fread(text, 1, size, stream) == size;
    fclose(stream);
    if (!whole) {
        free(text);
        return false;
    }
    *file = (struct hp_source_file){
        .text = text,
        .size = size,
        .hash = hp_hash_bytes(text, size) | 1,
        .modified_ns = status.st_mtim.tv_sec * HP_SECOND + status.st_mtim.tv_nsec,
    };
    return true;
}
