#include "analysis/profile/function_lookup.h"

#include "analysis/text/format.h"
#include "analysis/text/strbuf.h"
#include "runtime/base/options.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SUGGESTED = 4,
    MAX_SUGGESTION_BYTES = 300 /* bytes, so that the advice fits an error */
};

/* How well a name matches; the best comes first. */
enum match {
    MATCH_NAME,
    MATCH_FULL_NAME,
    MATCH_TAIL, /* without outer namespaces, template arguments or parameters */
    MATCH_ANY_CASE,
    MATCH_PART,
    MATCH_NONE
};

/* A copy without spaces, and unless `with_templates` without what is in angle brackets. */
static char *without_spaces(const char *name, bool with_templates)
{
    char *copy = hp_strdup(name), *end = copy;
    int depth = 0;
    with_templates |= name[0] == '<' || strstr(name, "operator<");
    for (; *name; name++) {
        depth += !with_templates && *name == '<';
        if (!depth && *name != ' ')
            *end++ = *name;
        depth -= depth && *name == '>';
    }
    *end = '\0';
    return copy;
}

static bool ends_with_member(const char *name, const char *typed,
                             int (*compare)(const char *, const char *))
{
    size_t length = strlen(name), tail = strlen(typed);
    return tail <= length && compare(name + length - tail, typed) == 0 &&
           (tail == length || name[length - tail - 1] == ':');
}

/* As the linker spells a Fortran name. */
static bool has_underscore_added(const char *name, const char *typed)
{
    size_t length = strlen(name);
    return strncasecmp(name, typed, length) == 0 && strcmp(typed + length, "_") == 0;
}

/* `typed` has no spaces. The first of several functions with one name has no number,
 * but answers to #1. */
static enum match match_name(const struct hp_query *query, uint32_t function, const char *typed)
{
    char *name = without_spaces(hp_function_name(query, function), true),
         *bare = without_spaces(hp_function_name(query, function), false);
    char *full = without_spaces(hp_function_full_name(query, function), true),
         *first = hp_format("%s#1", full);
    enum match match = MATCH_NONE;
    if (strcmp(name, typed) == 0)
        match = MATCH_NAME;
    else if (strcmp(full, typed) == 0 || strcmp(first, typed) == 0)
        match = MATCH_FULL_NAME;
    else if (ends_with_member(name, typed, strcmp) || ends_with_member(bare, typed, strcmp) ||
             ends_with_member(full, typed, strcmp))
        match = MATCH_TAIL;
    else if (ends_with_member(bare, typed, strcasecmp) || has_underscore_added(bare, typed))
        match = MATCH_ANY_CASE;
    else if (strcasestr(name, typed) || (strchr(typed, '(') && strcasestr(full, typed)))
        match = MATCH_PART;
    free(name);
    free(bare);
    free(full);
    free(first);
    return match;
}

static const char *file_of(const struct hp_query *query, uint32_t function)
{
    struct hp_definition_row definition = hp_code_definition(&query->run.code, function);
    return definition.line ? hp_query_text(query, definition.file) : "";
}

static bool path_ends_with(const char *path, const char *end, size_t length)
{
    size_t whole = strlen(path);
    return length <= whole && strncmp(path + whole - length, end, length) == 0 &&
           (length == whole || path[whole - length - 1] == '/');
}

static enum match match_function(const struct hp_query *query, uint32_t f, const char *typed)
{
    size_t place = strcspn(typed, ":");
    bool has_place = place && typed[place] && typed[place + 1] && typed[place + 1] != ':';
    if (has_place && (path_ends_with(hp_function_module(query, f), typed, place) ||
                      path_ends_with(file_of(query, f), typed, place)))
        return match_name(query, f, typed + place + 1);
    return match_name(query, f, typed);
}

/* The functions that match best, by descending time. The caller frees the items. */
static struct hp_order find_best(const struct hp_call_tree *tree, const char *typed)
{
    struct hp_order best = {0};
    enum match best_match = MATCH_PART;
    char *compact = without_spaces(typed, true);
    for (uint32_t f = 0; *compact && f < tree->query->run.functions.count; f++) {
        if (!hp_call_tree_lists(tree, f))
            continue;
        enum match match = match_function(tree->query, f, compact);
        if (match < best_match) {
            best_match = match;
            best.count = 0;
        }
        if (match == best_match)
            hp_order_add(&best, f, tree->functions[f].total_ns, 0);
    }
    free(compact);
    hp_order_sort(&best);
    return best;
}

/* The plainest spelling that finds only this function. The caller frees it. */
static char *unique_spelling(const struct hp_call_tree *tree, uint32_t f)
{
    char *spellings[] = {
        hp_strdup(hp_function_name(tree->query, f)),
        hp_format("%s:%s", hp_base_name(file_of(tree->query, f)), hp_function_name(tree->query, f)),
        hp_strdup(hp_function_full_name(tree->query, f)),
        hp_format("%s:%s", hp_function_module(tree->query, f), hp_function_name(tree->query, f)),
        hp_format("%s:%s", hp_function_module(tree->query, f),
                  hp_function_full_name(tree->query, f)),
        hp_format("%s:%s #1", hp_function_module(tree->query, f),
                  hp_function_full_name(tree->query, f)),
    };
    char *chosen = NULL;
    for (size_t i = 0; i < HP_COUNT_OF(spellings); i++) {
        struct hp_order found = chosen ? (struct hp_order){0} : find_best(tree, spellings[i]);
        if (found.count == 1 && found.items[0].index == f)
            chosen = spellings[i];
        else
            free(spellings[i]);
        free(found.items);
    }
    return chosen ? chosen : hp_strdup(hp_function_full_name(tree->query, f));
}

static void refuse_several(const struct hp_call_tree *tree, const char *typed,
                           const struct hp_order *found, struct hp_error *err)
{
    struct hp_strbuf suggestions = {0};
    size_t suggested = 0;
    for (; suggested < HP_MIN(found->count, MAX_SUGGESTED); suggested++) {
        char *spelling = unique_spelling(tree, (uint32_t)found->items[suggested].index);
        bool fits = !suggested || suggestions.length + strlen(spelling) < MAX_SUGGESTION_BYTES;
        if (fits)
            hp_strbuf_add(&suggestions, "%s'%s' (%s)", suggested ? ", " : "", spelling,
                          hp_format_time((double)found->items[suggested].weight).text);
        free(spelling);
        if (!fits)
            break;
    }
    if (suggested < found->count)
        hp_strbuf_add(&suggestions, " or one of %zu more", found->count - suggested);
    char *text = hp_strbuf_take(&suggestions);
    hp_fail(err, "'%s' fits %zu functions; choose %s", typed, found->count, text);
    free(text);
}

static void refuse_unknown(const struct hp_call_tree *tree, const char *typed, struct hp_error *err)
{
    uint32_t guess = HP_NONE;
    for (uint32_t f = 0; *typed && f < tree->query->run.functions.count; f++) {
        const char *name = hp_function_name(tree->query, f), *member = strrchr(name, ':');
        if (hp_call_tree_lists(tree, f) &&
            (hp_resembles(typed, name) || (member && hp_resembles(typed, member + 1))) &&
            (guess == HP_NONE || tree->functions[f].total_ns > tree->functions[guess].total_ns))
            guess = f;
    }
    if (guess != HP_NONE)
        hp_fail(err, "no function '%s' was recorded; did you mean %s?", typed,
                tree->functions[guess].name);
    else
        hp_fail(err,
                "no function '%s' was recorded for these ranks in this span; 'hprof-report flat' "
                "lists those that were",
                typed);
}

uint32_t hp_function_lookup(const struct hp_call_tree *tree, const char *typed,
                            struct hp_error *err)
{
    struct hp_order found = find_best(tree, typed);
    uint32_t function = found.count == 1 ? (uint32_t)found.items[0].index : HP_NONE;
    if (found.count > 1)
        refuse_several(tree, typed, &found, err);
    else if (!found.count)
        refuse_unknown(tree, typed, err);
    free(found.items);
    return function;
}
