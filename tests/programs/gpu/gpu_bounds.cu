/* One kernel that is bound by memory and one that is bound by arithmetic, for
 * scripts/gpu-check.sh. It prints what one launch of each does, and the CUDA runtime's occupancy.
 */
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

#define CUDA(call) check(call, #call)

enum {
    THREADS = 256,
    LAUNCHES = 8,
    TRIAD_BLOCKS = 1 << 17, /* three arrays of 256 MiB, far beyond any cache */
    CHAIN_BLOCKS = 1 << 12,
    COLUMNS = 64, /* of a grid */
    CHAINS = 8,
    ROUNDS = 2048,
    TILE_FLOATS = 10240, /* shared memory then limits the blocks on a multiprocessor */
};

static void check(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
    exit(1);
}

__device__ inline size_t thread_number()
{
    return (blockIdx.y * (size_t)gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
}

__global__ void triad(double *a, const double *b, const double *c)
{
    size_t i = thread_number();
    a[i] = b[i] + 3 * c[i];
}

__global__ void fma_chain(float *out, float factor)
{
    __shared__ float tile[TILE_FLOATS];
    float x[CHAINS];
    for (int k = 0; k < CHAINS; k++)
        x[k] = threadIdx.x + k;
    for (int round = 0; round < ROUNDS; round++)
        for (int k = 0; k < CHAINS; k++)
            x[k] = fmaf(x[k], factor, factor);
    for (int k = 0; k < CHAINS; k++)
        tile[k * THREADS + threadIdx.x] = x[k];
    __syncthreads();
    out[thread_number()] = tile[(threadIdx.x * 7 + blockIdx.x) % (CHAINS * THREADS)];
}

template <typename Kernel> static void print_blocks(const char *name, Kernel kernel)
{
    int blocks;
    CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, THREADS, 0));
    printf("%s_blocks %d\n", name, blocks);
}

int main()
{
    size_t count = (size_t)TRIAD_BLOCKS * THREADS;
    double *arrays[3];
    CUDA(cudaSetDevice(0));
    for (double *&array : arrays) {
        CUDA(cudaMalloc(&array, count * sizeof(double)));
        CUDA(cudaMemset(array, 0, count * sizeof(double)));
    }
    for (int i = 0; i < LAUNCHES; i++) {
        triad<<<dim3(COLUMNS, TRIAD_BLOCKS / COLUMNS), THREADS>>>(arrays[0], arrays[1], arrays[2]);
        fma_chain<<<dim3(COLUMNS, CHAIN_BLOCKS / COLUMNS), THREADS>>>((float *)arrays[0], 0.5f);
        CUDA(cudaDeviceSynchronize());
    }
    usleep(20000); /* the device's last sample must end before the program does */
    print_blocks("triad", triad);
    print_blocks("fma_chain", fma_chain);
    printf("triad_grid %d\nfma_chain_grid %d\n", TRIAD_BLOCKS, CHAIN_BLOCKS);
    printf("launches %d\ntriad_bytes %zu\nfma_chain_flops %zu\n", LAUNCHES,
           3 * count * sizeof(double), (size_t)2 * CHAIN_BLOCKS * THREADS * CHAINS * ROUNDS);
    return 0;
}
