/* Every rank writes its number into one dataset of shared.h5, through MPI-IO. */
#include "../common_mpi.h"

/* Only the parallel build of HDF5 has what follows, and the linter may run without it. */
#if __has_include(<hdf5.h>)
#include <hdf5.h>

int main(void)
{
    start_mpi();
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    CHECK(H5Pset_fapl_mpio(access, WORLD, MPI_INFO_NULL) >= 0);
    hid_t file = H5Fcreate("shared.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t all = H5Screate_simple(1, &(hsize_t){size}, NULL), one = H5Screate(H5S_SCALAR);
    hid_t set =
        H5Dcreate2(file, "ranks", H5T_NATIVE_INT, all, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    CHECK(H5Sselect_elements(all, H5S_SELECT_SET, 1, &(hsize_t){rank}) >= 0);
    CHECK(H5Dwrite(set, H5T_NATIVE_INT, one, all, H5P_DEFAULT, &rank) >= 0);
    CHECK(H5Dclose(set) >= 0 && H5Fclose(file) >= 0 && H5close() >= 0);
    return MPI_Finalize();
}
#endif
