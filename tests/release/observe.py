"""What a program can see of pellucid. The recorder and the tests look with the same eyes."""

import inspect
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BINARY, EMBEDDER, RERANKER, ROOT, SMOL, TINY, Server

RELEASES = ROOT / "fixtures/releases"

# Keys that must stay, but whose values are times, random ids, or what an earlier request left in a cache.
VARYING = {"created", "run_id", "cached", "cached_tokens", "version", "seconds", "computed_tokens"}
VARYING |= {"created_at", "completed_at", "cache_read_input_tokens"}
VARYING |= {"queue_ms", "first_token_ms", "total_ms", "decode_tokens_per_s", "prefill_tokens_per_s"}
RANDOM_IDS = ("resp_", "msg_", "fc_", "rerank-")


def model_path(name, folder):
    """The real model, tiny-chat, or a copy of tiny-chat in `folder` with the template of that name."""
    if known := {"smol": SMOL, "tiny-chat": TINY, "equipped": TINY}.get(name):
        return known
    copy = shutil.copytree(TINY, Path(folder) / name, dirs_exist_ok=True)
    shutil.copy(RELEASES / f"templates/{name}.jinja", copy / "chat_template.jinja")
    return str(copy)


def serve(name, folder, *flags):
    if name == "equipped":
        adapters = ROOT / "fixtures/adapters"
        flags += ("--lora", f"mine={adapters / 'tiny-chat'}", "--vector", adapters / "vector.gguf")
        flags += ("-m", EMBEDDER, "-m", RERANKER)
    return Server("--served-name", name, *flags, model=model_path(name, folder))


def steady(value):
    """A value with None for all that may differ between two runs, or be worded better by a later release."""
    if isinstance(value, list):
        return [steady(item) for item in value]
    if isinstance(value, str):
        return value.removeprefix(f"{ROOT}/")
    if not isinstance(value, dict):
        return value
    varying = set(VARYING)
    if "system_fingerprint" in value or str(value.get("id")).startswith(RANDOM_IDS):
        varying.add("id")
    if "cache_read_input_tokens" in value:
        varying.add("input_tokens")
    if "code" in value:
        varying.add("message")
    return {key: None if key in varying else steady(item) for key, item in value.items()}


def joined(whole, part):
    """Adds a part of a stream to the whole, as a client would. Where the chunks were cut is no promise."""
    if whole is None or part is None:
        return part if whole is None else whole
    if isinstance(part, dict):
        return whole | {key: joined(whole.get(key), item) for key, item in part.items()}
    if isinstance(part, list) and all(isinstance(item, dict) and "index" in item for item in whole + part):
        by_index = {}
        for item in whole + part:
            by_index[item["index"]] = joined(by_index.get(item["index"]), item)
        return [by_index[index] for index in sorted(by_index)]
    return whole + part if isinstance(part, str | list) else part


def answer(server, path, body):
    """The status and the JSON of a response. A body of None is a GET."""
    if body and body.get("stream"):
        chunks = server.chunks(path, **body)
        whole = {}
        for chunk in chunks:
            whole |= chunk | {"choices": joined(whole.get("choices"), chunk["choices"])}
        return {"status": 200, "body": steady(whole)}
    response = server.http.get(path) if body is None else server.http.post(path, json=body)
    return {"status": response.status_code, "body": steady(response.json())}


def printed(script):
    """The exit status and the standard output of a bash script: its JSON values, or else its text."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fixtures").symlink_to(ROOT / "fixtures")
        Path(folder, "pellucid").symlink_to(BINARY)
        env = {name: value for name, value in os.environ.items() if not name.startswith("PELLUCID_")}
        env |= {"PATH": folder + os.pathsep + env["PATH"], "PELLUCID_MODEL": "fixtures/models/tiny-chat"}
        done = subprocess.run(
            ["bash", "-e", "-c", script], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
    text = done.stdout.decode()
    for values in [[text], text.split("\n")[:-1]]:
        try:
            return {"status": done.returncode, "output": [steady(json.loads(value)) for value in values]}
        except ValueError:
            continue
    return {"status": done.returncode, "output": text}


def exported(store):
    """The runs of a store. It reads a copy, because opening a store may migrate it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [BINARY, "runs", "export", "--store", shutil.copy(store, folder)]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def keys(value, path=""):
    """The path to every key of a value."""
    if isinstance(value, list):
        return set().union(*(keys(item, path) for item in value))
    if isinstance(value, dict):
        return set().union(*({f"{path}/{key}"} | keys(item, f"{path}/{key}") for key, item in value.items()))
    return set()


def commands(*words):
    """Each command's flags, with their short forms, values, defaults and variables, as its help has them."""
    text = subprocess.run([BINARY, *words, "-h"], capture_output=True, text=True, check=True).stdout
    names = []
    entries = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)(.*(?:\n {8,}.*)*)", text, re.MULTILINE)
    for short, flag, about in entries:
        about = " ".join(about.split())
        names += [flag, *([f"{short} is {flag}"] if short else [])]
        names += [f"{flag} from {variable}" for variable in re.findall(r"\[env: (\w+)", about)]
        names += [f"{flag} is {default} by default" for default in re.findall(r"\[default: (\S+)]", about)]
        for values in re.findall(r"\[possible values: (.*?)]", about):
            names += [f"{flag}={value}" for value in values.split(", ")]
    found = {" ".join(["pellucid", *words]): names}
    listed = re.search(r"^Commands:\n((?: .*\n)+)", text, re.MULTILINE)
    for command in re.findall(r"^  ([\w-]+)", listed[1] if listed else "", re.MULTILINE):
        if command != "help":
            found |= commands(*words, command)
    return found


def routes(server):
    """Each route's fields, and the metrics."""
    document = server.http.get("/openapi.json").json()

    def fields(schema):
        if "$ref" in schema:
            return fields(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        parts = [name for part in schema.get("allOf", []) for name in fields(part)]
        return [*schema.get("properties", {}), *parts]

    found = {"metrics": re.findall(r"^# TYPE (.*)", server.http.get("/metrics").text, re.MULTILINE)}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            content = operation.get("requestBody", {}).get("content", {})
            found[f"{method.upper()} {path}"] = fields(content.get("application/json", {}).get("schema", {}))
    return found


def python_names():
    """The package's public names: each class's bases and members, and each function's parameters."""
    import pellucid

    def parameters(name, function):
        """The call with only its required arguments, and each other parameter with its place and default."""
        required, optional = [], []
        for place, it in enumerate(inspect.signature(function).parameters.values()):
            where = "" if it.kind is it.KEYWORD_ONLY else f"{place}: "
            if it.kind is it.VAR_KEYWORD:
                optional.append("..., **")
            elif it.default is it.empty:
                required.append(it.name)
            else:
                optional.append(f"..., {where}{it.name}={it.default!r}")
        return [f"{name}({listed})" for listed in [", ".join(required), *optional]]

    def members(value):
        if not inspect.isclass(value):
            return []
        names = [f"is a {base.__name__}" for base in value.__mro__[1:] if base.__name__[0] != "_"]
        annotated = [name for base in value.__mro__ for name in inspect.get_annotations(base)]
        ours = [base for base in value.__mro__ if base.__module__.startswith("pellucid")]
        for name in sorted({*annotated, *(name for base in ours for name in vars(base))}):
            member = getattr(value, name, None)
            if not name.startswith("_"):
                names += parameters(name, member) if inspect.isfunction(member) else [name]
            elif name in ("__enter__", "__iter__", "__next__", "__len__", "_repr_html_"):
                names.append(name)
        return names

    found = {f"pellucid.{name}": members(getattr(pellucid, name)) for name in pellucid.__all__}
    found["pellucid.Model"] += parameters("Model", pellucid.Model)
    for name, value in vars(pellucid.types).items():
        if inspect.isclass(value) and value.__module__.startswith("pellucid") and name[0] != "_":
            found[f"pellucid.types.{name}"] = members(value)
    return found


def losses(recorded, found, path=""):
    """Each place where `found` lacks what was recorded, or differs from it. It may have further keys."""
    if path.endswith("/warnings") and isinstance(found, list):
        codes = [warning["code"] for warning in found]
        return [f"{path} lacks {warning['code']}" for warning in recorded if warning["code"] not in codes]
    if isinstance(recorded, dict) and isinstance(found, dict):
        gone = [f"{path}/{key} is gone" for key in recorded if key not in found]
        kept = [key for key in recorded if key in found]
        return gone + [loss for key in kept for loss in losses(recorded[key], found[key], f"{path}/{key}")]
    if isinstance(recorded, list) and isinstance(found, list):
        pairs = enumerate(zip(recorded, found, strict=False))
        inside = [loss for index, pair in pairs for loss in losses(*pair, f"{path}/{index}")]
        lengths = [f"{path} had {len(recorded)} items, and has {len(found)}"]
        return inside + (lengths if len(recorded) != len(found) else [])
    same = recorded == found and isinstance(recorded, bool) == isinstance(found, bool)
    return [] if same else [f"{path} was {recorded!r}, and is {found!r}"]


def lost_names(recorded, found):
    """The recorded names that are gone. Both sides map a command, a route or a class to a list of names."""
    gone = [owner for owner in recorded if owner not in found]
    kept = [owner for owner in recorded if owner in found]
    return gone + [
        f"{owner}: {name}" for owner in kept for name in recorded[owner] if name not in found[owner]
    ]


def recorded(file):
    """The lines of a file of each release, each with the release's folder."""
    paths = sorted(RELEASES.glob(f"*/{file}"))
    assert paths, f"no release has {file}"
    return [(path.parent, json.loads(line)) for path in paths for line in path.read_text().split("\n")[:-1]]
