"""A piece is a run of a table's rows, as a data frame. Its columns go by place, not by name."""

import polars as pl

ROW = "row"
"""A piece's column of row numbers, as a spreadsheet shows them."""


def key(column: int) -> str:
    return f"c{column}"


def without_empty_rows(piece: pl.DataFrame) -> pl.DataFrame:
    empty = piece
    for name in piece.drop(ROW).columns:  # Hardly any row outlasts the first column.
        if empty[name].null_count() < len(empty):
            empty = empty.filter(empty[name].cast(pl.String).str.strip_chars().fill_null("") == "")
        if empty.is_empty():
            return piece
    return piece.filter(~pl.col(ROW).is_in(empty[ROW].implode()))
