#include "runtime/protocol/ancestors.h"

#include "runtime/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The whole file and a NUL after it, or NULL if it is empty or cannot be read. */
static char *read_file(int pid, const char *name, size_t *size)
{
    char path[64], *bytes = NULL;
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    size_t capacity = 0;
    *size = 0;
    while (file && !feof(file) && !ferror(file)) {
        bytes = hp_grow(bytes, &capacity, *size + BUFSIZ + 1, 1);
        *size += fread(bytes + *size, 1, BUFSIZ, file);
    }
    if (file)
        fclose(file);
    if (*size)
        return bytes;
    free(bytes);
    return NULL;
}

/* The line is "PID (NAME) STATE PARENT ...", and NAME may hold anything. */
static bool read_status(struct hp_ancestor *process, int *parent)
{
    size_t size;
    char *line = read_file(process->pid, "stat", &size);
    const char *open = line ? strchr(line, '(') : NULL, *close = open ? strrchr(open, ')') : NULL;
    bool found = close && strlen(close) > strlen(") S ");
    if (found) {
        snprintf(process->name, sizeof process->name, "%.*s", (int)(close - open - 1), open + 1);
        *parent = (int)strtol(close + strlen(") S "), NULL, 10);
    }
    free(line);
    return found;
}

bool hp_ancestor_next(struct hp_ancestor *process)
{
    return read_status(process, &process->pid) && read_status(process, &(int){0});
}

char **hp_ancestor_texts(int pid, const char *file)
{
    size_t size, count = 0;
    char *bytes = read_file(pid, file, &size);
    if (!bytes)
        return NULL;
    for (size_t at = 0; at < size; at += strlen(bytes + at) + 1)
        count++;
    char **texts = hp_alloc(1, (count + 1) * sizeof *texts + size + 1);
    char *text = memcpy(texts + count + 1, bytes, size);
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
        texts[i] = text;
    free(bytes);
    return texts;
}
