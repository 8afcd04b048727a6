#include "runtime/base/error.h"

#include "runtime/base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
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

/* Returns the new length, which is no greater. */
static size_t replace_controls(char *text)
{
    size_t length = 0;
    for (const char *at = text; *at;) {
        const char *start = at;
        uint32_t code = hp_utf8_next(&at);
        if (code == HP_UTF8_INVALID || hp_utf8_is_control(code))
            text[length++] = '?';
        else
            while (start < at)
                text[length++] = *start++;
    }
    return length;
}

void hp_say(const char *command, const char *format, ...)
{
    char line[2048];
    int prefix = snprintf(line, sizeof line / 2, "%.100s: ", command);
    va_list args;
    va_start(args, format);
    vsnprintf(line + prefix, sizeof line - prefix, format, args);
    va_end(args);

    size_t length = replace_controls(line);
    line[length++] = '\n';
    ssize_t written = write(STDERR_FILENO, line, length);
    (void)written; /* there is nowhere left to report to */
}
