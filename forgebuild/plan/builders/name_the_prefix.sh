# shellcheck shell=bash
# scikit-build has CMake install into a staging folder, which its files then name as the prefix.
for staging in "$PWD"/_skbuild/*/cmake-install; do
    grep -rlZF --include='*.pc' --include='*.cmake' "$staging" "$PREFIX" |
        xargs -0r sed -i "s|$staging|$PREFIX|g" || true
done
