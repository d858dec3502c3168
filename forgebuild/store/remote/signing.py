"""Signatures of pushed stages: DSSE envelopes, made with Ed25519 keys in OpenSSH's format.

What is signed is the checksum of the stage's label. That in turn holds the build key, every input
and the checksum of every file.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error, VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey

from forgebuild.store.store import fingerprint
from forgebuild.system.errors import ForgeError, InputError

_PAYLOAD_TYPE = "application/vnd.forgebuild.stage.v1+json"
_MAKE_ONE = "Give the private key that `ssh-keygen -t ed25519 -f FILE` writes."


class SigningKey:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        form = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        self.public = private.public_key().public_bytes(*form).decode()
        self._signer = CryptoSigner(private, _public_key(self.public))

    @classmethod
    def read(cls, path: Path, ask_passphrase: Callable[[], str]) -> "SigningKey":
        try:
            data = path.read_bytes()
            try:
                key = serialization.load_ssh_private_key(data, None)
            except TypeError:  # It is encrypted.
                key = serialization.load_ssh_private_key(data, ask_passphrase().encode())
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise InputError(f"cannot sign with {path}: {error}", _MAKE_ONE) from error
        if not isinstance(key, Ed25519PrivateKey):
            raise InputError(f"{path} is not an Ed25519 key", _MAKE_ONE)
        return cls(key)

    def sign(self, label: bytes, earlier: bytes | None) -> bytes:
        """Return an envelope for the label. It keeps the `earlier` signatures of the same label."""
        envelope = _open(earlier, label) or Envelope(_payload(label), _PAYLOAD_TYPE, {})
        envelope.sign(self._signer)
        return json.dumps(envelope.to_dict(), indent=1).encode()


def find_signer(label: bytes, signatures: bytes | None, trusted_keys: Sequence[str]) -> str:
    """Return the fingerprint of a trusted key that signed the label, or raise why none did."""
    if signatures is None:
        raise ForgeError("it is not signed, and the profile lists trusted_keys")
    if not (envelope := _open(signatures, label)):
        raise ForgeError("it was altered after it was signed")
    with suppress(VerificationError):
        return next(iter(envelope.verify([_public_key(key) for key in trusted_keys], threshold=1)))
    if envelope.signatures.keys() & set(map(fingerprint, trusted_keys)):
        raise ForgeError("its signature is not valid")
    names = ", ".join(map(ascii, envelope.signatures)) or "no key"
    raise ForgeError(f"it is signed by {names}, and by none of the profile's trusted_keys")


def _open(signatures: bytes | None, label: bytes) -> Envelope | None:
    """Return the envelope, if it can be read and is about this label. No signature is checked."""
    try:
        envelope = Envelope.from_dict(json.loads(signatures or b""))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, Error):
        return None
    is_about_label = (envelope.payload_type, envelope.payload) == (_PAYLOAD_TYPE, _payload(label))
    return envelope if is_about_label else None


def _payload(label: bytes) -> bytes:
    return json.dumps({"stage.json": {"sha256": hashlib.sha256(label).hexdigest()}}).encode()


def _public_key(line: str) -> SSlibKey:
    key = serialization.load_ssh_public_key(" ".join(line.split()[:2]).encode())
    assert isinstance(key, Ed25519PublicKey)  # A profile takes no other kind.
    return SSlibKey.from_crypto(key, keyid=fingerprint(line))
