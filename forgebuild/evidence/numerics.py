"""Holding what was measured in a tree against what its profile promised."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from forgebuild.prefix.manifest import Manifest
from forgebuild.prefix.runtime import Runtime
from forgebuild.spec.catalog import BUNDLED
from forgebuild.spec.document import Document
from forgebuild.spec.fields import Table


class Finding(msgspec.Struct, frozen=True):
    topic: str
    verdict: Literal["ok", "fault", "note", "not checked"]
    text: str


class Vectors(Table, frozen=True, kw_only=True):
    """What code that is tuned for one CPU, or for any with one feature, must use."""

    cpu: str | None = None
    feature: str | None = None
    bits: int = 0
    dispatch: dict[str, str] = {}

    def fits(self, runtime: Runtime) -> bool:
        return self.cpu == runtime.cpu or self.feature in runtime.cpu_features


class Expectations(Table, frozen=True, kw_only=True):
    """The bundled tuning.toml, which explains each table."""

    blas: dict[str, str]
    dispatchers: dict[str, str]
    vectors: tuple[Vectors, ...]


def judge(measured: Mapping[str, Any], manifest: Manifest) -> Iterator[Finding]:
    if "detects_nan" in measured:
        expected = Document.read(BUNDLED / "recipes/expectations/tuning.toml").decode(Expectations)
        yield from _denormals(measured, manifest.optimize)
        yield from _instructions(measured, manifest, expected)
        yield from _libraries(measured, manifest.blas, expected)
    else:
        yield Finding("arithmetic", "not checked", "add numerics-probe to the stack's stages")
    if library := measured.get("mpi_library"):
        origin = f"from {library}" if os.environ.get("FORGEBUILD_MPI") else "the prefix's own"
        yield Finding("MPI", "note", f"{measured['mpi']}, {origin}")
    if manifest.accelerator != "none":
        yield from _gpu(measured)


def _ok_or_fault(topic: str, is_right: bool, text: str, otherwise: str) -> Finding:
    if is_right:
        return Finding(topic, "ok", text)
    return Finding(topic, "fault", f"{text}; {otherwise}")


def _denormals(measured: Mapping[str, Any], level: str) -> Iterator[Finding]:
    culprits = ", ".join(measured["flushing_libraries"])
    otherwise = f"switched on by {culprits}" if culprits else f"that is not what {level} means"
    for key, where in (("main_thread", "the main thread"), ("openmp_threads", "OpenMP threads")):
        if (flushes := measured[f"flushes_in_{key}"]) is None:
            yield Finding("denormals", "not checked", f"there were no {where}")
        else:
            text = f"{'flushed' if flushes else 'kept'} in {where}"
            yield _ok_or_fault("denormals", flushes == (level == "fast"), text, otherwise)
    cost, unflushed = measured["denormal_cost"], measured["denormal_cost_unflushed"]
    yield Finding("denormals", "note", f"they take {cost} times as long; unflushed, {unflushed}")
    is_detected = measured["detects_nan"]
    yield _ok_or_fault("NaN", is_detected, "detected" if is_detected else "missed", "see the flags")


def _instructions(
    measured: Mapping[str, Any], manifest: Manifest, expected: Expectations
) -> Iterator[Finding]:
    runtime = manifest.runtime
    features = runtime.cpu_features if manifest.optimize == "fast" else ()
    vectors = next((row for row in expected.vectors if features and row.fits(runtime)), Vectors())
    bits = measured["vector_bits"]
    yield _ok_or_fault(
        "vectors", bits >= vectors.bits, f"{bits} bits", f"{runtime.cpu} has {vectors.bits}"
    )
    if (is_native := measured["fp16_native"]) is None:
        yield Finding("FP16", "not checked", "this compiler has no such type")
    else:
        text = (
            f"{'native' if is_native else 'emulated'}, at {measured['fp16_speed']} of FP32's speed"
        )
        yield _ok_or_fault("FP16", is_native or "fphp" not in features, text, "this CPU has it")
    for key, library in expected.dispatchers.items():
        if choice := measured.get(key):
            word = vectors.dispatch.get(key, "")
            text = f"dispatches to {choice}"
            yield _ok_or_fault(library, word in choice, text, f"{runtime.cpu} has {word}")


def _libraries(measured: Mapping[str, Any], blas: str, expected: Expectations) -> Iterator[Finding]:
    if loaded := measured["blas"]:
        is_right = any(expected.blas[blas] in path for path in loaded)
        yield _ok_or_fault("BLAS", is_right, ", ".join(loaded), f"the profile says {blas}")
    runtimes = measured["openmp_runtimes"]
    names = ", ".join(map(os.path.basename, runtimes)) or "none"
    yield _ok_or_fault(
        "OpenMP", len(runtimes) < 2, f"loaded: {names}", "two runtimes compete for cores"
    )


def _gpu(measured: Mapping[str, Any]) -> Iterator[Finding]:
    if not measured.get("gpu_devices"):
        yield Finding("GPU", "not checked", "this machine has none")
    elif not (names := measured.get("gpus")):
        yield Finding("GPU", "fault", "this machine has one, and the framework does not see it")
    else:
        yield Finding("GPU", "ok", f"the framework sees {len(names)}: {', '.join(names)}")
        kind, speed = measured["gpu_half_type"], measured["gpu_half_speed"]
        text = f"a product gave {kind}, at {speed} of FP32's speed"
        yield _ok_or_fault(
            "GPU FP16", measured["gpu_rounds_to_half"], text, "it was not rounded as FP16 is"
        )
