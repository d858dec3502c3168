"""The dependencies that a profile gives to a stage, whatever its recipe says."""

from msgspec.structs import replace

from forgebuild.spec.fields import split_request
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage


def with_profile_needs(stage: Stage, profile: Profile) -> Stage:
    """Add the toolchain's run-time libraries, and name the profile's substitutes."""
    runtime = profile.toolchain.runtime if profile.toolchain else None
    added = [runtime] if runtime and runtime != stage.name else []
    return replace(
        stage,
        depends=(*(_substituted(request, profile) for request in stage.depends), *added),
        build_depends=tuple(_substituted(request, profile) for request in stage.build_depends),
    )


def _substituted(request: str, profile: Profile) -> str:
    """Return the substitute, unless the profile also says where the site has the original."""
    name, _ = split_request(request)
    if profile.externals.get(name) or name in profile.from_host:
        return request
    return profile.substitutes.get(name, request)
