"""What `gc` makes of the cache in `problems/`."""

import pytest

from chainsweep.settings import digest
from chainsweep.store.cache import CacheKey, Kind, cached, cached_files, read_cached
from chainsweep.store.garbage import collect_garbage
from chainsweep.store.results import Results

SUBJECT = digest("a problem")


@pytest.mark.parametrize("variant", [3, digest("a variant")])
@pytest.mark.parametrize("kind", Kind)
def test_a_cached_entry_stays_until_it_is_damaged(tmp_path, kind, variant):
    results, key = Results(tmp_path), CacheKey(kind, SUBJECT, variant)
    cached(results, key, lambda: {"x": 1})
    assert not collect_garbage(results, delete=True)
    [file] = cached_files(results, {SUBJECT})
    file.write_bytes(b"garbled")
    assert read_cached(results, key) is None
    assert cached(results, key, lambda: {"x": 2})["x"] == 2
    assert [*collect_garbage(results, delete=True)] == [results.damaged / file.name]
    assert cached(results, key, lambda: {"x": 3})["x"] == 2


def test_obsolete_entries_go_and_users_files_stay(tmp_path):
    results = Results(tmp_path)
    obsolete = [f"{SUBJECT}-{kind}-0.npz" for kind in ("data", "witness", "uncompiled", "doubted")]
    own = ["my-data-0.npz", f"{SUBJECT}-data-mine.npz", f"{SUBJECT}-data-0.npz.bak", "notes.txt"]
    own += [f"copy/{name}" for name in obsolete]
    for folder in results.problems, results.damaged:
        (folder / "copy").mkdir(parents=True)
        for name in obsolete + own:
            (folder / name).write_text("content")
    assert len(collect_garbage(results, delete=True)) == 2 * len(obsolete)
    for folder in results.problems, results.damaged:
        left = {at.relative_to(folder).as_posix() for at in folder.rglob("*") if at.is_file()}
        assert left == set(own)
