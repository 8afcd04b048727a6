/* What the package's programs link besides their own code; see package.cmake. */

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
typedef void constructor(int argc, char **argv, char **environment);
extern constructor *const __init_array_start[], *const __init_array_end[];

int __real___libc_start_main(void *main, int argc, char **argv, constructor *init, void *fini,
                             void *loader_fini, void *stack_end);

static void run_constructors(int argc, char **argv, char **environment)
{
    for (constructor *const *each = __init_array_start; each != __init_array_end; each++)
        (*each)(argc, argv, environment);
}

/* From glibc 2.34 on, the start-up code passes no `init`, and an older glibc would then run no
 * constructor. Every glibc leaves them to an `init` that it is given. */
int __wrap___libc_start_main(void *main, int argc, char **argv, constructor *init, void *fini,
                             void *loader_fini, void *stack_end)
{
    return __real___libc_start_main(main, argc, argv, init ? init : run_constructors, fini,
                                    loader_fini, stack_end);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

/* Every GnuTLS function that libmicrohttpd refers to. It fails; without TLS only the two that start
 * and stop GnuTLS are called, and their results are not used. */
int hp_without_tls(void)
{
    return -1;
}
