//! Kronecker products.

use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{self, Checked, Expected, Kronecker, Matrix};
use ferrokern::{Device, Float, Kronmult};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::support::{self, Placed, Placing, assert_close, assert_refused, device, gpu, seeded};

/// How items reach an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Common,
    Own,
    Table(usize),
}

use Reach::{Common, Own, Table};

#[derive(Clone, Debug)]
struct Case {
    factors: Vec<([usize; 2], Reach)>,
    x: Reach,
    y: Reach,
    batch: usize,
    scales: [f64; 2],
    /// Seed 0 makes every operand dense.
    seed: u64,
}

impl Case {
    fn new(shapes: &[[usize; 2]], batch: usize, y: Reach) -> Self {
        Self {
            factors: shapes.iter().map(|&shape| (shape, Own)).collect(),
            x: Own,
            y,
            batch,
            scales: [0.7, 1.3],
            seed: 0,
        }
    }
}

/// An operand, and how each item reaches it.
struct Reached<T: Checked> {
    placed: Placed<T>,
    wide: Vec<f64>,
    /// Each item's row.
    rows: Vec<usize>,
    row_len: usize,
}

impl<T: Checked> Reached<T> {
    fn new(
        device: &Device,
        rng: &mut SmallRng,
        case: &Case,
        shape: &[usize],
        reach: Reach,
        scale: T,
    ) -> Self {
        let (leading, rows) = match reach {
            Common => (None, vec![0; case.batch]),
            Own => (Some(case.batch), (0..case.batch).collect()),
            Table(len) => (Some(len), (0..case.batch).map(|_| rng.random_range(0..len)).collect()),
        };
        let full: Vec<_> = leading.into_iter().chain(shape.iter().copied()).collect();
        let placing = if case.seed == 0 { Placing::Dense } else { Placing::any(rng) };
        let placed = Placed::output(device, rng, &full, placing, scale);
        Self { wide: placed.wide(), placed, rows, row_len: shape.iter().product() }
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.wide[row * self.row_len..][..self.row_len]
    }
}

/// Adds α·(⊗ factors)·x to a sum.
type Adder = fn(&mut Kronecker, f64, &[Matrix], &[f64]);

/// Forms the whole Kronecker matrix, as `numpy.kron` defines it.
fn add_explicitly(sum: &mut Kronecker, alpha: f64, factors: &[Matrix], x: &[f64]) {
    let (mut values, mut shape) = (vec![1.0], [1, 1]);
    for &Matrix { values: factor, shape: [m, n] } in factors {
        let next = [shape[0] * m, shape[1] * n];
        let entry =
            |i: usize, j: usize| values[i / m * shape[1] + j / n] * factor[i % m * n + j % n];
        values =
            (0..next[0] * next[1]).map(|index| entry(index / next[1], index % next[1])).collect();
        shape = next;
    }
    sum.add(alpha, &[Matrix { values: &values, shape }], x);
}

fn check_against<T: Float + Checked>(device: &Device, case: &Case, add: Adder) {
    let (rng, [alpha, beta], one) =
        (&mut support::rng(case.seed), case.scales.map(T::narrow), T::narrow(1.0));
    let len = |side: usize| case.factors.iter().map(|(shape, _)| shape[side]).product::<usize>();
    let factors: Vec<_> = case
        .factors
        .iter()
        .map(|(shape, reach)| Reached::new(device, rng, case, shape, *reach, one))
        .collect();
    let x = Reached::new(device, rng, case, &[len(1)], case.x, one);
    let mut y = Reached::new(device, rng, case, &[len(0)], case.y, beta);

    let mut call = Kronmult::new().alpha(alpha).beta(beta);
    for (index, (_, reach)) in case.factors.iter().enumerate() {
        call = if let Table(_) = reach {
            call.factor_index(index, &factors[index].rows)
        } else {
            call
        };
    }
    call = if let Table(_) = case.x { call.input_index(&x.rows) } else { call };
    call = if let Table(_) = case.y { call.output_index(&y.rows) } else { call };
    let views: Vec<_> = factors.iter().map(|factor| factor.placed.view()).collect();
    let mut plan = call.plan(&views, x.placed.view(), y.placed.view()).unwrap();
    plan.run(&views, x.placed.view(), y.placed.view_mut())
        .unwrap_or_else(|error| panic!("{case:?} {plan:?}: {error}"));

    let outputs = y.wide.len().checked_div(y.row_len).unwrap_or(0);
    let mut sums: Vec<_> =
        (0..outputs).map(|row| Kronecker::new(beta.widen(), y.row(row))).collect();
    for item in (0..case.batch).filter(|_| outputs > 0) {
        let matrices = factors
            .iter()
            .zip(&case.factors)
            .map(|(factor, &(shape, _))| Matrix { values: factor.row(factor.rows[item]), shape });
        add(
            &mut sums[y.rows[item]],
            alpha.widen(),
            &matrices.collect::<Vec<_>>(),
            x.row(x.rows[item]),
        );
    }
    let expected: Vec<Expected> = sums.iter().flat_map(Kronecker::expected::<T>).collect();
    assert_close(&y.placed.read(), &expected, (case, plan));
    assert_eq!(x.placed.read(), x.placed.values);
}

fn check<T: Float + Checked>(device: &Device, case: &Case) {
    check_against::<T>(device, case, Kronecker::add);
}

/// On exact and ragged factors.
pub fn check_variant(device: &Device, name: &str) {
    let check = if name.ends_with("f32") { check::<f32> } else { check::<f64> };
    let n = name.split('_').find_map(|part| part.parse().ok()).unwrap_or(3);
    check(device, &Case::new(&[[n, n]; 3], 3, Own));
    check(device, &Case { seed: 1, ..Case::new(&[[n, n - 1], [1, n], [n - 1, 2]], 7, Own) });
    check(device, &Case { seed: 2, ..Case::new(&[[n, n]], 300, Table(5)) });
    check(device, &Case { scales: [1.0, 0.0], ..Case::new(&[[2, n], [n, n]], 150, Common) });
    // A factor that goes through GEMM gives the others an inner axis.
    check(device, &Case::new(&[[n, n], [n, 2], [19, 18]], 5, Table(2)));
}

fn reach() -> impl Strategy<Value = Reach> {
    prop_oneof![Just(Common), Just(Own), (1..6usize).prop_map(Table)]
}

fn cases(
    side: impl Strategy<Value = usize> + Clone,
    most_factors: usize,
    most_len: usize,
) -> impl Strategy<Value = Case> {
    let factors = prop::collection::vec(([side.clone(), side], reach()), 1..=most_factors);
    let factors = factors.prop_filter("too long", move |factors| {
        factors.iter().map(|(shape, _)| shape[0].max(shape[1])).product::<usize>() <= most_len
    });
    let scales = prop::array::uniform2(prop::sample::select(&[0.0, 1.0, 1.0, -0.7][..]));
    let batch = prop::sample::select(&[0, 1, 2, 9, 41][..]);
    (factors, reach(), reach(), batch, scales, 0..1000u64).prop_map(
        |(factors, x, y, batch, scales, seed)| {
            let is_batch = factors
                .iter()
                .map(|(_, reach)| reach)
                .chain([&x, &y])
                .any(|reach| *reach != Common);
            Case { factors, x, y, batch: if is_batch { batch } else { 1 }, scales, seed }
        },
    )
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn agrees_with_the_explicit_matrix(case in cases(prop_oneof![30 => 1..6usize, 1 => Just(0)], 6, 300)) {
        // The explicit matrix has rounded entries, so it can judge f32 alone to the last bits.
        check_against::<f32>(&device(), &case, add_explicitly);
    }

    #[test]
    fn factors_of_any_size_in_little_scratch(
        case in cases(prop_oneof![4 => 1..11usize, 1 => 11..40usize], 4, 4000),
        scratch_bytes in prop::sample::select(&[1, 100_000, 1 << 28][..]),
    ) {
        let overrides = Overrides { scratch_bytes: Some(scratch_bytes), ..Overrides::default() };
        check::<f64>(&internals::with_overrides(&device(), overrides), &case);
    }
}

#[test]
fn six_factors_up_to_order_eight() {
    for (n, y) in [(4, Common), (5, Own), (6, Common), (7, Own), (8, Table(2))] {
        check::<f64>(&device(), &Case::new(&[[n, n]; 6], 3, y));
    }
}

/// Odd lengths start anywhere in a vector, 4⁶ leaves gaps in a slot, and 5⁶ in f64 is too long to be
/// summed on chip whole. Scratch for three partial sums gives the blocks one, two or three rounds.
#[test]
fn long_vectors_summed_over_several_rounds() {
    fn check_rounds<T: Float + Checked>(n: usize, factors: usize) {
        let scratch_bytes = Some(3 * (n.pow(factors as u32) * size_of::<T>() + 128));
        let overrides = Overrides { scratch_bytes, ..Overrides::default() };
        let device = internals::with_overrides(&device(), overrides);
        for (batch, scales, seed) in [(3, [1.0, 0.0], 0), (4, [0.7, 1.3], 3), (7, [0.7, 1.3], 0)] {
            let case = Case::new(&vec![[n, n]; factors], batch, Common);
            check::<T>(&device, &Case { scales, seed, ..case });
        }
    }
    check_rounds::<f32>(5, 5);
    check_rounds::<f32>(3, 7);
    check_rounds::<f64>(4, 6);
    check_rounds::<f64>(5, 6);
}

#[test]
fn many_factors() {
    check::<f32>(&device(), &Case::new(&[[2, 2]; 15], 2, Common));
    check::<f64>(&device(), &Case::new(&[[1, 2], [2, 1], [1, 1]].repeat(9), 3, Own));
}

#[test]
fn a_card_with_little_shared_memory() {
    check::<f64>(&internals::simulator(86, 1).unwrap(), &Case::new(&[[5, 5]; 6], 2, Common));
}

#[test]
fn a_plan_is_reused_with_new_values_and_allocates_nothing() {
    let (device, rng) = (device(), &mut support::rng(1));
    let outputs: Vec<usize> = (0..200).map(|item| item * 7 % 3).collect();
    let mut draw = |shape: &[usize], placing| Placed::<f64>::random(&device, rng, shape, placing);
    let [first, second] = [Placing::Dense, Placing::Scattered].map(|placing| {
        [&[20, 20][..], &[200, 3, 3], &[200, 60], &[4, 60]].map(|shape| draw(shape, placing))
    });
    let call = Kronmult::new().output_index(&outputs);
    let mut plan =
        call.plan(&[first[0].view(), first[1].view()], first[2].view(), first[3].view()).unwrap();
    plan.set_alpha(2.0);
    plan.set_beta(0.5);

    for [a, b, x, mut y] in [first, second] {
        let (factors, mut fresh) = ([a.view(), b.view()], y.view().to_array().unwrap());
        let before = internals::allocations(&device);
        plan.run(&factors, x.view(), y.view_mut()).unwrap();
        assert_eq!(internals::allocations(&device), before);
        call.clone().alpha(2.0).beta(0.5).run(&factors, x.view(), fresh.view_mut()).unwrap();
        assert_eq!(y.read(), fresh.to_vec().unwrap());
        assert_refused(plan.run(&factors[..1], x.view(), y.view_mut()), &["2 factors"]);
        assert_refused(
            plan.run(&factors, x.view().slice(0, 1..).unwrap(), y.view_mut()),
            &["[199, 60]", "[200, 60]"],
        );
    }
}

#[test]
fn scratch_is_bounded_whatever_the_batch() {
    let device = device();
    let one = device.full(1.0, []).unwrap();
    let spread = |shape: &[usize]| one.view().broadcast(shape).unwrap();
    for (n, limit) in [(8usize, 256 << 20), (17, 2 * 8 * 17u64.pow(6))] {
        let (len, batch) = (n.pow(6), 10_000_000);
        for y in [spread(&[len]), spread(&[batch, len])] {
            let before = internals::allocations(&device).1;
            Kronmult::new().plan(&[spread(&[n, n]); 6], spread(&[batch, len]), y).unwrap();
            assert!(internals::allocations(&device).1 - before <= limit, "n = {n}");
        }
    }
}

#[test]
fn the_order_of_sums_is_fixed() {
    let run = |device: Device| {
        let rng = &mut support::rng(1);
        let [a, x] = [&[500, 3, 3][..], &[500, 9]]
            .map(|shape| Placed::<f32>::random(&device, rng, shape, Placing::Dense));
        let mut y = device.zeros([9]).unwrap();
        Kronmult::new().run(&[a.view(), a.view().t()], x.view(), y.view_mut()).unwrap();
        y.to_vec().unwrap()
    };
    assert_eq!(run(device()), run(device()));
    assert_eq!(
        run(internals::simulator(90, 1).unwrap()),
        run(internals::simulator(90, 2).unwrap())
    );
}

#[test]
fn the_short_form_takes_its_batch_from_any_operand() {
    let device = device();
    let scales = device.upload(&[2.0, 3.0], [2, 1, 1]).unwrap();
    let (a, x) =
        (device.upload(&[1.0, 2.0, 3.0], [3, 1]).unwrap(), device.upload(&[10.0], [1]).unwrap());
    let y = x.kronmult(&[scales.view(), a.view()]).unwrap();
    assert_eq!(y.shape(), [2, 3]);
    assert_close(
        &y.to_vec().unwrap(),
        &reference::widen(&[20, 40, 60, 30, 60, 90])
            .into_iter()
            .map(Expected::exactly)
            .collect::<Vec<_>>(),
        (),
    );
}

#[test]
fn bad_shapes_and_indices_are_named() {
    let device = device();
    let one = device.full(1.0, []).unwrap();
    let of = |shape: &[usize]| one.view().broadcast(shape).unwrap();
    let (a, x, y, new) = (of(&[2, 3]), of(&[4, 9]), of(&[4, 4]), Kronmult::<f64>::new);
    assert!(new().plan(&[a, a], x, y).is_ok());
    assert_refused(new().plan(&[], x, y), &["no factors"]);
    assert_refused(new().plan(&[a, of(&[3])], x, y), &["factor 1", "[3]"]);
    assert_refused(new().plan(&[a], x, y), &["x has shape [4, 9]", "3"]);
    assert_refused(new().plan(&[a, a], x, x), &["y has shape [4, 9]", "4"]);
    assert_refused(
        new().plan(&[a, of(&[5, 2, 3])], x, y),
        &["factor 1 is for 5 items", "x is for 4"],
    );
    assert_refused(
        new().output_index(&[0, 1, 4, 2]).plan(&[a, a], x, y),
        &["item 2", "row 4 of y"],
    );
    assert_refused(new().input_index(&[0, 1]).plan(&[a, a], x, y), &["2 items"]);
    assert_refused(
        new().factor_index(0, &[0; 4]).plan(&[a, a], x, y),
        &["factor 0", "not a table"],
    );
    assert_refused(new().factor_index(2, &[0; 4]).plan(&[a, a], x, y), &["only 2 factors"]);
    assert_refused(new().plan(&[of(&[1 << 20, 1]); 4], of(&[1]), y), &["overflows"]);
}

#[test]
#[ignore = "needs a GPU"]
fn sparse_grid_batches() {
    let factors = vec![([3, 3], Table(50)); 2];
    for y in [Table(3000), Table(400_000), Common] {
        check::<f64>(
            &gpu(),
            &Case { factors: factors.clone(), x: Table(1000), ..Case::new(&[], 300_000, y) },
        );
    }
}

#[test]
fn padding_does_not_turn_an_infinity_into_nan() {
    let device = device();
    let factors = [device.full(f64::INFINITY, [3, 3]).unwrap(), device.full(1.0, [2, 2]).unwrap()];
    let y =
        device.full(1.0, [6]).unwrap().kronmult(&factors.each_ref().map(|factor| factor.view()));
    assert_eq!(y.unwrap().to_vec().unwrap(), [f64::INFINITY; 6]);
}
