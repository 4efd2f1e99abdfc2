//! Safetensors headers, and the index that joins shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use safetensors::tensor::{Dtype, Metadata};
use serde::Deserialize;

use crate::folder::is_plain_relative;
use crate::tensor::{WeightFile, Weights};
use crate::{DType, Error, Format, Result, TensorInfo, json};

pub(crate) const SINGLE: &str = "model.safetensors";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// Which shard holds each tensor.
#[derive(Deserialize)]
pub(crate) struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Index {
    pub fn read(path: &Path) -> Result<Self> {
        let index: Self = serde_json::from_value(json::read(path)?)
            .map_err(|cause| Error::damaged(path, cause.to_string()))?;
        match index.weight_map.values().find(|shard| !is_plain_relative(shard)) {
            Some(shard) => Err(Error::damaged(path, format!("it names {shard:?}, outside its folder"))),
            None if index.weight_map.is_empty() => Err(Error::damaged(path, "it lists no tensors")),
            None => Ok(index),
        }
    }

    pub fn shards(&self) -> BTreeSet<&str> {
        self.weight_map.values().map(String::as_str).collect()
    }
}

pub(crate) fn open_single(path: &Path) -> Result<Weights> {
    let mut weights = Weights::default();
    add_file(&mut weights, path)?;
    Ok(weights)
}

pub(crate) fn open_sharded(folder: &Path) -> Result<Weights> {
    let index_path = folder.join(INDEX);
    let index = Index::read(&index_path)?;
    let mut weights = Weights::default();
    for shard in index.shards() {
        let path = folder.join(shard);
        if !path.exists() {
            let problem = format!("lacks {shard}, which {INDEX} lists");
            return Err(Error::unusable(folder, problem, "download every shard into the folder"));
        }
        add_file(&mut weights, &path)?;
    }
    match index.weight_map.iter().find(|(name, _)| !weights.tensors.contains_key(*name)) {
        Some((name, shard)) => Err(Error::damaged(
            &index_path,
            format!("it puts the tensor {name:?} in {shard}, which lacks it"),
        )),
        None => Ok(weights),
    }
}

fn add_file(weights: &mut Weights, path: &Path) -> Result<()> {
    let file = WeightFile::open(path)?;
    let mut prefix = [0; 8];
    file.read_at(0, &mut prefix)?;
    let header_len = u64::from_le_bytes(prefix);
    if header_len > MAX_HEADER_BYTES {
        return Err(Error::damaged(path, "it does not begin with a safetensors header"));
    }
    let data_start = 8 + header_len;
    if data_start > file.len {
        return Err(file.cut_off(data_start));
    }
    let mut header = vec![0; header_len as usize];
    file.read_at(8, &mut header)?;
    // Parsing also checks that the tensors are contiguous and that each size fits its shape.
    let header: Metadata = serde_json::from_slice(&header)
        .map_err(|cause| Error::damaged(path, format!("its header is not valid: {cause}")))?;

    let end = data_start.saturating_add(header.data_len() as u64);
    if end < file.len {
        return Err(Error::damaged(path, format!("it has {} bytes, but its header covers {end}", file.len)));
    }
    let tensors = header.tensors().into_iter().map(|(name, info)| TensorInfo {
        name,
        dtype: match info.dtype {
            Dtype::F32 => DType::Supported(Format::F32),
            Dtype::F16 => DType::Supported(Format::F16),
            Dtype::BF16 => DType::Supported(Format::BF16),
            other => DType::Other(format!("{other:?}")),
        },
        shape: info.shape.clone(),
        byte_len: info.data_offsets.1 - info.data_offsets.0,
        file: 0,
        offset: data_start.saturating_add(info.data_offsets.0 as u64),
    });
    weights.add(file, tensors.collect())
}
