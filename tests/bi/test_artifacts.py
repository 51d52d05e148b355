from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from greenroom import InvalidInput, LimitReached, NotFound, Scope
from greenroom.teams.bi import ArtifactStore
from greenroom.teams.bi.rows import Rows

ACME = Scope("acme", "s1", "run-1")


@pytest.mark.parametrize("other", [Scope("globex", "s1"), Scope("acme", "s2"), Scope("ACME", "s1")])
def test_an_artifact_belongs_to_one_tenant_and_session(store, other):
    store.save(ACME, "sales.csv", b"1")
    assert store.of_session(other) == []
    with pytest.raises(NotFound, match="it has: none"):
        store.get(other, "sales.csv")


def test_a_later_run_of_the_session_sees_what_an_earlier_one_made(store):
    later = Scope("acme", "s1", "run-2")
    first, second = store.save(ACME, "a.csv", b"1"), store.save(later, "b.csv", b"2")
    assert store.of_session(later) == [first, second]
    assert store.of_run(later) == [second]


def test_nothing_is_overwritten_and_the_same_attachment_is_kept_once(store):
    names = [store.save(ACME, "sales.csv", content).name for content in (b"1", b"2", b"1")]
    assert names == ["sales.csv", "sales-2.csv", "sales.csv"]
    assert store.get(ACME, "SALES.CSV").path.read_bytes() == b"1"


def test_racing_writers_get_different_handles(store):
    with ThreadPoolExecutor(8) as threads:
        saved = list(
            threads.map(lambda n: store.save(ACME, "result", b"%d" % n, "result"), range(24))
        )
    assert [int(store.get(ACME, each.name).path.read_bytes()) for each in saved] == [*range(24)]


def test_a_name_cannot_leave_the_folder(store):
    saved = store.save(Scope("../..", "../x"), "../..\\notes.txt", b"1")
    assert saved.name == "notes.txt"
    assert saved.path.resolve().is_relative_to(store.folder)
    with pytest.raises(InvalidInput, match="name"):
        store.save(ACME, "..", b"1")


def test_limits_refuse_and_leave_nothing_behind(tmp_path):
    store = ArtifactStore(tmp_path, max_file_bytes=4, max_session_files=1)
    with pytest.raises(LimitReached, match="4 bytes"):
        store.save(ACME, "big", b"12345")
    kept = store.save(ACME, "a", b"1")
    with pytest.raises(LimitReached, match="full"):
        store.save(ACME, "b", b"2")
    assert store.of_session(ACME) == [kept]


def test_erasing_takes_one_session_or_one_tenant(store):
    scopes = [ACME, Scope("acme", "s2"), Scope("globex", "s1")]
    for scope in scopes:
        store.save(scope, "a", b"1")
    store.erase("acme", "s1")
    assert [len(store.of_session(scope)) for scope in scopes] == [0, 1, 1]
    store.erase("acme")
    assert [len(store.of_session(scope)) for scope in scopes] == [0, 0, 1]


def test_a_stored_result_is_whole_although_the_model_sees_its_start(store):
    rows = [(n, Decimal("0.10000000000000000001"), None, True, "é" * 500) for n in range(200)]
    result = Rows.collect("abcde", rows)
    text = result.publish(store, ACME)
    assert text.startswith("200 rows, handle result-1\n")
    assert "cut from 500 characters" in text
    assert text.endswith("rows are shown.")
    assert len(text) < 9_000
    assert Rows.load(store, ACME, "result-1").rows == rows


@pytest.mark.parametrize(("retention", "expired"), [(10_000, True), (None, False)])
async def test_a_session_expires_when_unused_and_the_hosts_files_never_do(
    tmp_path, clock, retention, expired
):
    store = ArtifactStore(tmp_path, retention=retention, clock=clock)
    (tmp_path / "mine/old").mkdir(parents=True)
    idle = store.save(Scope("acme", "idle"), "a.csv", b"1")
    used = store.save(Scope("acme", "used"), "a.csv", b"1")
    await clock.advance(9_000)
    store.get(Scope("acme", "used"), "a.csv")
    await clock.advance(1_000)

    store.save(Scope("globex", "new"), "a.csv", b"1")

    assert (idle.path.exists(), used.path.exists()) == (not expired, True)
    assert (tmp_path / "mine/old").exists()
