"""Packages from conda-forge, each named by its file and its checksum. No conda client is needed."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from forgebuild.sources import web
from forgebuild.sources.access import Access
from forgebuild.sources.downloads import OnBytes


def download(file: str, to: Path, access: Access, on_bytes: OnBytes) -> None:
    """Download a file, such as `linux-64/make-4.4.1-h1114479_4.conda`, from the channel."""
    from rattler import Channel

    access.allow_registry()
    url = Channel("conda-forge").base_url.rstrip("/") + "/" + file
    web.download(url, to, on_bytes=on_bytes, allow=lambda address: None)


def install(packages: Mapping[str, Path], folder: Path, final_folder: Path) -> None:
    """Install downloaded packages in `folder`, to run once that is renamed to `final_folder`."""
    import rattler

    async def link(scratch: Path) -> None:
        records = []
        for file, download in packages.items():
            named = scratch / Path(file).name  # The name tells the kind of archive.
            named.symlink_to(download)
            record = await rattler.RepoDataRecord.from_package_archive(named)
            record.url = named.as_uri()
            records.append(record)
        await rattler.install(
            records,
            folder,
            cache_dir=scratch / "unpacked",
            alternative_target_prefix=final_folder,
            execute_link_scripts=False,
            show_progress=False,
        )

    with TemporaryDirectory(dir=folder.parent, prefix=folder.name) as scratch:
        asyncio.run(link(Path(scratch)))
