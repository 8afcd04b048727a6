/* reload LIBRARY SECONDS...: loads each build of plugin.c in turn, works in it, unloads it, and
 * prints where it was. */
#include "../common.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW);
        CHECK(library != NULL);
        long (*enter)(double) = (long (*)(double))dlsym(library, "enter_plugin");
        Dl_info place;
        CHECK(dladdr((void *)enter, &place) && enter(atof(argv[i + 1])) == 1);
        printf("%p\n", place.dli_fbase);
        CHECK(dlclose(library) == 0);
    }
    return 0;
}
