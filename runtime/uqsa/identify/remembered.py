"""Keeps what `examine` found in the cache, for a model that is checked again."""

import json
from collections.abc import Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path

from uqsa.core.disk.cache import cache_folder, digest
from uqsa.core.disk.checksums import json_is_intact, sealed_json
from uqsa.core.disk.files import staged
from uqsa.core.errors import UqsaError
from uqsa.identify.identifiability import UNTESTED, Limits, examine
from uqsa.identify.numerical_rank import TOO_LARGE
from uqsa.identify.verdicts import Identifiability
from uqsa.model.model import Model


def examine_once(model: Model, outputs: Sequence[str], limits: Limits) -> Identifiability:
    has_formulas = bool(getattr(model.kernels, "description", None))
    key = digest(_code(), json.dumps(model.problem.to_json()), has_formulas, outputs, limits)
    file = cache_folder() / "identifiability" / f"{key}.json"
    with suppress(OSError, ValueError):
        if isinstance(stored := json.loads(file.read_bytes()), dict) and json_is_intact(stored):
            return Identifiability.from_json(stored.get("found", ""))
    found = examine(model, outputs, limits)
    # Another obstacle than size, such as the lack of a C compiler, may be gone next time.
    if all(UNTESTED + TOO_LARGE in note for note in found.notes if UNTESTED in note):
        with suppress(OSError, UqsaError), staged(file, durable=False) as draft:
            draft.write_text(sealed_json({"found": found.to_json()}), "utf-8")
    return found


def _code() -> list[tuple[str, int, int]]:
    """Changes with every installation of uqsa, and with every edit to one."""
    packages = ("uqsa", "uqsa_compiler", "uqsa_templates")
    files = (file for name in packages for file in Path(str(resources.files(name))).rglob("*.*"))
    stamps = (
        (str(file), file.stat()) for file in files if file.suffix in (".py", ".c", ".h", ".j2")
    )
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in stamps)
