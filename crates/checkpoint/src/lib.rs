//! A model's name or path becomes tensors and metadata. Internal to pellucid.
//!
//! [`resolve`] turns what a user typed into a path, and [`Checkpoint::open`] reads the headers
//! there, whether safetensors or GGUF. This crate knows where bytes lie, not what they mean.
//!
//! - Weights come by positioned reads, not a memory map. The model repacks them anyway, so a map
//!   would hold a second copy, and a file that shrank under it would crash the process.
//! - Every size in a header is checked against the file before anything is allocated for it.
//! - The hub cache has the layout and the locks of Python's `huggingface_hub`, so the two share
//!   their downloads.

mod checkpoint;
mod dtype;
mod error;
mod folder;
mod gguf;
mod hub;
mod json;
mod safetensors;
mod tensor;

pub use checkpoint::Checkpoint;
pub use dtype::DType;
pub use error::{Error, Result};
pub use gguf::{FromValue, Metadata, Value};
pub use hub::{CachedModel, Hub, Progress, Removed, Want, pull, resolve};
pub use pellucid_formats::Format;
pub use tensor::TensorInfo;
