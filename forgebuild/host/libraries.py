"""The folders of the builder's LD_LIBRARY_PATH that the result will need too.

They come from modules that were loaded by hand, which no profile names. The rest of that path is
the builder's own affair: it is not recorded, and checks do not get it.
"""

import os
import re
import shutil
from pathlib import Path

from forgebuild.host.environment import COMPILERS
from forgebuild.host.memo import Memo
from forgebuild.host.site import SYSTEM_PREFIXES, Site
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.system.programs import run_program


def run_time_folders(compiler: Compiler, site: Site, memo: Memo) -> tuple[str, ...]:
    """List the folders that the linker searches or a toolchain owns, and those that they need."""
    entries = dict.fromkeys(memo.env.get("LD_LIBRARY_PATH", "").split(":"))
    folders = {e: Path(e).resolve() for e in entries if e.startswith("/") and os.path.isdir(e)}
    named = site.paths.get("LD_LIBRARY_PATH", ())
    if not (unnamed := [entry for entry in folders if entry not in named]):
        return ()
    programs = (shutil.which(memo.env[n].split()[0], path=memo.env["PATH"]) for n in COMPILERS)
    roots = {Path(program).parent.resolve().parent for program in programs if program}
    roots |= {Path(value).resolve() for value in compiler.variables.values() if value[:1] == "/"}
    roots -= {*SYSTEM_PREFIXES, Path.home().resolve()}
    used = {
        real
        for real in folders.values()
        if str(real) in memo.driver.library_folders or any(map(real.is_relative_to, roots))
    }
    if any(folders[entry] not in used for entry in unnamed):
        used |= {Path(name) for folder in sorted(used) for name in _needed_by(folder, memo)}
    return tuple(entry for entry in unnamed if folders[entry] in used)


def _needed_by(folder: Path, memo: Memo) -> list[str]:
    """List the folders from which the loader takes what these libraries and their plug-ins need."""
    if folder.is_relative_to("/usr/lib") or folder.is_relative_to("/usr/lib64"):
        return []

    def look() -> tuple[list[str], list[str]]:
        libraries = [*folder.glob("*.so"), *folder.glob("*/*.so")]
        said = run_program(["ldd", *libraries], env=memo.env).stdout
        found = {str(Path(path).parent.resolve()) for path in re.findall(r"=> (/\S+)", said)}
        return sorted(found), memo.env["LD_LIBRARY_PATH"].split(":")

    return memo.recall(["needed by", str(folder)], list[str], look)
