"""From a recipe's tables to the sources and the patches that they describe."""

from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog, beside, read_bounded
from forgebuild.spec.fields import several
from forgebuild.spec.recipe import PatchTable, SourceTable
from forgebuild.spec.stage import Archive, Folder, PackageFile, Patch, Repository, Source, Wheels
from forgebuild.spec.submitted import in_submitted_source
from forgebuild.system.errors import InputError


def source_from(table: SourceTable, recipe_file: Path) -> Source:
    is_archive = table.url or table.pypi or table.debian or table.sha256
    if sum(map(bool, (is_archive, table.git or table.ref, table.path, table.wheels))) != 1:
        raise InputError(
            f"{recipe_file}: a source must be of exactly one kind",
            "Give sha256 with url, pypi or debian; or git with ref; or path; or wheels.",
        )
    for key, (is_allowed, kinds) in {
        "unpack": (is_archive, "an archive"),
        "describe": (table.git, "git"),
        "exclude": (table.git or table.path, "git or a folder"),
        "include": (table.path, "a folder"),
    }.items():
        if getattr(table, key) not in (None, ()) and not is_allowed:
            raise InputError(f"{recipe_file}: only {kinds} can have {key}", "Remove that key.")
    if is_archive:
        return _archive(table, recipe_file)
    if table.wheels:
        return Wheels(tuple(_wheel(name, sha256) for name, sha256 in table.wheels.items()))
    if table.path:
        return Folder(_folder(table.path, recipe_file), table.exclude, table.include)
    return _repository(table, recipe_file)


def _archive(table: SourceTable, recipe_file: Path) -> Archive:
    if not table.sha256:
        raise InputError(
            f"{recipe_file}: the source has no sha256", "Add what `sha256sum` prints for the file."
        )
    if not (table.url or table.pypi or table.debian):
        raise InputError(f"{recipe_file}: the source has no location", "Add url, pypi or debian.")
    urls = tuple(
        beside(recipe_file, url).as_uri() if url.startswith(("./", "../")) else url
        for url in several(table.url)
    )
    for url in urls:
        if not url.startswith(("http://", "https://", "file://")) or not _parses(url):
            raise InputError(
                f"{recipe_file}: {url!r} is not a URL that can be fetched",
                "Start it with https://, http:// or file://, or with ./ or ../ for a path.",
            )
    tree = table.tree_sha256 and table.tree_sha256.lower()
    return Archive(table.sha256.lower(), urls, table.pypi, table.debian, tree, table.unpack)


def _parses(url: str) -> bool:
    try:
        return bool(urlsplit(url).path)
    except ValueError:
        return False


def _wheel(name: str, sha256: str) -> PackageFile:
    return PackageFile(name, Archive(sha256.lower(), pypi=name.partition("-")[0], listed_as=name))


def _folder(path: str, recipe_file: Path) -> Path:
    folder = beside(recipe_file, path)
    if not in_submitted_source(folder).is_dir():
        raise InputError(
            f"{recipe_file}: the source folder {folder} is missing",
            "A relative path starts from the folder that holds the recipe.",
        )
    return folder


def _repository(table: SourceTable, recipe_file: Path) -> Repository:
    if not (table.git and table.ref) or "-" in (table.git[0], table.ref[0]):
        raise InputError(
            f"{recipe_file}: a git source needs both git and ref",
            "Give the repository's address as git, and a commit, tag or branch as ref.",
        )
    url = table.git if ":" in table.git else str(beside(recipe_file, table.git))
    return Repository(url, table.ref, table.git, table.exclude, table.describe)


def read_patch(recipe: str, patch: str | PatchTable, origin: str, catalog: Catalog) -> Patch:
    table = PatchTable(file=patch) if isinstance(patch, str) else patch
    path = catalog.patch(recipe, table.file, origin)
    digest, usual_strip = _examine(read_bounded(path))
    strip = usual_strip if table.strip is None else table.strip
    return Patch(table.file, path, digest, table.dir, strip, table.fuzz)


@cache  # Resolving a stack meets each patch several times.
def _examine(patch: bytes) -> tuple[str, int | None]:
    """Return its digest, and its strip level if its file names tell that."""
    has_git_names = diffs.parse(diffs.readings(patch)[0]).has_git_names
    return diffs.digest(patch), 1 if has_git_names else None
