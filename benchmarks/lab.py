"""Group differences that are not there, and the time to read files: python benchmarks/lab.py."""

import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, machine, seconds

import ddm_engine as ddm
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.data_schema.starter.template import template

DRAWS = 200


def false_differences() -> None:
    """The people of the Simon file are parted at random, and the halves' bounds compared."""
    data, random = pd.read_csv(ddm.example_simon()), np.random.default_rng(0)
    model = ddm.Model.from_dict(tomllib.loads(template(open_source(data))))
    people = ddm.fit(data, model.replace(cluster=None), by="subject", check=False)
    found = {"rows as independent": 0, "clustered, as init writes": 0, "a fit for each person": 0}
    for _ in range(DRAWS):
        halves = random.permutation(np.resize(["a", "b"], len(people)))
        rows = data.assign(half=data.subject.map(dict(zip(people, halves, strict=True))))
        pooled = (model.replace(bound="~ half", cluster=x) for x in (None, model.cluster))
        fits = [ddm.fit(rows, each, check=False) for each in pooled]
        fits.append(ddm.GroupFits(people.groups.append_column("half", [halves]), people.results))
        for name, fit in zip(found, fits, strict=True):
            contrasts = fit.conditions("half").tidy().query("parameter == 'bound' and versus != ''")
            found[name] += int(contrasts.p.item() < 0.05)
    print(f"Significant at 5%, of {DRAWS}: {found}")


def reading() -> None:
    rows = ddm.example_campaign(rows=1_000_000).to_pandas()
    writers = {
        "200.csv": lambda path: rows[:200].to_csv(path, index=False),
        "1000000.csv": lambda path: rows.to_csv(path, index=False),
        "1000000.jsonl": lambda path: rows.to_json(path, orient="records", lines=True),
        "100000.xlsx": lambda path: rows[:100_000].to_excel(path, index=False),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, write in writers.items():
            write(path := Path(folder, name))
            source = open_source(path)
            opening = best_time(lambda path=path: open_source(path), repeats=3)
            one_pass = best_time(lambda source=source: list(source.tables()), repeats=3)
            print(f"{name:<14} opens in {seconds(opening)}; a pass takes {seconds(one_pass)}")


if __name__ == "__main__":
    print(machine())
    reading()
    false_differences()
