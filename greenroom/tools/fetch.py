"""This module has the WebFetch tool, which reads pages from the hosts that a program lists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from greenroom.base.checks import PositiveCount, PositiveSeconds, check
from greenroom.base.errors import InvalidInput
from greenroom.base.extras import needs_extra
from greenroom.base.threads import in_thread
from greenroom.tools.permissions.scoped import ScopedTool, permits
from greenroom.tools.tool import Tool, ToolError, tool

with needs_extra("fetch"):
    import aiohttp
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter
    from yarl import URL

__all__ = ["web_fetch"]

MAX_REDIRECTS = 5
PAGE_CHARACTERS = 30_000

_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "Greenroom", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}
_TEXT_TYPES = ("json", "xml", "javascript", "yaml", "toml")
_NOT_CONTENT = ("script", "style", "noscript", "svg", "template", "img")


def web_fetch(
    hosts: str | Iterable[str], *, max_bytes: int = 2_000_000, timeout: float = 30.0
) -> Tool:
    """Make the WebFetch tool: `Runtime(tools=[web_fetch(["docs.python.org", "*.example.com"])])`.

    A host without a port is reached on the standard ports only. Each redirect must be to a listed
    host too. `max_bytes` counts a body after decompression, and `timeout` covers the whole call.
    """
    check(PositiveCount, max_bytes=max_bytes)
    check(PositiveSeconds, timeout=timeout)
    entries = [hosts] if isinstance(hosts, str) else list(hosts)
    if not entries:
        raise InvalidInput("hosts must list at least one host, such as 'docs.python.org'")
    listed, names = [_Host.parse(entry) for entry in entries], f"{', '.join(entries):.1000}"

    async def fetch(
        url: Annotated[str, Field(max_length=2000)],
        prompt: Annotated[str, Field(description="What you are looking for")] = "",
        offset: Annotated[int, Field(ge=0, description="The first character to show")] = 0,
    ) -> str:
        return _page(await _fetch(url, listed, max_bytes), offset)

    description = f"Read a web page as text. Only these hosts can be reached: {names}"
    made = tool(fetch, name="WebFetch", description=description, timeout=timeout, idempotent=True)
    return ScopedTool.of(made)


@dataclass(frozen=True, slots=True)
class _Host:
    """This is one entry of `hosts`."""

    name: str
    port: int | None
    is_wildcard: bool

    @classmethod
    def parse(cls, entry: str) -> "_Host":
        text = str(entry).strip()
        rest = text.removeprefix("*.")
        try:
            url = URL(f"//{rest}")
            if url.raw_host and set(rest).isdisjoint("*/@?#, "):
                return cls(url.raw_host.rstrip("."), url.explicit_port, rest != text)
        except ValueError:
            pass
        raise InvalidInput(
            f"a host is written as 'example.com', '*.example.com' or 'example.com:8080', "
            f"not {entry!r:.60}"
        )

    def covers(self, host: str, url: URL) -> bool:
        has_name = host.endswith(f".{self.name}") if self.is_wildcard else host == self.name
        return has_name and (url.is_default_port() if self.port is None else url.port == self.port)


async def _fetch(url: str, listed: Sequence[_Host], max_bytes: int) -> str:
    try:
        address = URL(url.strip())
        # A session for each call, so that no cookie or connection is shared between tenants.
        async with aiohttp.ClientSession(headers=_HEADERS) as session:
            for _ in range(MAX_REDIRECTS + 1):
                _check_listed(address, listed)
                async with session.get(address, allow_redirects=False) as response:
                    location = response.headers.get("Location")
                    if response.status not in _REDIRECTS or location is None:
                        return await _text(response, max_bytes)
                address = address.join(URL(location))
    except aiohttp.ClientError as error:
        raise ToolError(f"The page could not be fetched ({type(error).__name__}).") from None
    except ValueError:
        raise ToolError("The URL, or one that it redirects to, is not valid.") from None
    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")


def _check_listed(url: URL, listed: Sequence[_Host]) -> None:
    if url.scheme not in ("http", "https") or url.user or url.password:
        raise ToolError("A URL must begin with http:// or https://, and hold no login.")
    host = (url.raw_host or "").rstrip(".")
    if not any(each.covers(host, url) for each in listed):
        raise ToolError(f"{url.raw_authority} cannot be fetched: it is not a listed host.")
    if not permits.get()(host):
        raise ToolError(f"Not permitted: the rules keep you from {host}.")


async def _text(response: aiohttp.ClientResponse, max_bytes: int) -> str:
    kind = response.content_type
    if not response.ok:
        raise ToolError(f"The server answered with the status {response.status}.")
    if not (kind.startswith("text/") or kind.endswith(_TEXT_TYPES)):
        raise ToolError(f"The page is {kind:.100}, and only text can be read.")
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise ToolError(f"The page is over the limit of {max_bytes:,} bytes.")
    if "html" in kind:
        return await in_thread(lambda: _markdown(bytes(body), response.charset, response.url))
    try:
        return body.decode(response.charset or "utf-8-sig", errors="replace")
    except LookupError:
        raise ToolError("The page is in a character set that is not known.") from None


def _markdown(html: bytes, charset: str | None, url: URL) -> str:
    soup = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for element in soup(_NOT_CONTENT):
        element.extract()
    try:
        text = MarkdownConverter(heading_style="atx", escape_underscores=False).convert_soup(soup)
    except RecursionError:
        raise ToolError("The page nests its elements too deeply to be read.") from None
    return f"[From {url}]\n{text.strip()}"  # The model needs it to follow a relative link.


def _page(text: str, offset: int) -> str:
    end = offset + PAGE_CHARACTERS
    more = f"\n[There is more: continue with offset={end}.]" if len(text) > end else ""
    return text[offset:end] + more or "[There is no text here.]"
