"""The real tables in a data folder, as its suite.toml describes them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from needrate.common.values import as_number
from needrate.tables.reader import read_table
from needrate.tables.table import Table
from needrate.trainer.dataset.cells import Cells


@dataclass(frozen=True)
class DataSet:
    name: str
    table: Table
    roles: dict[str, Any]

    @property
    def rating(self) -> str:
        return str(self.roles["rating"])

    @property
    def inputs(self) -> list[str]:
        unused = {self.rating, *self.roles.get("ignore", ())}
        return [name for name in self.table.columns if name not in unused]

    def frame(self) -> pd.DataFrame:
        """The inputs as other libraries want them: floats and categories, with NaN for gaps."""
        columns = {}
        for position, name in enumerate(self.inputs):
            cells = self.table.columns[name]
            columns[f"x{position}"] = (
                pd.Series(map(as_number, cells), dtype=float)
                if Cells(cells).is_numeric()
                else pd.Series([cell or None for cell in cells], dtype="category")
            )
        return pd.DataFrame(columns)


def names(folder: Path) -> list[str]:
    return list(tomllib.loads((folder / "suite.toml").read_text()))


def load(folder: Path, name: str) -> DataSet:
    roles = tomllib.loads((folder / "suite.toml").read_text())[name]
    return DataSet(name, read_table(folder / f"{name}.csv"), roles)
