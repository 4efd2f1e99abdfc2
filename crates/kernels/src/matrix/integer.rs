//! The product of quantized slabs with 8-bit activations.
//!
//! A block is unpacked once and then meets every token. Its integer sum is exact; blocks join an output
//! in ascending order, as `sum + dot · (weight scale · token scale)`, followed by the min's term if any.

use std::array::{from_mut, from_ref};
use std::ops::Range;

use pellucid_formats::scheme::{PANELS, PLANE_BYTES, STEPS};
use pellucid_formats::{Format, Scheme, with_scheme};

use super::activations::{Block, QuantizedRows};
use super::unpack::{Unpacked, is_split};
use crate::isa::{Backend, dispatch};
use crate::memory::STREAMS;
use crate::simd::{Lanes, Simd};

/// One token's outputs for a slab.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Sums(pub [Lanes; PANELS]);

/// Adds the products of consecutive `slabs` with `tokens` of `input` to `sums`, one for each pair.
/// There is either one token or one slab.
pub(super) fn multiply(
    backend: Backend,
    format: Format,
    slabs: &[u8],
    input: &QuantizedRows,
    tokens: Range<usize>,
    sums: &mut [Sums],
) {
    assert!(tokens.len() == 1 || tokens.len() == sums.len());
    dispatch!(backend, |s| specialise(s, format, slabs, input, tokens, sums));
}

/// Kept out of line, so that each format's kernel is compiled as a function of its own.
#[inline(never)]
fn specialise<S: Simd>(
    s: S,
    format: Format,
    slabs: &[u8],
    input: &QuantizedRows,
    tokens: Range<usize>,
    sums: &mut [Sums],
) {
    if const { S::IS_REFERENCE } {
        multiply_tokens(s, format.scheme().expect("the format is quantized"), slabs, input, tokens, sums);
    } else {
        let first = tokens.start;
        with_scheme!(format, |SCHEME| match tokens.len() {
            2 if const { S::ACCUMULATORS < 16 } =>
                dispatch!(@enter s, multiply_few::<S, 2>(s, SCHEME, slabs, input, first, sums)),
            3 if const { S::ACCUMULATORS < 16 } =>
                dispatch!(@enter s, multiply_few::<S, 3>(s, SCHEME, slabs, input, first, sums)),
            4 if const { S::ACCUMULATORS < 16 } =>
                dispatch!(@enter s, multiply_few::<S, 4>(s, SCHEME, slabs, input, first, sums)),
            _ => dispatch!(@enter s, multiply_tokens(s, SCHEME, slabs, input, tokens, sums)),
        });
    }
}

#[inline(always)]
fn multiply_tokens<S: Simd>(
    s: S,
    scheme: Scheme,
    slabs: &[u8],
    input: &QuantizedRows,
    tokens: Range<usize>,
    sums: &mut [Sums],
) {
    if tokens.len() == 1 {
        // One token waits for memory, so it reads its slabs side by side.
        let slab_bytes = slabs.len() / sums.len();
        for index in 0..slab_bytes / scheme.group_bytes() {
            for block in 0..scheme.blocks {
                let activations = from_ref(&input.column(index * scheme.blocks + block)[tokens.start]);
                for (slab, sum) in sums.iter_mut().enumerate() {
                    let group =
                        &slabs[slab * slab_bytes + index * scheme.group_bytes()..][..scheme.group_bytes()];
                    prefetch(s, scheme, group, block, S::PREFETCH_BYTES / STREAMS);
                    multiply_block::<S, 1, 1>(s, scheme, group, block, activations, from_mut(sum));
                }
            }
        }
        return;
    }
    for (index, group) in slabs.chunks_exact(scheme.group_bytes()).enumerate() {
        for block in 0..scheme.blocks {
            let activations = &input.column(index * scheme.blocks + block)[tokens.start..][..sums.len()];
            prefetch(s, scheme, group, block, S::PREFETCH_BYTES);
            if const { S::SPLITS_BYTES } && is_split::<S>(scheme) {
                // One panel's halves take as many registers as two panels' codes.
                multiply_block::<S, 1, 2>(s, scheme, group, block, activations, sums);
            } else if const { S::ACCUMULATORS >= 16 } {
                multiply_block::<S, PANELS, 4>(s, scheme, group, block, activations, sums);
            } else {
                multiply_block::<S, 1, 2>(s, scheme, group, block, activations, sums);
            }
        }
    }
}

/// For where a block's codes do not fit the registers. When `T` tokens are all, as in a draft, none need be kept.
#[inline(always)]
fn multiply_few<S: Simd, const T: usize>(
    s: S,
    scheme: Scheme,
    slab: &[u8],
    input: &QuantizedRows,
    first: usize,
    sums: &mut [Sums],
) {
    for (index, group) in slab.chunks_exact(scheme.group_bytes()).enumerate() {
        for block in 0..scheme.blocks {
            let activations = &input.column(index * scheme.blocks + block)[first..][..T];
            prefetch(s, scheme, group, block, S::PREFETCH_BYTES);
            multiply_block::<S, 1, T>(s, scheme, group, block, activations, &mut sums[..T]);
        }
    }
}

/// Prefetches a block's worth of what lies `distance` bytes past it.
#[inline(always)]
fn prefetch<S: Simd>(s: S, scheme: Scheme, group: &[u8], block: usize, distance: usize) {
    let ahead = group.as_ptr().wrapping_add(scheme.block_at(block) + distance);
    for line in 0..scheme.group_bytes().div_ceil(scheme.blocks * PLANE_BYTES) {
        s.prefetch(ahead.wrapping_add(line * PLANE_BYTES));
    }
}

/// Works on `P` panels and `T` tokens at once.
#[inline(always)]
fn multiply_block<S: Simd, const P: usize, const T: usize>(
    s: S,
    scheme: Scheme,
    group: &[u8],
    block: usize,
    activations: &[Block],
    sums: &mut [Sums],
) {
    for panels in 0..PANELS / P {
        let mut weights = [Unpacked::new(s, scheme, group, block, panels * P); P];
        for p in 1..P {
            weights[p] = Unpacked::new(s, scheme, group, block, panels * P + p);
        }
        let (activations, last_activations) = activations.as_chunks::<T>();
        let (sums, last_sums) = sums.as_chunks_mut::<T>();
        for (activations, sums) in activations.iter().zip(sums) {
            add_block(s, scheme, &weights, panels * P, activations, sums);
        }
        for (activations, sums) in last_activations.iter().zip(last_sums) {
            add_block(s, scheme, &weights, panels * P, from_ref(activations), from_mut(sums));
        }
    }
}

#[inline(always)]
fn add_block<S: Simd, const P: usize, const T: usize>(
    s: S,
    scheme: Scheme,
    weights: &[Unpacked<S>; P],
    first_panel: usize,
    activations: &[Block; T],
    sums: &mut [Sums; T],
) {
    let steps = STEPS / scheme.parts;
    let bits = if is_split::<S>(scheme) { 4 } else { scheme.code_bits };
    let run = S::dot_steps(bits).min(steps);
    for part in 0..scheme.parts {
        let mut dots = [[s.splat_int(0); P]; T];
        for t in 0..T {
            dots[t] = [zero_term(s, scheme, bits, &activations[t], part); P];
            if const { S::SPLITS_BYTES } && is_split::<S>(scheme) {
                // A byte's zero is that of its high half, moved up with it.
                let all = part * steps..(part + 1) * steps;
                for p in 0..P {
                    let high = s.dot(
                        bits,
                        dots[t][p],
                        &weights[p].high_halves[all.clone()],
                        &activations[t].steps[all.clone()],
                    );
                    dots[t][p] = s.shift_left(high, 4);
                }
            }
        }
        // Steps outermost, so that consecutive instructions belong to different chains.
        for index in 0..steps / run {
            let step = part * steps + index * run;
            let (mut codes, mut inputs) = ([&[][..]; P], [&[][..]; T]);
            for p in 0..P {
                codes[p] = &weights[p].codes[step..step + run];
            }
            for t in 0..T {
                inputs[t] = &activations[t].steps[step..step + run];
            }
            s.dots(bits, &mut dots, codes, inputs);
        }
        for t in 0..T {
            for p in 0..P {
                let output = &mut sums[t].0[first_panel + p];
                let scale = s.mul(weights[p].scales[part], s.splat(activations[t].scale));
                let mut sum = s.mul_add(s.to_floats(dots[t][p]), scale, s.load(output));
                if scheme.has_min {
                    sum = s.mul_add(
                        weights[p].mins[part],
                        s.splat(activations[t].scaled_sum(scheme.parts, part)),
                        sum,
                    );
                }
                *output = s.lanes(sum);
            }
        }
    }
}

/// `-zero · Σ activations`, which turns a sum over codes into one over `code - zero`.
#[inline(always)]
fn zero_term<S: Simd>(s: S, scheme: Scheme, bits: usize, activations: &Block, part: usize) -> S::Ints {
    if scheme.has_min || (bits == 8 && S::CENTRES_BYTES) {
        return s.splat_int(0);
    }
    s.shift_left(s.splat_int(activations.negated_sum(scheme.parts, part)), bits as u32 - 1)
}
