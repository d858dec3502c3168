"""Fetching and installing the programs that forgebuild brings from conda-forge."""

import platform

from msgspec.structs import replace

from forgebuild.engine.request import Request, make_request
from forgebuild.host.toolchain import install_toolchain, toolchain_archives, toolchain_folder
from forgebuild.sources.fetcher import Fetcher
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop


def with_toolchain(request: Request, fetcher: Fetcher, emit: Emit, stop: Stop) -> Request:
    """Install the profile's toolchain if it is missing, and return the request that has it."""
    profile = request.plan.profile
    folder, archives = toolchain_folder(profile), toolchain_archives(profile, platform.machine())
    if not folder or not archives or folder.is_dir():
        return request
    emit(Notice("toolchain", f"installing {len(archives)} packages from conda-forge in {folder}"))
    with request.home.in_use(stop):
        for archive in archives:
            fetcher.fetch(archive, lambda done, total: stop.check())
        install_toolchain(profile, fetcher, stop)
    return replace(make_request(request.selection), arguments=request.arguments)
