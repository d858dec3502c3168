# shellcheck shell=bash
# Part of the compiler's wrapper: see compiler.sh.
#
# The flags that the cache understands. A flag belongs here only if, with it, the compiler
#   - reads no file that its preprocessor does not enter, and
#   - writes nothing but the object and its messages, which depend on nothing but those files.
# A compile with any other flag is not cached. Flags that take a second word are in arguments.sh.

is_understood() {
    case $1 in
    -Wa,*,* | -Wp,*,*) return 1 ;;
    -Wa,--noexecstack | -Wa,-m* | -Wp,-[DU]*) ;;
    -W[ap],* | -mllvm* | -mmlir* | -module*) return 1 ;;
    -[DUIOW]* | -m* | -std=* | -stdlib=* | -isystem* | -iquote* | -idirafter*) ;;
    -fno-*) is_understood_feature "${1#-fno-}" ;;
    -f*) is_understood_feature "${1#-f}" ;;
    -g | -g[0-3] | -ggdb | -ggdb[0-3] | -gdwarf | -gdwarf-[2-5] | -gline-tables-only) ;;
    -pthread | -pipe | -ansi | -pedantic | -pedantic-errors | -w | -nostdinc | -nostdinc++) ;;
    --std=* | --param=* | --sysroot=* | --target=* | --gcc-toolchain=* | --gcc-install-dir=*) ;;
    -Qunused-arguments | -no-canonical-prefixes | --no-default-config) ;;
    # For the linker, and so without effect.
    -[Ll]?* | -s | -shared | -static | -static-lib* | -pie | -no-pie | -rdynamic | -nostdlib) ;;
    # Fujitsu's.
    -Nclang | -Nlibomp | -SSL2 | -SSL2BLAMP | -Kfast | -Kopenmp | -Kfast,openmp | -K*largepage) ;;
    *) return 1 ;;
    esac
}

# Takes a flag without its -f or -fno-.
is_understood_feature() {
    case $1 in
    # Code generation.
    PIC | pic | PIE | pie | plt | common | visibility* | semantic-interposition | tls-model=*) ;;
    function-sections | data-sections | omit-frame-pointer | *unwind-tables | ident | addrsig) ;;
    stack-protector* | stack-clash-protection | stack-check | cf-protection* | jump-tables) ;;
    zero-initialized-in-bss | trivial-auto-var-init=* | zero-call-used-regs=* | gnu-unique) ;;
    short-enums | short-wchar | signed-char | unsigned-char | pack-struct*) ;;
    integrated-as | lto | lto=* | lto-partition=* | fat-lto-objects | random-seed=*) ;;
    sanitize=* | sanitize-recover* | sanitize-address-use-after-scope) ;;
    # The language.
    exceptions | cxx-exceptions | non-call-exceptions | rtti | permissive | threadsafe-statics) ;;
    aligned-new* | aligned-allocation | sized-deallocation | char8_t | coroutines | concepts) ;;
    abi-version=* | abi-compat-version=* | clang-abi-compat=* | operator-names | check-new) ;;
    template-depth* | constexpr-* | bracket-depth=* | elide-constructors | use-cxa-atexit) ;;
    builtin* | freestanding | gnu89-inline | gnu-keywords | ms-extensions | ext-numeric-literals) ;;
    lax-vector-conversions* | asm | wrapv | trapv | strict-* | delete-null-pointer-checks) ;;
    openmp | openmp=* | openmp-simd | pch-instantiate-templates | lifetime-dse*) ;;
    # Arithmetic.
    fast-math | math-errno | trapping-math | finite-math-only | unsafe-math-optimizations) ;;
    associative-math | reciprocal-math | signed-zeros | rounding-math | signaling-nans) ;;
    fp-contract=* | fp-model=* | fp-exception-behavior=* | denormal-fp-math=* | float-store) ;;
    excess-precision=* | cx-limited-range | cx-fortran-rules | approx-func | honor-*) ;;
    fj-*fast-matmul | fj-*fp-relaxed | fj-*ilfunc | fj-*largepage | fj-*ocl | fj-*swp) ;;
    # Optimisation.
    tree-* | ipa-* | loop-* | inline* | unroll-* | align-* | sched* | gcse* | reorder-*) ;;
    vectorize | slp-vectorize | vect-cost-model=* | peel-loops | prefetch-loop-arrays) ;;
    optimize-sibling-calls | strength-reduce | expensive-optimizations | merge-*constants) ;;
    devirtualize* | partial-inlining | rename-registers | aggressive-loop-optimizations) ;;
    # Debugging information and messages.
    file-prefix-map=* | debug-prefix-map=* | macro-prefix-map=* | var-tracking*) ;;
    standalone-debug | limit-debug-info | eliminate-unused-debug-*) ;;
    diagnostics-color* | diagnostics-show-* | color-diagnostics | message-length=*) ;;
    max-errors=* | error-limit=* | template-backtrace-limit=* | use-ld=* | use-linker-plugin) ;;
    *) return 1 ;;
    esac
}
