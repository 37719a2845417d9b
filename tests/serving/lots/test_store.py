import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from grainsort.lots.archive import Archive
from grainsort.lots.journal import Journal
from grainsort.lots.record import Record
from grainsort.lots.store import FILE_NAME, Store, StoreError
from grainsort.purity import Terms


def record(revision, number=1):
    now = datetime.now(UTC)
    return Record(
        number=number,
        id=f"L{number}",
        note="",
        terms=Terms(),
        model_sha256="",
        opened_at=now,
        updated_at=now,
        revision=revision,
        tally=bytes([revision]) * 500,
    )


def test_a_torn_journal_write_leaves_the_record_before_it(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        for revision in 1, 2:
            journal.write(record(revision))
        before = (tmp_path / "journal/1.1").read_bytes()
        journal.write(record(3))
    after = (tmp_path / "journal/1.1").read_bytes()
    assert Journal(tmp_path).read()["L1"].revision == 3
    for cut in range(8, len(after) - 20, 7):
        for torn in after[:cut], after[:cut] + before[cut:]:
            (tmp_path / "journal/1.1").write_bytes(torn)
            assert Journal(tmp_path).read()["L1"].revision == 2


def test_the_journal_serves_more_lots_than_it_holds_open(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        for revision in 1, 2, 3:
            for number in range(1, 200):
                journal.write(record(revision, number))
        assert [one.revision for one in journal.read().values()] == [3] * 199


@pytest.mark.parametrize(
    ("change", "cause"),
    [("user_version = 2", "upgrade grainsort"), ("application_id = 7", "not a grainsort")],
)
@pytest.mark.parametrize("writer", [False, True])
def test_a_later_or_foreign_database_is_refused_untouched(change, cause, writer, tmp_path):
    Store(tmp_path, writer=True).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute(f"PRAGMA {change}")
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(StoreError, match=cause):
        Store(tmp_path, writer=writer)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / FILE_NAME).write_text("lot,count\n" * 100)
    with pytest.raises(StoreError, match=f"{FILE_NAME}: file is not a database"):
        Store(tmp_path, writer=True)


def test_reading_a_folder_that_no_server_used_makes_nothing(tmp_path):
    with pytest.raises(StoreError, match="no lots"):
        list(Archive(tmp_path).lots())
    assert not list(tmp_path.iterdir())


def test_any_folder_name_will_do(tmp_path):
    (state := tmp_path / "Ærø #1 %20 &mode=x").mkdir()
    Store(state, writer=True).close()
    assert list(Archive(state).lots()) == []
    assert (state / FILE_NAME).is_file()
