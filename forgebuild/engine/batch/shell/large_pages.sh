# Large pages. Fujitsu's library gives them by replacing malloc, so it goes before any other.
# shellcheck shell=bash
if [[ -e /opt/FJSVxos/mmm/lib64/libmpg.so.1 ]]; then
    export LD_PRELOAD=/opt/FJSVxos/mmm/lib64/libmpg.so.1${LD_PRELOAD:+:$LD_PRELOAD}
    export XOS_MMM_L_HPAGE_TYPE=hugetlbfs
    export XOS_MMM_L_PAGING_POLICY=demand:demand:demand # Near the thread that first uses them.
else # Linux's transparent huge pages, for PyTorch's tensors and for glibc's malloc.
    export THP_MEM_ALLOC_ENABLE=1
    export GLIBC_TUNABLES=glibc.malloc.hugetlb=1${GLIBC_TUNABLES:+:$GLIBC_TUNABLES}
fi
