"""Redraw JSL's figure 3, BRF's figures 4 to 6, the comparison with the peers, and the pipeline."""

import json
import sys
import time

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from skimage.segmentation import find_boundaries

import jsl_napari as jsl
from benchmarks import baselines, data, scores
from benchmarks.dense import boosted
from benchmarks.records import OUT, PLOTS, record
from jsl_napari.backend.brf.fragments import as_image
from jsl_napari.backend.brf.inference import Inference
from jsl_napari.backend.core.arrays import Array
from jsl_napari.backend.core.grid import Grid
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.jsl.map_inference import solve
from jsl_napari.backend.jsl.potentials import Weights
from jsl_napari.synthetic import DESK_CLASSES, desk_scene

plt.rcParams.update({"figure.constrained_layout.use": True, "font.size": 9})


def save(figure: Figure, name: str) -> None:
    figure.savefig(PLOTS / f"{name}.png", dpi=90)


def show(axes: plt.Axes, picture: Array, title: str = "", limit: float | None = None) -> None:
    """A picture or beliefs; or, given a `limit`, signed values."""
    scale = ("magma", 0, 1) if limit is None else ("RdBu_r", -limit, limit)
    axes.imshow(picture, scale[0], vmin=scale[1], vmax=scale[2])
    axes.set(xticks=[], yticks=[], title=title)


def learning() -> None:
    """JSL's figure 3, on Stanford: half of the zones learn, and the other half is scored."""
    stage = boosted(data.tuning(data.stanford())[0][::3])
    cases, start = finish(stage.pretraining()).cases, Weights.start(8)
    examples = [example for case in cases[::2] for example in case.ground_truths]

    def judge(weights: Weights) -> tuple[float, float]:
        """Minus log Z at the mode on the examples, and the best tiling's held-out accuracy."""
        modes = [solve(x.tiled, weights).scores.max() - x.truth @ weights.vector for x in examples]
        right = total = 0.0
        for case in cases[1::2]:
            solution, cliques = solve(case.tiled[0], weights), case.tiled[0].cliques
            best = cliques.span(int(solution.scores.argmax()))
            counts = case.targets[0].counts[cliques.members[best]]
            right += counts[np.arange(len(counts)), solution.labels[best]].sum()
            total += counts.sum()
        return -float(np.mean(modes)), 100 * right / total

    figure, axes = plt.subplots(1, 3, figsize=(11, 3))
    for name, incremental in (("plain saddle point", False), ("incremental", True)):
        began = time.process_time()
        weights, new = zip(*baselines.saddle_point(examples, start, incremental, 8), strict=True)
        seconds, curves = time.process_time() - began, np.array([*map(judge, (start, *weights))])
        for panel, curve in zip(axes, curves.T, strict=False):
            panel.plot(curve, "o-", label=name)
        record("learning", method=name, seconds=round(seconds, 1), accuracy=curves[:, 1].round(2))
    axes[2].plot(range(1, 9), np.cumsum(new), "o-C1", label="in all")
    axes[2].plot(range(1, 9), new, "o--C1", label="new")
    began = time.process_time()
    pseudo = baselines.pseudo_marginal(examples, start)
    seconds, accuracy = round(time.process_time() - began, 1), round(judge(pseudo)[1], 2)
    record("learning", method="pseudo-marginal", seconds=seconds, accuracy=accuracy)
    axes[1].axhline(accuracy, color="C2", label="pseudo-marginal")
    titles = "-log Z, from the truth to the mode", "Best tiling's accuracy (%)", "Configurations"
    for panel, title in zip(axes, titles, strict=True):
        panel.set(title=title, xlabel="iteration")
        panel.legend()
    save(figure, "jsl-figure-3")


def kernels() -> None:
    """BRF's figure 4: `outdoor`'s kernels W', and its beliefs on the sample photograph."""
    model, shown = jsl.load("outdoor"), (0, 2, 5, 7)
    *_, kernel = filter(None, model.parameters.field.kernels)
    names = model.class_names
    weights = as_image(kernel.weights.reshape(-1, len(names), len(names)))
    weights = np.sign(weights) * np.abs(weights) ** 0.25
    result = model.predict(jsl.read_image(data.ROOT / "sample_data" / "outdoor.jpg"))
    figure, axes = plt.subplots(4, 8, figsize=(13, 6), width_ratios=[1] * 4 + [1.5] * 4)
    for row, to in zip(axes, shown, strict=True):
        for panel, sender in zip(row, shown, strict=False):
            show(panel, weights[..., sender, to], f"{names[sender]}\nto {names[to]}", 0.8)
        for panel, t in zip(row[4:], (0, 4, 5, len(result.beliefs) - 1), strict=True):
            show(panel, result.beliefs[t].b[to], f"b({names[to]})\nround {t + 1}")
    save(figure, "brf-figure-4")


def desks() -> None:
    """BRF's figures 5 and 6: `desk` on synthetic scenes, against boosting without context."""
    model, test = jsl.load("desk"), data.desks(data.DESK_TEST)
    local = data.PAPER | {"local_rounds": data.PAPER["rounds"], "patches": 0}
    boosting = boosted(data.desks(data.DESK_TRAINING), **local).model()
    fields = {"BRF": model.parameters, "boosting": boosting}
    image, rounds = desk_scene(data.DESK_TEST[0])[0], (2, 4, 9, 14, 29)
    beliefs = model.predict(image).beliefs
    fifth, axes = plt.subplots(5, 6, figsize=(12, 8.5))
    for column, t in zip(axes.T[1:], rounds, strict=True):
        for panel, k in zip(column, (1, 2, 3), strict=False):
            show(panel, beliefs[t].b[k], f"b({DESK_CLASSES[k + 1]}), round {t + 1}")
        show(column[3], beliefs[t].F[3], "F(mouse)", 12)
        show(column[4], beliefs[t].G[3], "G(mouse)", 12)
    show(axes[0, 0], image, "Synthetic desk scene")
    axes[4, 0].axis("off")
    sixth, spaces = plt.subplots(1, 3, figsize=(11, 3), sharey=True)
    truth = np.concatenate([labels.ravel()[Grid(labels.shape).middles()] for labels in test.labels])
    for name, one in fields.items():
        states = [Inference(one.field, one.extractor(image)).states for image in test.images]
        odds = np.array([[s.F + s.G for s in own] for own in states]).swapaxes(0, 1)
        left = np.mean(
            [[(~(s.rejected | s.detected)).mean((0, 1)) for s in own] for own in states], 0
        )
        for k, curve, space in zip((1, 2, 3), axes[1:, 0], spaces, strict=False):
            misses = [1 - scores.auc(step[..., k].ravel(), truth == k + 1) for step in odds]
            curve.semilogy(np.arange(len(misses)) + 1, np.maximum(misses, 1e-6), label=name)
            curve.set_title(f"1 - AUC, {DESK_CLASSES[k + 1]}")
            space.semilogy(np.arange(len(left)) + 1, 100 * left[:, k], label=name)
            space.set(
                title=f"Search space left (%), synthetic {DESK_CLASSES[k + 1]}", xlabel="round"
            )
    axes[1, 0].legend()
    spaces[0].legend()
    save(fifth, "brf-figure-5")
    save(sixth, "brf-figure-6")


def peers() -> None:
    """Mean IoU from strokes: the last run of `benchmarks.strokes`, and the peers' own results."""
    files = data.SHARED / "peers" / "results.jsonl", OUT / "strokes.jsonl"
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    table = {
        (row.get("peer") or f"ours, {row['features']}, {row['effort']}", row["task"]): row["miou"]
        for row in rows
    }
    ours = "ours, builtin, quick", "ours, builtin, thorough", "ours, dinov2, thorough"
    methods = "ilastik", "convpaint-vgg", "convpaint-dinov2", *ours
    colours = "#cccccc", "#999999", "#555555", "#a6d8f5", "#56b4e9", "#0072b2"
    figure, axes = plt.subplots(figsize=(11, 3.4))
    places = np.arange(len(data.ALL_TASKS) + 1)
    for i, (method, colour) in enumerate(zip(methods, colours, strict=True)):
        values = [table[method, task] for task in data.ALL_TASKS]
        bars = axes.bar(
            places + (i - 2.5) * 0.15, [*values, np.mean(values)], 0.14, label=method, color=colour
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=8)
    axes.set(xticks=places, xticklabels=[*data.ALL_TASKS, "mean"], ylabel="mean IoU (%)")
    axes.set_ylim(0, 104)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    save(figure, "peers")


def pipeline() -> None:
    """Each stage's output on the sample photograph, for the start of the method's page."""
    image, model = jsl.read_image(data.ROOT / "sample_data" / "outdoor.jpg"), jsl.load("outdoor")
    result, sky = model.predict(image), model.class_names.index("sky")
    best, colours = result.tilings[0], plt.get_cmap("tab20").colors
    outlines = sum(find_boundaries(result.bag.mask(i)) * 1.0 for i in range(len(result.bag)))
    shuffled = np.random.default_rng(0).uniform(0.2, 1, (len(result.bag) + 1, 3))
    pictures = {
        "1. The image": image,
        "2. Local evidence F for sky": result.beliefs[-1].F[sky],
        "3. With context: the belief b in sky": result.beliefs[-1].b[sky],
        f"4. The outlines of the bag's {len(result.bag)} segments": (outlines / 12) ** 0.5,
        f"5. The best tiling: {len(best.segments)} of them": shuffled[best.segment_map],
        "6. The labels": np.array(colours)[2 * result.probabilities.argmax(0)],
    }
    figure, grid = plt.subplots(2, 3, figsize=(10, 4.9))
    for axes, (title, picture) in zip(grid.flat, pictures.items(), strict=True):
        show(axes, picture, title, 8 if "evidence" in title else None)
    found = np.unique(result.probabilities.argmax(0))
    keys = [Patch(color=colours[2 * k], label=model.class_names[k]) for k in found]
    grid[1, 2].legend(handles=keys, fontsize=7, loc="upper right", ncols=2)
    save(figure, "pipeline")


if __name__ == "__main__":
    for part in (learning, kernels, desks, peers, pipeline):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
