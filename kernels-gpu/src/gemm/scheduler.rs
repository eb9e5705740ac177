//! From the number of a job to its tile, in few instructions and few bytes of parameters.
//!
//! Nothing can be fetched before this is done. Each 64 bytes of parameters that it reads cost a miss of the constant cache, about
//! 125 cycles on an H100, and these do not overlap.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::index::{LowerTiles, NarrowDivisor, Tiles};

/// Up to this many jobs, and bands of them, can be counted in 31 bits.
pub const FEW_JOBS: u64 = (1 << 28) - 1;

/// Which tile of which split of which matrix a job is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub item: u64,
    /// Its matrix, within its item.
    pub matrix: u64,
    pub split: u64,
    /// Its first row, column and k.
    pub corner: [u64; 3],
    /// Rows and columns of the tile that exist.
    pub extents: [u32; 2],
    /// How far it goes along k.
    pub depth: u64,
}

/// What there is to cut into jobs.
#[derive(Clone, Copy, Debug)]
pub struct Partition {
    /// The m, n and k of a matrix.
    pub sizes: [u64; 3],
    /// Those of a job.
    pub job: [u64; 3],
    /// Matrices in an item.
    pub matrices: u64,
    /// The tiles that are wanted, if those are a triangle.
    pub triangle: Option<LowerTiles>,
}

/// The order of [`Tiles`], then of splits, matrices and items, for [few jobs](FEW_JOBS).
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct TileScheduler {
    /// How far a split goes along k, and how far the last one does.
    depths: [u64; 2],
    /// How many jobs it has. That is none if the product has too many.
    pub jobs: u32,
    tiles: NarrowDivisor,
    per_band: NarrowDivisor,
    whole_bands: u32,
    last_band_rows: NarrowDivisor,
    splits: NarrowDivisor,
    /// The last tile down and across.
    last: [u32; 2],
    /// Its rows and columns.
    edges: [u32; 2],
    /// Matrices in an item.
    pub(super) matrices: NarrowDivisor,
}

impl TileScheduler {
    /// For the first `jobs` of a partition.
    pub fn new(Partition { sizes, job, matrices, triangle }: Partition, jobs: u64) -> Self {
        let counts = [0, 1, 2].map(|axis| sizes[axis].div_ceil(job[axis]).max(1));
        let edges = [0, 1, 2].map(|axis| sizes[axis] - (counts[axis] - 1) * job[axis]);
        let [down, across] = triangle.map_or([counts[0], counts[1]], LowerTiles::folded);
        if jobs.max(down * across).max(matrices) > FEW_JOBS {
            return Self::default();
        }
        let divisor = |value: u64| NarrowDivisor::new(value as u32);
        Self {
            depths: [job[2], edges[2]],
            jobs: jobs as u32,
            tiles: divisor(down * across),
            per_band: divisor(Tiles::BAND_ROWS * across),
            whole_bands: (down / Tiles::BAND_ROWS) as u32,
            last_band_rows: divisor(down % Tiles::BAND_ROWS),
            splits: divisor(counts[2]),
            last: [0, 1].map(|axis| counts[axis] as u32 - 1),
            edges: [0, 1].map(|axis| edges[axis] as u32),
            matrices: divisor(matrices),
        }
    }

    /// Job number `index`, if the partition had this `tile` and this `triangle`. Every matrix counts as an item.
    pub(super) fn place(&self, index: u32, tile: [u32; 2], triangle: Option<LowerTiles>) -> Place {
        const BAND_ROWS: u32 = Tiles::BAND_ROWS as u32;
        let (rest, within) = self.tiles.div_rem(index);
        let (item, split) = self.splits.div_rem(rest);
        let (band, within) = self.per_band.div_rem(within);
        let in_last_band = self.last_band_rows.div_rem(within);
        let (across, down) = match band < self.whole_bands {
            true => (within / BAND_ROWS, within % BAND_ROWS),
            false => in_last_band,
        };
        let at = [band * BAND_ROWS + down, across];
        let at = triangle.map_or(at, |triangle| triangle.unfold(at));
        let first = |axis: usize| u64::from(at[axis]) * u64::from(tile[axis]);
        let ([rows, columns], [depth, last_depth]) = (self.edges, self.depths);
        Place {
            item: item.into(),
            matrix: 0,
            split: split.into(),
            corner: [first(0), first(1), u64::from(split) * depth],
            extents: [
                if at[0] == self.last[0] { rows } else { tile[0] },
                if at[1] == self.last[1] { columns } else { tile[1] },
            ],
            depth: if split + 1 == self.splits.get() { last_depth } else { depth },
        }
    }
}
