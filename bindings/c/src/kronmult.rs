//! Kronecker products.

use std::ffi::c_void;

use ferrokern::Device;
use ferrokern::dynamic::{Kronmult, PointerTables, Routing, TablePlan, Value, raw};

use crate::arguments::{
    check_slice, dtype, ferrokern_array, ferrokern_dtype, given, hand_over, slice, take_back,
};
use crate::device::{ferrokern_device, ferrokern_stream, on_stream, run};
use crate::status::{Failure, Result, ferrokern_status, status_of};

/// A batch of Kronecker products as sparse-grid codes hold it: each item reaches its operands by pointer.
#[repr(C)]
pub struct ferrokern_kronmult_tables {
    /// `FERROKERN_F64` or `FERROKERN_F32`.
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

/// A batch whose tables have been checked and sorted. It can be run from any stream of its device.
pub struct ferrokern_kronmult_plan(TablePlan);

/// y = beta * y + alpha * (A1 x ... x Ad) * x, for `count` factors.
///
/// A factor is `[m, n]` or `[batch, m, n]`, and x is `[N]` or `[batch, N]`. y is `[batch, M]`, or `[M]` for
/// the sum of all items.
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
    status_of(|| unsafe {
        let kronmult =
            Kronmult { scales: [alpha, beta].map(Value::Float), routing: Routing::default() };
        let factors =
            slice("factors", factors, count)?.iter().map(|factor| ("factor", &raw const *factor));
        run((device, stream), kronmult, factors.chain([("x", x)]), ("y", y))
    })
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
