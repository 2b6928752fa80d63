"""A *kernel* is a function of numbers and arrays that numba compiles. It runs without the GIL.

Its annotations are its only signature, so no argument can make it compile again: an array of
another type, or with gaps, is a TypeError. numba is imported only when a kernel is first needed.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_kernels: list["Kernel"] = []


class Compiled:
    """A function that kernels can call. `options` are for `compiler.py`."""

    def __init__(self, function: Callable[..., Any], *options: str) -> None:
        update_wrapper(self, function)
        self.function, self.options = function, options

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        """numba looks for this name."""
        from .compiler import callee_type

        return callee_type(self)


class Kernel(Compiled):
    def __call__(self, *arguments: Any) -> Any:
        return self.machine_code(*arguments)

    @cached_property
    def machine_code(self) -> Callable[..., Any]:
        from .compiler import compiled

        return compiled(self)


def kernel(function: Function) -> Function:
    """Python and other kernels call it, with arguments by position."""
    _kernels.append(made := Kernel(function, "allocates"))
    return cast(Function, made)


def step(function: Function) -> Function:
    """A part of a kernel that makes arrays. Each call costs about 10 ns for each array given."""
    return cast(Function, Compiled(function, "allocates"))


def routine(function: Function) -> Function:
    """A part of a kernel that neither makes nor returns an array, and costs nothing to call."""
    return cast(Function, Compiled(function, "inlined"))


def subroutine(function: Function) -> Function:
    """A routine that is too long, and is called in too many places, to be copied into each."""
    return cast(Function, Compiled(function))


def reduction(function: Function) -> Function:
    """A routine whose sum may run in vector lanes. The order then follows from its length alone."""
    return cast(Function, Compiled(function, "inlined", "reorders"))


def instruction(function: Function) -> Function:
    """Kernels get its namesake in `instructions.py`. The body here says what that does."""
    return cast(Function, Compiled(function, "instruction"))


def bound(function: Callable[..., Result], record: tuple[Any, ...]) -> Callable[..., Result]:
    """A kernel with its first argument. A large record's types are then checked only once."""
    from .compiler import with_first

    return with_first(cast(Kernel, function), record)


def warm() -> None:
    """Loads every kernel that has been imported, and compiles those that no run has."""
    for each in _kernels:
        _ = each.machine_code
