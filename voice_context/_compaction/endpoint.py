"""A summarising model behind any OpenAI-compatible server."""

from voice_context._settings import Summariser


class SummariserError(Exception):
    """Its message is ours, so it is safe to show: a server's may quote the key or the talk."""


def complete(settings: Summariser, prompt: str, max_tokens: int) -> str:
    try:
        import openai
    except ImportError:
        raise SummariserError(
            'summariser.url needs the extra: run `pip install ".[llm]"` in the checkout'
        ) from None
    # Always a key of our own, or the SDK would send OPENAI_API_KEY to whatever server this is.
    key = (settings.api_key and settings.api_key.get_secret_value()) or "none"
    try:
        with openai.OpenAI(
            base_url=settings.url, api_key=key, timeout=settings.timeout_seconds, max_retries=0
        ) as client:

            def ask(limit: str) -> openai.types.chat.ChatCompletion:
                return client.chat.completions.create(
                    model=settings.model,
                    messages=[{"role": "user", "content": prompt}],
                    extra_body={limit: max_tokens},
                )

            try:
                reply = ask("max_tokens")
            except openai.BadRequestError as error:
                # Local servers know the old name; some hosted models accept only the new one.
                if "max_completion_tokens" not in error.message:
                    raise
                reply = ask("max_completion_tokens")
    except openai.APIStatusError as error:
        raise SummariserError(
            f"the server answered {error.status_code}; check summariser.url, model and api_key"
        ) from None
    except openai.APITimeoutError:
        raise SummariserError("no answer within summariser.timeout_seconds") from None
    except openai.APIConnectionError:
        raise SummariserError("cannot reach the server; check summariser.url") from None
    choice = reply.choices[0]
    # What is cut off is the newest talk, which may reverse the part that is left.
    return "" if choice.finish_reason == "length" else choice.message.content or ""
