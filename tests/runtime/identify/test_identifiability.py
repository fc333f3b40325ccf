"""What experiments can fix, against answers on paper and the solver's sensitivities."""

import math
import shutil

import numpy as np
import pytest

import uqsa
from outside_sets import ROOT
from small_models import assignments, event
from unbuilt_models import described, exactly, output, same_formulas, unbuilt, without_numerics
from uqsa import Event, Experiment, Measurement
from uqsa.cli import main
from uqsa.engine.folder import write_folder
from uqsa.identify.combinations import groups_of
from uqsa.identify.identifiability import of_measured
from uqsa.identify.numerical_rank import numerical_rank
from uqsa.identify.verdicts import Identifiability
from uqsa_compiler.frontend.description import Transformation
from uqsa_compiler.frontend.storage import to_json

TIMES = [0, 1, 2, 3, 4, 5]


def run(name="e", times=TIMES, **options):
    return Experiment(name, times, **{"t0": 0} | options)


def hidden(found):
    return " ".join(found.named("not identifiable"))


def decay(*experiments, free="k A s", y="s*A", **more):
    constants = {name: 2 for name in "ksu" if name not in free.split()}
    options = {"reactions": ["A -> : k*A"], "experiments": experiments} | more
    return unbuilt({"A": 3}, free, [y], constants, **options)


def turnover(*experiments, free="v k s"):
    options = {"rates": {"A": "v*u - k*A"}, "experiments": experiments}
    return unbuilt({"A": 0}, free, ["s*A"], {"u": 1, "s": 1}, **options)


def test_a_scale_and_an_initial_value_are_fixed_only_as_their_product():
    found = exactly(decay())
    assert found.identifiable.to_dict() == {"k": True, "A": False, "s": False}
    assert found.identifiable.dtype == bool and found.combinations == ["s*A"]
    assert "Of A and s, only s*A can be fixed." in str(found)
    assert "1 of 3 parameters can be fixed (exact)" in repr(found)
    assert len(found.plot().axes[0].lines) == 2


@pytest.mark.parametrize(
    ("experiments", "expected"),
    [
        ([run(), run("known", values={"A": 5})], ""),
        ([run(values={"A": 5})], "A"),
        ([run(values={"A": 0})], "k A s"),
        ([run(values={"A": "2*A"})], "A s"),
        ([run(times=[0, 5, 0, 5], doses={"A": [1, 1, 2, 2]})], "A"),
        ([run(times=[0])], "k A s"),
        ([run(times=[math.inf])], "k A s"),
        ([run(events=[Event(0, add={"A": 1})])], "A s"),
        ([run(events=[Event(2.5, multiply={"A": 2})])], "A s"),
        ([run(events=[Event(9, add={"A": 1})])], "A s"),  # after the last measurement
        ([run(values={"A": 0}, events=[Event(1, add={"A": 1})])], "A"),
        ([run(normalise={"y0": "max"}), run("b", values={"A": 5}, normalise={"y0": "max"})], "A s"),
    ],
)
def test_what_the_experiments_set_counts(experiments, expected):
    assert hidden(exactly(decay(*experiments))) == expected


def test_a_parameter_that_one_condition_replaces_is_shared_by_the_rest():
    slow = run("slow", values={"k": "k/(1 + u)"})
    assert hidden(exactly(decay(run(), slow, free="k u"))) == ""
    assert exactly(decay(slow, free="k u")).groups[0].rank == 1
    assert hidden(exactly(decay(run(values={"k": "u"}), free="k u"))) == "k"


def test_a_ratio_to_a_control_shows_only_a_difference_of_rates():
    control = run("control", times=[])
    treated = run(values={"k": "u"}, relative_to="control")
    found = exactly(decay(control, treated, free="k u A s"))
    assert hidden(found) == "k u A s" and found.combinations in (["k - u"], ["u - k"])


def test_steady_states_and_pre_equilibration():
    steady = exactly(turnover(run(times=[math.inf]), free="v k"))
    assert steady.combinations in (["v/k"], ["k/v"])
    assert hidden(exactly(turnover(run(times=[1, 2, math.inf]), free="v k"))) == ""
    at_rest = exactly(turnover(run(preequilibration={}), free="v k A"))
    assert hidden(at_rest) == "v k A" and [group.rank for group in at_rest.groups] == [1, 0]
    step = run(preequilibration={"u": 1}, values={"u": 3})
    assert hidden(exactly(turnover(step, free="v k A"))) == "A"


def test_a_steady_state_remembers_a_conserved_total():
    reactions = ["A -> B: f*u*A", "B -> A: b*B"]
    step = run(preequilibration={}, values={"u": 3})
    model = unbuilt(
        {"A": 1, "B": 1}, "f b A B", ["B"], {"u": 1}, reactions=reactions, experiments=(step,)
    )
    assert exactly(model).combinations == ["A + B"]


def test_an_effect_that_shows_only_in_a_late_term_is_found():
    """From zero, the first 64 terms are silent on k. From anywhere else, the second tells."""
    model = unbuilt({"x": 0, "z": 0}, "a k", ["x + z"], rates={"x": "a", "z": "k*x^64"})
    assert hidden(exactly(model)) == ""


def test_known_numbers_keep_their_relations_exactly():
    """In doubles 0.1 + 0.2 is not 0.3, and the two pools would seem to decay at different rates."""
    rates = {"A": "-(c + d)*A/7", "B": "-(0.3/7)*B"}
    model = unbuilt({"A": 1, "B": 1}, "A B", ["A + B"], {"c": 0.1, "d": 0.2}, rates=rates)
    assert exactly(model).combinations == ["A + B"]


def test_a_quotient_of_sums_is_put_in_words():
    rates = {"S": "-cat*S/((b + cat)/f + S)"}
    model = unbuilt({"S": 1}, "f b", ["S"], {"cat": 2}, rates=rates)
    assert "Of f and b, only 1 combination can be fixed." in str(exactly(model))
    model = unbuilt({"S": 1}, "f b cat", ["S"], rates={"S": "-f*cat/(b + cat)*S"})
    assert exactly(model).combinations == ["f*cat/(b + cat)"]


def test_the_noise_is_observed_too():
    noisy = output("A", noise="s*u*A + c")
    found = exactly(unbuilt({"A": 1}, "k s u c", [noisy], reactions=["A -> : k*A"]))
    assert hidden(found) == "s u" and found.combinations == ["s*u"]
    estimated = exactly(decay(run(data={"y0": [6, 5, 4, 3, 2, 1]})))
    assert estimated.identifiable["sigma_y0"]
    counts = output("s*A", distribution="negative binomial")
    assert hidden(exactly(decay(y=counts))) == "A s"


def test_each_gel_and_placeholder_has_its_own_scale():
    def gel(label, **options):
        rows = [Measurement("y0", t, 1.0, 0.1, groups=(("gel", label),)) for t in TIMES]
        return Experiment(label + str(options), measurements=rows, **options)

    blot, known = output("A", scale_per="gel"), {"values": {"A": 5}}
    assert hidden(exactly(decay(gel("a"), gel("b", **known), free="k A", y=blot))) == "A scale_y0_a"
    assert hidden(exactly(decay(gel("a"), gel("a", **known), free="k A", y=blot))) == ""
    planned = exactly(decay(gel("a", **known), run("new gel"), free="k A", y=blot))
    assert hidden(planned) == "A" and "still without data: new gel" in str(planned)
    rows = [Measurement("y0", t, 1.0, 0.1, placeholders=("s",)) for t in TIMES]
    filled = decay(Experiment("e", measurements=rows), y=output("p*A", placeholders=("p",)))
    assert exactly(filled).combinations == ["s*A"]


def test_an_increase_does_not_show_the_level():
    model = unbuilt({"A": 1}, "v A", [output("A", increment=True)], rates={"A": "v"})
    assert hidden(exactly(model)) == "A"


def test_an_output_that_has_no_data_among_others_does_not_count():
    data = {"y0": [1.0] * 6, "y1": [math.nan] * 6}
    options = {"reactions": ["A -> : k*A"], "experiments": (run(data=data, errors={"y0": 1}),)}
    assert hidden(exactly(unbuilt({"A": 1}, "k A s", ["s*A", "A"], **options))) == "A s"


def test_too_few_times_are_pointed_out():
    assert "list only 2 values" in str(
        exactly(decay(run(times=[2, 3]), free="k A s u", y="s*A + u"))
    )
    assert "list only" not in str(exactly(decay(run(), free="k A")))


@pytest.mark.parametrize(
    "options",
    [
        {"experiments": (run(events=[Event(2.5, add={"A": 1})]),)},
        {"events": (event("t > 2", A="A + 1"),)},
        {"events": (event("A < 1", A="2*A"),)},
        {"reactions": ["A -> : k*A", " -> A: piecewise(1, t > 2, 0)"]},
        {
            "transformations": (Transformation("give", assignments(A="A + dose")),),
            "experiments": (run(events=[Event(2.5, "give", 1.0)]),),
        },
    ],
)
def test_what_happens_later_is_not_ruled_on_from_the_start(options):
    """Each of these fixes the scale, though nothing before it does."""
    assert {"A", "s"} <= set(without_numerics(decay(**options)).undecided)


def test_a_course_is_known_only_from_its_first_measurement():
    reset = run(times=[3, 4, 5], events=[Event(2, set={"A": 1})])
    assert hidden(exactly(decay(reset))) == "A"


@pytest.fixture(scope="module")
def receptor():
    """Rational but for the output y2."""
    species = {"R": 1.3, "C": 0.2, "P": 0.1}
    reactions = ["R -> C: f*u*R", "C -> R: b*C", " -> P: v*C + w", "P -> : d*P + e*P*C"]
    outputs = ["s*P + o", "q*C/(R + C)", "s*P^n/(K^n + P^n)"]
    names = "f b v w d e s o q n K R C P"
    return uqsa.compile(described(species, names, outputs, {"u": 1}, reactions=reactions))


def reading(outputs, name="e", times=TIMES, **options):
    rows = [Measurement(y, t, 1.0, 0.1, str(t)) for y in outputs for t in times]
    return Experiment(name, measurements=rows, t0=0, **options)


def test_a_hill_term_is_settled_numerically_and_said_to_be(receptor):
    model = receptor.with_experiments([reading(["y2"], values={"P": 0})])
    found = uqsa.identifiability(model.with_parameters(["f", "v", "w", "n", "K", "o"]))
    assert hidden(found) == "v w K o" and found.summary()["method"]["n"] == "numerical"
    assert same_formulas(found.combinations) == same_formulas(["w/v", "K/v"])
    assert "(numerical)" in repr(found) and "not rational" in str(found)


def test_a_sum_is_found_numerically_too(receptor):
    step = reading(["y2"], preequilibration={"u": 1}, values={"u": 4})
    found = uqsa.identifiability(receptor.with_experiments([step]).with_parameters(["R", "C", "b"]))
    assert found.combinations == ["R + C"] and hidden(found) == "R C"


def test_doses_at_one_time_are_no_time_course(receptor):
    """With only decay, the output is s·P·exp(-d·t)."""

    def doses(times):
        still = {"v": 0, "w": 0, "e": 0}
        plan = run(times=times, errors={"y0": 1}, doses={"P": [1, 2, 3]}, values=still)
        return receptor.with_experiments([plan]).with_parameters(["s", "d", "o"])

    assert hidden(uqsa.identifiability(doses(2))) == "s d"
    assert hidden(uqsa.identifiability(doses([1, 2, 2]))) == ""
    assumed = without_numerics(doses(2))
    assert "That time alone may fix less" in assumed.notes[-1] and "(assumed)" in assumed.tally


def test_the_instant_of_a_jump_is_not_called_hidden():
    """At fixed times only d·exp(k·u) shows, but a whole course shows when it jumps."""
    options = {"reactions": ["A -> : k*A"], "events": (event("t > u", A="A + d"),)}
    model = uqsa.compile(described({"A": 1}, "k u d", ["A"], **options))
    with pytest.warns(UserWarning, match="instant of a jump"):
        found = uqsa.identifiability(model.with_experiments([run()]))
    assert found.undecided == ["u", "d"] and found.identifiable["k"]


def test_the_report_of_a_fit_tells_what_no_data_can_fix(receptor, tmp_path):
    model = receptor.with_experiments([reading(["y1"])]).with_parameters(["q", "d"])
    uqsa.fit(model, seed=1, starts=4, threads=1).save(tmp_path / "fit.nc")
    (best := uqsa.open_result(tmp_path / "fit.nc")).report(page := tmp_path / "fit.html")
    assert "No data of this kind can fix d." in page.read_text()
    for text in (page.read_text(), best.methods()):
        assert "a-posteriori estimate of 2 parameters" in text and "given 6 measurements" in text
        assert "by 4 local optimisations" in text and "Transtrum MK" in text
        assert "their number grew" not in text


def test_a_rank_without_a_gap_is_left_undecided(receptor):
    brief = reading(["y2"], times=np.linspace(0, 0.05, 6))
    with pytest.warns(UserWarning, match="no clear gap"):
        found = uqsa.identifiability(receptor.with_experiments([brief]))
    assert found.undecided and not found.identifiable[found.undecided].any()
    assert not found.combinations


def test_the_exact_test_agrees_with_the_solver_on_random_protocols(receptor):
    rng, compared, deficient = np.random.default_rng(1), 0, 0
    kinds = [
        {},
        {"values": {"C": 0, "P": 0}},
        {"values": {"u": 0, "e": 0}},
        {"values": {"b": "2*f", "w": 0}},
        {"preequilibration": {"u": 0}, "values": {"u": 2}},
        {"preequilibration": {}},
        {"times": [math.inf]},
        {"times": [0]},
        {"values": {"u": 0, "C": 0, "P": 0, "w": 0}, "events": [Event(1, set={"u": 1})]},
        {"relative_to": Experiment("control", t0=0, values={"u": 0.3})},
        {"normalise": {"y0": "range"}},
        {"normalise": {"y0": "row:2"}},
    ]
    for _ in range(40):
        chosen = [kinds[k] for k in rng.choice(len(kinds), rng.integers(1, 3))]
        experiments = [
            reading(["y0" if "normalise" in x else rng.choice(["y0", "y1"])], f"e{k}", **x)
            for k, x in enumerate(chosen)
        ]
        free = rng.choice(receptor.parameters, 5, replace=False).tolist()
        model = receptor.with_experiments(experiments).with_parameters(free)
        found = exactly(model)
        rank = numerical_rank(model, np.ones(5, bool), (0, 5), 1e6, threads=1)
        if rank.nullity is not None:
            nullity = sum(len(group.parameters) - group.rank for group in found.groups)
            assert (nullity, list(found.identifiable)) == (rank.nullity, list(rank.seen)), chosen
            compared, deficient = compared + 1, deficient + (nullity > 0)
    assert compared >= 35 and deficient >= 20


def test_real_directions_give_the_same_words_as_residues():
    points = np.random.default_rng(0).uniform(1, 3, (6, 3))
    samples = [(x, np.array([[1 / x[0], -1 / x[1], 0], [0, 0, 1]])) for x in points]
    assert groups_of(["a", "b", "c"], samples) == [(("a", "b"), 1, ("a + b",)), (("c",), 0, ())]


def test_check_shows_it_without_a_c_compiler(monkeypatch, capsys):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert main(["check", "HIV"]) == 0
    assert "only betaSU*c can be fixed" in capsys.readouterr().out


def test_a_compiled_folder_is_examined_from_its_stored_formulas(receptor, tmp_path):
    model = receptor.with_experiments([reading(["y1"])]).with_parameters(["f", "b", "R", "C"])
    stored = to_json(model.kernels.description)
    write_folder(
        tmp_path, model.problem, stored, {"simulate": model.kernels.kernel("simulate")}, {}
    )
    found = uqsa.identifiability(uqsa.load(tmp_path))
    assert found.combinations in (["C/R"], ["R/C"]) and set(found.methods) == {"exact"}


def test_a_folder_with_neither_formulas_nor_derivatives_is_left_undecided(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "v1" / "decay", tmp_path / "decay")
    with pytest.warns(UserWarning, match="no stored formulas.*no derivatives kernel"):
        assert uqsa.identifiability(uqsa.load(folder)).undecided == ["k"]


def test_no_data_of_this_kind_is_told_from_these_data():
    found = Identifiability.from_json(exactly(decay()).to_json())
    assert found.explained(["k", "A"]) == [
        "No data of this kind can fix A and s. Of A and s, only s*A can be fixed.",
        "These data do not fix k, but better data of this kind could.",
    ]


def test_a_report_does_not_count_what_is_only_planned(receptor):
    plan = Experiment("plan", TIMES, t0=0)
    model = receptor.with_experiments([reading(["y1"]), plan]).with_parameters(["f", "d"])
    assert hidden(uqsa.identifiability(model)) == "" and hidden(of_measured(model)) == "d"
