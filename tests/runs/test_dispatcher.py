import asyncio
import threading

import pytest
from scripted import ScriptedModel

from ptrue.errors import PtrueError
from ptrue.models.protocol import Generate, Routed
from ptrue.runs.dispatcher import Dispatcher


def answering(model, number):
    (reply,) = yield [Routed(model, Generate(f"Question {number}?", 8))]
    return reply.text


async def queued(dispatcher, model, lock, count):
    """Tasks whose requests have all been made, but not yet served."""
    with lock:
        tasks = [asyncio.create_task(dispatcher.run(answering(model, n))) for n in range(count)]
        await asyncio.sleep(0)
        tasks[0].cancel()
        await asyncio.wait(tasks[:1])
    return tasks


def test_waiting_requests_share_a_batch_and_a_cancelled_one_is_not_computed():
    model, lock, batches = ScriptedModel(), threading.Lock(), []
    step = model.step
    model.step = lambda: batches.append(len(model._open)) or step()

    async def main():
        return await asyncio.gather(*(await queued(Dispatcher(lock), model, lock, 6))[1:])

    assert asyncio.run(main()) == [model.answer(n) for n in range(1, 6)]
    assert batches == [5]


def test_a_failed_batch_reaches_its_callers_and_the_next_one_runs():
    model, dispatcher = ScriptedModel(), Dispatcher(threading.Lock())

    def fail(request):
        raise PtrueError("Out of memory.")

    model.override = fail
    with pytest.raises(PtrueError, match="Out of memory"):
        asyncio.run(dispatcher.run(answering(model, 1)))
    model.override = lambda request: None
    assert asyncio.run(dispatcher.run(answering(model, 1))) == model.answer(1)
