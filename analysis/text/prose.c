#include "analysis/text/prose.h"

#include "runtime/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void hp_prose_absorb(struct hp_prose *prose, char *text)
{
    size_t length = strlen(text);
    prose->text = hp_grow(prose->text, &prose->capacity, prose->length + length + 1, 1);
    memcpy(prose->text + prose->length, text, length + 1);
    prose->length += length;
    free(text);
}

void hp_prose_add(struct hp_prose *prose, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0 || !text)
        hp_out_of_memory();
    hp_prose_absorb(prose, text);
}

void hp_prose_begin(struct hp_prose *prose, const char *words)
{
    hp_prose_add(prose, "%s%s", prose->length ? " " : "", words);
    char *first = prose->text + prose->length - strlen(words);
    if (*first >= 'a' && *first <= 'z')
        *first += 'A' - 'a';
}

char *hp_prose_take(struct hp_prose *prose)
{
    char *text = prose->text ? prose->text : hp_strdup("");
    *prose = (struct hp_prose){0};
    return text;
}
