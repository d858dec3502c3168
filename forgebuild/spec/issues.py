"""Known issues: data beside the recipes, for diagnosis and for release notes."""

import re

from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.fields import Name, Table


class KnownIssue(Table, frozen=True, kw_only=True):
    name: Name
    pattern: str | None = None  # A regular expression for one line of a log.
    cause: str
    remedy: str
    # A build's report lists it if all of these that are given match the build.
    stages: tuple[Name, ...] = ()
    arch: str | None = None
    blas: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"the pattern is no regular expression: {error}") from error

    def concerns(self, stages: set[str], arch: str, blas: str) -> bool:
        is_for_machine = self.arch in (None, arch) and self.blas in (None, blas)
        return is_for_machine and not stages.isdisjoint(self.stages)


class IssueFile(Table, frozen=True, kw_only=True):
    format: int = 1
    issue: tuple[KnownIssue, ...] = ()


def known_issues(catalog: Catalog) -> list[KnownIssue]:
    files = catalog.files("known issue").values()
    return [issue for path in files for issue in Document.read(path).decode(IssueFile).issue]
