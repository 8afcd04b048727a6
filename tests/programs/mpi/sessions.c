/* A ring that never calls MPI_Init. */
#include "../common_mpi.h"

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "ring", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    find_rank_and_neighbours(comm);
    int token = rank;
    MPI_Sendrecv_replace(&token, 1, MPI_INT, right, 0, left, 0, comm, MPI_STATUS_IGNORE);
    CHECK(token == left);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
