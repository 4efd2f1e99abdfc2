//! Hub downloads, safetensors and GGUF, internal to pellucid.
