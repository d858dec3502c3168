"""The script that every build gets as its $CC, $CXX and $FC. compiler.sh is the place to start."""

# It is in every build key and cache key. Raise it when the wrapper changes what a compile gives.
VERSION = 2
