#include "runtime/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int hp_fail(struct hp_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    return -1;
}

int hp_wrap(struct hp_error *err, const char *format, ...)
{
    struct hp_error context, cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(context.text, sizeof context.text, format, args);
    va_end(args);
    return hp_fail(err, "%s: %s", context.text, cause.text);
}

void hp_say(const char *command, const char *format, ...)
{
    char line[2048];
    int prefix = snprintf(line, sizeof line / 2, "%.100s: ", command);
    va_list args;
    va_start(args, format);
    vsnprintf(line + prefix, sizeof line - prefix, format, args);
    va_end(args);

    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
            line[i] = '?';
    line[length++] = '\n';
    ssize_t written = write(STDERR_FILENO, line, length);
    (void)written; /* there is nowhere left to report to */
}
