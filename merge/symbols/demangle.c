#include "merge/symbols/demangle.h"

#include "runtime/base/memory.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The package has it linked in. NOLINTNEXTLINE(bugprone-reserved-identifier) */
char *__cxa_demangle(const char *, char *, size_t *, int *) __attribute__((weak));

/* Otherwise the C++ library is loaded on first use, so that building hprof needs no C++. */
static char *demangle_cxx(const char *mangled)
{
    static char *(*demangle)(const char *, char *, size_t *, int *) = __cxa_demangle;
    static bool tried;
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1"};
    for (size_t i = 0; !tried && !demangle && i < HP_COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_LOCAL);
        if (library)
            *(void **)&demangle = dlsym(library, "__cxa_demangle");
    }
    tried = true;
    int status;
    return demangle ? demangle(mangled, NULL, NULL, &status) : NULL;
}

static void cut_abi_tags(char *text)
{
    for (char *tag, *end; (tag = strstr(text, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
}

/* Cuts off the last parenthesis and the qualifiers after it. */
static void cut_parameters(char *text)
{
    char *at = strrchr(text, ')');
    if (!at || strchr(at, ':') || strchr(at, '>'))
        return;
    for (int depth = 0; at > text; at--) {
        depth += (*at == ')') - (*at == '(');
        if (!depth) {
            *at = '\0';
            return;
        }
    }
}

/* The length of an operator's name at `at`, whose brackets and spaces do not count; else 0. */
static size_t operator_length(const char *text, const char *at)
{
    size_t length = strlen("operator");
    if (!starts_with(at, "operator") || isalnum((unsigned char)at[length]) || at[length] == '_' ||
        (at > text && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return 0;
    if (at[length] == ' ') /* new, delete or a conversion */
        return length + strcspn(at + length, "<>(,");
    if (at[length] == '(' && at[length + 1] == ')')
        return length + 2;
    size_t signs = strspn(at + length, "<>=-*");
    /* In "operator==<int>" the last sign opens the template's arguments. */
    if (signs > 1 && at[length + signs - 1] == '<' && at[length] != '<')
        signs--;
    return length + signs + (at[length + signs] == ' ');
}

/* Templates have their return type in front: it ends at the last space outside all brackets. */
static const char *skip_return_type(const char *text)
{
    const char *name = text;
    int angles = 0, others = 0;
    for (const char *at = text; *at; at++) {
        size_t length = others ? 0 : operator_length(text, at);
        if (length) {
            at += length - 1;
            continue;
        }
        others += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        if (!others)
            angles += (*at == '<') - (*at == '>');
        bool qualifier = starts_with(at, " const::") || starts_with(at, " &");
        if (*at == ' ' && !angles && !others && !qualifier && at[1])
            name = at + 1;
    }
    return name;
}

static char *demangle_fortran(const char *mangled, bool fortran)
{
    size_t length = strlen(mangled);
    const char *mark = strstr(mangled, "_MOD_");
    if (starts_with(mangled, "__") && mark && mark > mangled + 2 && mark[strlen("_MOD_")])
        return hp_format("%.*s::%s", (int)(mark - mangled - 2), mangled + 2,
                         mark + strlen("_MOD_"));
    if (strcmp(mangled, "MAIN__") == 0)
        return hp_strdup("MAIN");
    if (length < 2 || mangled[length - 1] != '_' || !isalpha((unsigned char)mangled[0]))
        return NULL;
    mark = strstr(mangled, "_mp_");
    if (mark && strlen(mark) > strlen("_mp_") + 1) {
        const char *procedure = mark + strlen("_mp_");
        return hp_format("%.*s::%.*s", (int)(mark - mangled), mangled, (int)strlen(procedure) - 1,
                         procedure);
    }
    return fortran ? hp_format("%.*s", (int)length - 1, mangled) : NULL;
}

void hp_demangle(const char *mangled, bool fortran, char **name, char **full_name)
{
    /* A suffix, as in "f._omp_fn.0" or "f@plt", is no part of the mangling. */
    const char *suffix = mangled + strcspn(mangled, ".@");
    char *stem = hp_format("%.*s", (int)(suffix - mangled), mangled);
    bool cxx = starts_with(stem, "_Z");
    char *plain = cxx ? demangle_cxx(stem) : demangle_fortran(stem, fortran);
    *full_name = hp_format("%s%s", plain ? plain : stem, suffix);
    if (cxx && plain) {
        cut_abi_tags(plain);
        cut_parameters(plain);
        /* Special names, such as "TLS init function for x", are sentences. */
        bool special = stem[2] == 'T' || stem[2] == 'G';
        *name = hp_format("%s%s", special ? plain : skip_return_type(plain), suffix);
    } else {
        *name = hp_strdup(*full_name);
    }
    free(plain);
    free(stem);
}
