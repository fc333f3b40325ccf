"""Figures of a fit, against closed forms. Most are checked as charts, which cost no drawing."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from lab_data import GELS, LIMIT, TIMES, blots, decay, every_role, lab, posterior_of
from petab_files import VERSION_1, save
from uqsa import Event, Experiment, Measurement
from uqsa.display.style import save_figure


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def only(result):
    [panel] = result.chart().panels
    return panel


def read(name, times, **protocol):
    return Experiment(name, times, {"left": np.ones(np.size(times))}, {"left": 2}, t0=0, **protocol)


def true_scales():
    return {f"scale_blot_{gel}": np.log10(scale) for gel, scale in GELS.items()}


def test_a_curve_is_the_model_between_the_data_and_jumps_at_an_event():
    [trace] = only(lab(read("e", [1, 6], events=[Event(2.2, add={"A": 50})])).simulate()).traces
    t = trace.grid
    assert_allclose(trace.curve[0], decay(t) + (t >= 2.2) * decay(t - 2.2) / 2, rtol=1e-4)
    assert (t[0], t[-1]) == (0, 6) and np.diff(t).max() < 0.06
    assert np.diff(t)[np.argmax(np.diff(trace.curve[0]))] < 1e-7
    assert_allclose(trace.bars, [[-1, -1], [3, 3]])


def test_a_jump_that_no_schedule_tells_of_is_found():
    model = every_role().with_experiments([Experiment("e", t0=0)])
    [trace] = only(model.simulate({"late": np.pi}, times=[0, 6], variables="B")).traces
    k = np.argmin(np.diff(trace.curve[0]))
    assert_allclose(trace.grid[k : k + 2], np.pi, atol=1e-4)
    assert_allclose(trace.curve[0, k : k + 2], [100 - decay(np.pi), 0], atol=0.01)


def test_gels_come_onto_one_scale_and_limits_are_triangles():
    model = lab(blots(np.random.default_rng(1), sigma=0))
    run = model.simulate(true_scales())
    [trace] = only(run).traces
    seen = trace.censored == 0
    assert_allclose(trace.data[seen], GELS["1"] * decay(trace.x[seen]), rtol=1e-5)
    assert_allclose(trace.curve[0], GELS["1"] * decay(trace.grid), rtol=1e-4)
    [axes] = run.plot().axes
    assert (axes.get_ylabel(), axes.get_yscale()) == ("blot (a.u.)\non the scale of gel 1", "log")
    [limits] = (line.get_ydata() for line in axes.lines if line.get_marker() == "v")
    groups = model.points.query("censored == '<'")["group"]
    assert_allclose(limits, [LIMIT * GELS["1"] / GELS[group[-1]] for group in groups])


def test_an_offset_is_taken_off_too():
    plates = {"a": (2.0, 30.0), "b": (5.0, -10.0)}
    rows = [
        Measurement("plate", t, scale * decay(t) + offset, 1.0, groups=(("plate", name),))
        for name, (scale, offset) in plates.items()
        for t in TIMES
    ]
    theta = {f"scale_plate_{name}": np.log10(x[0]) for name, x in plates.items()}
    theta |= {f"offset_plate_{name}": x[1] for name, x in plates.items()}
    [trace] = only(lab(Experiment("e", measurements=rows, t0=0)).simulate(theta)).traces
    assert_allclose(trace.data, 2 * decay(trace.x) + 30, rtol=1e-5)
    assert_allclose(trace.bars[1] - trace.data, np.repeat([1, 0.4], len(TIMES)), rtol=1e-5)


def test_conditions_that_differ_in_one_input_make_a_dose_axis_with_0():
    doses = [0, 0.01, 0.1, 1, 10]
    run = lab(*(read(f"e{k}", 2, values={"boost": x}) for k, x in enumerate(doses))).simulate()
    [trace] = only(run).traces
    assert_allclose(trace.curve[0], decay(2 * trace.grid), rtol=1e-4, atol=1e-4)
    assert list(trace.x) == doses and len(trace.grid) > 20
    [axes] = run.plot().axes
    assert (axes.get_xlabel(), axes.get_xscale(), axes.get_title()) == ("boost", "symlog", "t = 2")
    assert [x.get_text() for x in axes.get_xticklabels()] == ["0", "0.01", "0.1", "1", "10"]


def test_a_control_keeps_its_own_dose():
    control = Experiment("control", t0=0)
    each = (read(f"e{x}", 2, values={"boost": x}, relative_to=control) for x in (2, 3, 5))
    panel = only(lab(*each).simulate())
    assert_allclose(panel.traces[0].curve[0], np.exp(1 - panel.traces[0].grid), rtol=1e-4)
    assert panel.look.y_label == "left\nrelative to control"


def test_many_courses_are_sorted_into_families():
    grid = [(start, boost) for boost in (1, 2, 3, 4) for start in (10, 20)]
    model = lab(*(read(f"{a} {b}", TIMES, values={"A": a, "boost": b}) for a, b in grid))
    labels = [[trace.label for trace in panel.traces] for panel in model.simulate().chart().panels]
    assert labels == [[f"{a} {b}" for b in (1, 2, 3, 4)] for a in (10, 20)]


def test_a_steady_state_stands_apart_and_replicates_give_mean_and_deviation():
    values = [60, 62, 67, 1]
    model = lab(Experiment("e", [1, 1, 1, np.inf], {"left": values}, t0=0))
    [axes] = model.simulate().plot().axes
    assert axes.get_xticklabels()[-1].get_text() == "∞"
    [bars] = (line for line in axes.lines if line.get_label() == "_error bars")
    ends = bars.get_ydata()[(bars.get_xdata() == 1) & np.isfinite(bars.get_ydata())]
    assert_allclose(ends, 63 + np.array([-1, 1]) * np.std(values[:3], ddof=1))


@pytest.fixture(scope="module")
def posterior():
    model = every_role().with_parameters(["gain"])
    model = model.with_experiments([read("a", [1, 4]), read("b", [1, 4], values={"boost": 2})])
    gains = stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 1, 0.05)
    return posterior_of(model, np.random.default_rng(1).permutation(gains))


def test_both_bands_hold_between_the_data(posterior):
    trace = only(posterior.predict()).traces[0]
    mean = decay(trace.grid)
    for ends, width in ((trace.curve[1:3], 0.05 * mean), (trace.curve[3:], np.hypot(mean / 20, 2))):
        assert_allclose((ends - mean) / width, np.outer([-1.96, 1.96], mean**0), atol=0.12)


def test_a_difference_has_a_curve_too(posterior):
    [trace] = only(posterior.predict(difference=("a", "b"), draws=400)).traces
    assert len(trace.grid) > 100
    assert_allclose(trace.curve[0], decay(trace.grid) - decay(2 * trace.grid), rtol=0.02, atol=1e-3)


def test_stochastic_predictions_have_curves_too():
    data = Experiment(
        "e", [600, 1200], {"AKAR4pOUT": [150, 175]}, {"AKAR4pOUT": 2}, t0=0, values={"C": 0.1}
    )
    model = uqsa.compile("AKAR4").with_experiments([data])
    posterior = posterior_of(model, np.tile(model.nominal, (200, 1)))
    posterior.settings = {"simulation": {"method": "ssa", "volume": 1e-14}}
    [trace] = only(posterior.predict()).traces
    assert len(trace.grid) > 100 and (trace.curve[2] - trace.curve[1])[-1] > 1
    assert_allclose(trace.curve[0], model.simulate(times=trace.grid).values, rtol=3e-3)


def test_a_stored_posterior_keeps_its_curves(posterior, tmp_path):
    posterior.save(tmp_path / "p.nc")
    stored = uqsa.open_result(tmp_path / "p.nc").predict()
    for old, new in zip(only(posterior.predict()).traces, only(stored).traces, strict=True):
        np.testing.assert_equal(vars(old), vars(new))
    for prediction in (stored, posterior.predict()):
        [trace] = prediction.chart("b").panels[0].traces
        assert_allclose(trace.curve[0], decay(2 * trace.grid), rtol=0.02)


def test_a_simulation_keeps_its_own_parameters():
    theta = np.array([[0.5], [2.0]])
    run = lab(read("e", [1, 2])).simulate(theta)
    theta[:] = 9
    [trace] = only(pickle.loads(pickle.dumps(run)).rows(slice(1, 2))).traces
    assert_allclose(trace.curve[0], decay(trace.grid, 2), rtol=1e-4)


def test_vector_files_hold_text(tmp_path):
    figure = lab(read("$my_run", [1, 2])).simulate().plot()
    for name in ("f.svg", "f.pdf"):
        save_figure(figure, tmp_path / name)
    assert ">$my_run</text>" in (tmp_path / "f.svg").read_text("utf-8")
    assert b"/Type3" not in (tmp_path / "f.pdf").read_bytes()


def test_units_stand_on_the_axes():
    [axes] = uqsa.compile("Spike").simulate().plot().axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("time (ms)", "calcium (nM)")


PLOTS = (
    "plotId,plotName,datasetId,xValues,xOffset,yOffset,xScale,yScale,xLabel,legendEntry,"
    "plotTypeSimulation,plotTypeData\n"
    "p,Doses,doses,A,,,log10,log10,A [$\\mu$M],early,,\n"
    "q,,course,time,-1,10,order,,$\\frac$,,LinePlot,replicate\n"
    "r,,doses,condition,,,,,,,BarPlot,MeanAndSEM\n"
    "s,,course,,,,,,,,ScatterPlot,\n"
)


@pytest.fixture
def problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [("low", 2, "doses"), ("high", 2, "doses"), ("low", 1, "course"), ("low", 5, "course")]
    heading = VERSION_1["measurement"].partition("\n")[0] + ",datasetId"
    lines = [f"y,{name},{t},1,gain,0.5,{data}" for name, t, data in [*rows, ("high", 9, "other")]]
    tables = VERSION_1 | {"condition": "conditionId,A\nlow,1\nhigh,5"}
    tables["measurement"] = "\n".join([heading, *lines])
    return lambda **more: uqsa.compile(save(tables | more))


def test_the_visualisation_table_is_honoured(problem):
    model = problem(visualization=PLOTS)
    assert model.hash == problem().hash
    stored = type(model.problem).from_json(model.problem.to_json())
    run = uqsa.Model(stored, model.kernels).simulate()
    doses, course, bars, _, rest = run.chart().panels
    [trace] = doses.traces
    assert_allclose(trace.curve[0], 2 * trace.grid * np.exp(-1), rtol=1e-4)
    assert (trace.label, list(trace.x)) == ("early", [1, 5])
    [trace] = course.traces
    assert_allclose(trace.curve[0], 10 + 2 * np.exp(-0.5 * (trace.grid + 1)), rtol=1e-4)
    assert (list(trace.x), list(trace.data)) == ([0, 4], [11, 11])
    assert bars.categories == ["doses, low", "doses, high"]
    assert list(rest.traces[0].x) == [9]  # data that the table leaves out are not hidden
    figure = run.plot()
    figure.draw_without_rendering()
    first, second, third, fourth, _ = figure.axes
    assert (first.get_title(), first.get_xlabel()) == ("Doses", "A [$\\mu$M]")
    assert first.get_xscale() == first.get_yscale() == "log"
    assert [x.get_text() for x in second.get_xticklabels()] == ["0", "4"]
    assert_allclose([bar.get_height() for bar in third.patches], run.values[[0, 3]])
    assert_allclose(fourth.lines[0].get_xydata(), np.c_[[1, 1], run.values[1:3]])


def test_a_fault_in_the_table_costs_only_its_plot(problem, caplog):
    model = problem(visualization=PLOTS.replace("p,Doses,doses", "p,Doses,dosis"))
    assert not caplog.text
    assert "Doses" not in [panel.look.title for panel in model.simulate().chart().panels]
    assert "line 2, column datasetId: there is no measured dataset 'dosis'" in caplog.text


def test_brannmark_has_one_dose_axis_even_without_its_table(data):
    model = uqsa.compile(next((data / "petab-problems").glob("Brannmark*/*.yaml")))
    bare = replace(model.problem, presentation=replace(model.problem.presentation, plots=()))
    for shown in (model, uqsa.Model(bare, model.kernels)):
        [panel] = (x for x in shown.simulate().chart().panels if x.look.x_scale == "log")
        assert sorted(panel.traces[0].x) == [0, 0.01, 0.1, 0.3, 1, 10, 100]


def test_data_that_do_not_count_are_drawn_as_crosses():
    held = Experiment(
        "held", [1, 2, 3], {"left": [70, 40, 20]}, {"left": [5, np.inf, np.inf]}, t0=0
    )
    figure = lab(held).simulate().plot()
    (crosses,) = (line for line in figure.axes[0].lines if line.get_marker() == "x")
    assert_allclose(crosses.get_data(), [[2, 3], [40, 20]])
    assert "do not count in the fit" in " ".join(figure.get_supxlabel().split())


def test_a_figure_that_saves_itself_keeps_its_text(tmp_path):
    figure = lab(Experiment("e", [1, 2], {"left": [70, 40]}, {"left": 5}, t0=0)).simulate().plot()
    figure.savefig(tmp_path / "f.pdf")
    figure.savefig(tmp_path / "f.svg")
    assert b"/Type3" not in (tmp_path / "f.pdf").read_bytes()
    assert "<text" in (tmp_path / "f.svg").read_text()
