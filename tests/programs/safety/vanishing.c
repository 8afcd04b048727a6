/* vanishing PLUGIN: works in a build of plugin.c while another thread keeps taking its first page
 * away. A profiler that checks which library is at an address meets the same when other threads
 * load and unload libraries of several sizes, but thousands of times more rarely. */
#include "../common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_bool is_finished;

static void *hide_and_show(void *page)
{
    while (!is_finished) {
        CHECK(mprotect(page, 1, PROT_NONE) == 0 && mprotect(page, 1, PROT_READ) == 0);
        CHECK(dlclose(dlopen(NULL, RTLD_NOW)) == 0);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library != NULL);
    long (*enter)(double) = (long (*)(double))dlsym(library, "enter_plugin");
    Dl_info place;
    pthread_t thread;
    CHECK(dladdr((void *)enter, &place) && enter(0.01) == 1);
    CHECK(pthread_create(&thread, NULL, hide_and_show, place.dli_fbase) == 0);
    enter(0.5);
    is_finished = 1;
    return pthread_join(thread, NULL);
}
