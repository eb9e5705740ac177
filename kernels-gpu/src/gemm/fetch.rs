//! Brings tiles of an operand from global memory into panels.
//!
//! Beyond the end of k a panel gets zeros. Beyond the outer edge it may hold anything, which only
//! reaches accumulators that are dropped.

use crate::arch::{Global, copy_async_if, copy_async_prefix, thread_index};
use crate::index::Strides;
use crate::matrix::Matrix;
use crate::scalar::{Scalar, Vector};
use crate::warp::{Major, Panel};

/// What a kernel expects of an operand's strides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    /// This axis is contiguous, and every line along it starts on a vector.
    Vectors(Major),
    /// This axis is contiguous, and no more is known or needed: elements move one by one.
    Elements(Major),
    /// Nothing. Elements move one by one, along the axis with the shorter stride.
    AnyStrides,
}

impl Fetch {
    /// The axis that must be contiguous.
    pub const fn major(self) -> Option<Major> {
        match self {
            Self::Vectors(major) | Self::Elements(major) => Some(major),
            Self::AnyStrides => None,
        }
    }

    /// How to fetch an operand of layout `L` that is `contiguous` along one axis, for a tile that `needs` one.
    pub(super) const fn of<L: Layout>(contiguous: Option<Major>, needs: Option<Major>) -> Self {
        match (contiguous, needs) {
            (None, _) => Self::AnyStrides,
            (Some(major), Some(needed)) if major as u8 != needed as u8 => Self::Elements(major),
            (Some(major), _) if !L::IS_ALIGNED => Self::Elements(major),
            (Some(major), _) => Self::Vectors(major),
        }
    }
}

/// The contiguous axes of the two operands, if a kernel relies on them.
pub trait Layout {
    /// A's contiguous axis.
    const A: Option<Major>;
    /// B's contiguous axis.
    const B: Option<Major>;
    /// Whether the lines along them start on vectors.
    const IS_ALIGNED: bool = true;
}

/// The layouts, named as in BLAS for row-major matrices: `NT` has B stored n × k.
pub mod layouts {
    use core::marker::PhantomData;

    use super::Layout;
    use crate::warp::Major::{self, K, Mn};

    macro_rules! layouts {
        ($($name:ident = $a:expr, $b:expr;)*) => {$(
            #[doc = concat!("A along `", stringify!($a), "` and B along `", stringify!($b), "`.")]
            pub struct $name;

            impl Layout for $name {
                const A: Option<Major> = $a;
                const B: Option<Major> = $b;
            }
        )*};
    }

    layouts! {
        NN = Some(K), Some(Mn);
        NT = Some(K), Some(K);
        TN = Some(Mn), Some(Mn);
        TT = Some(Mn), Some(K);
        Strided = None, None;
    }

    /// The layout `L`, with lines that start anywhere.
    pub struct Unaligned<L>(PhantomData<L>);

    impl<L: Layout> Layout for Unaligned<L> {
        const A: Option<Major> = L::A;
        const B: Option<Major> = L::B;
        const IS_ALIGNED: bool = false;
    }
}

/// The constants of one operand's tile.
#[derive(Clone, Copy)]
pub(super) struct TileShape {
    pub outer: u32,
    pub depth: u32,
    pub threads: u32,
    pub fetch: Fetch,
    /// The contiguous axis of its panel.
    pub major: Major,
}

impl TileShape {
    /// Whether every walk that the fetch may take gives each thread as many units, and leaves none over.
    pub const fn is_dealt_evenly<T: Scalar>(self) -> bool {
        let width = if matches!(self.fetch, Fetch::Vectors(_)) { T::LANES as u32 } else { 1 };
        let major = self.fetch.major();
        (matches!(major, Some(Major::Mn)) || self.divides(self.outer, self.depth / width))
            && (matches!(major, Some(Major::K)) || self.divides(self.depth, self.outer / width))
    }

    const fn divides(self, lines: u32, units: u32) -> bool {
        let side_by_side = self.side_by_side(lines, units);
        units.is_multiple_of(side_by_side) && (lines * side_by_side).is_multiple_of(self.threads)
    }

    /// Threads along each of `lines` that are `units` long. Eight elements fill a sector or more, and
    /// transposed they still fall in different banks. Longer stretches cut fewer sectors in
    /// two. Few lines need more threads, to keep every one busy.
    const fn side_by_side(self, lines: u32, units: u32) -> u32 {
        let most = match self.fetch {
            Fetch::Vectors(_) => 16,
            Fetch::Elements(major) if major as u8 == self.major as u8 => 32,
            _ => 8,
        };
        let (usual, least) = (if units < most { units } else { most }, self.threads / lines);
        if usual < least { least } else { usual }
    }
}

/// What is left of an operand's strip for one block.
pub(super) struct Strip<T> {
    /// The corner of the next tile.
    corner: Global<T>,
    /// Rows are the outer axis, and columns are k.
    strides: Strides,
    /// Lines of the outer axis that exist, up to a tile's.
    outer: u32,
}

impl<T: Scalar> Strip<T> {
    pub fn new(Matrix { corner, strides }: Matrix<T>, outer: u32) -> Self {
        Self { corner, strides, outer }
    }

    /// Starts to copy the tile that begins at `k`, of which `depth` exists.
    ///
    /// # Safety
    /// Every thread must call this. The operand must suit `shape.fetch`, and no thread may still be
    /// reading the panel.
    pub unsafe fn fetch_end(&self, shape: TileShape, panel: Panel<T>, k: u64, depth: u32) {
        let corner = self.corner.offset(self.strides(shape).at(0, k));
        let portion = Portion::End { depth };
        TileCopy { shape, panel, corner, outer: self.outer, portion }.start(self.strides(shape));
    }

    /// Starts to copy a share of the next tile, if that `exists`. The last share moves on.
    ///
    /// # Safety
    /// As for [`Self::fetch_end`], and a tile that exists must have its whole depth.
    pub unsafe fn fetch(&mut self, shape: TileShape, panel: Panel<T>, share: Share, exists: bool) {
        let (corner, portion) = (self.corner, Portion::Share { share, exists });
        TileCopy { shape, panel, corner, outer: self.outer, portion }.start(self.strides(shape));
        if share.index + 1 == share.count {
            self.corner = corner.offset(self.strides(shape).at(0, shape.depth.into()));
        }
    }

    /// The strides, with that of a contiguous axis as a constant.
    fn strides(&self, shape: TileShape) -> Strides {
        match shape.fetch.major() {
            Some(Major::K) => Strides { column: 1, ..self.strides },
            Some(Major::Mn) => Strides { row: 1, ..self.strides },
            // Hidden, or the offsets of both walks would be kept in registers.
            None => Matrix { corner: self.corner, strides: self.strides }.hidden().strides,
        }
    }
}

/// One of some equal shares of the copies that a thread makes for a tile.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub index: u32,
    pub count: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

#[derive(Clone, Copy)]
enum Portion {
    End { depth: u32 },
    Share { share: Share, exists: bool },
}

struct TileCopy<T> {
    shape: TileShape,
    panel: Panel<T>,
    corner: Global<T>,
    /// Lines of the outer axis that exist.
    outer: u32,
    portion: Portion,
}

impl<T: Scalar> TileCopy<T> {
    /// # Safety
    /// As for [`Strip::fetch`].
    unsafe fn start(&self, strides: Strides) {
        match self.shape.fetch {
            Fetch::Vectors(major) => self.walk::<Vector<T>>(major, strides),
            Fetch::Elements(major) => self.walk::<T>(major, strides),
            Fetch::AnyStrides if strides.column.abs() <= strides.row.abs() => {
                self.walk::<T>(Major::K, strides)
            }
            Fetch::AnyStrides => self.walk::<T>(Major::Mn, strides),
        }
    }

    /// Copies the tile in units of `U`, with neighbouring threads side by side along `major`.
    ///
    /// # Safety
    /// As for [`Strip::fetch`].
    unsafe fn walk<U: Copy>(&self, major: Major, strides: Strides) {
        // Swaps between (outer, depth) and (across, along), in either direction.
        let orient = |(x, y): (u32, u32)| if major == Major::K { (x, y) } else { (y, x) };
        let width = (size_of::<U>() / size_of::<T>()) as u32;
        let (lines, line_len) = orient((self.shape.outer, self.shape.depth));

        let side_by_side = self.shape.side_by_side(lines, line_len / width);
        let lines_at_once = self.shape.threads / side_by_side;
        let (line, start) = (thread_index() / side_by_side, thread_index() % side_by_side * width);
        let (first_outer, first_depth) = orient((line, start));
        let panel = self.panel.skip(first_outer, first_depth);
        let source = self.corner.offset(strides.at(first_outer.into(), first_depth.into()));

        let (passes, stretches) = (lines / lines_at_once, line_len / (side_by_side * width));
        for unit in 0..passes * stretches {
            let (outer, depth) =
                orient((unit / stretches * lines_at_once, unit % stretches * side_by_side * width));
            let target = panel.at(outer, depth).cast::<U>();
            let source = source.offset(strides.at(outer.into(), depth.into())).cast();
            let outer_left = self.outer.saturating_sub(first_outer + outer);
            let bytes_in = |elements: u32| elements.min(width) * size_of::<T>() as u32;
            match self.portion {
                Portion::End { depth: end } => {
                    let (lines_left, len_left) =
                        orient((outer_left, end.saturating_sub(first_depth + depth)));
                    let bytes = if lines_left > 0 { bytes_in(len_left) } else { 0 };
                    copy_async_prefix(target, source, bytes);
                }
                Portion::Share { share, exists } => {
                    if unit * share.count / (passes * stretches) == share.index {
                        let may_be_cut = major == Major::Mn && width > 1;
                        let prefix = may_be_cut.then_some(bytes_in(outer_left));
                        copy_async_if(exists && outer_left > 0, target, source, prefix);
                    }
                }
            }
        }
    }
}
