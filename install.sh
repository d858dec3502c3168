#!/usr/bin/env bash
# Installs forgebuild for a cluster's login nodes and compute nodes at once, without root.
set -euo pipefail

usage() {
    cat >&2 <<'END'
usage: install.sh DIR [ARCH[=PYTHON] ...]

ARCH is x86_64 or aarch64; the default is both. PYTHON is a Python 3.10 or newer for it, at the
path that those nodes see. Where none is named, micromamba installs one from conda-forge.
DIR/bin/forgebuild then works on each kind of node, also on one with no network.
END
    exit 2
}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Prints the version of a Python that may not run here, from its real name.
version_of() {
    local real
    real=$(readlink -f -- "$1")
    [[ $real =~ python(3\.[0-9]+)$ ]] || fail "cannot tell the version of $1. Name python3.N itself."
    [ "${BASH_REMATCH[1]#3.}" -ge 10 ] || fail "$1 is older than Python 3.10."
    echo "${BASH_REMATCH[1]}"
}

provide_python() {
    local arch=$1 python=$2
    mkdir -p "$root/$arch"
    if [ -z "$python" ]; then
        command -v micromamba > /dev/null || fail "name a Python for $arch, or put micromamba on PATH."
        python=$root/$arch/conda/bin/python3
        [ -e "$python" ] || micromamba create --quiet --yes --prefix "$root/$arch/conda" \
            --platform "linux-${arch/x86_64/64}" --override-channels --channel conda-forge \
            --no-pyc python=3.11
    fi
    [ -e "$python" ] || fail "$python is missing."
    ln -sfn -- "$(readlink -f -- "$python")" "$root/$arch/python"
    version_of "$python" > /dev/null
}

# Downloads until the wheels ask for nothing more on that architecture's own Python.
collect_wheels() {
    local arch=$1 folder=$root/scratch/$1 version platforms minor asked needed=
    version=$(version_of "$root/$arch/python")
    platforms=(--platform "manylinux2014_$arch")
    for minor in {17..28}; do platforms+=(--platform "manylinux_2_${minor}_$arch"); done
    while true; do
        echo "$needed" > "$folder.txt"
        "${pip[@]}" download --dest "$folder" --find-links "$root/wheels" --only-binary=:all: \
            --python-version "$version" "${platforms[@]}" \
            --requirement "$folder.txt" "$root"/wheels/forgebuild-*.whl
        cp -- "$folder"/*.whl "$root/wheels"
        asked=$needed
        needed=$("$root/scratch/bin/python" "$checkout/installer/target_requirements.py" \
            "$folder" "$version" "$arch")
        if [ "$needed" = "$asked" ]; then return; fi
    done
}

if [ $# = 0 ] || [[ $1 = -* ]]; then usage; fi
checkout=$(dirname -- "$(readlink -f -- "$0")")
if [ -n "$(ls -A -- "$1" 2> /dev/null)" ] && [ ! -e "$1/.forgebuild-install" ]; then
    fail "$1 is not empty, and holds no forgebuild. Choose a new folder."
fi
mkdir -p -- "$1/bin"
touch -- "$1/.forgebuild-install"
root=$(readlink -f -- "$1")
shift
[ $# -gt 0 ] || set -- x86_64 aarch64
here=$(uname -m)
arches=()
for word in "$@"; do
    arch=${word%%=*}
    [[ $arch = x86_64 || $arch = aarch64 ]] || usage
    python=${word#"$arch"}
    provide_python "$arch" "${python#=}"
    arches+=("$arch")
done
[ -e "$root/$here/python" ] || provide_python "$here" ""

# The wheels of every architecture are collected here. Each kind of node installs its own once.
rm -rf "$root/wheels" "$root/scratch"
"$root/$here/python" -m venv "$root/scratch"
pip=("$root/scratch/bin/python" -m pip --quiet --disable-pip-version-check)
"${pip[@]}" install packaging
"${pip[@]}" wheel --wheel-dir "$root/wheels" "$checkout"
for arch in "${arches[@]}"; do collect_wheels "$arch"; done
rm -rf "$root/scratch"
date +%s.%N > "$root/release"

install -m 755 "$checkout/installer/launcher.sh" "$root/bin/forgebuild"
"$root/bin/forgebuild" --version
echo "Add $root/bin to PATH."
