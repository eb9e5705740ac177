//! Cases drawn at random from the shapes that users bring, and how each family fares on them.

use std::fmt::Write;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// The families, each with the way to draw one case.
const FAMILIES: [(&str, Draw); 6] = [
    ("gemm", gemm),
    ("batched", batched),
    ("inverse", inverse),
    ("kronmult", kronmult),
    ("memory", memory),
    (ONLY_BY_NAME, orthogonal),
];

/// Its peers take up to seconds a call.
const ONLY_BY_NAME: &str = "orthogonal";

type Draw = fn(&mut Dice) -> String;

struct Dice(SmallRng);

/// `count` cases of each of the `families`, or of the usual ones if none is named. A family's cases do not depend
/// on which others are drawn.
pub fn cases(seed: u64, count: usize, families: &[String]) -> Vec<String> {
    let is_wanted = |name: &str| {
        (families.is_empty() && name != ONLY_BY_NAME) || families.iter().any(|one| one == name)
    };
    let mut cases = Vec::new();
    for (index, (_, draw)) in (0..).zip(FAMILIES).filter(|(_, (name, _))| is_wanted(name)) {
        let dice = &mut Dice(SmallRng::seed_from_u64(seed.rotate_left(8) ^ index));
        cases.extend((0..count).map(|_| draw(dice)));
    }
    cases
}

pub fn bytes_of(dtype: &str) -> usize {
    match dtype {
        "f64" => 8,
        "f32" => 4,
        "i8" => 1,
        _ => 2,
    }
}

impl Dice {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).expect("there are choices")
    }

    /// Every order of magnitude is as likely.
    fn size(&mut self, low: f64, high: f64) -> usize {
        self.0.random_range(low.ln()..high.ln()).exp().round() as usize
    }

    /// Half of all extents are round numbers.
    fn extent(&mut self, low: f64, high: f64) -> usize {
        let (size, grain) = (self.size(low, high), self.one_of(&[1, 1, 16, 64]));
        if size < grain { size } else { size / grain * grain }
    }
}

const LAYOUTS: [&str; 3] = ["nn", "nt", "tn"];

fn gemm(dice: &mut Dice) -> String {
    let dtype = dice.one_of(&["f64", "f32", "bf16", "f16", "i8"]);
    let layout = if dtype == "i8" { "nt" } else { dice.one_of(&LAYOUTS) };
    loop {
        let [m, n, k] = [(); 3].map(|()| dice.extent(16.0, 12_000.0));
        if (1e7..2e11).contains(&((m * n * k) as f64)) {
            return format!("gemm/{dtype}/{m}x{n}x{k}/{layout}");
        }
    }
}

fn batched(dice: &mut Dice) -> String {
    let (dtype, layout) = (dice.one_of(&["f64", "f32", "bf16"]), dice.one_of(&LAYOUTS));
    let extents = [(); 3].map(|()| dice.extent(3.0, 300.0));
    let [m, n, k] = if dice.0.random_bool(0.4) { [extents[0]; 3] } else { extents };
    let batch = dice.size(8e6, 5e8) / (bytes_of(dtype) * (m * k + k * n + m * n));
    format!("gemm/{dtype}/{m}x{n}x{k}/b{}/{layout}", batch.clamp(2, 1 << 20))
}

fn inverse(dice: &mut Dice) -> String {
    let job = dice.one_of(&["direct", "solve", "lu", "newton20"]);
    let dtype = dice.one_of(&["f64", "f32"]);
    let n = dice.size(2.0, if job == "newton20" { 200.0 } else { 700.0 });
    let batch = dice.size(1e6, 2e8) / (bytes_of(dtype) * n * n);
    format!("inverse/{job}/{dtype}/n{n}/b{}", batch.clamp(8, 1 << 20))
}

fn orthogonal(dice: &mut Dice) -> String {
    let (job, dtype) = (dice.one_of(&["qr", "lstsq", "eigh", "svd"]), dice.one_of(&["f64", "f32"]));
    let n = dice.size(2.0, 300.0);
    let batch = dice.size(1e6, 5e7) / (bytes_of(dtype) * n * n);
    format!("linalg/{job}/{dtype}/n{n}/b{}", batch.clamp(8, 1 << 18))
}

fn kronmult(dice: &mut Dice) -> String {
    let dtype = dice.one_of(&["f64", "f64", "f32"]);
    let mode = dice.one_of(&["shared", "distinct", "common"]);
    loop {
        let (d, n) = (dice.0.random_range(1..=6), dice.size(2.0, 64.0));
        let is_tall = mode == "common" && dice.0.random_bool(0.4);
        let rows = n + if is_tall { dice.one_of(&[1, 2]) } else { 0 };
        if rows.pow(d) <= 2_000_000 {
            let batch =
                dice.size(3e7, 5e8) / (bytes_of(dtype) * (rows.pow(d) + d as usize * n * n));
            let mut shape = format!("d{d}n{rows}");
            if is_tall {
                _ = write!(shape, "x{n}");
            }
            return format!("kronmult/{dtype}/{shape}/b{}/{mode}", batch.clamp(4, 1 << 21));
        }
    }
}

fn memory(dice: &mut Dice) -> String {
    let (dtype, columns) = (dice.one_of(&["f64", "f32", "f16"]), dice.size(2.0, 1e7));
    let rows = (dice.size(2e8, 1e9) / bytes_of(dtype) / columns).max(2);
    let (operation, twist) = if dice.0.random_bool(0.6) {
        (
            dice.one_of(&["reduce/sum", "reduce/max", "reduce/argmax"]),
            dice.one_of(&["axis0", "axis1"]),
        )
    } else {
        dice.one_of(&[("elementwise/add", "broadcast-row"), ("elementwise/copy", "transposed")])
    };
    format!("{operation}/{dtype}/{rows}x{columns}/{twist}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_each_family_by_itself() {
        let (all, one) = (cases(7, 20, &[]), cases(7, 20, &["batched".into()]));
        assert_eq!((all.len(), &all[20..40]), (100, &one[..]));
        assert_ne!(one, cases(8, 20, &["batched".into()]));
    }
}
