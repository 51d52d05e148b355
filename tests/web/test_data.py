import pytest

from tests.web.rig import custom, ok, refused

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


async def test_an_import_removes_no_more_than_was_agreed(serve):
    api = (await serve()).client()
    ok(await api.post("data/import", files={"f": ("roles.csv", b"name\nCook\nWaiter\n")}))
    people = {"f": ("people.csv", b"name\nAnn\n")}
    error = refused(await api.post("data/import?replaceAll=true&maxRemoved=1", files=people), 409)
    assert "remove 2 of the stored records, and 1 may go" in error["message"]
    assert ok(await api.get("data/records?scope=roles"))["total"] == 2
    ok(await api.post("data/import?replaceAll=true&maxRemoved=2", files=people))
    assert ok(await api.get("data/records?scope=roles"))["total"] == 0


async def test_records_are_searched_sorted_and_paged_and_a_member_learns_nothing_of_pay(serve):
    rig = await serve()
    admin, member = await rig.as_user("ada", "admin"), await rig.as_user("bo")
    people = b"id,name,manager,salary\ne1,Ann,,91258\ne2,Bo,e1,100\ne3,Cy,,9\n"
    ok(await admin.post("data/import", files={"f": ("people.csv", people)}))

    async def names(api, query):
        page = ok(await api.get(f"data/records?{query}"))
        return [each["values"]["name"] for each in page["items"]]

    assert await names(admin, "sortBy=annual_cost") == ["Cy", "Bo", "Ann"]
    assert await names(admin, "sortBy=name&descending=true&limit=2&cursor=2") == ["Ann"]
    assert await names(member, "q=ANN") == ["Ann", "Bo"]
    page = ok(await member.get("data/records?id=e2"))
    assert page["items"][0]["values"]["reports_to"] == [{"id": "e1", "name": "Ann"}]
    assert {"name": "reports_to", "refersTo": "resources"} in page["columns"]

    assert page["withheld"] == ["annual_cost"]
    assert "91258" not in (await member.get("data/records")).text
    assert (await names(admin, "q=91258"), await names(member, "q=91258")) == (["Ann"], [])
    assert (
        "withheld" in refused(await member.get("data/records?sortBy=annual_cost"), 400)["message"]
    )
    for query in ("scope=planets", "sortBy=height"):
        refused(await admin.get(f"data/records?{query}"), 400)


async def test_only_open_access_lists_other_organizations(serve):
    rig = await serve()
    ok(await rig.client("Globex").get("ai-agents"))
    await rig.add_sample("acme")
    listing = f"{rig.url}/api/session/organizations"
    assert ok(await rig.client().get(listing))["items"] == ["acme", "default", "Globex"]
    assert ok(await (await rig.as_user("ada", "admin")).get(listing))["items"] == ["acme"]


async def test_a_change_to_an_agent_is_refused_if_a_field_is_not_as_expected(serve):
    api = (await serve()).client()
    read = ok(await api.post("ai-agents", json=custom()), 201)
    path, seen = f"ai-agents/{read['id']}", {"expected": {"systemPrompt": "Advise."}}
    for _ in range(2):  # The second is a retry after a lost answer.
        ok(await api.put(path, json={"systemPrompt": "First.", **seen}))
    second = {"systemPrompt": "Second.", "assertiveness": 1}
    assert "systemPrompt" in refused(await api.put(path, json=second | seen), 409)["message"]
    refused(await api.put(path, json={"assertiveness": 1, "expected": read}), 409)
    kept = ok(await api.put(path, json={"roleTitle": "CFO", "expected": {"roleTitle": "Advisor"}}))
    assert (kept["systemPrompt"], kept["assertiveness"]) == ("First.", 50)
    assert ok(await api.put(path, json=read))["systemPrompt"] == "Advise."
