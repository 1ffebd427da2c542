"""A shop's assistant behind a gateway with the shipped observer, asked in any of three formats."""

import json
from contextlib import contextmanager

from gateway import in_thread
from provider import ALL, Provider, Turn, text_in, text_of

import ptrue

RETURNS = "Unused goods may be returned within 30 days of delivery."
SHIPPING = "Every order ships from the warehouse in Leeds."
INVENTED = "A courier from Glasgow collects 12 parcels every Tuesday for £9."
POLICY, QUESTION = f"{SHIPPING} {RETURNS}", "Can I return it?"
REQUEST, DONE = "Refund order AB1042.", "The refund of 40 euros was sent to your card."
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
REFUND = {"name": "refund_order", "description": "Refund an order.", "parameters": ORDER}
CHAT, RESPONSES, MESSAGES = ALL
MODES = ("hold", "flag", "checked")


def assistant(body):
    """It answers from the policy, or calls the tool and then repeats its result."""
    said = json.dumps(body)
    if DONE in said:
        return Turn(DONE)
    return Turn(calls=[("refund_order", {"order": "AB1042"})]) if REQUEST in said else Turn(POLICY)


@contextmanager
def shop(folder, routes=ALL, profile="grounded", guard=None, **options):
    """`options` are those of `create_app`, and `guard` holds those of `load`."""
    with Provider(routes) as provider:
        provider.script = assistant
        loaded = ptrue.load(profile, base_url=provider.base_url, **guard or {})
        with in_thread(loaded, folder / "gateway.sqlite", **options) as running:
            running.stub = provider
            yield running


def body_for(route, question=QUESTION, system=POLICY, tools=False, **more):
    user = [{"role": "user", "content": question}]
    if route == CHAT:
        body = {"messages": [{"role": "system", "content": system}, *user]}
        tool = {"type": "function", "function": REFUND}
    elif route == RESPONSES:
        body, tool = {"instructions": system, "input": user}, {"type": "function", **REFUND}
    else:
        body = {"system": system, "messages": user, "max_tokens": 200}
        tool = {"name": "refund_order", "description": "Refund an order.", "input_schema": ORDER}
    return {"model": "theirs"} | body | ({"tools": [tool]} if tools else {}) | more


def ask(gateway, route, *arguments, **options):
    return gateway.http.post(f"/v1{route}", json=body_for(route, *arguments, **options))


def events_in(lines):
    data = (line.removeprefix("data: ") for line in lines if line.startswith("data: "))
    return (json.loads(one) for one in data if one != "[DONE]")


def read(response):
    """The text, the verdict and any error, of a whole reply or a stream."""
    if "event-stream" in response.headers["content-type"]:
        events = list(events_in(response.text.splitlines()))
        verdicts = [found for one in events if (found := one.get("response", one).get("ptrue"))]
        return "".join(map(text_in, events)), (verdicts or [None])[-1], events[-1].get("error")
    reply = response.json()
    items = [part for item in reply.get("output", ()) for part in item.get("content", ())]
    parts = [part.get("text", "") for part in [*items, *reply.get("content", ())]]
    parts += [text_of(choice["message"]) for choice in reply.get("choices", ())]
    return "".join(parts), reply.get("ptrue"), reply.get("error")
