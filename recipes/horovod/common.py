"""The two helpers that Horovod's tests import, and that its source archive leaves out."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

# What launchers tell a process: Open MPI's and those built on it, then MPICH's.
RANK_AND_SIZE = (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE"))


def mpi_env_rank_and_size() -> tuple[int, int]:
    for rank, size in RANK_AND_SIZE:
        if rank in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    raise RuntimeError("the MPI launcher did not give this process its rank")


@contextmanager
def temppath() -> Iterator[str]:
    """A path at which nothing exists yet."""
    with tempfile.TemporaryDirectory() as folder:
        yield os.path.join(folder, "file")
