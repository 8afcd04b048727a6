/* String buffers: text that is put together piece by piece. */
#ifndef HP_ANALYSIS_TEXT_STRBUF_H
#define HP_ANALYSIS_TEXT_STRBUF_H

#include "runtime/base/memory.h"

#include <stddef.h>
#include <stdint.h>

/* All zeros is empty. */
struct hp_strbuf {
    char *text;
    size_t length, capacity;
};

void hp_strbuf_add(struct hp_strbuf *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds `words` as the start of a sentence: after a space if need be, and with a capital. */
void hp_strbuf_begin_sentence(struct hp_strbuf *buffer, const char *words);

/* Adds `text`, and frees it. */
void hp_strbuf_add_owned(struct hp_strbuf *buffer, char *text);

/* Returns the text, which the caller frees, and leaves `buffer` empty. */
char *hp_strbuf_take(struct hp_strbuf *buffer) __attribute__((returns_nonnull));

/* The current call path, with its names joined by ';', during a depth-first walk.
 * All zeros is empty. */
struct hp_path_buffer {
    char *text;
    size_t capacity;
    HP_ARRAY(size_t) ends; /* by depth */
};

/* Replaces all from `depth` on with `name`. */
void hp_path_buffer_set(struct hp_path_buffer *joined, uint32_t depth, const char *name);
void hp_path_buffer_deinit(struct hp_path_buffer *joined);

#endif
