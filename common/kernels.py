"""A *kernel* is a function of numbers and arrays that numba compiles. It runs without the GIL.

Its annotations are its only signature, so no argument can make it compile again: an array of
another type, or with gaps, is a TypeError. numba is imported only when a kernel is first needed.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_kernels: list["Kernel"] = []


class Routine:
    """A part of kernels. Python can call it too, but then it is not compiled."""

    def __init__(self, function: Callable[..., Any], may_reorder: bool = False) -> None:
        update_wrapper(self, function)
        self.function, self.may_reorder = function, may_reorder

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        """numba looks for this name."""
        from .compiler import routine_type

        return routine_type(self)


class Kernel(Routine):
    def __call__(self, *arguments: Any) -> Any:
        return self.machine_code(*arguments)

    @cached_property
    def machine_code(self) -> Callable[..., Any]:
        from .compiler import compiled

        return compiled(self)


def kernel(function: Function) -> Function:
    """Arguments go by position. Other kernels may call it too."""
    _kernels.append(made := Kernel(function))
    return cast(Function, made)


def routine(function: Function) -> Function:
    return cast(Function, Routine(function))


def reduction(function: Function) -> Function:
    """A routine whose sum may run in vector lanes. The order then follows from its length alone."""
    return cast(Function, Routine(function, may_reorder=True))


def warm() -> None:
    """Loads every kernel that has been imported, and compiles those that no run has."""
    for each in _kernels:
        _ = each.machine_code
