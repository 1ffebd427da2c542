"""A real llama.cpp server on loopback, serving a SmolLM2 model converted from Hugging Face.

By hand: `python tests/llama_cpp.py [MODEL] [--port N]` prints the base URL and serves until Ctrl-C.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILD = Path(__file__).resolve().parents[1] / "build"


def find_server():
    """The program named by LLAMA_SERVER, or on the PATH, or put in place by `make llama.cpp`."""
    return (
        os.environ.get("LLAMA_SERVER")
        or shutil.which("llama-server")
        or shutil.which(BUILD / "llama.cpp/bin/llama-server")
    )


def convert(model_name, path, q8=False):
    """Write a SmolLM2 checkpoint as GGUF, in float32 unless `q8`: conda-forge's is slow at less."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def read(name):
        return json.loads(Path(hf_hub_download(model_name, name)).read_text(encoding="utf-8"))

    config, tokenizer = read("config.json"), read("tokenizer.json")
    partial = path.with_suffix(f".{os.getpid()}.partial")
    writer = gguf.GGUFWriter(partial, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_name(model_name)
    writer.add_file_type(gguf.LlamaFileType["MOSTLY_Q8_0" if q8 else "ALL_F32"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {added["content"] for added in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := read("tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(model_name, "model.safetensors")).items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head's rows, and transformers its halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).transpose(1, 2).flatten(0, 2)
        array = tensor.float().contiguous().numpy()
        kind = gguf.GGMLQuantizationType["Q8_0" if q8 and array.ndim == 2 else "F32"]
        own = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(own, gguf.quantize(array, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)


@contextmanager
def llama_server(model_name, folder, *, port=None, threads=1, slots=4, q8=None, env=None):
    """Serve a model under its own name, giving the base URL. `folder` keeps the weights and log.

    `q8` asks for Q8_0 weights, and holds the server's options in place of those for exact numbers.
    """
    program = find_server()
    if program is None:
        raise RuntimeError("There is no llama-server. Run `make llama.cpp`, or set LLAMA_SERVER.")
    weights = Path(folder) / f"{model_name.rpartition('/')[2]}{'-Q8_0' if q8 else ''}.gguf"
    if not weights.exists():
        weights.parent.mkdir(parents=True, exist_ok=True)
        convert(model_name, weights, bool(q8))
    if port is None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
    options = {"model": weights, "alias": model_name, "host": "127.0.0.1", "port": port}
    options |= {"threads": threads, "parallel": slots, "ctx-size": 4096 * slots, "cache-ram": 0}
    options |= q8 or {"cache-type-k": "f32", "cache-type-v": "f32", "flash-attn": "off"}
    command = [program, "--jinja", "--no-webui", "--offline"]
    for name, value in options.items():
        command += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    log = weights.with_suffix(f".{port}.log")
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=env)
    try:
        deadline = time.monotonic() + 180
        while not _healthy(port):
            if process.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-2000:]
                raise RuntimeError(f"llama-server did not start:\n{tail}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def _healthy(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", nargs="?", default=MODEL)
    parser.add_argument("--port", type=int)
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serving = llama_server(given.model, BUILD / "gguf", port=given.port, threads=given.threads)
    with suppress(KeyboardInterrupt), serving as base_url:
        print(base_url, flush=True)
        threading.Event().wait()
