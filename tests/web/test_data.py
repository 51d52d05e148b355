import pytest

from tests.web.rig import ok, refused

pytestmark = pytest.mark.slow


async def test_the_sample_workbook_imports_and_its_problems_are_found(serve):
    api = (await serve()).client()
    files = {"files": ("org.xlsx", (await api.get("data/template?fill=sample")).content)}
    ok(await api.post("data/import?dryRun=true", files=files))
    assert not any(scope["records"] for scope in ok(await api.get("data"))["items"])
    changes = ok(await api.post("data/import", files=files))["changes"]
    assert len(changes) == 14
    assert [scope["records"] for scope in ok(await api.get("data"))["items"]] == [
        change["added"] for change in changes
    ]
    worst = ok(await api.get("data/health-signals?kind=overloaded_people"))["items"][0]
    assert (worst["subject"], worst["severity"]) == ("Priya Raman", "critical")
    assert "58 hours" in worst["message"]

    current = {"files": ("org.xlsx", (await api.get("data/template?fill=current")).content)}
    again = ok(await api.post("data/import", files=current))["changes"]
    assert not any(each["added"] or each["changed"] or each["removed"] for each in again)


async def test_a_bad_row_is_named_by_line_and_nothing_is_imported(serve):
    api = (await serve()).client()
    people = b"name,capacity_hours\nAda,40\nBo,-1\n"
    error = refused(await api.post("data/import", files={"file": ("resources.csv", people)}), 400)
    (problem,) = error["problems"]
    assert (problem["file"], problem["line"]) == ("resources.csv", 3)
    assert not any(scope["records"] for scope in ok(await api.get("data"))["items"])


async def test_an_upload_that_is_not_one_says_what_to_send(serve, tmp_path):
    api = (await serve()).client()
    assert "multipart" in refused(await api.post("data/import", json={}), 400)["message"]
    file = {"files": ("roles.csv", b"name\nCook\n")}
    ignored = await api.post("data/import", files=file, data={"dryRun": "true"})
    assert "query string" in refused(ignored, 400)["message"]
    refused(await api.post("data/import?encoding=nonsense", files=file), 400)
    for name in ("org.xlsx", "x.json", "..", "a" * 300 + ".csv"):
        error = refused(await api.post("data/import", files={"files": (name, b"\0junk")}), 400)
        assert "/tmp" not in error["message"]
