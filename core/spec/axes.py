"""A sweep's values: every combination of its lists, or random draws from its lists and ranges."""

import itertools
import math
import random
from typing import Any

from ..errors import InputError

MOST_RUNS = 10_000
DRAWS = "draws"
RANGES = ("uniform", "log_uniform", "integer")


def combinations(sweep: dict[str, Any], seed: str) -> list[dict[str, Any]]:
    """The swept keys' values for each run: the whole grid, or with `draws` that many random draws.

    Every key but `seed` is drawn, and each draw runs with each seed. More draws leave the earlier ones as
    they were.
    """
    axes = {name: each if isinstance(each, list) else [each] for name, each in sweep.items() if name != DRAWS}
    ranges = {name: found for name, values in axes.items() if (found := _range(name, values))}
    if DRAWS not in sweep:
        if ranges:
            name = next(iter(ranges))
            raise InputError(f"sweep.{name} is a range. Say how often to draw from it, such as {DRAWS}: 20.")
        _check_size(math.prod(map(len, axes.values())))
        return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    if not (text := str(sweep[DRAWS])).isdecimal() or len(text) > 20 or not int(text):
        raise InputError(f"sweep.{DRAWS}: found {text[:40]!r}; expected a whole number ≥ 1.")
    seeds = [{"seed": each} for each in axes["seed"]] if "seed" in axes and "seed" not in ranges else [{}]
    _check_size(int(text) * len(seeds))
    streams = {name: random.Random(f"{seed} {name}") for name in axes}

    def drawn(name: str) -> Any:
        if name in ranges:
            return _draw(*ranges[name], streams[name])
        return axes[name][int(streams[name].random() * len(axes[name]))]

    draws = [{name: drawn(name) for name in axes} for _ in range(int(text))]
    return [draw | each for draw in draws for each in seeds]


def _check_size(count: int) -> None:
    if count > MOST_RUNS:
        raise InputError(f"The sweep has {count:,} runs, and at most {MOST_RUNS:,} are allowed.")


def _range(name: str, values: list[Any]) -> tuple[str, float, float] | None:
    if len(values) != 1 or not isinstance(values[0], dict) or not values[0].keys() & RANGES:
        return None
    try:
        ((kind, ends),) = values[0].items()
        low, high = map(int if kind == "integer" else float, ends if isinstance(ends, list) else [])
        if -1e300 < low <= high < 1e300 and (low > 0 or kind != "log_uniform"):
            return kind, low, high
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"sweep.{name}: found {str(values[0])[:60]}; expected a range from its low end to its high end, "
        "such as {uniform: [0, 1]}, {log_uniform: [1e-4, 0.1]} or {integer: [1, 5]}."
    )


def _draw(kind: str, low: float, high: float, stream: random.Random) -> float:
    share = stream.random()
    if kind == "integer":
        return int(low) + int(share * (high - low + 1))
    value = low + share * (high - low) if kind == "uniform" else low ** (1 - share) * high**share
    return min(max(float(f"{value:.4g}"), low), high)
