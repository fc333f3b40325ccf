import numpy as np
import pytest
from numpy.testing import assert_allclose

import uqsa
from table_documents import decay, read, rows, write_folder
from uqsa import UqsaError
from uqsa.core.data.formulas import resolved
from uqsa_compiler.formats.reading import read as read_model
from uqsa_compiler.formats.units import parse_unit

LAW = "id|reactants|products|kinetic law\n"
SECONDS = "id|unit\ntime|second"


@pytest.mark.parametrize(
    ("label", "size", "substance", "time"),
    [
        *((label, 1e-3, 1, 0) for label in ("µM", "μM", "uM", "micromole/litre", "micromolarity")),
        *(
            (label, 1e3, -1, -1)
            for label in ("1/uM*s", "1/(micromolarity*second)", "µM⁻¹ s⁻¹", "1/µM/s")
        ),
        ("M", 1e3, 1, 0),
        ("mol/l", 1e3, 1, 0),
        ("s^-1", 1, 0, -1),
        ("s^(-1)", 1, 0, -1),
        ("1/h", 1 / 3600, 0, -1),
        ("per day", 1 / 86400, 0, -1),
        ("mM_inverse_min_inverse", 1 / 60, -1, -1),
        ("mM_per_minute", 1 / 60, 1, -1),
        ("liter^2/(nanomole^2*millisecond)", 1e15, -2, -1),
        *(
            (label, 1, -1, -1)
            for label in ("(mM*s)^-1", "(mM·s)⁻¹", "[mM s]^(-1)", "(1/mM)/s", "1/((mmol/l)*s)")
        ),
        ("(mol/l)^-2 s^{-1}", 1e-6, -2, -1),
        ("mM.s-1", 1, 1, -1),
        *((label, 1, -1, -1) for label in ("1/(mM x s)", "mM^–1 s^–1")),
        ("1", 1, 0, 0),
    ],
)
def test_grammar(label, size, substance, time):
    unit = parse_unit(label)
    powers = {"[substance]": substance, "[length]": -3 * substance, "[time]": time}
    assert unit.dimension == {base: power for base, power in powers.items() if power}
    assert unit.size == pytest.approx(size)


def simulate(tmp_path, units="convert", **changes):
    return uqsa.compile(read(decay(**changes), tmp_path, units=units)).simulate(rtol=1e-9).values


def test_rates_are_converted_and_theta_stays_as_typed(tmp_path):
    tables = decay(Parameter="id|value|unit\nk|30|1/min", Defaults=SECONDS)
    model = uqsa.compile(read(tables, tmp_path))
    assert model.nominal == [30]
    assert_allclose(model.simulate().values, 2 * np.exp([-0.5, -1]), rtol=1e-5)


def test_as_typed(tmp_path):
    found = simulate(tmp_path, "as typed", Parameter="id|value|unit\nk|0.5|1/min", Defaults=SECONDS)
    assert_allclose(found, 2 * np.exp([-0.5, -1]), rtol=1e-7)


def test_a_heading_can_name_the_unit_of_time(tmp_path):
    assert_allclose(simulate(tmp_path, e="time (min)|y\n0.05|1"), [2 * np.exp(-1.5)], rtol=1e-7)


def test_every_number_of_a_compound_is_in_its_own_unit(tmp_path):
    found = simulate(
        tmp_path,
        Compound="id|value|unit\nB|0|µM\nA|2000|nM",
        Input="id|value|unit\nu|500|nM",
        Parameter="id|value|unit\nk|1|1/µM*s",
        Output="id|formula|unit\ny|A|nM\nz|B|µM",
        Transformation="id|A|u\nadd|A + dose|2*u",
        Experiments="id|t0|A|event\ne|0|4000|plan",
        plan="time|transformation|dose|ADD:A\n1|add|300|200",
        e="time|y|z\n2|1|1",
    )
    a = (4000 * np.exp(-0.5) + 500) * np.exp(-1)
    assert_allclose(found, [a, 4.5 - a / 1000], rtol=1e-7)


def test_molarity_and_volume(tmp_path):
    model = read(decay(Compartment="id|size|unit\ncell|2|um^3"), tmp_path)
    assert (model.molarity, model.litres) == (1e-6, 2e-15)


def test_conflicting_labels_are_listed_and_not_applied(tmp_path):
    tables = decay(
        Compound="id|value|unit\nA|2|µM\nB|7|µM",
        Reaction=LAW + "r|A|B|k*A*B\ns|B|A|k*B\nv|B|A|k*B - k",
    )
    model = read(tables, tmp_path)
    assert (model.species[1].value, model.molarity) == (7, None)
    (remark,) = (remark for remark in model.remarks if "unused" not in remark)
    assert "cell D2: the units conflict" in remark and remark.endswith("Reaction.tsv, D4")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Parameter": "id|value|unit\nk|1|1/s\nj|1|1/min"}, "name one in a table Defaults"),
        (
            {"Parameter": "id|value|unit\nk|1|1/s\nj|1|1/(µM*min)", "Defaults": SECONDS},
            "several units of time .* k .*cell C2.* j .*cell C3.* mend the conflict",
        ),
        (
            {
                "Parameter": "id|value|unit\nk|1|1/(µM*s)\nj|1|1/(nM*s)",
                "Compound": "id|value\nA|1\nB|1",
            },
            "cell C3: the unit of 'j' differs",
        ),
        (
            {"Compound": "id|value|unit\nA|1|µM\nB|1|nM", "Reaction": LAW + "r|A|B|k*A*B/(5 + B)"},
            "cell D2: a bare number is added to 'B'",
        ),
        (
            {
                "Parameter": "id|value|unit\nk|100|1/(mM*s)\nj|0.1|1/(µM*s)",
                "Reaction": LAW + "r|A|B|k*A*A\ns|B|A|j*B",
            },
            "cell C2: the unit of 'k' is on another scale .* the law of s is",
        ),
        *(
            (
                {"Parameter": "id|value|unit\nk|1|1/s\nj|1|1/(µM*s)", "Compound": compounds},
                "cell C3: the unit of 'B' is on another scale",
            )
            for compounds in (f"id|value|unit\nA|1|µM\nB|1|{u}" for u in ("nM", "nm", "1e-3 M"))
        ),
        (
            {"Input": "id|value|unit\nu|1|nM", "Reaction": LAW + "r|A|B|u*k*A"},
            "cell C2: the unit of 'u' is on another scale",
        ),
        (
            {"Parameter": "id|value|unit\nk|1|1/mMs", "Reaction": LAW + "r|A|B|k*A*A"},
            "cell C2: the unit of 'k' is on another scale",
        ),
        *(
            (
                {"Constant": "id|value|unit\nK|500|nM", "Reaction": LAW + "r|A|B|k*A*A"} | use,
                "cell C2: the unit of 'K' is on another scale",
            )
            for use in (
                {"Output": "id|formula\ny|A/(K + A)"},
                {"Compound": "id|value|unit\nA|K|µM\nB|0|µM"},
                {"Experiments": "id|t0|A\ne|0|K"},
            )
        ),
    ],
)
def test_unresolved_units_are_refused_unless_as_typed(changes, message, tmp_path):
    tables = decay(**{"Reaction": LAW + "r|A|B|k*A - j*B"} | changes)
    with pytest.raises(UqsaError, match=message):
        read(tables, tmp_path)
    assert read(tables, tmp_path, units="as typed").molarity is None


def test_labels_that_most_laws_conflict_with_spare_the_inputs(tmp_path):
    laws = LAW + "r|A|B|u*k*A\ns|B|A|u*k*B\nv|A|B|u*k*A*B"
    output = "id|formula|unit\ny|A|nM"
    model = read(decay(Input="id|value|unit\nu|7|nM", Reaction=laws, Output=output), tmp_path)
    assert "labelled on another scale: u." in model.remarks[1]
    assert str(model.outputs[0].formula) == "1000*A"
    assert str(model.reactions[0].law) == "A*k*u" and "used as typed" in model.remarks[0]


@pytest.mark.parametrize(
    ("formula", "unit", "expected"),
    [
        ("B", "nM", 3000),
        ("A + 2*B", "mM", 0.008),
        ("400*B", "nmol/l", 1.2e6),
        ("1000*B", "nM", 3000),  # converted by hand
        ("k*A", "nM/min", 60000),
        ("B/(A + B)", "%", 60),
        ("100*B/(A + B)", "%", 60),
        ("108 + 380*B", "µM", 1248),
        ("400*B", "RFU", 1200),
        ("20*B", "mV", 60),
    ],
)
def test_an_output_is_converted_to_its_unit(formula, unit, expected, tmp_path):
    (output,) = read(decay(Output=f"id|formula|unit\ny|{formula}|{unit}"), tmp_path).outputs
    assert float(output.formula.subs({"A": 2, "B": 3, "k": 0.5})) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "unit"),
    [
        ("2000*B", "nM"),
        ("108 + 380*B", "nM"),
        *(("B", unit) for unit in ("ng/ml", "nmol", "NM", "10^-9 M", "nM (total)")),
    ],
)
def test_an_output_whose_unit_is_in_doubt(formula, unit, tmp_path):
    with pytest.raises(UqsaError, match=r"Output.tsv, cell B2: .* put any factor into the formula"):
        read(decay(Output=f"id|formula|unit\ny|{formula}|{unit}"), tmp_path)


def test_a_formula_for_a_factor_has_its_units_converted(tmp_path):
    def scheduled(factor):
        return decay(
            Constant="id|value|unit\nK|500|nM\nL|2|µM",
            Experiments="id|t0|event\ne|0|wash",
            wash=f"time|MUL:A\n1|{factor}",
        )

    (event,) = read(scheduled("K/L"), tmp_path).experiments[0].events
    assert resolved(event.multiply["A"], "", {}, (), {"K": 500, "L": 2}) == pytest.approx(0.25)
    with pytest.raises(UqsaError, match=r"wash.tsv.*factor 0.5\*K of 'A', but do not cancel"):
        read(scheduled("K/2"), tmp_path)


def beside_sbml(tmp_path, definitions="", level=2, attributes="", **changes):
    version = "level2/version4" if level == 2 else "level3/version2/core"
    listed = definitions and f"<listOfUnitDefinitions>{definitions}</listOfUnitDefinitions>"
    flags = 'hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"'
    (tmp_path / "m.xml").write_text(
        f"""<?xml version="1.0" encoding="UTF-8"?>
        <sbml xmlns="http://www.sbml.org/sbml/{version}" level="{level}" version="{8 - 2 * level}">
        <model id="m" {attributes}>{listed}
        <listOfCompartments><compartment id="c" size="1" constant="true"/></listOfCompartments>
        <listOfSpecies><species id="A" compartment="c" initialConcentration="2" {flags}/>
        </listOfSpecies>
        <listOfParameters><parameter id="k" value="0.5" constant="true"/></listOfParameters>
        </model></sbml>"""
    )
    tables = {"Experiments": "id|t0\ne|0", "e": "time (min)|A\n30|1"} | changes
    folder = write_folder({name: rows(text) for name, text in tables.items()}, tmp_path / "tables")
    return read_model(tmp_path / "m.xml", tables=folder)


def defined(name, kind, multiplier):
    unit = f'<unit kind="{kind}" exponent="1" scale="0" multiplier="{multiplier}"/>'
    return f'<unitDefinition id="{name}"><listOfUnits>{unit}</listOfUnits></unitDefinition>'


HOURS, MICROMOLES = defined("time", "second", 3600), defined("substance", "mole", 1e-6)


@pytest.mark.parametrize(
    ("options", "time"),
    [
        ({"definitions": HOURS}, 0.5),
        ({"level": 3, "attributes": 'timeUnits="second"'}, 1800),
        ({"Defaults": "id|unit\ntime|min"}, 30),
    ],
)
def test_minutes_beside_sbml_with_a_unit_of_time(options, time, tmp_path):
    assert beside_sbml(tmp_path, **options).experiments[0].measurements[0].time == time


def test_units_beside_sbml_that_declares_its_own(tmp_path):
    model = beside_sbml(
        tmp_path,
        HOURS + MICROMOLES,
        Experiments="id|t0|A (nM)\ne|0|500",
        Output="id|formula|unit\ny|A|nM",
        e="time|y\n1|1",
    )
    assert (model.experiments[0].values, str(model.outputs[0].formula)) == ({"A": 0.5}, "1000*A")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "A2: this time has a unit, but the model does not declare its own"),
        ({"level": 3}, "A2: this time has a unit"),
        ({"definitions": HOURS, "Defaults": SECONDS}, "counts time in units of 3600 s"),
        ({"definitions": HOURS, "Parameter": "id|value|unit\nk|1|1/s"}, "C2: the unit of 'k'"),
        ({"definitions": HOURS + MICROMOLES, "Compound": "id|value|unit\nA|1|nM"}, "C2: the unit"),
        ({"definitions": HOURS, "Experiments": "id|t0|A (nM)\ne|0|5"}, "C2: .* needs a unit for"),
        ({"definitions": HOURS, "e": "time|A (nM)\n1|1"}, "B1: .* may not mean mole"),
    ],
)
def test_units_beside_sbml_that_are_refused(options, message, tmp_path):
    with pytest.raises(UqsaError, match=message):
        beside_sbml(tmp_path, **options)
