/* The main thread leaves at once. Three threads then work in turn, each started by the one before,
 * and the last prints how long the process has lived. */
#include "../common.h"

#include <pthread.h>

static double start;
static int turns = 3;

static void *take_turn(void *unused)
{
    SPIN(0.1);
    if (--turns)
        CHECK(pthread_create(&(pthread_t){0}, NULL, take_turn, NULL) == 0);
    else
        printf("%f\n", wall_time() - start);
    return unused;
}

int main(void)
{
    start = wall_time();
    CHECK(pthread_create(&(pthread_t){0}, NULL, take_turn, NULL) == 0);
    pthread_exit(NULL);
}
