//! Tests of tokenizers, templates and reply readers. `scripts/reference/templates.py` and
//! `tokenizers_ids.py` record the expected values in `tests/data`.

mod gguf;
mod prompts;
mod replies;
mod support;
mod templates;
mod tokenizers;
