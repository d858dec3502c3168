# A launcher that does not speak the MPI's protocol may start every rank as the only one, and say
# nothing. So each launcher is tried first with a program that counts the ranks.
# shellcheck shell=bash disable=SC2154,SC2034 # The lines around these set and use the variables.
find_mpi() {
    local name='libmpi(ch|_cray|_gnu[_0-9]*)?\.so' file
    while IFS= read -r file; do
        ldd "$file" 2> /dev/null | grep -oE "/.*/${name}[.0-9]*" && return
    done < <(grep -rlaE --exclude='*.py' --exclude='*.pyc' --exclude='*.h' "$name" "$here/prefix")
}
mpi=$(find_mpi | head -n 1) || true

# Chooses this launcher if it connects the ranks, or if nothing in the prefix uses MPI.
connects() {
    launcher=("$@")
    [[ $mpi ]] || return 0
    echo "--- $*" >> "$here/launchers.log"
    timeout 300 "$@" python3 -c "$count_ranks" "$mpi" "$ranks" >> "$here/launchers.log" 2>&1
}

give_up() {
    tail -n 60 "$here/launchers.log" >&2
    echo "error: no launcher connects $ranks ranks of $mpi, so the command was not run." >&2
    echo "Name your site's launcher as batch.launcher in the profile." >&2
    exit 1
}
