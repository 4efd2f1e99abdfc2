use std::convert::Infallible;

use half::{bf16, f16};
use pellucid_kernels::Format::{self, *};
use pellucid_kernels::{Arena, Cpu, Isa, Matrix, Quantize, Rows};
use proptest::prelude::*;
use safetensors::SafeTensors;

use crate::{bits, cpu, noise, rows_of, seeded, values_of};

const RECORDED_ROWS: usize = 13;
pub const COLUMNS: usize = 512;

/// A tensor from the `gguf` Python package. Its blocks have extreme scales and codes, -128 among them.
pub fn recorded(name: &str) -> Vec<u8> {
    let file =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/expected/blocks.safetensors"))
            .unwrap();
    SafeTensors::deserialize(&file).unwrap().tensor(name).unwrap().data().to_vec()
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

/// Stored rows, and the values that they stand for.
pub fn weights(format: Format) -> (Vec<u8>, Vec<f32>) {
    let source = noise(RECORDED_ROWS * COLUMNS, 7).into_iter();
    let (stored, values): (Vec<Vec<u8>>, _) = match format {
        F32 => source.map(|x| (x.to_le_bytes().into(), x)).unzip(),
        F16 => source.map(f16::from_f32).map(|x| (x.to_le_bytes().into(), x.to_f32())).unzip(),
        BF16 => source.map(bf16::from_f32).map(|x| (x.to_le_bytes().into(), x.to_f32())).unzip(),
        _ => (vec![recorded(&format!("{format:?}.raw"))], floats(&recorded(&format!("{format:?}.values")))),
    };
    (stored.concat(), values)
}

/// A matrix that repeats the stored rows.
pub fn pack(cpu: &Cpu, format: Format, stored: &[u8], rows: usize) -> Matrix {
    let row_bytes = format.bytes(COLUMNS);
    let packed = Matrix::pack(cpu, &mut Arena::default(), format, [rows, COLUMNS], |rows, output| {
        for (row, output) in rows.zip(output.chunks_mut(row_bytes)) {
            output.copy_from_slice(&stored[row % RECORDED_ROWS * row_bytes..][..row_bytes]);
        }
        Ok::<_, Infallible>(())
    });
    packed.unwrap()
}

pub fn multiply(cpu: &mut Cpu, matrix: &Matrix, input: &[f32]) -> Vec<f32> {
    let mut output = Rows::default();
    cpu.project(&rows_of(input, COLUMNS), [(matrix, &mut output)]);
    values_of(&output)
}

fn all_formats() -> impl Iterator<Item = Format> {
    Format::ALL.iter().copied()
}

#[test]
fn every_format_decodes_as_the_gguf_package_does() {
    for format in all_formats() {
        let (stored, expected) = weights(format);
        let (matrix, mut row) = (pack(&cpu(Isa::Scalar, 2), format, &stored, 70), vec![0.0; COLUMNS]);
        for index in 0..70 {
            matrix.read_row(index, &mut row);
            assert_eq!(
                row,
                expected[index % RECORDED_ROWS * COLUMNS..][..COLUMNS],
                "{format:?}, row {index}"
            );
        }
    }
}

#[test]
fn quantizing_gives_the_gguf_packages_bytes() {
    for quantize in [Quantize::Q8_0, Quantize::Q4_0] {
        let expected = recorded(&format!("source.{quantize:?}"));
        let mut ours = vec![0; expected.len()];
        quantize.convert(F32, &recorded("source"), &mut ours);
        assert!(ours == expected, "{quantize}");
    }
}

#[test]
fn packing_keeps_about_the_stored_size_unless_the_format_is_widened() {
    for format in all_formats() {
        let percent = Matrix::packed_bytes(format, 64, COLUMNS) * 100 / format.bytes(64 * COLUMNS);
        let most = match format {
            IQ3_XXS => 140,
            IQ2_S => 139,
            IQ2_XS => 154,
            IQ2_XXS => 160,
            IQ1_M => 203,
            IQ1_S => 212,
            _ => 103,
        };
        assert!(percent <= most, "{format:?} takes {percent}%");
    }
}

#[test]
fn products_are_right_even_where_narrow_sums_would_saturate() {
    // Whole numbers, with ±127 in every block, are their own 8-bit codes; so only rounding is left.
    let mut input: Vec<f32> = noise(3 * COLUMNS, 1).iter().map(|x| (x * 127.0).round()).collect();
    input.iter_mut().step_by(32).for_each(|x| *x = -127.0);
    input.extend([127.0; COLUMNS].iter().chain(&[-127.0; COLUMNS]));
    for (format, isa) in all_formats().flat_map(|format| Isa::available().map(move |isa| (format, isa))) {
        let ((stored, values), mut cpu) = (weights(format), cpu(isa, 1));
        let matrix = pack(&cpu, format, &stored, RECORDED_ROWS);
        let mut output = multiply(&mut cpu, &matrix, &input).into_iter();
        for (token, row) in
            input.chunks(COLUMNS).flat_map(|token| values.chunks(COLUMNS).map(move |row| (token, row)))
        {
            let terms = || token.iter().zip(row).map(|(&x, &w)| f64::from(x) * f64::from(w));
            let error = f64::from(output.next().unwrap()) - terms().sum::<f64>();
            assert!(error.abs() <= 2e-6 * terms().map(f64::abs).sum::<f64>(), "{format:?} on {isa}: {error}");
        }
    }
}

#[test]
fn a_nan_reaches_its_own_tokens_outputs_and_no_others() {
    let mut input = noise(2 * COLUMNS, 1);
    input[100] = f32::NAN;
    for (format, isa) in all_formats().flat_map(|format| Isa::available().map(move |isa| (format, isa))) {
        let mut cpu = cpu(isa, 1);
        let matrix = pack(&cpu, format, &weights(format).0, 16);
        let output = multiply(&mut cpu, &matrix, &input);
        assert!(output[..16].iter().all(|x| x.is_nan()) && !output[16..].iter().any(|x| x.is_nan()));
    }
}

#[test]
fn routed_rows_get_what_they_get_alone_on_any_number_of_threads() {
    let (input, ends) = (noise(75 * COLUMNS, 3), [1, 1, 4, 5, 75]);
    for threads in [1, 2, 64] {
        let mut cpu = cpu(Isa::best(), threads);
        let matrices =
            [Q4_K, BF16, Q8_0, Q6_K, F16].map(|format| pack(&cpu, format, &weights(format).0, 200));
        let ranges = [0].into_iter().chain(ends).zip(ends).map(|(start, end)| start..end);
        let routes: Vec<_> = ranges.zip(&matrices).map(|(rows, matrix)| (rows, [matrix])).collect();
        let mut output = Rows::default();
        cpu.project_routed(&rows_of(&input, COLUMNS), &routes, [&mut output]);
        for (row, matrix) in
            routes.iter().flat_map(|(rows, [matrix])| rows.clone().map(move |row| (row, matrix)))
        {
            let alone = multiply(&mut cpu, matrix, &input[row * COLUMNS..][..COLUMNS]);
            assert!(bits(output.row(row)) == bits(&alone), "row {row} on {threads} threads");
        }
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn a_product_does_not_depend_on_the_batch_the_threads_or_the_instruction_set(
        rows in 1..150usize,
        tokens in prop_oneof![1..20usize, 120..140usize],
        threads in prop_oneof![3 => 1..=4usize, 1 => Just(64)],
        seed: u64,
    ) {
        let input = noise(tokens * COLUMNS, seed);
        for format in all_formats() {
            let mut reference = cpu(Isa::Scalar, 1);
            let matrix = pack(&reference, format, &weights(format).0, rows);
            let alone: Vec<_> = input.chunks(COLUMNS).flat_map(|token| multiply(&mut reference, &matrix, token)).collect();
            for isa in Isa::available() {
                let mut cpu = cpu(isa, threads);
                prop_assert!(bits(&multiply(&mut cpu, &matrix, &input)) == bits(&alone), "{format:?} on {isa}");
                prop_assert!(bits(&multiply(&mut cpu, &matrix, &input[..COLUMNS])) == bits(&alone[..rows]));
            }
        }
    }
}
