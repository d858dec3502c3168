"""What identifies the host's programs and files in a key, which their names and versions do not.

A key must change with whatever shapes the result. It must also agree between a login node and a
compute node, and between users. So where a file lies decides what it is known by:

    in the profile's toolchain    its name, since the toolchain's checksums are in the key
    in the distribution           a compiler by its build id, another program by its release
    anywhere else                 its content, which is remembered until the file changes

Nodes often differ in a distribution's routine fixes, which keep each program's release.
"""

import os
import re
import shutil
from collections.abc import Iterable, Sequence

from forgebuild.host.driver import ask_programs, linker_banner, linker_program
from forgebuild.host.memo import Memo
from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.programs import run_program

_DISTRIBUTION = re.compile(r"/(usr/(?!local/)|s?bin/|lib(64)?/)")
_BUILD_ID = re.compile(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0(.{20})", re.DOTALL)  # An ELF note.
_LANGUAGES = {"CXX": "c++", "MPICXX": "c++", "FC": "f95"}


def is_distributions(path: str) -> bool:
    return bool(_DISTRIBUTION.match(os.path.realpath(path) + "/"))


def compiler_identity(variable: str, memo: Memo) -> str:
    """Return a digest of all that the compiler in $CC, $FC or their like really runs.

    It is empty if there is no such compiler.
    """
    programs = ask_programs(memo.env[variable], _LANGUAGES.get(variable, "c"), memo.env)
    if not programs:
        return ""
    files = [*programs.files, *(_llvm_libraries(programs.clang, memo) if programs.clang else ())]
    ids = [_build_id(file) for file in files if is_distributions(file)]
    others = content_identity([file for file in files if not is_distributions(file)], memo)
    assembler = program_identity(programs.assembler, memo) if programs.assembler else ""
    return data_digest([ids, others, assembler, programs.wrapped_call])[:12]


def linker_identity(memo: Memo) -> str:
    def look() -> tuple[str, list[str]]:
        linker = linker_program(memo.env)
        if linker and is_distributions(linker):
            return program_identity(linker, memo), [linker]
        # A script may stand for the linker, so its banner counts as well.
        content = content_identity([linker], memo) if linker else ""
        return f"{linker_banner(memo.env)} {content}".strip(), [linker] if linker else []

    return memo.recall("linker's identity", str, look)


def program_identity(name: str, memo: Memo) -> str:
    """Return what identifies the program of this name or path. It is empty if there is none."""
    if not (path := shutil.which(name, path=memo.env["PATH"])):
        return ""
    if not is_distributions(path):
        return content_identity([path], memo)

    def look() -> tuple[str, list[str] | None]:
        said = run_program([path, "--version"], env=memo.env, cwd="/", timeout=20)
        release = re.search(r"\d+(\.\d+)+", said.stdout + said.stderr)
        return release[0] if release else "the system's", None if said.timed_out else [path]

    return memo.recall(["release", path], str, look)


def content_identity(paths: Sequence[str], memo: Memo) -> str:
    """Return one digest of these files. Only the toolchain's are known by their names."""
    in_toolchain = [path for path in paths if _is_in_toolchain(path, memo)]
    files = [path for path in paths if path not in in_toolchain]

    def look() -> tuple[list[str], Iterable[str]]:
        return [_digest(file) for file in files], files

    digests = memo.recall(["content", files], list[str], look) if files else []
    return data_digest([list(map(os.path.basename, in_toolchain)), digests])[:12]


def _is_in_toolchain(path: str, memo: Memo) -> bool:
    if not memo.toolchain:
        return False
    return os.path.realpath(path).startswith(f"{os.path.realpath(memo.toolchain)}/")


def _build_id(path: str) -> str:
    """Return the linker's checksum of a program, which spares us reading its many megabytes."""
    try:
        with open(path, "rb") as stream:
            found = _BUILD_ID.search(stream.read(4096))
    except OSError:
        found = None
    return found[1].hex() if found else _digest(path)


def _digest(path: str) -> str:
    try:
        return file_digest(path)
    except OSError:  # A site may let its users run a program but not read it.
        return f"{os.path.getsize(path) if os.path.exists(path) else 0} bytes"


def _llvm_libraries(clang: str, memo: Memo) -> list[str]:
    """Return the shared libraries that hold most of a Clang."""

    def look() -> tuple[list[str], list[str]]:
        said = run_program(["ldd", clang], env=memo.env).stdout
        found = re.findall(r"lib(?:clang|LLVM)\S* => (/\S+)", said)
        return found, [clang, *found]

    return memo.recall(["libraries", clang], list[str], look)
