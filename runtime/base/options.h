/* Command lines. One row of a table yields the flag, its HPROF_* variable and its help line. */
#ifndef HP_BASE_OPTIONS_H
#define HP_BASE_OPTIONS_H

#include "runtime/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

struct hp_option {
    const char *name;     /* without the dashes; NULL ends a table */
    char letter;          /* short form, or 0 */
    const char *argument; /* its name in the help; NULL makes the option a switch */
    const char *fallback; /* parsed first; NULL leaves *value alone */
    const char *help;
    int (*parse)(const char *text, void *value, struct hp_error *err);
    void *value;
};

struct hp_command {
    const char *name, *usage, *summary;
    const struct hp_option *options;
    /* Yields further tables for the numbers from 0 on, and then NULL. May itself be NULL. */
    const struct hp_option *(*more_options)(size_t number);
    void (*more_help)(FILE *out); /* may be NULL */
    bool reads_environment;       /* --sample-rate also comes from HPROF_SAMPLE_RATE */
    bool stops_at_operand;        /* what follows the first operand belongs to another program */
};

enum hp_parsed {
    HP_PARSED_ERROR = -1,
    HP_PARSED_RUN,
    HP_PARSED_HELP,
    HP_PARSED_VERSION
};

/* Applies fallbacks, then the environment, then flags. On HP_PARSED_RUN the operands are left in
 * argv[0..*argc), followed by NULL. */
enum hp_parsed hp_command_parse(const struct hp_command *command, int *argc, char **argv,
                                struct hp_error *err);

/* Prints the help or the version to standard output. */
void hp_command_answer(const struct hp_command *command, enum hp_parsed request);

/* Parsers, by the type that `value` points to. */
int hp_parse_text(const char *text, void *value, struct hp_error *err);     /* const char * */
int hp_parse_switch(const char *text, void *value, struct hp_error *err);   /* bool */
int hp_parse_count(const char *text, void *value, struct hp_error *err);    /* uint64_t */
int hp_parse_duration(const char *text, void *value, struct hp_error *err); /* int64_t ns */
int hp_parse_size(const char *text, void *value, struct hp_error *err);     /* uint64_t bytes */

struct hp_unit {
    const char *suffix; /* compared without case; NULL ends a list */
    double scale;
};

/* Reads a non-negative decimal number and one of `units`. False if it is anything else, or if the
 * result would not fit an int64_t. */
bool hp_read_quantity(const char *text, const struct hp_unit *units, double *result);

/* Index of `text` in the NULL-terminated `choices`, or -1 with an error that lists them. */
int hp_choose(const char *text, const char *const *choices, struct hp_error *err);

/* The letters to add, drop or replace, without regard to case; large if either is very long. */
size_t hp_edit_distance(const char *typed, const char *name);

/* True if `typed` could be a slip of the fingers for `name`, or its beginning. */
bool hp_resembles(const char *typed, const char *name);

#endif
