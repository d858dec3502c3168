"""Where a source comes from, in words that hold no credential and no index's address."""

from forgebuild.spec.stage import Archive, Folder, Repository, Source, UnlockedList, Wheels
from forgebuild.system.secrets import without_secrets


def locations(source: Source) -> list[str]:
    match source:
        case Archive():
            registries = (("pypi", source.pypi), ("debian", source.debian))
            named = [f"{registry}:{name}" for registry, name in registries if name]
            urls = [source.written_as] if source.written_as else source.urls
            return [*named, *map(without_secrets, urls)]
        case Repository():
            url = source.written_as if "${" in source.written_as else source.url
            return [f"git:{without_secrets(url)}@{source.ref}"]
        case Folder():
            return [str(source.path)]
        case Wheels():
            return [f"pypi:{file.name}" for file in source.files]
        case UnlockedList():
            return [f"pypi:{line}" for line in source.requirements]
