"""What tables mean, against closed forms. Most share the structure of `decay`, and so one build."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from adjoint_checks import by_itself
from table_documents import decay, read, rows, sbtab, write_folder
from uqsa import UqsaError
from uqsa.core.parameters import Marginal

LAW = "id|reactants|products|kinetic law\n"
inf, ln = math.inf, math.log


def values(tables, tmp_path, **options):
    return uqsa.compile(read(tables, tmp_path, **options)).simulate(rtol=1e-9).values


def test_decay(tmp_path):
    model = uqsa.compile(read(decay(), tmp_path))
    exact = 2 * np.exp([-0.5, -1])
    assert model.log_likelihood() == pytest.approx(
        stats.norm(exact, 0.1).logpdf([1.2, 0.7]).sum(), rel=1e-5
    )


def test_stoichiometry(tmp_path):
    laws = LAW + "a|A + A|0.5 B|1\nb|2*A + u|NULL|1\nc|Ø|2B + A|1"
    sides = [
        (dict(r.reactants), dict(r.products))
        for r in read(decay(Reaction=laws), tmp_path).reactions
    ]
    numbers = [[{name: float(n) for name, n in side.items()} for side in pair] for pair in sides]
    assert numbers == [[{"A": 2}, {"B": 0.5}], [{"A": 2, "u": 1}, {}], [{}, {"B": 2, "A": 1}]]


@pytest.mark.parametrize(
    ("row", "prior"),
    [
        ("2|||||", Marginal("norm", (math.log10(2), 1), "log10", defaulted=True)),
        ("2||0.5|||", Marginal("norm", (2, 0.5), lower=0)),
        ("2||0.5|-1||", Marginal("norm", (2, 0.5), lower=-1)),
        ("-2||0.5|||", Marginal("norm", (-2, 0.5))),
        ("2.0(5)|||||", Marginal("norm", (2, 0.5), lower=0)),
        ("2|ln|0.5||3|", Marginal("norm", (2, 0.5), "ln", upper=3)),
        ("2|||1|5|", Marginal("uniform", (1, 4), lower=1, upper=5)),
        ("2|log10||1|5|", Marginal("uniform", (1, 4), "log10", 1, 5)),
        ("2|||0.1|1000|Normal distribution", Marginal("norm", (1, 0.8), "log10", -1, 3)),
        ("2||1|||uniform", Marginal("uniform", (2 - 3**0.5, 2 * 3**0.5), lower=0)),
        ("2|||||uniform", Marginal("norm", (math.log10(2), 1), "log10", defaulted=True)),
        ("2|log10||1||", Marginal("norm", (2, 1), "log10", lower=1, defaulted=True)),
        ("1||0.5|||log-normal", Marginal("norm", (0, 0.5), "ln")),
        ("2|||1|4|loguniform", Marginal("uniform", (0, ln(4)), "ln", 0, ln(4))),
        ("0|ln|2|||laplace", Marginal("laplace", (0, 2**0.5), "ln")),
    ],
)
def test_priors(row, prior, tmp_path):
    table = f"id|value|scale|stdv|min|max|prior distribution\nk|{row}"
    found = read(decay(Parameter=table), tmp_path).parameters[0].prior
    assert (found.family, found.scale, found.defaulted) == (
        prior.family,
        prior.scale,
        prior.defaulted,
    )
    assert_allclose(
        [*found.arguments, found.lower, found.upper], [*prior.arguments, prior.lower, prior.upper]
    )


def test_scales_and_median(tmp_path):
    model = read(
        decay(
            Parameter="id|value|median|stdv|scale\nk|-1|2|3|ld",
            Input="id|value|scale\nu|1|log10",
            Experiments="id|t0|u\ne|0|2",
        ),
        tmp_path,
    )
    assert [q.value for q in model.quantities] == [0.5, 10]
    assert (model.parameters[0].value, model.parameters[0].prior) == (
        -1,
        Marginal("norm", (2, 3), "log2"),
    )
    assert model.experiments[0].values == {"u": 100}


def test_data_go_by_name_and_missing_ones_stay(tmp_path):
    tables = decay(
        Output="id|formula\ny|A\nz|B\nw|A", e="id|z|time|y|y sd\np|NA(NA)|1|1|0.1\nq|3;inf|2|2|"
    )
    found = [
        (m.row, m.output, m.value, m.error)
        for m in read(tables, tmp_path).experiments[0].measurements
    ]
    nan = math.nan
    expected = [
        ("p", "y", 1.0, 0.1),
        ("p", "z", nan, nan),
        ("q", "y", 2.0, nan),
        ("q", "z", 3.0, inf),
    ]
    assert repr(found) == repr(expected)


@pytest.mark.parametrize(
    ("table", "value", "prior"),
    [
        ("id|log10 value\nk|-1", 0.1, (-1, 1)),
        ("id|min value|start value|max value\nk|1|2|5", 2, (1, 4)),
        ("id|value|prior mean|prior sd\nk|1|2|0.5", 1, (2, 0.5)),
    ],
)
def test_other_headings_for_values(table, value, prior, tmp_path):
    (parameter,) = read(decay(Parameter=table), tmp_path).parameters
    assert_allclose([parameter.value, *parameter.prior.arguments], [value, *prior])


def test_dose_response(tmp_path):
    tables = decay(
        Experiments="id|type|time|u|A\ne|Dose-Response|2|-1|4", e="id|u|A|y\np|1||1\nq|3|1|1"
    )
    assert_allclose(values(tables, tmp_path), [4 * math.exp(-1), math.exp(-3)], rtol=1e-7)


def test_transformations_are_simultaneous_and_come_before_a_measurement(tmp_path):
    tables = decay(
        Transformation="id|A|B|u\nswap|B|A|\nhalt|A + dose||0",
        Experiments="id|t0|event\ne|0|plan",
        plan="time|transformation|dose\n2|halt|5\n1|swap|",
        e="time|y\n1|1\n9|1",
    )
    b = 2 - 2 * math.exp(-0.5)
    assert_allclose(values(tables, tmp_path), [b, b * math.exp(-0.5) + 5], rtol=1e-7)


def test_schedule_operations(tmp_path):
    tables = decay(
        Experiments="id|t0|event\ne|0|plan",
        plan="time|>SET:u|>SUB:A|>DIV:A\n0|0||\n1||0.5|\n2|||3",
    )
    assert_allclose(values(tables, tmp_path), [1.5, 0.5])


EXCHANGE = {
    "Parameter": "id|value\nk|0.5\nj|1.5",
    "Reaction": LAW + "r|A|B|u*k*A - j*B",
}


def test_steady_state(tmp_path):
    tables = decay(
        **EXCHANGE,
        Experiments="id|type\ne|\nf|steady state",
        e="time|y\ninf|1\nsteady state|1",
        f="u|y\n3|1\n9|1",
    )
    assert_allclose(values(tables, tmp_path), [1.5, 1.5, 1, 0.5], rtol=1e-6)


def test_preequilibration(tmp_path):
    tables = decay(
        **EXCHANGE,
        Experiments="id|preequilibration|u\nrest||3\ne|rest|\nf|TRUE|3",
        e="time|y\n1|1",
        f="time|y\n1|1",
    )
    expected = [1.5 - 0.5 * math.exp(-2), 1 + 0.5 * math.exp(-3)]
    assert_allclose(values(tables, tmp_path), expected, rtol=1e-6)


def test_an_experiment_sets_a_free_parameter_on_its_scale(tmp_path):
    tables = decay(
        Parameter="id|value|scale\nk|0|log10",
        Experiments="id|t0|k|type\ne|0|\nslow|0|-1\nknockout|0|off\ndoses|0||dose response",
        **dict.fromkeys(("e", "slow", "knockout"), "time|y\n2|1;1"),
        doses="k|time|y\n-2|2|1;1\noff|2|1;1",
    )
    model = uqsa.compile(read(tables, tmp_path))
    assert model.parameters == ("k",)
    exact = 2 * np.exp(-2 * np.array([0.5, 0.1, 0, 0.01, 0]))
    assert_allclose(model.simulate([math.log10(0.5)], rtol=1e-9).values, exact, rtol=1e-7)


def test_a_parameter_that_preequilibration_sets_does_not_fall_back_on_its_nominal_value(tmp_path):
    tables = decay(
        **EXCHANGE, Experiments="id|preequilibration|k\nrest||off\ne|rest|", e="time|y\n1|1;1"
    )
    with pytest.raises(UqsaError, match="B3: give 'k' a value in this row too, or multiply it"):
        read(tables, tmp_path)


def test_noise_models(tmp_path):
    tables = decay(
        Parameter="id|value|scale\nk|0.5|\ngain|3|\ns|-1|log10",
        Output="id|formula|noise|distribution|placeholders\n"
        "y|g*A|s|lognormal|g\nz|A|0.1 + s*A|laplace|\nw|A|||",
        Experiments="id|t0|g\ne|0|gain",
        e="time|y|z|w|g\n2|2.5|0.6|0.8;s|\n2|1.5|||2",
    )
    a = 2 * math.exp(-1)
    expected = (
        stats.lognorm(0.1, scale=[3 * a, 2 * a]).logpdf([2.5, 1.5]).sum()
        + stats.laplace(a, 0.1 + 0.1 * a).logpdf(0.6)
        + stats.norm(a, 0.1).logpdf(0.8)
    )
    model = uqsa.compile(read(tables, tmp_path))
    assert model.parameters == ("k", "gain", "s")
    assert model.log_likelihood(rtol=1e-9) == pytest.approx(expected, rel=1e-6)


def test_an_initial_value_can_be_estimated(tmp_path):
    tables = decay(Parameter="id|value\nk|0.5\nA0|3", Compound="id|value\nA|2*A0\nB|0")
    run = uqsa.compile(read(tables, tmp_path)).simulate([0.5, 4])
    assert_allclose(run.values, 8 * np.exp([-0.5, -1]), rtol=1e-5)


SBML = """<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model id="m">
<listOfCompartments><compartment id="c" size="1"/></listOfCompartments>
<listOfSpecies><species id="A" compartment="c" initialConcentration="2"/></listOfSpecies>
<listOfParameters><parameter id="k" value="0.5"/><parameter id="u" value="1"/></listOfParameters>
<listOfReactions><reaction id="r" reversible="false">
<listOfReactants><speciesReference species="A"/></listOfReactants><kineticLaw>
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><times/><ci>c</ci><ci>u</ci><ci>k</ci><ci>A</ci></apply></math>
</kineticLaw></reaction></listOfReactions></model></sbml>"""


def beside_sbml(tmp_path, **tables):
    (tmp_path / "m.xml").write_text(SBML)
    folder = write_folder({name: rows(text) for name, text in tables.items()}, tmp_path / "tables")
    return uqsa.compile(tmp_path / "m.xml", tables=folder)


def test_tables_beside_sbml_choose_the_parameters(tmp_path):
    model = beside_sbml(
        tmp_path,
        Parameter="id|value|scale|stdv\nk||log10|0.3\nA|4||1\ngain|10||1",
        Output="id|formula\ny|gain*A",
        Experiments="id|t0|u\ne|0|2",
        e="time|y\n1|14;1",
    )
    assert model.parameters == ("k", "A", "gain")
    assert_allclose(model.nominal, [math.log10(0.5), 4, 10])
    assert_allclose(model.simulate([0, 3, 2]).values, [6 * math.exp(-2)], rtol=1e-5)


def test_data_alone_beside_sbml(tmp_path):
    model = beside_sbml(tmp_path, Experiments="id|t0|u\ne|0|2", e="time|A\n1|1;0.1")
    assert model.parameters == ("k",)
    assert_allclose(model.simulate().values, [2 * math.exp(-1)], rtol=1e-5)


@pytest.mark.parametrize("table", ["Parameter", "Input"])
def test_a_misspelt_sbml_parameter_is_refused(table, tmp_path):
    with pytest.raises(UqsaError, match=r"cell A2: the SBML model has no 'K'.*did you mean 'k'"):
        beside_sbml(tmp_path, **{table: "id|value\nK|1"})


def workflow(**changes):
    tables = {
        # The compound named S1 has the id S0, and the id S1 is L's.
        "Compound": "!ID|!Name|!InitialValue|!IsConstant\nS0|S1|0|false\nS1|L|0|true",
        "Parameter": "!ID|!Name|!Value:log2|!Value:linspace\nK0|k|7|2",
        "Reaction": "!ID|!Name|!KineticLaw|!ReactionFormula\nR0|flux|L - k*S1|null <=> S1",
        "Output": "!ID|!Name|!ErrorName|!Formula\nY0|level|SD_Y0|S1\nY1|ligand|SD_Y1|L",
        "Experiments": "!ID|>Output|!Event|>S0|>S1|!T0|!Sim_Time\nE0|Y0|EE0|9|4|-120|3",
        "E0": "!ID|!Time|>Y0|SD_Y0|>Y1|SD_Y1\nT0|0|1|0.5|0|1\nT1|1|1|0.5|0|1\nT2|2|1|0.5|0|1",
        "E0I": "!ID|!Input_Time_S1|>S1\na|0|4\nb|1|0",
    }
    return sbtab(**tables | changes)


def test_workflow_equilibrates_and_steps(tmp_path):
    description = read(workflow(), tmp_path)
    model = uqsa.compile(description)
    assert (model.species, model.parameters) == (("S1", "L"), ("k",))
    assert_allclose(model.simulate().values, [2, 2, 2 * math.exp(-2)], rtol=1e-5)
    assert "the event 'EE0' names no table and is passed over" in description.remarks
    assert any("'>Y1' is not read, as >Output" in remark for remark in description.remarks)


def test_workflow_interpolates_a_trace_in_place_of_an_assignment(tmp_path):
    trace = "".join(f"\n{i}|{0.5 + i / 100}|{4 + i / 100}" for i in range(101))
    tables = workflow(
        Compound="!ID|!Name|!InitialValue|!Assignment\nS0|S1|0|false\nS1|L|0|rule",
        Expression="!ID|!Name|!Formula\nX0|rule|6",
        Experiments="!ID|>Output|>S1\nE0|Y0,Y1|4\nE1|Y1|4",
        E0I="!ID|!Input_Time_S1|>S1" + trace,
        E0="!ID|!Time|>Y0|>Y1\na|0.25|1|1\nb|1.005|1|1\nc|9|1|1",
        E1="!ID|!Time|>Y1\na|1|1",
    )
    ramp = 2 + 0.505 / 2 - (1 - math.exp(-1.01)) / 4
    assert_allclose(values(tables, tmp_path), [2, 4, ramp, 4.505, 2.5, 5, 6], rtol=1e-6)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Max_Y0", [1, 1, math.exp(-2)]),
        ("Time_T2_Y0", [math.exp(2), math.exp(2), 1]),
        ("Norm_Y0", [1, 1, 0]),
    ],
)
def test_workflow_normalises(rule, expected, tmp_path):
    tables = workflow(Experiments=f"!ID|>Output|>S1|!Normalize\nE0|Y0|4|{rule}")
    model = uqsa.compile(read(tables, tmp_path))
    score = stats.norm(expected, 0.5).logpdf(1).sum()
    assert_allclose(model.simulate(rtol=1e-9).values, expected, rtol=1e-6, atol=1e-9)
    assert_allclose(
        model.simulate(times=[2], rtol=1e-9).values[0], expected[2], rtol=1e-6, atol=1e-9
    )
    assert model.log_likelihood(rtol=1e-9) == pytest.approx(score, rel=1e-6)
    assert_allclose(model.log_likelihood([[2], [math.nan]], rtol=1e-9), [score, -inf], rtol=1e-6)


@pytest.mark.parametrize("rule", ["Max_Y0", "Time_T1_Y0", "Norm_Y0"])
def test_normalised_derivatives_agree_with_finite_differences(rule, tmp_path):
    tables = workflow(
        Experiments=f"!ID|>Output|>S1|!Normalize\nE0|Y0|4|{rule}",
        E0="!ID|!Time|>Y0|SD_Y0\nT0|0|1|0.5\nT1|1.3|1|0.5\nT2|1.6|0.2|0.5\nT3|3|0.4|0.5",
    )
    model = uqsa.compile(read(tables, tmp_path))
    theta, step = np.array([[2.0], [0.7]]), 1e-4
    above, below = (model.log_likelihood(theta + h, rtol=1e-11) for h in (step, -step))
    found = model.derivatives(theta, rtol=1e-10)
    assert_allclose(found.gradient[:, 0], (above - below) / (2 * step), rtol=1e-4)
    assert_allclose(found.log_likelihood, (above + below) / 2, rtol=1e-6)
    assert_allclose(model.derivatives(theta[0], rtol=1e-10).gradient, found.gradient[0], rtol=1e-6)
    assert_allclose(by_itself(model.gradient, theta, rtol=1e-10)[1], found.gradient, rtol=1e-6)
    run = model.simulate(theta[0], times=[1, 2], sensitivities=True)
    pulled = by_itself(model.pull_back, theta[0], [1, 2, 3, 4], times=[1, 2])
    assert_allclose(pulled, [1, 2, 3, 4] @ run.sensitivities, rtol=1e-4)


def test_normalising_by_zero_is_a_failure(tmp_path):
    tables = workflow(
        Experiments="!ID|>Output|!Normalize\nE0|Y0|Max_Y0", E0I="!ID|!Input_Time_S1|>S1\na|0|0"
    )
    model = uqsa.compile(read(tables, tmp_path))
    score, status = model.evaluate([[2.0]])
    assert score[0] == -inf and status[0]
    with pytest.raises(uqsa.SimulationError, match="divide by zero"):
        model.simulate()


def test_workflow_converts_milliseconds_and_reads_repeated_titles(tmp_path):
    tables = workflow(
        Defaults="!ID|!Unit\ntime|second\nvolume|liter\nsubstance|nanomol",
        Compound="!ID|!Name|!InitialValue|!IsConstant|!Unit\n"
        "S0|S1|0|false|nanomole/liter\nS1|L|0|true|micromole/liter",
        Parameter="!ID|!Name|!DefaultValue|!Value:linspace|!Unit\n"
        "K0|k|-3|0.001|1/millisecond\nK1|j|0|1|1/second",
        Reaction="!ID|!Name|!KineticLaw|!ReactionFormula\nR0|v|j*L|<=> S1\nR1|v|k*S1|S1 <=>",
    )
    assert_allclose(values(tables, tmp_path), [4000, 4000, 4000 / math.e], rtol=1e-5)


def test_a_row_without_an_id_goes_by_its_name(tmp_path):
    tables = workflow(
        Expression="!Name|!ID|!Formula\nloss||k*S1\nloss|%old|0",
        Reaction="!ID|!Name|!KineticLaw|!ReactionFormula\nR0|flux|L - loss|null <=> S1",
    )
    assert [(d.name, str(d.formula)) for d in read(tables, tmp_path).definitions] == [
        ("loss", "S1*k")
    ]


def test_a_converters_total_may_be_repeated_but_not_changed(tmp_path):
    inputs = "id|value|conservation law\nu|1|FALSE\nAB|2|TRUE"
    model = read(decay(Input=inputs, Experiments="id|t0|AB|u\ne|0|2|3"), tmp_path)
    assert model.experiments[0].values == {"u": 3}
    with pytest.raises(UqsaError, match="B1: the column 'AB' changes a conserved total"):
        read(decay(Input=inputs, Experiments="id|AB\ne|5"), tmp_path)


def test_an_id_that_is_also_a_name_can_be_ambiguous(tmp_path):
    tables = sbtab(
        Compound="!ID|!Name|!InitialValue\nA|B|1\nB|A|2",
        Reaction="!ID|!KineticLaw|!ReactionFormula\nr|A|A <=> B",
    )
    with pytest.raises(
        UqsaError, match=r"'A' is ambiguous: it is the !ID in .*A3 and the !Name in .*B4"
    ):
        read(tables, tmp_path)


def test_official_layout_with_compartments_and_local_parameters(tmp_path):
    tables = sbtab(
        Compartment="!ID|!Size\nout|4\ncell|0.5",
        Compound="!ID|!Location|!InitialConcentration|!IsConstant\nA|out|2|False\nB|cell|0|False",
        Reaction="!ID|!ReactionFormula|!KineticLaw\nv|A <=> 2.0 B|out*k*A\nw|A <=> |out*k*A",
        Quantity="!ID|!SBML:parameter:id|!Value\nk_v|k|0.25\nk_w|k|0.75",
    )
    tables["Quantity"][0][0] += " TableType='Quantity'"
    run = uqsa.compile(read(tables, tmp_path)).simulate(times=[1])
    assert_allclose(run.values, [2 / math.e, 2 * (1 - 1 / math.e) * 0.25 * 2 * 8], rtol=1e-5)


@pytest.mark.parametrize(("u", "is_set"), [("3", True), ("", False), ("2*u", False)])
def test_a_computed_input_has_a_number_where_a_run_sets_it(u, is_set, tmp_path):
    tables = decay(Input="id|value\nu|2*k", Experiments=f"id|t0|u|A\ne|0|{u}|1 + u")
    if is_set:
        assert read(tables, tmp_path).experiments[0].values == {"u": 3, "A": "1 + u"}
    else:
        with pytest.raises(uqsa.UqsaError, match=r"Experiments.tsv.*not 'u' in .*model computes"):
            read(tables, tmp_path)
