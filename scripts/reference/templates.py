"""Records what transformers makes of each chat template, for the tests of crates/text.

Usage: templates.py FOLDER_OF_TEMPLATES

The templates are the tests' own and those in the folder, `templates` of the public test data.
The latter keep their models' terms, so only a hash of each rendering is recorded. A null means
that transformers raised an error.
"""

import copy
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "crates/text/tests/data"


def rendering_hash(tokenizer: Any, template: str, chat: dict[str, Any]) -> str | None:
    messages = copy.deepcopy(chat["messages"])
    for message in messages:
        # OpenAI's API sends arguments as a string, and transformers wants the object.
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    continues = chat.get("continue_final_message", False)
    try:
        text = tokenizer.apply_chat_template(
            messages,
            tools=chat.get("tools"),
            chat_template=template,
            add_generation_prompt=not continues,
            continue_final_message=continues,
            tokenize=False,
            **chat["kwargs"],
        )
    except (TemplateError, TypeError, ValueError):
        return None
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def main() -> None:
    folder = Path(sys.argv[1])
    paths = sorted((DATA / "templates").glob("*.jinja")) + sorted(folder.glob("*.jinja"))
    chats = json.loads((DATA / "chats.json").read_text(encoding="utf-8"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    )
    hashes = {
        path.name: {
            name: rendering_hash(tokenizer, path.read_text(encoding="utf-8"), chat)
            for name, chat in chats.items()
        }
        for path in paths
    }
    (DATA / "renderings.json").write_text(json.dumps(hashes, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
