# Runs a command as two ranks on this node, prints what they print, and keeps their status.
# shellcheck shell=bash
export OMP_NUM_THREADS=1
launcher=$(command -v mpiexec) || { echo "mpiexec is not on PATH" >&2; exit 1; }

# Under PJM, Fujitsu's mpiexec writes each rank's output to a file, and refuses to start while
# another runs in the job. The node is the job's own, so a lock on /tmp makes them take turns.
if [[ ${PJM_JOBID-} && -e ${launcher%/*}/mpifcc ]]; then
    ranks=$(mktemp -d "$PWD/ranks.XXXXXX")
    flock --close /tmp mpiexec -std-proc "$ranks/output" -n 2 "$@"
    status=$?
    find "$ranks" -type f -exec cat {} +
    exit $status
fi

# Open MPI's settings. Other MPIs ignore them.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe # Version 5's name for the first.
export OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
# Under an emulator, one rank cannot read another's memory.
[[ ${EMULATOR-} ]] && export OMPI_MCA_btl_vader_single_copy_mechanism=none
exec mpiexec -n 2 "$@"
