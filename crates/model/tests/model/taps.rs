//! Taps report what was asked for, from the pass that made the logits.

use pellucid_model::{Forward, ForwardOutput, Inspect, Span, Tapped, Taps};

use crate::support::*;

#[test]
fn taps_give_the_asked_rows_of_the_real_pass() {
    let mut model = load(&folder("mistral"), &exact());
    let (tokens, pages, mut output) = (tokens(100, 0), pages_for(100, 0), ForwardOutput::default());
    let logits = all_logits(&mut model, &tokens);
    let taps = Taps {
        positions: 90..92,
        attention_layers: vec![1],
        attention_heads: vec![2],
        hidden_depths: vec![0, 2],
        ..Taps::default()
    };
    model.forward(
        &[Span {
            tokens: &tokens,
            start: 0,
            pages: &pages,
            logit_rows: 1,
            taps: Some(&taps),
            ..Span::default()
        }],
        &mut output,
    );

    let vocab = model.shape().vocab;
    assert_eq!(output.logits, logits[99 * vocab..]);
    assert_eq!(output.tapped.len(), 6);
    for (_, tapped) in output.tapped {
        match tapped {
            Tapped::Activation { .. } => panic!("no site was tapped"),
            Tapped::Hidden { position, depth: 0, vector } => {
                let mut embedding = vec![0.0; vector.len()];
                model.embedding(tokens[position], &mut embedding);
                assert_eq!(vector, embedding);
            }
            Tapped::Hidden { position, vector, .. } => {
                assert_eq!(model.unembed(&vector), logits[position * vocab..][..vocab]);
            }
            Tapped::Attention { position, layer, head, weights } => {
                assert_eq!((layer, head, weights.len()), (1, 2, position + 1));
                let (behind_window, within) = weights.split_at(position + 1 - 64);
                assert!(behind_window.iter().all(|&weight| weight == 0.0) && within[0] > 0.0);
                assert!((within.iter().sum::<f32>() - 1.0).abs() < 1e-5);
            }
        }
    }
}

#[test]
fn the_lens_on_the_last_layer_gives_the_logits_of_every_family() {
    for family in FAMILIES {
        let mut model = load(&folder(family), &exact());
        let (tokens, pages, mut output) = (tokens(40, 0), pages_for(40, 0), ForwardOutput::default());
        let (logits, shape) = (all_logits(&mut model, &tokens), model.shape().clone());
        let all = Vec::from_iter(0..shape.layers);
        let taps = Taps {
            positions: 30..31,
            attention_layers: all,
            attention_heads: vec![0],
            hidden_depths: vec![shape.layers],
            ..Taps::default()
        };
        model.forward(
            &[Span { tokens: &tokens, pages: &pages, taps: Some(&taps), ..committing(40) }],
            &mut output,
        );

        assert_eq!(output.tapped.len(), shape.layers - shape.recurrent_layers.len() + 1, "{family}");
        let Some((_, Tapped::Hidden { vector, .. })) = output.tapped.last() else { panic!("{family}") };
        assert_eq!(model.unembed(vector), logits[30 * shape.vocab..][..shape.vocab], "{family}");
    }
}
