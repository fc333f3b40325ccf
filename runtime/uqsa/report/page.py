"""Gathers the findings, figures and tables, and fills in the template."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from uqsa.advice.ranking import plot_gains
from uqsa.core.parameters import to_linear
from uqsa.core.types import PathLike
from uqsa.display.style import POSTERIOR_FIGURES
from uqsa.parallel.threads import one_blas_thread
from uqsa.posterior.methods import paragraph
from uqsa.posterior.posterior import Posterior
from uqsa.report.adequacy import assess
from uqsa.report.figures import (
    bands,
    marginals,
    picture,
    plot_residuals,
    residuals,
    traces,
)
from uqsa.report.measuring import add_gains, stored_gains
from uqsa.report.narrowing import Narrowing, compare_with_prior
from uqsa.report.rendering import about_model, figures_beside, write_page
from uqsa.report.review import review, stored_indices
from uqsa.report.verdict import verdict


@one_blas_thread()
def write_report(
    posterior: Posterior, path: PathLike, *, figures: str | None = None, threads: int | None = None
) -> None:
    """Writes one HTML page, which needs no network and no other file.

    Residuals and the ranking of the parameters need the posterior's model, unless it has been
    through a report before. They stay with it, and are saved with it.

    With `figures`, "pdf", "svg" or "png", each is also written beside it, as in report-fit.pdf.
    """
    files = figures_beside(path, figures, POSTERIOR_FIGURES)
    if posterior.model is not None and posterior.origin is not None:
        posterior.predict(threads=threads).chart()  # here, as all ranks have a part in it
        posterior.test_replicates(threads)
        if posterior.review is None:
            fitted = posterior.model.select(posterior.origin.experiments)
            posterior.review = review(posterior, fitted, threads=threads)
        if stored_gains(posterior.review) is None:  # an older review
            add_gains(posterior.review, posterior, threads)
    contents, whole = partial(_contents, posterior), partial(_whole_figures, posterior)
    write_page("report.html.j2", contents, whole, path, files)


def _whole_figures(posterior: Posterior, contents: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    """Those that the page has, each in one piece."""
    if posterior.prediction is not None:
        yield "fit", posterior.prediction.plot()
    if contents["residuals"]:
        yield "residuals", plot_residuals(contents["adequacy"])
    for name, kind in (("marginals", "marginals"), ("pairs", "pairs"), ("traces", "trace")):
        if contents[name]:
            yield name, posterior.plot(kind)
    if contents["gain_map"]:
        yield "next", plot_gains(contents["gains"].ranking)
    if contents["heatmap"]:
        yield "sensitivity", contents["indices"].plot()


def _contents(posterior: Posterior) -> dict[str, Any]:
    prediction, narrowing = posterior.prediction, compare_with_prior(posterior)
    found = xr.Dataset() if posterior.review is None else posterior.review
    adequacy = indices = None
    if prediction is not None and "residuals" in found:
        # An older review does not say, so only a stated deviation is known not to be estimated.
        estimated = np.asarray(found.get("estimated", prediction.bands["error"].isna()), bool)
        points = prediction.with_doses.assign(estimated=estimated)
        adequacy = assess(points, found["residuals"].to_numpy())
    if prediction is not None and "first" in found:
        indices = stored_indices(found, posterior.parameters, prediction.bands)
    gains = stored_gains(found)
    is_ranked = gains is not None and not gains.ranking.empty
    paired = len(posterior.parameters) > 1
    is_population = (
        posterior.threshold is not None and "mcmc" not in posterior.statistics["acceptance"]
    )
    return about_model(posterior.origin) | {
        "posterior": posterior,
        "prediction": prediction,
        "adequacy": adequacy,
        "indices": indices,
        "command": found.attrs.get("command"),
        "answers": verdict(posterior, prediction, adequacy, narrowing, gains),
        "replicate_tests": posterior.replicate_tests,
        "parameters": _parameters(posterior, narrowing),
        "omitted_panels": prediction and prediction.chart().omitted,
        "methods": paragraph(posterior),
        "bands": prediction and bands(prediction.chart()),
        "residuals": adequacy and residuals(adequacy),
        "marginals": marginals(posterior, list(narrowing.left.sort_values().index)),
        "pairs": paired and picture(posterior.plot("pairs"), "Pairs of parameters"),
        "traces": not is_population and traces(posterior),
        "gains": gains,
        "gain_map": gains and is_ranked and picture(plot_gains(gains.ranking), "Expected gains"),
        "heatmap": indices and picture(indices.plot(), "First-order Sobol indices"),
    }


def _parameters(posterior: Posterior, narrowing: Narrowing) -> pd.DataFrame:
    """Quantiles as the parameters themselves, not their logarithms."""
    table = posterior.summary()
    scales = table["scale"] if "scale" in table else ["linear"] * len(table)
    quantiles = table[["2.5%", "median", "97.5%"]].to_numpy()
    low, median, high = np.array(
        [to_linear(*pair) for pair in zip(quantiles, scales, strict=True)]
    ).T
    table = table.assign(scale=scales, low=low, median=median, high=high)
    role = table.get("role", "")
    return table.assign(left=narrowing.left, status=narrowing.status, role=role)
