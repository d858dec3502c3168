"""Drafting the `[build]` table of a project that is not a Python package."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.sources.draft.project import read, read_all

# A project that has several is usually best kept in the one that comes first.
_MARKS = (
    ("CMakeLists.txt", "cmake"),
    ("meson.build", "meson"),
    ("configure", "autotools"),
    ("configure.ac", "autotools"),
    ("configure.in", "autotools"),
    ("GNUmakefile", "make"),
    ("makefile", "make"),
    ("Makefile", "make"),
)
_FOLDERS = (".", "src", "source", "unix", "cmake", "build/cmake", "build")
# What needs further tools or downloads, and adds nothing to the result.
_NOT_NEEDED = (
    r"(?i)(^|[_-])(build)?(tests?|testing|unittests?|examples?|docs?|documentation|doxygen"
    r"|benchmarks?|demos?|samples?|werror)($|[_-])"
)
_NEGATED = r"(?i)(^|[_-])(no|disable|skip|without)[_-]"
# What autoreconf runs: the program, its package, and what in configure.ac calls for it.
_AUTOTOOLS = (
    ("autoreconf", "autoconf", ""),
    ("automake", "automake", ""),
    ("libtoolize", "libtool", r"LT_INIT|A[CM]_PROG_LIBTOOL"),
    ("pkg-config", "pkg-config", r"\bPKG_[A-Z_]+\("),
)
# A folder of the host's in a Makefile, other than as the default of its prefix.
_FIXED_FOLDER = (
    r"(?im)^(?!(export\s+)?(prefix|shell)\s*[:?]?=).*([\s=]|DESTDIR[)}])"
    r"(/usr|/opt|/etc|/s?bin|/lib|~|\$[({]HOME[)}])(?!\w)\S*\s*$"
)


class BuildDraft(msgspec.Struct, frozen=True):
    """A `[build]` table, and what its reader still has to do."""

    table: dict[str, object]
    todo: list[str] = []
    programs: dict[str, str] = {}  # That the host must have, each with its package.


def draft_build(tree: Path, name: str) -> BuildDraft:
    drafters = {"cmake": _cmake, "meson": _meson, "autotools": _autotools, "make": _make}
    if not (found := next(_build_files(tree), None)):
        draft, folder, system = _without_build_system(tree, name), tree, "script"
    else:
        file, system = found
        folder = file.parent
        draft = drafters[system](file)
    place = None if folder == tree else str(folder.relative_to(tree))
    table = {"system": system, "dir": place} | draft.table
    return replace(draft, table={key: value for key, value in table.items() if value})


def _build_files(tree: Path) -> Iterator[tuple[Path, str]]:
    """Yield each build file with its system, the best first, also from a sole folder of code."""
    with_code = {path.relative_to(tree).parts[0] for path in tree.glob("*/**/*.[cf]*")}
    only = list(with_code) if len(with_code) == 1 and not any(tree.glob("*.c*")) else []
    for folder in (*_FOLDERS, *only):
        for name, system in _MARKS:
            if (tree / folder / name).is_file():
                yield tree / folder / name, system


def _without_build_system(tree: Path, name: str) -> BuildDraft:
    """Make a program of each file with a `main`, linked with all the other files."""
    folder = "." if any(tree.glob("*.c*")) else "src"
    files = sorted(p for p in (tree / folder).glob("*") if p.suffix in (".c", ".cc", ".cpp"))
    mains = [path for path in files if re.search(r"(?m)^(int\s+|void\s+)?main\s*\(", read(path))]
    languages = {path.suffix == ".c" for path in files}
    if not mains or len(languages) > 1:
        why = "No build system was recognised."
        advice = "Write build.install in the recipe, to copy the results into $PREFIX."
        return BuildDraft({"install": f"echo '{why} {advice}'; false"}, [f"{why} {advice}"])
    compiler = "$CC $CPPFLAGS $CFLAGS" if files[0].suffix == ".c" else "$CXX $CPPFLAGS $CXXFLAGS"
    shared = [path for path in files if path not in mains]
    lines = ['mkdir -p "$FORGE_BUILD/bin"']
    for main in mains:
        sources = shlex.join(str(path.relative_to(tree)) for path in (main, *shared))
        program = shlex.quote(name if main.stem == "main" else main.stem)
        lines.append(f'{compiler} {sources} -o "$FORGE_BUILD/bin/"{program} $LDFLAGS -lm')
    table: dict[str, object] = {
        "build": "\n".join(lines),
        "install": 'install -D -t "$PREFIX/bin" "$FORGE_BUILD"/bin/*',
    }
    return BuildDraft(table, ["It has no build system, so the draft compiles its files itself."])


def _cmake(file: Path) -> BuildDraft:
    text = read_all(file.parent, "CMakeLists.txt") + read_all(file.parent, "*.cmake")
    options = dict(re.findall(r'(?i)\boption\s*\(\s*(\w+)\s+"(?:[^"\\]|\\.)*"\s*([^\s)]*)', text))
    settings = {}
    # In a project that installs only programs, it would make shared what is then not installed.
    if re.search(r"BUILD_SHARED_LIBS|\b(LIBRARY|ARCHIVE)\s+DESTINATION|\bEXPORT\b", text):
        settings["BUILD_SHARED_LIBS"] = "ON"
    if re.search(r"BUILD_TESTING|(?i:include)\s*\(\s*CTest", text):
        settings["BUILD_TESTING"] = "OFF"
    for name, default in options.items():
        is_off = default.upper() in ("", "OFF", "NO", "FALSE", "0")
        if re.search(_NEGATED, name):
            continue
        if is_off and re.search(r"(^|(BUILD|ENABLE)_)SHARED(_LIBS?|_LIBRARY)?$", name):
            settings[name] = "ON"
        elif not is_off and re.search(_NOT_NEEDED, name):
            settings[name] = "OFF"
    args = [f"-D{name}={value}" for name, value in settings.items()]
    if re.search(r"(?i)install\w*\s*\(", text):
        return BuildDraft({"args": args})
    copying = _copying("Its CMake files install nothing.", '"$FORGE_BUILD"')
    # The copies would otherwise look for their libraries in the build folder.
    return BuildDraft(
        {"args": [*args, "-DCMAKE_SKIP_BUILD_RPATH=ON"]} | copying.table, copying.todo
    )


def _meson(file: Path) -> BuildDraft:
    text = read(file.with_name("meson_options.txt")) + read(file.with_name("meson.options"))
    args = ["-Ddefault_library=shared"] if "library(" in read_all(file.parent, file.name) else []
    if "werror=true" in read(file):
        args.append("-Dwerror=false")
    for name, rest in re.findall(r"(?ms)^option\s*\(\s*'([\w-]+)'(.*?)(?=^option|\Z)", text):
        kind = re.search(r"type\s*:\s*'(boolean|feature)'", rest)
        is_off = re.search(r"value\s*:\s*'?(false|disabled)", rest)
        if kind and not is_off and re.search(_NOT_NEEDED, name) and not re.search(_NEGATED, name):
            args.append(f"-D{name}={'false' if kind[1] == 'boolean' else 'disabled'}")
    return BuildDraft({"args": args})


def _autotools(file: Path) -> BuildDraft:
    text = read(file)
    has_libtool = re.search(r"--enable-shared|LT_INIT|A[CM]_PROG_LIBTOOL", text)
    args = ["--enable-shared"] if has_libtool else []
    if re.search(r"--(en|dis)able-werror\b", text):
        args.append("--disable-werror")
    table: dict[str, object] = {"args": args}
    if file.name != "configure":
        # Without --foreign, a missing NEWS or ChangeLog is an error.
        table["before_configure"] = "AUTOMAKE='automake --foreign' autoreconf --force --install"
        programs = {tool: package for tool, package, sign in _AUTOTOOLS if re.search(sign, text)}
        tools = ", ".join(programs.values())
        todo = f"It has no configure script, so the host needs these: {tools}."
        return BuildDraft(table, [todo], programs)
    if not os.access(file, os.X_OK):
        table["before_configure"] = "chmod +x configure"
    if not re.search("(?i)autoconf|libdir", text):  # It may refuse the usual options.
        table["configure"] = './configure --prefix="$PREFIX" "$@"'
    return BuildDraft(table)


def _make(file: Path) -> BuildDraft:
    """Use the Makefile's own install only if all of it follows PREFIX."""
    text = read_all(file.parent, file.name) + read_all(file.parent, "*.mk")
    # A Makefile's `CC = gcc` beats the environment, but not the command line.
    args = [
        f"{name}=${name}"
        for name, usual in (("CC", "g?cc"), ("CXX", r"[gc]\+\+"))
        if re.search(rf"(?m)^{name}\s*:?=\s*{usual}\s*$", text)
    ]
    if not re.search(r"(?m)^([^\t:=\n]*\s)?install(\s[^:=\n]*)?:", text):
        install = _copying("Its Makefile has no install target.", ".")
    elif re.search(_FIXED_FOLDER, text) or not re.search(r"(?i)\$[({]prefix[)}]", text):
        install = _copying("Its Makefile installs into a fixed folder.", ".")
    else:
        install = BuildDraft({})
    return BuildDraft({"args": args} | install.table, install.todo)


def _copying(why: str, folder: str) -> BuildDraft:
    """Draft an install that copies the programs and libraries below `folder`, a shell word."""
    _, _, script = Path(__file__).with_name("copy_results.sh").read_text().partition("\n")
    advice = "The draft installs what it builds. Add headers and other files to build.install."
    return BuildDraft({"install": f"built={folder}\n{script}"}, [f"{why} {advice}"])
