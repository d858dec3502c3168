"""Reading a diff: enough to vet it, find its files, and explain a hunk that does not fit."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress

import msgspec

from forgebuild.system.files import to_text

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
# What follows a name whose tab was turned into spaces: a date, or a version control system's note.
_AFTER_NAME = re.compile(r" +(\d{4}-\d\d-\d\d|[A-Z][a-z]{2} [A-Z][a-z]{2} |\(| ).*| +$")
_MOST_PLACES = 50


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
    hunks: list[Hunk] = []  # Only those of a unified diff.
    is_context_diff: bool = False

    @property
    def is_new(self) -> bool:
        return self.old == "/dev/null" or (bool(self.hunks) and not self.hunks[0].start)

    def names_at(self, strip: int) -> set[str]:
        """Return its two names without so many leading folders."""
        names = {stripped(name, strip) for name in (self.old, self.new) if name != "/dev/null"}
        return {name for name in names if name and not re.search(r"^/|(^|/)\.\./", name)}


class Diff(msgspec.Struct, frozen=True):
    files: list[FileDiff]
    other_lines: list[str]  # Descriptions and headers: all that is in no hunk.
    strays: list[str]  # Lines that no @@ line counts, but that look like changes or part two hunks.

    @property
    def has_git_names(self) -> bool:
        """Whether its paths are the source's own, behind git's a/ and b/."""
        if self._compares_folders_by_git:
            return False
        names = [name for file in self.files for name in (file.old, file.new)]
        by_git = any(re.match(r'diff --git "?a/', line) for line in self.other_lines)
        return by_git or (bool(names) and all(re.match(r"[ab]/|/dev/null$", n) for n in names))

    @property
    def _compares_folders_by_git(self) -> bool:
        """Whether it has two folders' names behind a/ and b/, as from `git diff --no-index`."""
        is_rename = any(
            line.startswith(("rename from ", "copy from ")) for line in self.other_lines
        )
        return not is_rename and any(
            stripped(file.old, 1) != stripped(file.new, 1)
            and stripped(file.old, 2) == stripped(file.new, 2) != ""
            for file in self.files
        )

    @property
    def hunks(self) -> list[Hunk]:
        return [hunk for file in self.files for hunk in file.hunks]


def readings(data: bytes) -> list[str]:
    """Return what the patch may have been before a Windows editor saved it, likeliest first."""
    text = to_text(data)
    if text.count("\n") != text.count("\r\n") or not text:  # diff's own lines never end in CR.
        return [text]
    # The files that it changes may really have such line ends, and then its hunks keep theirs.
    headers = r"(?m)^((?:--- |\+\+\+ |[^-+ \n]).*)\r$"
    return [text.replace("\r\n", "\n"), re.sub(headers, r"\1", text)]


def digest(data: bytes) -> str:
    return hashlib.sha256(os.fsencode(readings(data)[0])).hexdigest()


def messages(text: str) -> list[str]:
    """Split a mailbox into its commits, since git silently misapplies several at once."""
    parts = re.split(r"(?m)^(?=From [0-9a-f]{40,64} )", text)
    with_changes = [part for part in parts if re.search(r"(?m)^(diff |--- )", part)]
    return with_changes if len(with_changes) > 1 else [text]


def parse(text: str) -> Diff:
    diff = Diff([], [], [])
    old_left = new_left = 0
    follows_hunk = follows_header = ends_hunk = False
    lines = text.split("\n")
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        is_in_hunk = old_left > 0 or new_left > 0
        if (
            (follows_hunk or follows_header)
            and not is_in_hunk
            and re.match(r"(?!--- |\+\+\+ |-- ?\r?$)[-+]", line)
        ):
            diff.strays.append(line)
        if _HUNK.match(line) and diff.files and diff.files[-1].hunks and not ends_hunk:
            diff.strays.append(before)  # GNU patch would take all the rest for trailing garbage.
        ends_hunk = is_in_hunk or (ends_hunk and line.startswith("\\"))
        follows_hunk = is_in_hunk or (follows_hunk and line.startswith((" ", "\\")))
        follows_header = follows_header and line[:1] in ("", " ")
        if is_in_hunk and line[:1] in (" ", "-", "+", "", "\t"):
            # A mailer may have taken the blank from the start of a context line.
            diff.files[-1].hunks[-1].lines.append(f" {line}" if line[:1] == "\t" else line)
            if not line.startswith("+"):
                old_left -= 1
            if not line.startswith("-"):
                new_left -= 1
        elif (found := _HUNK.match(line)) and diff.files:
            diff.files[-1].hunks.append(Hunk(int(found[1])))
            old_left, new_left = int(found[2] or 1), int(found[3] or 1)
        elif line.startswith("+++ ") and (before.startswith("--- ") or _HUNK.match(after)):
            diff.files.append(
                FileDiff(_name(before if before[:4] == "--- " else line), _name(line))
            )
            follows_header = True
        elif line.startswith("*" * 15) and _is_context_header(diff.other_lines[-2:]):
            diff.files.append(FileDiff(_name(diff.other_lines[-2]), _name(before), [], True))
            diff.other_lines.append(line)
        else:
            diff.other_lines.append(line)
    return diff


def closest(hunk: Hunk, lines: list[str]) -> int:
    """Return the index at which `lines` most resemble what the hunk expects.

    Each expected line votes for the places that would put it right. A common line does not.
    """
    places = defaultdict(list)
    for index, line in enumerate(lines):
        places[line.strip()].append(index)
    votes: Counter[int] = Counter()
    for offset, line in enumerate(hunk.expected):
        if len(found := places[line.strip()]) <= _MOST_PLACES:
            votes.update(max(0, index - offset) for index in found)
    stated = max(0, min(hunk.start, len(lines)) - 1)
    return max(votes, key=lambda at: (votes[at], -abs(at - stated)), default=stated)


def stripped(name: str, strip: int) -> str:
    return "/".join(re.split("/+", name)[strip:])


def _is_context_header(lines: list[str]) -> bool:
    return [line[:4] for line in lines] == ["*** ", "--- "] and not lines[1].endswith("----")


def _name(header: str) -> str:
    name, tab, _ = header[4:].strip(" \r").partition("\t")
    name = name.rstrip(" ") if tab else _AFTER_NAME.sub("", name)
    if not name.startswith('"'):
        return name
    with suppress(UnicodeError):  # A name with a broken escape stands for itself.
        return to_text(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))
    return name
