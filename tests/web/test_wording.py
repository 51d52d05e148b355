"""What the server says to people when they get something wrong."""

import re

from greenroom.web import Limits
from tests.web.rig import custom, refused

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


async def test_a_bad_value_is_described_without_pydantics_phrases(serve):
    api = (await serve()).client()
    for fields, message in (
        ({"roleTitle": "x" * 9000}, r"it may have at most \d+ characters"),
        ({"temperature": "warm"}, "it must be a number"),
        ({"maxTokensPerResponse": 1.5}, "it must be a whole number"),
        ({"systemPrompt": 7}, "it must be text"),
        ({"colour": "red"}, "there is no such field"),
    ):
        (problem,) = refused(await api.post("ai-agents", json=custom(**fields)), 400)["problems"]
        assert re.fullmatch(message, problem["message"]), problem
    error = refused(await api.post("runs", json={"prompt": " "}), 400)
    assert error["message"] == "agent: it is required; prompt: it must not be empty"
    people = b"name,capacity_hours\n" + b"x" * 900 + b",10\n"
    error = refused(await api.post("data/import", files={"f": ("resources.csv", people)}), 400)
    assert error["problems"][0]["message"].startswith("it may have at most")


async def test_a_size_is_in_the_units_that_people_use(serve):
    api = (await serve(limits=Limits(body_bytes=1500, upload_bytes=1 << 20))).client()
    error = refused(await api.post("data/import", files={"f": ("a.csv", b"x" * (1 << 20))}), 413)
    assert error["message"] == "the upload is over the limit of 1 MB"
    error = refused(await api.post("runs", json={"prompt": "x" * 1500}), 413)
    assert error["message"] == "the body is over the limit of 1.5 kB"


async def test_a_browser_gets_a_page_for_a_wrong_address_and_a_program_gets_json(serve):
    client = (await serve()).client(None)
    for address in ("nowhere", "runs/7/<b>"):
        response = await client.get(address, headers=BROWSER)
        assert (response.status_code, "Page not found" in response.text) == (404, True)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        refused(await client.get(address), 404)
        for link in re.findall(r'(?:src|href)="(.*?)"', response.text):
            assert (await client.get(response.url.join(link))).status_code == 200
    refused(await client.get("api/organizations/acme/nowhere", headers=BROWSER), 404)
    refused(await client.get("api/organizations/acme/runs/none", headers=BROWSER), 404)
    response = await client.get("agents", headers={**BROWSER, "Host": "elsewhere.test"})
    assert (response.status_code, "only as localhost.</p>" in response.text) == (403, True)
