import pytest
import xlsxwriter

from grainsort import InputError
from grainsort.tables import read_labelled


@pytest.fixture(autouse=True)
def _no_stated_mark(monkeypatch):
    monkeypatch.delenv("GRAINSORT_DECIMAL", raising=False)


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes, exactly as given."""

    def write(content, name="grains.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Writes sheets of rows."""

    def write(**sheets):
        path = tmp_path / "grains.xlsx"
        with xlsxwriter.Workbook(path) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return path

    return write


@pytest.fixture
def refusal():
    """The message with which training refuses a table."""

    def read(paths, **options):
        with pytest.raises(InputError) as caught:
            read_labelled(paths, **options)
        return str(caught.value)

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Has a small file read in many pieces, as a large one is."""
    monkeypatch.setattr("grainsort.tables.delimited.BLOCK", 512)
