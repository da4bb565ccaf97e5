"""Objects as a flat list of JSON records and a list of arrays, and back.

A JSON scalar stands for itself, and [n] for record n, so an object that is shared stays shared.
"""

import datetime
import math
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from gmrf.estimators.schema import SAVED_PRIORS, SCHEMA, SHORTCUT_MODULES

SEQUENCES = {"list": list, "tuple": tuple}
# Values that are kept as their ISO text, each with its reader. A subclass comes before its parent.
MOMENTS: dict[str, tuple[type, Any]] = {
    "timestamp": (pd.Timestamp, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
}


class Encoder:
    def __init__(self) -> None:
        self.records: list[list[Any]] = []
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object too, or its id could be reused

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if value is None or value is pd.NA or value is pd.NaT:
            return None
        if isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if id(value) not in self._seen:
            kind, *parts = self._parts(value)
            self.records.append([kind, *map(self.encode, parts)])
            self._seen[id(value)] = len(self.records) - 1, value
        return [self._seen[id(value)][0]]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        """The kind of record, and what it is made from."""
        match value:
            case float():
                return "float", repr(value)
            case Decimal():
                return "decimal", str(value)
            case datetime.date() | datetime.time():
                return next(kind for kind, (cls, _) in MOMENTS.items() if isinstance(value, cls)), value.isoformat()
            case datetime.timedelta():
                return "duration", np.array([pd.Timedelta(value).to_numpy()])
            case pd.Period():
                return "period", value.ordinal, value.freqstr
            case pd.Interval():
                return "interval", value.left, value.right, value.closed
            case pd.CategoricalDtype():
                return "categories", value.categories, value.ordered
            case range():
                return "numbers", value.start, value.stop, value.step
            case np.ndarray() if value.dtype == object:
                return "objects", value.shape, value.ravel().tolist()
            case np.ndarray() | jax.Array():
                self.arrays.append(np.asarray(value))
                return "array", len(self.arrays) - 1
            case pd.RangeIndex():
                return "range", value.start, value.stop, value.step, value.name
            case pd.MultiIndex():
                return "levels", *(value.get_level_values(level) for level in range(value.nlevels))
            case pd.Index():
                return "index", value.to_numpy(), _dtype(value), value.name
            case pd.Series():
                return "series", _values(value), _dtype(value), value.index, value.name
            case pd.DataFrame():
                return ("table", value.index, value.columns, *((_values(c), _dtype(c)) for _, c in value.items()))
            case dict():
                return "dict", *(part for pair in value.items() for part in pair)
        if issparse(value):
            matrix = csr_array(value)
            return "sparse", matrix.data, matrix.indices, matrix.indptr, matrix.shape
        if type(value) in SEQUENCES.values():
            return type(value).__name__, *value
        if type(value).__module__.startswith("numpyro.") and (name := type(value).__name__) in SAVED_PRIORS:
            return "prior", name, *(float(getattr(value, argument)) for argument in SAVED_PRIORS[name])
        return "object", *_described(value)


class Decoder:
    """Builds only what is asked for, so a shortcut of another revision needs none of its code."""

    def __init__(self, records: list[list[Any]], arrays: list[np.ndarray]) -> None:
        self._records, self._arrays = records, arrays
        self._built: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if (number := value[0]) not in self._built:
            kind, *parts = self._records[number]
            is_object = kind == "object"
            self._built[number] = self._object(value) if is_object else self._build(kind, *map(self.decode, parts))
        return self._built[number]

    def fields(self, value: list[int]) -> dict[str, Any]:
        """Those of an object, or the items of a dict whose keys are text, still encoded."""
        kind, *parts = self._records[value[0]]
        return self.fields(parts[1]) if kind == "object" else dict(zip(parts[::2], parts[1::2], strict=True))

    def _object(self, value: list[int]) -> Any:
        name, fields = self._records[value[0]][1], self.fields(value)
        if name in SCHEMA and fields.pop("revision", 1) != SCHEMA[name].revision:
            unread = f"{SCHEMA[name].shortcut} {SCHEMA[name].retired}".split()
            fields = {key: part for key, part in fields.items() if key not in unread}
        instance = object.__new__(getattr(import_module(_module(name)), name.removeprefix("terms.")))
        vars(instance).update({key: self.decode(part) for key, part in fields.items()})
        return instance

    def _build(self, kind: str, *parts: Any) -> Any:
        match kind, parts:
            case "float", (text,):
                return float(text)
            case "decimal", (text,):
                return Decimal(text)
            case _, (text,) if kind in MOMENTS:
                return MOMENTS[kind][1](text)
            case "duration", (array,):
                return pd.Timedelta(array[0])
            case "period", (ordinal, frequency):
                return pd.Period(ordinal=ordinal, freq=frequency)
            case "interval", _:
                return pd.Interval(*parts)
            case "categories", _:
                return pd.CategoricalDtype(*parts)
            case "numbers", _:
                return range(*parts)
            case "objects", (shape, items):
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "array", (number,):
                return self._arrays[number]
            case "range", (start, stop, step, name):
                return pd.RangeIndex(start, stop, step, name=name)
            case "index", (values, dtype, name):
                return pd.Index(values, dtype, name=name, tupleize_cols=False)
            case "levels", _:
                return pd.MultiIndex.from_arrays(parts)
            case "series", (values, dtype, index, name):
                return pd.Series(values, index, dtype, name)
            case "table", (index, names, *columns):
                series = (pd.Series(values, index, dtype) for values, dtype in columns)
                return pd.DataFrame(dict(enumerate(series)), index).set_axis(names, axis=1)
            case "dict", _:
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case "sparse", (data, indices, indptr, shape):
                matrix = csr_array((data, indices, indptr), shape)
                matrix.check_format(full_check=True)  # compiled code trusts these indices
                return matrix
            case "prior", (name, *values):
                arguments = dict(zip(SAVED_PRIORS[name], values, strict=True))
                return getattr(import_module("numpyro.distributions"), name)(**arguments)
        return SEQUENCES[kind](parts)


def _values(column: pd.Series) -> np.ndarray:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(object, na_value=None)


def _dtype(values: pd.Series | pd.Index) -> Any:
    return values.dtype if isinstance(values.dtype, pd.CategoricalDtype) else str(values.dtype)


def _module(name: str) -> str:
    return f"gmrf.{SCHEMA[name].module if name in SCHEMA else SHORTCUT_MODULES[name]}"


def _described(value: Any) -> tuple[str, dict[str, Any]]:
    """An object's kind and its fields."""
    kind = type(value)
    names = {kind.__name__, f"terms.{kind.__name__}"} & {*SCHEMA, *SHORTCUT_MODULES}
    if not (name := next((name for name in names if _module(name) == kind.__module__), None)):
        raise ValueError(
            f"gmrf's format holds only arrays, JSON and its own classes, and this has a {kind.__name__} from "
            f"{kind.__module__}. Save it with joblib.dump instead."
        )
    fields = {key: part for key, part in vars(value).items() if not isinstance(getattr(kind, key, 0), cached_property)}
    if name not in SCHEMA:
        return name, fields
    if strangers := sorted(fields.keys() - {*SCHEMA[name].fields.split(), *SCHEMA[name].shortcut.split()}):
        raise ValueError(f"gmrf's format has no place for {strangers} in a {name}. Save them beside it, in a dict.")
    return name, fields | ({"revision": SCHEMA[name].revision} if SCHEMA[name].shortcut else {})
