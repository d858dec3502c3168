"""A stand-in for conda-forge, served from a project's `served` folder."""

import io
import json
import tarfile

from support.project import sha256


def publish(server, name, files, *, version="1.0", subdir="linux-64"):
    """Add a package of programs to the channel. Return its path there, and its checksum."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir}
    index |= {"depends": [], "timestamp": 1_700_000_000_000}
    paths = [{"_path": path, "path_type": "hardlink"} for path in files]
    contents = files | {
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
    }
    channel = server.folder / "conda-forge"
    archive = channel / subdir / f"{name}-{version}-0.tar.bz2"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:bz2") as tar:
        for path, text in contents.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text.encode()), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    record = index | {"sha256": sha256(archive), "size": archive.stat().st_size}
    for folder, packages in (("noarch", {}), (subdir, {archive.name: record})):
        (channel / folder).mkdir(exist_ok=True)
        (channel / folder / "repodata.json").write_text(json.dumps({"packages": packages}))
    return f"{subdir}/{archive.name}", sha256(archive)
