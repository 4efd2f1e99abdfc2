"""Two replicas behind smg, one of them killed midway.

The router is only ever started inside a network namespace that has nothing but loopback: the test runs
this file as a program there.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
from harness import COMPLETIONS, Server, lasting, wait_until
from isolation import require_isolation, run_isolated
from workload import mixed_requests

PORT = 30000
REQUESTS = 300


def test_every_request_survives_the_loss_of_a_replica():
    run_isolated(__file__)


@contextmanager
def router(replicas):
    require_isolation()
    command = [Path(sys.executable).with_name("smg"), "launch", "--host", "127.0.0.1", "--port", str(PORT)]
    command += ["--prometheus-host", "127.0.0.1", "--policy", "cache_aware", "--disable-tokenizer-autoload"]
    command += ["--worker-urls", *(replica.url for replica in replicas)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=120, trust_env=False) as client:

            def reaches_all():
                assert process.poll() is None, "the router has stopped"
                try:
                    client.post(COMPLETIONS, json={"model": "tiny", "prompt": os.urandom(8).hex()})
                except httpx.ConnectError:
                    return False
                return all(replica.metric("prompt_tokens_total") for replica in replicas)

            wait_until(reaches_all, "the router uses every replica")
            yield client
    finally:
        process.kill()
        process.wait()


def main():
    requests = [(path, {"model": "tiny", **body}) for path, body in mixed_requests(REQUESTS)]
    named = ["--served-name", "tiny"]
    with Server(*named) as single:
        expected = [lasting(single.post(path, **body)) for path, body in requests]

    with Server(*named) as doomed, Server(*named) as survivor, router([doomed, survivor]) as client:
        with ThreadPoolExecutor(16) as pool:
            pending = [pool.submit(client.post, path, json=body) for path, body in requests]
            pending[REQUESTS // 3].result()
            running = wait_until(lambda: doomed.metric("sequences_running"), "the replica is at work")
            doomed.process.kill()
            left = sum(not future.done() for future in pending)
        responses = [future.result() for future in pending]

    assert left > 0
    assert [response.text for response in responses if response.status_code != 200] == []
    # This covers `settings` too, so every ban and constraint arrived.
    for response, alone in zip(responses, expected, strict=True):
        assert lasting(response.json()) == alone
    print(f"{REQUESTS} equal replies; killed with {running:.0f} sequences running and {left} requests to go")


if __name__ == "__main__":
    main()
