use half::{bf16, f16};
use pellucid_kernels::{Arena, Correction, Format, Isa, LowRank, Precision, Rows};

use crate::matrices::{COLUMNS, multiply, pack, recorded, weights};
use crate::{bits, cpu, noise, rows_of, values_of};

const OUTPUTS: usize = 200;
const SCALE: f32 = 0.5;

type Rounding = fn(f32) -> f32;
const AS_IS: Rounding = |x| x;
const BF16: Rounding = |x| bf16::from_f32(x).to_f32();
const F16: Rounding = |x| f16::from_f32(x).to_f32();

fn dot(weights: &[f32], round: Rounding, vector: impl Iterator<Item = f64>) -> f64 {
    weights.iter().zip(vector).map(|(&weight, value)| f64::from(round(weight)) * value).sum()
}

#[test]
fn a_correction_is_right_for_its_rows_at_each_precision() {
    for (format, tokens, rank, given, precision, [held_a, held_b]) in [
        (Format::F32, 0..1, 16, AS_IS, Precision::Exact, [AS_IS, AS_IS]),
        (Format::BF16, 20..140, 19, BF16, Precision::Exact, [AS_IS, AS_IS]),
        (Format::Q8_0, 0..1, 16, AS_IS, Precision::Half, [BF16, BF16]),
        (Format::Q8_0, 1..3, 16, F16, Precision::Half, [AS_IS, AS_IS]),
        (Format::Q8_0, 20..140, 19, AS_IS, Precision::Half, [BF16, AS_IS]),
    ] {
        let draw = |count, seed| Vec::from_iter(noise(count, seed).into_iter().map(given));
        let (a, b) = (draw(rank * COLUMNS, 1), draw(OUTPUTS * rank, 2));
        // As many tokens follow the corrected ones as come before.
        let (x, bias) = (noise((tokens.start + tokens.end) * COLUMNS, 3), noise(OUTPUTS, 4));
        let stored = match format {
            Format::Q8_0 => recorded("source.Q8_0"),
            _ => weights(format).0,
        };
        let matrix = pack(&cpu(Isa::Scalar, 1), format, &stored, OUTPUTS);
        let low_rank = LowRank::pack(&mut Arena::default(), &a, &b, rank, SCALE, precision);
        let run = |isa, threads| {
            let [mut plain, mut corrected] = [Rows::default(), Rows::default()];
            cpu(isa, threads).project_corrected(
                &rows_of(&x, COLUMNS),
                [(&matrix, &mut plain), (&matrix, &mut corrected)],
                [None, Some(&bias)],
                &[Correction { weights: &low_rank, rows: tokens.clone(), output: 1 }],
            );
            [values_of(&plain), values_of(&corrected)].concat()
        };

        let ours = run(Isa::Scalar, 1);
        assert!(
            Isa::available()
                .all(|isa| [3, 32].iter().all(|&threads| bits(&run(isa, threads)) == bits(&ours)))
        );
        let (plain, corrected) = ours.split_at(ours.len() / 2);
        assert_eq!(plain, multiply(&mut cpu(Isa::best(), 1), &matrix, &x));
        for (token, input) in x.chunks(COLUMNS).enumerate() {
            let scale = if tokens.contains(&token) { f64::from(SCALE) } else { 0.0 };
            let input = input.iter().map(|&value| f64::from(value));
            let reduced =
                Vec::from_iter(a.chunks(COLUMNS).map(|row| scale * dot(row, held_a, input.clone())));
            for (row, b) in b.chunks(rank).enumerate() {
                let [plain, ours] = [plain, corrected].map(|values| f64::from(values[token * OUTPUTS + row]));
                let exact = plain + f64::from(bias[row]) + dot(b, held_b, reduced.iter().copied());
                assert!(
                    (ours - exact).abs() < 1e-4 + 1e-6 * exact.abs(),
                    "{format:?}, rank {rank}: {ours} against {exact}"
                );
            }
        }
    }
}
