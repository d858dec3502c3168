"""A bill of materials, in CycloneDX 1.5."""

import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.metadata import RawMetadata, parse_email

from forgebuild.prefix.manifest import PACKAGE_RECORD, Manifest, SourceRecord, StageRecord
from forgebuild.system.files import data_digest, read_bytes


def bill_of_materials(manifest: Manifest, prefix: Path) -> dict[str, Any]:
    """Return the bill. Its serial number comes from its contents, so equal builds share it."""
    digest = data_digest([manifest.stack, [stage.output for stage in manifest.stages]])
    top = f"stack:{manifest.stack}"
    packages = {stage.name: _packages(stage, prefix) for stage in manifest.stages}
    components = [
        c for stage in manifest.stages for c in (_component(stage), *packages[stage.name])
    ]
    needs = {
        stage.name: [*stage.depends, *(package["bom-ref"] for package in packages[stage.name])]
        for stage in manifest.stages
    }
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "serialNumber": uuid.UUID(digest[:32], version=4).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "forgebuild"}]},
            "component": {"type": "application", "bom-ref": top, "name": manifest.stack},
            "properties": _properties(profile=manifest.profile, compiler=manifest.compiler),
        },
        "components": components,
        "dependencies": [
            {"ref": name, "dependsOn": below} for name, below in {top: list(needs), **needs}.items()
        ],
    }


def _component(stage: StageRecord) -> dict[str, Any]:
    component: dict[str, Any] = {
        "type": "library",
        "bom-ref": stage.name,
        "name": stage.name,
        "version": stage.version,
        "description": stage.summary,
        "purl": f"pkg:generic/{quote(stage.name)}@{quote(stage.version)}",
        "licenses": _licenses(stage.license),
        "externalReferences": [ref for source in stage.sources for ref in _references(source)],
        "properties": _properties(
            flags="" if stage.is_prebuilt else " ".join(stage.flags), key=stage.key
        ),
    }
    if stage.cpe:
        component["cpe"] = _cpe(stage)
    if stage.patches:
        patches = [{"type": "unofficial", "diff": {"url": quote(p.name)}} for p in stage.patches]
        component["pedigree"] = {"patches": patches}
    return component


def _cpe(stage: StageRecord) -> str:
    """Name the stage as the NVD does, which knows no addition to a version, such as +dfsg."""
    found = re.search(r"\d+(\.\d+[a-z]?)*", stage.version)
    return f"cpe:2.3:a:{stage.cpe}:{found[0] if found else '-'}:*:*:*:*:*:*:*"


def _packages(stage: StageRecord, prefix: Path) -> list[dict[str, Any]]:
    """List the stage's Python packages, named as vulnerability databases know them."""
    components = []
    for file in stage.files:
        found = PACKAGE_RECORD.search(file) if file.endswith("METADATA") else None
        if not found:
            continue
        metadata, _ = parse_email(read_bytes(prefix / file) or b"")
        # The folder's name has an underscore for each dot, and a purl keeps the dots.
        name = metadata.get("name", found[1]).lower().replace("_", "-")
        components.append(
            {
                "type": "library",
                "bom-ref": f"pypi:{found[1]}",
                "name": found[1],
                "version": found[2],
                "purl": f"pkg:pypi/{quote(name)}@{quote(found[2])}",
                "licenses": _package_licenses(metadata),
            }
        )
    return components


def _package_licenses(metadata: RawMetadata) -> list[dict[str, Any]]:
    """Prefer an SPDX name, and then the classifiers, since `License` may hold a whole text."""
    stated = metadata.get("license_expression") or metadata.get("license", "").strip()
    classifiers = [c for c in metadata.get("classifiers", []) if c.startswith("License ::")]
    if classifiers and not _expression(stated):
        return [{"license": {"name": each.rpartition(":: ")[2]}} for each in classifiers]
    return [] if stated == "UNKNOWN" else _licenses(stated)


def _licenses(text: str) -> list[dict[str, Any]]:
    if expression := _expression(text):
        return [{"expression": expression}]
    return [{"license": {"name": text.splitlines()[0]}}] if text else []


def _expression(text: str) -> str | None:
    """Return the text as an SPDX expression, if it is one."""
    with suppress(InvalidLicenseExpression):
        return canonicalize_license_expression(text)
    return None


def _references(source: SourceRecord) -> list[dict[str, Any]]:
    references: list[dict[str, Any]] = []
    for location in source.locations:
        url = quote(location.removeprefix("git:"), safe=":/?&=+@")
        if location.startswith("git:"):
            references.append({"type": "vcs", "url": url, "comment": f"commit {source.pin}"})
        elif source.is_archive:
            hashes = [{"alg": "SHA-256", "content": source.pin.split()[0]}]
            references.append({"type": "distribution", "url": url, "hashes": hashes})
    return references


def _properties(**values: str) -> list[dict[str, str]]:
    return [{"name": f"forgebuild:{name}", "value": value} for name, value in values.items()]
