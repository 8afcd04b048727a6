/* Time in inlined functions, and namesakes. With MPI, rank 1 has more work in `smooth`. */
#include "../common.h"

#include <algorithm>
#include <vector>

#ifdef WITH_MPI
#include <mpi.h>
#endif

#define INLINE inline __attribute__((always_inline))

static INLINE void innermost(double seconds)
{
    SPIN(seconds); /* line: innermost */
}

namespace physics
{

static INLINE void middle()
{
    innermost(0.2); /* line: middle calls */
    SPIN(0.1);      /* line: middle spins */
}

struct Field {
    std::vector<long> values;
    long &operator()(size_t i)
    {
        return values[i];
    }
};

} // namespace physics

/* Inlined into `outer`, and called through a pointer. */
static INLINE void twice()
{
    SPIN(0.1);
}

NOINLINE void outer()
{
    physics::middle(); /* line: outer calls */
    twice();
    void (*volatile pointer)() = twice;
    pointer();
    std::vector<double> lengths(2, 0.05);
    std::for_each(
        lengths.begin(), lengths.end(),
        [](double seconds) __attribute__((always_inline)) { SPIN(seconds); });
} /* line: outer ends */

NOINLINE void scale(int)
{
    SPIN(0.03);
}

NOINLINE void scale(double, int)
{
    SPIN(0.03);
}

/* Nearly every instruction here is an accessor's. */
NOINLINE long smooth(physics::Field &field, const std::vector<long> &next, double seconds)
{
    long at = 0;
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        for (int i = 0; i < 100000; i++)
            at = next[field(next[field(at)])]; /* line: accessors */
    return at;
}

int main()
{
#ifdef WITH_MPI
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    physics::Field field{std::vector<long>(100)};
    volatile long sink = smooth(field, std::vector<long>(100, 1), rank == 1 ? 0.6 : 0.05);
    (void)sink;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
#else
    outer();
    scale(1);
    scale(1.0, 1);
#endif
    return 0;
}
