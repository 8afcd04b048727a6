#include "analysis/commands/command.h"
#include "analysis/diagnosis/findings.h"
#include "analysis/text/clean.h"
#include "analysis/text/format.h"
#include "analysis/viewer/server/server.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static struct hp_merge_request request = {.command = "hprof-view", .predict = hp_findings_predict};
static uint16_t port;

static int parse_port(const char *text, void *value, struct hp_error *err)
{
    uint64_t number;
    if (hp_parse_count(text, &number, err) < 0)
        return -1;
    if (number > UINT16_MAX)
        return hp_fail(err, "%s is no port; give one up to %d", text, UINT16_MAX);
    *(uint16_t *)value = (uint16_t)number;
    return 0;
}

static const struct hp_option options[] = {
    {.name = "port",
     .letter = 'p',
     .argument = "N",
     .help = "Listen on this port of 127.0.0.1 (default: any free one)",
     .parse = parse_port,
     .value = &port},
    HP_MERGE_OPTIONS(request),
    {0},
};

static const struct hp_command command = {
    .name = "hprof-view",
    .usage = "[RUN | FOLDER]... [options]",
    .summary =
        "Serve the timeline, charts and tables of a run to your browser, at full detail.\n"
        "Given several runs or a folder of them, list them and compare any two. The default\n"
        "is this folder. It listens on loopback only, and prints the address to open.",
    .options = options,
};

#ifdef HP_HAVE_MICROHTTPD

static void print_address(const struct hp_run_list *list, const struct hp_server *server)
{
    char host[HOST_NAME_MAX + 1] = "HOST";
    gethostname(host, sizeof host - 1);
    const struct passwd *user = getpwuid(getuid());
    unsigned bound = hp_server_port(server);
    char *subject =
        hp_text_clean(list->runs.count > 1 ? hp_format_count(list->runs.count, "run").text
                                           : list->runs.items->merged);
    printf("Serving %s until Ctrl-C. Open this address, and keep it to yourself:\n"
           "  http://127.0.0.1:%u/%s/\n"
           "If your browser is on another machine, first run this there:\n"
           "  ssh -N -L %u:127.0.0.1:%u %s%s%s\n",
           subject, bound, hp_server_token(server), bound, bound, user ? user->pw_name : "",
           user ? "@" : "", host);
    fflush(stdout);
    free(subject);
}

static int serve(char *const *names, size_t count, struct hp_error *err)
{
    struct hp_run_list list;
    struct hp_server *server = NULL;
    if (hp_run_list_init(&list, &request, names, count, err) == 0)
        server = hp_server_create(&list, port, err);
    int status = server ? 0 : -1;
    if (server) {
        if (list.runs.count == 1)
            hp_command_refresh_report(list.runs.items->merged);
        print_address(&list, server);
        hp_server_run(server);
        hp_server_destroy(server);
    }
    hp_run_list_deinit(&list);
    return status;
}

#else

static int serve(char *const *names, size_t count, struct hp_error *err)
{
    (void)names;
    (void)count;
    return hp_fail(err,
                   "this build cannot serve; install libmicrohttpd-dev and build again, or open "
                   "the report.html that hprof-merge writes");
}

#endif

int main(int argc, char **argv)
{
    hp_command_begin(&command, &argc, argv);
    struct hp_error err;
    if (serve(argv, (size_t)argc, &err) < 0)
        hp_command_exit(HP_EXIT_FAILURE, &err);
    return hp_command_end();
}
