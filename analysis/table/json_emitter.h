/* Builds the JSON that the page reads, in memory. Commas come by themselves.
 *
 * `key` names a member of an object, and is NULL in an array or at the top. */
#ifndef HP_ANALYSIS_TABLE_JSON_EMITTER_H
#define HP_ANALYSIS_TABLE_JSON_EMITTER_H

#include "analysis/table/table.h"

#include <stdio.h>

struct hp_json {
    FILE *out;
    char *text;
    size_t size;
    bool follows;        /* a value, so the next one needs a comma */
    size_t longest_text; /* in bytes; longer ones are cut, and end in an ellipsis */
};

/* The struct must stay where it is until it is finished. */
void hp_json_init(struct hp_json *json);

/* Makes `text` and `size` valid. The caller frees the text. */
void hp_json_finish(struct hp_json *json);

void hp_json_object(struct hp_json *json, const char *key);
void hp_json_end_object(struct hp_json *json);
void hp_json_array(struct hp_json *json, const char *key);
void hp_json_end_array(struct hp_json *json);

/* HP_UNKNOWN, NULL and numbers that are not finite become null. */
void hp_json_integer(struct hp_json *json, const char *key, int64_t value);
void hp_json_real(struct hp_json *json, const char *key, double value);
void hp_json_text(struct hp_json *json, const char *key, const char *text);
void hp_json_boolean(struct hp_json *json, const char *key, bool value);
void hp_json_value(struct hp_json *json, const char *key, union hp_cell cell, enum hp_type type);

/* A row number; HP_NONE becomes -1. */
void hp_json_index(struct hp_json *json, const char *key, uint32_t index);

/* Text that is JSON already. */
void hp_json_verbatim(struct hp_json *json, const char *key, const char *text);

/* Bytes as a string in base 64. */
void hp_json_bytes(struct hp_json *json, const char *key, const uint8_t *bytes, size_t count);

void hp_base64_write(const uint8_t *bytes, size_t count, FILE *out);

/* `text` in gzip's format, made for speed. The caller frees it. */
uint8_t *hp_gzip(const char *text, size_t size, size_t *packed_size);

#endif
