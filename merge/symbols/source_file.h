/* Reading a source file whose path comes from debug information, and so is not trusted. */
#ifndef HP_MERGE_SYMBOLS_SOURCE_FILE_H
#define HP_MERGE_SYMBOLS_SOURCE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HP_SOURCE_MAX_BYTES = 64 * 1024 * 1024
};

struct hp_source_file {
    char *text; /* `size` bytes and a NUL; the caller frees it */
    size_t size;
    uint64_t hash;       /* never 0 */
    int64_t modified_ns; /* since 1970 */
};

/* False unless it is a regular file that can be read, and is neither empty nor too long. */
bool hp_source_file_read(struct hp_source_file *file, const char *path);

#endif
