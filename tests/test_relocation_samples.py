"""What relocation makes of sample files is pinned to its version, which is in every build key.

If an output changes, raise `relocate.VERSION`, or stored stages will keep the old one.
"""

import hashlib
import os

from support.project import run

from forgebuild.prefix import relocate
from forgebuild.prefix.relocate.tree import relocate_tree
from forgebuild.system.linkage import read_linkage

SAMPLES = {
    "bin/python-script": "#!@P@/bin/python3 -O\nprint(1)\n",
    "bin/perl-script": "#!@P@/bin/perl\nprint 1;\n",
    "bin/x-config": "#!/bin/sh\necho @P@/lib '@P@/include' @W@/tools/cc\n",
    "lib/pkgconfig/x.pc": "prefix=@P@\n",
    "lib/cmake/x-config.cmake": 'set(X "@P@/lib")\n',
    "lib/plugin.la": "libdir='@P@/lib'\nshouldnotlink=yes\n",
    "lib/libx.la": "libdir='@P@/lib'\n",
    "lib/py/site-packages/x.pth": "@P@/share\n",
    "lib/py/_sysconfigdata.py": "build_time_vars = {'LIBDIR': '@P@/lib'}\n",
    "share/x.mk": "X = @P@/lib\n",
}
PINNED_VERSION = 3
PINNED = {
    "bin/python-script": "34efdb604232c4d5",
    "bin/perl-script": "424ffd7e899af46c",
    "bin/x-config": "3e4c04533ebee21f",
    "lib/pkgconfig/x.pc": "3be1ea42b9776b10",
    "lib/cmake/x-config.cmake": "05cd1db934096e61",
    "lib/plugin.la": "7953d6f087077851",
    "lib/py/site-packages/x.pth": "3ea012c9c0b63594",
    "lib/py/_sysconfigdata.py": "f35decd23ecbfb06",
    "share/x.mk": "3cfcec4769db7ef3",
    "lib/py/x.so": "$ORIGIN/..:$ORIGIN:/site/lib",
    "lib/x.so": "py/x.so",
}


def pin(path):
    if path.is_symlink():
        return os.readlink(path)
    if linkage := read_linkage(path):
        return ":".join(linkage.entries)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def test_the_samples_come_out_as_pinned_for_this_version(tmp_path):
    prefix = tmp_path / "prefix"
    for name, text in SAMPLES.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(text.replace("@P@", str(prefix)).replace("@W@", str(tmp_path)))
    link = ("-shared", "-fPIC", f"-Wl,-rpath,{prefix}/lib:/site/lib", "-o", prefix / "lib/py/x.so")
    run("gcc", "-xc", "-", *link, input='void *dlopen(); void *f() { return dlopen("y", 2); }')
    (prefix / "lib/x.so").symlink_to(prefix / "lib/py/x.so")
    names = [*SAMPLES, "lib/py/x.so", "lib/x.so"]
    relocate_tree(tmp_path, prefix, names, {f"{tmp_path}/tools/cc": "/usr/bin/gcc"}, None)
    found = {name: pin(prefix / name) for name in names if (prefix / name).exists()}
    assert (relocate.VERSION, found) == (PINNED_VERSION, PINNED), found
