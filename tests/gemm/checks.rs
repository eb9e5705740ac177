//! Runs a product and checks it against the reference, on given, random or forced cases.

use ferrokern::reference::{self, Checked, Expected};
use ferrokern::{Device, Gemm, Multiply, Stores, bf16, f16};
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::support::Placing::{Dense, Misaligned, Padded, Scattered, Transposed};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub batch: usize,
    pub sizes: [usize; 3],
    /// Of A, of Bᵀ and of C.
    pub placings: [Placing; 3],
    pub scales: [f64; 2],
}

pub fn check<A, B, C>(device: &Device, case: Case)
where
    A: Checked + Multiply<B, Sum: Checked>,
    B: Checked,
    C: Checked + Stores<A>,
{
    let (Case { batch, sizes: [m, n, k], placings, .. }, rng) = (case, &mut rng(1));
    let [alpha, beta] = case.scales.map(A::Sum::narrow);
    let a = Placed::<A>::random(device, rng, &[batch, m, k], placings[0]);
    let b = Placed::<B>::random(device, rng, &[batch, n, k], placings[1]);
    let mut c =
        Placed::<C>::output(device, rng, &[batch, m, n], placings[2], C::narrow(beta.widen()));
    let gemm = Gemm::new().alpha(alpha).beta(beta);
    let plan = gemm.explain(a.view(), b.view().t(), c.view()).unwrap();
    gemm.run(a.view(), b.view().t(), c.view_mut()).unwrap();

    let (a, b, old) = (a.wide(), b.wide(), c.wide());
    let member = |i: usize| {
        reference::gemm(
            case.sizes,
            alpha,
            &a[i * m * k..],
            &b[i * n * k..],
            beta,
            &old[i * m * n..],
        )
    };
    let is_narrow = size_of::<C>() < size_of::<A::Sum>();
    let round = |sum: Expected| if is_narrow { sum.rounded_to::<C>() } else { sum };
    assert_close(
        &c.read(),
        &(0..batch).flat_map(member).map(round).collect::<Vec<_>>(),
        (case, plan),
    );
}

/// Runs a case in the types that a variant's name gives.
pub fn check_named(device: &Device, name: &str, case: Case) {
    let is_type =
        |part: &&str| ["f64", "f32", "f16", "bf16", "i64", "i32", "i8", "u8"].contains(part);
    let checks: &[fn(&Device, Case)] = match name.split('_').filter(is_type).collect::<Vec<_>>()[..]
    {
        ["f64"] => &[check::<f64, f64, f64>],
        ["f32"] => &[check::<f32, f32, f32>],
        ["i64"] => &[check::<i64, i64, i64>],
        ["i32"] => &[check::<i32, i32, i32>],
        ["f16", ..] => &[check::<f16, f16, f16>, check::<f16, f16, f32>],
        ["bf16", ..] => &[check::<bf16, bf16, bf16>, check::<bf16, bf16, f32>],
        ["i8"] | ["i8", "i8"] => &[check::<i8, i8, i32>],
        ["u8"] | ["u8", "u8"] => &[check::<u8, u8, i32>],
        ["i8", "u8"] => &[check::<i8, u8, i32>],
        ["u8", "i8"] => &[check::<u8, i8, i32>],
        _ => panic!("{name} has no test"),
    };
    checks.iter().for_each(|check| check(device, case));
}

pub const TYPES: [&str; 7] = ["f64", "f32", "f16", "bf16", "i32", "i8_u8", "u8"];

/// Placings of A and Bᵀ that a variant takes as they are.
pub fn native_placings(name: &str) -> [Placing; 2] {
    let [rows, columns] = match name.contains("unaligned") {
        true => [Misaligned, Placing::MisalignedColumns],
        false => [Padded, Transposed],
    };
    match name.rsplit('_').next() {
        Some("NN") => [rows, columns],
        Some("TN") => [columns, columns],
        Some("TT") => [columns, rows],
        Some("Strided") => [Misaligned, Transposed],
        _ => [rows, rows],
    }
}

/// Operands whose lines are whole words and not whole vectors: both, and then each by itself.
fn check_lines_of_words(device: &Device, name: &str) {
    let [a, b] = native_placings(name);
    let [words_a, words_b] = [a, b].map(|of| Placing::OnWords { is_transposed: of == Transposed });
    for (batch, sizes, placings) in [
        (5, [70, 134, 68], [words_a, words_b, Dense]),
        (1, [138, 10, 604], [words_a, b, Dense]),
        (1, [6, 74, 12], [a, words_b, Dense]),
    ] {
        check_named(device, name, Case { batch, sizes, placings, scales: [2.0, 0.0] });
    }
}

/// Rows of C that start at every place in a sector, and end in the first, the last or a lone vector of a tile.
fn check_ragged_rows(device: &Device, name: &str) {
    let [a, b] = native_placings(name);
    for (batch, sizes, c) in [
        (1, [37, 323, 8], Dense),
        (2, [19, 255, 8], Misaligned),
        (1, [17, 134, 8], Padded),
        (3, [18, 3, 8], Dense),
    ] {
        check_named(device, name, Case { batch, sizes, placings: [a, b, c], scales: [2.0, 0.0] });
    }
}

/// On ragged shapes.
pub fn check_variant(device: &Device, name: &str) {
    let [a, b] = native_placings(name);
    let cases = if name.contains("join") {
        vec![
            (1, [47, 37, 9001], [a, b, Dense], [2.0, 0.0]),
            (2, [11, 7, 9001], [a, b, Transposed], [2.0, 3.0]),
        ]
    } else if name.contains("tiny") {
        let size = name.split('_').find_map(|part| part.parse().ok()).unwrap();
        vec![
            (37, [size; 3], [Dense; 3], [1.0, 0.0]),
            (3, [size, size - 1, 2 * size + 3], [Scattered, Transposed, Misaligned], [2.0, -3.0]),
            (1, [3, 2, 900], [a, b, Padded], [1.0, 1.0]),
        ]
    } else if name.contains("flexible") {
        vec![
            (70, [5, 7, 3], [Dense; 3], [1.0, 0.0]),
            (9, [33, 18, 21], [Misaligned, Transposed, Misaligned], [2.0, -3.0]),
            (1, [131, 70, 19], [Transposed, Misaligned, Transposed], [2.0, 0.0]),
            (2, [35, 41, 700], [Transposed, Transposed, Padded], [1.0, 1.0]),
            (1, [9, 5, 3001], [Dense, Misaligned, Dense], [1.0, 0.0]),
        ]
    } else if name.contains("gathered") {
        vec![
            (1, [131, 70, 19], [Misaligned, Transposed, Misaligned], [2.0, 0.0]),
            (2, [35, 67, 259], [Transposed, Misaligned, Dense], [1.0, -3.0]),
            (1, [17, 9, 1301], [Scattered, Scattered, Scattered], [1.0, 1.0]),
        ]
    } else if name.contains("realign") {
        vec![(2, [300, 270, 131], [Misaligned, Dense, Dense], [1.0, 0.0])]
    } else if name.contains("dots") {
        vec![
            (3, [70, 1, 301], [a, b, Misaligned], [2.0, -3.0]),
            (2, [1, 5, 32], [Scattered, Transposed, Dense], [1.0, 0.0]),
            (1, [1, 1, 50_003], [a, b, Dense], [1.0, 1.0]),
        ]
    } else {
        vec![
            (1, [261, 136, 83], [a, b, Padded], [2.0, 0.0]),
            (5, [5, 67, 3], [a, b, Misaligned], [1.0, -3.0]),
            (1, [17, 9, 700], [Scattered, Misaligned, Scattered], [1.0, 1.0]),
            // A persistent block has several jobs, which follow each other closely.
            (
                if name.contains("streamed") { 9 } else { 0 },
                [40, 192, 8],
                [a, b, Padded],
                [1.0, 0.0],
            ),
        ]
    };
    if name.contains("streamed") && (name.contains("_64") || name.contains("_1")) {
        check_lines_of_words(device, name);
    }
    if name.contains("streamed") {
        check_ragged_rows(device, name);
    }
    // Mixed bytes have no other kernel for misaligned operands.
    let name = if name.contains("realign") { "u8_i8" } else { name };
    for (batch, sizes, placings, scales) in cases {
        check_named(device, name, Case { batch, sizes, placings, scales });
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let [m, n] = [(); 2].map(|()| extent(rng, 1000));
    let k = extent(rng, (20_000_000 / (m * n)).min(10_000));
    let batch = extent(rng, (20_000_000 / ((m + 8) * (n + 8) * (k + 8))).min(3000));
    let placings = [(); 3].map(|()| match rng.random_range(0..4) {
        0 => Placing::Seeded(rng.random()),
        _ => Placing::any(rng),
    });
    let scales = one_of(rng, &[[1.0, 0.0], [2.0, 0.0], [-1.0, 3.0]]);
    check_named(device, one_of(rng, &TYPES), Case { batch, sizes: [m, n, k], placings, scales });
}
