//! A logit depends on the weights, the KV type and the tokens before it, and on nothing else.

use pellucid_model::{
    Cache, Decoder, Forward, ForwardOutput, Isa, KvType, LoadOptions, PAGE_TOKENS, Quantize, Span, StateSpan,
    Taps,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

#[derive(Clone, Debug)]
struct Schedule {
    isa: Isa,
    threads: usize,
    /// For each sequence: its length, and the sizes that its chunks take in turn.
    sequences: Vec<(usize, Vec<usize>)>,
    tapped: bool,
}

fn schedules() -> impl Strategy<Value = Schedule> {
    let chunks = prop::collection::vec(prop_oneof![Just(1), 2..9usize, 9..200usize], 1..4);
    let sequences = prop::collection::vec((1..400usize, chunks), 1..4);
    (prop::sample::select(Isa::available().collect::<Vec<_>>()), 1..=4usize, sequences, any::<bool>())
        .prop_map(|(isa, threads, sequences, tapped)| Schedule { isa, threads, sequences, tapped })
}

/// Runs the sequences together, and returns the logits of the last few positions of each chunk.
fn run(model: &mut Decoder, schedule: &Schedule) -> Vec<(usize, usize, Vec<u32>)> {
    let all_tokens: Vec<_> =
        schedule.sequences.iter().zip(0..).map(|((len, _), seed)| tokens(*len, seed)).collect();
    let pages: Vec<_> =
        (0..3).map(|first| (0..7).rev().map(|page| 3 * page + first).collect::<Vec<_>>()).collect();
    let taps = Taps {
        positions: 30..300,
        attention_layers: vec![1],
        attention_heads: vec![0, 3],
        hidden_depths: vec![2],
        ..Taps::default()
    };
    let (mut done, mut rows, mut output) = (vec![0; all_tokens.len()], Vec::new(), ForwardOutput::default());
    let mut commits = done.clone();
    for turn in 0usize.. {
        let (mut batch, mut scored) = (Vec::new(), Vec::new());
        for (index, (len, chunks)) in schedule.sequences.iter().enumerate() {
            let (start, end) = (done[index], (done[index] + chunks[turn % chunks.len()]).min(*len));
            if start < end {
                let logit_rows = if end == *len { 1 } else { ((turn + index) % 4).min(end - start) };
                let (tokens, taps) = (&all_tokens[index][start..end], schedule.tapped.then_some(&taps));
                // Some chunks stay open, to be replayed by the next pass.
                commits[index] = end.saturating_sub(turn * 7 % 17).max(commits[index]);
                let state = StateSpan { id: index as u32, commit: commits[index] };
                batch.push(Span {
                    tokens,
                    start,
                    state,
                    pages: &pages[index],
                    logit_rows,
                    taps,
                    intervention: None,
                });
                scored.extend((end - logit_rows..end).map(|position| (index, position)));
                done[index] = end;
            }
        }
        if batch.is_empty() {
            break;
        }
        model.forward(&batch, &mut output);
        let vocab = model.shape().vocab;
        assert_eq!(output.logits.len(), scored.len() * vocab);
        rows.extend(
            scored.into_iter().zip(output.logits.chunks(vocab)).map(|((i, p), row)| (i, p, bits(row))),
        );
    }
    rows
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 16, ..Default::default() })]

    #[test]
    fn logits_do_not_depend_on_neighbours_chunks_threads_taps_or_the_instruction_set(
        cases in prop::collection::vec((schedules(), 0..3usize, any::<bool>()), FAMILIES.len()),
    ) {
        for (family, (schedule, precision, wide_kv)) in FAMILIES.into_iter().zip(cases) {
            let quantize = [None, Some(Quantize::Q8_0), Some(Quantize::Q4_0)][precision];
            let plain = LoadOptions { quantize, kv: if wide_kv { KvType::F32 } else { KvType::F16 }, ..exact() };
            let varied = LoadOptions { isa: Some(schedule.isa), threads: Some(schedule.threads), ..plain.clone() };
            let (mut plain, mut varied) = (load(&folder(family), &plain), load(&folder(family), &varied));
            prop_assert_eq!(plain.digest(), varied.digest());

            let alone: Vec<_> =
                schedule.sequences.iter().zip(0..).map(|((len, _), seed)| bits(&all_logits(&mut plain, &tokens(*len, seed)))).collect();
            for (index, position, row) in run(&mut varied, &schedule) {
                prop_assert!(alone[index][position * row.len()..][..row.len()] == row, "{family}, position {position}");
            }
        }
    }
}

#[test]
fn a_copied_page_goes_on_as_a_cold_cache_would_whatever_else_it_held() {
    let mut model = load(&folder("mistral"), &LoadOptions::default());
    let (old, mut new, shared) = (tokens(200, 0), tokens(150, 1), PAGE_TOKENS + 21);
    new[..shared].copy_from_slice(&old[..shared]);
    let cold = all_logits(&mut model, &new);

    all_logits(&mut model, &old);
    model.copy_page(1, 9);
    model.release_page(1);
    let span = Span {
        tokens: &new[shared..],
        start: shared,
        pages: &[0, 9, 2],
        logit_rows: 150 - shared,
        ..Span::default()
    };
    let mut output = ForwardOutput::default();
    model.forward(&[span], &mut output);
    assert_eq!(bits(&output.logits), bits(&cold[shared * model.shape().vocab..]));
}

#[test]
fn a_state_and_its_copy_go_on_from_any_open_position_as_a_cold_one_would() {
    for family in ["qwen3.5", "lfm2"] {
        let mut model = load(&folder(family), &LoadOptions::default());
        for (shared, id) in [(24, 0), (33, 1), (40, 1)] {
            let (old, mut new, mut output) = (tokens(40, 0), tokens(60, 1), ForwardOutput::default());
            new[..shared].copy_from_slice(&old[..shared]);
            let cold = all_logits(&mut model, &new);

            model.forward(&[Span { tokens: &old, pages: &[0], ..committing(24) }], &mut output);
            model.copy_state(0, 1);
            model.release_state(1 - id);
            let state = StateSpan { id, commit: 60 };
            let span = Span {
                tokens: &new[shared..],
                start: shared,
                pages: &[0],
                state,
                logit_rows: 60 - shared,
                taps: None,
                intervention: None,
            };
            model.forward(&[span], &mut output);
            assert_eq!(
                bits(&output.logits),
                bits(&cold[shared * model.shape().vocab..]),
                "{family} from {shared}"
            );
        }
    }
}

/// A change to these hashes must come with a new `NUMERICS_VERSION`.
#[test]
fn known_logits_keep_their_hashes_on_every_instruction_set() {
    let known = include_str!("logits.hashes");
    for isa in Isa::available() {
        println!("checking {isa}");
        let mut lines = String::new();
        for family in FAMILIES {
            for (quantize, kv) in
                [(None, KvType::F16), (None, KvType::F32), (Some(Quantize::Q4_0), KvType::F16)]
            {
                let mut model = load(
                    &folder(family),
                    &LoadOptions { isa: Some(isa), quantize, kv, threads: Some(2), ..LoadOptions::default() },
                );
                let logits = bits(&all_logits(&mut model, &tokens(100, 0)));
                let hash = xxh3_64(&logits.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>());
                let weights = quantize.map_or("stored".into(), |quantize| quantize.to_string());
                lines +=
                    &format!("{family} {weights} {kv} model {:032x} logits {hash:016x}\n", model.digest());
            }
        }
        assert!(lines == known, "{isa} gives:\n{lines}");
    }
}
