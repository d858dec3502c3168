"""Reading a unified diff: enough to vet it beforehand, and to explain a hunk that does not fit."""

import codecs
import difflib
import hashlib
import os
import re

import msgspec

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Hunk(msgspec.Struct, frozen=True):
    start: int
    lines: list[str] = []

    @property
    def expected(self) -> list[str]:
        return [line[1:] for line in self.lines if not line.startswith("+")]

    @property
    def context(self) -> int:
        """The unchanged lines on its better-supplied side."""
        changed = [n for n, line in enumerate(self.lines) if line[:1] in ("+", "-")] or [0]
        return max(changed[0], len(self.lines) - 1 - changed[-1])


class FileDiff(msgspec.Struct, frozen=True):
    old: str
    new: str
    hunks: list[Hunk] = []


class Diff(msgspec.Struct, frozen=True):
    files: list[FileDiff]
    other_lines: list[str]  # Descriptions and headers: all that is in no hunk.
    strays: list[str]  # Lines that look like part of the hunk before, but are beyond its count.

    @property
    def has_git_names(self) -> bool:
        """Whether its paths start with git's a/ and b/."""
        names = [name for file in self.files for name in (file.old, file.new)]
        by_git = any(re.match(r'diff --git "?a/', line) for line in self.other_lines)
        return by_git or (bool(names) and all(re.match(r"[ab]/|/dev/null$", n) for n in names))

    @property
    def hunks(self) -> list[Hunk]:
        return [hunk for file in self.files for hunk in file.hunks]


def readings(data: bytes) -> list[str]:
    """A patch's text as it was before any Windows editor saved it. The first is the likelier."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = (
        data.decode("utf-16", "replace")
        if is_wide
        else os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    )
    if text.count("\n") != text.count("\r\n") or not text:  # diff's own lines never end in CR.
        return [text]
    # The files that it changes may really have such line ends, and then its hunks keep theirs.
    headers = r"(?m)^((?:--- |\+\+\+ |[^-+ \n]).*)\r$"
    return [text.replace("\r\n", "\n"), re.sub(headers, r"\1", text)]


def digest(data: bytes) -> str:
    return hashlib.sha256(os.fsencode(readings(data)[0])).hexdigest()


def messages(text: str) -> list[str]:
    """Each commit of a mailbox. git applies one that holds several wrongly, in silence."""
    parts = re.split(r"(?m)^(?=From [0-9a-f]{40,64} )", text)
    with_changes = [part for part in parts if re.search(r"(?m)^(diff |--- )", part)]
    return with_changes if len(with_changes) > 1 else [text]


def parse(text: str) -> Diff:
    diff = Diff([], [], [])
    old_left = new_left = 0
    follows_hunk = False
    for line in text.split("\n"):
        is_in_hunk = old_left > 0 or new_left > 0
        if follows_hunk and not is_in_hunk and re.match(r"(?!--- |-- ?\r?$)[-+]", line):
            diff.strays.append(line)
        follows_hunk = is_in_hunk or (follows_hunk and line.startswith((" ", "\\")))
        if is_in_hunk and line[:1] in (" ", "-", "+", ""):
            diff.files[-1].hunks[-1].lines.append(line)
            old_left -= not line.startswith("+")
            new_left -= not line.startswith("-")
        elif (found := _HUNK.match(line)) and diff.files:
            diff.files[-1].hunks.append(Hunk(int(found[1])))
            old_left, new_left = int(found[2] or 1), int(found[3] or 1)
        elif line.startswith("+++ ") and diff.other_lines and diff.other_lines[-1][:4] == "--- ":
            diff.files.append(FileDiff(_name(diff.other_lines[-1]), _name(line)))
        else:
            diff.other_lines.append(line)
    return diff


def closest(hunk: Hunk, lines: list[str]) -> int:
    """The index at which `lines` most resemble what the hunk expects."""
    expected = [line.strip() for line in hunk.expected]
    stripped = [line.strip() for line in lines]

    def likeness(at: int) -> tuple[int, int]:
        matcher = difflib.SequenceMatcher(None, expected, stripped[at : at + len(expected)], False)
        return sum(block.size for block in matcher.get_matching_blocks()), -abs(at + 1 - hunk.start)

    return max(range(max(1, len(lines))), key=likeness)


def _name(header: str) -> str:
    name = header[4:].partition("\t")[0].rstrip("\r")
    if not name.startswith('"'):
        return name
    return os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))
