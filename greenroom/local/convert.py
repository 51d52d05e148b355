"""This module converts Llama and SmolLM3 safetensors to a GGUF file, with NumPy alone."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from greenroom.local.errors import Unconvertible
from greenroom.local.progress import Meter
from greenroom.local.vocabulary import Vocabulary

_SOURCE_FORMATS = ("BF16", "F16", "F32")
# SmolLM3 has 3B parameters: at 4 bits it fits in 2 GB, and a laptop's CPU can keep up.
_ARCHITECTURES = {
    "llama": (Format.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
    "smollm3": (Format.Q4_0, gguf.LlamaFileType.MOSTLY_Q4_0),
}
_BLOCK = gguf.GGML_QUANT_SIZES[Format.Q8_0][0]


class Conversion:
    """This converts one model. It can refuse the model before the weights are downloaded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with _malformed():
            config = json.loads((folder / "config.json").read_bytes())
            if (architecture := config.get("model_type")) not in _ARCHITECTURES:
                known = " or ".join(map(repr, _ARCHITECTURES))
                raise Unconvertible(f"their architecture is {architecture!r}, not {known}")
            rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
            if rope.get("rope_type", rope.get("type", "default")) != "default":
                raise Unconvertible("they use scaled rotary positions")
            self._vocabulary = Vocabulary(folder, config["vocab_size"])
            self._heads: int = config["num_attention_heads"]
        self._key_heads: int = config.get("num_key_value_heads") or self._heads
        self._rope_theta: float = rope.get("rope_theta") or config.get("rope_theta", 10_000.0)
        self._config = config
        self._architecture: str = architecture
        self._format, self._file_type = _ARCHITECTURES[architecture]

    def write(self, target: Path) -> None:
        """Write the file, holding one tensor at a time. `target` appears only once it is whole."""
        partial = target.with_suffix(".partial")
        try:
            with _malformed(), closing(gguf.GGUFWriter(partial, self._architecture)) as writer:
                self._describe(writer)
                self._vocabulary.write(writer)
                self._write_tensors(writer, dict(self._tensors()))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _describe(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        head_size = config.get("head_dim") or config["hidden_size"] // self._heads
        writer.add_file_type(self._file_type)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(self._key_heads)
        writer.add_key_length(head_size)
        writer.add_value_length(head_size)
        writer.add_rope_dimension_count(head_size)
        writer.add_rope_freq_base(self._rope_theta)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    def _tensors(self) -> Iterator[tuple[str, LocalTensor]]:
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        for file in sorted(self._folder.glob("model*.safetensors")):
            for source_name, tensor in SafetensorsLocal(file).tensors.items():
                if source_name.endswith(".inv_freq"):  # llama.cpp computes these itself.
                    continue
                name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
                if name is None or tensor.dtype not in _SOURCE_FORMATS:
                    raise Unconvertible(f"the tensor {source_name!r} ({tensor.dtype}) is unknown")
                yield name, tensor

    def _write_tensors(self, writer: gguf.GGUFWriter, tensors: dict[str, LocalTensor]) -> None:
        if not tensors:
            raise Unconvertible("there is no model*.safetensors file")
        for name, tensor in tensors.items():
            stored_as = self._format_for(name, tensor)
            size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, stored_as)))
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, stored_as)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        total = sum(tensor.data_range.size for tensor in tensors.values())
        with Meter(desc="Converting", total=total) as meter:
            for name, tensor in tensors.items():
                rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
                values = gguf.dequantize(rows, Format[tensor.dtype])
                if ".attn_q." in name:
                    values = _pair_rotary_rows(values, self._heads)
                elif ".attn_k." in name:
                    values = _pair_rotary_rows(values, self._key_heads)
                writer.write_tensor_data(gguf.quantize(values, self._format_for(name, tensor)))
                meter.update(tensor.data_range.size)

    def _format_for(self, name: str, tensor: LocalTensor) -> Format:
        if len(tensor.shape) != 2 or tensor.shape[-1] % _BLOCK:
            return Format.F32
        # The embeddings choose each token, and lose the most from fewer bits.
        return self._format if name.startswith("blk.") else Format.Q8_0


def _pair_rotary_rows(values: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates a head's first half with its second; llama.cpp rotates neighbours."""
    halves = values.reshape(heads, 2, -1, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)


@contextmanager
def _malformed() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Unconvertible(f"{Path(error.filename).name} is missing") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unconvertible(f"a file is damaged or incomplete ({error!r:.200})") from error
