"""Finds the model's constants that best explain measured times."""

import math
from dataclasses import asdict, replace

import numpy as np

from gemsedu.perf import model
from gemsedu.perf.counts import Counts

type Sample = tuple[Counts, float]  # and the measured microseconds


def loss(samples: list[Sample], costs: model.Costs) -> float:
    """On ratios, not differences. It grows slowly far out, so that a few misses don't bend the rest."""
    errors = np.log([model.estimate_us(counts, costs) / us for counts, us in samples])
    return float(np.sqrt(errors**2 + 0.1**2).mean())


def fit(samples: list[Sample], costs: model.Costs = model.H100) -> model.Costs:
    """Nudges one constant at a time, in ever smaller steps."""
    best = loss(samples, costs)
    for step in (1.5, 1.2, 1.08, 1.03):
        before = math.inf
        while best < before - 1e-5:
            before = best
            for name, value in asdict(costs).items():
                for candidate in (replace(costs, **{name: value * factor}) for factor in (step, 1 / step)):
                    if (found := loss(samples, candidate)) < best:
                        costs, best = candidate, found
    return model.Costs(**{name: float(f"{value:.2g}") for name, value in asdict(costs).items()})


def rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Spearman's."""
    return float(np.corrcoef(a.argsort().argsort(), b.argsort().argsort())[0, 1])
