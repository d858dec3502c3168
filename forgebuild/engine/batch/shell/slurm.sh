# Brings the pack to each node, and unpacks it there.
# shellcheck shell=bash disable=SC2154 # The lines above set the variables.
export PATH SLURM_EXPORT_ENV=ALL # Or srun follows sbatch's --export, and passes nothing on.
job=$SLURM_JOB_ID
here=$local/forgebuild-$job
on_each_node() { srun --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 "$@"; }
trap 'on_each_node rm -rf "$here"' EXIT
on_each_node mkdir -p -m 700 "$here"
sbcast --force "$pack" "$here/pack"
on_each_node --kill-on-bad-exit bash -c "$unpack" unpack "$here/pack" "$here" "$format"
