"""schemathesis draws bodies from the server's own description. None may be a fault of the server."""

import subprocess

from harness import Server


def test_no_generated_request_is_a_server_error(tmp_path):
    with Server("--context", "128") as server:
        checks = ["--checks", "not_a_server_error", "--phases", "fuzzing", "--suppress-health-check", "all"]
        limits = ["--seed", "1", "--max-examples", "100", "--request-timeout", "300"]
        command = ["schemathesis", "run", f"{server.url}/openapi.json", "--url", server.url, *checks, *limits]
        subprocess.run(command, cwd=tmp_path, check=True)
        assert server.metric("http_responses_total", status="200") > 100
        assert "panicked" not in server.log()
