//! Complex arrays. Elementwise operations, reductions and GEMM are held against `num_complex` in f64.

mod batches;
mod elimination;
mod kronmult;
mod orthogonal;

use ferrokern::reference::{Checked, CheckedComplex, Expected, Wide, widen};
use ferrokern::{
    Array, Axpby, Binary, Complex, Device, Dot, ErrorKind, Gemm, Reduce, Unary, View, ViewMut,
    bf16, f16,
};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::support::*;

/// A complex type, with what only a concrete one has.
trait Tested: CheckedComplex {
    fn magnitude(view: View<Self>) -> Array<Self::Real>;
}

impl Tested for Complex<f32> {
    fn magnitude(view: View<Self>) -> Array<f32> {
        view.magnitude().unwrap()
    }
}

impl Tested for Wide {
    fn magnitude(view: View<Self>) -> Array<f64> {
        view.magnitude().unwrap()
    }
}

/// An array in a buffer whose other elements are NaN.
struct Operand<T: Tested> {
    buffer: Array<T>,
    placing: Placing,
    shape: Vec<usize>,
    values: Vec<Wide>,
}

impl<T: Tested> Operand<T> {
    fn poisoned(device: &Device, rng: &mut SmallRng, shape: &[usize]) -> Self {
        let placing = Placing::any(rng);
        let buffer = device
            .full(T::narrow(Wide::new(f64::NAN, f64::NAN)), placing.buffer_shape(shape))
            .unwrap();
        Self { buffer, placing, shape: shape.to_vec(), values: Vec::new() }
    }

    /// With values that `shift` is added to.
    fn random(
        device: &Device,
        rng: &mut SmallRng,
        shape: &[usize],
        [shift, spread]: [f64; 2],
    ) -> Self {
        let parts = random::<f64>(rng, 2 * shape.iter().product::<usize>());
        let values = parts.chunks(2).map(|of| Wide::new(of[0], of[1]) * spread + shift);
        Self::new(device, rng, shape, values)
    }

    /// With the nearest `values`.
    fn new(
        device: &Device,
        rng: &mut SmallRng,
        shape: &[usize],
        values: impl IntoIterator<Item = Wide>,
    ) -> Self {
        let values = Vec::from_iter(values.into_iter().map(T::narrow));
        let mut own = Self::poisoned(device, rng, shape);
        own.view_mut().copy_from(&device.upload(&values, shape).unwrap()).unwrap();
        Self { values: values.into_iter().map(T::wide).collect(), ..own }
    }

    fn view(&self) -> View<'_, T> {
        self.placing.select(self.buffer.view(), &self.shape)
    }

    fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.placing.select(self.buffer.view_mut(), &self.shape)
    }

    /// What it holds now. Fails if any of the padding was written.
    fn read(&self) -> Vec<Wide> {
        let read = |view: View<T>| Vec::from_iter(view.to_vec().unwrap().into_iter().map(T::wide));
        let numbers = |values: &[Wide]| values.iter().filter(|z| !z.is_nan()).count();
        let values = read(self.view());
        assert_eq!(numbers(&read(self.buffer.view())), numbers(&values), "the padding");
        values
    }

    /// Holds each part of each element to its value, within this many roundoffs, and the padding to NaN.
    #[track_caller]
    fn judge(&self, expected: impl Iterator<Item = (Wide, f64)>, case: &str) {
        let parts = |view: View<T>| {
            Vec::from_iter(
                view.to_vec().unwrap().into_iter().flat_map(|z| [z.wide().re, z.wide().im]),
            )
        };
        let near = |(z, roundoffs): (Wide, f64)| {
            [z.re, z.im].map(|value| Expected { value, allowed: roundoffs * T::Real::ROUNDOFF })
        };
        assert_close(
            &parts(self.view()),
            &Vec::from_iter(expected.flat_map(near)),
            (case, &self.shape, self.placing),
        );
        let written = parts(self.buffer.view()).into_iter().filter(|part| !part.is_nan()).count();
        assert_eq!(written, 2 * self.view().len(), "{case}");
    }
}

/// The shift and the spread of values in the square about zero.
const PLAIN: [f64; 2] = [0.0, 1.0];

fn check_map<T: Tested>(device: &Device, name: &str, shape: &[usize], rng: &mut SmallRng) {
    let [x, y] = [(); 2].map(|()| Operand::<T>::random(device, rng, shape, PLAIN));
    let (mut out, scales) =
        (Operand::<T>::poisoned(device, rng, shape), [Wide::new(0.5, -2.0), Wide::new(0.0, 0.25)]);
    let (a, b, target) = (x.view(), y.view(), out.view_mut());
    let (outcome, function, roundoffs): (_, &dyn Fn(Wide, Wide) -> Wide, f64) = match name {
        "neg" => (Unary::Neg.run(a, target), &|x, _| -x, 0.0),
        "conj" => (Unary::Conj.run(a, target), &|x, _| x.conj(), 0.0),
        "exp" => (Unary::Exp.run(a, target), &|x, _| x.exp(), 12.0),
        "add" => (Binary::Add.run(a, b, target), &|x, y| x + y, 1.0),
        "sub" => (Binary::Sub.run(a, b, target), &|x, y| x - y, 1.0),
        "mul" => (Binary::Mul.run(a, b, target), &|x, y| x * y, 3.0),
        "div" => (Binary::Div.run(a, b, target), &|x, y| x / y, 8.0),
        "axpby" => (
            Axpby::new(T::narrow(scales[0]), T::narrow(scales[1])).run(a, b, target),
            &|x, y| scales[0] * x + scales[1] * y,
            8.0,
        ),
        // Only a product launches it.
        "turn" => return check_product::<T>(device, [1, 3, shape[0], shape[1]], 1),
        "copy" => ({ target }.copy_from(a), &|x, _| x, 0.0),
        "abs" => ({ target }.cast_from(&T::magnitude(a)), &|x, _| x.norm().into(), 6.0),
        _ => panic!("{name} has no test"),
    };
    outcome.unwrap();
    let expected = x.values.iter().zip(&y.values).map(|(&x, &y)| function(x, y));
    out.judge(expected.map(|z| (z, roundoffs * z.norm().max(f64::from(name == "axpby")))), name);
}

fn check_cast<T: Tested>(device: &Device, from: &str, shape: &[usize], rng: &mut SmallRng) {
    fn of_complex<S: Tested, T: Tested>(mut out: Operand<T>, rng: &mut SmallRng) {
        let source = Operand::<S>::random(out.buffer.device(), rng, &out.shape, PLAIN);
        out.view_mut().cast_from(source.view()).unwrap();
        out.judge(source.values.iter().map(|&z| (T::narrow(z).wide(), 0.0)), "cast");
    }
    let (mut out, placing) = (Operand::<T>::poisoned(device, rng, shape), Placing::any(rng));
    match from {
        "c64" => of_complex::<Complex<f32>, T>(out, rng),
        "c128" => of_complex::<Wide, T>(out, rng),
        _ => with_number!(from, S => {
            let source = Placed::<S>::random(device, rng, shape, placing);
            out.view_mut().cast_from(source.view()).unwrap();
            out.judge(source.wide().into_iter().map(|x| (T::narrow(x.into()).wide(), 0.0)), "cast");
        }),
    }
}

/// Along the last of two axes.
fn check_reduction<T: Tested>(
    device: &Device,
    name: &str,
    shape @ [rows, len]: [usize; 2],
    rng: &mut SmallRng,
) {
    let range = if name == "product" { [1.0, 0.01] } else { PLAIN };
    let [x, y] = [(); 2].map(|()| Operand::<T>::random(device, rng, &shape, range));
    let mut out = Operand::<T>::poisoned(device, rng, &[rows]);
    let (a, b, mut target) = (x.view(), y.view(), out.view_mut());
    match name {
        "sum" => Reduce::sum().axis(1).run(a, target),
        "product" => Reduce::product().axis(1).run(a, target),
        "mean" => Reduce::mean().axis(1).run(a, target),
        "norm" => target.cast_from(&Reduce::norm().axis(1).compute(a).unwrap()),
        _ => Dot::new().axis(1).conjugate(name == "vdot").run(a, b, target),
    }
    .unwrap();
    // The reference's own sum is not pairwise.
    let roundoffs = 4.0 * len as f64;
    let expected = x.values.chunks(len).zip(y.values.chunks(len)).map(|(x, y)| match name {
        "sum" => (x.iter().sum(), roundoffs * 2.0),
        "product" => (x.iter().product(), roundoffs * x.iter().product::<Wide>().norm()),
        "mean" => (x.iter().sum::<Wide>() / len as f64, 8.0),
        "norm" => (x.iter().map(Wide::norm_sqr).sum::<f64>().sqrt().into(), roundoffs),
        _ => (
            x.iter().zip(y).map(|(x, y)| if name == "vdot" { x.conj() * y } else { x * y }).sum(),
            roundoffs * 2.0,
        ),
    });
    out.judge(expected, name);
}

/// Whether a variant writes a complex type, or reads one.
pub fn is_complex(name: &str) -> bool {
    name.ends_with("_c64") || name.ends_with("_c128")
}

pub fn check_variant(device: &Device, name: &str) {
    fn check<T: Tested>(device: &Device, words: &[&str]) {
        let size = words.iter().find_map(|word| word.parse().ok());
        match words[0] {
            "gemm" => return check_gemm_variant::<T>(device, words[1], size),
            "kronmult" => return kronmult::check_variant::<T>(device, words[1], size),
            "orthogonal" => return orthogonal::check_variant::<T>(device, words, size),
            "map" | "reduce" => {}
            _ => return elimination::check_variant::<T>(device, words, size),
        }
        let rng = &mut rng(0);
        for shape in [[1, 1], [3, 1031], [70, 3], [37, 66]].repeat(3) {
            match *words {
                ["reduce", name, _] => check_reduction::<T>(device, name, shape, rng),
                [_, "cast", from, _] => check_cast::<T>(device, from, &shape, rng),
                _ => check_map::<T>(device, words[1], &shape, rng),
            }
        }
    }
    let words: Vec<_> = name.split('_').collect();
    if name.ends_with("c64") {
        check::<Complex<f32>>(device, &words)
    } else {
        check::<Wide>(device, &words)
    }
}

fn check_gemm_variant<T: Tested>(device: &Device, kernel: &str, size: Option<usize>) {
    let shapes = match (kernel, size) {
        (_, Some(size)) => [[37, size, size, size], [3, size + 1, 2 * size - 1, 2 * size + 3]],
        ("dots", _) => [[3, 70, 1, 301], [2, 1, 5, 32]],
        ("streamed", _) => [[1, 131, 70, 37], [2, 66, 3, 150]],
        _ => [[1, 11, 7, 9001], [2, 3, 2, 5000]],
    };
    for seed in 0..if kernel == "streamed" { 24 } else { 8 } {
        check_product::<T>(device, shapes[seed % 2], 3 * seed as u64 + 1);
    }
}

fn check_product<T: Tested>(device: &Device, [batch, m, n, k]: [usize; 4], seed: u64) {
    let rng = &mut rng(seed);
    let scales = [Wide::ZERO, Wide::ONE, Wide::new(-0.5, 0.0), Wide::new(0.25, -0.75)];
    let (alpha, beta) = (scales[1 + seed as usize % 3], scales[seed as usize / 3 % 4]);
    let members = [
        if seed.is_multiple_of(5) { 1 } else { batch },
        if seed.is_multiple_of(7) { 1 } else { batch },
    ];
    let a = Operand::<T>::random(device, rng, &[members[0], m, k], PLAIN);
    let b = Operand::<T>::random(device, rng, &[members[1], k, n], PLAIN);
    let mut c = match beta == Wide::ZERO {
        true => Operand::<T>::poisoned(device, rng, &[batch, m, n]),
        false => Operand::random(device, rng, &[batch, m, n], PLAIN),
    };
    let conjugates: [bool; 2] = rng.random();
    Gemm::new()
        .conjugate_a(conjugates[0])
        .conjugate_b(conjugates[1])
        .alpha(T::narrow(alpha))
        .beta(T::narrow(beta))
        .run(a.view(), b.view(), c.view_mut())
        .unwrap();
    let expected = (0..batch * m * n).map(|at| {
        let (member, row, column) = (at / (m * n), at / n % m, at % n);
        let term = |depth| {
            let entry = |side: usize, z: Wide| if conjugates[side] { z.conj() } else { z };
            entry(0, a.values[(member % members[0] * m + row) * k + depth])
                * entry(1, b.values[(member % members[1] * k + depth) * n + column])
        };
        let old = c.values.get(at).map_or(Wide::ZERO, |old| beta * old);
        (alpha * (0..k).map(term).sum::<Wide>() + old, 8.0 * (k + 1) as f64)
    });
    c.judge(expected, &format!("seed {seed}"));
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    fn check<T: Tested>(device: &Device, rng: &mut SmallRng) {
        let [m, n, k] = [(); 3].map(|()| extent(rng, 150));
        check_product::<T>(device, [extent(rng, 3), m, n, k], rng.random());
        check_reduction::<T>(
            device,
            one_of(rng, &["sum", "mean", "dot", "vdot", "norm"]),
            [m, n],
            rng,
        );
        // These take their order from a variant's name.
        let size = Some(2 + extent(rng, 70));
        let family = one_of(rng, &["lu", "cholesky", "triangular", "newton"]);
        elimination::check_variant::<T>(device, &[family, ""], size);
        orthogonal::check_variant::<T>(
            device,
            &["", one_of(rng, &["qr", "eigh", "svd", "lstsq"])],
            size,
        );
        kronmult::check_variant::<T>(device, "", Some(1 + extent(rng, 12)));
    }
    one_of(rng, &[check::<Complex<f32>>, check::<Wide>])(device, rng);
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn products_of_any_shape_and_layout(batch in 1..4usize, m in 0..20usize, n in 0..20usize, k in 0..20usize, seed: u64) {
        check_product::<Complex<f32>>(&device(), [batch, m, n, k], seed);
        check_product::<Wide>(&device(), [batch, m, n, k], seed);
    }
}

#[test]
fn larger_products_and_those_with_a_vector() {
    for (seed, sizes) in [[1, 131, 70, 90], [1, 1, 300, 200], [1, 300, 1, 200], [500, 4, 4, 4]]
        .into_iter()
        .enumerate()
    {
        check_product::<Wide>(&device(), sizes, seed as u64 + 9);
    }
    for seed in 0..24 {
        check_product::<Complex<f32>>(&device(), [1 + seed % 2, 67, 5 + seed, 9], seed as u64);
    }
}

#[test]
fn alpha_scales_the_product_and_not_an_operand() {
    let device = device();
    let product = |alpha: Wide, [a, b]: [Wide; 2]| {
        let [a, b, mut c] = [a, b, Wide::ZERO].map(|value| device.full(value, [1, 1]).unwrap());
        Gemm::new().alpha(alpha).run(a.view(), b.view(), c.view_mut()).unwrap();
        c.to_vec().unwrap()[0]
    };
    let [large, small] = [600, -600].map(|exponent| Wide::from(2f64.powi(exponent)));
    for alpha in [large, small * Wide::I] {
        assert_eq!([product(alpha, [large, small]), product(alpha, [small, large])], [alpha; 2]);
    }
    let infinite = product(Wide::ONE, [Wide::new(1.0, 1.0), f64::INFINITY.into()]);
    assert_eq!(infinite, Wide::new(f64::INFINITY, f64::INFINITY));
}

#[test]
fn magnitudes_and_quotients_keep_to_the_range_of_their_results() {
    let device = device();
    let single = |re: f32, im: f32| device.upload(&[Complex::new(re, im)], [1]).unwrap();
    let near = |value: f64| Expected { value, allowed: 4e-7 * value.abs() };
    assert_close(
        &single(1e20, 1e20).magnitude().unwrap().to_vec().unwrap(),
        &[near(2f64.sqrt() * 1e20)],
        "abs",
    );
    assert_close(&[single(3e-30, 4e-30).norm().unwrap()], &[near(5e-30)], "norm");

    let (most, least) = (f32::MAX, f32::from_bits(1));
    for [a, b, c, d] in [
        [0.0, 0.0, 1e-36, 0.0],
        [most, most, most, most],
        [most, most, 1.0, 1.0],
        [least, 0.0, least, least],
        [1e30, 1e-30, 1.0, 0.0],
        [0.0, 1e38, 1e10, 1e-36],
        [1.0, 2.0, 1e-30, 3e-30],
    ] {
        let (quotient, exact) = (
            single(a, b).div(&single(c, d)).unwrap().to_vec().unwrap()[0],
            Complex::new(a, b).wide() / Complex::new(c, d).wide(),
        );
        assert_close(
            &widen(&[quotient.re, quotient.im]),
            &[exact.re, exact.im].map(near),
            [a, b, c, d],
        );
    }
    let [infinite, beyond] = [single(1.0, -1.0).div(&single(0.0, 0.0)), single(88.9, 0.785).exp()]
        .map(|z| z.unwrap().to_vec().unwrap()[0]);
    let overflowed = single(-most, most).div(&single(0.25, 1e-42)).unwrap().to_vec().unwrap()[0];
    assert_eq!(overflowed, -infinite);
    assert_eq!(infinite, Complex::new(f32::INFINITY, f32::NEG_INFINITY));
    assert_close(
        &[beyond.re],
        &[near(f64::from(88.9f32).exp() * f64::from(0.785f32).cos())],
        "exp",
    );
}

#[test]
fn a_view_and_its_copy_give_the_same_product_even_with_an_infinity() {
    let (device, mut values) = (device(), vec![Wide::new(0.0, 1.0); 15]);
    values[14] = Wide::new(f64::INFINITY, 1.0);
    let z = device.upload(&values, [5, 3]).unwrap();
    let text = |view: View<Wide>| format!("{:?}", view.product().unwrap());
    assert_eq!(text(z.view().t()), text(z.view().t().to_array().unwrap().view()));
    assert_eq!(
        z.view().slice(0, 4..).unwrap().slice(1, 2..).unwrap().product().unwrap(),
        values[14]
    );
}

#[test]
fn what_needs_an_order_or_would_drop_a_part_is_refused() {
    let z = device().zeros::<Wide>([2]).unwrap();
    for (error, cause) in [
        (z.minimum(&z).unwrap_err(), "minimum: there is no kernel for complex128"),
        (z.abs().unwrap_err(), "magnitude"),
        (z.cast::<f64>().unwrap_err(), "complex numbers cannot become f64"),
    ] {
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert_eq!(z.real().conj().unwrap().to_vec().unwrap(), [0.0; 2]);
}

#[test]
fn a_corner_of_a_product_starts_at_its_own_columns_of_b() {
    let [m, n, k] = [570, 190, 400];
    let entry = |at: usize| Wide::new((at % 7) as f64 - 3.0, (at % 5) as f64 - 1.0);
    let [a, b] = [m, n].map(|lines| Vec::from_iter((0..lines * k).map(|at| entry(at + at / 11))));
    let arrays = |device: &Device| {
        let c = device.full(Wide::ONE, [m, n]).unwrap();
        (device.upload(&a, [m, k]).unwrap(), device.upload(&b, [n, k]).unwrap(), c)
    };
    let gemm = Gemm::new().conjugate_b(true).beta(Wide::ONE);
    let device = crate::cards::cutting_a_corner([m, 2 * n], |device| {
        let (a, b, c) = arrays(device);
        gemm.explain(a.view(), b.t(), c.view()).unwrap()
    });
    let (left, right, mut c) = arrays(&device);
    gemm.run(left.view(), right.t(), c.view_mut()).unwrap();
    let dot = |at: usize| {
        (0..k).map(|depth| a[at / n * k + depth] * b[at % n * k + depth].conj()).sum::<Wide>()
    };
    assert!(c.to_vec().unwrap().into_iter().enumerate().all(|(at, found)| found == dot(at) + 1.0));
}
