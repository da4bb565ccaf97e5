"""What a fitted estimator says about itself."""

import html
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

MAX_ROWS = 40


@dataclass(frozen=True, repr=False)
class Summary:
    """Named facts, tables and notes. It prints as text, and `summary[name]` gives a fact or a table."""

    title: str
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return self.tables[name] if name in self.tables else self.facts[name]

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        facts = [f"  {name:<{width}}  {_text(value)}" for name, value in self.facts.items()]
        tables = [
            f"{name.capitalize()}\n{table.to_string(float_format=_text, max_rows=MAX_ROWS, na_rep='')}"
            for name, table in self.tables.items()
            if len(table)
        ]
        return "\n\n".join(filter(None, ["\n".join([self.title, *facts]), *tables, "\n".join(self.notes)]))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(part)}" for name, part in value.items())
    if isinstance(value, tuple):
        return " to ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.5f}" if 0.999 < abs(value) < 1 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
