"""The `@kernel` decorator: numba compilation, on first use, with a disk cache that tracks imports."""

import hashlib
import re
import sys
import threading
from collections.abc import Callable
from functools import cache, update_wrapper
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType
from typing import Any, cast

lazy import numba
lazy from numba.core import event
lazy from numba.extending import overload

ON_COMPILE: list[Callable[[], None]] = []  # each is called whenever a kernel is not in the cache

# Without the runtime (NRT) there is no reference counting, which would dominate a call that passes a Batch.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# A kernel cannot use a lazy import, so those are not followed.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*|.*)", re.MULTILINE)
_lock = threading.RLock()
_unregistered: list[Kernel] = []


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use. It cannot allocate arrays, and division by zero gives inf or NaN."""
    return cast(Function, Kernel(function))


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function` on scalars. Called from Python it is not compiled, and so accepts arrays too."""
    return cast(Function, _Formula(function))


class Kernel:
    """Defers importing numba, which would take a third of a short command's time, until the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self._source_hash = function, _hash_sources(function.__module__)
        self._dispatcher: Any = None
        _unregistered.append(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.compiled(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        """numba's cache key includes a pickle of a closure's variables, so this must not vary between processes."""
        return type(self), (self.py_func,)

    @property
    def compiled(self) -> Any:
        with _lock:
            while _unregistered:
                _unregistered.pop()._register_as_callee()
            self._dispatcher = self._dispatcher or self._build_dispatcher()
        return self._dispatcher

    def _register_as_callee(self) -> None:
        """As an overload, a callee gets no Python wrapper, and is not compiled again for each constant argument."""
        overload(self, jit_options=_OPTIONS, strict=False)(lambda *_, **__: self.py_func)

    def _build_dispatcher(self) -> Any:
        """numba invalidates its cache only when the kernel's own file changes. It names the cache files after
        `__qualname__`, so a copy of the function with the source hash in that name also tracks imported files.
        """
        source = self.py_func
        function = FunctionType(source.__code__, source.__globals__, None, source.__defaults__, source.__closure__)
        function.__module__, function.__qualname__ = source.__module__, f"{source.__qualname__}.{self._source_hash}"
        dispatcher: Any = numba.njit(function, cache=True, **_OPTIONS)
        pattern = f"{Path(source.__code__.co_filename).stem}.{source.__qualname__}.{'?' * len(self._source_hash)}-*"
        for path in Path(dispatcher.stats.cache_path).glob(pattern):
            if self._source_hash not in path.name:
                path.unlink(missing_ok=True)
        _register_compile_listener()
        return dispatcher


class _Formula(Kernel):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.py_func(*arguments, **keywords)


@cache
def _register_compile_listener() -> None:
    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            if event.data["dispatcher"].stats.cache_path:  # a callee has no cache of its own
                for callback in ON_COMPILE:
                    callback()

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Listener())


@cache
def _hash_sources(module_name: str) -> str:
    """Hash the module, and all that it imports, transitively, from Headland, its own package or its own directory."""
    source_hash, seen, pending = hashlib.blake2b(digest_size=8), set(), [module_name, __name__]
    packages = {module_name.partition(".")[0], __name__.partition(".")[0]}
    while pending:
        if (name := pending.pop()) in seen or name not in sys.modules:
            continue
        seen.add(name)
        if name.partition(".")[0] in packages or _get_directory(name) == _get_directory(module_name):
            digest, imported = _read_module(name)
            source_hash.update(digest)
            pending += imported
    return source_hash.hexdigest()


@cache
def _get_directory(module_name: str) -> Path:
    return Path(getattr(sys.modules.get(module_name), "__file__", None) or "").parent


@cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """Return a hash of the module's source, and the absolute name of each thing that it imports."""
    module = sys.modules[name]
    file = Path(getattr(module, "__file__", None) or "")
    source = file.read_text(encoding="utf-8") if file.is_file() else ""
    imported = []
    for origin, names in _IMPORT.findall(source):
        base = [resolve_name(origin, module.__package__)] if origin else []
        imported += base + [".".join([*base, member]) for member in re.findall(r"[\w.]+", names)]
    return hashlib.sha256(source.encode()).digest(), imported
