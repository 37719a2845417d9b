"""The one table reader, for delimited text, workbooks and Parquet, and its writer."""

from grainsort.tables.batches import Batch, scan
from grainsort.tables.labelled import Labelled, read_labelled
from grainsort.tables.labels import find_species
from grainsort.tables.writing import write_table

__all__ = ["Batch", "Labelled", "find_species", "read_labelled", "scan", "write_table"]
