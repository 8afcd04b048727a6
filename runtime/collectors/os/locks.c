/* Wrappers of locks, conditions, semaphores, barriers and joins. */
#include "runtime/collectors/os/wrapper.h"
#include "runtime/probe/tools.h"

#include <pthread.h>
#include <threads.h>

enum {
    /* In glibc's `__kind`: robust, or with a priority protocol. A try that fails may leave such a
     * mutex in another state than a lock would. */
    MUTEX_IS_SPECIAL = 16 | 32 | 64
};

static __attribute__((noinline)) int wait_for(struct hp_summed_function *function,
                                              int (*real)(void *), void *lock,
                                              struct hp_call_site site)
{
    struct hp_os_call call;
    hp_os_begin(&call, function, real, HP_NO_FILE, site);
    int status = real(lock);
    hp_os_end(&call, HP_NO_BYTES);
    return status;
}

static inline bool is_plain(const pthread_mutex_t *mutex)
{
    return !(mutex->__data.__kind & MUTEX_IS_SPECIAL);
}

/* A lock that is free is only counted. But to a tool, a try is not the same as a lock. */
#define LOCKS(name, attempt, may_try)                                                              \
    HP_OS_FUNCTION(int, name, (void *lock))                                                        \
    {                                                                                              \
        HP_OS_LOCALS(name, name);                                                                  \
        if (!hp_self.sums_os_calls || hp_self.busy)                                                \
            return real(lock);                                                                     \
        if (!(may_try) || hp_tool_watches_locks || HP_NEXT(attempt)(lock) != 0)                    \
            return wait_for(&summed, real, lock, HP_CALL_SITE());                                  \
        hp_os_count(&summed, HP_NO_FILE, HP_NO_BYTES);                                             \
        return 0;                                                                                  \
    }

/* clang-format off */
LOCKS(pthread_mutex_lock, pthread_mutex_trylock, is_plain(lock))
LOCKS(pthread_rwlock_rdlock, pthread_rwlock_tryrdlock, true)
LOCKS(pthread_rwlock_wrlock, pthread_rwlock_trywrlock, true)
LOCKS(pthread_spin_lock, pthread_spin_trylock, true)
LOCKS(mtx_lock, mtx_trylock, true)

HP_OS_PLAIN(int, pthread_mutex_timedlock, (void *lock, const void *limit), (lock, limit))
HP_OS_PLAIN(int, pthread_rwlock_timedrdlock, (void *lock, const void *limit), (lock, limit))
HP_OS_PLAIN(int, pthread_rwlock_timedwrlock, (void *lock, const void *limit), (lock, limit))
HP_OS_PLAIN(int, mtx_timedlock, (void *lock, const void *limit), (lock, limit))
HP_OS_PLAIN(int, cnd_wait, (void *condition, void *lock), (condition, lock))
HP_OS_PLAIN(int, cnd_timedwait, (void *condition, void *lock, const void *limit),
            (condition, lock, limit))
HP_OS_PLAIN(int, sem_wait, (void *semaphore), (semaphore))
HP_OS_PLAIN(int, sem_timedwait, (void *semaphore, const void *limit), (semaphore, limit))
HP_OS_PLAIN(int, pthread_barrier_wait, (void *barrier), (barrier))
HP_OS_PLAIN(int, pthread_join, (pthread_t thread, void **value), (thread, value))
HP_OS_PLAIN(int, pthread_timedjoin_np, (pthread_t thread, void **value, const void *limit),
            (thread, value, limit))
HP_OS_PLAIN(int, thrd_join, (thrd_t thread, int *value), (thread, value))
HP_OS_PLAIN(int, pthread_mutex_clocklock, (void *lock, clockid_t clock, const void *limit),
            (lock, clock, limit))
HP_OS_PLAIN(int, pthread_cond_clockwait,
            (void *condition, void *lock, clockid_t clock, const void *limit),
            (condition, lock, clock, limit))
HP_OS_PLAIN(int, sem_clockwait, (void *semaphore, clockid_t clock, const void *limit),
            (semaphore, clock, limit))
/* clang-format on */

#ifdef __x86_64__

/* glibc has two kinds of condition here, with different layouts, and the version of a symbol says
 * which. So each version has a wrapper of its own. */
#define VERSIONED(function, name, version, parameters, arguments)                                  \
    __asm__(".symver " #function "," #name "@" version);                                           \
    HP_EXPORT int function parameters                                                              \
    {                                                                                              \
        static struct hp_summed_function summed = {.callee = {#name, HP_FRAME_OS, false}};         \
        static __typeof__(&(function)) _Atomic real;                                               \
        if (!real)                                                                                 \
            real = hp_probe_find_next(#name, version);                                             \
        struct hp_os_call call;                                                                    \
        hp_os_begin(&call, &summed, real, HP_NO_FILE, HP_CALL_SITE());                             \
        int status = real arguments;                                                               \
        hp_os_end(&call, HP_NO_BYTES);                                                             \
        return status;                                                                             \
    }

/* clang-format off */
VERSIONED(hp_wrap_old_cond_wait, pthread_cond_wait, "GLIBC_2.2.5",
          (void *condition, void *lock), (condition, lock))
VERSIONED(hp_wrap_cond_wait, pthread_cond_wait, "GLIBC_2.3.2",
          (void *condition, void *lock), (condition, lock))
VERSIONED(hp_wrap_old_cond_timedwait, pthread_cond_timedwait, "GLIBC_2.2.5",
          (void *condition, void *lock, const void *limit), (condition, lock, limit))
VERSIONED(hp_wrap_cond_timedwait, pthread_cond_timedwait, "GLIBC_2.3.2",
          (void *condition, void *lock, const void *limit), (condition, lock, limit))
#else
HP_OS_PLAIN(int, pthread_cond_wait, (void *condition, void *lock), (condition, lock))
HP_OS_PLAIN(int, pthread_cond_timedwait, (void *condition, void *lock, const void *limit),
            (condition, lock, limit))
/* clang-format on */
#endif
