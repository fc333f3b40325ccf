"""Which parameters matter: global sensitivity analysis and the analysis of designed runs.

Every method is called as `method(model)`, `method(model or function, prior or ranges)`,
`method(inputs, outputs)` or `method(inputs, model or function)`.
"""

from uqsa.sensitivity.binning import binned_sobol
from uqsa.sensitivity.correlation import correlations, prcc
from uqsa.sensitivity.emulator import emulate
from uqsa.sensitivity.evaluation import response
from uqsa.sensitivity.factorial import anova, effects
from uqsa.sensitivity.propagation import uncertainty
from uqsa.sensitivity.regions import filtering
from uqsa.sensitivity.robustness import signal_to_noise
from uqsa.sensitivity.saltelli import sobol
from uqsa.sensitivity.scanning import scan
from uqsa.sensitivity.screening import cotter, morris
from uqsa.sensitivity.shares import shapley

__all__ = [
    "anova",
    "binned_sobol",
    "correlations",
    "cotter",
    "effects",
    "emulate",
    "filtering",
    "morris",
    "prcc",
    "response",
    "scan",
    "shapley",
    "signal_to_noise",
    "sobol",
    "uncertainty",
]
