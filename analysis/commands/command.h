/* What the commands that read a run have in common. */
#ifndef HP_ANALYSIS_COMMANDS_COMMAND_H
#define HP_ANALYSIS_COMMANDS_COMMAND_H

#include "merge/merge.h"
#include "merge/query/query.h"
#include "runtime/base/options.h"

/* Rows of an option table that fill a struct hp_merge_request. */
/* clang-format off */
#define HP_MERGE_OPTIONS(request)                                                                  \
    {.name = "output", .letter = 'o', .argument = "DIR",                                           \
     .help = "Keep merged.h5 in DIR, as for a run that is read-only",                              \
     .parse = hp_parse_text, .value = &(request).output},                                          \
    {.name = "debug-path", .argument = "DIRS",                                                     \
     .help = "More folders with debug files, joined by ':'",                                       \
     .parse = hp_parse_text, .value = &(request).debug_path},                                      \
    {.name = "threads", .argument = "N",                                                           \
     .help = "Merge with N threads (default: to suit this machine)",                               \
     .parse = hp_parse_threads, .value = &(request).threads}

/* Likewise for the ranks and times of a struct hp_selection. */
#define HP_SELECTION_OPTIONS(selection)                                                            \
    {.name = "ranks", .argument = "LIST",                                                          \
     .help = "Only these ranks, such as 0,8-15",                                                   \
     .parse = hp_parse_rank_set, .value = &(selection).ranks},                                     \
    {.name = "from", .argument = "S",                                                              \
     .help = "Only from S seconds after the start of the run",                                     \
     .parse = hp_parse_duration, .value = &(selection).from_ns},                                   \
    {.name = "to", .argument = "S",                                                                \
     .help = "Only until S seconds after the start of the run",                                    \
     .parse = hp_parse_duration, .value = &(selection).to_ns}
/* clang-format on */

int hp_parse_threads(const char *text, void *value, struct hp_error *err); /* unsigned */

/* Parses the command line, leaving the operands in argv[0..*argc). Exits after --help, --version
 * or a usage error. */
void hp_command_begin(const struct hp_command *command, int *argc, char **argv);

/* Says what went wrong, in one line, and exits with `status`. */
_Noreturn void hp_command_exit(int status, const struct hp_error *err);

/* Says "command: kind: text" on standard error. */
void hp_command_notify(const char *kind, const char *text);

/* Remakes an outdated report.html beside `merged`. A failure is only a warning. */
void hp_command_refresh_report(const char *merged);

/* Merges the run and remakes its report if need be, and loads it. Exits on failure. */
struct hp_query *hp_command_load(const struct hp_merge_request *request,
                                 const struct hp_selection *selection);

/* Flushes standard output. Returns the exit status, which is a failure if any write to it was. */
int hp_command_end(void);

#endif
