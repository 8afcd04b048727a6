// Callbacks that hprof must not trip over. Rank 0 makes a call that fails, or sends as MPI ends.
#include "../common.h"

#include <mpi.h>
#include <stdexcept>
#include <string>

static std::string action;

static void handle_error(MPI_Comm *, int *, ...)
{
    if (action == "throw")
        throw std::runtime_error("bad call");
    if (action == "abort")
        MPI_Abort(MPI_COMM_WORLD, 7);
    MPI_Finalize();
    exit(0);
}

static int send_last(MPI_Comm, int, void *, void *)
{
    return MPI_Send(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static int end_with_a_message(int rank)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_last, &key, nullptr);
    if (rank == 0)
        MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    else
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}

static NOINLINE void compute()
{
    SPIN(0.03);
}

// Its calls have deeper frames than the one that failed.
static NOINLINE void solve()
{
    for (int step = 0; step < 20; step++) {
        compute();
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Errhandler handler;
    action = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (action == "last_message")
        return end_with_a_message(rank);
    MPI_Comm_create_errhandler(handle_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        if (rank == 0)
            MPI_Send(&rank, 1, MPI_INT, 999, 0, MPI_COMM_WORLD);
    } catch (const std::runtime_error &error) {
        puts(error.what());
    }
    if (action == "throw")
        solve();
    return MPI_Finalize();
}
