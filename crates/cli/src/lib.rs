//! The pellucid command: an LLM inference engine that hides nothing.
