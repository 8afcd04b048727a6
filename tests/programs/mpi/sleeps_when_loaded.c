/* A library that is sure to show in a recorded stack. NUMBER gives each build an id of its own. */
#include <unistd.h>

#ifndef NUMBER
#define NUMBER 0
#endif

__attribute__((constructor)) static void sleep_when_loaded(void)
{
    usleep(2000 + NUMBER);
}
