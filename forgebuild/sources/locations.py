"""Where a source comes from, in words that hold no credential and no index's address."""

from forgebuild.spec.stage import Archive, Folder, Repository, Source, UnlockedList, Wheels
from forgebuild.system.secrets import without_secrets


def locations(source: Source) -> list[str]:
    match source:
        case Archive():
            registries = (("pypi", source.pypi), ("debian", source.debian))
            named = [f"{registry}:{name}" for registry, name in registries if name]
            return [*named, *map(without_secrets, source.urls)]
        case Repository():
            return [f"git:{without_secrets(source.url)}@{source.ref}"]
        case Folder():
            return [str(source.path)]
        case Wheels():
            return [f"pypi:{file.name}" for file in source.files]
        case UnlockedList():
            return [f"pypi:{line}" for line in source.requirements]
