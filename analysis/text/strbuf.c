#include "analysis/text/strbuf.h"

#include "runtime/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void hp_strbuf_add_owned(struct hp_strbuf *buffer, char *text)
{
    size_t length = strlen(text);
    buffer->text = hp_grow(buffer->text, &buffer->capacity, buffer->length + length + 1, 1);
    memcpy(buffer->text + buffer->length, text, length + 1);
    buffer->length += length;
    free(text);
}

void hp_strbuf_add(struct hp_strbuf *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = hp_vformat(format, args);
    va_end(args);
    hp_strbuf_add_owned(buffer, text);
}

void hp_strbuf_begin_sentence(struct hp_strbuf *buffer, const char *words)
{
    hp_strbuf_add(buffer, "%s%s", buffer->length ? " " : "", words);
    char *first = buffer->text + buffer->length - strlen(words);
    if (*first >= 'a' && *first <= 'z')
        *first += 'A' - 'a';
}

char *hp_strbuf_take(struct hp_strbuf *buffer)
{
    char *text = buffer->text ? buffer->text : hp_strdup("");
    *buffer = (struct hp_strbuf){0};
    return text;
}

void hp_path_buffer_set(struct hp_path_buffer *joined, uint32_t depth, const char *name)
{
    size_t at = depth ? joined->ends.items[depth - 1] : 0;
    joined->text = hp_grow(joined->text, &joined->capacity, at + strlen(name) + 2, 1);
    if (depth)
        joined->text[at++] = ';';
    for (; *name; name++)
        joined->text[at++] = (char)(*name == ';' ? ',' : *name);
    joined->text[at] = 0;
    joined->ends.count = depth;
    *HP_PUSH(joined->ends) = at;
}

void hp_path_buffer_deinit(struct hp_path_buffer *joined)
{
    free(joined->text);
    free(joined->ends.items);
}
