//! The list of every kernel that is built. It yields the GPU's entry points, and the tables that the
//! host's planners choose from and its tests walk through.
//!
//! A row `name<T in a, b> = Kernel<T>;` makes the entry points `name_a` and `name_b`. The first word of
//! a name is its family, which has a pack of PTX and a test of its own.

#[macro_use]
mod list;
#[macro_use]
mod named;

use half::{bf16, f16};

use self::pairs::*;
use crate::arch::{F64Sm80, F64Sm90, Half, Int8};
use crate::complex::{c64, c128};
use crate::elementwise::functions::*;
use crate::elementwise::{CopyTiles, CopyTilesParams, Map, MapParams, Transpose, TransposeParams};
use crate::empty::{Empty, EmptyParams};
use crate::gemm::layouts::{NN, NT, Strided, TN, TT, Unaligned};
use crate::gemm::limbs::{Choose, Split, SplitParams, Survey};
use crate::gemm::tuning::*;
use crate::gemm::*;
use crate::kernel::{Listed, Variant};
use crate::kronmult::cluster::{BlockPass, ClusterPass, ClusterPassParams};
use crate::kronmult::mma::{MmaPass, MmaPassParams};
use crate::kronmult::{
    Assembled, AssembledParams, Join, JoinParams, Pass, PassParams, Planes, PlanesParams, Scale,
    ScaleParams, Short, ShortParams, Sort, SortParams, SumInBands, SumInStrips, SumPassParams,
    Table, TableParams,
};
use crate::linalg::cholesky::{Cholesky, CholeskyParams};
use crate::linalg::determinant::{Determinant, DeterminantParams};
use crate::linalg::diagonal::{
    Clear, ClearParams, Diagnose, DiagnoseParams, Inspect, InspectParams,
};
use crate::linalg::lu::*;
use crate::linalg::newton::*;
use crate::linalg::orthogonal::*;
use crate::linalg::symmetrize::{Symmetrize, SymmetrizeParams};
use crate::linalg::tiny_cholesky::TinyCholesky;
use crate::linalg::triangular::*;
use crate::operations::tags;
use crate::operator::{Add, Max, Min, Mul};
use crate::reduce::*;
use crate::scalar::Field;
use crate::warp::{FmaTile, HalfTile, MmaTile};

/// Matrix instructions by their operands' types, as those should read in a variant's name.
#[expect(non_camel_case_types)]
mod pairs {
    use crate::arch::{Half, Int8};

    pub type f16_f16 = Half<half::f16>;
    pub type bf16_bf16 = Half<half::bf16>;
    pub type i8_i8 = Int8<i8, i8>;
    pub type i8_u8 = Int8<i8, u8>;
    pub type u8_i8 = Int8<u8, i8>;
    pub type u8_u8 = Int8<u8, u8>;
}

crate::operations! {
    with_functions
    MapParams {
        map_axpby<T in f64, f32, f16, bf16, i32, i64, c64, c128> = Map<T, Axpby>;
        map_cast_f64<U in f32, f16, bf16, i32, i64, c64, c128> = Map<f64, CastTo<U>>;
        map_cast_f32<U in f64, f16, bf16, i32, i64, c64, c128> = Map<f32, CastTo<U>>;
        map_cast_f16<U in f64, f32, bf16, i32, i64, c64, c128> = Map<f16, CastTo<U>>;
        map_cast_bf16<U in f64, f32, f16, i32, i64, c64, c128> = Map<bf16, CastTo<U>>;
        map_cast_i32<U in f64, f32, f16, bf16, i64, c64, c128> = Map<i32, CastTo<U>>;
        map_cast_i64<U in f64, f32, f16, bf16, i32, c64, c128> = Map<i64, CastTo<U>>;
        map_cast_c64<U in c128> = Map<c64, CastTo<U>>;
        map_cast_c128<U in c64> = Map<c128, CastTo<U>>;
        map_turn<T in c64, c128> = Map<T, TimesI>;
        map_copy<T in u8, f16, i32, i64, c128> = Map<T, Identity>;
    }
    EmptyParams {
        kernel<K in Empty> = K;
    }
    ReduceParams {
        reduce_sum<T in f64, f32, f16, bf16, i32, i64, c64, c128> = Reduce<T, Fold<Add>>;
        reduce_product<T in f64, f32, f16, bf16, i32, i64, c64, c128> = Reduce<T, Fold<Mul>>;
        reduce_min<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Fold<Min>>;
        reduce_max<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Fold<Max>>;
        reduce_argmin<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, ArgMin>;
        reduce_argmax<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, ArgMax>;
        reduce_mean<T in f64, f32, f16, bf16, i32, i64, c64, c128> = Reduce<T, Mean>;
        reduce_dot<T in f64, f32, f16, bf16, i32, i64, c64, c128> = Reduce<T, Dot>;
        reduce_norm<T in f32, f16, bf16, i32, i64> = Reduce<T, Norm>;
        reduce_norm<T in f64> = Reduce<T, ScaledNorm>;
        reduce_norm<T in c64, c128> = Reduce<T, ComplexNorm>;
        reduce_vdot<T in c64, c128> = Reduce<T, InnerProduct>;
        reduce_norm_single<T in f32, f16, bf16> = Reduce<T, ScaledNorm>;
    }
    ReduceBoxesParams {
        reduce_sum_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, Fold<Add>>;
        reduce_product_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, Fold<Mul>>;
        reduce_min_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, Fold<Min>>;
        reduce_max_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, Fold<Max>>;
        reduce_argmin_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, ArgMin>;
        reduce_argmax_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, ArgMax>;
        reduce_mean_boxes<T in f64, f32, f16, bf16, i32, i64> = ReduceBoxes<T, Mean>;
        reduce_norm_boxes<T in f32, f16, bf16, i32, i64> = ReduceBoxes<T, Norm>;
        reduce_norm_boxes<T in f64> = ReduceBoxes<T, ScaledNorm>;
        reduce_norm_boxes_single<T in f32, f16, bf16> = ReduceBoxes<T, ScaledNorm>;
    }
    TransposeParams {
        map_copy_boxes<T in u8, f16, i32, i64> = Transpose<T>;
    }
    CopyTilesParams {
        map_copy_tiles<T in u8, f16, i32, i64> = CopyTiles<T>;
    }
    GemmParams {
        gemm_f64_large<L in NN, NT, TN, TT> = Gemm<F64Large, L>;
        gemm_f64_small<L in NN, NT, TN, TT, Strided> = Gemm<F64Small, L>;
        gemm_f64_low<L in NN, NT, TN, TT> = Gemm<F64Low, L>;
        gemm_f64_layered<L in NN, NT, TN, TT> = Gemm<F64SlicedK, L>;
        gemm_f64_portable<L in NN, NT, TN, TT, Strided> = Gemm<F64Portable, L>;
        gemm_f32_large<L in NN, NT, TN, TT, Strided> = Gemm<F32Large, L>;
        gemm_f32_small<L in NN, NT, TN, TT, Strided> = Gemm<F32Small, L>;
        gemm_f32_widened<L in NN, NT, TN, TT> = Gemm<F32Widened, L>;
        gemm_f32_layered<L in NN, NT, TN, TT> = Gemm<F32SlicedK, L>;
        gemm_f64_large_unaligned<L in NN, NT, TN> = Gemm<F64Large, Unaligned<L>>;
        gemm_f64_small_unaligned<L in NN, NT, TN, TT> = Gemm<F64Small, Unaligned<L>>;
        gemm_f64_low_unaligned<L in NN, NT, TN, TT> = Gemm<F64Low, Unaligned<L>>;
        gemm_f64_layered_unaligned<L in NN, NT, TN> = Gemm<F64SlicedK, Unaligned<L>>;
        gemm_f32_small_unaligned<L in NN, TN, TT> = Gemm<F32Small, Unaligned<L>>;
        gemm_f32_widened_unaligned<L in NN, NT, TN, TT> = Gemm<F32Widened, Unaligned<L>>;
        gemm_f32_layered_unaligned<L in NN, NT, TN> = Gemm<F32SlicedK, Unaligned<L>>;
        gemm_i32<L in Strided> = Gemm<I32Small, L>;
        gemm_i64<L in Strided> = Gemm<I64Small, L>;
        gemm_f64_skinny<L in NN, NT, Strided> = Gemm<Skinny<F64Sm90>, L>;
        gemm_f32_skinny<L in NN, NT> = Gemm<F32Skinny, L>;
        gemm_skinny<M in f16_f16, bf16_bf16, i8_i8> = Gemm<Skinny<M>, NT>;
        gemm_small<M in f16_f16, bf16_bf16, i8_i8, i8_u8, u8_i8, u8_u8> = Gemm<packed!(M, tiles 2), NT>;
        gemm_large<M in f16_f16, bf16_bf16, i8_i8, i8_u8, u8_i8, u8_u8> = Gemm<packed!(M, tiles 4), NT>;
        gemm_gathered_128<T in f16, bf16> = gathered!(Half<T>, down 4, tiles (2, 4), depth 32);
        gemm_gathered_64<T in f16, bf16> = gathered!(Half<T>, down 4, tiles (1, 4), depth 64);
        gemm_gathered_32<T in f16, bf16> = gathered!(Half<T>, down 2, tiles (1, 2), depth 128);
        gemm_dots<T in f64, f32, i64, i32, f16, bf16, i8, u8, c64, c128> = gemv!(T, T, lanes 8);
        gemm_dots_long<T in f64, f32, f16, bf16> = gemv!(T, T, lanes 32);
        gemm_dots_i8<B in u8> = gemv!(i8, B, lanes 8);
        gemm_dots_u8<B in i8> = gemv!(u8, B, lanes 8);
        gemm_tiny_4<T in f64, f32, i64, i32, f16, bf16, i8, u8, c64, c128> = tiny!(T, T, down 4, rows 1, columns 4);
        gemm_tiny_8<T in f64, f32, f16, bf16, c64, c128> = tiny!(T, T, down 4, rows 2, columns 4);
        gemm_tiny_16<T in f64, f32, i64, i32, f16, bf16, i8, u8, c64, c128> = tiny!(T, T, down 8, rows 2, columns 4);
        gemm_tiny_16_i8<B in u8> = tiny!(i8, B, down 8, rows 2, columns 4);
        gemm_tiny_16_u8<B in i8> = tiny!(u8, B, down 8, rows 2, columns 4);
        gemm_tiny_24<T in f64, f32> = tiny!(T, T, down 4, rows 6, columns 4);
        gemm_tiny_32<T in f64, f32, c64, c128> = tiny!(T, T, down 8, rows 4, columns 4);
        gemm_tiny_40<T in f32> = tiny!(T, T, down 8, rows 5, columns 4);
        gemm_tiny_48<T in f32> = tiny!(T, T, down 8, rows 6, columns 4);
        gemm_tiny_56<T in f32> = tiny!(T, T, down 8, rows 7, columns 4);
    }
    WarpSpecializedParams {
        gemm_f64_streamed<L in NN, NT, TN, TT> = WarpSpecialized<F64Consumer<L>>;
        gemm_f32_streamed<L in TN> = WarpSpecialized<F32Consumer<L>>;
        gemm_f32_streamed_widened<L in NN, NT, TN, TT> = WarpSpecialized<WidenedConsumer<L>>;
        gemm_streamed_nn<T in c64, c128> = WarpSpecialized<FourProducts<<T as Field>::Real, NN>>;
        gemm_streamed_nt<T in c64, c128> = WarpSpecialized<FourProducts<<T as Field>::Real, NT>>;
        gemm_streamed_split_f16<L in NN, NT, TN, TT> = WarpSpecialized<ThreeProducts<L>>;
        gemm_streamed_split_bf16<L in NN, NT, TN, TT> = WarpSpecialized<SixProducts<L>>;
        gemm_f16_streamed_256<L in NN, NT, TN, TT> = wgmma!(Half<f16>, L, groups 2, tiles 32, cluster 2);
        gemm_f16_streamed_192<L in NN, NT, TN, TT> = wgmma!(Half<f16>, L, groups 2, tiles 24, cluster 1);
        gemm_f16_streamed_128<L in NN, NT, TN, TT> = wgmma!(Half<f16>, L, groups 2, tiles 16, cluster 1);
        gemm_f16_streamed_64<L in NN, NT, TN, TT> = wgmma!(Half<f16>, L, groups 2, tiles 8, cluster 1);
        gemm_f16_streamed_low_128<L in NN, NT, TN, TT> = wgmma!(Half<f16>, L, groups 1, tiles 16, cluster 1);
        gemm_f16_streamed_low_64<L in NN, NT, TN, TT> = wgmma!(Half<f16>, L, groups 1, tiles 8, cluster 1);
        gemm_bf16_streamed_256<L in NN, NT, TN, TT> = wgmma!(Half<bf16>, L, groups 2, tiles 32, cluster 2);
        gemm_bf16_streamed_192<L in NN, NT, TN, TT> = wgmma!(Half<bf16>, L, groups 2, tiles 24, cluster 1);
        gemm_bf16_streamed_128<L in NN, NT, TN, TT> = wgmma!(Half<bf16>, L, groups 2, tiles 16, cluster 1);
        gemm_bf16_streamed_64<L in NN, NT, TN, TT> = wgmma!(Half<bf16>, L, groups 2, tiles 8, cluster 1);
        gemm_bf16_streamed_low_128<L in NN, NT, TN, TT> = wgmma!(Half<bf16>, L, groups 1, tiles 16, cluster 1);
        gemm_bf16_streamed_low_64<L in NN, NT, TN, TT> = wgmma!(Half<bf16>, L, groups 1, tiles 8, cluster 1);
        gemm_streamed_256<M in i8_i8, i8_u8, u8_i8, u8_u8> = wgmma!(M, NT, groups 2, tiles 32, cluster 2);
        gemm_streamed_128<M in i8_i8, i8_u8, u8_i8, u8_u8> = wgmma!(M, NT, groups 2, tiles 16, cluster 1);
        gemm_streamed_64<M in i8_i8, i8_u8, u8_i8, u8_u8> = wgmma!(M, NT, groups 2, tiles 8, cluster 1);
        gemm_streamed_low_64<M in i8_i8, u8_u8> = wgmma!(M, NT, groups 1, tiles 8, cluster 1);
    }
    FlexibleParams {
        gemm_flexible_4x4<T in f32, f16, bf16> = thread_task!(T, registers 64);
        gemm_flexible_4x4<T in f64> = thread_task!(T, registers 96);
        gemm_flexible_16x16<T in f64, f32> = warp_task!(T, F64Sm90, down 1, across 2, registers 64);
        gemm_flexible_16x24<T in f64, f32> = warp_task!(T, F64Sm90, down 1, across 3, registers 80);
        gemm_flexible_32x32<T in f64, f32> = warp_task!(T, F64Sm90, down 2, across 4, registers 128);
        gemm_flexible_portable<T in f64> = warp_task!(T, F64Sm80, down 2, across 3, registers 128);
        gemm_flexible_16x16<T in f16, bf16> = warp_task!(T, Half<T>, down 1, across 2, registers 64);
        gemm_flexible_16x48<T in f16, bf16> = warp_task!(T, Half<T>, down 1, across 6, registers 96);
        gemm_flexible_32x32<T in f16, bf16> = warp_task!(T, Half<T>, down 2, across 4, registers 96);
        gemm_flexible_16x16<T in i8, u8> = warp_task!(T, Int8<T, T>, down 1, across 2, registers 80);
        gemm_flexible_32x32<T in i8, u8> = warp_task!(T, Int8<T, T>, down 2, across 4, registers 128);
    }
    SplitParams {
        gemm_split<K in Survey, Choose, Split> = K;
    }
    RealignParams {
        gemm_realign<T in u8> = realign!(launches_dependents false);
        gemm_realign_early<T in u8> = realign!(launches_dependents true);
    }
    SplitKParams {
        gemm_join<T in f32, f64, i64, i32, f16, bf16, c64, c128> = split_k!(T, dependent_launch false);
        gemm_join_early<T in f32, f64, i64, i32, f16, bf16> = split_k!(T, dependent_launch true);
    }
    NewtonParams {
        newton_2<T in f64> = patches!(T, down 1, rows 2, columns 2);
        newton_4<T in f32, f64> = patches!(T, down 1, rows 4, columns 4);
        newton_8<T in f32, f64> = patches!(T, down 2, rows 4, columns 4);
        newton_9<T in f32, f64> = own_rows!(T, size 9, rows 3);
        newton_10<T in f32> = own_rows!(T, size 10, rows 3);
        newton_12<T in f32> = own_rows!(T, size 12, rows 3);
        newton_17<T in f32> = own_rows!(T, size 17, rows 3);
        newton_16<T in f32> = patches!(T, down 4, rows 4, columns 4);
        newton_24<T in f32> = patches!(T, down 4, rows 6, columns 4);
        newton_32<T in f32> = patches!(T, down 4, rows 8, columns 4);
        newton_48<T in f32> = patches!(T, down 8, rows 6, columns 4);
        newton_56<T in f32> = patches!(T, down 8, rows 7, columns 4);
        newton_64<T in f32> = patches!(T, down 8, rows 8, columns 4);
        newton_96<T in f32> = patches!(T, down 16, rows 6, columns 8);
        newton_128<T in f32> = patches!(T, down 16, rows 8, columns 8);
        newton_16_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 2, chunk 2, parts 1);
        newton_17_f64<M in F64Sm90> = strips!(f64, M, tiles 3, rim 1);
        newton_18_f64<M in F64Sm90> = strips!(f64, M, tiles 3, rim 2);
        newton_24_f64<M in F64Sm90> = strips!(f64, M, tiles 3, chunk 3, parts 1);
        newton_32_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 4, chunk 4, parts 1);
        newton_33_f64<M in F64Sm90> = strips!(f64, M, tiles 5, rim 1);
        newton_40_f64<M in F64Sm90> = strips!(f64, M, tiles 5, chunk 5, parts 1);
        newton_48_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 6, chunk 6, parts 1);
        newton_56_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 7, chunk 7, parts 1);
        newton_64_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 8, chunk 8, parts 1);
        newton_65_f64<M in F64Sm90> = strips!(f64, M, tiles 9, rim 1);
        newton_72_f64<M in F64Sm90> = strips!(f64, M, tiles 9, chunk 3, parts 1);
        newton_80_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 10, chunk 2, parts 1);
        newton_88_f64<M in F64Sm90> = strips!(f64, M, tiles 11, chunk 11, parts 1);
        newton_96_f64<M in F64Sm80, F64Sm90> = strips!(f64, M, tiles 12, chunk 4, parts 1);
        newton_112_f64<M in F64Sm90> = strips!(f64, M, tiles 14, chunk 2, parts 1);
        newton_128_f64<M in F64Sm90> = strips!(f64, M, tiles 16, chunk 4, parts 4);
        newton_16_f32<M in F64Sm90> = strips!(f32, M, tiles 2, chunk 2, parts 1);
        newton_17_f32<M in F64Sm90> = strips!(f32, M, tiles 3, rim 1);
        newton_18_f32<M in F64Sm90> = strips!(f32, M, tiles 3, rim 2);
        newton_24_f32<M in F64Sm90> = strips!(f32, M, tiles 3, chunk 3, parts 1);
        newton_32_f32<M in F64Sm90> = strips!(f32, M, tiles 4, chunk 4, parts 1);
        newton_33_f32<M in F64Sm90> = strips!(f32, M, tiles 5, rim 1);
        newton_40_f32<M in F64Sm90> = strips!(f32, M, tiles 5, chunk 5, parts 1);
        newton_48_f32<M in F64Sm90> = strips!(f32, M, tiles 6, chunk 6, parts 1);
        newton_56_f32<M in F64Sm90> = strips!(f32, M, tiles 7, chunk 7, parts 1);
        newton_64_f32<M in F64Sm90> = strips!(f32, M, tiles 8, chunk 8, parts 1);
        newton_65_f32<M in F64Sm90> = strips!(f32, M, tiles 9, rim 1);
        newton_72_f32<M in F64Sm90> = strips!(f32, M, tiles 9, chunk 3, parts 1);
        newton_80_f32<M in F64Sm90> = strips!(f32, M, tiles 10, chunk 2, parts 1);
        newton_88_f32<M in F64Sm90> = strips!(f32, M, tiles 11, chunk 11, parts 1);
        newton_96_f32<M in F64Sm90> = strips!(f32, M, tiles 12, chunk 4, parts 1);
        newton_112_f32<M in F64Sm90> = strips!(f32, M, tiles 14, chunk 2, parts 1);
        newton_120_f32<M in F64Sm90> = strips!(f32, M, tiles 15, chunk 3, a in f32);
        newton_128_f32<M in F64Sm90> = strips!(f32, M, tiles 16, chunk 2, a in f32);
        newton_4<T in c64, c128> = patches!(T, down 4, rows 1, columns 4);
        newton_8<T in c64, c128> = patches!(T, down 4, rows 2, columns 4);
        newton_16<T in c64, c128> = patches!(T, down 8, rows 2, columns 4);
        newton_32<T in c64, c128> = patches!(T, down 8, rows 4, columns 4);
        newton_64<T in c64, c128> = patches!(T, down 16, rows 4, columns 4);
    }
    StepParams {
        newton_step_16_in_16<T in f32, f64> = step!(T, across 2, ahead 4, warps 16);
        newton_step_16_in_24<T in f32, f64> = step!(T, across 2, ahead 2, warps 24);
        newton_step_24_in_16<T in f64> = step!(T, across 3, ahead 3, warps 16);
        newton_step_24_in_24<T in f32, f64> = step!(T, across 3, ahead 2, warps 24);
        newton_step_32_in_20<T in f32, f64> = step!(T, across 4, ahead 2, warps 20);
        newton_step_40_in_16<T in f64> = step!(T, across 5, ahead 2, warps 16);
        newton_step_40_in_24<T in f32, f64> = step!(T, across 5, ahead 1, warps 24);
        newton_step_48_in_16<T in f64> = step!(T, across 6, ahead 2, warps 16);
        newton_step_48_in_20<T in f32, f64> = step!(T, across 6, ahead 1, warps 20);
        newton_step_56_in_16<T in f32> = step!(T, across 7, ahead 1, warps 16);
        newton_step_64_in_12<T in f64> = step!(T, across 8, ahead 2, warps 12);
    }
    PackParams {
        newton_pack_step<T in f32, f64> = Pack<T>;
    }
    JudgeStepParams {
        newton_judge_step<T in f32, f64> = JudgeStep<T>;
    }
    PickParams {
        newton_pick<T in f32, f64, c64, c128> = Pick<T>;
    }
    JudgeParams {
        newton_judge<T in f32, f64, c64, c128> = Judge<T>;
    }
    RemeasureParams {
        newton_remeasure<T in f32, f64, c64, c128> = Remeasure<T>;
    }
    ConfirmParams {
        newton_confirm<T in f32, f64, c64, c128> = Confirm<T>;
    }
    ColdStartParams {
        newton_cold_start<T in f32, f64, c64, c128> = ColdStart<T>;
    }
    PolarParams {
        polar_16<T in f16, bf16> = polar_half!(T, down 1, across 2);
        polar_32<T in f16, bf16> = polar_half!(T, down 2, across 4);
        polar_64<T in f16, bf16> = polar_half!(T, down 4, across 4);
        polar_128<T in f16, bf16> = polar_half!(T, down 8, across 2);
        polar_32<T in f32> = polar_fma!(T, down 2);
        polar_64<T in f32> = polar_fma!(T, down 4);
        polar_16<T in f64> = polar_mma!(F64Sm80, down 1, across 2);
        polar_32<T in f64> = polar_mma!(F64Sm80, down 2, across 2);
        polar_64<T in f64> = polar_mma!(F64Sm80, down 4, across 2);
    }
    SymmetrizeParams {
        polar_symmetrize<T in f64, f32, f16, bf16> = symmetrize!(T, dependent_launch false);
        polar_symmetrize_early<T in f64, f32, f16, bf16> = symmetrize!(T, dependent_launch true);
    }
    ConfirmRootParams {
        polar_confirm_root<T in f32, f64> = ConfirmRoot<T>;
    }
    InvertParams {
        lu_invert_thread_2<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 2);
        lu_invert_thread_3<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 3);
        lu_invert_thread_4<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 4);
        lu_invert_thread_5<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 5);
        lu_invert_thread_6<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 6);
        lu_invert_thread_7<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 7);
        lu_invert_thread_8<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 8);
        lu_invert_thread_9<T in f32, f64> = in_thread!(TinyLu, InvertParams, T, size 9);
        lu_invert_thread_10<T in f32> = in_thread!(TinyLu, InvertParams, T, size 10);
        lu_invert_8<T in f32, f64> = eliminate!(InvertParams, T, rows 2, columns 8, slabs 1);
        lu_invert_10<T in f32, f64> = eliminate!(InvertParams, T, rows 3, columns 10, slabs 1);
        lu_invert_12<T in f32, f64> = eliminate!(InvertParams, T, rows 3, columns 12, slabs 1);
        lu_invert_16<T in f32, f64> = eliminate!(InvertParams, T, rows 1, columns 16, slabs 1);
        lu_invert_18<T in f32, f64> = eliminate!(InvertParams, T, rows 3, columns 18, slabs 1);
        lu_invert_20<T in f32, f64> = eliminate!(InvertParams, T, rows 3, columns 20, slabs 1);
        lu_invert_24<T in f32> = eliminate!(InvertParams, T, rows 3, columns 24, slabs 1);
        lu_invert_24<T in f64> = eliminate!(InvertParams, T, rows 1, columns 24, slabs 1);
        lu_invert_32<T in f32, f64> = eliminate!(InvertParams, T, rows 1, columns 32, slabs 1);
        lu_invert_36<T in f32> = eliminate!(InvertParams, T, rows 3, columns 36, slabs 1);
        lu_invert_40<T in f32> = eliminate!(InvertParams, T, rows 3, columns 40, slabs 1);
        lu_invert_48<T in f32> = eliminate!(InvertParams, T, rows 2, columns 48, slabs 1);
        lu_invert_56<T in f32> = eliminate!(InvertParams, T, rows 2, columns 56, slabs 1);
        lu_invert_64<T in f32> = eliminate!(InvertParams, T, rows 2, columns 32, slabs 2);
        lu_invert_4<T in c64, c128> = eliminate!(InvertParams, T, rows 2, columns 4, slabs 1);
        lu_invert_8<T in c64> = eliminate!(InvertParams, T, rows 2, columns 8, slabs 1);
        lu_invert_8<T in c128> = eliminate!(InvertParams, T, rows 1, columns 8, slabs 1);
        lu_invert_12<T in c64, c128> = eliminate!(InvertParams, T, rows 1, columns 12, slabs 1);
        lu_invert_16<T in c64, c128> = eliminate!(InvertParams, T, rows 1, columns 16, slabs 1);
        lu_invert_24<T in c64, c128> = eliminate!(InvertParams, T, rows 1, columns 24, slabs 1);
        lu_invert_32<T in c64, c128> = eliminate!(InvertParams, T, rows 1, columns 32, slabs 1);
        lu_invert_40<T in c64> = eliminate!(InvertParams, T, rows 2, columns 20, slabs 2);
        lu_invert_40<T in c128> = eliminate!(InvertParams, T, rows 2, columns 10, slabs 4);
        lu_invert_52<T in c64> = eliminate!(InvertParams, T, rows 2, columns 26, slabs 2);
        lu_invert_52<T in c128> = eliminate!(InvertParams, T, rows 2, columns 13, slabs 4);
        lu_invert_64<T in c64> = eliminate!(InvertParams, T, rows 2, columns 32, slabs 2);
        lu_invert_64<T in c128> = eliminate!(InvertParams, T, rows 2, columns 16, slabs 4);
        lu_invert_96<T in c64> = eliminate!(InvertParams, T, rows 3, columns 24, slabs 4);
        lu_invert_96<T in c128> = eliminate!(InvertParams, T, rows 3, columns 12, slabs 8);
    }
    FactorParams {
        lu_factor_thread_2<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 2);
        lu_factor_thread_3<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 3);
        lu_factor_thread_4<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 4);
        lu_factor_thread_5<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 5);
        lu_factor_thread_6<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 6);
        lu_factor_thread_7<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 7);
        lu_factor_thread_8<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 8);
        lu_factor_thread_9<T in f32, f64> = in_thread!(TinyLu, FactorParams, T, size 9);
        lu_factor_thread_10<T in f32> = in_thread!(TinyLu, FactorParams, T, size 10);
        lu_factor_8<T in f32, f64> = eliminate!(FactorParams, T, rows 2, columns 8, slabs 1);
        lu_factor_10<T in f32, f64> = eliminate!(FactorParams, T, rows 3, columns 10, slabs 1);
        lu_factor_12<T in f32, f64> = eliminate!(FactorParams, T, rows 3, columns 12, slabs 1);
        lu_factor_16<T in f32, f64> = eliminate!(FactorParams, T, rows 1, columns 16, slabs 1);
        lu_factor_18<T in f32, f64> = eliminate!(FactorParams, T, rows 3, columns 18, slabs 1);
        lu_factor_20<T in f32, f64> = eliminate!(FactorParams, T, rows 3, columns 20, slabs 1);
        lu_factor_24<T in f32> = eliminate!(FactorParams, T, rows 3, columns 24, slabs 1);
        lu_factor_24<T in f64> = eliminate!(FactorParams, T, rows 1, columns 24, slabs 1);
        lu_factor_32<T in f32, f64> = eliminate!(FactorParams, T, rows 1, columns 32, slabs 1);
        lu_factor_36<T in f32> = eliminate!(FactorParams, T, rows 3, columns 36, slabs 1);
        lu_factor_36<T in f64> = eliminate!(FactorParams, T, rows 2, columns 36, slabs 1);
        lu_factor_40<T in f32> = eliminate!(FactorParams, T, rows 3, columns 40, slabs 1);
        lu_factor_40<T in f64> = eliminate!(FactorParams, T, rows 2, columns 40, slabs 1);
        lu_factor_48<T in f32, f64> = eliminate!(FactorParams, T, rows 2, columns 48, slabs 1);
        lu_factor_52<T in f64> = eliminate!(FactorParams, T, rows 2, columns 52, slabs 1);
        lu_factor_56<T in f32> = eliminate!(FactorParams, T, rows 2, columns 56, slabs 1);
        lu_factor_56<T in f64> = eliminate!(FactorParams, T, rows 2, columns 28, slabs 2);
        lu_factor_56_slabs<T in f64> = eliminate!(FactorParams, T, rows 2, columns 14, slabs 4);
        lu_factor_64<T in f32, f64> = eliminate!(FactorParams, T, rows 2, columns 32, slabs 2);
        lu_factor_80<T in f32, f64> = eliminate!(FactorParams, T, rows 3, columns 20, slabs 4);
        lu_factor_96<T in f32, f64> = eliminate!(FactorParams, T, rows 3, columns 24, slabs 4);
        lu_factor_112<T in f32> = eliminate!(FactorParams, T, rows 2, columns 28, slabs 4);
        lu_factor_112<T in f64> = eliminate!(FactorParams, T, rows 4, columns 14, slabs 8);
        lu_factor_128<T in f32> = eliminate!(FactorParams, T, rows 2, columns 32, slabs 4);
        lu_factor_128<T in f64> = eliminate!(FactorParams, T, rows 4, columns 16, slabs 8);
        lu_factor_4<T in c64, c128> = eliminate!(FactorParams, T, rows 2, columns 4, slabs 1);
        lu_factor_8<T in c64> = eliminate!(FactorParams, T, rows 2, columns 8, slabs 1);
        lu_factor_8<T in c128> = eliminate!(FactorParams, T, rows 1, columns 8, slabs 1);
        lu_factor_12<T in c64, c128> = eliminate!(FactorParams, T, rows 1, columns 12, slabs 1);
        lu_factor_16<T in c64, c128> = eliminate!(FactorParams, T, rows 1, columns 16, slabs 1);
        lu_factor_24<T in c64, c128> = eliminate!(FactorParams, T, rows 1, columns 24, slabs 1);
        lu_factor_32<T in c64, c128> = eliminate!(FactorParams, T, rows 1, columns 32, slabs 1);
        lu_factor_40<T in c64> = eliminate!(FactorParams, T, rows 2, columns 20, slabs 2);
        lu_factor_40<T in c128> = eliminate!(FactorParams, T, rows 2, columns 10, slabs 4);
        lu_factor_52<T in c64> = eliminate!(FactorParams, T, rows 2, columns 26, slabs 2);
        lu_factor_52<T in c128> = eliminate!(FactorParams, T, rows 2, columns 13, slabs 4);
        lu_factor_64<T in c64> = eliminate!(FactorParams, T, rows 2, columns 32, slabs 2);
        lu_factor_64<T in c128> = eliminate!(FactorParams, T, rows 2, columns 16, slabs 4);
        lu_factor_96<T in c64> = eliminate!(FactorParams, T, rows 3, columns 24, slabs 4);
        lu_factor_96<T in c128> = eliminate!(FactorParams, T, rows 3, columns 12, slabs 8);
    }
    BareFactorParams {
        lu_bare_thread_2<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 2);
        lu_bare_thread_3<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 3);
        lu_bare_thread_4<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 4);
        lu_bare_thread_5<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 5);
        lu_bare_thread_6<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 6);
        lu_bare_thread_7<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 7);
        lu_bare_thread_8<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 8);
        lu_bare_thread_9<T in f32, f64> = in_thread!(TinyLu, BareFactorParams, T, size 9);
        lu_bare_thread_10<T in f32> = in_thread!(TinyLu, BareFactorParams, T, size 10);
        lu_bare_thread_11<T in f32> = in_thread!(TinyLu, BareFactorParams, T, size 11);
        lu_bare_8<T in f32, f64> = eliminate!(BareFactorParams, T, rows 2, columns 8, slabs 1);
        lu_bare_10<T in f32, f64> = eliminate!(BareFactorParams, T, rows 3, columns 10, slabs 1);
        lu_bare_12<T in f32, f64> = eliminate!(BareFactorParams, T, rows 3, columns 12, slabs 1);
        lu_bare_16<T in f32, f64> = eliminate!(BareFactorParams, T, rows 1, columns 16, slabs 1);
        lu_bare_18<T in f32, f64> = eliminate!(BareFactorParams, T, rows 3, columns 18, slabs 1);
        lu_bare_20<T in f32, f64> = eliminate!(BareFactorParams, T, rows 3, columns 20, slabs 1);
        lu_bare_24<T in f32> = eliminate!(BareFactorParams, T, rows 3, columns 24, slabs 1);
    }
    TiledParams<InvertParams> {
        lu_tiled_invert_64<T in f32> = tiled!(InvertParams, FmaTiles<T>, rows 2);
        lu_tiled_invert_64<T in f64> = tiled!(InvertParams, MmaTiles, rows 2);
        lu_tiled_invert_128<T in f32> = tiled!(InvertParams, FmaTiles<T>, rows 4);
        lu_tiled_invert_128<T in f64> = tiled!(InvertParams, MmaTiles, rows 4);
        lu_tiled_invert_160<T in f64> = tiled!(InvertParams, MmaTiles, rows 5);
        lu_tiled_invert_192<T in f32> = tiled!(InvertParams, FmaTiles<T>, rows 6);
        lu_tiled_invert_224<T in f32> = tiled!(InvertParams, FmaTiles<T>, rows 7);
    }
    TiledParams<BareFactorParams> {
        lu_tiled_factor_64<T in f32> = tiled!(BareFactorParams, FmaTiles<T>, rows 2);
        lu_tiled_factor_64<T in f64> = tiled!(BareFactorParams, MmaTiles, rows 2);
        lu_tiled_factor_128<T in f32> = tiled!(BareFactorParams, FmaTiles<T>, rows 4);
        lu_tiled_factor_128<T in f64> = tiled!(BareFactorParams, MmaTiles, rows 4);
        lu_tiled_factor_160<T in f64> = tiled!(BareFactorParams, MmaTiles, rows 5);
        lu_tiled_factor_224<T in f32> = tiled!(BareFactorParams, FmaTiles<T>, rows 7);
    }
    BlockedFactorParams {
        lu_blocked_factor<T in f32> = Blocked<BlockedFactorParams, FmaUpdate<T>>;
        lu_blocked_factor_f64<M in F64Sm80, F64Sm90> = Blocked<BlockedFactorParams, MmaUpdate<M>>;
    }
    BlockedInvertParams {
        lu_blocked_invert<T in f32> = Blocked<BlockedInvertParams, FmaUpdate<T>>;
        lu_blocked_invert_f64<M in F64Sm80, F64Sm90> = Blocked<BlockedInvertParams, MmaUpdate<M>>;
    }
    PanelParams {
        lu_panel_512<T in f32, f64, c64> = panel!(T, width 32, threads 512, cluster 1);
        lu_panel_1024<T in f32, f64> = panel!(T, width 32, threads 512, cluster 2);
        lu_panel_2048<T in f32, f64, c64> = panel!(T, width 32, threads 512, cluster 4);
        lu_panel_4096<T in f32, f64, c64> = panel!(T, width 32, threads 512, cluster 8);
        lu_panel_8192<T in f32, f64> = panel!(T, width 16, threads 1024, cluster 8);
        lu_panel_512<T in c128> = panel!(T, width 16, threads 512, cluster 1);
        lu_panel_2048<T in c128> = panel!(T, width 16, threads 512, cluster 4);
        lu_panel_4096<T in c128> = panel!(T, width 16, threads 512, cluster 8);
    }
    LookAheadParams {
        lu_look_ahead_512<T in f32> = look_ahead!(FmaUpdate<T>, cluster 1);
        lu_look_ahead_1024<T in f32> = look_ahead!(FmaUpdate<T>, cluster 2);
        lu_look_ahead_2048<T in f32> = look_ahead!(FmaUpdate<T>, cluster 4);
        lu_look_ahead_4096<T in f32> = look_ahead!(FmaUpdate<T>, cluster 8);
        lu_look_ahead_512<T in f64> = look_ahead!(MmaUpdate<F64Sm80>, cluster 1);
        lu_look_ahead_1024<T in f64> = look_ahead!(MmaUpdate<F64Sm90>, cluster 2);
        lu_look_ahead_2048<T in f64> = look_ahead!(MmaUpdate<F64Sm90>, cluster 4);
        lu_look_ahead_4096<T in f64> = look_ahead!(MmaUpdate<F64Sm90>, cluster 8);
    }
    TallPanelParams {
        lu_tall_panel<T in f32, f64, c64, c128> = TallPanel<T>;
    }
    SwapRowsParams {
        lu_swap_rows<T in f32, f64, c64, c128> = SwapRows<T>;
    }
    PermuteParams {
        lu_permute<T in f32, f64, c64, c128> = Permute<T>;
    }
    TrsvParams {
        lu_trsv_4<T in f32, f64> = trsv!(T, size 4);
        lu_trsv_8<T in f32, f64, c64, c128> = trsv!(T, size 8);
        lu_trsv_16<T in f32, f64> = trsv!(T, size 16);
        lu_trsv_32<T in f32, f64, c64, c128> = trsv!(T, size 32);
        lu_trsv_64<T in f32, f64> = trsv!(T, size 64);
        lu_trsv_128<T in f32, f64, c64, c128> = trsv!(T, size 128);
        lu_trsv_256<T in f32, f64> = trsv!(T, size 256);
    }
    TrsmParams {
        lu_trsm<T in f32, f64, c64, c128> = Trsm<T>;
    }
    RowMeansParams {
        lu_row_means<T in f32, f64, c64, c128> = RowMeans<T>;
    }
    AssessParams {
        lu_assess<T in f32, f64, c64, c128> = Assess<T>;
    }
    DeterminantParams {
        lu_determinant<T in f32, f64, c64, c128> = Determinant<T>;
    }
    CholeskyParams {
        cholesky_thread_2<T in f32, f64> = in_thread!(TinyCholesky, T, size 2);
        cholesky_thread_3<T in f32, f64> = in_thread!(TinyCholesky, T, size 3);
        cholesky_thread_4<T in f32, f64> = in_thread!(TinyCholesky, T, size 4);
        cholesky_thread_5<T in f32, f64> = in_thread!(TinyCholesky, T, size 5);
        cholesky_thread_6<T in f32, f64> = in_thread!(TinyCholesky, T, size 6);
        cholesky_thread_7<T in f32, f64> = in_thread!(TinyCholesky, T, size 7);
        cholesky_thread_8<T in f32, f64> = in_thread!(TinyCholesky, T, size 8);
        cholesky_thread_10<T in f32, f64> = in_thread!(TinyCholesky, T, size 10);
        cholesky_4<T in c64, c128> = by_panels!(Cholesky, T, size 4, width 4);
        cholesky_8<T in c64> = by_panels!(Cholesky, T, size 8, width 8);
        cholesky_16<T in f32, f64, c64> = by_panels!(Cholesky, T, size 16, width 8);
        cholesky_32<T in f32, f64, c64> = by_panels!(Cholesky, T, size 32, width 8);
        cholesky_48<T in f32, f64> = by_panels!(Cholesky, T, size 48, width 8);
        cholesky_64<T in f32, f64, c64> = by_panels!(Cholesky, T, size 64, width 8);
        cholesky_96<T in f32, f64> = by_panels!(Cholesky, T, size 96, width 8);
        cholesky_128<T in f32, f64, c64> = by_panels!(Cholesky, T, size 128, width 8);
        cholesky_160<T in f32, f64> = by_panels!(Cholesky, T, size 160, width 8);
        cholesky_192<T in f32, f64> = by_panels!(Cholesky, T, size 192, width 8);
        cholesky_224<T in f32, f64> = by_panels!(Cholesky, T, size 224, width 8);
        cholesky_256<T in f32> = by_panels!(Cholesky, T, size 256, width 8);
        cholesky_8<T in c128> = by_panels!(Cholesky, T, size 8, width 4);
        cholesky_16<T in c128> = by_panels!(Cholesky, T, size 16, width 4);
        cholesky_32<T in c128> = by_panels!(Cholesky, T, size 32, width 4);
        cholesky_64<T in c128> = by_panels!(Cholesky, T, size 64, width 4);
        cholesky_128<T in c128> = by_panels!(Cholesky, T, size 128, width 4);
    }
    SubstituteParams {
        triangular_4<T in f32, f64, c64, c128> = by_panels!(Substitute, T, size 4, width 4);
        triangular_8<T in f32, f64, c64, c128> = by_panels!(Substitute, T, size 8, width 8);
        triangular_16<T in f32, f64, c64, c128> = by_panels!(Substitute, T, size 16, width 8);
        triangular_32<T in f32, f64, c64, c128> = by_panels!(Substitute, T, size 32, width 8);
        triangular_64<T in f32, f64, c64, c128> = by_panels!(Substitute, T, size 64, width 8);
        triangular_96<T in f32, f64> = by_panels!(Substitute, T, size 96, width 16);
        triangular_128<T in f32, f64> = by_panels!(Substitute, T, size 128, width 16);
    }
    DiagnoseParams {
        triangular_diagnose<T in f32, f64, c64, c128> = Diagnose<T>;
    }
    InspectParams {
        triangular_inspect<T in f32, f64, c64, c128> = Inspect<T>;
    }
    ClearParams {
        triangular_clear<T in f32, f64, c64, c128> = Clear<T>;
    }
    TinyParams<Qr> {
        orthogonal_qr_thread_2<T in f32, f64, c64, c128> = in_thread!(TinyQr, T, size 2);
        orthogonal_qr_thread_4<T in f32, f64, c64, c128> = in_thread!(TinyQr, T, size 4);
        orthogonal_qr_thread_6<T in f32, f64> = in_thread!(TinyQr, T, size 6);
    }
    TinyParams<FullRank> {
        orthogonal_full_rank_thread_2<T in f32, f64> = tiny_full_rank!(T, size 2);
        orthogonal_full_rank_thread_4<T in f32, f64> = tiny_full_rank!(T, size 4);
    }
    TinyParams<Eigh> {
        orthogonal_eigh_thread_2<T in f32, f64> = in_thread!(Jacobi, Eigh, T, size 2);
        orthogonal_eigh_thread_3<T in f32, f64> = in_thread!(Jacobi, Eigh, T, size 3);
        orthogonal_eigh_thread_4<T in f32, f64> = in_thread!(Jacobi, Eigh, T, size 4);
    }
    TinyParams<Svd> {
        orthogonal_svd_thread_2<T in f32, f64> = in_thread!(Jacobi, Svd, T, size 2);
        orthogonal_svd_thread_3<T in f32, f64> = in_thread!(Jacobi, Svd, T, size 3);
        orthogonal_svd_thread_4<T in f32, f64> = in_thread!(Jacobi, Svd, T, size 4);
    }
    JobParams<Qr> {
        orthogonal_qr_warp_8<T in f32, f64> = in_registers!(Qr, T, lanes 1, rows 8, columns 2, group 32, registers 96);
        orthogonal_qr_warp_16<T in f32> = in_registers!(Qr, T, lanes 1, rows 16, columns 2, group 32, registers 80);
        orthogonal_qr_warp_16<T in f64> = in_registers!(Qr, T, lanes 1, rows 16, columns 2, group 32, registers 128);
        orthogonal_qr_warp_16<T in c64, c128> = in_registers!(Qr, T, lanes 1, rows 16, columns 1, group 32, registers 128);
        orthogonal_qr_warp_32<T in f32> = in_registers!(Qr, T, lanes 1, rows 32, columns 2, group 32, registers 128);
        orthogonal_qr_warp_32<T in f64, c64> = in_registers!(Qr, T, lanes 1, rows 32, columns 1, group 32, registers 128);
        orthogonal_qr_warp_64<T in f32> = in_registers!(Qr, T, lanes 2, rows 32, columns 2, group 32, registers 128);
        orthogonal_qr_warp_64<T in f64> = in_registers!(Qr, T, lanes 2, rows 32, columns 2, group 32, registers 255);
        orthogonal_qr_block_64<T in f32> = in_registers!(Qr, T, lanes 1, rows 64, columns 1, group 128, registers 128);
        orthogonal_qr_block_64<T in f64> = in_registers!(Qr, T, lanes 1, rows 64, columns 1, group 128, registers 168);
        orthogonal_qr_block_96<T in f64> = in_registers!(Qr, T, lanes 2, rows 48, columns 1, group 192, registers 168);
        orthogonal_qr_block_128<T in f32> = in_registers!(Qr, T, lanes 1, rows 128, columns 1, group 128, registers 255);
        orthogonal_qr_block_128<T in f64> = in_registers!(Qr, T, lanes 4, rows 32, columns 2, group 256, registers 255);
        orthogonal_qr_block_256<T in f32> = in_registers!(Qr, T, lanes 8, rows 32, columns 2, group 512, registers 128);
        orthogonal_qr_block_256<T in f64> = in_registers!(Qr, T, lanes 8, rows 32, columns 2, group 256, registers 255);
        orthogonal_qr_warp<T in f32, f64, c64, c128> = Decompose<Qr, T, WithinWarp>;
        orthogonal_qr_block<T in f32, f64, c64, c128> = Decompose<Qr, T, OnChip>;
        orthogonal_qr_memory<T in f32, f64, c64, c128> = Decompose<Qr, T, InMemory<1>>;
        orthogonal_qr_cluster<T in f32, f64, c64, c128> = Decompose<Qr, T, InMemory<8>>;
    }
    JobParams<ApplyQ> {
        orthogonal_apply_warp<T in f32, f64, c64, c128> = Decompose<ApplyQ, T, WithinWarp>;
        orthogonal_apply_block<T in f32, f64, c64, c128> = Decompose<ApplyQ, T, OnChip>;
        orthogonal_apply_memory<T in f32, f64, c64, c128> = Decompose<ApplyQ, T, InMemory<1>>;
        orthogonal_apply_cluster<T in f32, f64, c64, c128> = Decompose<ApplyQ, T, InMemory<8>>;
    }
    JobParams<Eigh> {
        orthogonal_eigh_warp<T in f32, f64, c64, c128> = Decompose<Eigh, T, WithinWarp>;
        orthogonal_eigh_block<T in f32, f64, c64, c128> = Decompose<Eigh, T, OnChip>;
    }
    JobParams<Divide> {
        orthogonal_divide_block<T in f32, f64, c64, c128> = Decompose<Divide, T, OnChip>;
        orthogonal_divide_memory<T in f32> = in_memory!(Divide, T, threads 1024);
        orthogonal_divide_memory<T in f64> = in_memory!(Divide, T, threads 896);
        orthogonal_divide_memory<T in c64, c128> = Decompose<Divide, T, InMemory<1>>;
        orthogonal_divide_spread<T in f32, f64, c64, c128> = Decompose<Divide, T, Spread>;
    }
    JobParams<DivideBidiagonal> {
        orthogonal_bidiagonal_block<T in f32, f64, c64, c128> = Decompose<DivideBidiagonal, T, OnChip>;
        orthogonal_bidiagonal_memory<T in f32, f64, c64, c128> = Decompose<DivideBidiagonal, T, InMemory<1>>;
        orthogonal_bidiagonal_spread<T in f32, f64, c64, c128> = Decompose<DivideBidiagonal, T, Spread>;
    }
    JobParams<Merge> {
        orthogonal_merge_block<T in f32, f64> = Decompose<Merge, T, OnChip>;
        orthogonal_merge_memory<T in f32, f64> = Decompose<Merge, T, InMemory<1>>;
        orthogonal_merge_cluster<T in f32, f64> = Decompose<Merge, T, InMemory<8>>;
    }
    JobParams<Svd> {
        orthogonal_svd_warp<T in f32, f64, c64, c128> = Decompose<Svd, T, WithinWarp>;
        orthogonal_svd_block<T in f32, f64, c64, c128> = Decompose<Svd, T, OnChip>;
        orthogonal_svd_memory<T in f32, f64, c64, c128> = Decompose<Svd, T, InMemory<1>>;
        orthogonal_svd_cluster<T in f32, f64, c64, c128> = Decompose<Svd, T, InMemory<8>>;
    }
    JobParams<FullRank> {
        orthogonal_full_rank_warp_8<T in f32, f64> = in_registers!(FullRank, T, lanes 1, rows 8, columns 2, group 32, registers 96);
        orthogonal_full_rank_warp_16<T in f32> = in_registers!(FullRank, T, lanes 1, rows 16, columns 2, group 32, registers 80);
        orthogonal_full_rank_warp_16<T in f64> = in_registers!(FullRank, T, lanes 1, rows 16, columns 2, group 32, registers 128);
        orthogonal_full_rank_warp_16<T in c64, c128> = in_registers!(FullRank, T, lanes 1, rows 16, columns 1, group 32, registers 128);
        orthogonal_full_rank_warp_32<T in f32> = in_registers!(FullRank, T, lanes 1, rows 32, columns 2, group 32, registers 128);
        orthogonal_full_rank_warp_32<T in f64, c64> = in_registers!(FullRank, T, lanes 1, rows 32, columns 1, group 32, registers 128);
        orthogonal_full_rank_warp_64<T in f32> = in_registers!(FullRank, T, lanes 2, rows 32, columns 2, group 32, registers 128);
        orthogonal_full_rank_warp_64<T in f64> = in_registers!(FullRank, T, lanes 2, rows 32, columns 2, group 32, registers 255);
        orthogonal_full_rank_block_64<T in f32> = in_registers!(FullRank, T, lanes 1, rows 64, columns 1, group 128, registers 128);
        orthogonal_full_rank_block_64<T in f64> = in_registers!(FullRank, T, lanes 1, rows 64, columns 1, group 128, registers 168);
        orthogonal_full_rank_block_96<T in f64> = in_registers!(FullRank, T, lanes 2, rows 48, columns 1, group 192, registers 168);
        orthogonal_full_rank_block_128<T in f32> = in_registers!(FullRank, T, lanes 4, rows 32, columns 2, group 256, registers 128);
        orthogonal_full_rank_block_128<T in f64> = in_registers!(FullRank, T, lanes 4, rows 32, columns 2, group 256, registers 255);
        orthogonal_full_rank_block_256<T in f32> = in_registers!(FullRank, T, lanes 8, rows 32, columns 2, group 512, registers 128);
        orthogonal_full_rank_block_256<T in f64> = in_registers!(FullRank, T, lanes 8, rows 32, columns 2, group 256, registers 255);
        orthogonal_full_rank_warp<T in f32, f64, c64, c128> = Decompose<FullRank, T, WithinWarp>;
        orthogonal_full_rank_block<T in f32, f64, c64, c128> = Decompose<FullRank, T, OnChip>;
        orthogonal_full_rank_memory<T in f32, f64, c64, c128> = Decompose<FullRank, T, InMemory<1>>;
        orthogonal_full_rank_cluster<T in f32, f64, c64, c128> = Decompose<FullRank, T, InMemory<8>>;
    }
    JobParams<LeastSquares> {
        orthogonal_lstsq_warp<T in f32, f64, c64, c128> = Decompose<LeastSquares, T, WithinWarp>;
        orthogonal_lstsq_block<T in f32, f64, c64, c128> = Decompose<LeastSquares, T, OnChip>;
        orthogonal_lstsq_memory<T in f32, f64, c64, c128> = Decompose<LeastSquares, T, InMemory<1>>;
        orthogonal_lstsq_cluster<T in f32, f64, c64, c128> = Decompose<LeastSquares, T, InMemory<8>>;
    }
    PassParams {
        kronmult_2_paired<T in f32, f64, c64> = pass!(T, size 2, planes 4, lines 8, threads 896);
        kronmult_3_paired<T in f32, f64, c64> = pass!(T, size 3, planes 1, lines 3, threads 896);
        kronmult_4_paired<T in f32, f64, c64> = pass!(T, size 4, planes 1, lines 4, threads 896);
        kronmult_5_paired<T in f32, f64> = pass!(T, size 5, planes 1, lines 5, threads 640);
        kronmult_6_paired<T in f32, f64, c64> = pass!(T, size 6, planes 1, lines 6, threads 512);
        kronmult_7_paired<T in f32, f64> = pass!(T, size 7, planes 1, lines 7, threads 384);
        kronmult_8_paired<T in f32, f64> = pass!(T, size 8, planes 1, lines 8, threads 384);
        kronmult_9_paired<T in f32> = pass!(T, size 9, planes 1, lines 9, threads 512);
        kronmult_10_paired<T in f32> = pass!(T, size 10, planes 1, lines 10, threads 384);
        kronmult_3_wide<T in f32> = pass!(T, size 3, planes 3, lines 9, threads 896);
        kronmult_3_wide<T in f64> = pass!(T, size 3, planes 3, lines 9, threads 512);
        kronmult_4_wide<T in f32, f64> = pass!(T, size 4, planes 2, lines 8, threads 512);
        kronmult_5_wide<T in f32> = pass!(T, size 5, planes 2, lines 10, threads 640);
        kronmult_2_line<T in f32, f64> = pass!(T, size 2, planes 0, lines 1, threads 1024);
        kronmult_4_line<T in f32, f64, c64> = pass!(T, size 4, planes 0, lines 1, threads 1024);
        kronmult_4_line<T in c128> = pass!(T, size 4, planes 0, lines 1, threads 640);
        kronmult_6_line<T in f32, f64> = pass!(T, size 6, planes 0, lines 1, threads 1024);
        kronmult_8_line<T in f32, f64, c64> = pass!(T, size 8, planes 0, lines 1, threads 1024);
        kronmult_8_lines<T in f32, f64> = pass!(T, size 8, planes 0, lines 4, threads 512);
        kronmult_10_line<T in f32, f64> = pass!(T, size 10, planes 0, lines 1, threads 1024);
        kronmult_10_lines<T in f32, f64> = pass!(T, size 10, planes 0, lines 3, threads 512);
        kronmult_16_lines<T in f32, f64, c64> = pass!(T, size 16, planes 0, lines 2, threads 512);
        kronmult_2_wide<T in c64> = pass!(T, size 2, planes 8, lines 16, threads 512);
        kronmult_2_paired<T in c128> = pass!(T, size 2, planes 2, lines 4, threads 512);
        kronmult_3_paired<T in c128> = pass!(T, size 3, planes 1, lines 3, threads 512);
        kronmult_4_paired<T in c128> = pass!(T, size 4, planes 1, lines 4, threads 512);
        kronmult_8_line<T in c128> = pass!(T, size 8, planes 0, lines 1, threads 640);
        kronmult_16_line<T in c128> = pass!(T, size 16, planes 0, lines 1, threads 384);
    }
    MmaPassParams {
        kronmult_mma_8<T in f32, f64> = mma_pass!(T, down 2, across 1, registers 80);
        kronmult_mma_16<T in f32, f64> = mma_pass!(T, down 2, across 2, registers 80);
        kronmult_mma_16_paired<T in f32> = mma_pass!(T, down 2, across 2, registers 128, holds);
        kronmult_mma_24<T in f32, f64> = mma_pass!(T, down 2, across 3, registers 96);
        kronmult_mma_32<T in f32, f64> = mma_pass!(T, down 2, across 4, registers 128);
        kronmult_mma_40<T in f32, f64> = mma_pass!(T, down 2, across 5, registers 168);
        kronmult_mma_48<T in f32, f64> = mma_pass!(T, down 2, across 6, registers 168);
        kronmult_mma_64<T in f64> = mma_pass!(T, down 2, across 8, registers 255);
        kronmult_mma_16_low<T in f32, f64> = mma_pass!(T, down 1, across 2, registers 72);
        kronmult_mma_24_low<T in f32> = mma_pass!(T, down 1, across 3, registers 96, holds);
        kronmult_mma_24_low<T in f64> = mma_pass!(T, down 1, across 3, registers 80);
        kronmult_mma_32_low<T in f32, f64> = mma_pass!(T, down 1, across 4, registers 80);
        kronmult_mma_40_low<T in f32, f64> = mma_pass!(T, down 1, across 5, registers 96);
        kronmult_mma_48_low<T in f32, f64> = mma_pass!(T, down 1, across 6, registers 96);
        kronmult_mma_56_low<T in f32, f64> = mma_pass!(T, down 1, across 7, registers 128);
        kronmult_mma_64_low<T in f32, f64> = mma_pass!(T, down 1, across 8, registers 128);
        kronmult_mma_96_low<T in f32, f64> = mma_pass!(T, down 1, across 12, registers 168);
        kronmult_mma_128_low<T in f32, f64> = mma_pass!(T, down 1, across 16, registers 255);
    }
    SumPassParams {
        kronmult_sum_8<T in f32> = sum_in_strips!(T, size 8, strips 4, registers 128);
        kronmult_sum_8<T in f64> = sum_in_strips!(T, size 8, strips 2, registers 128);
        kronmult_sum_10<T in f64> = sum_in_strips!(T, size 10, strips 1, registers 128);
        kronmult_sum_12<T in f32> = sum_in_strips!(T, size 12, strips 2, registers 168);
        kronmult_sum_12<T in f64> = sum_in_strips!(T, size 12, strips 1, registers 168);
        kronmult_sum_16<T in f32> = sum_in_strips!(T, size 16, strips 2, registers 255);
        kronmult_sum_16<T in f64> = sum_in_strips!(T, size 16, strips 1, registers 255);
        kronmult_sum_bands_16<T in f32, f64> = sum_in_bands!(T, across 2, width 16, blocks 2, holds true);
        kronmult_sum_bands_24<T in f32, f64> = sum_in_bands!(T, across 3, width 8, blocks 2, holds true);
        kronmult_sum_bands_32<T in f32, f64> = sum_in_bands!(T, across 4, width 8, blocks 2, holds false);
        kronmult_sum_bands_40<T in f32, f64> = sum_in_bands!(T, across 5, width 8, blocks 1, holds false);
    }
    ClusterPassParams {
        kronmult_block_5<T in f32, f64> = block_pass!(T, size 5, turns 3);
        kronmult_cluster_6<T in f32, f64> = cluster_pass!(T, size 6, cluster 8, rows 3, producers_start true);
        kronmult_cluster_7<T in f32, f64> = cluster_pass!(T, size 7, cluster 16, rows 2, producers_start false);
        kronmult_cluster_8<T in f64> = cluster_pass!(T, size 8, cluster 16, rows 1, producers_start false);
        kronmult_cluster_8<T in f32> = cluster_pass!(T, size 8, cluster 16, rows 2, producers_start false);
    }
    PlanesParams {
        kronmult_planes_56<T in f32, f64> = planes!(T, down 2, across 7);
        kronmult_planes_64<T in f32, f64> = planes!(T, down 2, across 8);
    }
    AssembledParams {
        kronmult_assembled_16<T in f32, f64> = assembled!(T, factors 1);
        kronmult_assembled_4<T in f32, f64> = assembled!(T, factors 2);
    }
    ShortParams {
        kronmult_short<T in f32, f64, c64, c128> = Short<T>;
    }
    ScaleParams {
        kronmult_diagonal<T in f32, f64, c64, c128> = Scale<T>;
    }
    SortParams {
        kronmult_index<K in Sort> = K;
    }
    TableParams {
        kronmult_index<K in Table> = K;
    }
    JoinParams {
        kronmult_join<T in f32, f64, c64, c128> = join!(T, dependent_launch false);
        kronmult_join_early<T in f32, f64> = join!(T, dependent_launch true);
    }
}
