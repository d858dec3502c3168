"""Fails unless MPI has so many ranks. Arguments: LIBRARY RANKS. Any Python 3 can run it."""

import ctypes
import sys

mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
world = ctypes.c_void_p(0x44000000)  # MPICH and its relatives name MPI_COMM_WORLD by this number.
if hasattr(mpi, "ompi_mpi_comm_world"):
    world = ctypes.cast(mpi.ompi_mpi_comm_world, ctypes.c_void_p)
size = ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_size(world, ctypes.byref(size))
mpi.MPI_Finalize()
if size.value != int(sys.argv[2]):
    sys.exit(f"MPI connects {size.value} of {sys.argv[2]} ranks")
