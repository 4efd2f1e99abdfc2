import pytest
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
