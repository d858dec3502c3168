"""SquashFS and Apptainer images, which their own tools write and read."""

import os
import re
import shutil
from pathlib import Path

from forgebuild.prefix.activation.scripts import posix_settings
from forgebuild.prefix.audit import audit
from forgebuild.prefix.inventory import Inventory
from forgebuild.prefix.needs import linkages
from forgebuild.prefix.ship.formats import EPOCH, Format
from forgebuild.prefix.update import updating
from forgebuild.system.copying import readable_by_all
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.linkage import DRIVER_LIBRARIES
from forgebuild.system.programs import run_program
from forgebuild.system.stop import Stop
from forgebuild.system.trees import folders_of

_HINTS = {
    "mksquashfs": "Install squashfs-tools, or pack to .tar.zst.",
    "unsquashfs": "Install squashfs-tools.",
    "apptainer": "Install or load Apptainer or Singularity, or pack to .tar.zst.",
}
# What `activate` and the tree's scripts run, and enough to look around.
_PROGRAMS = ("sh", "bash", "env", "dirname", "readlink", "uname", "grep", "sed", "cat", "ls")
_CERTIFICATES = (
    "/etc/ssl/ca-bundle.pem",  # SLES
    "/etc/ssl/certs/ca-certificates.crt",  # Debian
    "/etc/pki/tls/cert.pem",  # RHEL
)


def write_squashfs(inventory: Inventory, path: Path, scratch: Path, emit: Emit, stop: Stop) -> None:
    """Write an image whose root is the prefix."""
    tool = _tool("mksquashfs")
    _lay_out(inventory, scratch / "tree", emit, stop)
    options = ("-all-root", "-noappend", "-no-xattrs", "-no-progress")
    _run(tool, scratch / "tree", path, *options, env={"SOURCE_DATE_EPOCH": str(EPOCH)})


def write_sif(
    inventory: Inventory, path: Path, scratch: Path, base: str | None, emit: Emit, stop: Stop
) -> None:
    """Write an Apptainer image in which the prefix is /opt/<stack>, and is activated."""
    tool, system, inside = _tool("apptainer"), scratch / "system", f"opt/{inventory.manifest.stack}"
    if base and os.path.isfile(base):
        _unsquash(Path(base), system, _sif_offset(Path(base)))
    elif base:
        _run(tool, "build", "--sandbox", "--fix-perms", system, base)
    _lay_out(inventory, system / inside, emit, stop)
    if not base:
        _add_from_host(system, inventory, emit)
    script = system / ".singularity.d/env/90-forgebuild.sh"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(posix_settings(inventory.manifest.runtime, f"/{inside}"))
    _run(tool, "build", path, system, env={"SOURCE_DATE_EPOCH": str(EPOCH)})


def extract(image: Path, kind: Format, scratch: Path) -> Path:
    """Unpack an image in `scratch`, and return the prefix that it holds."""
    tree = scratch / "tree"
    _unsquash(image, tree, _sif_offset(image) if kind == "sif" else 0)
    if kind == "squashfs":
        return tree
    if not (found := sorted(tree.glob("opt/*/.forgebuild"))):
        raise InputError(
            f"{image} holds no forgebuild prefix", "Give what `forgebuild pack` wrote."
        )
    return found[0].parent


def holds_a_prefix(image: Path, kind: Format) -> bool:
    offset = ["-offset", str(_sif_offset(image))] if kind == "sif" else []
    return "/.forgebuild/" in _run(_tool("unsquashfs"), *offset, "-l", image)


def _sif_offset(image: Path) -> int:
    listing = _run(_tool("apptainer"), "sif", "list", image)
    if not (found := re.search(r"\|(\d+)-\d+ *\|FS \(Squashfs", listing)):
        raise InputError(f"{image} holds no SquashFS", "Give an image that Apptainer built.")
    return int(found[1])


def _unsquash(image: Path, to: Path, offset: int) -> None:
    position = ["-offset", str(offset)] if offset else []  # Older releases lack the option.
    _run(_tool("unsquashfs"), "-no-xattrs", "-no-progress", *position, "-d", to, image)


def _lay_out(inventory: Inventory, folder: Path, emit: Emit, stop: Stop) -> None:
    with readable_by_all(), updating(folder, "pack", emit, stop) as update:
        update.apply(inventory.delivery())


def _add_from_host(system: Path, inventory: Inventory, emit: Emit) -> None:
    """Add the least that runs the prefix: the libraries that it links, a shell and certificates."""
    programs = {name: shutil.which(name, path=os.defpath) for name in _PROGRAMS}
    files = {f"/bin/{name}": path for name, path in programs.items() if path}
    own = (str(inventory.root / name) for name in linkages(inventory.root, inventory.files))
    users = [*files.values(), *own]
    search_path = ":".join(inventory.manifest.runtime.site_folders)
    listing = run_program(["ldd", *users], env=os.environ | {"LD_LIBRARY_PATH": search_path})
    absent = set(re.findall(r"(?m)^\t(\S+) => not found", listing.stdout))
    absent -= {name.rpartition("/")[2] for name in inventory.files}  # Its user loads it first.
    if names := ", ".join(sorted(name for name in absent if not DRIVER_LIBRARIES.search(name))):
        for fault in audit(inventory.root).faults:
            if fault.kind == "library" and fault.text in absent:
                raise ForgeError(
                    f"{fault.file} needs {fault.text}, which this host lacks",
                    "Pack where the prefix runs, or give --base an image that has the library.",
                )
        emit(Notice("pack", f"warning: the image lacks these optional libraries: {names}"))
    for library in set(re.findall(r"(?m)^\t(?:\S+ => )?(/.*) \(0x", listing.stdout)):
        is_own = Path(os.path.realpath(library)).is_relative_to(inventory.root)
        if not is_own and not DRIVER_LIBRARIES.search(library):
            files[os.path.normpath(library)] = library
    files["/usr/bin/env"] = files["/bin/env"]
    for path in filter(os.path.exists, _CERTIFICATES):
        files["/etc/ssl/cert.pem"] = path
    with readable_by_all():
        for folder in (*folders_of(name[1:] for name in files), "etc", "tmp", "var/tmp", "home"):
            (system / folder).mkdir(parents=True, exist_ok=True)
        for name, origin in files.items():
            shutil.copy(origin, system / name[1:])
        for name in ("passwd", "group"):  # Apptainer adds the user to these.
            (system / "etc" / name).touch()


def _tool(name: str) -> str:
    found = shutil.which(name) or (name == "apptainer" and shutil.which("singularity"))
    if not found:
        raise ForgeError(f"{name} is not on PATH", _HINTS[name])
    return found


def _run(*argv: str | Path, env: dict[str, str] | None = None) -> str:
    done = run_program(argv, env=os.environ | (env or {}))
    if done.status:
        said = "\n  ".join(done.stderr.strip().splitlines()[-5:])
        raise ForgeError(f"{Path(argv[0]).name} failed:\n  {said}", "Fix that, and try again.")
    return done.stdout
