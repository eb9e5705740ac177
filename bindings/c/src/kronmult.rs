//! Kronecker products.

use std::ffi::{c_int, c_void};
use std::ptr::null;

use ferrokern::Device;
use ferrokern::dynamic::{
    FactorKind, Kronmult, PointerTables, Routing, Structure, TablePlan, Value, raw,
};

use crate::arguments::{
    check_slice, dtype, ferrokern_array, ferrokern_dtype, given, hand_over, slice, take_back,
    unknown,
};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::status::{Failure, Result, ferrokern_status, status_of};

/// A batch of Kronecker products as sparse-grid codes hold it: each item reaches its operands by pointer.
#[repr(C)]
pub struct ferrokern_kronmult_tables {
    /// `FERROKERN_F64`, `FERROKERN_F32` or a complex type.
    pub dtype: ferrokern_dtype,
    /// Whether the three tables themselves lie on the device. What they point at always does.
    pub on_device: bool,
    /// The number of items.
    pub batch: usize,
    /// The number of factors of an item.
    pub dimensions: usize,
    /// The order of each factor.
    pub n: usize,
    /// The leading dimension of each factor, which is column-major.
    pub leading_dimension: usize,
    /// Factor i of item k is `factors[k * dimensions + i]`. The last acts on the fastest index.
    pub factors: *const *const c_void,
    /// Each item's input, of n to the power of `dimensions` elements.
    pub x: *const *const c_void,
    /// Each item's output. Any number of items may have the same.
    pub y: *const *mut c_void,
}

/// What is known of a factor besides its values.
pub type ferrokern_factor_kind = c_int;

/// Its array holds matrices.
pub const FERROKERN_FACTOR_DENSE: ferrokern_factor_kind = 0;
/// Its array holds diagonals: `[n]` in place of `[n, n]`.
pub const FERROKERN_FACTOR_DIAGONAL: ferrokern_factor_kind = 1;
/// It is the identity, which takes no array and no arithmetic.
pub const FERROKERN_FACTOR_IDENTITY: ferrokern_factor_kind = 2;

/// How arrays make up a Kronecker operator.
#[repr(C)]
pub struct ferrokern_kronmult_structure {
    /// `sizeof(ferrokern_kronmult_structure)`, so that later releases can add to it.
    pub size: usize,
    /// The number of factors, identities included.
    pub count: usize,
    /// The kind of each, or null if all are dense.
    pub kinds: *const ferrokern_factor_kind,
    /// The order of each. Only those of identities are read, and without any it may be null.
    pub orders: *const usize,
    /// Whether the operator is the Kronecker sum of the factors, which must be square, and not their product.
    pub is_kronecker_sum: bool,
}

/// A batch whose tables have been checked and sorted. It can be run from any stream of its device.
pub struct ferrokern_kronmult_plan(TablePlan);

/// y = beta * y + alpha * (A1 x ... x Ad) * x, for `count` factors.
///
/// A factor is `[batch.., m, n]` and x is `[batch.., N]`, and their batches are broadcast together. y is
/// `[batch.., M]`, or `[M]` for the sum of all items.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronmult(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    alpha: f64,
    factors: *const ferrokern_array,
    count: usize,
    x: *const ferrokern_array,
    beta: f64,
    y: *const ferrokern_array,
) -> ferrokern_status {
    let (size, kinds, orders) = (size_of::<ferrokern_kronmult_structure>(), null(), null());
    let structure =
        ferrokern_kronmult_structure { size, count, kinds, orders, is_kronecker_sum: false };
    unsafe { ferrokern_kronmult_structured(device, stream, alpha, &structure, factors, x, beta, y) }
}

/// The same with identities or diagonal factors, or for a Kronecker sum. `factors` has an array for each
/// factor that is no identity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronmult_structured(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    alpha: f64,
    structure: *const ferrokern_kronmult_structure,
    factors: *const ferrokern_array,
    x: *const ferrokern_array,
    beta: f64,
    y: *const ferrokern_array,
) -> ferrokern_status {
    let scales = [alpha, beta].map(Value::Float);
    status_of(|| unsafe { structured((device, stream), scales, (structure, factors), [x, y]) })
}

pub(crate) unsafe fn structured(
    place: (*const ferrokern_device, ferrokern_stream),
    scales: [Value; 2],
    (structure, factors): (*const ferrokern_kronmult_structure, *const ferrokern_array),
    [x, y]: [*const ferrokern_array; 2],
) -> Result<()> {
    let (structure, count) = unsafe { ferrokern_kronmult_structure::read(structure) }?;
    let kronmult = Kronmult { scales, routing: Routing { structure, ..Routing::default() } };
    let factors = unsafe { slice("factors", factors, count) }?;
    let factors = factors.iter().map(|factor| ("factor", &raw const *factor));
    unsafe { run(place, kronmult, factors.chain([("x", x)]), ("y", y)) }
}

/// Reads the tables, after the work that is queued on the stream. They may be freed afterwards, but what
/// they point at must stay while the plan is run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronmult_plan_create(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    tables: *const ferrokern_kronmult_tables,
    plan: *mut *mut ferrokern_kronmult_plan,
) -> ferrokern_status {
    status_of(|| unsafe {
        hand_over("plan", plan, || {
            let tables = given("tables", tables)?.read(&on_stream(device, stream)?)?;
            Ok(ferrokern_kronmult_plan(TablePlan::new(&given("device", device)?.home, &tables)?))
        })
    })
}

/// Queues `y[k] += alpha * (A1 x ... x Ad) * x[k]` for every item k. No x is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronmult_plan_run(
    device: *const ferrokern_device,
    stream: ferrokern_stream,
    plan: *const ferrokern_kronmult_plan,
    alpha: f64,
) -> ferrokern_status {
    status_of(|| unsafe {
        Ok(given("plan", plan)?.0.run(&on_stream(device, stream)?, Value::Float(alpha))?)
    })
}

/// Frees the plan, once its work is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrokern_kronmult_plan_destroy(plan: *mut ferrokern_kronmult_plan) {
    unsafe { take_back(plan) }
}

impl ferrokern_kronmult_structure {
    /// The structure, and how many arrays it takes.
    unsafe fn read(given_as: *const Self) -> Result<(Structure, usize)> {
        let size = *unsafe { given("structure", given_as.cast::<usize>()) }?;
        if size != size_of::<Self>() {
            let cause = format_args!("`structure` has the size {size}, not {}", size_of::<Self>());
            return Err(Failure::invalid(cause));
        }
        let &Self { count, kinds, orders, is_kronecker_sum, .. } = unsafe { &*given_as };
        let (mut structure, mut arrays) =
            (Structure { is_sum: is_kronecker_sum, ..Structure::default() }, count);
        let codes = if kinds.is_null() { &[] } else { unsafe { slice("kinds", kinds, count) }? };
        for (position, &code) in codes.iter().enumerate() {
            let kind = match code {
                FERROKERN_FACTOR_DENSE => FactorKind::Dense,
                FERROKERN_FACTOR_DIAGONAL => FactorKind::Diagonal,
                FERROKERN_FACTOR_IDENTITY => {
                    arrays -= 1;
                    FactorKind::Identity(unsafe { slice("orders", orders, count) }?[position])
                }
                _ => return Err(unknown("kind of factor", code)),
            };
            structure.kinds.insert(position, kind);
        }
        Ok((structure, arrays))
    }
}

impl ferrokern_kronmult_tables {
    unsafe fn read(&self, device: &Device) -> Result<PointerTables> {
        let table = |name: &str, table: *const u64, len: usize| -> Result<Vec<u64>> {
            check_slice(name, table, len)?;
            let mut entries = Vec::new();
            entries.try_reserve_exact(len).map_err(|_| {
                Failure::invalid(format_args!("`{name}` cannot have {len} entries"))
            })?;
            if self.on_device {
                entries.resize(len, 0u64);
                let bytes = unsafe {
                    std::slice::from_raw_parts_mut(
                        entries.as_mut_ptr().cast(),
                        size_of_val(&entries[..]),
                    )
                };
                unsafe { raw::read(device, table as u64, bytes) }?;
            } else {
                entries.extend_from_slice(unsafe { slice(name, table, len) }?);
            }
            Ok(entries)
        };
        Ok(PointerTables {
            dtype: dtype(self.dtype)?,
            dimensions: self.dimensions,
            n: self.n,
            leading_dimension: self.leading_dimension,
            factors: table(
                "factors",
                self.factors.cast(),
                self.batch.saturating_mul(self.dimensions),
            )?,
            x: table("x", self.x.cast(), self.batch)?,
            y: table("y", self.y.cast(), self.batch)?,
        })
    }
}
