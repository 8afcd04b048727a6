/* mpi3_features SCENARIO: the parts of MPI 3 that profilers tend to leave out. */
#include "../common_mpi.h"

static int out[64], in[64];

static MPI_Win make_window(void)
{
    int *memory;
    MPI_Win window;
    MPI_Win_allocate(sizeof out, sizeof *out, MPI_INFO_NULL, WORLD, &memory, &window);
    memset(memory, 0, sizeof out);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    return window;
}

static void one_sided(void)
{
    MPI_Win window = make_window();
    if (rank == 0) {
        MPI_Request request;
        out[0] = 7;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Put(out, 2, MPI_INT, 1, 0, 2, MPI_INT, window);
        MPI_Put(out, 2, MPI_INT, MPI_PROC_NULL, 0, 2, MPI_INT, window);
        MPI_Win_flush(1, window);
        MPI_Get(in, 3, MPI_INT, 1, 0, 3, MPI_INT, window);
        MPI_Accumulate(out, 4, MPI_INT, 1, 8, 4, MPI_INT, MPI_SUM, window);
        MPI_Get_accumulate(out, 5, MPI_INT, in + 8, 5, MPI_INT, 1, 16, 5, MPI_INT, MPI_SUM, window);
        MPI_Fetch_and_op(NULL, in + 16, MPI_INT, 1, 24, MPI_NO_OP, window);
        MPI_Rput(out, 6, MPI_INT, 1, 32, 6, MPI_INT, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Rget(in + 24, 7, MPI_INT, 1, 40, 7, MPI_INT, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Win_unlock(1, window);
        CHECK(in[0] == 7);
    }
    MPI_Win_free(&window);
}

static void file_io(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_Offset mine = rank * (MPI_Offset)sizeof out;
    out[0] = 7;
    MPI_File_open(WORLD, "field.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, mine, out, 64, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_at(file, mine, out, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, mine, out, 3, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, mine, in, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read(file, in + 16, 5, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    CHECK(in[0] == 7);
}

static void waiting(void)
{
    MPI_Message message;
    MPI_Request request;
    MPI_Comm ring;
    if (rank == 0) {
        AWAITED(MPI_Mprobe, 1, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    } else {
        AWAITED(MPI_Send, out, 1, MPI_INT, 0, 0, WORLD);
    }
    AWAITED(MPI_Iallreduce, out, in, 1, MPI_INT, MPI_SUM, WORLD, &request);
    AWAITED(MPI_Wait, &request, MPI_STATUS_IGNORE);
    AWAITED(MPI_Cart_create, WORLD, 1, &size, (int[]){1}, 0, &ring);
    AWAITED(MPI_Neighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, ring);
    MPI_Win window = make_window();
    MPI_Win_lock_all(0, window);
    MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    AWAITED(MPI_Win_flush, right, window);
    MPI_Win_unlock_all(window);
    AWAITED(MPI_Win_free, &window);
}

/* Two halves of the world, with names. Even ranks send 12 bytes, odd ones 256. */
static void named_communicators(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Comm_set_name(half, rank % 2 ? "ocean" : "atmosphere");
    int count = rank % 2 ? 64 : 3;
    find_rank_and_neighbours(half);
    MPI_Sendrecv(out, count, MPI_INT, right, 0, in, count, MPI_INT, left, 0, half,
                 MPI_STATUS_IGNORE);
    MPI_Comm_free(&half);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"one_sided", one_sided},
        {"file_io", file_io},
        {"waiting", waiting},
        {"named_communicators", named_communicators},
        {0},
    };
    return run_mpi_scenario(scenarios, argc, argv);
}
