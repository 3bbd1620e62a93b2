"""Each term and family of a formula, against brms's own Stan program under stanli.

Both sides take their default priors. The programs come from `Rscript`, which must have brms,
jsonlite and splines2.
"""

import csv
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import orjson

from benchmarks.race import Race
from benchmarks.workloads import Workload
from tests.statistical.forms import FORMS
from tests.support.fitting import plain

ROWS = (200, 10_000)
_TRANSLATE = """
suppressMessages({library(brms); library(jsonlite)})
for (base in commandArgs(TRUE)) try(local({
  d <- read.csv(paste0(base, ".csv"), na.strings = "")
  data2 <- list()
  priors <- NULL
  source(paste0(base, ".R"), local = TRUE)
  given <- unclass(suppressMessages(standata(f, d, prior = priors, data2 = data2)))
  single <- function(x) if (is.null(dim(x)) && length(x) == 1) unbox(x) else x
  write_json(lapply(given, single), paste0(base, ".json"), digits = NA, na = "string")
  cat(suppressMessages(stancode(f, d, prior = priors, data2 = data2)), file = paste0(base, ".stan"))
}))
"""


def with_default_priors(model):
    """A curve's intercepts and a shrinkage prior are part of the model, so they stay."""
    kept = {
        key: prior
        for key, prior in model.get("priors", {}).items()
        if "*" in key or (model.get("nl") and key.endswith("_Intercept"))
    }
    return model | {"priors": kept}


def _workloads(names, folder):
    made = {}
    for name, rows in ((name, rows) for name in names for rows in ROWS):
        data = plain(FORMS[name].simulate(np.random.default_rng(rows), rows)[1])
        made[name, rows] = base, _ = folder / f"{name}_{rows}", data
        Path(f"{base}.R").write_text(FORMS[name].brms)
        with Path(f"{base}.csv").open("w", newline="") as file:
            cells = ([None if cell != cell else cell for cell in own] for own in data.values())
            csv.writer(file).writerows([list(data), *zip(*cells, strict=True)])
    bases = [str(base) for base, _ in made.values()]
    (script := folder / "translate.R").write_text(_TRANSLATE)
    subprocess.run(["Rscript", script, *bases], check=True)
    for (name, rows), (base, data) in made.items():
        form, program, peer = FORMS[name], Path(f"{base}.stan"), {}
        if program.exists():
            given = Path(f"{base}.json").read_text()
            given = given.replace('"Inf"', "Infinity").replace('"-Inf"', "-Infinity")
            peer = {"stan": program.read_text(), "stan_data": given}
        fields = orjson.loads(orjson.dumps(form.fields(rows), option=orjson.OPT_SERIALIZE_NUMPY))
        yield (
            f"{name}, {rows:,}",
            Workload(with_default_priors(form.model), data, fields=fields, **peer),
        )


def compare(client, names, repeats):
    race = Race("Terms and families", client, repeats)
    if chosen := [name for name in FORMS if not names or name in names]:
        with tempfile.TemporaryDirectory() as folder:
            for name, workload in _workloads(chosen, Path(folder)):
                for run in race.add(name, workload)[0]:
                    client.delete(run.result)
    return [race]
