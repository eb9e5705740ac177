//! Describes a product, runs it, and checks it against the reference.

use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{Checked, Expected, Kronecker, Matrix};
use ferrokern::{Array, Device, Float, Kronmult};
use rand::RngExt;
use rand::rngs::SmallRng;

use self::Reach::{Common, Own, Table};
use crate::support::{self, Placed, Placing, assert_close};

/// How items reach an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Common,
    Own,
    Table(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Dense,
    Diagonal,
    Identity,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub factors: Vec<([usize; 2], Reach)>,
    /// Those of the first factors. Any but a dense one has as many columns as rows.
    pub kinds: Vec<Kind>,
    pub is_kronecker_sum: bool,
    pub indices_on_device: bool,
    pub x: Reach,
    pub y: Reach,
    pub batch: usize,
    pub scales: [f64; 2],
    /// Seed 0 makes every operand dense.
    pub seed: u64,
}

impl Case {
    pub fn new(shapes: &[[usize; 2]], batch: usize, y: Reach) -> Self {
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
pub type Adder = fn(&mut Kronecker, f64, &[Matrix], &[f64]);

/// Forms the whole Kronecker matrix, as `numpy.kron` defines it.
pub fn add_explicitly(sum: &mut Kronecker, alpha: f64, factors: &[Matrix], x: &[f64]) {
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

/// Returns the stages that the plan chose.
pub fn check_against<T: Float + Checked>(device: &Device, case: &Case, add: Adder) -> String {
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
    let allocations = internals::allocations(device);
    plan.run(&views, x.placed.view(), y.placed.view_mut())
        .unwrap_or_else(|error| panic!("{case:?} {plan:?}: {error}"));
    assert_eq!(internals::allocations(device), allocations, "{case:?} {plan:?}");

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
    assert_close(&y.placed.read(), &expected, (case, &plan));
    assert_eq!(x.placed.read(), x.placed.values);
    internals::describe_plan(&plan)
}

pub fn check<T: Float + Checked>(device: &Device, case: &Case) {
    check_against::<T>(device, case, Kronecker::add);
}

/// Checks the planner's good plans in turn, up to the first whose stages are described with these `words`.
pub fn check_until<T: Float + Checked>(
    device: &Device,
    overrides: Overrides,
    case: &Case,
    words: &str,
) {
    let has_words = |plan_rank| {
        let device = internals::with_overrides(device, Overrides { plan_rank, ..overrides });
        check_against::<T>(&device, case, Kronecker::add).contains(words)
    };
    assert!((0..20).any(has_words), "no plan has {words:?} for {case:?}");
}
