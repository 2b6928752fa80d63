"""Compiles kernels with numba, and keeps their machine code for later runs.

numba's own cache misses a change in a function that another file calls, ignores a folder that it
can't write, and takes half a second to import what only compiling needs. So this uses private
parts of numba, whose version is pinned.
"""

import fcntl
import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba._dispatcher import compute_fingerprint
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, make_concrete_template
from platformdirs import user_cache_path

from . import instructions
from .errors import NeedrateError
from .files import write_file
from .kernels import Compiled, Kernel

log = logging.getLogger(__name__)

_SCALARS = {int: types.intp, float: types.float64, bool: types.boolean}


def compiled(kernel: Kernel) -> Callable[..., Any]:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_options(kernel))(kernel.function)
    hints = get_type_hints(kernel.function, include_extras=True)
    signature = tuple(_type_of(hint) for name, hint in hints.items() if name != "return")
    with global_compiler_lock:
        code = dispatcher._cache = _MachineCode(kernel, signature)
        with code.turn:
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher  # type: ignore[no-any-return]


def with_first(kernel: Kernel, first: tuple[Any, ...]) -> Callable[..., Any]:
    unchecked, checked = _result_of(kernel).entry_point, set[bytes]()

    def call(*others: Any) -> Any:
        if (fingerprint := compute_fingerprint(others)) in checked:
            return unchecked(first, *others)
        result = kernel(first, *others)
        checked.add(fingerprint)
        return result

    return call


def callee_type(callee: Compiled) -> Any:
    typing, target = cpu_target.typing_context, cpu_target.target_context
    if "instruction" in callee.options:
        typing.refresh()
        return typing.resolve_value_type(getattr(instructions, callee.function.__name__))
    if isinstance(callee, Kernel):
        # Its machine code is called where it is, so it is compiled once and always rounds alike.
        target.insert_user_function(callee, _result_of(callee).fndesc, ())
        signatures = [_result_of(callee).signature]
        return types.Function(make_concrete_template(repr(callee), callee, signatures))

    @cache
    def signature_for(*arguments: Any) -> Any:
        flags, library = Flags(), _Unfinished(target.codegen(), callee.function.__qualname__)
        cpu_target.options.parse_as_flags(flags, _options(callee) | {"nopython": True})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        result = compile_extra(typing, target, callee.function, arguments, None, flags, {}, library)
        target.insert_user_function(callee, result.fndesc, [library])
        return result.signature

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = callee

        def generic(self, arguments: Any, _: Any) -> Any:
            return signature_for(*map(types.unliteral, arguments))

    return types.Function(Template)


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """A routine is optimised only as a part of its kernels, which halves the time to compile."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _result_of(kernel: Kernel) -> Any:
    (result,) = kernel.machine_code.overloads.values()  # type: ignore[attr-defined]
    return result


def _options(code: Compiled) -> dict[str, object]:
    return {
        "error_model": "numpy",  # 1 / 0 is infinity. A check would keep loops from using vectors.
        "fastmath": {"contract", "reassoc", "nsz"} if "reorders" in code.options else {"contract"},
        "_nrt": "allocates" in code.options,  # Without it, no references to arrays are counted.
        "forceinline": "inlined" in code.options,
        "no_rewrites": True,
    }


def _type_of(hint: Any, dimensions: int = 1) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if get_origin(hint) is Annotated:
        return _type_of(*get_args(hint))
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return types.BaseTuple.from_types(list(map(_type_of, fields)), hint)
    element = get_args(hint)[-1]
    (element,) = get_args(element) or (element,)
    return types.Array(numba.from_dtype(np.dtype(element)), dimensions, "C")


class _MachineCode(NullCache):  # type: ignore[misc]
    """Of one kernel. Its file is named for all that went into it, so it is never stale."""

    def __init__(self, kernel: Kernel, signature: tuple[Any, ...]) -> None:
        processor = cpu_target.target_context.codegen().magic_tuple()
        tools = sys.version_info[:2], numba.__version__, numba.config.BOUNDSCHECK, processor
        inputs = *tools, _own_source(), signature, *_ingredients(kernel)
        digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]
        self._name = f"{kernel.function.__module__}.{kernel.function.__name__}-{digest}"
        self.turn = ExitStack()
        """Held while it compiles, so that other processes wait for the result."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        if result := self._read(context):
            return result
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                lock = self.turn.enter_context((folder / f"{self._name}.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX)
                break
        return self._read(context) or _announce()

    def save_overload(self, signature: Any, result: Any) -> None:
        content = serialize.dumps(result._reduce())
        for folder in _folders():
            with suppress(OSError, NeedrateError):
                write_file(folder / self._name, hashlib.sha256(content).digest() + content)
                return (folder / f"{self._name}.lock").unlink(missing_ok=True)
        return _warn_unkept()

    def _read(self, context: Any) -> Any:
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / self._name).read_bytes()
                if hashlib.sha256(content := stored[32:]).digest() == stored[:32]:
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(content))
        return None


def _folders() -> Iterator[Path]:
    """Beside the code, or else the user's own."""
    yield Path(__file__).parent / "__pycache__" / "kernels"
    yield user_cache_path("needrate") / "kernels"
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"needrate-kernels-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        # Anyone could have made it, and its files are run.
        if (status := private.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            yield private


@cache
def _own_source() -> list[str]:
    return [Path(file).read_text() for file in (__file__, instructions.__file__)]


@cache
def _ingredients(routine: Compiled) -> list[object]:
    """Its code, and the constants, records and routines that this names."""
    found: list[object] = [
        routine.options,
        *map(_layout, get_type_hints(routine.function).values()),
    ]
    codes = [routine.function.__code__]
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        found += code.co_code, code.co_names, constants
        for named in map(routine.function.__globals__.get, code.co_names):
            if isinstance(named, Kernel):
                callee = _result_of(named)
                found += callee.fndesc.mangled_name, callee.signature, _ingredients(named)
            elif isinstance(named, Compiled):
                found.append(_ingredients(named))
            elif isinstance(named, int | float | bytes | tuple | np.generic | np.ndarray):
                found.append(named.tolist() if isinstance(named, np.ndarray) else named)
            elif hasattr(named, "_fields"):
                found.append(_layout(named))
    return found


def _layout(hint: Any) -> object:
    """numba prints a record's type without its fields' names."""
    if not hasattr(hint, "_fields"):
        return None
    return hint, hint._fields, list(map(_layout, get_type_hints(hint).values()))


@cache
def _announce() -> None:
    log.warning("Compiling the code that this command needs. It is kept for later runs")


@cache
def _warn_unkept() -> None:
    log.warning("No folder takes the compiled kernels; set XDG_CACHE_HOME to a writable one")
