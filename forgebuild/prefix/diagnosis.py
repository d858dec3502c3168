"""Recognising known issues in a log of any size."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec

from forgebuild.spec.issues import KnownIssue

_BLOCK = 1 << 20
_LINE = 2000  # The rest of a longer line is not looked at, which bounds what a pattern can cost.


class Diagnosis(msgspec.Struct, frozen=True):
    issue: KnownIssue
    line: str

    def __str__(self) -> str:
        issue = self.issue
        return f"known issue {issue.name}: {issue.cause}\n  seen: {self.line}\n  {issue.remedy}"


def diagnose(log: IO[bytes], issues: Sequence[KnownIssue]) -> list[Diagnosis]:
    """Return each issue that the log shows, with the first line that does."""
    sought = {issue: re.compile(issue.pattern) for issue in issues if issue.pattern}
    found = []
    for line in lines_of(log):
        for issue in [issue for issue, pattern in sought.items() if pattern.search(line)]:
            found.append(Diagnosis(issue, line.strip()[:300]))
            del sought[issue]
    return found


def lines_of(log: IO[bytes]) -> Iterator[str]:
    """Yield a log's lines without colours, and each only once in a block, as logs repeat a lot."""
    unfinished = b""
    while block := log.read(_BLOCK):
        *lines, unfinished = re.split(rb"[\r\n]", unfinished[:_LINE] + block)
        yield from (plain(line[:_LINE].decode(errors="replace")) for line in dict.fromkeys(lines))
    yield plain(unfinished[:_LINE].decode(errors="replace"))


def plain(line: str) -> str:
    return re.sub(r"\x1b\[[\d;]*[mK]", "", line) if "\x1b" in line else line
