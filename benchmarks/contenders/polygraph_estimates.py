"""LM-Polygraph's estimators and normaliser, on the statistics in the file of answers."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from diskcache import Cache
from lm_polygraph import estimators as e
from lm_polygraph import stat_calculators as c
from lm_polygraph.normalizers.isotonic_pcc import IsotonicPCCNormalizer
from sentence_transformers import CrossEncoder
from transformers import BatchEncoding

from benchmarks.contenders.estimates import (
    NLI_ORDER,
    Answers,
    Estimate,
    Floats,
    Pair,
    Pairs,
    write_result,
)
from benchmarks.contenders.harness import read_job

CROSS_ENCODER = "cross-encoder/stsb-roberta-large"
NOTES = (
    "Its statistics are ptrue's. It would itself force a second token on every reply, and draw 10 "
    "samples from the 50 likeliest tokens; these are ptrue's samples, from all tokens.",
    "Probabilities come from IsotonicPCCNormalizer, given scores held to its fitted range.",
    "Left out, as they need further model calls or outputs that are not stored: PTrue (its prompt "
    "is not that of p_true), ClaimConditionedProbability, SAR, TokenSAR, SemanticDensity with the "
    "question, and those that read attention or whole distributions.",
    "MahalanobisDistanceSeq learns from the right answers among the fitting rows, by the last "
    "layer's state at their end, where it would itself take the mean over their tokens.",
)
_BATCH = 32
# All that its calculators of similarity ask of the answering model.
_MODEL = SimpleNamespace(device=lambda: "cpu", tokenizer=SimpleNamespace(added_tokens_decoder={}))


def statistics(record: Any) -> dict[str, Any]:
    """A batch of one row. As in its own calculator, an empty sample is skipped."""
    stats = {
        "greedy_texts": record["answer"],
        "greedy_log_likelihoods": record["logprobs"],
        "entropy": record["entropies"],
    }
    if record["samples"]:
        drawn = [i for i, text in enumerate(record["samples"]) if text]
        logprobs, finished = record["sample_logprobs"], record["sample_finished"]
        stats["sample_texts"] = [record["samples"][i] for i in drawn]
        stats["sample_log_probs"] = [sum(logprobs[i]) for i in drawn]
        # The estimators only count them, and the end of a reply is not one.
        stats["sample_tokens"] = [range(len(logprobs[i]) - finished[i]) for i in drawn]
    return {name: [value] for name, value in stats.items()}


def as_deberta(pairs: Pairs) -> Any:
    def network(batch: Sequence[Pair]) -> Any:
        return SimpleNamespace(logits=torch.from_numpy(pairs.predict(batch)))

    labels = {label.upper(): index for index, label in enumerate(NLI_ORDER)}
    network.config = SimpleNamespace(label2id=labels)
    return SimpleNamespace(
        deberta=network,
        deberta_tokenizer=lambda batch, **_: BatchEncoding({"batch": batch}),
        batch_size=_BATCH,
        device="cpu",
    )


def cross_encoded(records: Sequence[Any], folder: str) -> dict[Pair, tuple[float, int]]:
    """Every pair of a row's texts, from its default cross-encoder. They are stored as they come."""
    texts = [[one["answer"], *filter(None, one["samples"])] for one in records]
    pairs = dict.fromkeys(pair for row in texts for pair in product(row, row))
    model = CrossEncoder(CROSS_ENCODER)
    with Cache(folder) as stored:
        keys = {pair: repr((CROSS_ENCODER, *pair)) for pair in pairs}
        tokens = {pair: len(model.tokenizer.encode(*pair)) for pair in pairs}
        new = sorted((pair for pair in pairs if keys[pair] not in stored), key=tokens.get)
        for start in range(0, len(new), _BATCH):
            if start % (20 * _BATCH) == 0:
                print(f"Cross-encoder: {len(new) - start:,} pairs to go", file=sys.stderr)
            batch = new[start : start + _BATCH]
            for pair, score in zip(batch, model.predict(batch, batch_size=_BATCH), strict=True):
                stored[keys[pair]] = float(score)
        return {pair: (stored[keys[pair]], tokens[pair]) for pair in pairs}


def similarity(kind: type, pairs: Pairs) -> Any:
    """Given no tokens, its calculator skips the costly similarities that only TokenSAR reads."""
    calculator = kind()
    calculator.crossencoder, calculator.crossencoder_setup = pairs, True
    no_tokens = {"input_texts": [""], "greedy_tokens": [[]], "sample_tokens": [[]]}
    return lambda stats, texts, model: calculator(stats | no_tokens, texts, model)


def estimates(answers: Answers, similarities: Mapping[Pair, Any]) -> Iterator[Estimate]:
    def run(
        estimators: Sequence[Any], records: Sequence[Any], *calculators: Any, pairs: Any = None
    ) -> Iterator[Estimate]:
        sampled = records is not answers.records
        if sampled:
            records = [one for one in records if sum(map(bool, one["samples"])) > 1]
        rows = [statistics(record) for record in records]
        for stats, calculator in product(rows, calculators):
            stats.update(calculator(stats, [], _MODEL))
        for estimator in estimators:
            scores = answers.column(records, [-estimator(stats)[0] for stats in rows])
            yield Estimate(str(estimator), scores, sampled, pairs.read if pairs else {})

    free = [e.MaximumSequenceProbability(), e.Perplexity(), e.MeanTokenEntropy()]
    yield from run(free, answers.records)
    if answers.states is not None:
        learned = answers.states[answers.fits & (answers.correct == 1)]
        given = {"embeddings_decoder": answers.states, "train_embeddings_decoder": learned}
        estimator = e.MahalanobisDistanceSeq()
        yield Estimate(str(estimator), answers.column(answers.records, -estimator(given)), False)
    of_samples = [e.MonteCarloSequenceEntropy(), e.MonteCarloNormalizedSequenceEntropy()]
    yield from run([*of_samples, e.LexicalSimilarity(), e.DegMat("Jaccard_score")], answers.sampled)
    if answers.nli:
        graphs = [e.DegMat(), e.Eccentricity(), e.EigValLaplacian(), e.KernelLanguageEntropy()]
        matrix = c.SemanticMatrixCalculator(as_deberta(pairs := Pairs(answers.nli)))
        calculators = matrix, c.SemanticClassesCalculator()
        yield from run([e.SemanticEntropy(), *graphs], answers.costly, *calculators, pairs=pairs)
        matrix = c.GreedySemanticMatrixCalculator(as_deberta(pairs := Pairs(answers.nli)))
        yield from run([e.SemanticDensity(concat_input=False)], answers.costly, matrix, pairs=pairs)
    if similarities:
        for kind, estimators in (
            (c.GreedyCrossEncoderSimilarityMatrixCalculator, [e.CocoaMSP, e.CocoaPPL, e.CocoaMTE]),
            (c.CrossEncoderSimilarityMatrixCalculator, [e.SentenceSAR]),
        ):
            calculator = similarity(kind, pairs := Pairs(similarities))
            yield from run([make() for make in estimators], answers.costly, calculator, pairs=pairs)


def isotonic(fit: Floats, correct: Floats, scores: Floats) -> Floats:
    """It takes uncertainties, and outside their fitted range it gives an arbitrary step's value."""
    normaliser = IsotonicPCCNormalizer()
    normaliser.fit(correct, -fit)
    if len(normaliser.scaler.x) == 1:  # It cannot interpolate on a flat fit.
        return np.full(len(scores), normaliser.scaler.y[0])
    return normaliser.transform(np.clip(-scores, *normaliser.scaler.x[[0, -1]]))


def main() -> None:
    job = read_job()
    answers = Answers(job["answers"])
    similarities = cross_encoded(answers.costly, job["cache"]) if job["cross_encoder"] else {}
    notes = [*NOTES, f"The cross-encoder is its default, {CROSS_ENCODER}."]
    found = list(estimates(answers, similarities))
    write_result(
        answers.result("lm-polygraph", found, [isotonic], notes if similarities else NOTES)
    )


if __name__ == "__main__":
    main()
