/* The project's one JSON emitter. It adds the commas, and writes only ASCII, so that readers need
 * not agree on an encoding. One thread at a time may use an emitter.
 *
 * `key` names a member of an object, and is NULL in an array or at the top level. */
#ifndef HP_ANALYSIS_TABLE_JSON_EMITTER_H
#define HP_ANALYSIS_TABLE_JSON_EMITTER_H

#include "analysis/table/table.h"

#include <stdio.h>

struct hp_json {
    char *text; /* the output, or with a stream the part of it that is not yet written */
    size_t size, capacity;
    FILE *stream;        /* or NULL */
    size_t longest_text; /* in bytes; longer strings are cut, and end in an ellipsis */
    bool spaced;         /* for people: a space after ':' and ',', and new lines are indented */
    bool needs_comma, needs_newline;
    unsigned depth;
};

/* Collects the output in memory, for a web page. Very long strings are cut. */
void hp_json_init(struct hp_json *json);
/* Writes to `stream` in large pieces, and cuts no string. The caller finds errors with ferror. */
void hp_json_init_stream(struct hp_json *json, FILE *stream);
/* In memory, this leaves `text` with `size` bytes and a NUL, for the caller to free. With a stream,
 * it writes the rest and frees the buffer, but does not close the stream. */
void hp_json_finish(struct hp_json *json);

void hp_json_object(struct hp_json *json, const char *key);
void hp_json_end_object(struct hp_json *json);
void hp_json_array(struct hp_json *json, const char *key);
void hp_json_end_array(struct hp_json *json);
/* Makes the next value begin a line. */
void hp_json_newline(struct hp_json *json);

/* HP_UNKNOWN, NULL and numbers that are not finite become null. */
void hp_json_integer(struct hp_json *json, const char *key, int64_t value);
/* `value` / 10^`decimals`, exactly, with all of its at most 18 decimals. */
void hp_json_decimal(struct hp_json *json, const char *key, int64_t value, unsigned decimals);
void hp_json_real(struct hp_json *json, const char *key, double value);
/* A byte that is not valid UTF-8 becomes U+FFFD. */
void hp_json_text(struct hp_json *json, const char *key, const char *text);
void hp_json_boolean(struct hp_json *json, const char *key, bool value);
void hp_json_value(struct hp_json *json, const char *key, union hp_cell cell, enum hp_type type);
/* A row number; HP_NONE becomes -1. */
void hp_json_index(struct hp_json *json, const char *key, uint32_t index);
/* Text that is JSON already. */
void hp_json_verbatim(struct hp_json *json, const char *key, const char *text);
/* Bytes as a string in base 64. */
void hp_json_bytes(struct hp_json *json, const char *key, const uint8_t *bytes, size_t count);

/* The caller frees the text. */
char *hp_base64(const uint8_t *bytes, size_t count);

/* `text` in gzip's format, made for speed. The caller frees it. */
uint8_t *hp_gzip(const char *text, size_t size, size_t *packed_size);

#endif
