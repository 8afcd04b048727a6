/* A library that says who loads it. NAME is its name. */
#include <errno.h>
#include <stdio.h>

#ifndef NAME
#define NAME "a library"
#endif

__attribute__((constructor)) static void say(void)
{
    fprintf(stderr, "%s loaded " NAME "\n", program_invocation_short_name);
}
