from pathlib import Path

from greenroom.registry.reader import read_text


def read(front_matter, body="You help.", *, name="agent.md", trusted=False):
    text = f"---\n{front_matter}\n---\n{body}\n"
    return read_text(text, Path(name), trusted=trusted).definition


def save(path, front_matter="description: Helps", body="You help."):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{front_matter}\n---\n{body}\n", encoding="utf-8")
    return path
