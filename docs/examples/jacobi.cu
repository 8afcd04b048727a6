/* Jacobi iteration for Laplace's equation on a strip of rows for each rank, with MPI and CUDA.
 *
 *   nvcc -O2 -g -ccbin mpicxx -o jacobi jacobi.cu
 *   mpirun -n 2 hprof-run ./jacobi [STEPS [SIZE]]
 *
 * One stream relaxes the interior while another relaxes the two edge rows and exchanges them,
 * through pinned host memory so that any MPI will do. At the end the program prints what it has
 * launched, and the interior's time by CUDA events, for comparison with the profile. */
#include <cuda_runtime.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#define CUDA(call) check(call, #call)

enum {
    THREADS = 256
};

struct Strip {
    int size, above, below; /* size + 2 rows of size columns; the first and last are halos */
    double *now, *next, *outgoing, *incoming;
    cudaStream_t inner, outer;
    cudaEvent_t before, after;
    double interior_s, copies, copied_bytes;
};

static void check(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "jacobi: %s: %s\n", call, cudaGetErrorString(error));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The left wall is held at 1, and the other walls at 0. */
__device__ void relax(double *next, const double *now, int size, int row)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= size)
        return;
    size_t at = (size_t)row * size + column;
    double left = column > 0 ? now[at - 1] : 1, right = column < size - 1 ? now[at + 1] : 0;
    next[at] = 0.25 * (left + right + now[at - size] + now[at + size]);
}

__global__ void relax_interior(double *next, const double *now, int size)
{
    relax(next, now, size, 2 + blockIdx.y);
}

__global__ void relax_edges(double *next, const double *now, int size)
{
    relax(next, now, size, blockIdx.y ? size : 1);
}

static void copy_row(Strip &strip, double *to, const double *from, cudaMemcpyKind kind)
{
    size_t bytes = strip.size * sizeof(double);
    CUDA(cudaMemcpyAsync(to, from, bytes, kind, strip.outer));
    strip.copies++;
    strip.copied_bytes += bytes;
}

static __noinline__ void exchange_halos(Strip &strip)
{
    nvtxRangePushA("halo");
    size_t n = strip.size;
    copy_row(strip, strip.outgoing, strip.next + n, cudaMemcpyDeviceToHost);
    copy_row(strip, strip.outgoing + n, strip.next + n * n, cudaMemcpyDeviceToHost);
    CUDA(cudaStreamSynchronize(strip.outer));
    MPI_Sendrecv(strip.outgoing, n, MPI_DOUBLE, strip.above, 0, strip.incoming + n, n, MPI_DOUBLE,
                 strip.below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(strip.outgoing + n, n, MPI_DOUBLE, strip.below, 1, strip.incoming, n, MPI_DOUBLE,
                 strip.above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    copy_row(strip, strip.next, strip.incoming, cudaMemcpyHostToDevice);
    copy_row(strip, strip.next + (n + 1) * n, strip.incoming + n, cudaMemcpyHostToDevice);
    nvtxRangePop();
}

static __noinline__ void step(Strip &strip)
{
    nvtxRangePushA("step");
    int size = strip.size, blocks = (size + THREADS - 1) / THREADS;
    relax_edges<<<dim3(blocks, 2), THREADS, 0, strip.outer>>>(strip.next, strip.now, size);
    CUDA(cudaEventRecord(strip.before, strip.inner));
    relax_interior<<<dim3(blocks, size - 2), THREADS, 0, strip.inner>>>(strip.next, strip.now,
                                                                        size);
    CUDA(cudaEventRecord(strip.after, strip.inner));
    CUDA(cudaGetLastError());
    exchange_halos(strip);
    CUDA(cudaDeviceSynchronize());
    float ms;
    CUDA(cudaEventElapsedTime(&ms, strip.before, strip.after));
    strip.interior_s += ms * 1e-3;
    std::swap(strip.now, strip.next);
    nvtxRangePop();
}

/* The ranks of a node take its GPUs in turn. */
static void choose_device()
{
    MPI_Comm node;
    int place, devices;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_free(&node);
    CUDA(cudaGetDeviceCount(&devices));
    CUDA(cudaSetDevice(place % devices));
}

static Strip create_strip(int size, int rank, int ranks)
{
    Strip strip = {};
    strip.size = size;
    strip.above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    strip.below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    size_t row_bytes = size * sizeof(double);
    for (double **grid : {&strip.now, &strip.next}) {
        CUDA(cudaMalloc(grid, (size + 2) * row_bytes));
        CUDA(cudaMemset(*grid, 0, (size + 2) * row_bytes));
    }
    CUDA(cudaMallocHost(&strip.outgoing, 2 * row_bytes));
    CUDA(cudaMallocHost(&strip.incoming, 2 * row_bytes));
    for (int i = 0; i < 2 * size; i++)
        strip.incoming[i] = 0;
    CUDA(cudaStreamCreate(&strip.inner));
    CUDA(cudaStreamCreate(&strip.outer));
    CUDA(cudaEventCreate(&strip.before));
    CUDA(cudaEventCreate(&strip.after));
    return strip;
}

static void destroy_strip(Strip &strip)
{
    CUDA(cudaEventDestroy(strip.before));
    CUDA(cudaEventDestroy(strip.after));
    CUDA(cudaStreamDestroy(strip.inner));
    CUDA(cudaStreamDestroy(strip.outer));
    CUDA(cudaFreeHost(strip.outgoing));
    CUDA(cudaFreeHost(strip.incoming));
    CUDA(cudaFree(strip.now));
    CUDA(cudaFree(strip.next));
}

int main(int argc, char **argv)
{
    int steps = argc > 1 ? atoi(argv[1]) : 200, size = argc > 2 ? atoi(argv[2]) : 8192;
    if (steps < 1 || size < 3 || size > 65536) {
        fprintf(stderr, "usage: jacobi [STEPS [SIZE]], with SIZE from 3 to 65536\n");
        return 2;
    }
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    choose_device();
    Strip strip = create_strip(size, rank, ranks);
    for (int i = 0; i < steps; i++)
        step(strip);

    double own[] = {(double)steps, strip.interior_s, strip.copies, strip.copied_bytes}, all[4];
    MPI_Reduce(own, all, 4, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("steps %.0f\ninterior_s %.6f\ncopies %.0f\ncopied_bytes %.0f\n", all[0], all[1],
               all[2], all[3]);
    destroy_strip(strip);
    return MPI_Finalize();
}
