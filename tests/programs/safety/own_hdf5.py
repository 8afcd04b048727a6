"""Each rank writes a file with h5py between two barriers, and then shuts its HDF5 library down."""

import ctypes
import os

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
world.Barrier()
with h5py.File(f"own-{world.rank}.h5", "w") as file:
    file.create_dataset("squares", data=[n * n for n in range(1000)], compression="gzip")
assert ctypes.CDLL(h5py.defs.__file__).H5close() == 0
world.Barrier()
MPI.Finalize()
os._exit(0)  # h5py's own clean-up would use the library again
