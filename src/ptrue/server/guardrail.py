"""A guardrail for LiteLLM's proxy, which has a ptrue gateway judge each chat completion.

It imports nothing else of ptrue, so the proxy's environment needs no model and no extra.
"""

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any

import httpx
import litellm
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.types.guardrails import GuardrailEventHooks
from litellm.types.llms.openai import ResponsesAPIResponse
from litellm.types.utils import ModelResponse, ModelResponseStream, StreamingChoices

__all__ = ["Guardrail"]

_READ = ("model", "messages", "tools", "tool_choice", "response_format", "n")
_SECONDS = 120


class Guardrail(CustomGuardrail):
    """`api_base` is the gateway's base URL, and `api_key` one of its client keys."""

    def __init__(self, api_base: str | None = None, api_key: str | None = None, **rest: Any):
        if not api_base:
            raise ValueError("Give the guardrail an api_base, such as http://127.0.0.1:8000/v1.")
        rest["supported_event_hooks"] = [GuardrailEventHooks.post_call]
        super().__init__(**rest)
        self._url = f"{api_base.rstrip('/')}/check"
        headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._http = httpx.AsyncClient(headers=headers, timeout=_SECONDS)

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: Any, response: Any
    ) -> Any:
        if isinstance(response, ModelResponse):
            released = await self._check(data, response)
            response.choices = ModelResponse(choices=released["choices"]).choices
            if released["ptrue"]["held"]:  # Citations and the like may quote the answer.
                (response.model_extra or {}).pop("citations", None)
            response.ptrue = released["ptrue"]  # type: ignore[attr-defined]
        elif isinstance(response, ResponsesAPIResponse) or _is_anthropics(response):
            raise _not_chat(data)
        return response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: AsyncIterable[Any], request_data: dict[str, Any]
    ) -> AsyncGenerator[Any]:
        chunks = []
        async for chunk in response:
            if not isinstance(chunk, ModelResponseStream):
                raise _not_chat(request_data)
            chunks.append(chunk)
        if not isinstance(whole := litellm.stream_chunk_builder(chunks), ModelResponse):
            return
        released = await self._check(request_data, whole)
        about = {"id": whole.id, "model": whole.model, "ptrue": released["ptrue"]}
        for index, choice in enumerate(released["choices"]):
            calls = enumerate(choice["message"].get("tool_calls") or ())
            numbered = [call | {"index": place} for place, call in calls]
            delta = choice["message"] | {"tool_calls": numbered or None}
            ending = StreamingChoices(choice["finish_reason"], index)
            yield ModelResponseStream(choices=[StreamingChoices(None, index, delta)], **about)
            yield ModelResponseStream(choices=[ending], **about)
        if (request_data.get("stream_options") or {}).get("include_usage"):
            yield ModelResponseStream(choices=[], usage=getattr(whole, "usage", None), **about)

    async def _check(self, data: dict[str, Any], response: ModelResponse) -> dict[str, Any]:
        """If the gateway cannot be asked, nothing is released."""
        request = {name: data[name] for name in _READ if data.get(name) is not None}
        if options := (data.get("metadata") or {}).get("ptrue"):
            request["ptrue"] = options
        body = {"request": request, "completion": response.model_dump(mode="json")}
        try:
            reply = await self._http.post(self._url, json=body)
            released: dict[str, Any] = reply.json()
            cause = released["error"]["message"] if reply.is_error else None
        except (httpx.HTTPError, KeyError, TypeError, ValueError) as error:
            cause = f"It could not be reached, or gave no verdict ({type(error).__name__})."
        if cause:
            message = f"The ptrue gateway did not judge the answer. {cause}"
            raise litellm.exceptions.ServiceUnavailableError(
                message, "ptrue", data.get("model", "")
            )
        return released


def _is_anthropics(response: Any) -> bool:
    return isinstance(response, dict) and response.get("type") == "message"


def _not_chat(data: dict[str, Any]) -> Exception:
    message = (
        "The ptrue guardrail judges only chat completions. For the Responses and Messages APIs, "
        "put the ptrue gateway in front of this proxy."
    )
    return litellm.exceptions.BadRequestError(message, data.get("model", ""), "ptrue")
