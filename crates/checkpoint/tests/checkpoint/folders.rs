use std::fs;

use pellucid_checkpoint::{Checkpoint, DType, Format};
use safetensors::SafeTensors;
use serde_json::json;

use crate::support::{assert_says, bytes_of, fixture, folder_with, model_files};

const WEIGHTS: &str = "model.safetensors";

fn tiny_chat_with(file: &str, bytes: impl Into<Vec<u8>>) -> tempfile::TempDir {
    folder_with(model_files("tiny-chat").into_iter().chain([(file.into(), bytes.into())]))
}

#[test]
fn shards_give_the_tensors_that_the_safetensors_crate_finds() {
    let checkpoint = Checkpoint::open(fixture("models/mistral")).unwrap();
    let mut count = 0;
    for (_, bytes) in model_files("mistral").iter().filter(|(name, _)| name.ends_with(".safetensors")) {
        for (name, view) in SafeTensors::deserialize(bytes).unwrap().iter() {
            let tensor = checkpoint.tensor(name).unwrap();
            assert_eq!((&tensor.dtype, &tensor.shape[..]), (&DType::Supported(Format::BF16), view.shape()));
            assert_eq!(bytes_of(&checkpoint, name), view.data());
            count += 1;
        }
    }
    assert_eq!((count, checkpoint.tensors().len()), (21, 21));
}

#[test]
fn threads_read_slices_at_once_and_never_past_the_tensor() {
    let checkpoint = &Checkpoint::open(fixture("models/llama2")).unwrap();
    let tensor = checkpoint.tensor("lm_head.weight").unwrap();
    let mut bytes = vec![0; tensor.byte_len];
    std::thread::scope(|scope| {
        for (index, slice) in bytes.chunks_mut(10_000).enumerate() {
            scope.spawn(move || checkpoint.read(tensor, index * 10_000, slice).unwrap());
        }
    });
    assert_eq!(
        (&tensor.dtype, bytes),
        (&DType::Supported(Format::F16), bytes_of(checkpoint, "lm_head.weight"))
    );
    assert_says(checkpoint.read(tensor, tensor.byte_len - 1, &mut [0; 2]), "lm_head.weight");
    assert_says(checkpoint.read(tensor, usize::MAX, &mut [0; 2]), "lm_head.weight");
}

#[test]
fn an_unsupported_type_is_refused_only_when_used() {
    let checkpoint = Checkpoint::open(fixture("models/gpt2")).unwrap();
    let mask = checkpoint.tensor("transformer.h.0.attn.bias").unwrap();
    assert_says(mask.format(), "unsupported type U8");
}

#[test]
fn weights_that_are_not_whole_name_the_cause_and_leave_the_tokenizer_usable() {
    let whole = fs::read(fixture("models/tiny-chat").join(WEIGHTS)).unwrap();
    let with_header =
        |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat();
    for (bytes, cause) in [
        (Vec::new(), "cut off at 0 bytes"),
        (whole[..100].to_vec(), "cut off at 100 bytes"),
        (whole[..whole.len() - 1].to_vec(), &format!("needs at least {}", whole.len())),
        ([&whole[..], b"more"].concat(), "its header covers"),
        (vec![0xFF; 64], "does not begin with a safetensors header"),
        (with_header(r#"{"t":{"dtype":"F32","shape":[9999999999],"data_offsets":[0,4]}}"#), "not valid"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n".to_vec(), "git lfs pull"),
        (b"<!DOCTYPE html><title>403</title>".to_vec(), "web page"),
    ] {
        let folder = tiny_chat_with(WEIGHTS, bytes);
        assert!(assert_says(Checkpoint::open(&folder), cause).is_bad_input());
        assert!(Checkpoint::open_without_weights(&folder).unwrap().json("tokenizer.json").unwrap().is_some());
    }
}

#[test]
fn an_index_must_agree_with_its_shards() {
    let shard = "model-00001-of-00003.safetensors";
    for (map, cause) in [
        (json!({"lost": shard}), "\"lost\""),
        (json!({"t": "absent.safetensors"}), "lacks absent.safetensors"),
        (json!({"t": "../model.safetensors"}), "outside its folder"),
        (json!({}), "lists no tensors"),
    ] {
        let index = ("model.safetensors.index.json".into(), json!({"weight_map": map}).to_string().into());
        assert_says(Checkpoint::open(folder_with(model_files("mistral").into_iter().chain([index]))), cause);
    }
}

#[test]
fn folders_without_readable_weights_say_what_they_hold() {
    let config = ("config.json", "{}");
    assert_says(Checkpoint::open(folder_with([config, ("pytorch_model.bin", "")])), "pytorch_model.bin");
    assert_says(Checkpoint::open(folder_with([("adapter_model.safetensors", "")])), "adapter");
    assert_says(Checkpoint::open(folder_with([("notes.txt", "")])), "holds no model");
    assert_says(Checkpoint::open(folder_with([config])).unwrap().require_weights(), "has no weights");
    assert_says(Checkpoint::open(fixture("models/tiny-chat").join(WEIGHTS)), "name its folder");
    assert!(assert_says(Checkpoint::open(fixture("nowhere")), "nowhere").is_bad_input());
}

#[test]
fn json_may_have_a_bom_utf16_or_pythons_non_finite_numbers() {
    let text = "\u{feff}{\r\n\"a\": [Infinity, -Infinity, NaN], \"b\": \"\\\"NaN\\\\\", \"c\": NaN}";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), utf16] {
        let folder = tiny_chat_with("config.json", bytes);
        let checkpoint = Checkpoint::open(&folder).unwrap();
        let expected = json!({"a": ["Infinity", "-Infinity", "NaN"], "b": "\"NaN\\", "c": "NaN"});
        assert_eq!(checkpoint.json("config.json").unwrap(), Some(expected));
        assert_eq!(checkpoint.json("absent.json").unwrap(), None);
    }
}

#[test]
fn damaged_json_is_refused_with_its_place() {
    for (bytes, cause) in [
        (&b"{\n\"a\": 1,\n}"[..], "line 3"),
        (b"{\n\"a\": \"caf\xE9\"}", "UTF-8 on line 2"),
        (b"version https://git-lfs.github.com/spec/v1", "LFS pointer"),
    ] {
        let folder = tiny_chat_with("config.json", bytes);
        let error = assert_says(Checkpoint::open(&folder).unwrap().json("config.json"), cause);
        assert!(error.to_string().contains("config.json"));
    }
}
