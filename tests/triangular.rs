//! Triangular systems.

use ferrokern::reference::{self, Checked, SCALED_RESIDUAL, widen};
use ferrokern::{Device, ErrorKind, Float, Regularity, TriangularSolve};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::matrices::{identity, masked};
use crate::support::*;

const FORMS: [[bool; 2]; 4] = [[true, false], [false, false], [true, true], [false, true]];

fn solver([is_lower, is_unit]: [bool; 2]) -> TriangularSolve {
    if is_lower { TriangularSolve::lower() } else { TriangularSolve::upper() }
        .unit_diagonal(is_unit)
}

/// Solves a batch with NaN in all of A that should have no bearing.
fn check<T: Float + Checked>(
    device: &Device,
    [batch, n, columns]: [usize; 3],
    form: [bool; 2],
    seed: u64,
) {
    let (rng, [is_lower, is_unit]) = (&mut rng(seed), form);
    let is_inside =
        |row: usize, column: usize| if is_lower { column <= row } else { column >= row };
    let (mut triangles, mut stored) = (Vec::new(), Vec::new());
    for _ in 0..batch {
        let mut a: Vec<f64> = random::<f64>(rng, n * n)
            .into_iter()
            .map(|noise| T::narrow(noise / 2.0).widen())
            .collect();
        for entry in a.iter_mut().step_by(n + 1) {
            *entry = if is_unit { 1.0 } else { T::narrow(*entry + entry.signum()).widen() };
        }
        let counts = |row, column| is_inside(row, column) && !(is_unit && row == column);
        stored.extend(masked(n, &a, f64::NAN, counts).into_iter().map(T::narrow));
        triangles.push(masked(n, &a, 0.0, is_inside));
    }
    let (shape, [of_a, of_b, of_x]) = ([batch, n, columns], [(); 3].map(|()| Placing::any(rng)));
    let a = Placed::new(device, stored, &[batch, n, n], of_a);
    let (b, mut x) =
        (Placed::random(device, rng, &shape, of_b), Placed::poisoned(device, &shape, of_x));
    let members = solver(form).run(a.view(), b.view(), x.view_mut()).unwrap().members().unwrap();
    assert!(
        members.len() == batch && members.iter().all(|one| one.regularity == Regularity::Regular)
    );

    let [b, x] = [b, x].map(|placed| widen(&placed.read()));
    for (index, a) in triangles.iter().enumerate() {
        let [b, x] = [&b, &x].map(|all| &all[index * n * columns..][..n * columns]);
        assert_close(
            &[reference::solve_residual::<T>(n, a, b, x)],
            &[SCALED_RESIDUAL],
            (shape, form),
        );
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let ([n, batch], columns) = (order_and_batch(rng, 200), extent(rng, 150));
    one_of(rng, &[check::<f32>, check::<f64>])(
        device,
        [batch, n, columns],
        rng.random(),
        rng.random(),
    );
}

#[test]
fn residuals_for_each_order_and_form() {
    for n in (0..=40).chain([64, 65, 97, 128, 129, 260]) {
        for (turn, form) in FORMS.into_iter().enumerate() {
            let shape = [if n <= 40 { 3 } else { 1 }, n, [1, 2, 3, 19][(n + turn) % 4]];
            let check = if (n / 4 + turn) % 2 == 0 { check::<f32> } else { check::<f64> };
            check(&device(), shape, form, n as u64);
        }
    }
}

/// On ragged orders.
pub fn check_variant(device: &Device, name: &str) {
    let size = name.split('_').find_map(|part| part.parse::<usize>().ok()).unwrap_or(132);
    let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
    for (columns, form) in [2, size + 3, 5, 1].into_iter().zip(FORMS) {
        check(device, [if size <= 32 { 35 } else { 1 }, size - 1, columns], form, 1);
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_shape_and_placing(n in 0..40usize, columns in 0..70usize, batch in 0..6usize, form: [bool; 2], seed: u64) {
        check::<f64>(&device(), [batch, n, columns], form, seed);
    }
}

#[test]
fn a_bad_member_is_named_with_its_first_zero_and_spoils_no_other() {
    use Regularity::*;
    let device = device();
    for (n, sides) in
        [(3, &[3][..]), (3, &[2, 1, 3, 9]), (70, &[70, 4]), (130, &[2, 1, 130, 1]), (3, &[3, 0])]
    {
        let with = |changes: &[(usize, f64)]| {
            let mut matrix = identity::<f64>(n);
            changes.iter().for_each(|&(row, value)| matrix[row * (n + 1)] = value);
            matrix
        };
        let members = [with(&[(1, 0.0), (n - 1, 0.0)]), identity(n), with(&[(2, f64::INFINITY)])];
        let (a, b) =
            (device.upload(&members.concat(), [3, n, n]).unwrap(), device.zeros(sides).unwrap());
        let shape = match sides {
            [outer, _, core @ ..] if core.len() == 2 => [&[*outer, 3], core].concat(),
            core => [&[3], core].concat(),
        };
        for form in FORMS {
            let mut x = device.full(7.0, &shape).unwrap();
            let members =
                solver(form).run(a.view(), b.view(), x.view_mut()).unwrap().members().unwrap();
            let found: Vec<_> = members.iter().map(|one| (one.regularity, one.minor)).collect();
            let expected = if form[1] {
                [(Regular, None); 3]
            } else {
                [(Singular, Some(2)), (Regular, None), (NotFinite, None)]
            };
            assert_eq!(found, expected, "n = {n}");
            for (index, (regularity, _)) in expected.into_iter().enumerate() {
                let values = x
                    .view()
                    .select(usize::from(shape.len() == 4), index)
                    .unwrap()
                    .to_vec()
                    .unwrap();
                assert!(values.iter().all(|&value| if regularity == Regular {
                    value == 0.0
                } else {
                    value.is_nan()
                }));
            }
        }
        assert_eq!(a.solve_upper(&b).unwrap_err().kind(), ErrorKind::Singular);
    }
}

#[test]
fn an_entry_that_is_not_finite_counts_only_in_the_named_half() {
    let device = device();
    for (n, sides) in [(3, &[3][..]), (40, &[2, 40, 5]), (130, &[130])] {
        let mut a = identity::<f32>(n);
        a[(n - 1) * n + 1] = f32::INFINITY;
        let (a, b) = (device.upload(&a, [n, n]).unwrap(), device.zeros(sides).unwrap());
        for (form, is_transposed) in
            FORMS.into_iter().flat_map(|form| [(form, false), (form, true)])
        {
            let (a, mut x) =
                (if is_transposed { a.view().t() } else { a.view() }, device.zeros(sides).unwrap());
            let member = solver(form).run(a, b.view(), x.view_mut()).unwrap().members().unwrap()[0];
            let is_inside = form[0] != is_transposed;
            assert_eq!(member.regularity == Regularity::NotFinite, is_inside, "n = {n}, {form:?}");
            assert!(x.to_vec().unwrap().iter().all(|value| value.is_nan() == is_inside));
        }
    }
}

#[test]
fn a_huge_batch_of_no_right_hand_sides_takes_no_time() {
    let (device, shape) = (device(), [1 << 50, 129, 0]);
    let a = device.upload(&identity::<f64>(129), [129, 129]).unwrap();
    assert_eq!(a.solve_lower(&device.zeros(shape).unwrap()).unwrap().shape(), shape);
}

#[test]
fn subnormal_pivots_divide_exactly() {
    let device = device();
    let a = device.upload::<f64>(&[5e-324, 0.0, 0.0, 1.5e-323], [2, 2]).unwrap();
    for columns in [1, 5] {
        let b = device.full(1.5e-323, [2, columns]).unwrap();
        assert_eq!(
            a.solve_lower(&b).unwrap().to_vec().unwrap(),
            [vec![3.0; columns], vec![1.0; columns]].concat()
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn many_right_hand_sides_and_large_orders() {
    let device = gpu();
    check::<f32>(&device, [2, 2, 524_281], FORMS[0], 0);
    check::<f64>(&device, [70_000, 3, 3], FORMS[1], 0);
    check::<f64>(&device, [2, 700, 90], FORMS[1], 0);
}
