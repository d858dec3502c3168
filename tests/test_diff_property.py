"""Whatever `diff -u` writes applies exactly, even where a file's lines look like a patch's own."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.project import sha256

from forgebuild.sources.patches.apply import apply_patch
from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError

LINES = [
    "a",
    "b",
    "",
    " ",
    "- ",
    "-- a/f",
    "++ b/f",
    "@@ -1 +1 @@",
    "\\ x",
    "crlf\r",
    "Only in x: y",
]
texts = st.builds(
    lambda lines, end: ("\n".join(lines) + end).encode(),
    st.lists(st.sampled_from(LINES), min_size=1, max_size=12),
    st.sampled_from(["\n", ""]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(texts, texts, st.sampled_from([0, 1, 3]))
def test_the_old_text_and_its_diff_give_the_new_text(old, new, context):
    assume(old != new)
    with TemporaryDirectory() as name:
        folder = Path(name)
        for side, text in (("a", old), ("b", new)):
            (folder / side).mkdir()
            (folder / side / "f").write_bytes(text)
        argv = ["diff", f"-U{context}", "a/f", "b/f"]
        path = folder / "x.patch"
        path.write_bytes(subprocess.run(argv, cwd=folder, capture_output=True).stdout)
        try:
            apply_patch(Patch(path.name, path, sha256(path), ".", 1, 0), folder / "a")
        except ForgeError:
            assert context == 0, "only a diff without context may be refused"
        else:
            assert (folder / "a/f").read_bytes() == new
