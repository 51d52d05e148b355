"""These functions make text from outside fit to store and send."""


def well_formed(text: str) -> str:
    """Replace lone surrogates, as in a badly encoded file name, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def cut(text: str, limit: int) -> str:
    """The first `limit` characters, and a note if there were more."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut: these are the first {limit:,} of {len(text):,} characters.]"
