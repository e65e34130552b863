"""Making a shared function one of `opwell.torch`."""

from collections.abc import Callable
from typing import Concatenate

import torch

from opwell._bridge.framework import Framework, Parameters, Returned, publish
from opwell._errors import UnsupportedError
from opwell.torch._framework import PyTorch

_PYTORCH = PyTorch()
# torch.jit is being removed.
_is_tracing = getattr(getattr(torch, "jit", None), "is_tracing", lambda: False)


def bind(
    shared: Callable[Concatenate[Framework, Parameters], Returned], module: str
) -> Callable[Parameters, Returned]:
    def bound(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        if _is_tracing():
            raise UnsupportedError(
                "torch.jit.trace would take opwell.torch's result for a constant; call it outside "
                "the traced module"
            )
        # Only then, since asking to be left alone imports the compiler, which takes seconds.
        function = torch.compiler.disable(shared) if torch.compiler.is_compiling() else shared
        return function(_PYTORCH, *args, **kwargs)

    return publish(bound, shared, module)
