/* Errors travel upwards as text; only a command's main prints them. */
#ifndef HP_BASE_ERROR_H
#define HP_BASE_ERROR_H

struct hp_error {
    char text[1024];
};

/* Records the cause, and the fix where there is one. Returns -1. */
int hp_fail(struct hp_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts "context: " before the recorded cause. Returns -1. */
int hp_wrap(struct hp_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Writes "command: text" to standard error as one line in one write, so that the lines of
 * several ranks do not interleave. Controls, and bytes that are not UTF-8, become '?'. */
void hp_say(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

enum {
    HP_EXIT_FAILURE = 1,
    HP_EXIT_USAGE = 2
};

#endif
