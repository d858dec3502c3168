"""A host without build tools, and a root file system that has only glibc 2.28."""

import os
import re

from support.project import CHECKOUT, need, need_namespaces, run

_COMPILERS_AND_TOOLS = re.compile(
    r"(.*-)?(gcc|g\+\+|cc|c\+\+|cpp|clang|gfortran|ld|as|ar|nm|strip|ranlib)\b.*"
    r"|g?make|git.*|patch|perl.*|m4|pkg-?conf.*|ccache|qemu.*|(micro)?mamba|conda|mpi.*"
)


def without_build_tools(project):
    """Take every compiler, build tool and conda client off the project's PATH."""
    (folder := project.root / "bin").mkdir()
    for name in os.listdir("/usr/bin"):
        if not _COMPILERS_AND_TOOLS.fullmatch(name):
            (folder / name).symlink_to(f"/usr/bin/{name}")
    project.env["PATH"] = str(folder)


def need_roots():
    need_namespaces()
    need("apt-get")
    need("ip")


def bare_root(project, arch):
    """Make the root from the toolchain that the project has installed."""
    (sysroot,) = project.home.glob(f"toolchains/*/{arch}-conda-linux-gnu/sysroot")
    run(CHECKOUT / ".ci/bare-root", sysroot, project.root / "root", env=os.environ)
    return project.root / "root"


def in_root(root, prefix, *command):
    return run(CHECKOUT / ".ci/in-root", root, prefix, "./run", *command)


def files_naming_a_toolchain(prefix):
    files = (path for path in prefix.rglob("*") if path.is_file())
    return [str(f) for f in files if re.search(rb"/toolchains/[0-9a-f]{12}", f.read_bytes())]
