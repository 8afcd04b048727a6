#include "analysis/profile/source_text.h"

#include "merge/symbols/source_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* How sure it is that a file is the one that was compiled; the surest comes first. */
enum certainty {
    FILE_SAME,
    FILE_OLD,   /* no newer than the build */
    FILE_NEWER, /* but the function is still in its place */
    FILE_CHANGED,
    FILE_MISSING
};

struct search {
    const char *file;
    uint64_t hash; /* or 0 */
    int64_t built_ns;
    char *identifier; /* which stands on line `line`, unless that is 0 */
    uint32_t line;
    struct hp_source_text best;
    enum certainty certainty;
};

static void split_lines(struct hp_source_text *source, size_t size)
{
    for (char *at = source->bytes, *end = at + size; at < end;) {
        char *stop = memchr(at, '\n', (size_t)(end - at));
        stop = stop ? stop : end;
        *stop = '\0';
        if (stop > at && stop[-1] == '\r')
            stop[-1] = '\0';
        *HP_PUSH(source->lines) = at;
        at = stop + 1;
    }
}

/* The function's own identifier, without class, template arguments or a compiler's suffix. It is
 * empty for what the source does not name so. The caller frees it. */
static char *identifier_of(const char *name)
{
    const char *start = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (*at == '<') - (*at == '>');
        if (!depth && *at == ':')
            start = at + 1;
    }
    size_t length = 0;
    while (isalnum((unsigned char)start[length]) || start[length] == '_')
        length++;
    bool generated = strstr(name, "operator") || strstr(name, "omp_") || strcmp(name, "MAIN") == 0;
    return hp_format("%.*s", generated ? 0 : (int)length, start);
}

static enum certainty certainty_of(const struct search *search, const struct hp_source_file *file,
                                   const struct hp_source_text *text)
{
    if (search->hash)
        return file->hash == search->hash ? FILE_SAME : FILE_CHANGED;
    bool in_place =
        !search->line || (search->line <= text->lines.count &&
                          strcasestr(text->lines.items[search->line - 1], search->identifier));
    bool old = !search->built_ns || file->modified_ns <= search->built_ns;
    /* A macro may have made the name, so the very file that was compiled need not hold it. */
    if (old && (in_place || strcmp(text->path, search->file) == 0))
        return FILE_OLD;
    return in_place ? FILE_NEWER : FILE_CHANGED;
}

/* Takes ownership of `path`. */
static void consider(struct search *search, char *path)
{
    struct hp_source_text text = {.path = path};
    struct hp_source_file file;
    if (search->certainty != FILE_SAME && hp_source_file_read(&file, path)) {
        text.bytes = file.text;
        split_lines(&text, file.size);
        enum certainty certainty = certainty_of(search, &file, &text);
        if (certainty < search->certainty) {
            struct hp_source_text worse = search->best;
            search->best = text;
            search->certainty = certainty;
            text = worse;
        }
    }
    hp_source_text_deinit(&text);
}

/* Tries the whole path below the folder, and then ever shorter ends of it. */
static void search_folder(struct search *search, const char *folder)
{
    for (const char *end = search->file; end; end = strchr(end, '/')) {
        end += strspn(end, "/");
        consider(search, hp_format("%s/%s", folder, end));
    }
}

static struct search begin_search(const struct hp_query *query, uint32_t function, const char *file)
{
    struct hp_definition_row own = hp_code_definition(&query->run.code, function);
    struct search search = {.file = file,
                            .built_ns = own.built_ns,
                            .identifier = identifier_of(hp_function_name(query, function)),
                            .certainty = FILE_MISSING};
    if (own.line && strcmp(hp_query_text(query, own.file), file) == 0) {
        search.line = own.line;
        search.hash = own.source_hash;
    }
    for (size_t f = 0; !search.hash && f < query->run.code.definitions.count; f++) {
        const struct hp_definition_row *other = &query->run.code.definitions.items[f];
        if (other->built_ns == own.built_ns && strcmp(hp_query_text(query, other->file), file) == 0)
            search.hash = other->source_hash;
    }
    return search;
}

static char *explain(const struct search *search)
{
    switch (search->certainty) {
    case FILE_NEWER:
        return hp_format("%s is newer than the build, so its lines may not be those that ran.",
                         search->best.path);
    case FILE_CHANGED:
        return hp_format("%s has changed since the build, so its code is left out; give the folder "
                         "of the version that was built with --source-path.",
                         search->best.path);
    case FILE_MISSING:
        return hp_format("%s cannot be read; give the folder that now holds it with --source-path.",
                         search->file);
    default:
        return NULL;
    }
}

void hp_source_text_init(struct hp_source_text *source, const struct hp_query *query,
                         uint32_t function, const char *file, const char *folders)
{
    struct search search = begin_search(query, function, file);
    char *list = hp_strdup(folders ? folders : ""), *rest = NULL;
    for (char *folder = strtok_r(list, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
        search_folder(&search, folder);
    consider(&search, hp_strdup(file));
    search_folder(&search, ".");
    char *note = explain(&search);
    *source = search.best;
    if (search.certainty >= FILE_CHANGED) {
        hp_source_text_deinit(source);
        *source = (struct hp_source_text){0};
    }
    source->note = note;
    free(search.identifier);
    free(list);
}

void hp_source_text_deinit(struct hp_source_text *source)
{
    free(source->path);
    free(source->note);
    free(source->lines.items);
    free(source->bytes);
}

static bool ends_fortran_procedure(const char *text)
{
    static const char *const words[] = {"subroutine", "function", "program"};
    if (strncasecmp(text, "end", strlen("end")) != 0)
        return strcasecmp(text, "contains") == 0;
    text += strlen("end");
    text += strspn(text, " \t");
    for (size_t i = 0; i < HP_COUNT_OF(words); i++)
        if (strncasecmp(text, words[i], strlen(words[i])) == 0)
            return true;
    return !*text;
}

uint32_t hp_source_text_end(const struct hp_source_text *source, uint32_t first)
{
    if (!first || first > source->lines.count)
        return 0;
    size_t indent = strspn(source->lines.items[first - 1], " \t");
    bool opened = false;
    for (uint32_t number = first; number <= source->lines.count; number++) {
        const char *line = source->lines.items[number - 1], *text = line + strspn(line, " \t");
        const char *open = strrchr(line, '{'), *close = strrchr(line, '}');
        /* A body that is all on one line. */
        if (!opened && open && close > open && !close[1 + strspn(close + 1, "); \t")])
            return number;
        opened |= open != NULL;
        if ((size_t)(text - line) <= indent && (*text == '}' || ends_fortran_procedure(text)))
            return number;
    }
    return 0;
}
