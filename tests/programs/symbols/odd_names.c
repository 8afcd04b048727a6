/* Names everything with text that a terminal or a spreadsheet would execute. Rank 1 is slow, so
 * that the findings quote names. With "hang", rank 0 ends the job while rank 1 waits. */
#include "../common_mpi.h"

#include "../../mocks/cuda/mock.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <unistd.h>

#define CUDA(call) CHECK((call) == cudaSuccess)
/* A formula, an escape sequence in both of its forms, a turn to right-to-left, and a bad byte. */
#define ODD(what) "=" what "\033[2J\xc2\x9b\xe2\x80\xae\xff"

enum {
    STEPS = 5
};

static NOINLINE void work(double seconds) __asm__("\"" ODD("function") "\"");
static NOINLINE void await(MPI_Comm comm, int tag) __asm__("\"" ODD("caller") "\"");

static void *helper_thread(void *unused)
{
    CHECK(pthread_setname_np(pthread_self(), ODD("t")) == 0);
    FILE *file = fopen(ODD("file"), "w");
    CHECK(file && fputs("text", file) >= 0 && fclose(file) == 0);
    usleep(20000);
    return unused;
}

static void use_a_window_and_a_file(void)
{
    int *memory;
    MPI_Win window;
    MPI_Win_allocate(sizeof *memory, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_set_name(window, ODD("window"));
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File file;
    MPI_File_open(WORLD, ODD("shared"), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

#line 100 "=source\033[2J.c"
static NOINLINE void work(double seconds)
{
    void *memory;
    CUDA(cudaMalloc(&memory, 1));
    CUDA(cudaLaunchKernel(ODD("kernel"), (dim3){1000, 1, 1}, (dim3){64, 1, 1}, NULL, 0, NULL));
    CUDA(cudaDeviceSynchronize());
    usleep(1000);
    SPIN(seconds);
}

static NOINLINE void await(MPI_Comm comm, int tag)
{
    CHECK(MPI_Recv(NULL, 0, MPI_INT, left, tag, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    start_mpi();
    CUDA(cudaSetDevice(0));
    nvtxNameOsThreadA((uint32_t)getpid(), ODD("main"));
    nvtxDomainMarkEx(nvtxDomainCreateA(ODD("domain")),
                     &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                              .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                              .message.ascii = ODD("mark")});
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, ODD("comm"));
    pthread_t helper;
    CHECK(pthread_create(&helper, NULL, helper_thread, NULL) == 0 &&
          pthread_join(helper, NULL) == 0);
    use_a_window_and_a_file();
    for (int step = 0; step < STEPS; step++) {
        nvtxRangePushA(ODD("region"));
        work(rank ? 0.06 : 0.005);
        MPI_Send(NULL, 0, MPI_INT, right, 0, comm);
        await(comm, 0);
        nvtxRangePop();
    }
    if (argc > 1 && strcmp(argv[1], "hang") == 0) {
        nvtxRangePushA(ODD("region"));
        if (rank == 1)
            await(comm, 1);
        sleep_for(1.5);
        MPI_Abort(WORLD, 1);
    }
    return MPI_Finalize();
}
