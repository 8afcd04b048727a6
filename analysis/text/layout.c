#include "analysis/text/layout.h"

#include "analysis/text/clean.h"
#include "analysis/text/strbuf.h"
#include "runtime/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char DOTS[] = "...";
enum {
    DOTS_WIDTH = sizeof DOTS - 1,
    DEEPEST_ARGUMENTS_KEPT = 2
};

/* Replaces with dots the template arguments that are nested `level` deep, from 1. NULL if the
 * brackets do not pair up, as in operator<. */
static char *without_arguments(const char *name, size_t level)
{
    char *brief = hp_alloc(strlen(name) + 1, 1 + DOTS_WIDTH), *end = brief;
    size_t depth = 0;
    const char *at = name;
    for (; *at && (*at != '>' || depth); at++) {
        depth -= *at == '>';
        if (depth < level)
            *end++ = *at;
        if (*at == '<' && ++depth == level)
            end = stpcpy(end, DOTS);
    }
    if (!*at && !depth)
        return brief;
    free(brief);
    return NULL;
}

/* Takes ownership of `name`, and returns it or a form with fewer template arguments. */
static char *drop_arguments(char *name, size_t width)
{
    if (name[0] == '<') /* a label, whose brackets hold all that it says */
        return name;
    for (size_t level = DEEPEST_ARGUMENTS_KEPT + 1; level && hp_text_width(name) > width; level--) {
        char *brief = without_arguments(name, level);
        if (brief && strlen(brief) < strlen(name)) {
            free(name);
            name = brief;
        } else {
            free(brief);
        }
    }
    return name;
}

/* The longest tail that begins at a scope, fits, and still has its class. NULL if there is none. */
static const char *inner_scopes(const char *name, size_t width)
{
    const char *limit = name + strcspn(name, "(");
    const char *tail = NULL;
    size_t rest = hp_text_width(name), depth = 0;
    for (const char *at = name; at < limit;) {
        if (!depth && at[0] == ':' && at[1] == ':') {
            if (tail)
                return tail;
            if (rest - 2 <= width)
                tail = at + 2;
        }
        depth += *at == '<';
        depth -= *at == '>' && depth;
        rest -= hp_utf8_width(hp_utf8_next(&at));
    }
    return NULL;
}

static char *without_middle(const char *text, size_t width)
{
    size_t kept = width > DOTS_WIDTH ? width - DOTS_WIDTH : 0, rest = hp_text_width(text), head = 0;
    const char *head_end = text;
    for (const char *next = text; *next; head_end = next) {
        size_t step = hp_utf8_width(hp_utf8_next(&next));
        if (head + step > kept / 2)
            break;
        head += step;
    }
    const char *tail = text;
    while (*tail && rest > kept - head)
        rest -= hp_utf8_width(hp_utf8_next(&tail));
    return hp_format("%.*s%.*s%s", (int)(head_end - text), text, (int)HP_MIN(width, DOTS_WIDTH),
                     DOTS, tail);
}

char *hp_text_fit(const char *text, size_t width)
{
    char *name = drop_arguments(hp_text_clean(text), width);
    if (hp_text_width(name) <= width)
        return name;
    const char *tail = width > DOTS_WIDTH ? inner_scopes(name, width - DOTS_WIDTH) : NULL;
    char *fitted = tail ? hp_format("%s%s", DOTS, tail) : without_middle(name, width);
    free(name);
    return fitted;
}

/* The end of the word at `word`. A number stays with what it counts: "rank 3", "1.5 s". */
static char *end_of_word(char *word)
{
    char *end = word + strcspn(word, " ");
    bool is_number = word + strspn(word, "0123456789.") == end;
    if (*end && (is_number || strncasecmp(word, "rank ", 5) == 0))
        end += 1 + strcspn(end + 1, " ");
    return end;
}

void hp_text_wrap(FILE *out, const char *label, const char *text)
{
    char *clean = hp_text_clean(text);
    size_t indent = strlen(label), column = indent;
    fputs(label, out);
    for (char *word = clean + strspn(clean, " "), *next; *word; word = next) {
        char *end = end_of_word(word);
        next = end + strspn(end, " ");
        *end = 0;
        size_t width = hp_text_width(word);
        if (column > indent && column + 1 + width > HP_PAGE_WIDTH) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            fputc(' ', out);
            column++;
        }
        fputs(word, out);
        column += width;
    }
    fputc('\n', out);
    free(clean);
}

char *hp_shell_word(const char *text)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+.,:/@%=";
    char *clean = hp_text_clean(text);
    const char *quote = clean[strspn(clean, plain)] ? "'" : "";
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", quote);
    for (const char *at = clean; *at; at++)
        hp_strbuf_add(&buffer, "%s%c", *at == '\'' ? "'\\'" : "", *at);
    hp_strbuf_add(&buffer, "%s", quote);
    free(clean);
    return hp_strbuf_take(&buffer);
}

char *hp_run_argument(const char *merged_path)
{
    static const char file[] = "/merged.h5";
    size_t length = strlen(merged_path), file_length = strlen(file);
    if (length > file_length && strcmp(merged_path + length - file_length, file) == 0)
        length -= file_length;
    char *path = hp_format("%s%.*s", merged_path[0] == '-' ? "./" : "", (int)length, merged_path);
    char *word = hp_shell_word(path);
    free(path);
    return word;
}
