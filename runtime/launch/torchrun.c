/* torchrun starts a worker as "$PYTHON_EXEC -u SCRIPT...", so that variable names hprof-run, and
 * the options travel in others. This needs no knowledge of torchrun's own options, which change
 * between its releases. Only with --no-python must hprof-run be put into the command. */
#include "runtime/launch/torchrun.h"

#include "runtime/base/memory.h"
#include "runtime/launch/program.h"
#include "runtime/protocol/ancestors.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PYTHON_VARIABLE "PYTHON_EXEC"
/* What the user had in that, or "". It is set only between the two hprof-run. */
#define SAVED_PYTHON_VARIABLE "HPROF_INTERNAL_TORCHRUN_PYTHON"
#define OPTION_VARIABLE "HPROF_INTERNAL_TORCHRUN_OPTION_%zu"

static bool fits(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool is_python(const char *path)
{
    return fits("@(python|pypy)*", basename(path));
}

/* Where torchrun's own arguments begin, or 0. Only the likes of env may come before it. */
static size_t find_arguments(char **command)
{
    for (size_t i = 0; command[i]; i++) {
        bool is_module = i > 0 && strcmp(command[i], "-m") == 0 && command[i + 1] &&
                         fits("torch.distributed.@(run|launch)", command[i + 1]);
        if (!is_module && strcmp(basename(command[i]), "torchrun") != 0)
            continue;
        char **start = hp_alloc(i + 2, sizeof *start);
        memcpy(start, command, (i + !is_module) * sizeof *start);
        const char *name = hp_program_name(start);
        free(start);
        if (is_module)
            return is_python(name) ? i + 2 : 0;
        return strcmp(name, "torchrun") == 0 ? i + 1 : 0;
    }
    return 0;
}

bool hp_torchrun_is_command(char **command)
{
    return command[0] && find_arguments(command) > 0;
}

struct workers {
    size_t script; /* in the command: the first word that is no option of torchrun's */
    bool without_python, in_process;
};

/* An option that is not known to be a switch is taken to have a value. */
static struct workers read_options(char **command)
{
    static const char switches[] = "@(-[mh]|--@(standalone|module|help|no[-_]python|run[-_]path|"
                                   "use[-_]env|virtual[-_]local*))";
    struct workers workers = {.script = find_arguments(command)};
    for (const char *word; (word = command[workers.script]) && word[0] == '-';) {
        workers.without_python |= fits("--no[-_]python", word);
        workers.in_process |= fits("--run[-_]path", word);
        workers.script++;
        if (strcmp(word, "--") == 0)
            break;
        bool holds_value = strchr(word, '=') || (word[1] && word[1] != '-' && word[2]);
        if (!holds_value && !fits(switches, word) && command[workers.script])
            workers.script++;
    }
    return workers;
}

static char **insert_before_script(char **command, size_t script, char *self, char *const *options,
                                   size_t option_count)
{
    HP_ARRAY(char *) words = {0};
    for (size_t i = 0; command[i]; i++) {
        for (size_t j = 0; i == script && j <= option_count; j++)
            *HP_PUSH(words) = j ? options[j - 1] : self;
        *HP_PUSH(words) = command[i];
    }
    *HP_PUSH(words) = NULL;
    return words.items;
}

static void export_options(const char *self, char *const *options, size_t option_count)
{
    const char *python = getenv(PYTHON_VARIABLE);
    if (!getenv(SAVED_PYTHON_VARIABLE))
        setenv(SAVED_PYTHON_VARIABLE, python ? python : "", 1);
    setenv(PYTHON_VARIABLE, self, 1);
    for (size_t i = 0; i < option_count; i++) {
        char *name = hp_format(OPTION_VARIABLE, i);
        setenv(name, options[i], 1);
        free(name);
    }
}

char **hp_torchrun_prepare(char **command, char *const *options, size_t option_count,
                           struct hp_error *err)
{
    struct workers workers = read_options(command);
    const char *script = command[workers.script];
    if (workers.in_process) {
        hp_fail(err, "with --run-path, torchrun's workers all count as one rank; leave it out");
        return NULL;
    }
    if (workers.without_python && script && strcmp(basename(script), "hprof-run") == 0)
        return command;
    char *self = realpath("/proc/self/exe", NULL);
    char *program = workers.without_python && script ? hp_program_find(script, err) : NULL;
    bool can_start = self && (program || !workers.without_python);
    free(program);
    if (can_start && workers.without_python)
        return insert_before_script(command, workers.script, self, options, option_count);
    if (can_start)
        export_options(self, options, option_count);
    else
        hp_fail(err, "torchrun's workers all count as one rank; to tell them apart, run "
                     "'torchrun [options] --no_python hprof-run PROGRAM'");
    free(self);
    return can_start ? command : NULL;
}

/* Python finds its own path, and so its virtual environment, from the name that it was started
 * under. The file that this name leads to would lose the environment. */
static char *python_of_parent(void)
{
    char **words = hp_ancestor_texts(getppid(), "cmdline");
    char *python = words && words[0] && is_python(words[0]) ? hp_strdup(words[0]) : NULL;
    free(words);
    char *link = hp_format("/proc/%d/exe", (int)getppid());
    char *file = python ? NULL : realpath(link, NULL);
    if (!python)
        python = hp_strdup(file && is_python(file) ? file : "python3");
    free(file);
    free(link);
    return python;
}

void hp_torchrun_adopt_worker(int *argc, char ***argv)
{
    static struct {
        char **items;
        size_t count, capacity;
    } words;
    const char *saved = getenv(SAVED_PYTHON_VARIABLE);
    if (!saved || *argc < 2 || strcmp((*argv)[1], "-u") != 0)
        return;
    *HP_PUSH(words) = (*argv)[0];
    for (bool is_set = true; is_set;) {
        char *name = hp_format(OPTION_VARIABLE, words.count - 1);
        const char *option = getenv(name);
        is_set = option;
        if (is_set)
            *HP_PUSH(words) = hp_strdup(option);
        unsetenv(name);
        free(name);
    }
    *HP_PUSH(words) = *saved ? hp_strdup(saved) : python_of_parent();
    if (*saved)
        setenv(PYTHON_VARIABLE, saved, 1);
    else
        unsetenv(PYTHON_VARIABLE);
    unsetenv(SAVED_PYTHON_VARIABLE);
    for (int i = 1; i <= *argc; i++)
        *HP_PUSH(words) = (*argv)[i];
    *argc = (int)words.count - 1;
    *argv = words.items;
}
