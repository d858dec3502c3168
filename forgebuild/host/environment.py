"""The little that a build inherits from the user's shell."""

import os
from pathlib import Path

from forgebuild.host.site import site_variables
from forgebuild.spec.profile import Profile

_ALLOWED = ("USER", "LOGNAME", "TMPDIR")
# Build systems search beside each PATH entry, and would link these environments' libraries.
_ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX", "FORGEBUILD_PREFIX")


def inherited_environment(profile: Profile) -> dict[str, str]:
    kept = {name: os.environ[name] for name in (*_ALLOWED, *profile.keep_env) if name in os.environ}
    kept |= site_variables(profile)
    active = {Path(os.environ[name], "bin") for name in _ACTIVE_ENVIRONMENTS if name in os.environ}
    folders = [
        folder for folder in os.get_exec_path({**os.environ, **kept}) if folder.startswith("/")
    ]
    return {**kept, "PATH": ":".join(folder for folder in folders if Path(folder) not in active)}
