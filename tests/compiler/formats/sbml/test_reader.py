import math as maths
import re
import subprocess
import sys

import libsbml
import numpy as np
import pytest
import sympy

import uqsa
from sbml_files import math, sbml
from uqsa_compiler.build import Builder
from uqsa_compiler.formats.reading import read
from uqsa_compiler.frontend.storage import from_json, to_json

A, cell, k = sympy.symbols("A cell k")
K = '<parameter id="k" value="0.5" constant="true"/>'
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(text, name="m.xml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return name

    return save


def rules(*lines):
    return f"<listOfRules>{''.join(lines)}</listOfRules>"


def variable(name, value=""):
    return f'<parameter id="{name}" {value and f"value={value!r}"} constant="false"/>'


def composed(source):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" {COMP} level="3" version="2">
<model id="whole"><comp:listOfSubmodels><comp:submodel comp:id="part" comp:modelRef="outside"/>
</comp:listOfSubmodels></model><comp:listOfExternalModelDefinitions>
<comp:externalModelDefinition comp:id="outside" comp:source="{source}" comp:modelRef="decay"/>
</comp:listOfExternalModelDefinitions></sbml>"""


@pytest.mark.parametrize("level", [(3, 2), (3, 1), (2, 4), (2, 1), (1, 2)])
def test_every_level_gives_the_closed_form(saved, level):
    document = libsbml.readSBMLFromString(
        sbml().replace('id="cell"', 'id="cell" spatialDimensions="3"')
    )
    assert document.setLevelAndVersion(*level, False)
    model = uqsa.compile(saved(libsbml.writeSBMLToString(document)))
    assert (model.parameters, model.outputs) == (("k",), ("A", "B"))
    left = 3 * maths.exp(-1)
    assert model.simulate(times=[2]).values == pytest.approx([left, 3.5 - left], rel=1e-5)


def test_tables_beside_the_file_add_outputs_data_and_priors(saved, tmp_path):
    (tmp_path / "data").mkdir()
    saved("id\tscale\tstdv\tvalue\nk\tlog10\t1\t0\n", "data/Parameter.tsv")
    saved("id\tformula\ny\t2*A\n", "data/Output.tsv")
    saved("id\tt0\tA\nhigh\t0\t5\n", "data/Experiments.tsv")
    saved("id\ttime\ty\n1\t1\t3;0.5\n", "data/high.tsv")
    model = uqsa.compile(saved(sbml()), tables="data")
    assert (model.scales, model.outputs) == (("log10",), ("y",))
    assert model.simulate().values == pytest.approx([10 / maths.e], rel=1e-5)


def test_a_local_parameter_shadows_and_gets_a_name_of_its_own(saved):
    local = '<listOfLocalParameters><localParameter id="k" value="7"/></listOfLocalParameters>'
    text = sbml(parameters=K + K.replace('"k"', '"r_k"'))
    model = read(saved(text.replace("</kineticLaw>", f"{local}</kineticLaw>")))
    assert [(p.name, p.value) for p in model.parameters] == [("k", 0.5), ("r_k", 0.5), ("r_k_", 7)]
    assert model.reactions[0].law == cell * A * sympy.Symbol("r_k_")


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("log(2, 8)", 3),
        ("log10(100)", 2),
        ("-3^2", -9),
        ("1/2*3", 1.5),
        ("1/0", maths.inf),
        ("ln(0)", -maths.inf),
        ("sqrt(-1)", maths.nan),
        ("9^(9^(9^9))", maths.inf),
        ("1.1e-7", 1.1e-7),
        ("arccot(-0.1)", maths.atan(-10)),
        ("rem(-7, 2) + quotient(-7, 2)", -4),
        ("3 > 2 > 2", 0),
        ("xor(true, true, true)", 1),
        ("piecewise(1, false)", maths.nan),
    ],
)
def test_numbers_behave_as_doubles(saved, formula, value):
    assignment = f'<initialAssignment symbol="k">{math(formula)}</initialAssignment>'
    text = sbml(more=f"<listOfInitialAssignments>{assignment}</listOfInitialAssignments>")
    np.testing.assert_allclose(read(saved(text)).quantities[-1].value, value, rtol=1e-15)


def test_an_exponent_is_not_split_into_factors_that_overflow(saved):
    law = read(saved(sbml("exp(-2.5 * (A - 400.3))"))).reactions[0].law
    assert sympy.lambdify(A, law, "math")(400.3) == pytest.approx(1)


def test_function_arguments_do_not_meet_the_models_names(saved):
    function = f'<functionDefinition id="f">{math("lambda(A, k, A - 2*k)")}</functionDefinition>'
    more = f"<listOfFunctionDefinitions>{function}</listOfFunctionDefinitions>"
    assert read(saved(sbml("f(k, A)", more=more))).reactions[0].law == k - 2 * A


def test_a_long_sum_is_not_taken_for_deep_nesting(saved):
    assert read(saved(sbml(" + ".join(["A"] * 3000)))).reactions[0].law == 3000 * A
    assert read(saved(sbml("k" + " - A + k" * 200))).reactions[0].law == 201 * k - 200 * A


def test_a_quotient_is_exact_where_it_is_whole(saved):
    model = uqsa.compile(saved(sbml("floor(time / 49)")))
    assert model.simulate(times=[48, 49], variables=["r"]).values.tolist() == [0, 1]


def test_algebraic_rules_are_matched_where_a_greedy_choice_fails(saved):
    algebraic = [f"<algebraicRule>{math(f)}</algebraicRule>" for f in ("x + y - A", "x - k")]
    model = read(saved(sbml(parameters=K + variable("x") + variable("y"), more=rules(*algebraic))))
    assert [rule.name for rule in model.algebraic_rules] == ["y", "x"]


def test_units_give_the_molarity_and_the_mark(saved):
    unit = '<listOfUnits><unit kind="mole" scale="-9" exponent="1" multiplier="1"/></listOfUnits>'
    more = f'<listOfUnitDefinitions><unitDefinition id="n">{unit}</unitDefinition>'
    text = sbml(more=more + "</listOfUnitDefinitions>")
    text = text.replace('id="decay"', 'id="decay" volumeUnits="litre" substanceUnits="n"')
    model = read(saved(text))
    assert (model.molarity, model.litres, model.reactions[0].propensity) == (1e-9, 2, False)
    assert model.species[0].unit == "nanomole/litre"
    counted = read(saved(text.replace('substanceUnits="n"', 'substanceUnits="item"')))
    assert (counted.molarity, counted.reactions[0].propensity) == (None, True)


def in_whole_amounts(model="", species="", more="", level=3):
    text = sbml(more=more).replace('id="decay"', f'id="decay" {model}')
    text = text.replace('initialConcentration="3"', 'initialAmount="3"')
    text = text.replace("<species ", f"<species {species} ")
    if level == 2:
        text = text.replace("level3/version2/core", "level2/version4")
        text = text.replace('level="3" version="2"', 'level="2" version="4"')
        text = text.replace('stoichiometry="1" constant="true"', "")
    return text


def definition(name):
    unit = '<unit kind="mole" scale="0" exponent="1" multiplier="1"/>'
    return (
        f'<listOfUnitDefinitions><unitDefinition id="{name}"><listOfUnits>{unit}</listOfUnits>'
        "</unitDefinition></listOfUnitDefinitions>"
    )


@pytest.mark.parametrize(
    ("text", "counted"),
    [
        (in_whole_amounts(), True),
        (in_whole_amounts(level=2), True),
        (in_whole_amounts('substanceUnits="mole"'), False),
        (in_whole_amounts('extentUnits="mole"'), False),
        (in_whole_amounts('substanceUnits="n"', more=definition("n")), False),
        (in_whole_amounts(species='substanceUnits="mole"'), False),
        (in_whole_amounts(species='substanceUnits="mole"', level=2), False),
        (in_whole_amounts(more=definition("substance"), level=2), False),
    ],
    ids=range(8),
)
def test_declared_moles_are_never_molecules(saved, text, counted):
    for flag in ("false", "true"):
        path = saved(text.replace('SubstanceUnits="false"', f'SubstanceUnits="{flag}"'))
        assert read(path).reactions[0].propensity == counted


def test_declared_moles_change_the_kernels_but_not_what_results_know_a_model_by(saved):
    counts, moles = (read(saved(in_whole_amounts(x))) for x in ("", 'substanceUnits="mole"'))
    assert Builder(moles).equations != Builder(counts).equations
    for model in (moles, from_json(to_json(moles))):
        assert Builder(model).problem().equations == Builder(counts).problem().equations


def test_moles_stay_moles_in_written_sbml(saved, tmp_path):
    text = in_whole_amounts('substanceUnits="mole"').replace('Units="false"', 'Units="true"')
    uqsa.convert(saved(text), tmp_path / "again.xml")
    assert not read(tmp_path / "again.xml").reactions[0].propensity


def test_moles_that_start_at_0_fire_by_the_molecule(saved):
    text = in_whole_amounts('substanceUnits="mole" volumeUnits="litre"')
    text = re.sub(r'initialAmount="\d"', 'initialAmount="0"', text)
    text = re.sub("<listOfReactants>.*</listOfReactants>", "", text)
    text = re.sub("<kineticLaw>.*</kineticLaw>", f"<kineticLaw>{math('1e-22')}</kineticLaw>", text)
    run = uqsa.compile(saved(text)).simulate(times=[0, 1], method="ssa", repeats=1000, seed=1)
    molecules = run.values.reshape(1000, -1).max(axis=1) * 2 * 6.02214076e23  # in 2 litres
    assert molecules.mean() == pytest.approx(60.2, abs=1)
    assert molecules.var() == pytest.approx(60.2, rel=0.15)


def test_a_constraint_is_not_passed_over_in_silence(saved):
    more = f"<listOfConstraints><constraint>{math('A > 0')}</constraint></listOfConstraints>"
    assert read(saved(sbml(more=more))).remarks == (
        "m.xml, line 16, <constraint> is not checked during simulations",
    )


def test_submodels_come_from_files_beside_the_model(saved, tmp_path):
    (tmp_path / "é f").mkdir()
    saved(sbml(), "é f/part.xml")
    model = read(saved(composed("part.xml"), "é f/m.xml"))
    assert [species.name for species in model.species] == ["part__A", "part__B"]


ENTITY = '<!DOCTYPE sbml [<!ENTITY x SYSTEM "part.xml">]>\n<sbml'
FBC = 'xmlns:fbc="http://www.sbml.org/sbml/level3/version1/fbc/version2" fbc:required="false"'
RECURSIVE = f'<functionDefinition id="f">{math("lambda(x, f(x))")}</functionDefinition>'
FAULTS = {
    "line 12: the file ends inside <listOfReactants> (opened on line 12); it is truncated": (
        sbml().partition('species="A"')[0]
    ),
    "line 1: <!DOCTYPE html> starts a web page, not SBML": "<!DOCTYPE html>\n<html><br></html>",
    "line 1: <html> starts a web page, not SBML": "<html><body>Not found</body></html>",
    "line 1: the file starts with <sedML>, not <sbml>": "<sedML/>",
    "line 1: not well-formed XML: no element found": "",
    "line 2: <!DOCTYPE> is not allowed in SBML": sbml().replace("<sbml", ENTITY),
    "line 2: <sbml> uses the package 'fbc'": sbml().replace('level="3"', f'{FBC} level="3"'),
    "line 5: <externalModelDefinition> points to 'urn:x:y'; remote": composed("urn:x:y"),
    "line 5: <externalModelDefinition> points to 'gone.xml', which is no": composed("gone.xml"),
    "line 11, <reaction> 'r': the rate law (<kineticLaw> with <math>) is missing": (
        sbml().replace(f"<kineticLaw>{math('cell * k * A')}</kineticLaw>", "")
    ),
    "line 9, <parameter> 'k': no value is given": sbml().replace('value="0.5"', ""),
    "line 4, <compartment> 'cell': no size is given": sbml().replace('size="2"', ""),
    "line 7, <species> 'B': no initial amount": sbml().replace('initialAmount="1"', ""),
    "line 9: the attribute 'value' of <parameter> must be a double": sbml().replace("0.5", "0,5"),
    "line 14: <cn> holds '2,5', which is not a number": sbml("2.5").replace("2.5", "2,5"),
    "line 4: Attribute 'sise' is not part of the definition": sbml().replace("size=", "sise="),
    "line 12, <speciesReference>: no stoichiometry is given for 'A'": (
        sbml().replace('stoichiometry="1"', "")
    ),
    "line 12, <speciesReference>: there is no species 'a'; did you mean 'A'?": (
        sbml().replace('species="A"', 'species="a"')
    ),
    "line 14, <kineticLaw> 'r': unknown name 'K'; did you mean 'k'?": sbml("K * A"),
    "line 14, <kineticLaw> 'r': delay() is not supported": sbml("delay(A, 1)"),
    "line 14, <kineticLaw> 'r': the formula is nested more than 100 deep, or a function calls": (
        sbml("f(A)", more=f"<listOfFunctionDefinitions>{RECURSIVE}</listOfFunctionDefinitions>")
    ),
    "line 9, <parameter> 'A': this id is already in use on line 6": (
        sbml(parameters=K + variable("A", "1"))
    ),
    "line 16, <rateRule> 'A': both this rule and reactions change 'A'": (
        sbml(more=rules(f'<rateRule variable="A">{math("1")}</rateRule>'))
    ),
    "line 16, <algebraicRule>: no variable is left for this rule": (
        sbml(more=rules(f"<algebraicRule>{math('A - k')}</algebraicRule>"))
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_element_and_line(saved, message):
    with pytest.raises(uqsa.UqsaError) as caught:
        read(saved(FAULTS[message]))
    assert str(caught.value).startswith(f"m.xml, {message}")


def test_an_included_file_is_screened_too(saved):
    saved(sbml().replace("<sbml", ENTITY), "part.xml")
    with pytest.raises(uqsa.UqsaError, match=r"part\.xml, line 2: <!DOCTYPE> is not allowed"):
        read(saved(composed("part.xml")))


@pytest.mark.parametrize(
    ("declaration", "encoding"),
    [
        ("", "utf-8"),
        ('<?xml version="1.0"?>', "utf-8-sig"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>', "latin-1"),
        ('<?xml version="1.0" encoding="UTF-16"?>', "utf-16"),
    ],
)
def test_files_as_editors_save_them(saved, tmp_path, declaration, encoding):
    body = sbml().partition("\n")[2].replace('id="decay"', 'id="decay" name="µ"')
    (tmp_path / "other.xml").write_text(f"{declaration}\n{body}", encoding, newline="\r\n")
    assert read("other.xml") == read(saved(sbml()))


def test_missing_and_unknown_files(saved):
    with pytest.raises(uqsa.UqsaError, match=r"no such file or folder; did you mean 'model\.xml'"):
        read(saved(sbml(), "model.xml").replace("model", "modle"))
    with pytest.raises(uqsa.UqsaError, match=r"model\.cps: unknown kind of file"):
        read(saved("", "model.cps"))


def test_plain_sbml_loads_no_slow_library(saved):
    script = (
        f"import sys; from uqsa_compiler.formats.reading import read; read({saved(sbml())!r});"
        "print(*{'petab', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
