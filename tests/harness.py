"""Starts the real `pellucid` binary for a test. PELLUCID_BIN names it."""

import contextlib
import json
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import anthropic
import httpx
import openai
from prometheus_client.openmetrics.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("PELLUCID_BIN", ROOT / "target/debug/pellucid")).resolve()
TINY = str(ROOT / "fixtures/models/tiny-chat")
EMBEDDER = str(ROOT / "fixtures/encoders/bert")
RERANKER = str(ROOT / "fixtures/encoders/bert-reranker")
GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
HELLO = [{"role": "user", "content": "Hello"}]
# Fields for a reply that goes on until its client leaves.
ENDLESS = {"max_tokens": 10**9, "ignore_eos": True, "context_overflow": "drop_oldest", "context": 256}
# 20 pages of the tiny model: 1,280 tokens.
ONE_AT_A_TIME = ["--kv-memory", "320K", "--context", "1024", "--max-queue", "1"]

# Clients must reach loopback directly, and LangChain must not report its runs anywhere.
os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(["127.0.0.1", os.environ.get("NO_PROXY", "")])
os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"


def wait_until(condition, what, seconds=60):
    """Polls until `condition` gives something true. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return result


def lasting(response):
    """A response without the parts that may differ between two runs of one request."""
    extras = {key: value for key, value in response["pellucid"].items() if key != "timings"}
    usage = {key: value for key, value in response["usage"].items() if key != "prompt_tokens_details"}
    return {**response, "id": None, "created": None, "usage": usage, "pellucid": extras}


def example_environment(folder):
    """For the manual's examples: this build, the smallest real model, and a cache in `folder`."""
    path = os.pathsep.join([str(BINARY.parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PELLUCID_MODEL": SMOL}
    # `ask --docs` must leave no index in the user's cache, but the models stay where they are.
    env.setdefault("HF_HOME", os.path.expanduser(env.get("XDG_CACHE_HOME", "~/.cache") + "/huggingface"))
    return env | {"XDG_CACHE_HOME": str(folder / "cache")}


def capped(address_space):
    """A `preexec_fn` that does what `ulimit -v` does."""
    return address_space and (lambda: resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space)))


def peak_mebibytes(process):
    """The most that a process has had resident, on Linux; 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


class Server:
    """`pellucid serve` on a free port of loopback, as a context manager."""

    def __init__(self, *flags, model=TINY, key=None, binary=BINARY, address_space=None, port=0):
        self.key = key
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        env = {name: value for name, value in os.environ.items() if not name.startswith("PELLUCID_")}
        if key:
            env["PELLUCID_API_KEY"] = key
        threads = ["--threads", "1"] if model == TINY else []
        command = [binary, "serve", "-m", model, "--port", str(port), *threads, *map(str, flags)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=env, preexec_fn=capped(address_space)
            )

    def __enter__(self):
        def listening():
            assert self.process.poll() is None, self.log()
            return re.search(r"listening on (http://127\.0\.0\.1:(\d+))", self.log())

        try:
            # The first run may have to download the model.
            found = wait_until(listening, "the server listens", seconds=600)
        except BaseException:
            self.process.kill()
            raise
        self.url, self.port = found[1], int(found[2])
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        options = {"api_key": self.key or "none", "max_retries": 0}
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", **options)
        self.strict_openai = self.openai.with_options(_extra_kwargs={"_strict_response_validation": True})
        self.anthropic = anthropic.Anthropic(base_url=self.url, _strict_response_validation=True, **options)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.openai.close()
        self.anthropic.close()
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    def log(self):
        return self._log.read_text()

    def post(self, path, **body):
        """The JSON of a request that must succeed."""
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def chunks(self, path, **body):
        """The chunks of a stream that must succeed."""
        response = self.http.post(path, json={**body, "stream": True})
        assert response.status_code == 200, response.text
        *data, done = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
        assert done == "[DONE]"
        return [json.loads(item) for item in data]

    def events(self, path, **body):
        """The events of a stream of Responses or Messages that must succeed. Each is named for its type."""
        response = self.http.post(path, json={**body, "stream": True})
        assert response.status_code == 200, response.text
        frames = re.findall(r"^event: (.*)\ndata: (.*)\n\n", response.text, re.MULTILINE)
        events = [json.loads(data) for _, data in frames]
        assert [name for name, _ in frames] == [event["type"] for event in events]
        assert len(events) == response.text.count("\ndata: ")
        return events

    def send(self, path, **body):
        """Sends a request on a socket of its own and reads nothing, so that a test can hang up or stall."""
        payload = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(payload)}\r\n\r\n"
        return self.send_bytes(head.encode() + payload)

    def send_bytes(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=120)
        connection.sendall(data)
        return connection

    def metric(self, name, **labels):
        """The sum of the samples of `pellucid_NAME` that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        named = [sample for sample in samples if sample.name == f"pellucid_{name}"]
        assert named or labels, f"there is no metric {name}"
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def wait_for_metric(self, name, value):
        wait_until(lambda: self.metric(name) == value, f"{name} is {value}")

    @contextlib.contextmanager
    def with_one_queued(self):
        """Under ONE_AT_A_TIME: a request that fills the KV memory, and another that waits for it."""
        with self.send(COMPLETIONS, prompt=[8] * 900, **ENDLESS | {"context": 1024, "context_keep": 900}):
            wait_until(lambda: self.metric("computed_tokens_total") > 900, "the KV memory is full")
            with self.send(COMPLETIONS, prompt=[7] * 900):
                self.wait_for_metric("requests_queued", 1)
                yield
            self.wait_for_metric("requests_queued", 0)

    def wait_until_paused(self):
        """Waits until sequences are running but no pass is."""

        def is_paused():
            before = self.metric("forward_passes_total")
            time.sleep(0.3)
            return self.metric("sequences_running") and self.metric("forward_passes_total") == before

        wait_until(is_paused, "the sequences pause")

    def wait_until_idle(self):
        for name in ["requests_queued", "sequences_waiting", "sequences_running", "kv_pages_used"]:
            self.wait_for_metric(name, 0)
