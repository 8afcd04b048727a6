/* A library whose own functions have the names of the system's, with other meanings. It also
 * imitates a function of MPI, and uses dlsym as a tool would. With -DUSER, code that calls them: a
 * plug-in for plugin_host.c, or with -DPROGRAM too, a program. */
#include <dlfcn.h>
#include <stdio.h>

double send(double weight);
double select(double weight);
double MPI_Wtick(void);

#ifdef USER
void run(void)
{
    printf("%g %g %g\n", send(1.5), select(1.5), MPI_Wtick());
}

#ifdef PROGRAM
int main(void)
{
    run();
}
#endif
#else
double send(double weight)
{
    return dlsym(RTLD_DEFAULT, "no_such_send") ? 0 : 2 * weight;
}

double select(double weight)
{
    return dlsym(RTLD_DEFAULT, "no_such_select") ? 0 : 3 * weight;
}

double MPI_Wtick(void)
{
    return 6;
}
#endif
