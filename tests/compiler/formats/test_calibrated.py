"""A compiled model, written as it is now."""

import re

import libsbml
import numpy as np
import pandas as pd
import pytest
import roadrunner
from numpy.testing import assert_allclose
from scipy import stats

import uqsa
from conversions import assert_consistent, assert_valid_petab
from outside_sets import cases
from table_documents import decay, frames_of, rows
from uqsa import Event, Experiment
from uqsa.cli import compile_main
from uqsa_compiler.formats.reading import read

GLUCOSE = "http://identifiers.org/chebi/CHEBI:17234"
NETWORK = f"""
model uptake()
  compartment cell = 2
  species A in cell, B in cell
  forth: A => B; cell*u*k*A
  back: B => A; cell*j*B
  A = 1; B = 0; k = 1; j = 1; u = 1
  unit per_minute = 1/(60 second)
  k has per_minute
  A is "glucose"; forth is "uptake"
  A identity "{GLUCOSE}"
  A notes "Fed at the start."
end
"""
TIMES = np.array([0.0, 0.5, 1, 2, 4])
TRUTH = {"k": 0.8, "j": 0.3, "A": 3.0, "k_mutant": 0.1, "B_loaded": 2.0}


@pytest.fixture(scope="module")
def fitted():
    """On three scales, with an initial value, and parameters that only one experiment uses."""
    parameters = "id|value|scale\nk|0|log10\nj|0|ln\nA|0|log2\nk_mutant|0|log10\nB_loaded|1|linear"
    settings = {"wild": {}, "mutant": {"k": "k_mutant", "B": "B_loaded"}}
    tables = {
        "Parameter": rows(parameters),
        "Output": rows("id|formula|name\ny|B/(A + B)|share taken up\nfree|A|"),
        "Experiments": rows("id|t0|k|B\nwild|0||\nmutant|0|k_mutant|B_loaded"),
    }
    noise = np.random.default_rng(1).normal(0, 0.01, (2, 2, len(TIMES)))
    for (name, own), errors in zip(settings.items(), noise, strict=True):
        k, j, a, b = TRUTH[own.get("k", "k")], TRUTH["j"], TRUTH["A"], TRUTH.get(own.get("B"), 0)
        free = (end := (a + b) * j / (k + j)) + (a - end) * np.exp(-(k + j) * TIMES)
        values = np.array([1 - free / (a + b), free]) + errors
        tables[name] = [["time", "y", "free"], *zip(TIMES, *values, strict=True)]
    model = uqsa.from_antimony(NETWORK, tables=frames_of(tables))
    return model.with_nominal(uqsa.fit(model, seed=1, threads=1).theta)


def in_roadrunner(path, times=TIMES, **values):
    runner = roadrunner.RoadRunner(str(path))
    runner.integrator.relative_tolerance = 1e-10
    for name, source in values.items():
        runner[name] = runner[source]
    return np.array(runner.simulate(times=list(times), selections=["y", "free"]))


def curves(model, times=TIMES):
    return model.simulate(times=times, rtol=1e-10).values.reshape(-1, len(times), 2)


def test_calibrated_sbml_gives_the_fitted_curves_in_roadrunner(fitted, tmp_path):
    uqsa.convert(fitted, path := tmp_path / "fitted.xml")
    assert_consistent(libsbml.readSBMLFromFile(str(path)))
    values = read(path).values
    assert {name: values[name] for name in TRUTH} == pytest.approx(TRUTH, rel=0.1)
    wild, mutant = curves(fitted)
    assert_allclose(in_roadrunner(path), wild, atol=1e-7)
    assert_allclose(in_roadrunner(path, k="k_mutant", **{"[B]": "B_loaded"}), mutant, atol=1e-7)
    uqsa.convert(fitted.select("mutant"), path := tmp_path / "mutant.xml")
    assert_allclose(in_roadrunner(path), mutant, atol=1e-7)


@pytest.mark.parametrize(
    "protocol",
    [
        {"values": {"k": "k/(1 + u)", "u": 3, "B": "2*B + A", "A": "A/2"}},
        {"preequilibration": {"u": 0.2, "j": "k_mutant"}, "values": {"u": "2*B_loaded"}},
        {
            "values": {"cell": 5},
            "events": [
                Event(0, add={"B": 1}),
                Event(0.7, set={"A": 2, "k": "k_mutant"}, multiply={"A": 3}, add={"A": "B_loaded"}),
                Event(0.7, multiply={"A": 0.1, "u": 2}),
            ],
        },
    ],
    ids=["formulas", "pre-equilibration", "schedule"],
)
def test_one_experiment_is_written_into_the_sbml(fitted, tmp_path, protocol):
    model = fitted.with_experiments(Experiment("e", t0=0, **protocol))
    uqsa.convert(model, path := tmp_path / "e.xml")
    assert_consistent(libsbml.readSBMLFromFile(str(path)))
    assert_allclose(in_roadrunner(path), curves(model)[0], atol=1e-6)


@pytest.mark.parametrize(("name", "to"), [("m.xlsx", None), ("m", "sbtab"), ("m", "petab")])
def test_a_changed_model_keeps_its_likelihood_and_its_priors(fitted, tmp_path, name, to):
    prior = uqsa.Prior({"k": stats.norm(-1, 0.3), "u": stats.lognorm(0.2, scale=2)})
    model = fitted.with_parameters(["k", "u", "k_mutant"]).with_prior(prior)
    model = model.with_nominal({"u": 1.5}).select("wild" if to == "sbtab" else fitted.experiments)
    uqsa.convert(model, tmp_path / name, to)
    again = uqsa.compile(tmp_path / name)
    assert again.log_likelihood() == pytest.approx(model.log_likelihood(), rel=1e-5)
    assert_allclose(again.nominal, model.nominal, rtol=1e-12)
    theta = model.nominal + 0.1
    assert again.prior.logpdf(theta) == pytest.approx(model.prior.logpdf(theta), abs=1e-6)
    if to == "petab":
        assert_valid_petab(tmp_path / name)
    assert read(tmp_path / name).origin.output_annotations == {"y": {"name": "share taken up"}}


def test_a_prior_that_no_file_holds_is_named(fitted, tmp_path):
    joint = uqsa.Prior({("k", "j"): stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])})
    assert uqsa.convert(fitted.with_prior(joint), tmp_path / "m")[0].endswith("for: k, j")


def test_a_control_that_was_not_selected_is_written_too(fitted, tmp_path):
    drug = Experiment("drug", [1], {"y": [0.6]}, values={"u": 0.5}, t0=0, relative_to="plain")
    model = fitted.with_experiments([Experiment("plain", t0=0), drug]).select("drug")
    uqsa.convert(model, tmp_path / "m")
    assert {e.name: e.relative_to for e in read(tmp_path / "m").experiments}["drug"] == "plain"


def test_annotations_outlast_a_compiled_folder_and_a_workbook(fitted, tmp_path):
    uqsa.convert(fitted, source := tmp_path / "source.xml")
    assert compile_main([str(source), "-o", str(tmp_path / "built"), "--only", "simulate"]) == 0
    source.unlink()
    loaded = uqsa.load(tmp_path / "built").with_nominal({"k": 7})
    uqsa.convert(loaded, tmp_path / "direct.xml")
    uqsa.convert(loaded, tmp_path / "book.xlsx")
    uqsa.convert(tmp_path / "book.xlsx", tmp_path / "by_book.xml")
    for name in ("direct.xml", "by_book.xml"):
        document = libsbml.readSBMLFromFile(str(tmp_path / name))
        assert_consistent(document)
        model = document.getModel()
        species, rate = model.getSpecies("A"), model.getParameter("k")
        assert (species.getName(), model.getReaction("forth").getName()) == ("glucose", "uptake")
        assert species.getCVTerm(0).getResourceURI(0) == GLUCOSE
        assert "Fed at the start." in species.getNotesString()
        assert model.getParameter("y").getName() == "share taken up"
        assert rate.getValue() == 7
        (unit,) = model.getUnitDefinition(rate.getUnits()).getListOfUnits()
        assert (unit.getMultiplier() * 10 ** unit.getScale(), unit.getExponent()) == (60, -1)


def test_free_text_in_tables_stays_text(tmp_path):
    compounds = "id|value|name|Comment|Identifiers:kegg.compound\nA|2|B|=1+<b>|C00031\nB|0|Bé||"
    frames = frames_of(decay(Compound=compounds, Parameter="id|value\nk|1"))
    uqsa.convert(frames, tmp_path / "m.xlsx", "sbtab")
    book = pd.read_excel(tmp_path / "m.xlsx", "Compound", header=1, engine="openpyxl")
    assert book["!Comment"][0] == "'=1+<b>" and book["!Name"][1] == "Bé"
    uqsa.convert(tmp_path / "m.xlsx", tmp_path / "m.xml")
    document = libsbml.readSBMLFromFile(str(tmp_path / "m.xml"))
    species = document.getModel().getSpecies("A")
    assert "Comment: =1+&lt;b&gt;" in species.getNotesString()
    assert species.getCVTerm(0).getResourceURI(0) == "https://identifiers.org/kegg.compound/C00031"


@pytest.mark.parametrize(("setting", "is_kept"), [("100", True), ("K + A", False)])
@pytest.mark.parametrize("target", ["m.xlsx", "m"])
def test_units_on_mixed_scales_are_kept_if_that_changes_nothing(tmp_path, target, setting, is_kept):
    tables = decay(
        Parameter="id|value|unit\nk|30|1/min\nK|500|nM",
        Input="id|value|unit\nu|1|nM",
        Reaction="id|reactants|products|kinetic law\nr|A|B|k*A*u/(K + A)",
        Defaults="id|unit\ntime|s",
        Experiments=f"id|t0|u\ne|0|{setting}",
    )
    uqsa.convert(frames_of(tables), tmp_path / target)
    before, after = read(frames_of(tables)), read(tmp_path / target)
    assert [q.unit for q in after.quantities] == (["1/min", "nM", "nM"] if is_kept else [""] * 3)
    rate = after.reactions[0].law.subs(after.values)
    assert float(rate) == pytest.approx(0.5 * 2 * 0.001 / 2.5, rel=1e-12)
    assert after.experiments[0].values == before.experiments[0].values


def described(document):
    """What each element with a metaid says about itself."""

    def units(element):
        definition = getattr(element, "getDerivedUnitDefinition", None)
        is_valued = element.getElementName() in ("species", "compartment", "parameter")
        if is_valued and element.isSetUnits():
            return libsbml.UnitDefinition.printUnits(definition(), True)

    def addresses(element):
        return sorted(re.findall(r'resource="(.*?)"', element.getAnnotationString()))

    def words(element):
        return re.sub(r"<[^>]*>", " ", element.getNotesString()).split()

    unwritten = ("functionDefinition", "listOf", "constraint", "speciesType")
    return {
        x.getMetaId(): (x.getName(), x.getSBOTerm(), addresses(x), words(x), units(x))
        for x in document.getListOfAllElements()
        if x.isSetMetaId() and x.getPackageName() == "core"
        if not x.getElementName().startswith(unwritten)
        if x.isSetId() or x.isSetSBOTerm() or x.isSetAnnotation() or x.isSetNotes()
    }


@pytest.mark.parametrize("case", cases("biomodels/*.xml", ["biomodels/BIOMD0000000012.xml"]))
def test_published_models_keep_their_annotations(data, tmp_path, case):
    uqsa.convert(data / case, path := tmp_path / "m.xml")
    before, after = (described(libsbml.readSBMLFromFile(str(x))) for x in (data / case, path))
    assert before and {key: after.get(key) for key in before} == before


def test_a_citation_is_kept_though_its_model_lacks_a_metaid(data, tmp_path):
    uqsa.convert(data / "petab-problems/Boehm_JProteomeRes2014", tmp_path / "m.xml")
    document = libsbml.readSBMLFromFile(str(tmp_path / "m.xml"))
    assert document.getModel().getCVTerm(0).getResourceURI(0).endswith("10.1021/pr5006923")


@pytest.fixture(scope="module")
def reversible():
    return uqsa.from_antimony("A -> B; k*A - j*B; A = 10; B = 0; k = 0.5; j = 0.1")


def written_and_read(model, folder, to):
    notes = uqsa.convert(model, folder / "m", to)
    return read(folder / "m"), notes


@pytest.mark.parametrize("to", ["plain", "sbtab"])
@pytest.mark.parametrize("output", ["A", "B"])
def test_the_doses_of_a_species_that_is_an_output_stay_doses(reversible, tmp_path, to, output):
    doses, data = {"A": [1, 2, 4], "j": [0.1, 0.2, 0.3]}, {output: [0.5, 0.9, 1.7]}
    curve = Experiment("curve", 2, data, {output: 0.1}, doses=doses)
    back, _ = written_and_read(reversible.with_experiments(curve), tmp_path, to)
    assert back.experiments[0].measurements == curve.measurements


def test_a_plan_keeps_its_deviations(reversible, tmp_path):
    plan = Experiment("plan", [4, 5], errors={"B": [0.25, 0.5]}, t0=0)
    back, _ = written_and_read(reversible.with_experiments(plan), tmp_path, "plain")
    assert [row.error for row in back.experiments[0].measurements] == [0.25, 0.5]


def test_petab_gets_the_number_of_a_species_that_an_experiment_names(reversible, tmp_path):
    runs = [
        Experiment(name, [1], {"B": [3]}, {"B": 1}, values=values, t0=0)
        for name, values in (("double", {"A": "2*A"}), ("equal", {"B": "A"}))
    ]
    back, _ = written_and_read(reversible.with_experiments(runs), tmp_path, "petab")
    assert [e.values for e in back.experiments] == [{"A": 20}, {"B": 10}]


@pytest.fixture(scope="module")
def decaying():
    model = uqsa.from_antimony("A -> B; k*u*A; A = 10; B = 0; k = 0.5; u = 1; w = 2")
    return model.with_parameters(["k", "w"])


@pytest.mark.parametrize("to", ["plain", "sbtab", "petab"])
def test_formulas_of_experiments_keep_their_meaning(decaying, tmp_path, to):
    def run(name, **more):
        return Experiment(name, [1, 2], {"A": [3, 2]}, {"A": 1}, t0=0, **more)

    runs = [
        run("factor", events=[Event(1.5, multiply={"A": "k + w"})]),
        run("factor_by_name", values={"u": "k + w"}, events=[Event(1.5, multiply={"A": "u"})]),
        run("dosed", values={"u": "k + w", "k": "2*k"}, doses={"k": [0.1, 0.2]}),
        run("dosed_event", events=[Event(0.5, add={"A": "2*w"})], doses={"w": [1, 3]}),
        run("compounds", values={"A": "2*A", "u": "A/10"}),
        run("dosed_compound", values={"u": "A"}, doses={"A": [1, 3]}),
        run("refill", values={"u": "A"}, events=[Event(0.5, add={"A": "u"})], doses={"A": [1, 3]}),
    ]
    uqsa.convert(decaying.with_experiments(runs), tmp_path / "m", to)
    k, w, t, e = 0.3, 1.5, np.array([1, 2]), np.exp
    dose, few = np.array([1, 3]), np.array([0.1, 0.2])
    exact = [
        10 * e(-k * t) * [1, k + w],
        10 * e(-k * (k + w) * t) * [1, k + w],
        10 * e(-few * (few + w) * t),
        10 * e(-k * t) + 2 * dose * e(-k * (t - 0.5)),
        20 * e(-2 * k * t),
        dose * e(-k * dose * t),
        dose * (e(-k * dose * t) + e(-k * dose * (t - 0.5))),
    ]
    found = uqsa.compile(tmp_path / "m").simulate([k, w], rtol=1e-9).values
    assert_allclose(found, np.ravel(exact), rtol=1e-6)


def test_a_control_follows_the_doses_of_its_experiment(decaying, tmp_path):
    control = Experiment("control", [1], {"A": [6]}, {"A": 1}, values={"u": "2*w"}, t0=0)
    doses, data = {"w": [1, 3]}, {"A": [1, 4]}
    treated = Experiment("treated", 1, data, {"A": 1}, doses=doses, relative_to="control")
    uqsa.convert(decaying.with_experiments([control, treated]), tmp_path / "m")
    found = uqsa.compile(tmp_path / "m").simulate([0.3, 1.5], rtol=1e-9).values
    assert_allclose(found, [10 * np.exp(-0.9), np.exp(0.3), np.exp(1.5)], rtol=1e-6)


def test_tables_refuse_an_event_that_would_name_what_changes(decaying, tmp_path):
    events, before = [Event(0.5, multiply={"u": "w"})], {"w": "2*u"}
    run = Experiment("e", [1], {"A": [6]}, {"A": 1}, events=events, preequilibration=before)
    with pytest.raises(uqsa.UqsaError, match="pre-equilibration takes from 'u', which changes"):
        uqsa.convert(decaying.with_experiments(run), tmp_path / "m")


def test_a_name_that_has_to_stay_cannot_be_set_in_a_circle(decaying, tmp_path):
    run = Experiment("e", [1], {"A": [6]}, {"A": "w"}, values={"u": "k + w", "w": "u"})
    with pytest.raises(uqsa.UqsaError, match="sets 'u' and 'w' from each other"):
        uqsa.convert(decaying.with_experiments(run), tmp_path / "m")


def test_a_deviation_that_its_experiment_computes(decaying, tmp_path):
    run = Experiment("e", [1], {"A": [6]}, {"A": "w"}, values={"w": "k + w"}, t0=0)
    model = decaying.with_experiments(run)
    uqsa.convert(model, tmp_path / "m")
    exact = stats.norm.logpdf(6, 10 * np.exp(-0.3), 1.8)
    assert uqsa.compile(tmp_path / "m").log_likelihood([0.3, 1.5]) == pytest.approx(exact, abs=1e-5)
    with pytest.raises(uqsa.UqsaError, match=r"formula as a deviation, but 'w' .* write tables"):
        uqsa.convert(model, tmp_path / "p", "petab")
    model = decaying.with_experiments(Experiment("e", [1], {"A": [6]}, {"A": "2*w"}, t0=0))
    for to in ("plain", "petab"):
        with pytest.raises(uqsa.UqsaError, match=r"deviation, but '2\*w' .* output's noise$"):
            uqsa.convert(model, tmp_path / to, to)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize(
    "row",
    [
        "0.5|linear||",
        "-0.3|log10||",
        "1|ln||2",
        "0.5|linear|0.01|",
        "0.5|linear||8",
        "0.5|linear|-1|",
        "-0.5|linear||",
        "0|linear||",
    ],
)
def test_a_default_prior_stays_one_and_stays_where_it_was(tmp_path, row):
    tables = decay(Parameter=f"id|value|scale|min|max\nk|{row}")
    model = uqsa.compile(frames_of(tables)).with_nominal([0.7])
    back, notes = written_and_read(model, tmp_path, "plain")
    old, new = model.declared[0].prior, back.parameters[0].prior
    assert new.defaulted and new.scale == old.scale and not notes
    assert_allclose(*([*x.arguments, x.lower, x.upper] for x in (new, old)), atol=1e-12)
    assert back.parameters[0].value == 0.7


def test_a_default_prior_that_the_format_has_to_declare_is_named(reversible, tmp_path):
    model = reversible.with_experiments(Experiment("e", [1], {"B": [3]}, {"B": 1}, t0=0))
    notes = uqsa.convert(model, tmp_path / "declared", "petab")
    assert "default priors written as declared ones, for: k, j" in notes
    table = pd.read_csv(path := tmp_path / "declared" / "parameters.tsv", sep="\t")
    table.drop(columns=["objectivePriorType", "objectivePriorParameters"]).to_csv(
        path, sep="\t", index=False
    )
    for to, is_kept in (("petab1", True), ("petab2", True), ("plain", False)):
        notes = uqsa.convert(tmp_path / "declared", tmp_path / to, to)
        assert all(p.prior.defaulted == is_kept for p in read(tmp_path / to).parameters)
        assert any("default priors" in note for note in notes) != is_kept


def test_a_dose_that_all_rows_share_is_written_into_the_sbml(fitted, tmp_path):
    dosed = Experiment("e", times=TIMES, t0=0, doses={"u": [3.0] * len(TIMES)})
    notes = uqsa.convert(fitted.with_experiments(dosed), path := tmp_path / "e.xml")
    same = fitted.with_experiments(Experiment("e", t0=0, values={"u": 3}))
    assert_allclose(in_roadrunner(path), curves(same)[0], atol=1e-6)
    assert not any("doses" in note for note in notes)


def test_observables_get_the_parameters_that_all_their_rows_share(data, tmp_path):
    (source,) = (data / "petab-problems" / "Fujita_SciSignal2010").glob("*.yaml")
    model = uqsa.compile(source)
    model = model.select(model.experiments[:1])
    uqsa.convert(model, path := tmp_path / "one.xml")
    run = model.simulate(rtol=1e-10).to_frame()
    for output, own in run.groupby("output"):
        runner = roadrunner.RoadRunner(str(path))
        runner.integrator.relative_tolerance = 1e-10
        found = runner.simulate(times=own["time"].tolist(), selections=[output])
        assert_allclose(np.ravel(found), own["value"], rtol=1e-4, atol=1e-8)
