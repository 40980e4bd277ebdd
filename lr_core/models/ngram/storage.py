"""Compact JSON encoding of the model's arrays."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lr_core.arrays import Floats

_BASIS_STEP = 0.5
"""Quantization step, relative to the root mean square of a basis vector. It adds 2% of noise variance."""


def _encode_bytes(data: bytes) -> str:
    # Base32 has no word boundaries, so a whole-word search for a speaker ID never matches inside it.
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)  # The arrays have no repeated runs.
    return base64.b32encode(compressor.compress(data) + compressor.flush()).decode()


def _decode_bytes(text: str) -> bytes:
    return zlib.decompress(base64.b32decode(text))


def encode_vector(values: Floats) -> str:
    """Encode `values` as little-endian float32, compressed with zlib, in Base32."""
    return _encode_bytes(values.astype("<f4").tobytes())


def decode_vector(text: str) -> Floats:
    """Invert `encode_vector`."""
    return np.frombuffer(_decode_bytes(text), "<f4").astype(float)


def _round_columns(basis: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Return the columns of `basis` as int8 multiples of a step for each, and their norms."""
    norms = np.linalg.norm(basis, axis=0).astype(np.float32).astype(float)
    steps = np.maximum(_BASIS_STEP * norms / np.sqrt(max(len(basis), 1)), 1e-30)
    return np.rint(basis / steps).clip(-127, 127).astype(np.int8), norms


def _scale_columns(levels: NDArray[np.int8], norms: Floats) -> Floats:
    return np.ascontiguousarray(levels * (norms / np.linalg.norm(levels, axis=0).clip(min=1)))


def quantize_basis(basis: Floats) -> Floats:
    """Round `basis` as `encode_basis` does."""
    return _scale_columns(*_round_columns(basis))


def encode_basis(basis: Floats) -> dict[str, Any]:
    """Encode the direction of each column of `basis` as small integers, beside its norm."""
    levels, norms = _round_columns(basis)
    return {"norms": norms.tolist(), "levels": _encode_bytes(levels.T.tobytes())}


def decode_basis(stored: Mapping[str, Any], row_count: int) -> Floats:
    """Invert `encode_basis`, for a basis of `row_count` rows."""
    norms = np.array(stored["norms"])
    levels = np.frombuffer(_decode_bytes(stored["levels"]), np.int8).reshape(len(norms), row_count)
    return _scale_columns(levels.T, norms)
