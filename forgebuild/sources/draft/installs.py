"""Install steps, as shell text, for a project whose own is missing or takes too much as given."""

import re
from collections.abc import Sequence
from pathlib import Path

from forgebuild.sources.draft.project import BuildDraft, read

_USUAL_FOLDERS = "{bin,sbin,etc,lib,include,games,{,share/}man/man{1,3,5,6,8}}"
_DROP_UNUSED = """\
cd "$PREFIX"
rmdir --ignore-fail-on-non-empty {,share/}man/{man?,} {,s}bin etc lib include games share
"""
# A shared library is told by its name, since not every build leaves it executable.
_COPY_RESULTS = """\
mkdir -p "$PREFIX"/{{bin,lib,include}}
find {folder} -name CMakeFiles -prune -o -name meson-private -prune \\
    -o -name 'lib*.so*' ! -type d -exec cp -Pv -t "$PREFIX/lib" {{}} + \\
    -o -type f -perm -u+x -size +0 ! -exec grep -qI . {{}} \\; \\
    -exec install -v -t "$PREFIX/bin" {{}} + > "$FORGE_BUILD/copied"
"""
_COPY_LIBRARY = """\
find {folder} -name 'lib*.a' -type f -exec cp -v -t "$PREFIX/lib" {{}} + >> "$FORGE_BUILD/copied"
cp -R {headers} "$PREFIX/include"
"""
_MUST_HAVE_COPIED = """\
rmdir --ignore-fail-on-non-empty "$PREFIX"/{bin,lib,include}
grep . "$FORGE_BUILD/copied" ||
    { echo 'It built no program or library. Write build.install in the recipe.'; false; }
"""


def results_only(why: str, file: Path, project: str, folder: str = ".") -> BuildDraft:
    """Copies what was built below `folder`. Only a library's project gives headers and archives."""
    text = _COPY_RESULTS.format(folder=folder)
    core = re.escape(project.removeprefix("lib"))
    is_library = re.search(
        rf"(?i)\blib{core}\.(a|so|\$)|add_library\s*\(\s*(lib)?{core}\s", read(file)
    )
    places = ("include/*", "*.h", "*.hpp", "src/*.h", "src/*.hpp")
    headers = next((pattern for pattern in places if any(file.parent.glob(pattern))), None)
    if is_library and headers:
        text += _COPY_LIBRARY.format(folder=folder, headers=headers)
    advice = "The draft installs what it builds. Add any other files to build.install."
    return BuildDraft({"install": text + _MUST_HAVE_COPIED}, [f"{why} {advice}"])


def into_usual_folders(arguments: str, more: Sequence[str] = ()) -> str:
    """For a Makefile that counts on the folders that /usr/local has.

    Only those are removed if empty: a program may need an empty folder that its Makefile made.
    """
    folders = " ".join([f'"$PREFIX"/{_USUAL_FOLDERS}', *(f'"{path}"' for path in more)])
    return f"mkdir -p {folders}\nmake install {arguments}\n{_DROP_UNUSED}"


def through_root(variable: str) -> str:
    """For a Makefile that adds /usr to whatever it is given."""
    return (
        f'root=$FORGE_BUILD/root\nmkdir -p "$root"/{{,usr/,usr/local/}}{_USUAL_FOLDERS}\n'
        f'make install {variable}="$root" "$@"\n'
        'for top in "$root"/{usr/local,usr,}; do cp -a "$top/." "$PREFIX"; rm -r "$top"; done\n'
        f"{_DROP_UNUSED}"
    )
