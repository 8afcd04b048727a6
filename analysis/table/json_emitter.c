#include "analysis/table/json_emitter.h"

#include "analysis/table/json.h"

#include <libdeflate.h>
#include <math.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_TEXT = 16384,
    FASTEST_LEVEL = 1
};

void hp_json_init(struct hp_json *json)
{
    *json = (struct hp_json){.longest_text = LONGEST_TEXT};
    json->out = open_memstream(&json->text, &json->size);
    if (!json->out)
        hp_out_of_memory();
    __fsetlocking(json->out, FSETLOCKING_BYCALLER);
}

void hp_json_finish(struct hp_json *json)
{
    bool failed = ferror(json->out);
    if (fclose(json->out) != 0 || failed)
        hp_out_of_memory();
    json->out = NULL;
}

static void begin_value(struct hp_json *json, const char *key)
{
    if (json->follows)
        fputc_unlocked(',', json->out);
    json->follows = true;
    if (key) {
        hp_json_string(key, json->out);
        fputc_unlocked(':', json->out);
    }
}

static void open_bracket(struct hp_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc_unlocked(bracket, json->out);
    json->follows = false;
}

static void close_bracket(struct hp_json *json, char bracket)
{
    fputc_unlocked(bracket, json->out);
    json->follows = true;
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

void hp_json_verbatim(struct hp_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    fputs_unlocked(text, json->out);
}

/* Without printf, since a timeline is millions of these. */
void hp_json_integer(struct hp_json *json, const char *key, int64_t value)
{
    if (value == HP_UNKNOWN) {
        hp_json_verbatim(json, key, "null");
        return;
    }
    begin_value(json, key);
    char digits[sizeof "-9223372036854775807"];
    size_t count = 0;
    for (uint64_t rest = (uint64_t)llabs(value); rest || !count; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    if (value < 0)
        digits[count++] = '-';
    while (count)
        fputc_unlocked(digits[--count], json->out);
}

void hp_json_index(struct hp_json *json, const char *key, uint32_t index)
{
    hp_json_integer(json, key, index == HP_NONE ? -1 : (int64_t)index);
}

void hp_json_real(struct hp_json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.12g", value);
    else
        fputs("null", json->out);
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
    if (strlen(text) <= json->longest_text) {
        hp_json_string(text, json->out);
        return;
    }
    size_t kept = json->longest_text;
    while (kept && (text[kept] & 0xc0) == 0x80) /* not within a character */
        kept--;
    char *cut = hp_format("%.*s\u2026", (int)kept, text);
    hp_json_string(cut, json->out);
    free(cut);
}

void hp_json_value(struct hp_json *json, const char *key, union hp_cell cell, enum hp_type type)
{
    if (hp_type_is_text(type)) {
        hp_json_text(json, key, cell.text);
    } else if (type == HP_INTEGER || type == HP_BYTES) {
        hp_json_integer(json, key, cell.integer);
    } else {
        begin_value(json, key);
        hp_json_cell(cell, type, json->out);
    }
}

void hp_base64_write(const uint8_t *bytes, size_t count, FILE *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < count; at += 3) {
        size_t taken = HP_MIN(count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < taken ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            fputc_unlocked(i <= taken ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

void hp_json_bytes(struct hp_json *json, const char *key, const uint8_t *bytes, size_t count)
{
    begin_value(json, key);
    fputc('"', json->out);
    hp_base64_write(bytes, count, json->out);
    fputc('"', json->out);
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
