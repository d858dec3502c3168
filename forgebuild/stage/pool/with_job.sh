# shellcheck shell=bash
# CMake's launcher for the compilers that no wrapper covers. take_job.sh comes above it.
take_job compile
exec "$@"
