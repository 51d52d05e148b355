import gguf
import pytest

from greenroom.local import DEFAULT_MODEL, LocalModelError
from greenroom.local.hub import Repository
from greenroom.local.progress import Meter
from greenroom.local.weights import find_weights
from tests.local.models import tiny_llama


def test_the_size_is_said_first_and_a_cached_model_needs_no_network(hub, capsys):
    hub.files = tiny_llama()
    path = find_weights("acme/tiny")
    assert capsys.readouterr().err.startswith("Downloading acme/tiny, once: 81.")
    hub.requests.clear()
    assert find_weights("acme/tiny") == path
    assert hub.requests == []
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("step", ["download", "conversion"])
def test_an_interrupted_step_leaves_no_broken_cache(hub, tmp_path, monkeypatch, step):
    def interrupt(meter, count):
        if (meter.desc == "Converting") == (step == "conversion"):
            raise KeyboardInterrupt

    hub.files = tiny_llama()
    with monkeypatch.context() as patch:
        patch.setattr(Meter, "update", interrupt)
        with pytest.raises(KeyboardInterrupt):
            find_weights("acme/tiny")
    assert not {".gguf", ".partial", ".incomplete"} & {file.suffix for file in tmp_path.rglob("*")}
    assert len(gguf.GGUFReader(find_weights("acme/tiny")).tensors) == 11


@pytest.mark.parametrize("is_published", [True, False])
def test_a_ready_made_gguf_is_preferred_where_the_hub_gives_it(hub, monkeypatch, is_published):
    def repository(name):
        is_converted = name.endswith("-GGUF")
        if is_converted and not is_published:
            raise LocalModelError("refused")
        hub.files = {"tiny-Q4_K_M.gguf": b"GGUF"} if is_converted else tiny_llama()
        return Repository("acme/tiny")

    monkeypatch.setattr("greenroom.local.weights.Repository", repository)
    assert find_weights(DEFAULT_MODEL).name == (
        "tiny-Q4_K_M.gguf" if is_published else "model.gguf"
    )


def test_a_model_deleted_from_the_cache_is_made_again(hub):
    hub.files = tiny_llama()
    find_weights("acme/tiny").unlink()
    assert find_weights("acme/tiny").is_file()


def test_another_architecture_is_refused_before_its_weights_are_downloaded(hub):
    hub.files = tiny_llama(model_type="qwen2")
    with pytest.raises(LocalModelError, match=r"'qwen2'.*GGUF"):
        find_weights("acme/tiny")
    assert not any("safetensors" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("files", "choice", "fetched"),
    [
        (["a-f16.gguf", "mmproj-a.gguf", "model.safetensors"], "", ["a-f16.gguf"]),
        (["a-q8_0.gguf", "a-q4_k_m.gguf"], "", ["a-q4_k_m.gguf"]),
        (["a-q8_0.gguf", "a-q4_k_m.gguf"], ":Q8_0", ["a-q8_0.gguf"]),
        (["a.gguf", "beta.gguf"], ":a.gguf", ["a.gguf"]),
        (parts := ["a-00001-of-00002.gguf", "a-00002-of-00002.gguf"], "", parts),
    ],
)
def test_only_the_chosen_gguf_is_downloaded(hub, files, choice, fetched):
    hub.files = {name: name.encode() for name in files}
    path = find_weights(f"acme/tiny{choice}")
    assert path.name == fetched[0]
    assert sorted(file.name for file in path.parent.iterdir()) == fetched


@pytest.mark.parametrize(
    ("name", "files", "reason"),
    [
        ("acme/tiny", ["a.gguf", "b.gguf"], r"acme/tiny:FILE; it has a\.gguf, b\.gguf"),
        ("acme/tiny", ["README.md"], "neither GGUF nor safetensors"),
        ("acme/absent", [], "the Hub has no model acme/absent"),
        ("acme/absent.gguf", [], "there is no file"),
        ("tiny", [], "OWNER/NAME"),
    ],
)
def test_a_name_that_gives_no_model_says_why(hub, name, files, reason):
    hub.files = dict.fromkeys(files, b"x")
    with pytest.raises(LocalModelError, match=reason):
        find_weights(name)


def test_being_offline_without_a_cached_copy_is_one_line(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(LocalModelError, match=r"^could not download acme/tiny: [^\n]*$"):
        find_weights("acme/tiny")


def test_progress_is_plain_lines_when_piped(capsys):
    with Meter(desc="Converting", total=4) as meter:
        meter.update(1)
        meter.refresh()
    assert capsys.readouterr().err == "Converting: 25%\n"
