//! Stands in for the decoder until `pellucid_model` has it.
#![allow(missing_docs, dead_code)]

use pellucid_checkpoint::Checkpoint;
use pellucid_model::{Forward, Output, PageId, Shape, Span};

macro_rules! option {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name;
        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(_: &str) -> Result<Self, String> { Ok(Self) }
        }
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { f.write_str("the decoder is not written yet") }
        }
    )*};
}
option!(Isa, Quantize, KvType, ModelError, Summary);

#[derive(Default)]
pub struct LoadOptions {
    pub threads: Option<usize>,
    pub isa: Option<Isa>,
    pub quantize: Option<Quantize>,
    pub kv: KvType,
}
pub enum Decoder {}
impl Decoder {
    pub fn load(_: &Checkpoint, _: &LoadOptions) -> Result<Self, ModelError> {
        Err(ModelError)
    }
    pub fn digest(&self) -> u128 {
        match *self {}
    }
    pub fn summary(&self) -> &Summary {
        match *self {}
    }
}
impl Forward for Decoder {
    fn shape(&self) -> &Shape {
        match *self {}
    }
    fn forward(&mut self, _: &[Span<'_>], _: &mut Output) {}
    fn copy_page(&mut self, _: PageId, _: PageId) {}
    fn release_page(&mut self, _: PageId) {}
    fn embedding(&self, _: u32, _: &mut [f32]) {}
    fn unembed(&mut self, _: &[f32]) -> Vec<f32> {
        match *self {}
    }
}
pub fn check_supported(_: &Checkpoint) -> Result<(), ModelError> {
    Ok(())
}
pub fn available_memory() -> Option<u64> {
    None
}
