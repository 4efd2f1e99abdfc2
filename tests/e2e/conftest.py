import pytest
from browser import Explorer, chromium
from harness import GPT2, SMOL, Server


@pytest.fixture(scope="session")
def tiny():
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def gpt2():
    with Server(model=GPT2) as server:
        yield server


@pytest.fixture(scope="session")
def smol():
    with Server(model=SMOL) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, tiny):
    """Opens tabs, none of which may end with a fault."""
    tabs = []

    def open_tab(server=tiny, **options):
        tabs.append(Explorer(browser, server, **options))
        return tabs[-1]

    yield open_tab
    for each in tabs:
        each.page.close()
    assert [fault for each in tabs for fault in each.faults] == []


@pytest.fixture
def explorer(tab):
    return tab()
