"""EasyBuild's patches give the same bytes as with GNU patch, or a message that names the cause.

Their sources are out of reach, so each patch gets files made of the lines that its hunks expect,
at the places that they name. That reading shares no code with forgebuild's.
"""

import collections
import re
import shutil
import subprocess
import tarfile

import pytest
from support.project import need, snapshot

from forgebuild.sources.patches.apply import apply_patch
from forgebuild.spec import diffs
from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError

CORPUS = "9b0407a0dd19d4c1ccfd2735392df0d22a09738254b10fc3ed7cf826d44c47c2"  # Version 5.4.1.
CAUSES = (
    "names a change that it cannot make",
    "beyond the end of its hunk",
    "without context lines",
    "how many leading folders",
)


@pytest.fixture
def corpus(project):
    project.script(
        "corpus", "true", rest=f'[source]\npypi = "easybuild-easyconfigs"\nsha256 = "{CORPUS}"'
    )
    project.forge("fetch", "corpus")
    with tarfile.open(project.home / "downloads" / CORPUS) as tar:
        return {
            member.name.rpartition("/")[2]: tar.extractfile(member).read()
            for member in tar
            if member.isfile() and member.name.endswith(".patch")
        }


def expected_files(data):
    """For each name in the patch, the lines that its hunks expect, by their number."""
    files, lines, left, at = {}, None, 0, 0
    previous, strips_cr = b"", False
    for line in re.findall(b".*\n|.+", data):
        if left and line[:1] in (b" ", b"-", b"\n", b"\t"):
            text = line[1:] if line[:1] in b" -" else line
            lines.setdefault(at, text.replace(b"\r\n", b"\n") if strips_cr else text)
            at, left = at + 1, left - 1
        elif line.startswith(b"\\") and previous[:1] in (b" ", b"-") and lines:
            lines[at - 1] = lines[at - 1].removesuffix(b"\n")
        elif line.startswith(b"+++ ") and previous.startswith(b"--- "):
            old, new = previous.split()[1], line.split()[1]
            name, strips_cr = old if new == b"/dev/null" else new, line.endswith(b"\r\n")
            lines = files.setdefault(name.decode(), {})
        elif (found := re.match(rb"@@ -(\d+)(?:,(\d+))? ", line)) and lines is not None:
            at, left = int(found[1]), int(found[2] or 1)
            lines.update({} if left or not at else {at: b"filler\n"})
        previous = line
    for number in range(at, at + left):  # Blank lines that were trimmed from the patch's end.
        lines[number] = b"\n"
    return {name: lines for name, lines in files.items() if lines}


def write_source(files, strip, folder):
    folder.mkdir(parents=True)
    for name, lines in files.items():
        path = folder.joinpath(*re.split("/+", name)[strip:])
        if not path.resolve().is_relative_to(folder) or path == folder:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        numbers = range(1, max(lines) + 1)
        path.write_bytes(b"".join(lines.get(n, b"filler %d\n" % n) for n in numbers))


def verdict(name, data, folder):
    files = expected_files(data)
    strip = 1 if all("/" in file for file in files) else 0
    for side in ("gnu", "ours"):
        write_source(files, strip, folder / side)
    (path := folder / name).write_bytes(data)
    argv = ["patch", f"-p{strip}", "-F0", "-f", "--no-backup-if-mismatch", "-i", path]
    if subprocess.run(argv, cwd=folder / "gnu", capture_output=True).returncode:
        return "not taken by GNU patch"
    implied = 1 if diffs.parse(diffs.readings(data)[0]).has_git_names else None
    try:
        apply_patch(Patch(name, path, diffs.digest(data), ".", implied, 0), folder / "ours")
    except ForgeError as error:
        return next((cause for cause in CAUSES if cause in error.message), error.message)
    return "equal" if snapshot(folder / "ours") == snapshot(folder / "gnu") else "other bytes"


@pytest.mark.slow
def test_patches_apply_as_with_gnu_patch(corpus, tmp_path):
    need("patch")
    verdicts = collections.defaultdict(list)
    for name, data in corpus.items():
        verdicts[verdict(name, data, tmp_path / "trial")].append(name)
        shutil.rmtree(tmp_path / "trial")
    for text, names in verdicts.items():
        print(len(names), text, *names[:3])
    taken = len(corpus) - len(verdicts.pop("not taken by GNU patch"))
    assert taken > 0.9 * len(corpus)
    assert len(verdicts.pop("equal")) >= 0.99 * taken
    assert set(verdicts) <= set(CAUSES)
