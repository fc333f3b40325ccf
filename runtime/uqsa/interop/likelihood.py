"""The log-likelihood as other libraries call it: on arrays of any shape, and without raising."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqsa.core.errors import UqsaError
from uqsa.core.types import Array
from uqsa.engine.batch import SolverOptions
from uqsa.model.model import Model


@dataclass(frozen=True)
class LogLikelihood:
    """A failure is -inf with a gradient of 0, which samplers reject; a NaN would spread."""

    model: Model
    options: SolverOptions

    @staticmethod
    def of(model: Model, options: SolverOptions) -> LogLikelihood:
        if not isinstance(model, Model):
            raise UqsaError(f"give a model from uqsa.compile, not {type(model).__name__}")
        if not len(model.noise_model.measured):
            raise UqsaError("the model has no data, and so no likelihood")
        return LogLikelihood(model, options)

    def check_shape(self, shape: Sequence[int | None]) -> None:
        """A length may be unknown yet."""
        p = len(self.model.parameters)
        if not shape or shape[-1] not in (p, None):
            raise UqsaError(
                f"theta has the shape {tuple(shape)}, but the model has {p} parameters: "
                "its last axis must follow model.parameters"
            )

    def value(self, theta: ArrayLike) -> NDArray[Any]:
        """In the precision of θ."""
        theta = np.asarray(theta)
        value = self.model.log_likelihood(self._batch(theta), **vars(self.options))
        return _like(theta, value, theta.shape[:-1])

    def value_and_gradient(self, theta: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
        theta = np.asarray(theta)
        value, gradient = self.model.gradient(self._batch(theta), **vars(self.options))
        value, gradient = _like(theta, value, theta.shape[:-1]), _like(theta, gradient, theta.shape)
        failed = ~(np.isfinite(value) & np.isfinite(gradient).all(axis=-1))
        value[failed], gradient[failed] = -math.inf, 0
        return value, gradient

    def _batch(self, theta: NDArray[Any]) -> Array:
        self.check_shape(theta.shape)
        return theta.astype(float).reshape(math.prod(theta.shape[:-1]), theta.shape[-1])


@np.errstate(over="ignore")
def _like(theta: NDArray[Any], numbers: Array, shape: tuple[int, ...]) -> NDArray[Any]:
    return numbers.astype(theta.dtype).reshape(shape)
