"""Runs the C compiler. Nothing here needs sympy, so stored C can be rebuilt without it."""

import importlib.util
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from uqsa.core.abi import declarations_of
from uqsa.core.cpu import TARGETS
from uqsa.core.disk.cache import (
    KERNEL_FILE,
    cache_folder,
    digest,
    file_digest,
    is_intact,
    kernel_is_intact,
    library_name,
    lock,
    seal_of,
    sources_digest,
)
from uqsa.core.disk.checksums import sealed_json
from uqsa.core.disk.files import discarding, remove_drafts, staged
from uqsa.core.errors import UqsaError
from uqsa_compiler.kernels.sources import included_by

FLAGS = ["-std=gnu11", "-O2", "-fno-math-errno", "-ffp-contract=fast", "-Wno-psabi"]
_SHARED = ["-fPIC", "-fvisibility=hidden"]
_GLANCE = 0.02  # seconds between looks at a compiler that may have to be stopped


def flags(target: str) -> list[str]:
    own = shlex.split(os.environ.get("UQSA_CFLAGS", ""))
    return [*FLAGS, *_SHARED, *TARGETS[target].flags, *own]


def fingerprint(target: str) -> str:
    """Covers what shapes a binary besides its source, and is known without running a compiler."""
    return digest(sys.platform, platform.machine(), target, flags(target), os.environ.get("CC"))


def compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CC", "")):
        if not shutil.which(chosen[0]):
            raise UqsaError(f"the C compiler {chosen[0]!r} that CC names was not found; unset CC")
        return chosen
    for name in ("cc", "gcc", "clang"):
        if found := shutil.which(name):
            return [found]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise UqsaError(
        "no C compiler was found; install gcc or clang, name one in CC, "
        "or run `pip install ziglang`"
    )


def _run(arguments: Sequence[str | Path], folder: Path, stop: Event | None = None) -> None:
    """Once `stop` is set, the compiler is ended, and so fails."""
    program, words = compiler(), list(map(str, arguments))
    if any(Path(part).stem in ("zig", "ziglang") for part in program):
        # zig has its own names for processors, builds for this very one unless it is told not to,
        # and adds debugging data.
        words = ["-mcpu=baseline", "-g0", *(word for word in words if word != "-march=x86-64")]
    command = [*program, *words]
    with tempfile.TemporaryFile("w+", errors="replace") as said:
        is_apart = stop is not None  # so that the programs which it starts can be ended with it
        process = subprocess.Popen(
            command, cwd=folder, stdout=said, stderr=said, start_new_session=is_apart
        )
        while stop and process.poll() is None:
            if stop.wait(_GLANCE):
                _end(process)
                break
        if process.wait():
            said.seek(0)
            raise UqsaError(f"the C compiler failed: {shlex.join(command)}\n{said.read()[-2000:]}")


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):  # it has just finished
        if sys.platform == "win32":
            process.terminate()
        else:
            os.killpg(process.pid, signal.SIGTERM)


def _sources(folder: Path) -> dict[str, bytes]:
    """A kernel's folder is flat; see kernels/sources.py."""
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.[ch]"))}


def _object_of(unit: str, sources: Mapping[str, bytes], target: str) -> Path:
    """Its place in the cache. Kernels share it if they agree in all that it includes."""
    needed, wanted = dict[str, bytes](), [unit]
    while wanted:
        if (name := wanted.pop()) in sources and name not in needed:
            needed[name] = sources[name]
            wanted += included_by(sources[name].decode(errors="replace"))
    key = digest(fingerprint(target), compiler(), unit, sorted(needed.items()))
    (cache_folder() / "objects").mkdir(parents=True, exist_ok=True)
    return cache_folder() / "objects" / f"{key}.o"


def _compile_once(
    folder: Path, unit: str, shared: Path, target: str, stop: Event | None = None
) -> None:
    with lock(shared):
        if not (is_intact(shared) or (stop and stop.is_set())):
            with staged(shared, durable=False) as draft:
                _run([*flags(target), "-c", unit, "-o", draft], folder, stop)
                seal_of(shared).write_bytes(file_digest(draft))


def build_library(folder: Path, library: str, units: Iterable[str], target: str) -> None:
    """Compiles `model.c` in `folder`, and links it with the `units` that all models share."""
    sources = _sources(folder)
    shared = {unit: _object_of(unit, sources, target) for unit in units}
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(_run, [*flags(target), "-c", "model.c", "-o", "model.o"], folder)]
        jobs += [
            pool.submit(_compile_once, folder, *item, target) for item in [*shared.items()][1:]
        ]
        # The solver comes first. Here, Ctrl-C can end a wait for whoever else compiles it.
        for item in [*shared.items()][:1]:
            _compile_once(folder, *item, target)
        for job in jobs:
            job.result()
    _run([*flags(target), "-shared", "model.o", *shared.values(), "-o", library, "-lm"], folder)
    (folder / "model.o").unlink()
    seal_of(folder / library).write_bytes(file_digest(folder / library))


def cached_kernel(kind: str, content: object, target: str, build: Callable[[Path], None]) -> Path:
    """The kernel's folder in the cache. `build` publishes it there, unless it is intact."""
    folder = cache_folder() / f"{kind}-{digest(content, fingerprint(target))}"
    if not kernel_is_intact(folder):
        with lock(folder), discarding(False):
            if not kernel_is_intact(folder):  # else another process was quicker
                build(folder)
    return folder


def publish_kernel(
    folder: Path, files: Mapping[str, str], units: Sequence[str], target: str, interface: object
) -> None:
    """Builds the library from the C `files` in private, and makes that the folder by one rename."""
    remove_drafts(folder)
    with staged(folder, durable=False) as draft:
        draft.mkdir()
        for name, text in files.items():
            (draft / name).write_text(text, "utf-8")
        record = {
            "target": target,
            "units": units,
            "declarations": digest(declarations_of(draft)),
            "sources": sources_digest(draft),
            "interface": interface,
        }
        (draft / KERNEL_FILE).write_text(sealed_json(record), "utf-8")
        build_library(draft, library_name(folder), units, target)
        shutil.rmtree(folder, ignore_errors=True)  # what is left of a damaged one


@contextmanager
def compiling_ahead(files: Mapping[str, str], units: Sequence[str], target: str) -> Iterator[None]:
    """Within this, the `units` are compiled in turn, for `build_library` to find or wait for.

    What is unfinished at the end is dropped. Failures are left for `build_library` to meet.
    """
    stop = Event()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8")
        sources = _sources(folder)
        shared = {unit: _object_of(unit, sources, target) for unit in units}
        with ThreadPoolExecutor(1) as pool:
            try:
                for item in shared.items():
                    pool.submit(_compile_once, folder, *item, target, stop)
                yield
            finally:
                stop.set()


def rebuilt_library(stored: Path, units: Sequence[str], target: str) -> Path:
    """A library made from the C in `stored`. It is kept in the cache, as that may be read-only."""
    sources = _sources(stored)
    folder = cache_folder() / f"rebuilt-{digest(fingerprint(target), units, sources)}"
    library = folder / library_name(folder)
    with lock(folder), discarding(False):
        if not is_intact(library):
            with staged(folder, durable=False) as draft:
                draft.mkdir()
                for name, content in sources.items():
                    (draft / name).write_bytes(content)
                build_library(draft, library.name, units, target)
                shutil.rmtree(folder, ignore_errors=True)
    return library
