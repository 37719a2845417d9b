"""Purity intervals, grades and alarms against the truth, with QuaPy beside them."""

import json
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import DATA, peer_python, table
from learners.trials import in_parallel
from lots import coverage, faults
from lots.models import plant, plant_by_variety

SIMULATED, COMPARED, FAULTED = 40, 6, 5
"""Trainings on simulated grains; how many of them also face QuaPy, and faults and varieties."""
REAL = {"cereals": 10, "rice": 2, "DERMASON": 1, "SIRA": 1}
LEFT_OUT = {"simulated": ["rye", "barley", "oats"], "cereals": ["rye", "barley", "oat"]}
WIDTH_AT = (30_000, 100_000, 400_000)
QUAPY = ("quapy", "quapy==0.2.3")


def simulated_trial(seed):
    found, ours, compared = defaultdict(list), plant("simulated", seed), []
    for species, level, rows in coverage.lots(ours):
        card, fresh = coverage.redrawn(ours)
        outcome = coverage.outcome(ours, rows, card)
        found["redrawn"].append((species, level, outcome))
        found["retrained"].append((species, level, coverage.outcome(ours, rows)))
        compared.append((fresh, rows, outcome))
    found["widths"].append([coverage.width(ours, count) for count in WIDTH_AT])
    found["ordinary", "simulated"] += [bool(one.found.alarms) for *_, one in found["retrained"]]
    if seed < COMPARED:
        found["errors"] += errors(ours, compared)
    if seed < FAULTED:
        found["faults", "simulated"] += faults.trials(ours)
        found["varieties", "pooled"] += coverage.one_variety(ours, seed)
        found["varieties", "labelled"] += coverage.one_variety(plant_by_variety(seed), seed)
    return found


def errors(ours, compared):
    """For each lot and method: the error in contamination, and that in purity."""

    def sorted_rows(grains):
        verdicts = ours.sorter.classify(grains)
        return np.column_stack([verdicts.accepted, verdicts.scores, grains])

    arrays = {"count": len(compared), "wanted": compared[0][0].species.index(ours.wanted)}
    for index, (fresh, rows, _) in enumerate(compared):
        arrays[f"reference{index}"], arrays[f"codes{index}"] = (
            sorted_rows(fresh.features),
            fresh.codes,
        )
        arrays[f"lot{index}"] = sorted_rows(ours.grains[rows])
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "lots.npz"), **arrays)
        command = [peer_python(*QUAPY), Path(__file__).parent / "lots" / "quapy_peer.py", path]
        answers = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    for (*_, one), theirs in zip(compared, answers, strict=True):
        own = {"grainsort": (one.found.contamination.estimate, one.found.purity.estimate)}
        truth = one.truth["contamination"], one.truth["purity"]
        yield {name: np.abs(np.subtract(pair, truth)) for name, pair in (own | theirs).items()}


def real_trial(task, seed):
    ours = plant(task, seed)
    whole = coverage.outcome(ours, ours.rng.permutation(len(ours.grains)))
    return {
        ("unseen", task): [whole],
        ("ordinary", task): [bool(whole.found.alarms), *faults.false_alarms(ours, 20)],
        ("faults", task): list(faults.trials(ours)),
    }


def left_out_trial(task, species):
    ours = plant(task, 0, without=species)
    passed = ours.sorter.classify(ours.grains[ours.labels == species]).accepted.mean()
    row = [task, species, f"{passed:.1%}"]
    for dirt in 0.01, 0.1:
        one = coverage.outcome(ours, ours.lot(200_000, dirt, species))
        seeds = one.found.seeds_per_500g
        row += [f"{one.seeds:.1f}", f"{seeds.low:.1f} to {seeds.high:.1f}" if seeds else "alarm"]
    return {"left out": [row]}


def print_coverage(lots, name):
    def row(title, chosen):
        held = (np.mean([one.held[figure] for one in chosen]) for figure in chosen[0].held)
        wrong = sum(one.wrong_grade for one in chosen)
        return [title, len(chosen), *(f"{share:.1%}" for share in held), wrong]

    kinds = defaultdict(list)
    for species, level, one in lots:
        kinds[f"{species}, {level}" if level else "clean"].append(one)
    rows = [row("all", [one for *_, one in lots]), *(row(*kind) for kind in kinds.items())]
    table(
        [
            f"Reference {name}",
            "Lots",
            "Purity held",
            "Contamination held",
            "Wheat lost held",
            "Wrong grades",
        ],
        rows,
    )


def print_varieties(lots, training):
    rows = []
    for variety in dict(lots):
        own = [one for name, one in lots if name == variety]
        stated = [one for one in own if one.found.purity]
        purer = sum(one.found.purity.low > one.truth["purity"] + 1e-9 for one in stated)
        lost = np.mean([one.truth["wanted_lost"] for one in own])
        held = (sum(one.held[name] for one in stated) for name in ("purity", "contamination"))
        rows.append([variety, len(own), f"{lost:.0%}", len(own) - len(stated), *held, purer])
    held = ["Purity held", "Contamination held", "Stated too pure"]
    table([f"Varieties {training} in training", "Lots", "Wheat lost", "Alarmed", *held], rows)


def print_errors(lots):
    means = {name: np.mean([lot[name] for lot in lots], axis=0) for name in lots[0]}
    table(
        [f"Mean error over {len(lots)} lots", "Contamination, points", "Seeds per 500 g"],
        (
            [name, f"{100 * dirt:.2f}", f"{coverage.PER_500G * pure:.2f}"]
            for name, (dirt, pure) in means.items()
        ),
    )


def print_faults(found, tasks):
    rows, trials = [], defaultdict(list)
    for task in tasks:
        for name, delay, blame in found["faults", task]:
            trials[name].append((delay, blame))
    for name, each in trials.items():
        delays, blames = [d for d, _ in each if d], Counter(blame for _, blame in each)
        times = (f"{figure:,.0f}" for figure in np.quantile(delays or [np.nan], [0.5, 1]))
        named = (blames[kind] for kind in ("right", "among", "none", "wrong"))
        rows.append([name, f"{len(delays)} of {len(each)}", *times, *named])
    blame = ["Blamed rightly", "Among others", "None blamed", "Wrongly"]
    table(
        [f"Fault ({', '.join(tasks)})", "Alarmed in time", "Median delay", "Longest", *blame], rows
    )


def print_unseen(found, tasks):
    rows = []
    for task in tasks:
        lots = found["unseen", task]
        stated = [one.found.purity for one in lots if one.found.purity]
        truth = np.mean([one.truth["purity"] for one in lots])
        estimate, low, high = np.mean([(each.estimate, each.low, each.high) for each in stated], 0)
        held = f"{sum(one.held['purity'] for one in lots)} of {len(lots)}"
        rows.append([task, f"{truth:.1%}", f"{estimate:.1%} ({low:.1%} to {high:.1%})", held])
    table(["Unseen quarter as a lot", "True purity, mean", "Estimate, mean", "Held"], rows)


def main():
    peer_python(*QUAPY)
    real = REAL if DATA.is_dir() else {}
    jobs = [(simulated_trial, seed) for seed in range(SIMULATED)]
    jobs += [(real_trial, task, seed) for task, count in real.items() for seed in range(count)]
    jobs += [
        (left_out_trial, task, one)
        for task in LEFT_OUT.keys() & {"simulated", *real}
        for one in LEFT_OUT[task]
    ]
    found = defaultdict(list)
    for result in in_parallel(_called, jobs):
        for key, values in result.items():
            found[key] += values

    for name in "retrained", "redrawn":
        print_coverage(found[name], name)
    widths = zip(WIDTH_AT, np.transpose(found["widths"]), strict=True)
    table(
        ["Grains, 1% mixed", "Median width, seeds per 500 g", "Widest"],
        ([f"{count:,}", f"{np.median(each):.2f}", f"{each.max():.2f}"] for count, each in widths),
    )
    for name in "pooled", "labelled":
        print_varieties(found["varieties", name], name)
    print_errors(found["errors"])
    print_unseen(found, real)
    for tasks in ["simulated"], *([["cereals"], list(real)[1:]] if real else []):
        print_faults(found, tasks)
    ordinary = ((task, found["ordinary", task]) for task in ["simulated", *real])
    table(
        ["Ordinary lots", "Alarmed"],
        ([task, f"{sum(each)} of {len(each)}"] for task, each in ordinary),
    )
    header = [
        "Grains",
        "Left out",
        "Of it accepted",
        "True at 1%",
        "Stated",
        "True at 10%",
        "Stated",
    ]
    table(header, sorted(found["left out"]))


def _called(job):
    return job[0](*job[1:])


if __name__ == "__main__":
    main()
