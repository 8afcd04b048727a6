/* A library with thread-local storage. Builds differ in the NAME of the function that works, and
 * in the size of its FRAME, so one's unwind rules are wrong for another. */
#include "../common.h"

#ifndef NAME
#define NAME in_plugin
#endif
#ifndef FRAME
#define FRAME 8
#endif
#ifdef PADDING /* bytes, which make the library larger and so move its neighbours */
const char padding[PADDING] = {1};
#endif

static __thread long calls;

static NOINLINE void NAME(double seconds)
{
    volatile char frame[FRAME];
    frame[0] = 1;
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        ARITHMETIC(seconds * 1e6 * frame[0]);
}

/* Returns how often this thread has called it since it was loaded. */
long enter_plugin(double seconds)
{
    NAME(seconds);
    return ++calls;
}
