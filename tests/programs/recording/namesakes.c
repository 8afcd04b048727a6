/* With -DLIBRARY, a library whose own functions and variables have names that the C library uses
 * too, as old numerical code does. Without, its program. Neither includes a header that objects.
 * With -DBYSTANDER, another library, which means the system's poll. */
#ifdef BYSTANDER
#include <poll.h>
#include <stdio.h>

__attribute__((constructor)) static void use_poll(void)
{
    printf("%d ready, ", poll(&(struct pollfd){.fd = 1, .events = POLLOUT}, 1, -1));
}
#else
extern double send[100], recv[100];
float select(unsigned long rank, const float *sorted);
double poll(double weight);
void exchange(void);

#ifdef LIBRARY
double send[100], recv[100];
static int exchanges;
int stat;

float select(unsigned long rank, const float *sorted)
{
    return sorted[rank];
}

double poll(double weight)
{
    return weight * exchanges;
}

void exchange(void)
{
    recv[99] = send[99] = 2.5;
    exchanges = ++stat;
}
#else
#include <stdio.h>

void GOMP_parallel(void) __attribute__((weak));

int main(void)
{
    exchange();
    float median = select(1, (const float[]){1, 1.5f, 2});
    printf("%g %g %g, %s OpenMP\n", recv[99], median, poll(0.25), GOMP_parallel ? "with" : "no");
    return 0;
}
#endif
#endif
