"""Small PEtab problems about the decay of `sbml_files.sbml`."""

from pathlib import Path

import yaml

from sbml_files import sbml
from uqsa_compiler.formats.reading import read

VERSION_1 = {
    "parameter": "parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate\n"
    "k,log10,0.01,100,0.5,1\ngain,lin,0,9,2,0",
    "condition": "conditionId,A\nplain,\nhigh,5",
    "observable": "observableId,observableFormula,noiseFormula\n"
    "y,observableParameter1_y * A,noiseParameter1_y",
    "measurement": "observableId,simulationConditionId,time,measurement,observableParameters,"
    "noiseParameters\ny,high,2,4,gain,0.5\ny,plain,2,1,1,gain",
}
VERSION_2 = {
    "parameter": "parameterId,lowerBound,upperBound,nominalValue,estimate\nk,0,9,0.5,true",
    "condition": "conditionId,targetId,targetValue\nstart,A,4 * k\nswell,cell,4\nswell,B,A + 1",
    "experiment": "experimentId,time,conditionId\ne,1,start\ne,3,swell",
    "observable": "observableId,observableFormula,noiseFormula\na,A,1\nb,B,0.1 * b",
    "measurement": "observableId,experimentId,time,measurement\na,e,3,1\nb,e,3,1\na,,2,1",
}


def save(tables, model=None, **changed):
    """Into the working folder. A comma stands for a tab, and a cedilla for a comma."""
    Path("m.xml").write_text(model or sbml())
    for kind, text in (tables | changed).items():
        text = text.replace(",", "\t").replace("¸", ",")
        Path(f"{kind}.tsv").write_text(text, encoding="utf-8")
    files = {f"{kind}_files": [f"{kind}.tsv"] for kind in tables}
    if "experiment" in tables:
        models = {"m": {"language": "sbml", "location": "m.xml"}}
        config = {"format_version": "2.0.0", "model_files": models, **files}
    else:
        config = {"format_version": 1, "parameter_file": files.pop("parameter_files")[0]}
        config["problems"] = [{"sbml_files": ["m.xml"], **files}]
    Path("p.yaml").write_text(yaml.safe_dump(config))
    return "p.yaml"


def meaning(path):
    """All that was read but the places, as text, in which NaN equals itself."""
    model = read(path)
    return repr([model, [vars(experiment) | {"where": None} for experiment in model.experiments]])
