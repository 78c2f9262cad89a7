"""What an operator sees of a sidecar, and a store that can be taken away from it."""

import asyncio
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from voice_context._api.upkeep import WRITE_LOCK_FILE
from voice_context._base.files import file_lock


async def get(sidecar, path, token=None, **headers):
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        return await client.get(sidecar.mcp_url.removesuffix("/mcp") + path, headers=headers)


async def metrics(sidecar):
    """By name, followed by the values of its labels."""
    text = (await get(sidecar, "/metrics", sidecar.tokens.read)).raise_for_status().text
    return {
        " ".join([each.name.removeprefix("voice_context_"), *each.labels.values()]): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


async def until_metric(sidecar, name, check):
    async with asyncio.timeout(20):
        while not check((await metrics(sidecar)).get(name, 0)):
            await asyncio.sleep(0.05)


@contextmanager
def database_down(postgres, url):
    """Only this one, since the server is shared."""
    name = url.rpartition("/")[2]
    postgres.as_admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname"
    postgres.as_admin(f"{ending} = '{name}'")
    try:
        yield
    finally:
        postgres.as_admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def journal_locked(context):
    context.directory.mkdir(parents=True, exist_ok=True)
    return file_lock(context.directory / WRITE_LOCK_FILE, 20)
