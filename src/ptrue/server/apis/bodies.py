"""What clients send. These classes check a request, and describe it on the OpenAPI page."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from ptrue.server.errors import invalid

MAX_COMMENT = 10_000
MAX_CHOICES = 16
_OWN_FIELDS = frozenset(("model", "messages", "stream", "stream_options", "n", "ptrue"))


def _either(kinds: str) -> WrapValidator:
    """One message for a union, in place of one for each of its members."""

    def check(value: Any, usual: ValidatorFunctionWrapHandler) -> Any:
        try:
            return usual(value)
        except ValidationError:
            raise ValueError(f"Input should be {kinds}") from None

    return WrapValidator(check)


Texts = Annotated[str | list[str], _either("text or a list of texts")]
Content = Annotated[str | list[dict[str, Any]], _either("text or a list of parts")]
Sources = Annotated[
    str | list[str] | list[str | dict[str, Any]] | dict[str, Any],
    _either("text or a list of texts or records"),
]
Context = Annotated[Sources | None, Field(description="Text, or a list of passages or records.")]
Group = Annotated[str | None, Field(description="For a profile with a threshold for each group.")]


class _Open(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")


class _Closed(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Turn(_Open):
    role: str = Field(description="system, developer, user, assistant or tool.")
    content: Content | None = Field(None, description="Text, or a list of parts.")
    tool_calls: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None
    name: str | None = None


class Function(_Open):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = Field(None, description="A JSON schema.")


class Tool(_Open):
    type: str = "function"
    function: Function


def _functions_only(tool: Any, usual: ValidatorFunctionWrapHandler) -> Any:
    """A custom tool, or one that the provider runs, has a form of its own."""
    kind = tool.get("type") if isinstance(tool, dict) else None
    return tool if isinstance(kind, str) and kind != "function" else usual(tool)


AnyTool = Annotated[Tool, WrapValidator(_functions_only)]
Objects = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class StreamOptions(_Open):
    include_usage: bool | None = None


class GateOptions(_Closed):
    """The gateway's own part of a request."""

    context: Context = None
    group: Group = None
    fields: bool = Field(
        default=False, description="Give a confidence for each field of a JSON answer."
    )


class AnyRequest(_Open):
    """What the gateway must understand of a request, even if it only flags."""

    model: str | None = Field(None, description="It picks the route. A profile may replace it.")
    stream: bool | None = Field(None, description="The gateway's mode says when text is sent.")
    stream_options: StreamOptions | None = None
    n: int | None = Field(
        None,
        ge=1,
        le=MAX_CHOICES,
        description="On chat completions, each choice is gated.",
        json_schema_extra={"enum": [*range(1, MAX_CHOICES + 1), None]},
    )
    ptrue: GateOptions | None = None


class CompletionRequest(AnyRequest):
    """OpenAI's chat request. Fields that are not listed go to the model as they are."""

    messages: list[Turn] = Field(min_length=1, fail_fast=True)
    tools: Annotated[list[AnyTool], Field(fail_fast=True)] | None = None
    tool_choice: Annotated[str | dict[str, Any], _either("text or an object")] | None = None
    response_format: dict[str, Any] | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: Texts | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0)


class ResponsesRequest(AnyRequest):
    """A request of OpenAI's Responses API."""

    input: Annotated[str | Objects, _either("text or a list of items")] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: Objects | None = None
    text: dict[str, Any] | None = None
    reasoning: dict[str, Any] | None = None
    max_output_tokens: int | None = Field(None, ge=1)


class MessageTurn(_Open):
    role: str
    content: Content


class MessagesRequest(AnyRequest):
    """A request of Anthropic's Messages API."""

    messages: list[MessageTurn] = Field(min_length=1, fail_fast=True)
    system: Content | None = None
    tools: Objects | None = None
    tool_choice: dict[str, Any] | None = None
    max_tokens: int | None = Field(None, ge=1)


class CheckRequest(_Closed):
    """A chat request and the completion that it got elsewhere."""

    request: CompletionRequest
    completion: dict[str, Any]


class ScoreRequest(_Closed):
    """An answer from anywhere, with either a question or messages."""

    question: str | None = None
    messages: Annotated[list[Turn], Field(min_length=1, fail_fast=True)] | None = None
    answer: str
    context: Context = None
    group: Group = None
    support: bool = Field(False, description="Ask whether the context backs the answer.")
    model: str | None = Field(None, description="It picks the route, whose model judges.")

    @model_validator(mode="after")
    def _asks_once(self) -> Self:
        if (self.question is None) == (self.messages is None):
            raise ValueError("Give either a question or messages")
        return self


class FeedbackRequest(_Closed):
    id: str = Field(description="The id of a completion or a score.")
    correct: bool
    comment: str | None = Field(None, max_length=MAX_COMMENT)


Body = TypeVar("Body", bound=BaseModel)


def checked(kind: type[Body], content: Any) -> Body:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise invalid(error.errors(include_url=False, include_input=False)[0]) from None


def passed_on(content: dict[str, Any]) -> dict[str, Any]:
    """The fields of a chat request that are the model's business."""
    return {name: value for name, value in content.items() if name not in _OWN_FIELDS}
