//! The little that the sampler needs to know about tokens.

use std::fmt;
use std::sync::Arc;

/// The bytes of every token, in which DRY finds its sequence breakers. Build it once for a model; clones share it.
#[derive(Clone)]
pub struct Vocabulary {
    bytes: Arc<[u8]>,
    /// Token `i` is `bytes[bounds[i]..bounds[i + 1]]`.
    bounds: Arc<[usize]>,
}

impl Vocabulary {
    /// Takes each token's bytes, in order of id.
    pub fn new(tokens: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for token in tokens {
            bytes.extend_from_slice(token.as_ref());
            bounds.push(bytes.len());
        }
        Self { bytes: bytes.into(), bounds: bounds.into() }
    }

    pub(crate) fn size(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Empty for an unknown id.
    pub(crate) fn bytes(&self, id: u32) -> &[u8] {
        match self.bounds.get(id as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start..end],
            _ => &[],
        }
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary").field("size", &self.size()).finish()
    }
}
