import gguf
import numpy as np
import pytest

from greenroom.local import LocalModelError
from greenroom.local.template import template_for
from tests.local.models import safetensors, tiny_llama, tiny_weights


def read(path, name):
    tensor = next(each for each in gguf.GGUFReader(path).tensors if each.name == name)
    return tensor.tensor_type.name, gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.mark.parametrize(
    ("source", "name", "stored_as"),
    [
        ("layers.0.self_attn.v_proj", "blk.0.attn_v", "Q8_0"),
        ("layers.0.mlp.down_proj", "blk.0.ffn_down", "F32"),
        ("norm", "output_norm", "F32"),
    ],
)
def test_values_survive_and_only_whole_blocks_are_quantised(convert, source, name, stored_as):
    kind, values = read(convert(), f"{name}.weight")
    assert kind == stored_as
    assert np.allclose(values, tiny_weights()[f"model.{source}.weight"], atol=0.01)


@pytest.mark.parametrize("projection", ["q", "k"])
def test_the_halves_of_each_query_and_key_head_are_interleaved(convert, projection):
    _, values = read(convert(), f"blk.0.attn_{projection}.weight")
    source = tiny_weights()[f"model.layers.0.self_attn.{projection}_proj.weight"]
    assert np.allclose(values[[0, 1, 2, 3, 16, 17]], source[[0, 8, 1, 9, 16, 24]], atol=0.01)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (tiny_llama(model_type="gpt2"), "architecture is 'gpt2'"),
        (tiny_llama(rope_scaling={"rope_type": "llama3"}), "scaled rotary"),
        (tiny_llama(splitter="Metaspace"), "tokenizer"),
        (tiny_llama() | {"config.json": b"{"}, "damaged"),
        (tiny_llama() | {"model.safetensors": tiny_llama()["model.safetensors"][:-9]}, "damaged"),
        (tiny_llama() | {"model.safetensors": safetensors({"odd": np.ones(2, "f2")})}, "'odd'"),
        ({"config.json": tiny_llama()["config.json"]}, "tokenizer.json is missing"),
    ],
)
def test_what_cannot_be_converted_says_why_and_leaves_no_file(convert, tmp_path, files, reason):
    with pytest.raises(LocalModelError, match=reason):
        convert(files)
    assert not list(tmp_path.glob("tiny.*"))


def test_a_template_is_replaced_only_when_it_is_chatml_without_tools(convert):
    assert "<tool_call>" in template_for(convert())
    assert template_for(convert(tiny_llama(template="{{ tools }}"))) == "{{ tools }}"
    assert template_for(convert(tiny_llama(template="[INST]"))) is None


def test_smollm3_gets_four_bits_and_a_template_that_keeps_its_calls(convert):
    path = convert(tiny_llama(model_type="smollm3", template="/no_think {{ xml_tools }}"))
    assert [read(path, f"{name}.weight")[0] for name in ("blk.0.attn_v", "token_embd")] == [
        "Q4_0",
        "Q8_0",
    ]
    assert "message.tool_calls" in template_for(path)
