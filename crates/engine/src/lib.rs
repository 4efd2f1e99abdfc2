//! An LLM inference engine that hides nothing.
