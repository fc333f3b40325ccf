"""Writing a model in each format, and the outside checks of what was written."""

import libsbml

from uqsa_compiler.formats.writing import write

FORMATS = {
    "plain": ("tables", "plain"),
    "sbtab": ("tables", "sbtab"),
    "workbook": ("model.xlsx", None),
    "sbml": ("model.xml", None),
    "petab": ("problem", "petab"),
}


def converted(model, folder, kind):
    """The path written, and the notes."""
    name, format = FORMATS[kind]
    return folder / name, write(model, folder / name, format)


def assert_consistent(document):
    document.checkConsistency()
    findings = map(document.getError, range(document.getNumErrors()))
    assert not [f.getMessage() for f in findings if f.getSeverity() >= libsbml.LIBSBML_SEV_ERROR]


def assert_valid_petab(folder):
    import petab.v1
    import petab.v2

    path = folder / "problem.yaml"
    if petab.versions.get_major_version(path) == 1:
        assert not petab.v1.lint_problem(petab.v1.Problem.from_yaml(path))
    else:
        findings = petab.v2.Problem.from_yaml(path).validate()
        assert not findings.has_errors(), list(map(str, findings))
