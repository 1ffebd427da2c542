"""Which of a user's request fields go with which request, and to which server."""

from collections.abc import Mapping
from typing import Any

from ptrue.data.records import Fields

# What an answer may call or read, its form, its length and its sampling. Any other field, such as
# one for privacy, routing or thinking, is taken to be meant for the server.
_OF_THE_ANSWER = frozenset(
    """
    tools tool_choice parallel_tool_calls functions function_call max_tool_calls
    web_search_options search_parameters enable_search plugins documents data_sources
    response_format modalities audio prediction verbosity grammar json_schema regex ebnf
    structured_outputs prompt suffix echo continue_final_message add_generation_prompt
    max_tokens max_completion_tokens max_output_tokens n_predict min_tokens ignore_eos
    stop stop_sequences stop_token_ids include_stop_str_in_output no_stop_trim
    temperature seed random_seed top_p top_k top_a min_p typical_p top_n_sigma samplers best_of
    use_beam_search logit_bias bad_words allowed_token_ids repeat_last_n
    logprobs top_logprobs prompt_logprobs n_probs post_sampling_probs
    """.split()  # noqa: SIM905
)
_FAMILIES = ("guided_", "mirostat", "dry_", "xtc_", "dynatemp_")


def for_the_server(fields: Mapping[str, Any] | None) -> Fields | None:
    """Those that go with every request to the server, and so with verdicts too."""
    kept = {
        name: value
        for name, value in (fields or {}).items()
        if not (name in _OF_THE_ANSWER or name.startswith(_FAMILIES) or name.endswith("_penalty"))
    }
    return Fields(kept) if kept else None
