"""Tiny random models saved as folders, and transformers' own results to hold ptrue's against."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from ptrue.runs.scheduler import run_jobs

TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
SIZES = {
    "vocab_size": 258,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}


def byte_tokenizer(**settings):
    symbols = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    bytewise = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=bytewise, bos_token="<s>", eos_token="</s>", **settings
    )


def save_tiny(folder, kind="llama", dtype=torch.bfloat16, chat=True, seed=0, **settings):
    byte_tokenizer(chat_template=TEMPLATE if chat else None).save_pretrained(folder)
    torch.manual_seed(seed)
    config = AutoConfig.for_model(kind, **SIZES | settings)
    AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder)
    return str(folder)


def serve(model, requests, store=None):
    def job(request):
        (reply,) = yield [request]
        return reply

    replies = dict(run_jobs(model, map(job, requests), store))
    return [replies[index] for index in range(len(requests))]


def plain_network(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


@torch.inference_mode()
def plain_pass(network, tokens):
    """Log-probabilities after each token, and the last hidden states: no cache, no batch."""
    output = network(torch.tensor([tokens]), use_cache=False, output_hidden_states=True)
    return output.logits[0].log_softmax(-1), output.hidden_states[-1][0]
