/* A library for counted.c. STEP names its inner function, so that builds differ in that alone. */
#include <stdio.h>

#ifndef STEP
#define STEP step
#endif

static volatile long steps;

static __attribute__((noinline)) void STEP(void)
{
    steps++;
}

void repeat(int count)
{
    for (int i = 0; i < count; i++)
        STEP();
}

#ifdef OWN_MCOUNT
/* The name of gprof's hook is not reserved. */
int mcount;

__attribute__((constructor)) static void use_mcount(void)
{
    printf("mcount %d\n", ++mcount);
}
#elif defined(OWN_HOOKS)
/* A mock for another tool that uses -finstrument-functions. */
static long entered, left;

void __cyg_profile_func_enter(void *function, void *call_site)
{
    entered += function && call_site;
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
    left += function && call_site;
}

__attribute__((destructor)) static void report(void)
{
    printf("entered %ld, left %ld\n", entered, left);
}
#else
__attribute__((constructor)) static void prepare(void)
{
    STEP();
    steps++;
}
#endif
