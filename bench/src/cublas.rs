//! The peers: cuBLAS, cuBLASLt and CUDA graphs, loaded at run time and put on Ferrokern's stream.
//!
//! Handles and descriptors live until the process ends.

use std::any::TypeId;
use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::{from_ref, null_mut};

use anyhow::{Result, ensure};
use cudarc::cublas::sys as blas;
use cudarc::cublaslt::{result as lt, sys as lt_sys};
use cudarc::driver::sys as cuda;
use ferrokern::reference::Checked;
use ferrokern::{Array, Complex, Device, Element, View, bf16, f16};

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

pub struct Cublas {
    handle: blas::cublasHandle_t,
    lt_handle: lt_sys::cublasLtHandle_t,
    stream: cuda::CUstream,
    workspace: Array<u8>,
}

/// A batch of column-major matrices.
#[derive(Clone, Copy)]
struct ColumnMajor {
    address: *mut c_void,
    dtype: blas::cudaDataType,
    operation: blas::cublasOperation_t,
    /// Rows and columns, as stored.
    shape: [usize; 2],
    leading: isize,
    batch_stride: isize,
}

/// C = α·A·B + β·C. cuBLAS is column-major, so it is given Cᵀ = Bᵀ·Aᵀ.
pub struct Product<S> {
    operands: [ColumnMajor; 3],
    sizes: [usize; 3],
    batch: usize,
    scales: [S; 2],
    scale_dtype: blas::cudaDataType,
    compute: blas::cublasComputeType_t,
    /// Where cuBLASLt writes the result.
    result: *mut c_void,
}

fn types<T: Element>() -> (blas::cudaDataType, blas::cublasComputeType_t) {
    use blas::{cublasComputeType_t::*, cudaDataType::*};
    match TypeId::of::<T>() {
        id if id == TypeId::of::<f64>() => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
        // In the default math mode this never uses TF32.
        id if id == TypeId::of::<f32>() => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
        id if id == TypeId::of::<f16>() => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
        id if id == TypeId::of::<bf16>() => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
        id if id == TypeId::of::<Complex<f64>>() => (CUDA_C_64F, CUBLAS_COMPUTE_64F),
        id if id == TypeId::of::<Complex<f32>>() => (CUDA_C_32F, CUBLAS_COMPUTE_32F),
        id if id == TypeId::of::<i8>() => (CUDA_R_8I, CUBLAS_COMPUTE_32I),
        _ => (CUDA_R_32I, CUBLAS_COMPUTE_32I),
    }
}

impl ColumnMajor {
    /// The transpose of each matrix of a view with three axes.
    fn new<T: Element>(view: View<'_, T>) -> Self {
        let (shape, strides) = (view.shape(), view.strides());
        let (operation, shape, leading) = if strides[2] == 1 && strides[1] >= shape[2] as isize {
            (blas::cublasOperation_t::CUBLAS_OP_N, [shape[2], shape[1]], strides[1])
        } else {
            (blas::cublasOperation_t::CUBLAS_OP_T, [shape[1], shape[2]], strides[2])
        };
        Self {
            address: view.address() as _,
            dtype: types::<T>().0,
            operation,
            shape,
            leading: leading.max(shape[0] as isize),
            batch_stride: strides[0],
        }
    }
}

impl<S: Element> Product<S> {
    /// All three views have a batch axis. The arrays must outlive the product, and C is written.
    pub fn new<T: Element, C: Element>(
        alpha: f64,
        a: View<'_, T>,
        b: View<'_, T>,
        beta: f64,
        c: View<'_, C>,
    ) -> Self
    where
        S: Checked,
    {
        Self::scaled([alpha, beta].map(S::narrow), a, b, c)
    }

    /// The same, with α and β in their own type.
    pub fn scaled<T: Element, C: Element>(
        scales: [S; 2],
        a: View<'_, T>,
        b: View<'_, T>,
        c: View<'_, C>,
    ) -> Self {
        Self {
            operands: [ColumnMajor::new(b), ColumnMajor::new(a), ColumnMajor::new(c)],
            sizes: [c.shape()[2], c.shape()[1], a.shape()[2]],
            batch: c.shape()[0],
            scales,
            scale_dtype: types::<S>().0,
            compute: types::<T>().1,
            result: c.address() as _,
        }
    }

    /// Has cuBLASLt leave C alone and write to `result`, which has the same strides.
    pub fn writing<C: Element>(self, result: View<'_, C>) -> Self {
        Self { result: result.address() as _, ..self }
    }
}

impl Cublas {
    pub fn new(device: &Device) -> Result<Self> {
        // SAFETY: loads NVIDIA's libraries.
        let is_present = unsafe { blas::is_culib_present() && lt_sys::is_culib_present() };
        ensure!(
            is_present,
            "cannot load cuBLAS: put libcublas.so on LD_LIBRARY_PATH, or pass --no-peer"
        );
        let (stream, workspace, mut handle) =
            (crate::timer::stream(device)?, device.zeros([WORKSPACE_BYTES])?, null_mut());
        // SAFETY: the device has made its context current, and the workspace lives as long as `self`.
        unsafe {
            blas::cublasCreate_v2(&mut handle).result()?;
            blas::cublasSetStream_v2(handle, stream.cast()).result()?;
            blas::cublasSetWorkspace_v2(handle, workspace.address() as _, WORKSPACE_BYTES)
                .result()?;
        }
        Ok(Self { handle, lt_handle: lt::create_handle()?, stream, workspace })
    }

    pub fn gemm<S>(&self, product: &Product<S>) -> Result<()> {
        let ([a, b, c], [m, n, k]) = (product.operands, product.sizes.map(|size| size as i32));
        let [alpha, beta] = product.scales.each_ref().map(|scale| from_ref(scale).cast());
        let algorithm = blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
        // SAFETY: the operands describe live views.
        #[rustfmt::skip]
        let status = unsafe {
            if product.batch == 1 {
                blas::cublasGemmEx(
                    self.handle, a.operation, b.operation, m, n, k,
                    alpha, a.address, a.dtype, a.leading as _, b.address, b.dtype, b.leading as _,
                    beta, c.address, c.dtype, c.leading as _, product.compute, algorithm,
                )
            } else {
                blas::cublasGemmStridedBatchedEx(
                    self.handle, a.operation, b.operation, m, n, k,
                    alpha, a.address, a.dtype, a.leading as _, a.batch_stride as _,
                    b.address, b.dtype, b.leading as _, b.batch_stride as _,
                    beta, c.address, c.dtype, c.leading as _, c.batch_stride as _,
                    product.batch as _, product.compute, algorithm,
                )
            }
        };
        Ok(status.result()?)
    }

    pub fn handle(&self) -> blas::cublasHandle_t {
        self.handle
    }

    /// The product by cuBLASLt's first choice of algorithm. Fails if it has none.
    pub fn prepare_lt<'a, S>(
        &'a self,
        product: &'a Product<S>,
    ) -> Result<impl Fn() -> Result<()> + 'a> {
        use lt_sys::{
            cublasLtMatmulDescAttributes_t::*, cublasLtMatmulPreferenceAttributes_t::*,
            cublasLtMatrixLayoutAttribute_t::*,
        };
        fn value<V>(value: &V) -> *const c_void {
            from_ref(value).cast()
        }
        let [a, b, c] = product.operands;
        // SAFETY: the two bindings repeat the same C enums, and each attribute comes with its size.
        let (description, layouts, choice) = unsafe {
            let dtype = |dtype| transmute::<blas::cudaDataType, lt_sys::cudaDataType>(dtype);
            let compute = transmute::<blas::cublasComputeType_t, lt_sys::cublasComputeType_t>(
                product.compute,
            );
            let description = lt::create_matmul_desc(compute, dtype(product.scale_dtype))?;
            lt::set_matmul_desc_attribute(
                description,
                CUBLASLT_MATMUL_DESC_TRANSA,
                value(&a.operation),
                4,
            )?;
            lt::set_matmul_desc_attribute(
                description,
                CUBLASLT_MATMUL_DESC_TRANSB,
                value(&b.operation),
                4,
            )?;
            let layout = |of: ColumnMajor| -> Result<_> {
                let layout = lt::create_matrix_layout(
                    dtype(of.dtype),
                    of.shape[0] as _,
                    of.shape[1] as _,
                    of.leading as _,
                )?;
                lt::set_matrix_layout_attribute(
                    layout,
                    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                    value(&(product.batch as i32)),
                    4,
                )?;
                lt::set_matrix_layout_attribute(
                    layout,
                    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                    value(&of.batch_stride),
                    8,
                )?;
                Ok(layout)
            };
            let (layouts, preference) =
                ([layout(a)?, layout(b)?, layout(c)?], lt::create_matmul_pref()?);
            lt::set_matmul_pref_attribute(
                preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                value(&WORKSPACE_BYTES),
                8,
            )?;
            let [of_a, of_b, of_c] = layouts;
            (
                description,
                layouts,
                lt::get_matmul_algo_heuristic(
                    self.lt_handle,
                    description,
                    of_a,
                    of_b,
                    of_c,
                    of_c,
                    preference,
                )?,
            )
        };
        let [alpha, beta] = product.scales.each_ref().map(value);
        // SAFETY: the operands describe live views, and the algorithm was chosen for them.
        #[rustfmt::skip]
        let call = move || Ok(unsafe {
            lt::matmul(
                self.lt_handle, description, alpha, beta, a.address, layouts[0], b.address, layouts[1],
                c.address, layouts[2], product.result, layouts[2], &choice.algo,
                self.workspace.address() as _, WORKSPACE_BYTES, self.stream.cast(),
            )
        }?);
        Ok(call)
    }

    /// Records what `queue` queues, and returns a call that replays it as one graph.
    pub fn graph(&self, queue: impl Fn() -> Result<()>) -> Result<impl Fn() -> Result<()>> {
        // Loading kernels is not allowed during a capture.
        queue()?;
        let (stream, mut graph, mut executable) = (self.stream, null_mut(), null_mut());
        // SAFETY: the stream is live, and leaves capture mode whatever `queue` returns.
        unsafe {
            cuda::cuStreamBeginCapture_v2(
                stream,
                cuda::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            )
            .result()?;
            let queued = queue();
            cuda::cuStreamEndCapture(stream, &mut graph).result()?;
            queued?;
            cuda::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result()?;
        }
        // SAFETY: the caller keeps the recorded operands alive.
        Ok(move || Ok(unsafe { cuda::cuGraphLaunch(executable, stream) }.result()?))
    }
}
