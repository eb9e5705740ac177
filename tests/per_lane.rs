//! Members that each take one thread. A dense batch of them moves by vectors, and any other by elements.

use ferrokern::reference::{Checked, widen};
use ferrokern::{Cholesky, Eigh, Float, Inverse, Lu, Qr, Solve};

use crate::support::*;

/// The bits of every result for a batch that lies so.
fn results<T: Float + Checked>(batch: usize, n: usize, placing: Placing) -> Vec<Vec<u64>> {
    let (device, rng) = (device(), &mut rng(n as u64));
    let (square, tall) = ([batch, n, n], [batch, n, 1]);
    let [a, b] = [square, tall].map(|shape| Placed::<T>::random(&device, rng, &shape, placing));
    let [mut inverse, mut x, mut z] =
        [square, tall, square].map(|shape| Placed::poisoned(&device, &shape, placing));
    let mut spectrum = Placed::poisoned(&device, &[batch, n], placing);

    _ = Inverse::new().run(a.view(), inverse.view_mut()).unwrap();
    _ = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap();
    _ = Eigh::new().run(a.view(), spectrum.view_mut(), z.view_mut()).unwrap();
    let (lu, qr) = (Lu::new(a.view()).unwrap(), Qr::new(a.view()).unwrap());
    let dense = a.view().to_array().unwrap();
    let gram = dense.matmul(dense.view().t()).unwrap().to_vec().unwrap();
    let cholesky = Cholesky::new(Placed::new(&device, gram, &square, placing).view()).unwrap();
    let kept = [lu.factors(), qr.packed(), cholesky.factor()].map(|view| view.to_vec().unwrap());
    let written = [inverse, x, z, spectrum].map(|placed| placed.read());
    let bits = |values: Vec<T>| widen(&values).into_iter().map(f64::to_bits).collect();
    kept.into_iter()
        .chain(written)
        .chain([lu.solve(b.view()).unwrap().to_vec().unwrap()])
        .map(bits)
        .collect()
}

/// The batches end within a vector, at the end of a warp, and after it.
#[test]
fn a_dense_batch_gives_the_bits_of_any_other() {
    for (n, batch) in (1..=10).flat_map(|n| [1, 32, 35].map(|batch| (n, batch))) {
        for results in [results::<f32>, results::<f64>] {
            let dense = results(batch, n, Placing::Dense);
            for placing in [Placing::Scattered, Placing::Misaligned] {
                assert!(dense == results(batch, n, placing), "{batch} of order {n}, {placing:?}");
            }
        }
    }
}
