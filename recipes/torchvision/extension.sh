# Builds and loads a C++ extension as torch.utils.cpp_extension does, but with no PyTorch.
# shellcheck shell=bash disable=SC2086 # The flags are lists of words.
set -eu
fail() { echo "$*" >&2; exit 1; }

# It takes the whole of $CXX for a program's name, unless it is told not to look.
[[ ${TORCH_DONT_CHECK_COMPILER_ABI-} == 1 ]] || which "$CXX" > /dev/null ||
    fail "PyTorch's check of the compiler would fail on \`$CXX\`"

cat > extension.cpp <<'END'
#include <stdexcept>
#include <string>
extern "C" int answer() {
    try {
        throw std::runtime_error(std::to_string(42));
    } catch (const std::exception &error) {
        return std::stoi(error.what());
    }
}
END
cat > load.c <<'END'
#include <dlfcn.h>
int main(void) {
    void *library = dlopen("./extension.so", RTLD_NOW);
    return !library || ((int (*)(void))dlsym(library, "answer"))() != 42;
}
END
$CXX -std=c++14 -fPIC -shared extension.cpp $LDFLAGS -o extension.so
$CC load.c $LDFLAGS -ldl -o load
$EMULATOR ./load || fail "a C++ library that $CXX built does not load, or cannot catch an exception"
