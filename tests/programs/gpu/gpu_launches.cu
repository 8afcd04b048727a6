/* Usage: gpu_launches COUNT
 * Prints the microseconds that each of COUNT empty kernels takes to launch and finish. */
#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void nothing()
{
}

static bool launch(int count)
{
    for (int i = 0; i < count; i++)
        nothing<<<1, 1>>>();
    return cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? atoi(argv[1]) : 0;
    if (count < 1 || !launch(1000))
        return 1;
    auto begin = std::chrono::steady_clock::now();
    if (!launch(count))
        return 1;
    std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - begin;
    printf("%.3f\n", taken.count() / count);
    return 0;
}
