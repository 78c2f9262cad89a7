"""The chat proxy: what reaches the model, and what comes back."""

import asyncio
import gzip
import json
import logging

import httpx
import pytest
from openai import AsyncOpenAI
from starlette.responses import JSONResponse, Response

from tests.helpers.chat import (
    KEY,
    SYSTEM,
    Conversation,
    Held,
    assistant,
    chat_url,
    post,
    user,
    words_of,
)
from tests.helpers.relay import eventually, relay
from tests.sidecar.test_relay_openai import turns
from voice_context import InputError, VoiceContext
from voice_context._api import views
from voice_context._live.chat_call import ChatCall

DOG = "My dog is called Biscuit."
LOOK_UP = [{"id": "t1", "type": "function", "function": {"name": "find", "arguments": "{}"}}]
FOUND = [
    {"role": "assistant", "content": None, "tool_calls": LOOK_UP},
    {"role": "tool", "tool_call_id": "t1", "content": "Order 5512 has shipped."},
]


def said(ctx):
    return [text for _, text, _ in turns(ctx)]


@pytest.mark.parametrize("stream", [True, False])
async def test_the_next_conversation_knows_at_once_what_was_said(url, model, stream):
    async with AsyncOpenAI(api_key=KEY, base_url=url) as client:
        for text in (DOG, "What is my dog called?"):
            model.replies = ["I see."]
            reply = await client.chat.completions.create(
                model="m", messages=[SYSTEM, user(text)], stream=stream
            )
            if stream:
                words = "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
            assert (words if stream else reply.choices[0].message.content) == "I see."
        assert [each.id async for each in client.models.list()] == ["m"]
    assert DOG in model.told


async def test_only_the_last_of_the_persons_messages_changes(ctx, url, model):
    ctx.add_draft("Mini Draft A", summary="The pricing post")
    call = Conversation(url, assistant("Hello there."))
    for text in ("Where were we?", "Read me the post.", "Thanks."):
        before = [*call.messages]
        await call.say(text)
        *start, last = model.bodies[-1]["messages"]
        assert start == before
        assert last["content"].endswith(f"End of session notes.\n\n{text}")
        assert "Mini Draft A" in model.told


@pytest.mark.parametrize(
    "messages",
    [
        [SYSTEM],
        [user([{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": "x"}}])],
        [SYSTEM, user("Where is my order?"), *FOUND],
    ],
)
async def test_a_strict_template_takes_the_block_in_any_list(ctx, url, model, messages):
    ctx.add_note("Prefers mornings")
    assert words_of(await post(url, messages))
    assert "Prefers mornings" in model.told
    assert ("Open the conversation" in str(model.bodies)) == (messages == [SYSTEM])


async def test_talk_that_has_slid_out_of_the_history_is_recalled(url, model):
    call = Conversation(url)
    for text in (DOG, *(f"Tell me about topic {n}." for n in range(6)), "What is my dog called?"):
        call.messages[1:] = call.messages[1:][-4:]
        await call.say(text)
    assert "Biscuit" in model.told


async def test_a_guess_and_its_unheard_reply_are_not_recalled(ctx, url, model):
    ctx.add_note("Prefers mornings")
    model.replies = ["Booking the Lisbon table for Friday."]
    call = Conversation(url)
    await call.ask("Book the Lisbon table")
    await eventually(lambda: said(ctx))
    await call.ask("Book the Lisbon table for Sunday")
    assert "mornings" in model.told
    assert "Lisbon" not in model.told


async def test_what_a_chat_server_takes_passes_unchanged(ctx, url, model):
    ctx.add_note("Prefers mornings")
    fields = {
        "tools": [{"type": "function", "function": {"name": "find", "parameters": {}}}],
        "metadata": {"team": "a"},
        "seed": 2**63 - 1,
        "temperature": 0.25,
        "top_k": 4,
        "user": "someone",
        "chat_template_kwargs": {"enable_thinking": False},
    }
    ours = {"Voice-Context-Call": "c1", "OpenAI-Project": "p", "Referer": url}
    await post(url, [user("Hi")], headers=ours, query="?api-version=1", **fields)
    body, request = model.bodies[0], model.requests[0]
    assert body == {"model": "m", "stream": True, "messages": body["messages"], **fields}
    assert (request.url.query, request.headers["openai-project"]) == ("api-version=1", "p")
    assert not {"voice-context-call", "referer"} & set(request.headers)


@pytest.mark.parametrize("end", ["/chat", "/chat/v1/", "/chat/v1/v1"])
async def test_a_base_url_may_lack_or_repeat_its_v1(ctx, url, end):
    assert words_of(await post(url.removesuffix("/chat/v1") + end, [user("Hi")])) == "Reply 1."
    await eventually(lambda: said(ctx) == ["Hi", "Reply 1."])


async def test_the_url_can_name_the_model(url, model):
    await post(url, [user("Hi")], query="?model=other")
    assert (model.bodies[0]["model"], model.requests[0].url.query) == ("other", "")


async def test_an_error_passes_unchanged_and_the_persons_words_are_kept(ctx, url, model):
    model.replies = [JSONResponse({"error": {"message": "Slow down."}}, 429, {"Retry-After": "7"})]
    refusal = await post(url, [user(DOG)])
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "7")
    assert refusal.content == b'{"error":{"message":"Slow down."}}'
    await eventually(lambda: said(ctx) == [DOG])


async def test_a_compressed_answer_is_read(ctx, url, model):
    answer = json.dumps({"choices": [{"message": {"content": "Olá."}}]}).encode()
    headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    model.replies = [Response(gzip.compress(answer), headers=headers)]
    assert (await post(url, [user("Hi")], stream=False)).content == answer
    await eventually(lambda: said(ctx) == ["Hi", "Olá."])


@pytest.mark.parametrize(
    "content",
    [b"", b"{", b"[1]", b"\xff", b'{"messages": 3}', b'{"messages": [3, {"role": []}]}'],
)
async def test_the_server_is_left_to_judge_what_is_no_chat_request(ctx, url, model, content):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}) as client:
        refusal = await client.post(f"{url}/chat/completions", content=content)
    assert (refusal.status_code, await model.requests[0].body()) == (400, content)
    assert not said(ctx)


async def test_tool_calls_pass_and_only_wanted_results_are_kept(state, model):
    with VoiceContext(state, solo=True, capture_tools=["find"]) as ctx:
        async with relay(ctx, chat=model.url) as sidecar:
            model.replies, asked = [LOOK_UP, "It", "It has shipped."], [user("Where is my order?")]
            assert '"name": "find"' in (await post(sidecar.chat_url, asked)).text
            for _ in range(2):
                await post(sidecar.chat_url, [*asked, *FOUND])
        assert "tools" not in model.bodies[0]
        assert said(ctx) == ["Where is my order?", "It has shipped."]
        assert [hit.type for hit in ctx.search("5512")] == ["result"]


async def test_words_pass_as_they_come_and_a_hang_up_reaches_the_model(ctx, url, model):
    model.replies = [held := Held("Your table is", " booked.")]
    async with AsyncOpenAI(api_key=KEY, base_url=url) as client:
        create = client.chat.completions.create
        async with await create(model="m", messages=[user("Book it.")], stream=True) as stream:
            assert (await anext(stream)).choices[0].delta.content == "Your table is"
    await eventually(held.abandoned.is_set)
    expected = [("user", "Book it.", False), ("assistant", "Your table is", True)]
    await eventually(lambda: turns(ctx) == expected)


async def test_a_hang_up_reaches_a_model_that_has_not_begun(url, model):
    left = asyncio.Event()

    class Silence(Response):
        async def __call__(self, scope, receive, send):
            await receive()
            left.set()

    model.replies = [Silence()]
    asking = asyncio.create_task(post(url, [user("Hi")]))
    await eventually(lambda: not model.replies)
    asking.cancel()
    await eventually(left.is_set)


async def test_a_stream_that_breaks_breaks_for_the_platform_too(ctx, url, model):
    class Broken(Response):
        async def __call__(self, scope, receive, send):
            headers = [(b"content-type", b"text/event-stream")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": b"data: {", "more_body": True})

    model.replies = [Broken()]
    with pytest.raises(httpx.RemoteProtocolError):
        await post(url, [user("Hi")])
    await eventually(lambda: said(ctx) == ["Hi"])


@pytest.mark.parametrize("fault", ["raises", "hangs"])
async def test_the_request_goes_through_when_memory_fails(url, monkeypatch, caplog, fault):
    async def block_for(self, talk, tools):
        await asyncio.sleep(60 * (fault == "hangs"))
        raise KeyError(DOG)

    monkeypatch.setattr(ChatCall, "block_for", block_for)
    monkeypatch.setattr("voice_context._sidecar.chat.proxy._MEMORY_SECONDS", 0.05)
    assert words_of(await post(url, [user(DOG)])) == "Reply 1."
    assert "no_answer" in caplog.text
    assert "Biscuit" not in caplog.text


async def test_the_request_goes_through_with_a_damaged_journal(ctx, state, url, monkeypatch):
    # Or the turn would be tried again, and logged, for ten minutes of other tests.
    monkeypatch.setattr("voice_context._api.writes._KEEP_SECONDS", 0)
    ctx._memory.close()
    (state / "journal.sqlite3").write_bytes(b"not a database" * 1000)
    assert words_of(await post(url, [user(DOG)])) == "Reply 1."


async def test_the_page_shows_what_each_reply_was_told(ctx, clock, url):
    call = Conversation(url)
    for note in ("Prefers mornings", "Lives in Porto"):
        ctx.add_note(note)
        await call.say("Hello again.")
        await eventually(lambda: note in str(views.listing(ctx, "told")))  # noqa: B023
        clock.advance(seconds=5)
    await eventually(lambda: len(said(ctx)) == 4)
    told = str(views.listing(ctx, "told", turn=ctx.search("Reply 1")[0].id)["entries"])
    assert ("mornings" in told, "Porto" in told) == (True, False)


async def test_a_platforms_own_fields_are_neither_forwarded_nor_logged(ctx, url, model, caplog):
    caplog.set_level(logging.DEBUG, "voice_context")
    vapi = {"call": {"id": "v1", "monitor": {"controlUrl": "https://x/hush"}}, "spread": "hush"}
    await Conversation(url, **vapi, headers={"X-Vapi-Secret": "hush"}).say("Hi")
    await eventually(lambda: said(ctx))
    ctx._memory.activity.flush()
    seen = [model.bodies, model.requests[0].headers, caplog.text, ctx._memory.store.events(0, 99)]
    assert "hush" not in str(seen)


async def test_refusals_say_what_to_do(ctx, model):
    async with relay(ctx) as sidecar:
        refusal = await post(sidecar.chat_url, [user("Hi")])
        assert (refusal.status_code, "--upstream-chat" in refusal.text) == (503, True)
    async with relay(ctx, chat=model.url) as sidecar:
        assert (await post(chat_url(sidecar, "wrong"), [user("Hi")])).status_code == 403
        assert (await post(f"{sidecar.chat_url}/%2e%2e", [user("Hi")])).status_code == 404
        assert (await post(sidecar.chat_url, [user("x" * 2**25)])).status_code == 413
    assert not model.requests
    with pytest.raises(InputError, match="Leave /chat/completions out"):
        await relay(ctx, chat=f"{model.url}/chat/completions").__aenter__()


async def test_the_model_is_told_to_call_only_tools_that_it_has(ctx, url, model):
    for n in range(120):
        ctx.add_note(f"Keeps the spare key number {n} in the shed.")
    await post(url, [user("Hi")])
    assert ("spare key" in model.told, ": call " in model.told) == (True, False)
    await post(
        url, [user("Hi")], tools=[{"type": "function", "function": {"name": "recent_context"}}]
    )
    assert "call recent_context" in model.told
