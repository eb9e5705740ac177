//! Kronecker products.

mod case;
mod infinities;
mod kernels;
mod variants;

use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{self, Expected, Kronecker, Matrix};
use ferrokern::{Device, Kronmult};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use self::case::Reach::{self, Common, Own, Table};
use self::case::{Case, Kind, add_explicitly, check, check_against};
pub use self::variants::check_variant;
use crate::support::{
    self, Placed, Placing, assert_close, assert_refused, device, extent, gpu, one_of, seeded,
};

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
fn a_long_index_on_the_host() {
    check::<f64>(&device(), &Case::new(&[[2, 2]], 9000, Table(300)));
}

#[test]
fn one_factor_of_any_size() {
    for shape in [[48, 48], [49, 47], [128, 128], [129, 127], [224, 224], [182, 255], [256, 200]] {
        check::<f32>(&device(), &Case::new(&[shape], 3, Own));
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
