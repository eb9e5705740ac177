//! Plans and queues an elementwise kernel.

use std::array;

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::elementwise::{Coefficients, Input, MapOp, MapParams, MapSpec};
use ferrokern_kernels::index::{Axes, Tiles};
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::operations::UnaryOp;
use ferrokern_kernels::scalar::{Dtype, Raw, VECTOR_BYTES};

use super::convert;
use crate::array::Untyped;
use crate::array::layout::{Layout, merge_axes_as_stored};
use crate::device::{Card, Grid, SECTOR_BYTES};
use crate::memo::Memo;
use crate::{Device, Error, ErrorKind, Result};

/// A row is long if it has work for this many warps.
const LONG_ROW_WARPS: u64 = 8;

/// An [`Operand`](super::Operand) of any type.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Array(Untyped<'a>),
    Scalar(Raw),
}

/// An elementwise operation as addresses and strides, with the parameters of [`MapParams`].
pub struct Map<const N: usize = 2, const ARRAYS: usize = 3, Scalars = Coefficients> {
    pub spec: MapSpec,
    pub inputs: [Input; N],
    pub scalars: Scalars,
    pub output: u64,
    /// The strides of the inputs and of the output, in the order in which the output lies in memory.
    pub axes: Axes<ARRAYS>,
}

/// Queues a function of one input or two. They have the type of the output, or its complex type for an absolute value.
///
/// # Safety
/// As for [`Map::launch`].
pub unsafe fn map(op: MapOp, inputs: &[Source], out: Untyped) -> Result<()> {
    let dtypes = match (op, inputs) {
        (MapOp::Unary(UnaryOp::Conj), &[Source::Array(x)]) if !x.dtype.is_complex() => {
            // SAFETY: the caller's contract.
            return unsafe { convert(x, out) };
        }
        (MapOp::Unary(UnaryOp::Abs), _) if out.dtype.is_complex() => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "abs: that of a complex array is real, and is given by `magnitude`",
            ));
        }
        (MapOp::Unary(UnaryOp::Abs), [Source::Array(x)]) => [x.dtype, out.dtype],
        _ => [out.dtype; 2],
    };
    // SAFETY: the caller's contract.
    unsafe { Map::new(MapSpec { dtypes, op }, inputs, out)?.launch(out.device) }
}

impl Map {
    /// One of the library's own functions. Its coefficients are zero.
    pub fn new(spec: MapSpec, sources: &[Source], out: Untyped) -> Result<Self> {
        Self::with_scalars(spec, sources, [Raw::ZERO; 2], out)
    }

    /// # Safety
    /// The arrays must lie in live memory. The output may be an input, but may overlap neither them
    /// nor itself in any other way.
    pub unsafe fn launch(&self, device: &Device) -> Result<()> {
        let spec = self.spec;
        // There are hundreds to look through.
        static KNOWN: Memo<(Card, MapSpec), Option<&Variant<MapParams>>> = Memo::new();
        let variant = KNOWN
            .get((*device.card(), spec), |(card, spec)| card.find(|own| own == spec))
            .ok_or_else(|| Error::unsupported(spec.op.name(), spec.dtypes[0]))?;
        // SAFETY: the caller's contract.
        unsafe { self.launch_variant(device, variant) }
    }
}

impl<const N: usize, const ARRAYS: usize, S: Copy + 'static> Map<N, ARRAYS, S> {
    /// Checks the devices and the shapes of the operands.
    pub fn with_scalars(
        spec: MapSpec,
        sources: &[Source],
        scalars: S,
        out: Untyped,
    ) -> Result<Self> {
        let name = spec.op.name();
        let (mut inputs, mut layouts) = ([Input::default(); N], [out.layout.repeating_one(); N]);
        for (side, source) in sources.iter().enumerate() {
            match source {
                Source::Scalar(value) => inputs[side].value = *value,
                Source::Array(array) => {
                    out.device.check_same(name, [array.device])?;
                    inputs[side].address = array.address;
                    layouts[side] = array.layout.broadcast(name, out.shape())?;
                }
            }
        }
        Ok(Self::of_layouts(spec, (inputs, layouts), scalars, (out.address, &out.layout)))
    }

    pub fn of_layouts(
        spec: MapSpec,
        (inputs, layouts): ([Input; N], [Layout; N]),
        scalars: S,
        (output, layout): (u64, &Layout),
    ) -> Self {
        let all = array::from_fn(|array| layouts.get(array).unwrap_or(layout));
        Self { spec, inputs, scalars, output, axes: merge_axes_as_stored(layout, all) }
    }

    /// # Safety
    /// As for [`Map::launch`], and the variant must have this spec.
    pub unsafe fn launch_variant(
        &self,
        device: &Device,
        variant: &Variant<MapParams<N, ARRAYS, S>>,
    ) -> Result<()> {
        let Self { spec, inputs, scalars, output, axes } = *self;
        let (is_gathered, per_thread) = (self.gathered(), spec.per_thread() as u64);
        let row_levels = is_gathered.filter(|&of| of != [false; N]).and_then(|_| self.tile_rows());
        let (len, row_len) = (axes.count(), axes.extents[0].get());
        let tiles = row_levels.map_or(
            [1, len.div_ceil(u64::from(variant.threads) * per_thread)],
            |[_, of_block]| {
                let across = u64::from(variant.threads >> of_block) * per_thread;
                [(len / row_len).div_ceil(1 << of_block), row_len.div_ceil(across)]
            },
        );
        let params = MapParams {
            output,
            inputs,
            scalars,
            len,
            by_vectors: is_gathered.is_some(),
            is_gathered: is_gathered.unwrap_or([false; N]),
            is_tiled: row_levels.is_some(),
            row_levels: row_levels.unwrap_or_default(),
            tiles: if row_levels.is_some() { Tiles::new(tiles) } else { Tiles::ONE },
            axes,
        };
        // SAFETY: the caller's contract.
        unsafe { device.launch(variant, Grid::full(variant, tiles[0] * tiles[1], 0), &params) }
    }

    /// Whether every array moves by vectors.
    pub fn moves_by_vectors(&self) -> bool {
        self.gathered() == Some([false; N])
    }

    /// Which inputs are gathered, if the output moves by vectors.
    fn gathered(&self) -> Option<[bool; N]> {
        let (axes, [input, output]) = (&self.axes, self.spec.dtypes);
        let (row_len, per_thread) = (axes.extents[0].get(), self.spec.per_thread() as u64);
        let rows_are_whole = axes.rank == 1 || row_len.is_multiple_of(per_thread);
        let suits = |array: usize, address: u64, dtype: Dtype| {
            let lanes = (VECTOR_BYTES / dtype.size()) as i64;
            let [along, across] = [0, 1].map(|axis| axes.strides[axis][array]);
            let rows_fit = if rows_are_whole {
                axes.iter().skip(1).all(|(_, strides)| along == 0 || strides[array] % lanes == 0)
            } else {
                axes.rank == 2 && across == along * row_len as i64
            };
            rows_fit && (along == 0 || (along == 1 && address.is_multiple_of(VECTOR_BYTES as u64)))
        };
        let is_gathered = array::from_fn(|side| !suits(side, self.inputs[side].address, input));
        let has_vectors = (0..N).any(|side| !is_gathered[side] && axes.strides[0][side] == 1);
        // Elements that are a warp apart do as well as a gather, in rows that seldom end.
        let pays = is_gathered == [false; N]
            || has_vectors
            || row_len < LONG_ROW_WARPS * u64::from(WARP_SIZE) * per_thread
            || self.tile_rows().is_some();
        (suits(N, self.output, output) && pays).then_some(is_gathered)
    }

    /// See [`MapParams::row_levels`]. Tiles serve an input that is transposed.
    fn tile_rows(&self) -> Option<[u32; 2]> {
        let (axes, size) = (&self.axes, self.spec.dtypes[0].size() as u64);
        let (row_len, per_thread) = (axes.extents[0].get(), self.spec.per_thread() as u64);
        let mut paces =
            (0..N).map(|side| [0, 1].map(|axis| axes.strides[axis][side].unsigned_abs()));
        let of_warp = (u64::from(SECTOR_BYTES) / size).ilog2().min(4);
        let of_block = of_warp + 2;
        let fills_tiles = axes.extents[1].get() >> of_block > 0
            && row_len >= per_thread * (u64::from(WARP_SIZE) << 3 >> of_block);
        let is_transposed = paces.any(|[along, across]| (1..along).contains(&across));
        (fills_tiles && is_transposed).then_some([of_warp, of_block])
    }
}
