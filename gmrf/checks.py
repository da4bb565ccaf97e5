"""Checks of plain settings, which every layer makes at its door."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

METHODS = ("auto", "exact", "stochastic")


def checked_choice(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def check_counts(**settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a positive whole number, not {value!r}.")
