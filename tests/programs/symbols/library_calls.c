/* CPU-bound work, of which a good part is in the maths library. */
#include "../common.h"

#include <math.h>

static volatile double sink;

NOINLINE void sines(long count)
{
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += sin((double)i * 0.001);
    sink = sum;
}

NOINLINE void series(long count)
{
    double sum = 1;
    for (long i = 1; i < count; i++)
        sum = sum * 0.5 + 1 / (double)i;
    sink = sum;
}

NOINLINE void hashes(long count)
{
    unsigned long hash = 1;
    for (long i = 0; i < count; i++)
        hash = (hash ^ (hash >> 7)) * 0x9e3779b97f4a7c15;
    sink = (double)hash;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    for (double end = cpu_time() + strtod(argv[1], NULL); cpu_time() < end;) {
        sines(2000000);
        series(5000000);
        hashes(4000000);
    }
    return 0;
}
