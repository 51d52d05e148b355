"""What needs no browser: headers, files, redirects and the markdown tree."""

import json
import re

import httpx
import pytest

from greenroom import InvalidInput
from greenroom.web import create_console
from greenroom.web.console.markdown import MAX_DEPTH, Markdown
from greenroom.web.console.pages import PAGES


@pytest.fixture
def client(site):
    with httpx.Client(base_url=site.url, trust_env=False) as client:
        yield client


def elements(nodes):
    for node in nodes:
        if isinstance(node, dict):
            yield node
            yield from elements(node["children"])


def test_pages_have_a_strict_policy_no_inline_code_and_only_files_that_exist(client):
    for page in PAGES:
        response = client.get(f"/{page}")
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert not re.search(r"unsafe|\*|data:|http", policy)
        assert not re.search(r"<style| style=| on\w+=|<script(?![^>]* src=)", response.text)
        for address in set(re.findall(r'(?:src|href)="(static/[^"#]*)', response.text)):
            assert client.get(f"/{address}").status_code == 200


def test_files_are_cached_by_version_and_only_the_consoles_own_are_served(client):
    script = client.get(re.search(r"static/\w+/js/frame.js", client.get("/agents").text)[0])
    assert script.headers["content-type"].startswith("text/javascript")
    assert "immutable" in script.headers["cache-control"]
    assert client.get("/static/older/js/frame.js").headers["cache-control"] == "no-store"
    assert client.get("/static/older/%2e%2e/router.py").status_code == 404


def test_with_keys_pages_lead_to_the_sign_in_which_leads_only_to_pages(client, site):
    _, secret = site.add_key("admin", '<b>"ann"</b>')
    assert client.get("/run?id=7").headers["location"] == "sign-in?next=run%3Fid%3D7"
    assert client.post("/markdown", json={"texts": []}).status_code == 401
    for elsewhere in ("https://example.invalid", "//example.invalid", "javascript:x", "../chat"):
        assert 'data-next="agents"' in client.get("/sign-in", params={"next": elsewhere}).text
    page = client.get("/agents", headers={"X-API-Key": secret})
    assert "&lt;b&gt;&#34;ann" in page.text
    assert "<b>" not in page.text


def test_markdown_is_refused_past_its_limits(client):
    assert client.post("/markdown", json={"texts": ["a" * 60_000] * 2}).status_code == 413
    assert client.post("/markdown", json={"texts": [""] * 101}).status_code == 400


def test_the_api_must_be_on_the_same_site(site):
    with pytest.raises(InvalidInput, match="api_prefix is a path"):
        create_console(site.orchestrator, auth=print, api_prefix="https://example.invalid")


def test_markdown_keeps_lists_tables_and_code():
    tree = Markdown().tree("3. *a*\n\n| n |\n|--:|\n| 1 |\n\n```\n<b>\n```")
    assert [node["tag"] for node in tree] == ["ol", "table", "pre"]
    assert (tree[0]["start"], tree[2]["children"]) == (3, ["<b>"])
    assert {"tag": "td", "align": "right", "children": ["1"]} in elements(tree)


@pytest.mark.parametrize(
    "text",
    [
        "<a href='https://example.invalid'>x</a><img src=x>",
        "[x](javascript:alert(1)) [x](JaVaScRiPt:alert(1)) [x](java&#115;cript:alert(1))",
        "[x](data:image/png;base64,AA) <vbscript:x> [x](ms-word:x)",
        "[x](/admin/delete) [x](//example.invalid) [x](https) ![x](/pixel.png)",
    ],
)
def test_markdown_makes_no_html_and_links_only_to_the_web_or_mail(text):
    assert {node["tag"] for node in elements(Markdown().tree(text))} == {"p"}


def test_a_remote_image_is_only_a_link():
    [paragraph] = Markdown().tree("![dot](https://example.invalid/a.png)")
    assert paragraph["children"] == [
        {"tag": "a", "href": "https://example.invalid/a.png", "children": ["[image: dot]"]}
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"|{'a|' * 200}\n|{'-|' * 200}\n" + "x\n" * 200,
        f"[a]: https://example.invalid/{'x' * 2000}\n\n" + "[a] " * 500,
        "*" * 3000 + "a" + "*" * 3000,
        ">" * 3000 + "a",
    ],
    ids=["padded table", "repeated reference", "deep emphasis", "deep quote"],
)
def test_a_tree_grows_no_faster_than_its_text(text):
    encoded = json.dumps(Markdown().tree(text))
    assert len(encoded) < 30 * len(text)
    assert "]}" * (2 * MAX_DEPTH + 2) not in encoded
