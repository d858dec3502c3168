"""CPython builds happily without a module whose library it missed, so use each one."""

import bz2
import ctypes
import hashlib
import lzma
import os
import sqlite3
import ssl
import sys
import sysconfig
import zlib

prefix = os.path.realpath(os.environ["PREFIX"])
assert os.path.realpath(sys.prefix) == prefix, sys.prefix
assert sysconfig.get_config_var("LIBDIR") == f"{prefix}/lib", sysconfig.get_config_var("LIBDIR")

for codec in (zlib, bz2, lzma):
    assert codec.decompress(codec.compress(b"text")) == b"text"
assert ctypes.CDLL(None).abs(-3) == 3
assert sqlite3.connect(":memory:").execute("select 6 * 7").fetchone() == (42,)
assert hashlib.sha256(b"abc").hexdigest().startswith("ba7816bf")
assert ssl.create_default_context().verify_mode == ssl.CERT_REQUIRED
print("every library works")
