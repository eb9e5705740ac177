//! Kronecker products.

use ferrokern::internals::{self, Datasheet, Overrides};
use ferrokern::reference::{self, Checked, Expected, Kronecker, Matrix};
use ferrokern::{Array, Device, Float, Kronmult};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::cards::H100;
use crate::support::{
    self, Placed, Placing, assert_close, assert_refused, device, extent, gpu, one_of, seeded,
};

/// How items reach an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Common,
    Own,
    Table(usize),
}

use Reach::{Common, Own, Table};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Dense,
    Diagonal,
    Identity,
}

#[derive(Clone, Debug)]
struct Case {
    factors: Vec<([usize; 2], Reach)>,
    /// Those of the first factors. Any but a dense one has as many columns as rows.
    kinds: Vec<Kind>,
    is_kronecker_sum: bool,
    indices_on_device: bool,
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
            kinds: Vec::new(),
            is_kronecker_sum: false,
            indices_on_device: false,
            x: Own,
            y,
            batch,
            scales: [0.7, 1.3],
            seed: 0,
        }
    }

    fn kind(&self, factor: usize) -> Kind {
        self.kinds.get(factor).copied().unwrap_or(Kind::Dense)
    }

    fn shape(&self, factor: usize) -> [usize; 2] {
        let shape @ [rows, _] = self.factors[factor].0;
        if self.kind(factor) == Kind::Dense && !self.is_kronecker_sum { shape } else { [rows; 2] }
    }
}

/// An operand, and how each item reaches it.
struct Reached<T: Checked> {
    placed: Placed<T>,
    wide: Vec<f64>,
    /// Each item's row.
    rows: Vec<usize>,
    is_table: bool,
    on_device: Option<Array<i64>>,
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
        let (leading, rows): (_, Vec<usize>) = match reach {
            Common => (None, vec![0; case.batch]),
            Own => (Some(case.batch), (0..case.batch).collect()),
            Table(len) => (Some(len), (0..case.batch).map(|_| rng.random_range(0..len)).collect()),
        };
        let full: Vec<_> = leading.into_iter().chain(shape.iter().copied()).collect();
        let placing = if case.seed == 0 { Placing::Dense } else { Placing::any(rng) };
        let placed = Placed::output(device, rng, &full, placing, scale);
        let is_table = matches!(reach, Table(_));
        let signed: Vec<_> = rows.iter().map(|&row| row as i64).collect();
        let on_device = (is_table && case.indices_on_device)
            .then(|| device.upload(&signed, [case.batch]).unwrap());
        Self {
            wide: placed.wide(),
            placed,
            rows,
            is_table,
            on_device,
            row_len: shape.iter().product(),
        }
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
    let positions = || 0..case.factors.len();
    let len = |side: usize| positions().map(|factor| case.shape(factor)[side]).product::<usize>();
    let operand = |factor: usize| {
        let rank = match case.kind(factor) {
            Kind::Dense => 2,
            Kind::Diagonal => 1,
            Kind::Identity => return None,
        };
        Some(Reached::new(
            device,
            rng,
            case,
            &case.shape(factor)[..rank],
            case.factors[factor].1,
            one,
        ))
    };
    let factors: Vec<_> = positions().map(operand).collect();
    let x = Reached::new(device, rng, case, &[len(1)], case.x, one);
    let mut y = Reached::new(device, rng, case, &[len(0)], case.y, beta);

    let mut call = Kronmult::new().alpha(alpha).beta(beta);
    call = if case.is_kronecker_sum { call.kronecker_sum() } else { call };
    for (position, factor) in factors.iter().enumerate() {
        call = match case.kind(position) {
            Kind::Dense => call,
            Kind::Diagonal => call.diagonal(position),
            Kind::Identity => call.identity(position, case.shape(position)[0]),
        };
        call = match factor {
            Some(Reached { on_device: Some(rows), .. }) => {
                call.factor_index_on_device(position, rows.view())
            }
            Some(Reached { is_table: true, rows, .. }) => call.factor_index(position, rows),
            _ => call,
        };
    }
    call = match &x.on_device {
        Some(rows) => call.input_index_on_device(rows.view()),
        None if x.is_table => call.input_index(&x.rows),
        None => call,
    };
    call = match &y.on_device {
        Some(rows) => call.output_index_on_device(rows.view()),
        None if y.is_table => call.output_index(&y.rows),
        None => call,
    };
    let views: Vec<_> = factors.iter().flatten().map(|factor| factor.placed.view()).collect();
    let mut plan = call.plan(&views, x.placed.view(), y.placed.view()).unwrap();
    plan.run(&views, x.placed.view(), y.placed.view_mut())
        .unwrap_or_else(|error| panic!("{case:?} {plan:?}: {error}"));

    let outputs = y.wide.len().checked_div(y.row_len).unwrap_or(0);
    let mut sums: Vec<_> =
        (0..outputs).map(|row| Kronecker::new(beta.widen(), y.row(row))).collect();
    for item in (0..case.batch).filter(|_| outputs > 0) {
        for term in 0..if case.is_kronecker_sum { factors.len() } else { 1 } {
            let values = |position: usize| {
                let factor = factors[position]
                    .as_ref()
                    .filter(|_| !case.is_kronecker_sum || position == term);
                let (own, [n, _]) =
                    (factor.map(|factor| factor.row(factor.rows[item])), case.shape(position));
                let on_diagonal = |at: usize| own.map_or(1.0, |own| own[at / n]);
                match own {
                    Some(own) if case.kind(position) == Kind::Dense => own.to_vec(),
                    _ => (0..n * n)
                        .map(|at| if at % (n + 1) == 0 { on_diagonal(at) } else { 0.0 })
                        .collect(),
                }
            };
            let values: Vec<Vec<f64>> = positions().map(values).collect();
            let matrices: Vec<_> = positions()
                .map(|at| Matrix { values: &values[at], shape: case.shape(at) })
                .collect();
            add(&mut sums[y.rows[item]], alpha.widen(), &matrices, x.row(x.rows[item]));
        }
    }
    let expected: Vec<Expected> = sums.iter().flat_map(Kronecker::expected::<T>).collect();
    assert_close(&y.placed.read(), &expected, (case, plan));
    assert_eq!(x.placed.read(), x.placed.values);
}

fn check<T: Float + Checked>(device: &Device, case: &Case) {
    check_against::<T>(device, case, Kronecker::add);
}

/// Each case has another of the planner's good plans, so that they differ in tile, threads and buffers.
fn check_tensor_cores(device: &Device, name: &str, n: usize, check: fn(&Device, &Case)) {
    let variant = internals::variants(device).into_iter().find(|known| *known == name);
    let common = |case: Case| Case {
        factors: case.factors.iter().map(|&(shape, _)| (shape, Common)).collect(),
        ..case
    };
    let cases = [
        Case::new(&[[n, n], [5, 6]], 9, Own),
        Case { seed: 1, ..Case::new(&[[3, 2], [n - 1, 7], [2, 5]], 7, Own) },
        Case { seed: 2, ..Case::new(&[[n - 3, n]], 40, Table(5)) },
        Case { scales: [1.0, 0.0], ..Case::new(&[[2, n], [n, 4]], 30, Common) },
        common(Case::new(&[[n, n - 2]], 150, Own)),
        // A factor that is too large for this kernel gives the other an inner axis.
        Case::new(&[[n, 3], [130, 2]], 3, Table(2)),
    ];
    for (plan_rank, case) in (n..).zip(cases) {
        let overrides = Overrides { variant, plan_rank, ..Overrides::default() };
        check(&internals::with_overrides(device, overrides), &case);
    }
}

fn check_short_vectors(device: &Device, check: fn(&Device, &Case)) {
    for (seed, y) in [(0, Own), (0, Common), (1, Own), (2, Common)] {
        for (shapes, batch) in [
            (&[[2, 2]; 4][..], 1500),
            (&[[3, 5], [7, 2], [1, 3]], 90),
            (&[[37, 41]], 11),
            (&[[3, 3]], 2),
        ] {
            let mut case = Case { seed, ..Case::new(shapes, batch, y) };
            case.factors[0].1 = if seed == 2 { Common } else { Own };
            check(device, &Case { scales: [0.7, seed as f64], ..case });
        }
    }
}

/// More items than the simulated card has clusters, so that sums last over rounds, and end within them.
fn check_clusters(device: &Device, n: usize, check: fn(&Device, &Case)) {
    let ragged = [[n - 1, n], [2, 8], [7, 3], [n, 2], [8, 5], [3, 7]];
    let small = [[2, 1], [5, 2], [1, 6], [3, n], [2, 3], [6, 1]];
    check(device, &Case::new(&[[n, n]; 6], 2, Common));
    check(device, &Case { seed: 1, scales: [0.7, 0.0], ..Case::new(&ragged, 3, Own) });
    check(device, &Case { seed: 2, ..Case::new(&small, 70, Table(9)) });
    check(device, &Case { x: Table(4), ..Case::new(&small, 37, Own) });
}

/// On exact and ragged factors.
pub fn check_variant(device: &Device, name: &str) {
    let check = if name.ends_with("f32") { check::<f32> } else { check::<f64> };
    let n = name.split('_').find_map(|part| part.parse().ok()).unwrap_or(3);
    if name.contains("mma") {
        return check_tensor_cores(device, name, n, check);
    } else if name.contains("cluster") {
        return check_clusters(device, n, check);
    } else if name.contains("short") {
        return check_short_vectors(device, check);
    } else if name.contains("diagonal") || name.contains("index") {
        let mut case =
            Case { indices_on_device: true, ..Case::new(&[[3, 3], [4, 2], [5, 5]], 70, Table(9)) };
        case.kinds = vec![Kind::Diagonal, Kind::Dense, Kind::Diagonal];
        return check(device, &case);
    }
    check(device, &Case::new(&[[n, n]; 3], 3, Own));
    check(device, &Case { seed: 1, ..Case::new(&[[n, n - 1], [1, n], [n - 1, 2]], 7, Own) });
    check(device, &Case { seed: 2, ..Case::new(&[[n, n]], 300, Table(5)) });
    check(device, &Case { scales: [1.0, 0.0], ..Case::new(&[[2, n], [n, n]], 150, Common) });
    // A factor that is too large for this kernel gives the others an inner axis.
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
            Case { factors, x, scales, seed, ..Case::new(&[], if is_batch { batch } else { 1 }, y) }
        },
    )
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let (count, batch) = (extent(rng, 6), extent(rng, 200));
    let most = ((400_000 / batch) as f64).powf(1.0 / count as f64).min(100.0) as usize;
    let (n, is_square) = (extent(rng, most), rng.random());
    let shapes = Vec::from_iter(
        (0..count).map(|_| [(); 2].map(|()| if is_square { n } else { extent(rng, most) })),
    );
    let mut case = Case::new(&shapes, batch, one_of(rng, &[Common, Own, Table(3)]));
    case.factors.iter_mut().for_each(|factor| factor.1 = one_of(rng, &[Common, Own, Table(4)]));
    case.seed = rng.random_range(0..3);
    one_of(rng, &[check::<f32>, check::<f64>])(device, &case);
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

    #[test]
    fn factors_of_any_kind_in_any_good_plan(
        mut case in cases(prop_oneof![2 => 1..7usize, 1 => 7..30usize], 5, 3000),
        kinds in prop::collection::vec(prop::sample::select(&[Kind::Dense, Kind::Dense, Kind::Diagonal, Kind::Identity][..]), 5),
        (is_kronecker_sum, indices_on_device) in (prop::bool::weighted(0.2), any::<bool>()),
        plan_rank in 0..100usize,
    ) {
        // An identity cannot say how many items there are.
        case.x = if case.x == Common { Table(1) } else { case.x };
        let case = Case { kinds, is_kronecker_sum, indices_on_device, ..case };
        let overrides = Overrides { plan_rank, ..Overrides::default() };
        check::<f32>(&internals::with_overrides(&device(), overrides), &case);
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

#[test]
fn small_factors_in_pairs_on_the_tensor_cores() {
    support::for_each_variant(&["kronmult_mma_8"], |device, name| {
        let check = if name.ends_with("f32") { check::<f32> } else { check::<f64> };
        for (seed, shapes) in
            [(0, &[[8, 8]; 4][..]), (1, &[[7, 5], [3, 6], [8, 7]]), (2, &[[2, 3], [5, 8], [6, 6]])]
        {
            check(device, &Case { seed, ..Case::new(shapes, 5, Own) });
        }
        let factor = device.full(f64::INFINITY, [7, 7]).unwrap();
        let (x, factors) = (device.full(1.0, [9, 2401]).unwrap(), [factor.view(); 4]);
        let plan = Kronmult::new().plan(&factors, x.view(), x.view()).unwrap();
        assert!(name.ends_with("f32") || format!("{plan:?}").contains("in pairs"), "{plan:?}");
        assert_eq!(x.kronmult(&factors).unwrap().min().unwrap(), f64::INFINITY);
    });
}

#[test]
fn nor_does_it_on_the_tensor_cores() {
    support::for_each_variant(&["kronmult_mma_16", "kronmult_mma_24_f64"], |device, name| {
        fn run<T: Float + Checked>(device: &Device, infinite: usize) {
            let value = |operand| T::narrow(if operand == infinite { f64::INFINITY } else { 1.0 });
            let [a, b] = [(0, [9, 5]), (1, [3, 11])]
                .map(|(at, shape)| device.full(value(at), shape).unwrap());
            let y =
                device.full(value(2), [4, 55]).unwrap().kronmult(&[a.view(), b.view()]).unwrap();
            assert_eq!(reference::widen(&y.to_vec().unwrap()), [f64::INFINITY; 4 * 27]);
        }
        (0..3).for_each(|at| {
            if name.ends_with("f32") { run::<f32>(device, at) } else { run::<f64>(device, at) }
        });
    });
}

#[test]
fn nor_in_a_cluster() {
    const SHAPES: [[usize; 2]; 6] = [[5, 4], [5, 7], [6, 7], [3, 5], [7, 5], [6, 3]];
    fn run<T: Float + Checked>(device: &Device, infinite: usize) {
        let value = |operand| T::narrow(if operand == infinite { f64::INFINITY } else { 1.0 });
        let factors: [_; 6] = std::array::from_fn(|at| device.full(value(at), SHAPES[at]).unwrap());
        let x = device.full(value(6), [2, 14_700]).unwrap();
        let y = x.kronmult(&factors.each_ref().map(|factor| factor.view())).unwrap();
        assert_eq!(reference::widen(&y.to_vec().unwrap()), [f64::INFINITY; 2 * 18_900]);
    }
    support::for_each_variant(&["kronmult_cluster"], |device, name| {
        (0..7).for_each(|at| {
            if name.ends_with("f32") { run::<f32>(device, at) } else { run::<f64>(device, at) }
        });
    });
}

#[test]
fn a_long_index_on_the_host() {
    check::<f64>(&device(), &Case::new(&[[2, 2]], 9000, Table(300)));
}

#[test]
fn one_factor_of_any_size() {
    for shape in [[48, 48], [49, 47], [128, 128], [129, 127], [224, 224], [182, 255], [256, 200]] {
        check::<f32>(&device(), &Case::new(&[shape], 3, Own));
    }
}

/// The simulator faults if a block waits for one that has not started.
#[test]
fn two_passes_share_a_launch() {
    let cases = [
        Case::new(&[[12, 12], [9, 10], [13, 11], [16, 16], [4, 4]], 7, Own),
        Case { x: Table(3), seed: 1, scales: [1.0, 0.0], ..Case::new(&[[33, 33]; 3], 19, Own) },
    ];
    // On so small a card, the ring between the passes is short enough to be overwritten.
    let small = Datasheet { multiprocessors: 1, ..H100 };
    let (device, scale) = match device().info().is_simulator {
        true => (internals::posing_as(&small), 1),
        false => (device(), 30),
    };
    for case in cases {
        let case = Case { batch: scale * case.batch, ..case };
        let shares_a_launch = |plan_rank: usize| {
            let device =
                internals::with_overrides(&device, Overrides { plan_rank, ..Overrides::default() });
            internals::take_launches(&device);
            check::<f64>(&device, &case);
            let launches = internals::take_launches(&device);
            launches.iter().filter(|of| of.0.starts_with("kronmult")).map(|of| of.1).sum::<u64>()
                == 1
        };
        assert!((0..20).any(shares_a_launch), "{case:?}");
    }
}

#[test]
fn batches_of_several_axes_are_broadcast() {
    let (device, rng) = (device(), &mut support::rng(3));
    let batches: [[&[usize]; 3]; 5] = [
        [&[2, 3, 4], &[2, 3, 4], &[2, 3, 4]],
        [&[2, 1, 4], &[3, 1], &[1]],
        [&[], &[1, 1], &[2, 3, 4]],
        [&[4], &[2, 1, 1], &[3, 4]],
        [&[1], &[1], &[2, 3, 4]],
    ];
    for (batch, n) in batches.into_iter().flat_map(|batch| [(batch, 3), (batch, 19)]) {
        let placing = Placing::Seeded(rng.random());
        let mut draw = |batch: &[usize], own: &[usize]| {
            Placed::<f64>::random(&device, rng, &[batch, own].concat(), placing)
        };
        let (a, b, x) =
            (draw(batch[0], &[2, n]), draw(batch[1], &[n, 5]), draw(batch[2], &[5 * n]));
        let (mut y, mut total) = (draw(&[2, 3, 4], &[2 * n]), draw(&[], &[2 * n]));
        for y in [&mut y, &mut total] {
            Kronmult::new().run(&[a.view(), b.view()], x.view(), y.view_mut()).unwrap();
        }

        let spread = |placed: &Placed<f64>, own: &[usize]| {
            placed.view().broadcast([&[2, 3, 4], own].concat()).unwrap().to_vec().unwrap()
        };
        let (a, b, x) = (spread(&a, &[2, n]), spread(&b, &[n, 5]), spread(&x, &[5 * n]));
        let (mut each, mut all) = (Vec::new(), Kronecker::new(0.0, &vec![0.0; 2 * n]));
        for ((a, b), x) in a.chunks(2 * n).zip(b.chunks(5 * n)).zip(x.chunks(5 * n)) {
            let factors =
                [Matrix { values: a, shape: [2, n] }, Matrix { values: b, shape: [n, 5] }];
            let mut own = Kronecker::new(0.0, &vec![0.0; 2 * n]);
            [&mut own, &mut all].into_iter().for_each(|sum| sum.add(1.0, &factors, x));
            each.extend(own.expected::<f64>());
        }
        assert_close(&y.read(), &each, batch);
        assert_close(&total.read(), &all.expected::<f64>(), batch);
    }
}

#[test]
fn an_index_on_the_device_gives_the_bits_of_one_on_the_host() {
    let (device, rng) = (device(), &mut support::rng(4));
    let items = if device.info().is_simulator { 2500 } else { 1_000_003 };
    for rows in [1, 200, 70_000] {
        let index: Vec<usize> = (0..items).map(|_| rng.random_range(0..rows)).collect();
        let backwards: Vec<_> = index.iter().rev().map(|&row| row as i64).collect();
        let on_device = device.upload(&backwards, [items]).unwrap();
        let on_device = on_device.view().step_by(0, -1).unwrap();
        let [a, x] = [&[2, 2][..], &[items, 2]]
            .map(|shape| Placed::<f32>::random(&device, rng, shape, Placing::Dense));
        let calls = [
            Kronmult::new().output_index(&index),
            Kronmult::new().output_index_on_device(on_device),
        ];
        let [expected, found] = calls.map(|call| {
            let mut y = device.full(f32::NAN, [rows, 2]).unwrap();
            call.run(&[a.view()], x.view(), y.view_mut()).unwrap();
            y.to_vec().unwrap()
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn bad_structures_and_batches_are_named() {
    let device = device();
    let one = device.full(1.0, []).unwrap();
    let of = |shape: &[usize]| one.view().broadcast(shape).unwrap();
    let (a, x, new) = (of(&[2, 2]), of(&[3, 4]), Kronmult::<f64>::new);
    assert_refused(new().identity(2, 2).plan(&[a], x, x), &["factor 2", "only 2 factors"]);
    assert_refused(new().diagonal(0).plan(&[of(&[]), a], x, x), &["factor 0", "vector"]);
    assert_refused(new().identity(0, 2).factor_index(0, &[0; 3]).plan(&[a], x, x), &["identity"]);
    assert_refused(new().kronecker_sum().plan(&[of(&[1, 2]), of(&[4, 2])], x, x), &["square"]);
    assert_refused(new().plan(&[a, a], x, of(&[1, 4])), &["x is for 3 items", "y is for 1"]);
    assert_refused(new().plan(&[a, of(&[2, 1, 2, 2])], x, x), &["2 × 1 items", "y is for 3"]);
    assert_refused(new().input_index(&[0]).plan(&[a, a], x, x), &["x is for 1"]);
    let rows = device.upload(&[0, -1, 3], [3]).unwrap();
    let with = |rows| new().input_index_on_device(rows).plan(&[a, a], x, of(&[4]));
    assert_refused(with(rows.view()), &["item 1", "row -1 of x"]);
    assert_refused(with(rows.view().slice(0, 2..).unwrap()), &["item 0", "row 3 of x"]);
    assert_refused(with(rows.view().reshape([1, 3]).unwrap()), &["[1, 3]", "no vector"]);
}
