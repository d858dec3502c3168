"""Bytecode and pip's records, which go stale when files are rewritten or their times change."""

import base64
import csv
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from forgebuild.system.files import file_digest

RunInPrefix = Callable[[Sequence[str], str], None]


def compile_bytecode(prefix: Path, names: Sequence[str], scratch: Path, run: RunInPrefix) -> None:
    modules = [name for name in names if name.startswith("lib/python3") and name.endswith(".py")]
    python = prefix / "bin/python3"
    if modules and python.exists():
        scratch.write_bytes(os.fsencode("\0".join(modules)))
        program = Path(__file__).with_name("compile_modules.py").read_text()
        run([str(python), "-c", program, str(scratch)], "compile bytecode")


def refresh_record(record: Path) -> None:
    """Bring a RECORD's checksums up to date, so that it does not vary with the build folder."""
    with record.open(newline="", encoding="utf-8") as stream:
        rows = [row for row in csv.reader(stream) if row]
    with record.open("w", newline="", encoding="utf-8") as stream:
        for name, checksum, *_ in rows:
            if (path := record.parent.parent / name).is_file():
                csv.writer(stream).writerow([name, *(_measure(path) if checksum else ("", ""))])


def _measure(path: Path) -> tuple[str, str]:
    digest = base64.urlsafe_b64encode(bytes.fromhex(file_digest(path))).rstrip(b"=")
    return f"sha256={digest.decode()}", str(path.stat().st_size)
