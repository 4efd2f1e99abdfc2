"""Generation and streaming under asyncio."""

import asyncio
import threading

import pytest
from harness import ENDLESS

import pellucid

FIELDS = {"seed": 3, "max_tokens": 12, "min_tokens": 12, "logprobs": True}


class Counter:
    """A stage that shows whether its request still runs."""

    calls = 0

    def __call__(self, logits, tokens):
        self.calls += 1
        return logits

    async def has_stopped(self, model):
        # A request that still ran would take a step in each pass of the second.
        await model.agenerate("Hi", **FIELDS)
        before = self.calls
        await model.agenerate("Hi", **FIELDS)
        return 0 < before == self.calls


def test_many_at_once_give_what_generate_gives_without_a_thread_each(model):
    prompts = [f"Hello {number}" for number in range(100)]
    threads = []

    def count_threads(logits, tokens):
        threads.append(threading.active_count())
        return logits

    async def main():
        watched = model.agenerate("Hi", stages=[count_threads], **FIELDS)
        return await asyncio.gather(*(model.agenerate(prompt, **FIELDS) for prompt in prompts), watched)

    found = asyncio.run(main())[:-1]
    assert [reply.choices for reply in found] == [it.choices for it in model.generate_many(prompts, **FIELDS)]
    assert max(threads) < 50


def test_deltas_join_to_the_reply(model):
    async def main():
        stream = model.astream("Hello", **FIELDS)
        return "".join([delta.text async for delta in stream]), await stream.reply()

    text, reply = asyncio.run(main())
    assert text == reply.text == model.generate("Hello", **FIELDS).text


async def cancel_the_task(model, counter):
    task = asyncio.create_task(model.agenerate("Hi", stages=[counter], **ENDLESS))
    while not counter.calls:
        await asyncio.sleep(0.001)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def time_out_while_reading(model, counter):
    stream = model.astream("Hi", stages=[counter], logprobs=True, **ENDLESS)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            async for _ in stream:
                timeout.reschedule(0)
    return stream


async def leave_the_block(model, counter):
    async with model.astream("Hi", stages=[counter], logprobs=True, **ENDLESS) as stream:
        await anext(stream)
    with pytest.raises(pellucid.GenerationError, match="closed"):
        await stream.reply()
    return stream


async def break_out(model, counter):
    async for _ in model.astream("Hi", stages=[counter], logprobs=True, **ENDLESS):
        break


async def close_under_a_reader(model, counter):
    stream = model.astream("Hi", stages=[counter], **ENDLESS)
    reader = asyncio.create_task(stream.reply())
    while not counter.calls:
        await asyncio.sleep(0.001)
    await stream.aclose()
    with pytest.raises(pellucid.GenerationError, match="closed"):
        await reader
    return stream


@pytest.mark.parametrize(
    "way", [cancel_the_task, time_out_while_reading, leave_the_block, break_out, close_under_a_reader]
)
def test_the_request_stops_when_nobody_waits_for_it(model, way):
    async def main():
        counter = Counter()
        _still_held = await way(model, counter)
        return await counter.has_stopped(model)

    assert asyncio.run(main())


def test_errors_are_those_of_generate(model):
    with pytest.raises(pellucid.InvalidRequestError) as refused:
        asyncio.run(model.agenerate("Hi", top_p=7))
    assert refused.value.param == "top_p"
    with pytest.raises(pellucid.StageError) as failed:
        asyncio.run(model.agenerate("Hi", stages=[lambda logits, tokens: 1 / 0]))
    assert isinstance(failed.value.__cause__, ZeroDivisionError)


def test_python_exits_cleanly_with_a_stream_in_flight(python):
    program = f"""
        import asyncio
        async def main():
            stream = model.astream("Hi", logprobs=True, **{ENDLESS})
            await anext(stream)
            return stream
        kept = asyncio.run(main())
        print("leaving")
    """
    assert python(program) == "leaving\n"
