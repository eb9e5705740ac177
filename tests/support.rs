//! Devices, random data and strided operands for the tests.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::process::Command;

use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{Checked, Deviation, Expected, widen};
use ferrokern::storage::Borrowed;
use ferrokern::{Array, Device, DeviceChoice, Error, ErrorKind, Strided, View, ViewMut};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// The device that `FERROKERN_DEVICE` names: the simulator unless it is a GPU.
pub fn device() -> Device {
    match DeviceChoice::from_env().unwrap() {
        DeviceChoice::Auto => Device::simulator(),
        choice => choice.open().unwrap(),
    }
}

/// For the ignored tests.
pub fn gpu() -> Device {
    let device = device();
    assert!(!device.info().is_simulator, "this test needs FERROKERN_DEVICE=gpu");
    device
}

/// Runs the calling test again in a process of its own, with these `variables`, and `body` there.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    const MARK: &str = "FERROKERN_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        std::thread::current().name().unwrap(),
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    let output = command.env(MARK, "").envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{report}");
    assert!(output.status.success() && report.contains("1 passed"));
}

pub fn rng(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

/// Property tests try the same `cases` every time.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    }
}

/// A number from 1 to `most`, whose logarithm is uniform.
pub fn extent(rng: &mut SmallRng, most: usize) -> usize {
    (most.max(1) as f64 + 0.99).powf(rng.random()) as usize
}

/// One of some `choices`.
pub fn one_of<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

/// An order up to `most`, and a batch for which a reference takes no longer than for one member of that.
pub fn order_and_batch(rng: &mut SmallRng, most: usize) -> [usize; 2] {
    let n = extent(rng, most);
    [n, extent(rng, (most.pow(3) / (n + 8).pow(3)).min(2000))]
}

/// Up to 8 axes and a few thousand elements, now and then none.
pub fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let extent =
        proptest::prop_oneof![1 => 0..2usize, 12 => 1..5usize, 4 => 5..40usize, 2 => 40..700usize];
    proptest::collection::vec(extent, 1..=8).prop_map(|mut shape| {
        let mut room = 4000;
        for extent in &mut shape {
            *extent = room.min(*extent);
            room /= (*extent).max(1);
        }
        shape
    })
}

/// Evaluates `body` with a name for the number type that a string spells.
macro_rules! with_number {
    ($dtype:expr, $name:ident => $body:expr) => {
        with_number!($dtype, $name => $body, among f64, f32, f16, bf16, i32, i64)
    };
    ($dtype:expr, $name:ident => $body:expr, among $($type:ident),*) => {
        match $dtype {
            $(stringify!($type) => {
                type $name = $type;
                $body
            })*
            other => panic!("{other} is no number type"),
        }
    };
}

pub(crate) use with_number;

/// Runs `test` once for each variant whose name starts with one of `prefixes`, on a device that
/// prefers it, and fails unless that variant was launched. `FERROKERN_VARIANTS` narrows them down to a list of further
/// prefixes, so that several sanitizers can share the work.
pub fn for_each_variant(prefixes: &[&str], test: impl Fn(&Device, &'static str)) {
    let device = device();
    let is_wanted = |name: &&str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let names: BTreeSet<_> = internals::variants(&device).into_iter().filter(is_wanted).collect();
    assert!(!names.is_empty(), "no variant starts with any of {prefixes:?}");
    let chosen = std::env::var("FERROKERN_VARIANTS").unwrap_or_default();
    for name in
        names.into_iter().filter(|name| chosen.split(',').any(|prefix| name.starts_with(prefix)))
    {
        let forced = internals::with_overrides(
            &device,
            Overrides { variant: Some(name), ..Overrides::default() },
        );
        // A sanitizer's report, or a hang, can then be put down to its variant.
        println!("{name}");
        internals::take_launches(&forced);
        test(&forced, name);
        assert!(internals::take_launches(&forced).contains_key(name), "{name} never ran");
    }
}

/// Floats in (−1, 1), or integers over all of a byte's range.
pub fn random<T: Checked>(rng: &mut SmallRng, len: usize) -> Vec<T> {
    let is_unsigned = T::narrow(-1.0) == T::default();
    let range = match T::ROUNDOFF {
        0.0 if is_unsigned => 0.0..256.0,
        0.0 => -129.0..128.0,
        _ => -1.0..1.0,
    };
    (0..len).map(|_| T::narrow(rng.random_range(range.clone()))).collect()
}

/// How an operand lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placing {
    Dense,
    /// Rows padded to a whole number of vectors, and more.
    Padded,
    /// The same, with the last two axes swapped.
    Transposed,
    /// Rows, or columns, whose pitch is four elements more than a whole number of vectors.
    OnWords {
        is_transposed: bool,
    },
    /// Rows that start one element into their buffer, at an odd pitch.
    Misaligned,
    /// The same for columns.
    MisalignedColumns,
    /// Every second element, backwards.
    Scattered,
    /// Axes in any order, each with any step and margins.
    Seeded(u64),
}

impl Placing {
    pub const ALL: [Self; 5] =
        [Self::Dense, Self::Padded, Self::Transposed, Self::Misaligned, Self::Scattered];

    pub fn any(rng: &mut SmallRng) -> Self {
        Self::ALL[rng.random_range(0..Self::ALL.len())]
    }

    /// For each axis of the buffer: the operand's axis that it holds, and how.
    fn axes(self, shape: &[usize]) -> Vec<(usize, Spacing)> {
        let (mut axes, last): (Vec<_>, _) =
            ((0..shape.len()).map(|axis| (axis, Spacing::DENSE)).collect(), shape.len() - 1);
        if matches!(
            self,
            Self::Transposed | Self::MisalignedColumns | Self::OnWords { is_transposed: true }
        ) && last > 0
        {
            axes.swap(last - 1, last);
        }
        let used = shape[axes[last].0];
        axes[last].1 = match self {
            Self::Dense | Self::Seeded(_) => Spacing::DENSE,
            Self::Padded | Self::Transposed => {
                Spacing { after: (used + 1).next_multiple_of(16) - used, ..Spacing::DENSE }
            }
            Self::OnWords { .. } => {
                Spacing { after: used.next_multiple_of(16) + 4 - used, ..Spacing::DENSE }
            }
            Self::Misaligned | Self::MisalignedColumns => {
                Spacing { before: 1, step: 1, after: used % 2 }
            }
            Self::Scattered => Spacing { step: -2, ..Spacing::DENSE },
        };
        if let Self::Seeded(seed) = self {
            let rng = &mut rng(seed);
            for _ in 0..3 {
                let [changed, one, other] = [(); 3].map(|()| rng.random_range(0..=last));
                let [before, after] = [(); 2].map(|()| rng.random_range(0..4));
                axes[changed].1 =
                    Spacing { before, step: [1, 1, -1, 2, -3][rng.random_range(0..5)], after };
                if rng.random_bool(0.3) {
                    axes.swap(one, other);
                }
            }
        }
        axes
    }

    pub fn buffer_shape(self, shape: &[usize]) -> Vec<usize> {
        let extent = |(axis, Spacing { before, step, after }): (usize, _)| {
            before + shape[axis] * step.unsigned_abs() + after
        };
        self.axes(shape).into_iter().map(extent).collect()
    }

    pub fn select<T: ferrokern::Element, S: Borrowed>(
        self,
        mut view: Strided<T, S>,
        shape: &[usize],
    ) -> Strided<T, S> {
        let mut order = vec![0; shape.len()];
        for (place, (axis, Spacing { before, step, .. })) in
            self.axes(shape).into_iter().enumerate()
        {
            let used = before..before + shape[axis] * step.unsigned_abs();
            view = view.slice(place, used).unwrap().step_by(place, step).unwrap();
            order[axis] = place;
        }
        view.permute(order).unwrap()
    }
}

/// How the indices of an axis lie in a longer one.
#[derive(Clone, Copy)]
struct Spacing {
    before: usize,
    step: isize,
    after: usize,
}

impl Spacing {
    const DENSE: Self = Self { before: 0, step: 1, after: 0 };
}

/// An operand with at least one axis, in a buffer whose other elements are poison.
pub struct Placed<T: Checked> {
    buffer: Array<T>,
    placing: Placing,
    shape: Vec<usize>,
    /// What it held at first, in row-major order.
    pub values: Vec<T>,
}

fn poison<T: Checked>() -> T {
    T::narrow(if T::ROUNDOFF == 0.0 { 77.0 } else { f64::NAN })
}

impl<T: Checked> Placed<T> {
    pub fn new(device: &Device, values: Vec<T>, shape: &[usize], placing: Placing) -> Self {
        let buffer_shape = placing.buffer_shape(shape);
        let mut host = vec![poison(); buffer_shape.iter().product()];
        let probe = device.upload(&host, &buffer_shape).unwrap();
        for (place, &value) in
            Self::places(&probe, placing.select(probe.view(), shape)).zip(&values)
        {
            host[place] = value;
        }
        Self {
            buffer: device.upload(&host, buffer_shape).unwrap(),
            placing,
            shape: shape.to_vec(),
            values,
        }
    }

    pub fn random(device: &Device, rng: &mut SmallRng, shape: &[usize], placing: Placing) -> Self {
        Self::new(device, random(rng, shape.iter().product()), shape, placing)
    }

    pub fn poisoned(device: &Device, shape: &[usize], placing: Placing) -> Self {
        Self::new(device, vec![poison(); shape.iter().product()], shape, placing)
    }

    /// An output that is to be scaled by `beta`: poison if that is zero.
    pub fn output(
        device: &Device,
        rng: &mut SmallRng,
        shape: &[usize],
        placing: Placing,
        beta: T,
    ) -> Self {
        if beta == T::default() {
            Self::poisoned(device, shape, placing)
        } else {
            Self::random(device, rng, shape, placing)
        }
    }

    pub fn view(&self) -> View<'_, T> {
        self.placing.select(self.buffer.view(), &self.shape)
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.placing.select(self.buffer.view_mut(), &self.shape)
    }

    pub fn wide(&self) -> Vec<f64> {
        widen(&self.values)
    }

    /// What it held at first, repeated to fill a shape with as many axes.
    pub fn broadcast_values(&self, shape: &[usize]) -> Vec<T> {
        let mut places = vec![0];
        for (&extent, &own) in shape.iter().zip(&self.shape) {
            places = places
                .iter()
                .flat_map(|place| (0..extent).map(move |index| place * own + index % own))
                .collect();
        }
        places.into_iter().map(|place| self.values[place]).collect()
    }

    /// What it holds now. Fails if anything else in the buffer was written.
    pub fn read(&self) -> Vec<T> {
        let mut host = self.buffer.to_vec().unwrap();
        let values = Self::places(&self.buffer, self.view())
            .map(|place| std::mem::replace(&mut host[place], poison()))
            .collect();
        let untouched = vec![Expected::exactly(poison::<T>().widen()); host.len()];
        assert_close(&host, &untouched, "the padding");
        values
    }

    /// Where each element of `view` lies in `buffer`, worked out without a kernel.
    fn places<'a>(
        buffer: &Array<T>,
        view: View<'a, T>,
    ) -> impl Iterator<Item = usize> + use<'a, T> {
        let first =
            view.address().wrapping_sub(buffer.address()) as isize / size_of::<T>() as isize;
        (0..view.len()).map(move |mut index| {
            let axes = view.shape().iter().zip(view.strides()).rev();
            axes.fold(first, |place, (&extent, stride)| {
                let position = index % extent;
                index /= extent;
                place + position as isize * stride
            }) as usize
        })
    }
}

#[track_caller]
pub fn assert_close<T: Checked>(result: &[T], expected: &[Expected], case: impl Debug) {
    let worst = Deviation::of(result, expected);
    let (got, wanted) = (result.get(worst.index), expected.get(worst.index));
    assert!(worst.passes(), "{case:?}: element {} is {got:?}, not {wanted:?}", worst.index);
}

/// Fails unless the call was refused with a message that holds all of `words`.
#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T, Error>, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}
