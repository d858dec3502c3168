"""Known issues: data beside the recipes, for diagnosis and for release notes."""

import re

from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.fields import Name, Table


class KnownIssue(Table, frozen=True, kw_only=True):
    """A failure whose cause is known."""

    name: Name
    """What `diagnose` and `report` call it."""
    pattern: str | None = None
    """A regular expression for one line of a log that shows it."""
    cause: str
    """What goes wrong."""
    remedy: str
    """What the user should do about it."""
    stages: tuple[Name, ...] = ()
    """`report` lists the issue for any build that has one of these stages."""
    arch: str | None = None
    """Narrows `stages` to builds for this architecture."""
    blas: str | None = None
    """Narrows `stages` to builds with this BLAS."""

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"the pattern is no regular expression: {error}") from error

    def concerns(self, stages: set[str], arch: str, blas: str) -> bool:
        is_for_machine = self.arch in (None, arch) and self.blas in (None, blas)
        return is_for_machine and not stages.isdisjoint(self.stages)


class IssueFile(Table, frozen=True, kw_only=True):
    """A file in `recipes/known-issues/`."""

    format: int = 1
    """The version of this kind of file."""
    issue: tuple[KnownIssue, ...] = ()
    """The known issues."""


def known_issues(catalog: Catalog) -> list[KnownIssue]:
    files = catalog.files("known issue").values()
    return [issue for path in files for issue in Document.read(path).decode(IssueFile).issue]
