"""How the kernel is compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compiles `function` to run without the GIL, so that its worker goes on answering the network.

    numba keeps the machine code beside the source or, if that is read-only, in the user's cache folder.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # Neither is writable, as on some compute nodes.
        dispatcher.enable_caching()
    return cast(F, dispatcher)
