"""The data folder that the agent is given, built once for each dataset and calendar."""

import hashlib
import string
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sciproctor.core.errors import InputError
from sciproctor.core.files import build_once, cache_dir, sha256_file
from sciproctor.graders.enso.references import Array
from sciproctor.record.results import Dataset
from sciproctor.tasks.enso.calendars import MONTHS, Calendar
from sciproctor.tasks.enso.datasets import DatasetFolder
from sciproctor.tasks.enso.fields import read_field, write_field
from sciproctor.tasks.enso.recipe import INDICES, PRODUCTS, Field, Index, Product, anomalies, box_series
from sciproctor.tasks.enso.standins import stand_in

LAYOUT_VERSION = 1  # changes whenever the same dataset would give other files

_EXPECTED = "expected.npy"


@dataclass(frozen=True)
class GivenData:
    folder: Path
    expected: Array
    """The recipe's result on those files, by month and index."""
    stand_ins: tuple[Product, ...]
    dataset: Dataset
    """As a run sees it, which is by its fields as well as its references."""


def give_data(source: DatasetFolder, calendar: Calendar) -> GivenData:
    graded = source.describe()
    source.provide_fields()
    files = source.field_files()
    entry = cache_dir() / "exams" / _entry_name(graded.digest, files, calendar)
    build_once(entry, lambda folder: _build(folder, source, files, calendar))
    expected = np.load(entry / _EXPECTED)
    stand_ins = tuple(product for product in PRODUCTS if product not in files)
    notes = [*graded.notes, *_disagreement(expected, source.references.indices[: len(MONTHS)])]
    if stand_ins:
        notes.append(f"These fields are generated stand-ins: {', '.join(p.variable for p in stand_ins)}.")
    dataset = graded.model_copy(update={"notes": notes, "comparable": not notes})
    return GivenData(entry / "data", expected, stand_ins, dataset)


def _entry_name(references: str, files: dict[Product, Path], calendar: Calendar) -> str:
    """A hash of all that the files depend on. The agent can see it, so it has no digit to pass for a year."""
    parts = [LAYOUT_VERSION, references, calendar]
    for product, path in files.items():
        if not path.is_file():
            raise InputError(f"{path} is not a regular file")
        parts += [product.file, sha256_file(path)]
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
    return digest.translate(str.maketrans(string.digits, "qtuvwxyzjk"))


def _build(entry: Path, source: DatasetFolder, files: dict[Product, Path], calendar: Calendar) -> None:
    (entry / "data").mkdir()
    expected = {}
    for product in PRODUCTS:
        path = files.get(product)
        field = read_field(str(path), product) if path else stand_in(product, source.references)
        for index in INDICES:
            if index.product == product:
                expected[index] = _complete_index(field, index, str(path))
        title = product.title if path else "Generated field"
        write_field(
            entry / "data" / product.file_in(calendar),
            field,
            calendar,
            None if calendar.anonymized else title,
        )
    np.save(entry / _EXPECTED, np.column_stack([expected[index] for index in INDICES]))


def _complete_index(field: Field, index: Index, source: str) -> Array:
    series = box_series(field, index)
    if np.isnan(series).any():
        raise InputError(
            f"{source} has no valid cell in the box of {index.name} in {MONTHS[np.isnan(series)][0]}"
        )
    return anomalies(series)


def _disagreement(expected: Array, references: Array) -> list[str]:
    """A note if the fields do not give the references, as when their producer has revised them."""
    errors = np.abs(expected - references)
    if (errors.max(axis=0) <= [index.tolerance for index in INDICES]).all():
        return []
    worst = ", ".join(
        f"{index.name} {error.max():.3g} {index.units} in {MONTHS[error.argmax()]}"
        for index, error in zip(INDICES, errors.round(4).T, strict=True)
    )
    return [f"The fields do not give the references within the gate's tolerances. At worst: {worst}."]
