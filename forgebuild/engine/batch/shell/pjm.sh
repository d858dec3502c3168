# Brings the pack to each node, and unpacks it there.
# shellcheck shell=bash disable=SC2154,SC2016 # The lines above set the variables.
job=${PJM_SUBJOBID:-$PJM_JOBID}
here=$local/forgebuild-$job
on_each_node() { mpiexec bash -c '[ "$PLE_RANK_ON_NODE" != 0 ] || exec "$@"' once "$@"; }
trap 'on_each_node rm -rf "$here"' EXIT
llio_transfer "$pack" # Before anything opens the pack, or its transfer can fail.
on_each_node bash -c "$unpack" unpack "$pack" "$here" "$format"
llio_transfer --purge "$pack"
