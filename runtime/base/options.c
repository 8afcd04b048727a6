#include "runtime/base/options.h"

#include "runtime/base/memory.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    NAME_ROOM = 64
};

size_t hp_edit_distance(const char *typed, const char *name)
{
    size_t typed_length = strlen(typed), length = strlen(name), row[NAME_ROOM];
    if (length >= NAME_ROOM || typed_length >= NAME_ROOM)
        return NAME_ROOM;
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 1; i <= typed_length; i++) { /* a row of the table at a time */
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (strncasecmp(&typed[i - 1], &name[j - 1], 1) != 0);
            diagonal = row[j];
            row[j] = HP_MIN(replaced, HP_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

bool hp_resembles(const char *typed, const char *name)
{
    if (strlen(typed) >= 3 && strncasecmp(typed, name, strlen(typed)) == 0)
        return true;
    return hp_edit_distance(typed, name) <= (strlen(name) > 3 ? 2 : 1);
}

/* Counts through all of the command's tables. NULL past the last option. */
static const struct hp_option *option_at(const struct hp_command *command, size_t index)
{
    const struct hp_option *table = command->options;
    for (size_t next_table = 0; table; next_table++) {
        for (const struct hp_option *option = table; option->name; option++)
            if (index-- == 0)
                return option;
        table = command->more_options ? command->more_options(next_table) : NULL;
    }
    return NULL;
}

static void variable_of(const struct hp_option *option, char variable[NAME_ROOM])
{
    snprintf(variable, NAME_ROOM, "HPROF_%s", option->name);
    for (char *c = variable; *c; c++)
        if (*c == '-' || (*c >= 'a' && *c <= 'z'))
            *c = *c == '-' ? '_' : (char)(*c - 'a' + 'A');
}

static int apply_defaults(const struct hp_command *command, struct hp_error *err)
{
    const struct hp_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++) {
        char variable[NAME_ROOM];
        variable_of(option, variable);
        const char *text = command->reads_environment ? getenv(variable) : NULL;
        if (!text || !*text)
            text = option->fallback;
        if (text && option->parse(text, option->value, err) < 0)
            return hp_wrap(err, "%s", variable);
    }
    return 0;
}

static int refuse_unknown(const struct hp_command *command, const char *word, struct hp_error *err)
{
    char name[NAME_ROOM];
    const char *bare = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "="), bare);
    const struct hp_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        if (hp_resembles(name, option->name))
            return hp_fail(err, "unknown option '%s'; did you mean --%s?", word, option->name);
    return hp_fail(err, "unknown option '%s'; '%s --help' lists the options", word, command->name);
}

/* Sets *attached to the value that is part of `word`, as in --top=5 or -orun, if there is one. */
static const struct hp_option *find_option(const struct hp_command *command, const char *word,
                                           const char **attached)
{
    const struct hp_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++) {
        const char *rest;
        size_t length = strlen(option->name);
        if (word[1] == '-' && strncmp(word + 2, option->name, length) == 0 &&
            (!word[2 + length] || word[2 + length] == '='))
            rest = word + 2 + length;
        else if (word[1] == option->letter && strncmp(word + 1, option->name, length) != 0)
            rest = word + 2;
        else
            continue;
        *attached = *rest ? rest + (*rest == '=') : NULL;
        return option;
    }
    return NULL;
}

/* Applies the flag at argv[*at], and steps over its value if that is the next word. */
static int apply_flag(const struct hp_command *command, char **argv, int *at, struct hp_error *err)
{
    const char *text;
    const struct hp_option *option = find_option(command, argv[*at], &text);
    if (!option)
        return refuse_unknown(command, argv[*at], err);
    if (!text && !option->argument)
        text = "true";
    if (!text && argv[*at + 1] && strncmp(argv[*at + 1], "--", 2) != 0)
        text = argv[++*at];
    if (!text || !*text)
        return hp_fail(err, "--%s needs a value: --%s %s", option->name, option->name,
                       option->argument ? option->argument : "true");
    return option->parse(text, option->value, err) < 0 ? hp_wrap(err, "--%s", option->name) : 0;
}

enum hp_parsed hp_command_parse(const struct hp_command *command, int *argc, char **argv,
                                struct hp_error *err)
{
    if (apply_defaults(command, err) < 0)
        return HP_PARSED_ERROR;
    int operands = 0;
    bool flags_ended = false;
    for (int i = 1; i < *argc; i++) {
        char *word = argv[i];
        if (flags_ended || word[0] != '-' || !word[1]) {
            argv[operands++] = word;
            flags_ended |= command->stops_at_operand;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            return HP_PARSED_HELP;
        } else if (strcmp(word, "--version") == 0) {
            return HP_PARSED_VERSION;
        } else if (apply_flag(command, argv, &i, err) < 0) {
            return HP_PARSED_ERROR;
        }
    }
    argv[operands] = NULL;
    *argc = operands;
    return HP_PARSED_RUN;
}

static void print_option(const struct hp_option *option)
{
    char flag[NAME_ROOM], letter[8] = "";
    if (option->letter)
        snprintf(letter, sizeof letter, "-%c,", option->letter);
    snprintf(flag, sizeof flag, "--%s %s", option->name, option->argument ? option->argument : "");
    printf("  %-3s %-22s %s", letter, flag, option->help);
    if (option->fallback && option->argument)
        printf(" (default %s)", option->fallback);
    putchar('\n');
}

void hp_command_answer(const struct hp_command *command, enum hp_parsed request)
{
    if (request == HP_PARSED_VERSION) {
        printf("%s %s\n", command->name, HP_VERSION);
        return;
    }
    printf("Usage: %s %s\n%s\n\nOptions:\n", command->name, command->usage, command->summary);
    const struct hp_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        print_option(option);
    print_option(&(struct hp_option){.name = "help", .letter = 'h', .help = "Show this text"});
    print_option(&(struct hp_option){.name = "version", .help = "Show the version"});
    if (command->reads_environment)
        printf("\nEach option has a variable, such as HPROF_OUTPUT for --output. Flags win.\n");
    if (command->more_help)
        command->more_help(stdout);
}

int hp_choose(const char *text, const char *const *choices, struct hp_error *err)
{
    char list[512] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
        size_t used = strlen(list);
        const char *joint = choices[i + 1] ? ", " : " or ";
        snprintf(list + used, sizeof list - used, "%s%s", i ? joint : "", choices[i]);
    }
    return hp_fail(err, "'%s' is not known; choose %s", text, list);
}

int hp_parse_text(const char *text, void *value, struct hp_error *err)
{
    (void)err;
    *(const char **)value = text;
    return 0;
}

int hp_parse_switch(const char *text, void *value, struct hp_error *err)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1", NULL};
    int index = hp_choose(text, words, err);
    if (index < 0)
        return hp_fail(err, "'%s' is not known; choose on or off", text);
    *(bool *)value = index % 2;
    return 0;
}

bool hp_read_quantity(const char *text, const struct hp_unit *units, double *result)
{
    text += strspn(text, " ");
    if (!(isdigit((unsigned char)*text) || *text == '.') || strpbrk(text, "xX"))
        return false;
    char *end;
    double number = strtod(text, &end);
    if (end == text)
        return false;
    end += strspn(end, " ");
    for (; units->suffix; units++) {
        if (strcasecmp(end, units->suffix) == 0) {
            *result = number * units->scale;
            return *result < 9e18;
        }
    }
    return false;
}

int hp_parse_count(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit units[] = {{"", 1}, {0}};
    double count;
    if (!hp_read_quantity(text, units, &count) || count != (double)(uint64_t)count)
        return hp_fail(err, "'%s' is not a count; give a whole number such as 20", text);
    *(uint64_t *)value = (uint64_t)count;
    return 0;
}

int hp_parse_duration(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit units[] = {{"", 1e9},    {"s", 1e9}, {"sec", 1e9}, {"ms", 1e6},
                                           {"us", 1e3},  {"ns", 1},  {"m", 6e10},  {"min", 6e10},
                                           {"h", 36e11}, {0}};
    double ns;
    if (!hp_read_quantity(text, units, &ns))
        return hp_fail(err, "'%s' is not a time; write it like 2.5, 100ms or 10min", text);
    *(int64_t *)value = (int64_t)(ns + 0.5);
    return 0;
}

int hp_parse_size(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit units[] = {
        {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10},
        {"M", 0x1p20},   {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
        {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 0x1p40},  {"TiB", 0x1p40}, {0}};
    double bytes;
    if (!hp_read_quantity(text, units, &bytes))
        return hp_fail(err, "'%s' is not a size; write it like 500M or 2G", text);
    *(uint64_t *)value = (uint64_t)bytes;
    return 0;
}
