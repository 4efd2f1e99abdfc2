use pellucid_kernels::{Activation, Cpu, Isa, Norm, Rows};

use crate::{bits, cpu, noise, rows_of, values_of};

const WIDTH: usize = 96;

/// Checks `kernel` against `exact`, which is given a row and a column, on every instruction set.
fn check(input: &[f32], kernel: impl Fn(&Cpu, &mut Rows), exact: impl Fn(&[f64], usize) -> f64) {
    let run = |isa, threads| {
        let mut rows = rows_of(input, WIDTH);
        kernel(&cpu(isa, threads), &mut rows);
        values_of(&rows)
    };
    let reference = run(Isa::Scalar, 1);
    for (row, ours) in input.chunks(WIDTH).zip(reference.chunks(WIDTH)) {
        let row: Vec<f64> = row.iter().map(|&x| x.into()).collect();
        for (column, &ours) in ours.iter().enumerate() {
            let exact = exact(&row, column);
            assert!((f64::from(ours) - exact).abs() < 1e-6 * exact.abs().max(1.0), "{ours} against {exact}");
        }
    }
    assert!(Isa::available().all(|isa| bits(&run(isa, 3)) == bits(&reference)));
}

#[test]
fn norms_are_right_over_rows_and_over_heads() {
    for (width, centred) in [(WIDTH, false), (WIDTH, true), (32, false)] {
        let norm = Norm { weight: noise(width, 1), bias: centred.then(|| noise(width, 2)), epsilon: 0.01 };
        check(
            &noise(30 * WIDTH, 3),
            |cpu, rows| cpu.normalize_in_place(&norm, rows),
            |row, column| {
                let (piece, i) = (&row[column / width * width..][..width], column % width);
                let mean = if centred { piece.iter().sum::<f64>() / width as f64 } else { 0.0 };
                let variance = piece.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
                let bias = norm.bias.as_ref().map_or(0.0, |bias| bias[i]);
                (piece[i] - mean) / (variance + 0.01).sqrt() * f64::from(norm.weight[i]) + f64::from(bias)
            },
        );
    }
}

#[test]
fn activations_are_right_far_into_both_tails() {
    let input: Vec<f32> = noise(30 * WIDTH, 1).iter().map(|x| 200.0 * x.powi(5)).collect();
    check(
        &input,
        |cpu, rows| cpu.activate(Activation::Silu, rows, None),
        |row, i| row[i] / (1.0 + (-row[i]).exp()),
    );
    check(
        &input,
        |cpu, rows| cpu.activate(Activation::GeluTanh, rows, None),
        |row, i| {
            let inner = (2.0 / std::f64::consts::PI).sqrt() * (row[i] + 0.044715 * row[i].powi(3));
            row[i] / 2.0 * (1.0 + inner.tanh())
        },
    );
}

#[test]
fn gates_and_caps_are_right_far_into_both_tails() {
    let input: Vec<f32> = noise(30 * WIDTH, 1).iter().map(|x| 200.0 * x.powi(5)).collect();
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    check(&input, |cpu, rows| cpu.activate(Activation::Sigmoid, rows, None), |row, i| sigmoid(row[i]));
    check(
        &input,
        |cpu, rows| cpu.activate(Activation::SoftCap(2.0), rows, None),
        |row, i| 2.0 * (row[i] / 2.0).tanh(),
    );
    check(
        &input,
        |cpu, rows| {
            cpu.activate(Activation::Clamped { slope: 1.75, limit: 7.0 }, rows, Some(&rows_of(&input, WIDTH)))
        },
        |row, i| row[i].min(7.0) * sigmoid(1.75 * row[i].min(7.0)) * (row[i].clamp(-7.0, 7.0) + 1.0),
    );
}

#[test]
fn a_quarter_turn_swaps_the_turning_dimensions_of_each_head() {
    let angles = rows_of(&[[0.0; 8], [1.0; 8]].concat().repeat(30), 16);
    check(
        &noise(30 * WIDTH, 1),
        |cpu, rows| cpu.rotate(rows, 32, &angles),
        |row, i| match i % 32 {
            0..8 => -row[i + 8],
            8..16 => row[i - 8],
            _ => row[i],
        },
    );
}
