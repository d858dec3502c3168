# shellcheck shell=bash disable=SC2154
# A shared library is told by its name, since not every build leaves it executable.
mkdir -p "$PREFIX"/{bin,lib}
find "$built" -name CMakeFiles -prune \
    -o \( -name 'lib*.so*' -o -name 'lib*.a' \) ! -type d -exec cp -Pv -t "$PREFIX/lib" {} + \
    -o -type f -perm -u+x -size +0 ! -exec grep -qI . {} \; \
    -exec install -v -t "$PREFIX/bin" {} + > "$FORGE_BUILD/copied"
rmdir --ignore-fail-on-non-empty "$PREFIX"/{bin,lib}
grep . "$FORGE_BUILD/copied" ||
    { echo 'It built no program or library. Write build.install in the recipe.'; false; }
