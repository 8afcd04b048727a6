#include "analysis/table/json_emitter.h"

#include "analysis/table/writer.h"
#include "runtime/base/utf8.h"

#include <libdeflate.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_TEXT_IN_MEMORY = 16384,
    STREAM_BUFFER_BYTES = 65536,
    SHORT_STRING_BYTES = 64,
    FASTEST_LEVEL = 1
};

void hp_json_init(struct hp_json *json)
{
    *json = (struct hp_json){.longest_text = LONGEST_TEXT_IN_MEMORY};
}

void hp_json_init_stream(struct hp_json *json, FILE *stream)
{
    *json = (struct hp_json){.text = hp_alloc(STREAM_BUFFER_BYTES, 1),
                             .capacity = STREAM_BUFFER_BYTES,
                             .stream = stream,
                             .longest_text = SIZE_MAX};
}

static void make_room(struct hp_json *json, size_t length)
{
    if (json->stream) {
        fwrite(json->text, 1, json->size, json->stream);
        json->size = 0;
    }
    json->text = hp_grow(json->text, &json->capacity, json->size + length + 1, 1);
}

static inline void put(struct hp_json *json, const char *bytes, size_t length)
{
    if (json->size + length >= json->capacity)
        make_room(json, length);
    memcpy(json->text + json->size, bytes, length);
    json->size += length;
}

static inline void put_char(struct hp_json *json, char byte)
{
    put(json, &byte, 1);
}

void hp_json_finish(struct hp_json *json)
{
    make_room(json, 0);
    json->text[json->size] = '\0';
    if (json->stream) {
        free(json->text);
        json->text = NULL;
    }
}

static void put_escaped(struct hp_json *json, uint32_t code)
{
    char escape[sizeof "\\ud800\\udc00"];
    int length;
    if (code == '"' || code == '\\')
        length = snprintf(escape, sizeof escape, "\\%c", (int)code);
    else if (code > 0xffff) /* a surrogate pair */
        length = snprintf(escape, sizeof escape, "\\u%04x\\u%04x",
                          (uint16_t)(0xd7c0 + (code >> 10)), 0xdc00 + (code & 0x3ff));
    else
        length = snprintf(escape, sizeof escape, "\\u%04x", code);
    put(json, escape, (size_t)length);
}

static inline bool needs_no_escape(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

/* The fast path, for a short string without escapes: an exported trace has billions of these.
 * False if it wrote nothing. */
static inline bool put_short_string(struct hp_json *json, const char *text)
{
    if (json->size + SHORT_STRING_BYTES + sizeof "\"\"" > json->capacity)
        return false;
    char *out = json->text + json->size;
    size_t length = 0;
    for (; length < SHORT_STRING_BYTES && needs_no_escape(text[length]); length++)
        out[1 + length] = text[length];
    if (text[length])
        return false;
    out[0] = out[1 + length] = '"';
    json->size += length + 2;
    return true;
}

static void put_any_string(struct hp_json *json, const char *text)
{
    put_char(json, '"');
    while (*text) {
        const char *plain = text;
        while (needs_no_escape(*text))
            text++;
        put(json, plain, (size_t)(text - plain));
        if (*text) {
            uint32_t code = hp_utf8_next(&text);
            put_escaped(json, code == HP_UTF8_INVALID ? 0xfffd : code);
        }
    }
    put_char(json, '"');
}

static inline void put_string(struct hp_json *json, const char *text)
{
    if (!put_short_string(json, text))
        put_any_string(json, text);
}

static void begin_value(struct hp_json *json, const char *key)
{
    if (json->needs_comma)
        put_char(json, ',');
    if (json->needs_newline) {
        put_char(json, '\n');
        for (unsigned i = 0; json->spaced && i < json->depth; i++)
            put_char(json, ' ');
    } else if (json->needs_comma && json->spaced) {
        put_char(json, ' ');
    }
    json->needs_comma = true;
    json->needs_newline = false;
    if (key) {
        put_string(json, key);
        put_char(json, ':');
        if (json->spaced)
            put_char(json, ' ');
    }
}

static void open_bracket(struct hp_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    put_char(json, bracket);
    json->needs_comma = false;
    json->depth++;
}

static void close_bracket(struct hp_json *json, char bracket)
{
    put_char(json, bracket);
    json->needs_comma = true;
    json->depth--;
}

void hp_json_object(struct hp_json *json, const char *key)
{
    open_bracket(json, key, '{');
}

void hp_json_end_object(struct hp_json *json)
{
    close_bracket(json, '}');
}

void hp_json_array(struct hp_json *json, const char *key)
{
    open_bracket(json, key, '[');
}

void hp_json_end_array(struct hp_json *json)
{
    close_bracket(json, ']');
}

void hp_json_newline(struct hp_json *json)
{
    json->needs_newline = true;
}

void hp_json_verbatim(struct hp_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    put(json, text, strlen(text));
}

/* Without printf, since a timeline has millions of numbers. */
void hp_json_decimal(struct hp_json *json, const char *key, int64_t value, unsigned decimals)
{
    if (value == HP_UNKNOWN) {
        hp_json_verbatim(json, key, "null");
        return;
    }
    char digits[sizeof "-9.223372036854775807"];
    char *end = digits + sizeof digits, *first = end;
    uint64_t rest = (uint64_t)llabs(value);
    for (unsigned written = 0; rest || written <= decimals; written++, rest /= 10) {
        if (decimals && written == decimals)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--first = '-';
    begin_value(json, key);
    put(json, first, (size_t)(end - first));
}

void hp_json_integer(struct hp_json *json, const char *key, int64_t value)
{
    hp_json_decimal(json, key, value, 0);
}

void hp_json_index(struct hp_json *json, const char *key, uint32_t index)
{
    hp_json_integer(json, key, index == HP_NONE ? -1 : (int64_t)index);
}

void hp_json_real(struct hp_json *json, const char *key, double value)
{
    hp_json_value(json, key, (union hp_cell){.real = value}, HP_REAL);
}

void hp_json_boolean(struct hp_json *json, const char *key, bool value)
{
    hp_json_verbatim(json, key, value ? "true" : "false");
}

void hp_json_text(struct hp_json *json, const char *key, const char *text)
{
    if (!text) {
        hp_json_verbatim(json, key, "null");
        return;
    }
    begin_value(json, key);
    if (json->longest_text == SIZE_MAX || strlen(text) <= json->longest_text) {
        put_string(json, text);
        return;
    }
    size_t kept = json->longest_text;
    while (kept && (text[kept] & 0xc0) == 0x80) /* not within a character */
        kept--;
    char *cut = hp_format("%.*s\u2026", (int)kept, text);
    put_string(json, cut);
    free(cut);
}

void hp_json_value(struct hp_json *json, const char *key, union hp_cell cell, enum hp_type type)
{
    if (!hp_cell_is_known(cell, type))
        hp_json_verbatim(json, key, "null");
    else if (hp_type_is_text(type))
        hp_json_text(json, key, cell.text);
    else if (type == HP_INTEGER || type == HP_BYTES)
        hp_json_integer(json, key, cell.integer);
    else
        hp_json_verbatim(json, key, hp_cell_literal(cell, type).text);
}

char *hp_base64(const uint8_t *bytes, size_t count)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = hp_alloc((count + 2) / 3 * 4 + 1, 1), *end = text;
    for (size_t at = 0; at < count; at += 3) {
        size_t taken = HP_MIN(count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < taken ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *end++ = (char)(i <= taken ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
    return text;
}

void hp_json_bytes(struct hp_json *json, const char *key, const uint8_t *bytes, size_t count)
{
    char *text = hp_base64(bytes, count);
    begin_value(json, key);
    put_string(json, text);
    free(text);
}

uint8_t *hp_gzip(const char *text, size_t size, size_t *packed_size)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(FASTEST_LEVEL);
    if (!compressor)
        hp_out_of_memory();
    size_t room = libdeflate_gzip_compress_bound(compressor, size);
    uint8_t *packed = hp_alloc(room, 1);
    *packed_size = libdeflate_gzip_compress(compressor, text, size, packed, room);
    libdeflate_free_compressor(compressor);
    return packed;
}
