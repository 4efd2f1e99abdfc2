use std::fs;

use pellucid_checkpoint::{Checkpoint, DType, Result};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use safetensors::SafeTensors;

use crate::support::{
    GgufWriter, assert_says, bytes_of, fixture, folder_with, gguf_list, gguf_string, split_gguf,
};

fn open(bytes: &[u8]) -> Result<Checkpoint> {
    Checkpoint::open(folder_with([("model.gguf", bytes)]))
}

fn sample() -> GgufWriter {
    GgufWriter::default()
        .key("name", 8, gguf_string("é"))
        .key("count", 4, 7_u32.to_le_bytes())
        .key("negative", 3, (-2_i16).to_le_bytes())
        .key("epsilon", 6, 1e-5_f32.to_le_bytes())
        .key("flag", 7, [1])
        .key("tokens", 9, gguf_list(8, 2, &[gguf_string("a"), gguf_string("")].concat()))
        .key("types", 9, gguf_list(1, 2, &[1, 0xFF]))
        .key("scores", 9, gguf_list(6, 1, &0.5_f32.to_le_bytes()))
        .key("nested", 9, gguf_list(9, 1, &gguf_list(0, 1, &[3])))
        .key("latin", 8, gguf_string(b"\xE9"))
        .tensor("matrix", &[32, 2], 8, &[5; 68])
        .tensor("vector", &[3], 0, &[6; 12])
}

#[test]
fn the_converters_file_holds_its_checkpoints_numbers_in_row_major_shapes() {
    let source = Checkpoint::open(fixture("models/qwen2")).unwrap();
    let gguf = Checkpoint::open(fixture("gguf/qwen2.gguf")).unwrap();
    assert_eq!(gguf.tensors().len(), source.tensors().len());
    assert_eq!(gguf.tensor("blk.1.ffn_down.weight").unwrap().shape, [64, 96]);
    let bf16 = bytes_of(&source, "model.layers.1.mlp.down_proj.weight");
    let widened: Vec<u8> = bf16.chunks(2).flat_map(|pair| [0, 0, pair[0], pair[1]]).collect();
    assert_eq!(bytes_of(&gguf, "blk.1.ffn_down.weight"), widened);
    assert_eq!(gguf.gguf().unwrap().require::<&[String]>("tokenizer.ggml.tokens").unwrap().len(), 288);
    assert_eq!(gguf.json("config.json").unwrap(), None);
}

#[test]
fn quantized_sizes_are_the_gguf_packages() {
    let file = fs::read(fixture("expected/blocks.safetensors")).unwrap();
    let blocks = SafeTensors::deserialize(&file).unwrap();
    let ids = [
        ("Q4_0", 2),
        ("Q4_1", 3),
        ("Q5_0", 6),
        ("Q5_1", 7),
        ("Q8_0", 8),
        ("Q4_K", 12),
        ("Q5_K", 13),
        ("Q6_K", 14),
        ("Q2_K", 10),
        ("Q3_K", 11),
        ("IQ2_XXS", 16),
        ("IQ2_XS", 17),
        ("IQ3_XXS", 18),
        ("IQ1_S", 19),
        ("IQ4_NL", 20),
        ("IQ3_S", 21),
        ("IQ2_S", 22),
        ("IQ4_XS", 23),
        ("IQ1_M", 29),
        ("MXFP4", 39),
    ];
    for (name, id) in ids {
        let raw = blocks.tensor(&format!("{name}.raw")).unwrap().data();
        let checkpoint = open(&GgufWriter::default().tensor("t", &[512, 13], id, raw).bytes()).unwrap();
        assert_eq!(checkpoint.tensor("t").unwrap().dtype.to_string(), name);
        assert_eq!(bytes_of(&checkpoint, "t"), raw);
    }
}

#[test]
fn both_versions_give_typed_values_and_errors_that_name_the_key() {
    for version in [2, 3] {
        let mut bytes = sample().bytes();
        bytes[4] = version;
        let checkpoint = open(&bytes).unwrap();
        let metadata = checkpoint.gguf().unwrap();
        assert_eq!(metadata.require::<&str>("name").unwrap(), "é");
        assert_eq!(metadata.require::<usize>("count").unwrap(), 7);
        assert_eq!(metadata.require::<f32>("epsilon").unwrap(), 1e-5);
        assert!(metadata.require::<bool>("flag").unwrap());
        assert_eq!(metadata.require::<&[String]>("tokens").unwrap(), ["a", ""]);
        assert_eq!(metadata.require::<&[i64]>("types").unwrap(), [1, -1]);
        assert_eq!(metadata.require::<&[f32]>("scores").unwrap(), [0.5]);
        assert_eq!(metadata.get::<usize>("absent").unwrap(), None);
        assert_says(metadata.require::<usize>("absent"), "`absent` is missing");
        assert_says(
            metadata.get::<usize>("negative"),
            "`negative` should be a whole number, 0 or more, but is -2",
        );
        assert_says(metadata.get::<&str>("latin"), "not UTF-8");
        assert_eq!(bytes_of(&checkpoint, "vector"), [6; 12]);
    }
}

#[test]
fn a_vocabulary_opens_but_has_no_weights() {
    let tokens: Vec<u8> = (0..150_000).flat_map(|id| gguf_string(id.to_string())).collect();
    let checkpoint =
        open(&GgufWriter::default().key("tokens", 9, gguf_list(8, 150_000, &tokens)).bytes()).unwrap();
    assert_eq!(checkpoint.gguf().unwrap().require::<&[String]>("tokens").unwrap()[149_999], "149999");
    assert_says(checkpoint.require_weights(), "no weights");
}

#[test]
fn an_unsupported_type_is_named_when_read() {
    let checkpoint = open(&sample().tensor("odd", &[256], 34, &[0; 54]).bytes()).unwrap();
    let tensor = checkpoint.tensor("odd").unwrap();
    assert_eq!(tensor.dtype, DType::Other("TQ1_0".into()));
    assert_says(checkpoint.read(tensor, 0, &mut []), "`odd` has the unsupported type TQ1_0");
}

#[test]
fn any_part_or_the_folder_opens_a_split_model() {
    let parts = split_gguf("m");
    let folder = folder_with(parts.iter().cloned().chain([("mmproj-m.gguf".into(), Vec::new())]));
    for name in ["", &parts[0].0, &parts[1].0] {
        let checkpoint = Checkpoint::open(folder.path().join(name)).unwrap();
        assert_eq!([bytes_of(&checkpoint, "t0"), bytes_of(&checkpoint, "t1")], [[1; 4], [2; 4]]);
    }
}

#[test]
fn a_split_model_needs_each_part_in_its_place() {
    let [(first, one), (second, two)] = &split_gguf("m")[..] else { panic!() };
    assert_says(Checkpoint::open(folder_with([(first, one)])), "m-00002-of-00002.gguf is missing");
    assert_says(Checkpoint::open(folder_with([(first, two), (second, one)])), "not part 1 of 2");
    assert_says(open(one), "is one of 2 parts");
    assert_says(Checkpoint::open(folder_with([("a.gguf", one), ("b.gguf", one)])), "a.gguf, b.gguf");
}

#[test]
fn inconsistent_headers_name_their_fault() {
    let deep = (0..20).fold(gguf_list(0, 0, &[]), |inner, _| gguf_list(9, 1, &inner));
    for (writer, cause) in [
        (sample().key("count", 0, [1]), "\"count\" appears twice"),
        (sample().key("k", 13, []), "the type 13"),
        (sample().key("k", 9, gguf_list(0, u64::MAX, &[])), "the limit is"),
        (sample().key("k", 8, (1_u64 << 60).to_le_bytes()), "cut off"),
        (sample().key("k", 9, deep), "nest"),
        (sample().key("general.alignment", 4, [0; 4]), "alignment"),
        (sample().tensor("vector", &[1], 0, &[0; 4]), "stored twice"),
        (sample().tensor("t", &[33], 8, &[0; 68]), "Q8_0 tensor \"t\" cannot have the shape [33]"),
        (sample().tensor("t", &[1 << 40, 1 << 40], 0, &[]), "cannot have the shape"),
        (sample().tensor("t", &[1; 5], 0, &[0; 4]), "5 dimensions"),
        (sample().tensor("t", &[64], 0, &[0; 4]).tensor("u", &[64], 0, &[0; 256]), "\"u\" is misplaced"),
    ] {
        assert_says(open(&writer.bytes()), cause);
    }
    assert_says(open(b"GGUF\x01\0\0\0"), "version 1");
    assert_says(open(b"GGUF\0\0\0\x03"), "big-endian");
    assert_says(open(b"PK\x03\x04 a zip file"), "not a GGUF file");
}

#[test]
fn a_file_cut_anywhere_says_so() {
    let whole = sample().bytes();
    for len in 0..whole.len() {
        assert_says(open(&whole[..len]), "cut off");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mutated_header_is_refused_or_describes_bytes_that_are_there(
        edits in prop::collection::vec(
            (
                any::<Index>(),
                prop_oneof![0..40_u64, any::<u64>(), select(vec![u64::MAX, 1 << 63, 1 << 32, 1 << 22, u64::MAX - 31])],
                select(vec![1_usize, 4, 8]),
            ),
            1..4,
        ),
    ) {
        let mut bytes = sample().bytes();
        let header_len = bytes.len() - 108;
        for (place, value, width) in edits {
            bytes[place.index(header_len)..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        match open(&bytes) {
            Err(error) => prop_assert!(error.is_bad_input(), "{error}"),
            Ok(checkpoint) => {
                prop_assert!(checkpoint.tensors().map(|tensor| tensor.byte_len).sum::<usize>() <= bytes.len());
                for tensor in checkpoint.tensors().filter(|tensor| tensor.format().is_ok()) {
                    prop_assert!(checkpoint.read(tensor, 0, &mut vec![0; tensor.byte_len]).is_ok());
                }
            }
        }
    }
}

#[test]
fn a_vision_encoder_in_the_same_file_is_passed_over() {
    let names = ["v.blk.0.attn_q.weight", "mm.mm_soft_emb_norm.weight", "output_norm.weight"];
    let file = names.iter().fold(GgufWriter::default(), |file, name| file.tensor(name, &[1], 0, &[0; 4]));
    let checkpoint = open(&file.bytes()).unwrap();
    assert_eq!(Vec::from_iter(checkpoint.tensors().map(|tensor| &*tensor.name)), ["output_norm.weight"]);
}
