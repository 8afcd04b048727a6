/* An OpenMP thread spins at a barrier while the other works, and prints the CPU time that this
 * took. Then the main thread sleeps. */
#include "../common.h"

#include <omp.h>

static NOINLINE void work(void)
{
    SPIN(0.2);
}

static NOINLINE void after(void)
{
    SPIN(0.1);
}

int main(void)
{
#pragma omp parallel num_threads(2)
    {
        double before = cpu_time();
        if (omp_get_thread_num() == 0)
            work();
#pragma omp barrier
        if (omp_get_thread_num() == 1)
            printf("%f\n", cpu_time() - before);
        after();
    }
    for (int i = 0; i < 100; i++)
        sleep_for(0.0005);
    return 0;
}
