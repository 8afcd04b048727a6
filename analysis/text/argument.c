#include "analysis/text/argument.h"

#include "analysis/text/clean.h"
#include "analysis/text/prose.h"

#include <stdlib.h>
#include <string.h>

char *hp_run_argument(const char *merged_path)
{
    static const char file[] = "/merged.h5";
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+.,:/@%=";
    char *path = hp_text_clean(merged_path);
    size_t length = strlen(path), file_length = strlen(file);
    if (length > file_length && strcmp(path + length - file_length, file) == 0)
        path[length - file_length] = 0;
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "%s%s", quote, path[0] == '-' ? "./" : "");
    for (const char *at = path; *at; at++)
        hp_prose_add(&prose, "%s%c", *at == '\'' ? "'\\'" : "", *at);
    hp_prose_add(&prose, "%s", quote);
    free(path);
    return hp_prose_take(&prose);
}
