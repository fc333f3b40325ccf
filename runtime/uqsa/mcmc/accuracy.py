"""The solver's tolerance for the chains: what their own draws need, and no tighter."""

from dataclasses import dataclass

from uqsa.core.types import Array
from uqsa.engine.batch import RTOL
from uqsa.mcmc.settings import SETTINGS
from uqsa.target.target import Target
from uqsa.target.tolerance import ACCURACY, AIM, Accuracy, accuracy_problems


@dataclass
class Tolerance:
    """Chains move within `likelihood.at_rtol(rtol)`, and need new values after it has changed."""

    rtol: float = RTOL
    error: float = 0.0  # of the log-likelihood at that tolerance, when last checked
    loosest: float = 1.0  # lowered if the final draws needed a tighter one than they had

    def choose(self, target: Target, u: Array, *, sampling: bool) -> None:
        """For chains that will move about the states u (n, p), some `checked_draws` of them."""
        likelihood, allowed = target.likelihood, AIM if sampling else SETTINGS.warm_up_error
        likelihood.rtol = likelihood.first_rtol
        error = likelihood.error_at(target.to_theta(u))
        rtol, self.error = error.loosened(allowed) or error.tightened(allowed)
        self.rtol = min(rtol, self.loosest)
        self.restore(target)

    def restore(self, target: Target) -> None:
        """For all but the sweeps. It also goes where no draw was checked, so is never loosened."""
        target.likelihood.rtol = min(self.rtol, target.likelihood.first_rtol)

    def suffices(self, target: Target, u: Array) -> bool:
        """For the final draws u (n, p). If not, `choose` anew and sample again."""
        with target.likelihood.at_rtol(self.rtol):
            needed = target.likelihood.error_at(target.to_theta(u)).tightened(ACCURACY)
        if needed.rtol < self.rtol:
            self.loosest = needed.rtol
            return False
        self.error = needed.error
        return True

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy(self.rtol, self.error)

    def problems(self, target: Target, *, warming_up: bool) -> list[str]:
        if warming_up and self.error <= SETTINGS.warm_up_error:
            return []
        return accuracy_problems(self.accuracy, target.likelihood.solver)
