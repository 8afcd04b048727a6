/* Text from the profiled program, made safe to show. Output is UTF-8 whatever the locale. */
#ifndef HP_ANALYSIS_TEXT_CLEAN_H
#define HP_ANALYSIS_TEXT_CLEAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HP_UTF8_INVALID UINT32_MAX

/* Reads the character at *at, which is not the end of the text, and steps over it. A byte that
 * begins no valid sequence gives HP_UTF8_INVALID. */
uint32_t hp_utf8_next(const char **at);

/* True for characters that a terminal obeys, hides, or lets reorder the text around them. */
bool hp_utf8_is_control(uint32_t code);

/* A copy with controls and invalid bytes spelt out, as \x1b or \u202e. The caller frees it. */
char *hp_text_clean(const char *text);

/* Terminal columns that a character, or a clean text, takes. */
size_t hp_utf8_width(uint32_t code);
size_t hp_text_width(const char *clean);

#endif
