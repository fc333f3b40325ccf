"""Small SBML files for tests, with one element to a line so that line numbers are plain."""

import libsbml


def math(formula):
    text = libsbml.writeMathMLToString(libsbml.parseL3Formula(formula))
    return " ".join(text.split("\n", 1)[1].split())


def sbml(law="cell * k * A", parameters='<parameter id="k" value="0.5" constant="true"/>', more=""):
    """A decays to B. The species are on lines 6 and 7, k on 9, the reaction on 11, `more` on 16."""
    flags = 'hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"'
    reference = '<speciesReference species="{}" stoichiometry="1" constant="true"/>'
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
<model id="decay">
<listOfCompartments><compartment id="cell" size="2" constant="true"/></listOfCompartments>
<listOfSpecies>
<species id="A" compartment="cell" initialConcentration="3" {flags}/>
<species id="B" compartment="cell" initialAmount="1" {flags}/>
</listOfSpecies>
<listOfParameters>{parameters}</listOfParameters>
<listOfReactions>
<reaction id="r" reversible="false">
<listOfReactants>{reference.format("A")}</listOfReactants>
<listOfProducts>{reference.format("B")}</listOfProducts>
<kineticLaw>{math(law)}</kineticLaw>
</reaction></listOfReactions>
{more}
</model>
</sbml>
"""
