/* Text for a terminal. Everything here cleans the text that it is given. */
#ifndef HP_ANALYSIS_TEXT_LAYOUT_H
#define HP_ANALYSIS_TEXT_LAYOUT_H

#include <stddef.h>
#include <stdio.h>

enum {
    HP_PAGE_WIDTH = 100,
    HP_NAME_WIDTH = 60 /* for a name inside a sentence */
};

/* A copy of at most `width` columns, which the caller frees. A longer text loses its template
 * arguments first, then its outer namespaces, and last its middle. */
char *hp_text_fit(const char *text, size_t width);

/* Prints `label`, then `text` broken at spaces, with later lines indented to below its start. */
void hp_text_wrap(FILE *out, const char *label, const char *text);

/* The run as an argument that can be pasted into a shell. The caller frees it. */
char *hp_run_argument(const char *merged_path);

/* The text, quoted for a shell if need be. The caller frees it. */
char *hp_shell_word(const char *text);

#endif
