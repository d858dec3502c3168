"""The script that every build gets as its $CC and $CXX. compiler.sh is the place to start."""

# It is in every build key and cache key. Raise it when the wrapper changes what a compile gives.
VERSION = 1
