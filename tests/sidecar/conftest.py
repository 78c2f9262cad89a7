import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers.browser import REPORT_VIOLATIONS, chromium, collect_errors
from tests.helpers.chat import serve_chat
from tests.helpers.page import serving
from tests.helpers.people import Place
from tests.helpers.relay import relay
from tests.helpers.sidecar import PATIENCE_SECONDS
from tests.helpers.standins.openai import serve_openai
from tests.sidecar.test_relay_openai import OURS


@pytest.fixture(params=["directory", "database"])
def place(request, state, clock):
    url = request.getfixturevalue("database") if request.param == "database" else None
    return Place(state, clock, url)


@pytest.fixture
def folder(state, clock):
    return Place(state, clock)


@pytest.fixture
async def provider():
    """Its model looks things up, and says all that it found."""
    async with serve_openai(lambda window: "".join(window.answers) or OURS) as provider:
        yield provider


@pytest.fixture
async def model():
    """A chat server."""
    async with serve_chat() as server:
        yield server


@pytest.fixture
async def url(ctx, model):
    """The base URL of the owner's chat proxy."""
    async with relay(ctx, chat=model.url) as sidecar:
        yield sidecar.chat_url


@pytest.fixture(scope="module")
def browser():
    """It holds the thread's event loop, so a module that uses it has no async test."""
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**chromium())
        yield browser.new_context()
        browser.close()


@pytest.fixture
def tab(browser):
    """Fails the test on any script error, console error or violation of the policy."""
    tab = browser.new_page()
    errors = collect_errors(tab)
    tab.add_init_script(REPORT_VIOLATIONS)
    tab.expected_errors = ()
    yield tab
    tab.close()
    assert [e for e in errors if not any(part in e for part in tab.expected_errors)] == []


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def width(request, tab):
    tab.set_viewport_size({"width": request.param, "height": 720})
    return request.param


@pytest.fixture
def sidecar(ctx):
    with serving(ctx) as sidecar:
        yield sidecar


@pytest.fixture
def page(sidecar, tab):
    tab.goto(sidecar.url)
    expect(tab.locator("main")).to_be_visible()
    return tab
