"""Other classifiers and taggers as observers, on tiny random weights."""

import pytest
import torch
from observer.test_text import INVENTED, QUESTION, RETURNS
from tiny import save_tiny, serve
from tokenizers import processors
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

import ptrue
from ptrue.models.classifier import NLI_LABELS, Classifier
from ptrue.models.protocol import Classify

SIZES = {"vocab_size": 258, "hidden_size": 32, "intermediate_size": 48, "pad_token_id": 1}
SIZES |= {"num_hidden_layers": 6, "num_attention_heads": 4, "initializer_range": 0.2}
DEBERTA = {"relative_attention": True, "share_att_key": True, "position_buckets": 16}
DEBERTA |= {"pos_att_type": ["p2c", "c2p"], "position_biased_input": False}
DEBERTA |= {"norm_rel_ebd": "layer_norm", "pooler_hidden_size": 32}


@pytest.fixture
def tiny_observers(tmp_path):
    def make(kind, labels, tags=False, **settings):
        folder = save_tiny(tmp_path / kind)
        tokenizer = AutoTokenizer.from_pretrained(folder, pad_token="</s>")
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 1)]
        )
        tokenizer.save_pretrained(folder)
        names = {"id2label": dict(enumerate(labels))}
        config = AutoConfig.for_model(kind, **SIZES | names | settings)
        maker = AutoModelForTokenClassification if tags else AutoModelForSequenceClassification
        (network := maker.from_config(config).eval()).save_pretrained(folder)
        return folder, tokenizer, network

    return make


@torch.inference_mode()
def plain(tokenizer, network, first, second):
    return network(tokenizer(first, second, return_tensors="pt").input_ids).logits[0]


def test_the_unpadded_pass_matches_transformers(tiny_observers):
    folder, *made = tiny_observers("deberta-v2", NLI_LABELS, **DEBERTA)
    pairs = [(RETURNS, INVENTED), ("Short.", "Yes."), (RETURNS * 3, QUESTION)]
    found = serve(Classifier(folder, "", Classify), [Classify(*x, NLI_LABELS) for x in pairs])
    for pair, reply in zip(pairs, found, strict=True):
        assert reply.logprobs == pytest.approx(plain(*made, *pair).log_softmax(-1), abs=1e-4)


@pytest.mark.parametrize(
    ("labels", "sound"),
    [
        (("contradiction", "entailment", "neutral"), lambda x: x.softmax(-1)[1]),
        (("LABEL_0", "LABEL_1"), lambda x: x.softmax(-1)[1]),
        (("hallucinated", "other"), lambda x: x.softmax(-1)[1]),
        (("LABEL_0",), lambda x: x.sigmoid()[0]),
    ],
)
def test_a_pair_classifiers_own_verdict_is_used_uncalibrated(tiny_observers, labels, sound):
    folder, *made = tiny_observers("deberta-v2", labels)
    result = ptrue.load(observer=folder).score(QUESTION, INVENTED, context=RETURNS)
    assert result.confidence == pytest.approx(float(sound(plain(*made, RETURNS, INVENTED))), 1e-3)
    assert (result.calibrated, "no head was trained" in result.reason) == (False, True)


def test_a_tagger_reads_lettucedetects_prompt(tiny_observers):
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 1)
    folder, *made = tiny_observers("modernbert", ("LABEL_0", "LABEL_1"), tags=True, **special)
    guard = ptrue.load(observer=folder)
    prompt = f"Summarize the following text:\npassage 1: {RETURNS}\noutput:"
    faults = plain(*made, prompt, INVENTED).softmax(-1)[-len(INVENTED.encode()) - 1 : -1, 1]
    result = guard.score("", INVENTED, context=RETURNS)
    assert result.confidence == pytest.approx(1 - float(faults.max()), abs=1e-4)


def test_a_model_that_is_no_observer_is_refused(tiny_observers, tmp_path):
    with pytest.raises(ptrue.InputError, match="it is a LlamaForCausalLM"):
        ptrue.load(observer=save_tiny(tmp_path / "writer"))
    with pytest.raises(ptrue.InputError, match=r"none of its labels \(joy, anger\)"):
        ptrue.load(observer=tiny_observers("deberta-v2", ("joy", "anger"))[0])
