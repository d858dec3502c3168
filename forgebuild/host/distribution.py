"""This machine's distribution: its name, and the one command that installs all that it lacks."""

import platform
from collections.abc import Iterable

from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Requirement


def packages_for(need: Requirement) -> tuple[str, ...]:
    """Return the packages that provide it. A program is taken to be in one of its own name."""
    names = need.packages.rhel if _is_like("rhel", "fedora") else need.packages.debian
    return tuple((names or need.program or "").split())


def install_advice(packages: Iterable[str], profile: Profile) -> list[str]:
    """Return the lines that follow a list of problems, of which these packages would cure some."""
    if not (names := " ".join(dict.fromkeys(packages))):
        return []
    if _is_like("rhel", "fedora"):
        lines = [f"To install what this machine lacks: sudo dnf install {names}"]
    elif _is_like("debian"):
        lines = [f"To install what this machine lacks: sudo apt-get install {names}"]
    else:
        lines = [f"This machine lacks what Debian has in these packages: {names}"]
    if not profile.toolchain:
        portable = "a64fx-portable" if profile.target == "a64fx" else "portable"
        lines.append(f"Without root, --profile {portable} brings compilers, build tools and MPI.")
    return lines


def _is_like(*distributions: str) -> bool:
    release = os_release()
    return not {release["ID"], *release.get("ID_LIKE", "").split()}.isdisjoint(distributions)


def os_release() -> dict[str, str]:
    """Return what /etc/os-release says, or that file's defaults if there is none."""
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {"ID": "linux", "PRETTY_NAME": "Linux"}
