/* Text that is put together piece by piece. */
#ifndef HP_ANALYSIS_TEXT_PROSE_H
#define HP_ANALYSIS_TEXT_PROSE_H

#include <stddef.h>

/* All zeros is empty. */
struct hp_prose {
    char *text;
    size_t length, capacity;
};

void hp_prose_add(struct hp_prose *prose, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds `words` as the start of a sentence: after a space if need be, and with a capital. */
void hp_prose_begin(struct hp_prose *prose, const char *words);

/* Adds `text`, and frees it. */
void hp_prose_absorb(struct hp_prose *prose, char *text);

/* Returns the text, which the caller frees, and leaves `prose` empty. */
char *hp_prose_take(struct hp_prose *prose) __attribute__((returns_nonnull));

#endif
