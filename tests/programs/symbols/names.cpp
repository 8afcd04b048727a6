// Functions whose symbols are mangled.
#include "../common.h"

namespace physics
{
struct Grid {
    NOINLINE void relax(double seconds) const
    {
        SPIN(seconds);
    }
};

template <typename Real, int Order> NOINLINE void integrate(Real seconds)
{
    SPIN(seconds);
}
} // namespace physics

int main()
{
    physics::Grid().relax(0.2);
    physics::integrate<double, 4>(0.2);
}
