//! The list of every kernel that is built. It yields the GPU's entry points, and the tables that the
//! host's planners choose from and its tests walk through.

use half::{bf16, f16};

use self::pairs::*;
use crate::arch::{F64Sm80, F64Sm90, Half};
use crate::elementwise::functions::*;
use crate::elementwise::{CopyTiles, CopyTilesParams, Map, MapParams};
use crate::empty::{Empty, EmptyParams};
use crate::gemm::layouts::{NN, NT, Strided, TN, TT};
use crate::gemm::tuning::*;
use crate::gemm::*;
use crate::kernel::{Listed, Variant};
use crate::kronmult::{Join, JoinParams, Pass, PassParams};
use crate::linalg::lu::*;
use crate::linalg::newton::*;
use crate::linalg::triangular::*;
use crate::operator::{Add, Div, Max, Min, Mul, Sub};
use crate::reduce::*;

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

/// `name<T in a, b> = Kernel<T>;` makes the entry points `name_a` and `name_b`.
macro_rules! variants {
    ($($params:ty { $($name:ident<$each:ident in $($choice:ident),+> = $kernel:ty;)+ })+) => {
        $(impl Listed for $params {
            const VARIANTS: &'static [Variant<Self>] = {
                // A static is compiled here, once, and a constant in every crate that uses it.
                static LIST: &[Variant<$params>] = &[$($({

                type $each = $choice;

                /// # Safety
                /// As for [`crate::kernel::Kernel::run`].
                #[cfg(target_os = "cuda")]
                #[unsafe(export_name = concat!(stringify!($name), "_", stringify!($choice)))]
                unsafe extern "ptx-kernel" fn entry(params: &$params, first_block: u64) {
                    crate::kernel::enter::<$kernel>(params, first_block);
                }

                Variant::of::<$kernel>(concat!(stringify!($name), "_", stringify!($choice)))
            },)+)+];
                LIST
            };
        })+

        /// The name and the target of every variant.
        pub fn all() -> impl Iterator<Item = (&'static str, crate::arch::Target)> {
            core::iter::empty()$(.chain(<$params>::VARIANTS.iter().map(|v| (v.name, v.target))))+
        }
    };
}

variants! {
    EmptyParams {
        kernel<K in Empty> = K;
    }
    ReduceParams {
        reduce_sum<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Fold<Add>>;
        reduce_product<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Fold<Mul>>;
        reduce_min<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Fold<Min>>;
        reduce_max<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Fold<Max>>;
        reduce_argmin<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, ArgMin>;
        reduce_argmax<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, ArgMax>;
        reduce_mean<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Mean>;
        reduce_dot<T in f64, f32, f16, bf16, i32, i64> = Reduce<T, Dot>;
        reduce_norm<T in f32, f16, bf16, i32, i64> = Reduce<T, Norm>;
        reduce_norm<T in f64> = Reduce<T, ScaledNorm>;
    }
    MapParams {
        map_add<T in f64, f32, f16, bf16, i32, i64> = Map<T, Binary<Add>>;
        map_sub<T in f64, f32, f16, bf16, i32, i64> = Map<T, Binary<Sub>>;
        map_mul<T in f64, f32, f16, bf16, i32, i64> = Map<T, Binary<Mul>>;
        map_div<T in f64, f32, f16, bf16, i32, i64> = Map<T, Binary<Div>>;
        map_min<T in f64, f32, f16, bf16, i32, i64> = Map<T, Binary<Min>>;
        map_max<T in f64, f32, f16, bf16, i32, i64> = Map<T, Binary<Max>>;
        map_axpby<T in f64, f32, f16, bf16, i32, i64> = Map<T, Axpby>;
        map_neg<T in f64, f32, f16, bf16, i32, i64> = Map<T, Unary<Neg>>;
        map_abs<T in f64, f32, f16, bf16, i32, i64> = Map<T, Unary<Abs>>;
        map_sqrt<T in f64, f32, f16, bf16> = Map<T, Unary<Sqrt>>;
        map_exp<T in f64, f32, f16, bf16> = Map<T, Unary<Exp>>;
        map_log<T in f64, f32, f16, bf16> = Map<T, Unary<Log>>;
        map_tanh<T in f64, f32, f16, bf16> = Map<T, Unary<Tanh>>;
        map_cast_f64<U in f32, f16, bf16, i32, i64> = Map<f64, CastTo<U>>;
        map_cast_f32<U in f64, f16, bf16, i32, i64> = Map<f32, CastTo<U>>;
        map_cast_f16<U in f64, f32, bf16, i32, i64> = Map<f16, CastTo<U>>;
        map_cast_bf16<U in f64, f32, f16, i32, i64> = Map<bf16, CastTo<U>>;
        map_cast_i32<U in f64, f32, f16, bf16, i64> = Map<i32, CastTo<U>>;
        map_cast_i64<U in f64, f32, f16, bf16, i32> = Map<i64, CastTo<U>>;
        map_copy<T in u8, f16, i32, i64> = Map<T, Identity>;
    }
    CopyTilesParams {
        map_copy_tiles<T in u8, f16, i32, i64> = CopyTiles<T>;
    }
    GemmParams {
        gemm_f64_large<L in NN, NT, TN, TT, Strided> = Gemm<F64Large, L>;
        gemm_f64_small<L in NN, NT, TN, TT, Strided> = Gemm<F64Small, L>;
        gemm_f64_layered<L in NN, NT, TN, TT, Strided> = Gemm<F64SlicedK, L>;
        gemm_f64_portable<L in NN, NT, TN, TT, Strided> = Gemm<F64Portable, L>;
        gemm_f32_large<L in NN, NT, TN, TT, Strided> = Gemm<F32Large, L>;
        gemm_f32_small<L in NN, NT, TN, TT, Strided> = Gemm<F32Small, L>;
        gemm_i32<L in Strided> = Gemm<I32Small, L>;
        gemm_i64<L in Strided> = Gemm<I64Small, L>;
        gemm_f64_skinny<L in NN, NT, Strided> = Gemm<Skinny<F64Sm90>, L>;
        gemm_f32_skinny<L in NN, NT, Strided> = Gemm<F32Skinny, L>;
        gemm_skinny<M in f16_f16, bf16_bf16, i8_i8> = Gemm<Skinny<M>, NT>;
        gemm_small<M in f16_f16, bf16_bf16, i8_i8, i8_u8, u8_i8, u8_u8> = Gemm<Packed<M, 2>, NT>;
        gemm_large<M in f16_f16, bf16_bf16, i8_i8, i8_u8, u8_i8, u8_u8> = Gemm<Packed<M, 4>, NT>;
        gemm_dots<T in f64, f32, i64, i32, f16, bf16, i8, u8> = Gemv<T, T, 8>;
        gemm_dots_long<T in f64, f32, f16, bf16> = Gemv<T, T, 32>;
        gemm_dots_i8<B in u8> = Gemv<i8, B, 8>;
        gemm_dots_u8<B in i8> = Gemv<u8, B, 8>;
        gemm_tiny_4<T in f64, f32, i64, i32, f16, bf16, i8, u8> = Tiny<T, T, 4, 1, 4>;
        gemm_tiny_8<T in f64, f32, f16, bf16> = Tiny<T, T, 4, 2, 4>;
        gemm_tiny_16<T in f64, f32, i64, i32, f16, bf16, i8, u8> = Tiny<T, T, 8, 2, 4>;
        gemm_tiny_16_i8<B in u8> = Tiny<i8, B, 8, 2, 4>;
        gemm_tiny_16_u8<B in i8> = Tiny<u8, B, 8, 2, 4>;
        gemm_tiny_24<T in f64, f32> = Tiny<T, T, 4, 6, 4>;
        gemm_tiny_32<T in f64, f32> = Tiny<T, T, 8, 4, 4>;
        gemm_tiny_40<T in f32> = Tiny<T, T, 8, 5, 4>;
        gemm_tiny_48<T in f32> = Tiny<T, T, 8, 6, 4>;
        gemm_tiny_56<T in f32> = Tiny<T, T, 8, 7, 4>;
    }
    WarpSpecializedParams {
        gemm_f64_streamed<L in NN, NT, TN, TT> = WarpSpecialized<F64Consumer<L>>;
        gemm_f32_streamed<L in TN> = WarpSpecialized<F32Consumer<L>>;
        gemm_f16_streamed_256<L in NN, NT, TN, TT> = WarpSpecialized<Wgmma<Half<f16>, L, 32, 2>>;
        gemm_f16_streamed_128<L in NN, NT, TN, TT> = WarpSpecialized<Wgmma<Half<f16>, L, 16, 1>>;
        gemm_f16_streamed_64<L in NN, NT, TN, TT> = WarpSpecialized<Wgmma<Half<f16>, L, 8, 1>>;
        gemm_bf16_streamed_256<L in NN, NT, TN, TT> = WarpSpecialized<Wgmma<Half<bf16>, L, 32, 2>>;
        gemm_bf16_streamed_128<L in NN, NT, TN, TT> = WarpSpecialized<Wgmma<Half<bf16>, L, 16, 1>>;
        gemm_bf16_streamed_64<L in NN, NT, TN, TT> = WarpSpecialized<Wgmma<Half<bf16>, L, 8, 1>>;
        gemm_streamed_256<M in i8_i8, i8_u8, u8_i8, u8_u8> = WarpSpecialized<Wgmma<M, NT, 32, 2>>;
        gemm_streamed_64<M in i8_i8, i8_u8, u8_i8, u8_u8> = WarpSpecialized<Wgmma<M, NT, 8, 1>>;
    }
    SplitKParams {
        gemm_join<T in f32, f64, i64, i32, f16, bf16> = SplitKReduction<T, false>;
        gemm_join_early<T in f32, f64, i64, i32, f16, bf16> = SplitKReduction<T, true>;
    }
    NewtonParams {
        newton_2<T in f64> = Newton<Patches<T, 1, 2, 2>>;
        newton_4<T in f32, f64> = Newton<Patches<T, 1, 4, 4>>;
        newton_8<T in f32, f64> = Newton<Patches<T, 2, 4, 4>>;
        newton_16<T in f32> = Newton<Patches<T, 4, 4, 4>>;
        newton_24<T in f32> = Newton<Patches<T, 4, 6, 4>>;
        newton_32<T in f32> = Newton<Patches<T, 4, 8, 4>>;
        newton_48<T in f32> = Newton<Patches<T, 8, 6, 4>>;
        newton_56<T in f32> = Newton<Patches<T, 8, 7, 4>>;
        newton_64<T in f32> = Newton<Patches<T, 8, 8, 4>>;
        newton_96<T in f32> = Newton<Patches<T, 16, 6, 8>>;
        newton_128<T in f32> = Newton<Patches<T, 16, 8, 8>>;
        newton_16_f64<M in F64Sm80, F64Sm90> = Newton<Strips<f64, M, 2, 2>>;
        newton_24_f64<M in F64Sm90> = Newton<Strips<f64, M, 3, 3>>;
        newton_32_f64<M in F64Sm80, F64Sm90> = Newton<Strips<f64, M, 4, 4>>;
        newton_40_f64<M in F64Sm90> = Newton<Strips<f64, M, 5, 5>>;
        newton_48_f64<M in F64Sm80, F64Sm90> = Newton<Strips<f64, M, 6, 6>>;
        newton_56_f64<M in F64Sm80, F64Sm90> = Newton<Strips<f64, M, 7, 7>>;
        newton_64_f64<M in F64Sm80, F64Sm90> = Newton<Strips<f64, M, 8, 8>>;
        newton_96_f64<M in F64Sm80, F64Sm90> = Newton<Strips<f64, M, 12, 4>>;
        newton_128_f64<M in F64Sm90> = Newton<Strips<f64, M, 16, 4, 4>>;
        newton_16_f32<M in F64Sm90> = Newton<Strips<f32, M, 2, 2>>;
        newton_24_f32<M in F64Sm90> = Newton<Strips<f32, M, 3, 3>>;
        newton_32_f32<M in F64Sm90> = Newton<Strips<f32, M, 4, 4>>;
        newton_40_f32<M in F64Sm90> = Newton<Strips<f32, M, 5, 5>>;
        newton_48_f32<M in F64Sm90> = Newton<Strips<f32, M, 6, 6>>;
        newton_56_f32<M in F64Sm90> = Newton<Strips<f32, M, 7, 7>>;
        newton_64_f32<M in F64Sm90> = Newton<Strips<f32, M, 8, 8>>;
        newton_96_f32<M in F64Sm90> = Newton<Strips<f32, M, 12, 4>>;
    }
    PickParams {
        newton_pick<T in f32, f64> = Pick<T>;
    }
    JudgeParams {
        newton_judge<T in f32, f64> = Judge<T>;
    }
    RemeasureParams {
        newton_remeasure<T in f32, f64> = Remeasure<T>;
    }
    ConfirmParams {
        newton_confirm<T in f32, f64> = Confirm<T>;
    }
    ColdStartParams {
        newton_cold_start<T in f32, f64> = ColdStart<T>;
    }
    InvertParams {
        lu_invert_4<T in f32, f64> = Eliminate<InvertParams, T, 2, 4, 1>;
        lu_invert_8<T in f32> = Eliminate<InvertParams, T, 2, 8, 1>;
        lu_invert_8<T in f64> = Eliminate<InvertParams, T, 1, 8, 1>;
        lu_invert_16<T in f32, f64> = Eliminate<InvertParams, T, 1, 16, 1>;
        lu_invert_24<T in f32, f64> = Eliminate<InvertParams, T, 1, 24, 1>;
        lu_invert_32<T in f32, f64> = Eliminate<InvertParams, T, 1, 32, 1>;
        lu_invert_48<T in f32, f64> = Eliminate<InvertParams, T, 2, 24, 2>;
        lu_invert_56<T in f32, f64> = Eliminate<InvertParams, T, 2, 28, 2>;
        lu_invert_64<T in f32, f64> = Eliminate<InvertParams, T, 2, 32, 2>;
        lu_invert_96<T in f32, f64> = Eliminate<InvertParams, T, 3, 24, 4>;
        lu_invert_128<T in f32> = Eliminate<InvertParams, T, 2, 32, 4>;
        lu_invert_128<T in f64> = Eliminate<InvertParams, T, 4, 16, 8>;
    }
    FactorParams {
        lu_factor_4<T in f32, f64> = Eliminate<FactorParams, T, 1, 4, 1>;
        lu_factor_8<T in f32, f64> = Eliminate<FactorParams, T, 1, 8, 1>;
        lu_factor_16<T in f32, f64> = Eliminate<FactorParams, T, 1, 16, 1>;
        lu_factor_24<T in f32, f64> = Eliminate<FactorParams, T, 1, 24, 1>;
        lu_factor_32<T in f32, f64> = Eliminate<FactorParams, T, 1, 32, 1>;
        lu_factor_48<T in f32, f64> = Eliminate<FactorParams, T, 2, 24, 2>;
        lu_factor_56<T in f32, f64> = Eliminate<FactorParams, T, 2, 28, 2>;
        lu_factor_64<T in f32, f64> = Eliminate<FactorParams, T, 2, 32, 2>;
        lu_factor_96<T in f32, f64> = Eliminate<FactorParams, T, 3, 24, 4>;
        lu_factor_128<T in f32> = Eliminate<FactorParams, T, 2, 32, 4>;
        lu_factor_128<T in f64> = Eliminate<FactorParams, T, 4, 16, 8>;
    }
    PanelParams {
        lu_panel_256<T in f32, f64> = FactorPanel<T, 256>;
        lu_panel_1024<T in f32, f64> = FactorPanel<T, 1024>;
    }
    SwapRowsParams {
        lu_swap_rows<T in f32, f64> = SwapRows<T>;
    }
    PermuteParams {
        lu_permute<T in f32, f64> = Permute<T>;
    }
    TrsvParams {
        lu_trsv_4<T in f32, f64> = Trsv<T, 4>;
        lu_trsv_8<T in f32, f64> = Trsv<T, 8>;
        lu_trsv_16<T in f32, f64> = Trsv<T, 16>;
        lu_trsv_32<T in f32, f64> = Trsv<T, 32>;
        lu_trsv_64<T in f32, f64> = Trsv<T, 64>;
        lu_trsv_128<T in f32, f64> = Trsv<T, 128>;
        lu_trsv_256<T in f32, f64> = Trsv<T, 256>;
    }
    TrsmParams {
        lu_trsm<T in f32, f64> = Trsm<T>;
    }
    RowMeansParams {
        lu_row_means<T in f32, f64> = RowMeans<T>;
    }
    AssessParams {
        lu_assess<T in f32, f64> = Assess<T>;
    }
    DeterminantParams {
        lu_determinant<T in f32, f64> = Determinant<T>;
    }
    PassParams {
        kronmult_2_paired<T in f32, f64> = Pass<T, 2, 4, 8, 896>;
        kronmult_3_paired<T in f32, f64> = Pass<T, 3, 1, 3, 768>;
        kronmult_4_paired<T in f32, f64> = Pass<T, 4, 1, 4, 768>;
        kronmult_5_paired<T in f32, f64> = Pass<T, 5, 1, 5, 640>;
        kronmult_6_paired<T in f32, f64> = Pass<T, 6, 1, 6, 512>;
        kronmult_7_paired<T in f32, f64> = Pass<T, 7, 1, 7, 384>;
        kronmult_8_paired<T in f32, f64> = Pass<T, 8, 1, 8, 384>;
        kronmult_4_wide<T in f32, f64> = Pass<T, 4, 2, 8, 512>;
        kronmult_2_line<T in f32, f64> = Pass<T, 2, 0, 1, 1024>;
        kronmult_4_line<T in f32, f64> = Pass<T, 4, 0, 1, 1024>;
        kronmult_6_line<T in f32, f64> = Pass<T, 6, 0, 1, 1024>;
        kronmult_8_line<T in f32, f64> = Pass<T, 8, 0, 1, 1024>;
        kronmult_8_lines<T in f32, f64> = Pass<T, 8, 0, 4, 512>;
        kronmult_10_line<T in f32, f64> = Pass<T, 10, 0, 1, 1024>;
        kronmult_10_lines<T in f32, f64> = Pass<T, 10, 0, 3, 512>;
        kronmult_16_lines<T in f32, f64> = Pass<T, 16, 0, 2, 512>;
    }
    JoinParams {
        kronmult_join<T in f32, f64> = Join<T, false>;
        kronmult_join_early<T in f32, f64> = Join<T, true>;
    }
}
