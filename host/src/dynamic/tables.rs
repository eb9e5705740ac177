//! Kronecker products whose items reach their operands by pointer.
//!
//! Each operand becomes a table whose rows start at the lowest pointer and lie the pointers' greatest
//! common divisor apart. Only the rows that items name exist, so it is never made into a view.

use std::sync::Mutex;

use ferrokern_kernels::scalar::Raw;
use num_integer::gcd;

use super::operation::on_home_stream;
use super::{Dtype, Value};
use crate::array::Untyped;
use crate::array::foreign::check_placement;
use crate::array::layout::Layout;
use crate::device::lock;
use crate::error::require;
use crate::kronmult::{Index, Indices, Structure, UntypedPlan};
use crate::{Device, Error, Result};

const OPERATION: &str = "kronmult";

/// More factors than this would overflow a vector's length, unless they are scalars.
const MOST_DIMENSIONS: usize = 64;

/// The contents of C's `ferrokern_kronmult_tables`, which describes the fields.
#[derive(Debug)]
#[expect(missing_docs)]
pub struct PointerTables {
    pub dtype: Dtype,
    pub dimensions: usize,
    pub n: usize,
    pub leading_dimension: usize,
    pub factors: Vec<u64>,
    pub x: Vec<u64>,
    pub y: Vec<u64>,
}

/// Tables that have been checked and sorted. It can be run from any stream of its device.
#[derive(Debug)]
pub struct TablePlan {
    home: Device,
    dtype: Dtype,
    plan: Mutex<UntypedPlan>,
    /// The address and the layout of the factors, then of x, then of y.
    operands: Vec<(u64, Layout)>,
}

impl TablePlan {
    /// A plan whose memory belongs to the stream of `home`.
    pub fn new(home: &Device, tables: &PointerTables) -> Result<Self> {
        let &PointerTables { dtype, dimensions, n, leading_dimension, .. } = tables;
        let len = n.checked_pow(dimensions as u32).filter(|&len| len <= u32::MAX as usize);
        let len = len.filter(|_| (1..=MOST_DIMENSIONS).contains(&dimensions)).ok_or_else(|| {
            let cause = format_args!("a vector cannot have {dimensions} dimensions of {n}");
            Error::invalid(OPERATION, cause)
        })?;
        require!(
            (n..=u32::MAX as usize).contains(&leading_dimension),
            OPERATION,
            "{leading_dimension} is no leading dimension for order {n}"
        );
        tables.check_outputs(len, n.saturating_sub(1) * leading_dimension + n)?;

        let factor = |place| {
            let pointers: Vec<_> =
                tables.factors.iter().copied().skip(place).step_by(dimensions).collect();
            table(dtype, "a factor", &pointers, &[(n, 1), (n, leading_dimension as isize)])
        };
        let vectors = [("x", &tables.x), ("y", &tables.y)]
            .map(|(name, pointers)| table(dtype, name, pointers, &[(len, 1)]));
        let (operands, rows): (Vec<_>, Vec<_>) =
            (0..dimensions).map(factor).chain(vectors).collect::<Result<_>>()?;

        let indices = Indices {
            factors: rows[..dimensions]
                .iter()
                .map(|rows| Index::OnHost(rows))
                .enumerate()
                .collect(),
            input: Some(Index::OnHost(&rows[dimensions])),
            output: Some(Index::OnHost(&rows[dimensions + 1])),
        };
        let shapes: Vec<_> = operands.iter().map(|(_, layout)| layout.shape()).collect();
        let vectors = [shapes[dimensions], shapes[dimensions + 1]];
        let plan = UntypedPlan::new(
            home,
            dtype,
            (&shapes[..dimensions], &Structure::default()),
            vectors,
            &indices,
            true,
        )?;
        Ok(Self { home: home.clone(), dtype, plan: plan.into(), operands })
    }

    /// Adds α times each item's product to its output, in the order of the `caller`'s stream.
    ///
    /// # Safety
    /// What the tables pointed at must be there until that work is over.
    pub unsafe fn run(&self, caller: &Device, alpha: Value) -> Result<()> {
        let (device, dtype) = (&self.home, self.dtype);
        let scales = [alpha.raw(OPERATION, dtype)?, Raw::one(dtype)];
        let operands: Vec<_> = (self.operands.iter())
            .map(|&(address, layout)| Untyped { device, dtype, address, layout })
            .collect();
        // SAFETY: with β = 1 the plan touches only the rows that items name, and those of y were
        // checked to lie apart from each other and from the inputs.
        on_home_stream(OPERATION, [device, caller], || unsafe {
            lock(&self.plan).run(scales, &operands)
        })
    }
}

/// The table in which each of `pointers` starts a row with these axes, and the row of each.
fn table(
    dtype: Dtype,
    name: &str,
    pointers: &[u64],
    axes: &[(usize, isize)],
) -> Result<((u64, Layout), Vec<usize>)> {
    let size = dtype.size() as u64;
    if let Some(item) = pointers.iter().position(|&pointer| pointer == 0 || pointer % size != 0) {
        let cause = format_args!("item {item} has a null or misaligned pointer to {name}");
        return Err(Error::invalid(OPERATION, cause));
    }
    let address = pointers.iter().copied().min().unwrap_or(0);
    let pitch = pointers.iter().fold(0, |pitch, pointer| gcd(pitch, pointer - address));
    let index: Vec<_> =
        pointers.iter().map(|pointer| ((pointer - address) / pitch.max(1)) as usize).collect();
    let rows = (index.iter().max().map_or(0, |last| last + 1), (pitch / size) as isize);
    let (shape, strides): (Vec<_>, Vec<_>) = [rows].iter().chain(axes).copied().unzip();
    Ok((check_placement(dtype, address, &shape, &strides)?, index))
}

impl PointerTables {
    /// Fails if an output meets an input, or another output that it is not equal to.
    fn check_outputs(&self, vector_len: usize, factor_len: usize) -> Result<()> {
        let size = self.dtype.size() as u64;
        let [vector, factor] = [vector_len, factor_len].map(|len| size.saturating_mul(len as u64));
        let mut outputs = self.y.clone();
        outputs.sort_unstable();
        outputs.dedup();
        let are_apart = outputs.windows(2).all(|pair| pair[1] - pair[0] >= vector);
        require!(are_apart, OPERATION, "two outputs overlap without being the same");
        let meets_output = |start: u64, bytes: u64| {
            let next = outputs.partition_point(|output| output.saturating_add(vector) <= start);
            outputs.get(next).is_some_and(|&output| output < start.saturating_add(bytes))
        };
        let meets = self.x.iter().any(|&x| meets_output(x, vector))
            || self.factors.iter().any(|&a| meets_output(a, factor));
        require!(!meets, OPERATION, "an output overlaps an input");
        Ok(())
    }
}
