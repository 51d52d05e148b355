"""Every host here, listed or not, is a loopback server that the test starts."""

import asyncio
import gzip
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from greenroom import InvalidInput
from greenroom.tools.fetch import PAGE_CHARACTERS, web_fetch

pytestmark = pytest.mark.slow

PAGE = "<script>hidden()</script><h1>Marées</h1><p>See <a href='/high'>high water</a>.</p>"


class Site:
    def __init__(self):
        self.visits, self.visited = [], asyncio.Event()

    async def handle(self, request):
        self.visits.append(request.path)
        self.visited.set()
        match request.path:
            case "/go":
                raise web.HTTPFound(request.query.get("to", "/go"))
            case "/page":
                return web.Response(text=PAGE, content_type="text/html", charset="latin-1")
            case "/long":
                return web.Response(text="a" * PAGE_CHARACTERS + "end")
            case "/packed":
                headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain"}
                return web.Response(body=gzip.compress(b"a" * 5_000_000), headers=headers)
            case "/picture":
                return web.Response(body=b"\x89PNG", content_type="image/png")
            case "/slow":
                await asyncio.Event().wait()
        raise web.HTTPNotFound


@asynccontextmanager
async def serving():
    site = Site()
    runner = web.ServerRunner(web.Server(site.handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.host = f"127.0.0.1:{runner.addresses[0][1]}"
    site.url = f"http://{site.host}"
    try:
        yield site
    finally:
        await runner.cleanup()


@pytest.fixture
async def site(folder):
    async with serving() as site:
        folder.options["tools"] = [web_fetch(site.host)]
        yield site


async def test_a_page_is_read_as_markdown_after_a_redirect(folder, site):
    text = await folder.use("WebFetch", url=f"{site.url}/go?to=/page", prompt="When?")

    assert text == f"[From {site.url}/page]\n# Marées\n\nSee [high water](/high)."


async def test_a_host_that_is_not_listed_gets_no_request_even_by_a_redirect(folder, site):
    async with serving() as other:
        for url in (other.url, f"{site.url}/go?to={other.url}", f"{site.url}/go?to=//{other.host}"):
            assert f"{other.host} cannot be fetched" in await folder.use("WebFetch", url=url)
        assert "no login" in await folder.use("WebFetch", url=f"http://{site.host}@{other.host}/")

    assert other.visits == []


@pytest.mark.parametrize("entry", ["127.0.0.1", "*.HOST"])
async def test_an_entry_covers_no_other_port_and_a_wildcard_only_subdomains(folder, site, entry):
    folder.options["tools"] = [web_fetch(entry.replace("HOST", site.host))]

    assert "cannot be fetched" in await folder.use("WebFetch", url=site.url)
    assert site.visits == []


async def test_a_folders_rules_narrow_the_hosts_also_for_a_redirect(folder, site):
    named = site.host.replace("127.0.0.1", "localhost")
    folder.options["tools"] = [web_fetch([site.host, named])]
    folder.agent("tools: WebFetch(domain:127.0.0.1)")

    for url in (f"http://{named}/page", f"{site.url}/go?to=http://{named}/page"):
        assert "Not permitted" in await folder.use("WebFetch", url=url)
    assert site.visits == ["/go"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/packed", "over the limit of 2,000,000 bytes"),
        ("/picture", "image/png"),
        ("/lost", "status 404"),
        ("/go", "more than 5 times"),
        ("/go?to=file:notes.txt", "must begin with http"),
    ],
)
async def test_a_page_that_cannot_be_read_says_why(folder, site, path, cause):
    assert cause in await folder.use("WebFetch", url=site.url + path)


async def test_a_long_page_is_read_in_parts(folder, site):
    url = f"{site.url}/long"

    assert (await folder.use("WebFetch", url=url)).endswith(f"offset={PAGE_CHARACTERS}.]")
    assert await folder.use("WebFetch", url=url, offset=PAGE_CHARACTERS) == "end"


async def test_a_slow_page_ends_at_the_deadline(folder, site, clock):
    folder.options["clock"] = clock
    fetching = asyncio.create_task(folder.use("WebFetch", url=f"{site.url}/slow"))
    await site.visited.wait()
    await clock.advance(30)

    assert await fetching == "Error: WebFetch did not finish within 30 s."


@pytest.mark.parametrize("hosts", [[], ["*"], ["http://127.0.0.1"], ["127.0.0.1/a"], ["a:b"]])
def test_a_list_of_hosts_that_is_not_one_is_refused(hosts):
    with pytest.raises(InvalidInput, match="host"):
        web_fetch(hosts)
