"""The state of a run, in one file that holds arrays and JSON and never code."""

import dataclasses
import json
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from uqsa.core.disk.files import remove, staged
from uqsa.core.errors import Place, UqsaError
from uqsa.core.types import PathLike

FORMAT_VERSION = 5  # raised whenever a class or a field of any saved state changes
_SECONDS_APART = 1.0


def checkpoint_of(out: PathLike) -> Path:
    return Path(f"{Path(out)}.checkpoint")


class Checkpoint:
    """Saves and restores a tree of dataclasses, lists, dicts, arrays and JSON values.

    Args:
        out: the result's path, beside which the checkpoint lies; None to keep none.
        identity: what must be the same for a run to continue. A key completes the sentence
            "it was made with ...". Arrays are compared to within rounding.
        kinds: the dataclasses that may occur.
    """

    def __init__(
        self, out: PathLike | None, identity: dict[str, Any], kinds: Iterable[type]
    ) -> None:
        self.path = None if out is None else checkpoint_of(out)
        self._out = out
        self._identity, self._kinds = identity, {kind.__name__: kind for kind in kinds}
        self._due = time.monotonic() + _SECONDS_APART

    def refusal(self, reason: str) -> UqsaError:
        advice = "Delete it to start afresh, or write elsewhere"
        return UqsaError(f"this checkpoint {reason}. {advice}", Place(str(self.path)))

    def load(self) -> Any:
        """The saved state, or None if there is none."""
        if self.path is None or not self.path.exists():
            return None
        if not _is_intact(self.path):
            raise self.refusal("cannot be read, as it is damaged")
        try:
            with np.load(self.path) as arrays:
                stored = json.loads(arrays["tree"].tobytes())
                if stored["format"] != FORMAT_VERSION:
                    raise self.refusal(
                        "was made by another version of uqsa, and only that version can finish "
                        "the run. It has been left as it is"
                    )
                identity = self._decode(stored["identity"], arrays)
                for key, value in self._identity.items():
                    if not _same(identity.get(key), value):
                        raise self.refusal(
                            f"was made with {key}{_changes(identity.get(key), value)}"
                        )
                return self._decode(stored["state"], arrays)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise self.refusal("cannot be read") from None

    def save(self, state: Any) -> None:
        if self.path is None:
            return
        began = time.monotonic()
        arrays: dict[str, Any] = {}
        tree = {"identity": _encode(self._identity, arrays), "state": _encode(state, arrays)}
        text = json.dumps({"format": FORMAT_VERSION, **tree}).encode()
        with staged(self.path) as draft, draft.open("wb") as file:
            np.savez(file, tree=np.frombuffer(text, np.uint8), **arrays)
        self._due = time.monotonic() + max(_SECONDS_APART, 100 * (time.monotonic() - began))

    def save_if_due(self, state: Any) -> None:
        if time.monotonic() > self._due:
            self.save(state)

    def remove(self) -> None:
        if self.path and self._out:
            remove(self.path, after=self._out)

    def _decode(self, node: Any, arrays: Any) -> Any:
        if isinstance(node, list):
            return [self._decode(item, arrays) for item in node]
        if not isinstance(node, dict):
            return node
        if node["kind"] == "array":
            return arrays[node["key"]]
        items = {key: self._decode(item, arrays) for key, item in node["items"].items()}
        return items if node["kind"] == "dict" else self._kinds[node["kind"]](**items)


def _is_intact(path: Path) -> bool:
    """NumPy stops where an array's header tells it to, which may be short of the zip's checksum."""
    with path.open("rb") as file:
        try:
            return zipfile.ZipFile(file).testzip() is None
        except Exception:  # a flipped bit can ask for any codec, a password or a negative offset
            return False


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[key := f"array{len(arrays)}"] = value
        return {"kind": "array", "key": key}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if dataclasses.is_dataclass(value):
        items = {f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
        return {"kind": type(value).__name__, "items": items}
    if isinstance(value, dict):
        return {"kind": "dict", "items": {k: _encode(item, arrays) for k, item in value.items()}}
    return value.item() if isinstance(value, np.generic) else value


def _same(stored: Any, value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return np.shape(stored) == value.shape and np.allclose(stored, value, rtol=1e-9, atol=0)
    return bool(stored == value)


def _changes(stored: Any, value: Any) -> str:
    """The first setting that differs, as it was."""
    if isinstance(stored, dict) and isinstance(value, dict):
        for name in value | stored:
            if not _same(stored.get(name), value.get(name)):
                return f" ({name}={stored.get(name)!r})"
    return ""
