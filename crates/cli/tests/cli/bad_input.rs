//! Bad input gets an error that names the cause, in terms of flags, and never a panic.

use crate::support::{Pellucid, model_files, pellucid};

/// `run` on a copy of the model in which one file is changed.
fn with_damage(damaged: &str, change: impl Fn(&mut Vec<u8>)) -> Pellucid {
    model_files("tiny-chat").into_iter().fold(pellucid("run Hi -m model"), |command, (name, mut bytes)| {
        if name == damaged {
            change(&mut bytes);
        }
        command.file(&format!("model/{name}"), bytes)
    })
}

fn with_config(from: &str, to: &str) -> Pellucid {
    with_damage("config.json", |bytes| *bytes = String::from_utf8_lossy(bytes).replace(from, to).into())
}

#[test]
fn a_value_out_of_range_names_its_flag() {
    let flags = [
        "--temperature -1",
        "--temperature nan",
        "--temperature warm",
        "--top-p 1.5",
        "--top-k -2",
        "--max-tokens -5",
        "--n 0",
        "--threads 0",
        "--threads -1",
        "--context 5000",
        "--prefill-chunk 0",
        "--ban-token-ids 512",
        "--logit-bias 5",
        "--preset wild",
        "--quantize q3",
        "--price-in -1",
    ];
    for flag in flags {
        pellucid(&format!("run Hi {flag}")).fails(2, &[flag.split(' ').next().unwrap()]);
    }
    pellucid("run Hi --regex a --choice b").fails(2, &["--regex", "--choice"]);
    pellucid("run Hi --raw --system s").fails(2, &["--system"]);
    pellucid("bench --batch 0").fails(2, &["--batch"]);
}

#[test]
fn a_prompt_past_the_context_gives_both_sizes_and_the_way_out() {
    let run = |flags| pellucid(&format!("run --raw --max-tokens 1 {flags}")).stdin("🦀".repeat(1100));
    run("").fails(2, &["4,400", "4,096", "--context-overflow"]);
    run("--context 64 --context-overflow drop_oldest").exits(0);
}

#[test]
fn a_missing_or_unreadable_prompt_is_refused() {
    pellucid("run").fails(2, &["standard input is empty"]);
    pellucid("run Why is it").fails(2, &["needs quotes"]);
    pellucid("run -f gone.txt").fails(2, &["gone.txt"]);
    pellucid("run -f p").file("p", "\n").fails(2, &["p is empty"]);
    pellucid("run").stdin(*b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").fails(2, &["binary"]);
}

#[test]
fn a_faulty_file_is_named() {
    pellucid("run Hi --settings s")
        .file("s", "{\n\"top_p\": 1,}")
        .fails(2, &["s is not valid JSON", "line 2", "near: \"top_p\": 1,}"]);
    pellucid("run Hi --settings s").file("s", r#"{"bans": ["x"]}"#).fails(2, &["s: `bans`", "`ban`"]);
    pellucid("run Hi --schema-file s").file("s", "null").fails(2, &["s must hold a JSON Schema"]);
    let wrapped = r#"{"name": "x", "schema": {"type": "integer"}}"#;
    pellucid("run Hi --schema-file s").file("s", wrapped).fails(2, &["s has its schema inside `schema`"]);
    pellucid("run Hi --schema-file s --regex a").fails(2, &["--schema-file", "--regex"]);
    pellucid("run Hi --ban-file b").file("b", " \n").fails(2, &["b holds nothing to ban"]);
    pellucid("run Hi --grammar-file g").file("g", "root ::= (").fails(2, &["grammar"]);
    pellucid("score --ids i").file("i", "1, 2.5").fails(2, &["\"2.5\", which is not a token id"]);
    pellucid("score --ids i").file("i", "1 512").fails(2, &["512", "511"]);
}

#[test]
fn typed_logits_are_checked() {
    for (logits, fault) in
        [("a=nan", "finite"), ("a=1e99", "finite"), ("a=1,a=2", "taken"), ("a", "NAME=LOGIT")]
    {
        pellucid("next --logits").arg(logits).fails(2, &["--logits", fault]);
    }
}

#[test]
fn a_damaged_or_unsupported_model_is_refused() {
    pellucid("run Hi -m ./nowhere").fails(2, &["nowhere"]);
    with_config("\"llama\"", "\"mamba\"").fails(2, &["mamba"]);
    with_config("\"intermediate_size\": 128", "\"intermediate_size\": 256").fails(2, &["mlp", "128", "256"]);
    with_damage("model.safetensors", |bytes| bytes.truncate(100_000)).fails(2, &["model.safetensors", "cut"]);
}

#[test]
fn logits_that_are_not_numbers_fail_the_run() {
    let poison = |bytes: &mut Vec<u8>| {
        let header = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        bytes[header..].fill(0xff);
    };
    with_damage("model.safetensors", poison).fails(1, &["NaN"]);
}
