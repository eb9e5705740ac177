//! Complex Kronecker products.

use ferrokern::reference::{Wide, complex_kronmult};
use ferrokern::{Complex, Device, Kronmult};
use proptest::prelude::*;

use super::{Operand, PLAIN, Tested};
use crate::support::*;

/// The bits of the `mode` tell whether the factors are common, the items share one output, and the last factor is diagonal.
fn check<T: Tested>(device: &Device, shapes: &[[usize; 2]], items: usize, mode: u64) {
    let (rng, [are_common, sums, is_diagonal]) =
        (&mut rng(mode), [1, 2, 4].map(|bit| mode & bit != 0));
    let (alpha, beta) = (Wide::new(0.5, -0.75), [Wide::ZERO, Wide::new(-0.25, 0.5)][items % 2]);
    let (mut shapes, last) = (shapes.to_vec(), shapes.len() - 1);
    let mut call = Kronmult::new().alpha(T::narrow(alpha)).beta(T::narrow(beta));
    if is_diagonal {
        (shapes[last][0], call) = (shapes[last][1], call.diagonal(last));
    }
    let (own, lens) = (
        if are_common { 1 } else { items },
        [0, 1].map(|side| shapes.iter().map(|of| of[side]).product()),
    );
    let factor = |(position, &[m, n]): (usize, &[usize; 2])| {
        let shape = if is_diagonal && position == last { &[own, n][..] } else { &[own, m, n] };
        Operand::<T>::random(device, rng, shape, PLAIN)
    };
    let factors: Vec<_> = shapes.iter().enumerate().map(factor).collect();
    let (x, outputs) =
        (Operand::<T>::random(device, rng, &[items, lens[1]], PLAIN), [items, lens[0]]);
    let mut y = match &outputs[usize::from(sums)..] {
        shape if beta == Wide::ZERO => Operand::<T>::poisoned(device, rng, shape),
        shape => Operand::random(device, rng, shape, PLAIN),
    };
    call.run(&Vec::from_iter(factors.iter().map(Operand::view)), x.view(), y.view_mut()).unwrap();

    let mut expected = Vec::from_iter(
        (0..y.view().len()).map(|at| (y.values.get(at).map_or(beta, |old| beta * old), 1.0)),
    );
    for item in 0..items {
        let dense = |(factor, &[m, n]): (&Operand<T>, &[usize; 2])| {
            let values = &factor.values[item % own * factor.values.len() / own..];
            let entry = |at: usize| match factor.shape.len() {
                2 if at / n != at % n => Wide::ZERO,
                2 => values[at / n],
                _ => values[at],
            };
            Vec::from_iter((0..m * n).map(entry))
        };
        let matrices = Vec::from_iter(factors.iter().zip(&shapes).map(dense));
        let matrices =
            Vec::from_iter(matrices.iter().map(Vec::as_slice).zip(shapes.iter().copied()));
        let product = complex_kronmult(&matrices, &x.values[item * lens[1]..][..lens[1]]);
        for (sum, (term, size)) in
            expected[if sums { 0 } else { item * lens[0] }..].iter_mut().zip(product)
        {
            *sum = (sum.0 + alpha * term, sum.1 + size);
        }
    }
    let roundings =
        4.0 + ((items + shapes.iter().map(|of| 2 * of[1]).sum::<usize>()) as f64).sqrt();
    y.judge(
        expected.into_iter().map(|(z, size)| (z, roundings * size)),
        &format!("{shapes:?}, {items}, {mode}"),
    );
}

pub fn check_variant<T: Tested>(device: &Device, kernel: &str, size: Option<usize>) {
    let n = size.unwrap_or(3);
    for mode in 0..4 {
        let mode = if kernel == "diagonal" { mode + 4 } else { mode };
        check::<T>(device, &[[n, n]; 2], 301, mode);
        check::<T>(device, &[[n - 1, n], [2, 1], [n, n - 1]], 6, mode);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_factors(shapes in prop::collection::vec([1..7usize, 1..7usize], 1..5), items in 1..20usize, mode in 0..64u64) {
        check::<Complex<f32>>(&device(), &shapes, items, mode);
        check::<Wide>(&device(), &shapes, items, mode);
    }
}

#[test]
fn factors_too_large_for_a_pass_and_a_layer_of_gates() {
    for mode in 0..4 {
        check::<Wide>(&device(), &[[19, 70], [3, 2], [67, 18]], 3, mode);
        check::<Complex<f32>>(&device(), &[[70, 17]], 5, mode);
    }
    check::<Complex<f32>>(&device(), &[[2, 2]; 16], 2, 1);
    check::<Wide>(&device(), &[[2, 2]; 14], 1, 0);
}
