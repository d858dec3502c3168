# shellcheck shell=bash
# CMake's launcher for the compilers that $CC and $CXX do not cover. take_job.sh comes above it.
take_job compile
exec "$@"
