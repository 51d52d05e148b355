"""A tiny Llama with random weights, and a loopback stand-in for the Hub that serves files."""

import hashlib
import json
import struct
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np

WIDTH, HEADS, KEY_HEADS = 64, 4, 2
COMMIT = "c" * 40
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"


def tiny_weights():
    keys = WIDTH // HEADS * KEY_HEADS
    shapes = {
        "embed_tokens": (288, WIDTH),
        "norm": (WIDTH,),
        "layers.0.input_layernorm": (WIDTH,),
        "layers.0.post_attention_layernorm": (WIDTH,),
        "layers.0.self_attn.q_proj": (WIDTH, WIDTH),
        "layers.0.self_attn.k_proj": (keys, WIDTH),
        "layers.0.self_attn.v_proj": (keys, WIDTH),
        "layers.0.self_attn.o_proj": (WIDTH, WIDTH),
        "layers.0.mlp.gate_proj": (48, WIDTH),
        "layers.0.mlp.up_proj": (48, WIDTH),
        "layers.0.mlp.down_proj": (WIDTH, 48),
    }
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": random.uniform(-1, 1, shape).astype(np.float16)
        for name, shape in shapes.items()
    }


def safetensors(weights):
    header, data = {}, b""
    for name, values in weights.items():
        offsets = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": "F16", "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def tiny_llama(*, template=CHATML, splitter="ByteLevel", **config):
    """The files of a repository, by name."""
    # Byte-level BPE spells the 188 printable bytes as themselves, and the rest from U+0100 on.
    letters = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    tokens = ["<|im_start|>", "<|im_end|>", *letters, "ab"]
    documents = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": 288,
            "hidden_size": WIDTH,
            "intermediate_size": 48,
            "num_hidden_layers": 1,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KEY_HEADS,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "bos_token_id": 0,
            "eos_token_id": 1,
        }
        | config,
        "tokenizer.json": {
            "added_tokens": [{"id": n, "content": tokens[n], "special": True} for n in (0, 1)],
            "pre_tokenizer": {"type": splitter},
            "model": {
                "type": "BPE",
                "vocab": {token: number for number, token in enumerate(tokens)},
                "merges": ["a b"],
            },
        },
        "tokenizer_config.json": {"chat_template": template},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": safetensors(tiny_weights())}


class Hub(ThreadingHTTPServer):
    """Holds the one repository `acme/tiny`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        self.server.requests.append(path)
        if "acme/tiny" not in path:
            self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif "/resolve/" in path:
            body = files[path.split(f"/{COMMIT}/")[1]]
            etag = hashlib.sha256(body).hexdigest()
            self.reply(200, body, {"X-Repo-Commit": COMMIT, "ETag": etag})
        elif "/tree/" in path:
            tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
            self.reply(200, json.dumps(tree).encode(), {})
        else:
            self.reply(200, json.dumps({"id": "acme/tiny", "sha": COMMIT}).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass
