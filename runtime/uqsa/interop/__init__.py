"""A model's log-likelihood, with its gradient, for JAX and PyTensor, and so NumPyro and PyMC."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from uqsa.core.errors import UqsaError
from uqsa.engine.batch import SolverOptions
from uqsa.interop.likelihood import LogLikelihood
from uqsa.model.model import Model

__all__ = ["jax_function", "pytensor_op"]


def jax_function(model: Model, **options: Any) -> Callable[[Any], Any]:
    """θ -> log-likelihood, for `jax.jit`, `jax.grad` and `jax.vmap`.

    θ has the shape `(..., p)`. All its rows, and all that `vmap` adds, are simulated as one batch,
    in double precision; the result has the precision of θ. Where a simulation fails, the value is
    -inf and the gradient 0. There is no second derivative.

    Args:
        options: those of `Model.log_likelihood`, such as `rtol` and `threads`.
    """
    _require("jax", "JAX")
    from uqsa.interop.for_jax import differentiable

    return differentiable(LogLikelihood.of(model, SolverOptions.passed_to(jax_function, options)))


def pytensor_op(model: Model, **options: Any) -> Callable[[Any], Any]:
    """θ -> log-likelihood as a PyTensor `Op`, for `pymc.Potential`. Else like `jax_function`."""
    _require("pytensor", "PyTensor")
    from uqsa.interop.for_pytensor import LogLikelihoodOp

    return LogLikelihoodOp(LogLikelihood.of(model, SolverOptions.passed_to(pytensor_op, options)))


def _require(package: str, title: str) -> None:
    if find_spec(package) is None:
        raise MissingExtraError(f"this needs {title}; run: pip install 'uqsa[{package}]'")


class MissingExtraError(UqsaError, ImportError):
    """A package that uqsa does not install by default is needed."""
