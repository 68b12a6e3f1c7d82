"""Take NumPy's arrays and pandas' frames apart, and put them together again, as `state.parts` does for the rest.

Neither library is imported before one of its values is met.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy as shallow_copy
from typing import Any, Final

from wavetrail.state.parts import SCALARS, descends_from, members, per_class, set_members

PANDAS_TAGS: Final = {"dataframe": "DataFrame", "series": "Series", "index": "Index", "pandas_array": "ExtensionArray"}


@per_class
def tag_of(cls: type) -> str | None:
    """The `$type` of an array or a frame. None for the standard library's buffers."""
    if descends_from(cls, "numpy", "ndarray"):
        return "masked_array" if descends_from(cls, "numpy", "MaskedArray") else "ndarray"
    return next((tag for tag, name in PANDAS_TAGS.items() if descends_from(cls, "pandas", name)), None)


def is_stock(cls: type) -> bool:
    """Whether `assemble` gives this very class, and not one of its bases."""
    package = cls.__module__.partition(".")[0]
    return package == "pandas" or (package == "numpy" and cls.__name__ in ("ndarray", "MaskedArray"))


def is_plain_memory(value: Any) -> bool:
    """Whether it is a NumPy array of numbers or text in one block of memory, whose bytes are all that it holds."""
    cls = type(value)
    return tag_of(cls) == "ndarray" and is_stock(cls) and value.dtype.kind in "biufcSU" and value.flags.c_contiguous


def overwrite(buffer: Any, source: Any) -> None:
    """Give a `BUFFER` the contents of an earlier copy of it, in place."""
    tag = tag_of(type(buffer))
    if tag in ("dataframe", "series"):
        buffer.__setstate__(source.__getstate__())
    elif tag == "index":  # Only its names can change.
        buffer.names = source.names
    else:
        buffer[... if tag in ("ndarray", "masked_array") else slice(None)] = source


def copy_buffer(value: Any, copy: Callable[[Any], Any]) -> Any:
    """A copy of a `BUFFER`. `copy` is applied to the Python objects that it holds."""
    tag = tag_of(type(value))
    if tag is None:
        return shallow_copy(value)
    if tag in ("ndarray", "masked_array"):
        return _copy_array(value, copy)
    made = value.copy()
    if tag == "dataframe":
        import pandas

        for at, dtype in enumerate(value.dtypes):
            if dtype == "object" and (cells := _copied_cells(value.iloc[:, at], copy)) is not None:
                made.isetitem(at, pandas.Series(cells, made.index, object))
    elif tag == "series" and value.dtype == "object" and (cells := _copied_cells(value, copy)) is not None:
        made.iloc[:] = cells
    if tag in ("dataframe", "series"):
        made.attrs = {key: copy(item) for key, item in value.attrs.items()}
        set_members(made, {name: copy(item) for name, item in _own_attributes(value).items()})
    return made


def _copied_cells(column: Any, copy: Callable[[Any], Any]) -> Any:
    cells = column.to_numpy()
    return None if SCALARS.issuperset(map(type, cells)) else _copy_array(cells, copy)


def _copy_array(value: Any, copy: Callable[[Any], Any]) -> Any:
    import numpy

    if value is numpy.ma.masked:
        return value
    made = value.copy()
    for cells in (columns := [numpy.asarray(made)]):
        if cells.dtype.names:
            columns += [cells[name] for name in cells.dtype.names]
        elif cells.dtype.kind == "O":
            for at, cell in numpy.ndenumerate(cells):
                cells[at] = copy(cell)
    set_members(made, {name: copy(item) for name, item in members(value).items()})
    return made


def _own_attributes(table: Any) -> dict[str, Any]:
    """What a user has set on a frame or a series, as in `df.source = "crm"`."""
    cls = type(table)
    return {
        name: item
        for name, item in vars(table).items()
        if (name in cls._metadata and name != "_name") or not (name.startswith("_") or hasattr(cls, name))
    }


def take_apart(value: Any) -> dict[str, Any]:
    """All that a masked array or a pandas value holds, as plain arrays and Python values.

    A table's `data` is keyed by its columns' labels, so that a column called `password` is masked.
    """
    tag = tag_of(type(value))
    if tag == "masked_array":
        import numpy

        mask = None if value.mask is numpy.ma.nomask else value.mask.view()
        fill = shallow_copy(value).fill_value  # Reading it would set it on the original.
        fill = (
            None if value.dtype.kind in "US" and fill == numpy.ma.default_fill_value(value) else fill
        )  # It is too long to set.
        return {"data": numpy.asarray(value.data).view(), "mask": mask, "fill": fill, "hard": value.hardmask}
    if tag == "index":
        return _index_parts(value)
    if tag == "pandas_array":
        return {"data": _cells(value), "dtype": _dtype_parts(value.dtype)}
    columns = [value] if tag == "series" else [column for _, column in value.items()]
    labels = [column.name for column in columns]
    keys = labels if len(set(labels)) == len(labels) else [f"{label} {at}" for at, label in enumerate(labels)]
    return {
        "data": dict(zip(keys, map(_cells, columns), strict=True)),
        "dtypes": [_dtype_parts(column.dtype) for column in columns],
        "index": _index_parts(value.index),
        **({} if tag == "series" else {"columns": _index_parts(value.columns)}),
        "attrs": dict(value.attrs),
        "own": _own_attributes(value),
        "duplicates": value.flags.allows_duplicate_labels,
    }


def _is_numpy(dtype: Any) -> bool:
    return descends_from(type(dtype), "numpy", "dtype")


def _cells(column: Any) -> Any:
    if _is_numpy(column.dtype):
        return column.to_numpy().view()
    if getattr(column.dtype, "tz", None) is not None:
        return getattr(column, "array", column).tz_convert(None).to_numpy().view()
    return list(column.astype(object))


def _dtype_parts(dtype: Any) -> Any:
    """A pandas dtype as plain values, or as it is if it has no name. None for NumPy's, which the cells carry."""
    import pandas

    if _is_numpy(dtype):
        return None
    if isinstance(dtype, pandas.CategoricalDtype):
        return {"categories": _index_parts(dtype.categories), "ordered": dtype.ordered}
    if isinstance(dtype, pandas.StringDtype):
        return {"storage": dtype.storage, "na_value": dtype.na_value}
    name = "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(dtype)  # The latter is read as a `StringDtype`.
    try:
        return name if pandas.api.types.pandas_dtype(name) == dtype else dtype
    except (TypeError, NotImplementedError):
        return dtype


def _index_parts(index: Any) -> dict[str, Any]:
    import pandas

    if isinstance(index, pandas.MultiIndex):
        return {"levels": [*map(_index_parts, index.levels)], "codes": [codes.view() for codes in index.codes]}
    if isinstance(index, pandas.RangeIndex):
        return {"data": range(index.start, index.stop, index.step), "name": index.name}
    parts = {"data": _cells(index), "dtype": _dtype_parts(index.dtype), "name": index.name}
    if isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex) and index.freq is not None:
        is_named = not index.freqstr.lstrip("-0123456789").startswith(("C", "<"))  # Custom ones have calendars.
        parts["freq"] = index.freqstr if is_named else index.freq
    return parts


def assemble(tag: str, parts: dict[str, Any]) -> Any:
    """The value that `take_apart` gave these parts for."""
    if tag == "masked_array":
        import numpy

        mask = numpy.ma.nomask if parts["mask"] is None else parts["mask"]
        return numpy.ma.MaskedArray(parts["data"], mask, fill_value=parts["fill"], hard_mask=parts["hard"])
    import pandas

    if tag == "index":
        return _index(parts)
    if tag == "pandas_array":
        return _column(parts["data"], parts["dtype"]).array
    columns = [_column(*pair) for pair in zip(parts["data"].values(), parts["dtypes"], strict=True)]
    index = _index(parts["index"])
    if tag == "series":
        (made,), (name,) = columns, parts["data"]
        made.name = name
    else:
        made = pandas.DataFrame(dict(enumerate(columns)), index=pandas.RangeIndex(len(index)))
        made.columns = _index(parts["columns"])
    made.index, made.attrs = index, parts["attrs"]
    made.flags.allows_duplicate_labels = parts["duplicates"]
    set_members(made, parts["own"])
    return made


def _column(cells: Any, dtype: Any) -> Any:
    import pandas

    if dtype is None:
        return pandas.Series(cells, dtype=cells.dtype)
    if isinstance(dtype, str):
        dtype = pandas.api.types.pandas_dtype(dtype)
    elif "categories" in dtype:
        dtype = pandas.CategoricalDtype(_index(dtype["categories"]), dtype["ordered"])
    else:
        dtype = pandas.StringDtype(**dtype)
    if getattr(dtype, "tz", None) is not None:
        return pandas.Series(cells).dt.tz_localize("UTC").dt.tz_convert(dtype.tz)
    return pandas.Series(cells, dtype=dtype)


def _index(parts: dict[str, Any]) -> Any:
    import pandas

    if "levels" in parts:
        levels = [*map(_index, parts["levels"])]
        return pandas.MultiIndex(levels, parts["codes"], names=[level.name for level in levels])
    if isinstance(parts["data"], range):
        return pandas.RangeIndex.from_range(parts["data"], parts["name"])
    column = _column(parts["data"], parts["dtype"])
    index = pandas.Index(column, dtype=column.dtype, name=parts["name"], tupleize_cols=False)
    return type(index)(index, freq=parts["freq"]) if "freq" in parts else index
