"""What a compiler's driver would really run, which its name and its version do not tell.

A site's `gcc` is often a wrapper, or reads a specs file, and either can change the code.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping

import msgspec

from forgebuild.system.programs import run_program

_NOTHING = ("-x", "c", "/dev/null", "-o", "/dev/null")


class Driver(msgspec.Struct, frozen=True):
    """How the C compiler works with the profile's flags. Empty if it does not say."""

    files: tuple[str, ...] = ()  # The programs that it runs, and the folders that it searches.
    include_folders: tuple[str, ...] = ()
    library_folders: tuple[str, ...] = ()


class Programs(msgspec.Struct, frozen=True):
    """What a compiler runs to make an object."""

    files: tuple[str, ...]  # Its wrapper, its driver, the compiler proper, and files of settings.
    assembler: str | None
    clang: str | None
    wrapped_call: tuple[str, ...]  # The arguments of the compiler proper, if a wrapper shapes them.


def ask_driver(env: Mapping[str, str]) -> Driver:
    cc = env["CC"].split()
    compiling = run_program([*cc, *env["CFLAGS"].split(), "-v", "-E", *_NOTHING], env=env, cwd="/")
    linking = run_program([*cc, *env["LDFLAGS"].split(), "-###", *_NOTHING], env=env, cwd="/")
    searched = re.search(r"(?s)#include <\.\.\.>[^\n]*\n(.*?)End of search", compiling.stderr)
    if compiling.status or linking.status or not searched:
        return Driver()
    named = re.findall(
        r"""(?:(?<=[\s"'=:])|(?<=-[LIB]))/[^\s"':]+""", compiling.stderr + linking.stderr
    )
    programs = [*(env[name].split()[0] for name in ("CC", "CXX")), "as", "ld", "ld.gold", "ld.lld"]
    found = (shutil.which(program, path=env["PATH"]) for program in programs)
    return Driver(
        files=_existing(name for name in (*named, *found) if name and not name.startswith("/dev/")),
        include_folders=_existing(searched[1].split()),
        library_folders=_existing(re.findall(r"""[\s"]-L ?(/[^\s"']+)""", linking.stderr)),
    )


def ask_programs(command: str, language: str, env: Mapping[str, str]) -> Programs | None:
    """Return what a compiler runs for one language, or None if there is no such compiler."""
    if not (program := shutil.which(command.split()[0], path=env["PATH"])):
        return None
    said = _dry_run(command, language, env)
    calls = _calls(said)
    run = [shutil.which(call[0], path=env["PATH"]) for call in calls]
    assembler = next((path for path in run if path and re.search(r"[/-]as$", path)), None)
    clang = next((path for path, call in zip(run, calls, strict=True) if "-cc1" in call), None)
    gcc = re.search(r"(?m)^COLLECT_GCC=(.*)", said)
    driver = shutil.which(gcc[1], path=env["PATH"]) if gcc else clang
    settings = re.findall(r"(?m)^(?:Reading specs from|Configuration file:) (.*)", said)
    files = _existing(f for f in (program, driver, *run, *settings) if f and f != assembler)
    # What a wrapper adds may come from another file. One that adds a new name each time must not
    # give a new key each time.
    is_wrapped = driver and not os.path.samefile(driver, program)
    is_steady = is_wrapped and calls[:1] == _calls(_dry_run(command, language, env))[:1]
    return Programs(files, assembler, clang, calls[0][1:] if calls and is_steady else ())


def linker_program(env: Mapping[str, str]) -> str | None:
    command = [*env["CC"].split(), *env["LDFLAGS"].split()]
    chosen: list[str] = re.findall(r"-(?:fuse-ld|-ld-path)=(\S+)", " ".join(command))
    name = f"ld.{chosen[-1]}" if chosen else "ld"
    if "/" in name:
        return shutil.which(chosen[-1])
    said = run_program([*command, f"-print-prog-name={name}"], env=env, cwd="/")
    return shutil.which(name if said.status else said.stdout.strip(), path=env["PATH"])


def linker_banner(env: Mapping[str, str]) -> str:
    argv = [*env["CC"].split(), *env["LDFLAGS"].split(), "-Wl,--version"]
    lines = run_program(argv, env=env, cwd="/").stdout.splitlines()
    return next((line.strip() for line in lines if re.search(r"\d\.\d", line)), "")


def _dry_run(command: str, language: str, env: Mapping[str, str]) -> str:
    # Search paths are facts of their own, and show in the preprocessed text.
    plain = {name: value for name, value in env.items() if not name.endswith(("CPATH", "E_PATH"))}
    argv = [*command.split(), "-###", "-c", "-x", language, "/dev/null", "-o", "/dev/null"]
    return run_program(argv, env=plain, cwd="/").stderr


def _calls(said: str) -> list[tuple[str, ...]]:
    """Return the commands in a dry run, without their outputs, which have random names."""
    lines = (re.sub(r' "?-o"? \S+', "", line) for line in said.splitlines() if line[:1] == " ")
    return [tuple(word.strip('"') for word in line.split()) for line in lines if line.strip()]


def _existing(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path)))
