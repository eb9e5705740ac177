//! libNVVM, which optimises IR and writes PTX.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;
use std::{fs, ptr};

use anyhow::{Context, Result, bail, ensure};
use libloading::{Library, Symbol};

use crate::tools::Tools;

/// `link.ll`, and the functions by which `cuda_std` reads special registers.
pub static LINKED_IR: LazyLock<String> = LazyLock::new(|| {
    let reader = |function: &str, register: &str| {
        format!(
            "declare i32 @llvm.nvvm.read.ptx.sreg.{register}()\n\
             define linkonce_odr i32 @__nvvm_{function}() alwaysinline {{\n\
             %value = call i32 @llvm.nvvm.read.ptx.sreg.{register}()\n\
             ret i32 %value\n}}\n"
        )
    };
    let mut ir = include_str!("link.ll").to_owned() + &reader("warp_size", "warpsize");
    for (function, register) in [
        ("thread_idx", "tid"),
        ("block_dim", "ntid"),
        ("block_idx", "ctaid"),
        ("grid_dim", "nctaid"),
    ] {
        for axis in ["x", "y", "z"] {
            ir += &reader(&format!("{function}_{axis}"), &format!("{register}.{axis}"));
        }
    }
    ir
});

/// Current LLVM IR is read only from `compute_100` up; the PTX is retargeted afterwards. Without
/// `-fma=0`, products and sums that the source keeps apart would be fused.
pub const OPTIONS: [&CStr; 2] = [c"-arch=compute_100", c"-fma=0"];

type Program = *mut c_void;
type Create = unsafe extern "C" fn(*mut Program) -> c_int;
type AddModule = unsafe extern "C" fn(Program, *const u8, usize, *const c_char) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetText = unsafe extern "C" fn(Program, *mut u8) -> c_int;

pub struct Nvvm {
    library: Library,
    libdevice: Vec<u8>,
}

impl Nvvm {
    pub fn open(tools: &Tools) -> Result<Self> {
        // SAFETY: NVIDIA's library, whose initialisers ask nothing of the caller.
        let library = unsafe { Library::new(&tools.libnvvm) }.context("cannot load libNVVM")?;
        Ok(Self { library, libdevice: fs::read(&tools.libdevice)? })
    }

    pub fn compile(&self, ir: &str) -> Result<String> {
        let mut program = ptr::null_mut();
        // SAFETY: the signatures are those of nvvm.h, and the program lives until the last line.
        unsafe {
            ensure!(
                self.get::<Create>("nvvmCreateProgram")?(&mut program) == 0,
                "NVVM cannot start"
            );
            let ptx = self.compile_in(program, ir);
            self.get::<Create>("nvvmDestroyProgram")?(&mut program);
            ptx
        }
    }

    /// # Safety
    /// `program` must be live and empty.
    unsafe fn compile_in(&self, program: Program, ir: &str) -> Result<String> {
        let modules = [
            ("nvvmAddModuleToProgram", ir.as_bytes(), c"kernel"),
            ("nvvmAddModuleToProgram", LINKED_IR.as_bytes(), c"link.ll"),
            ("nvvmLazyAddModuleToProgram", &self.libdevice, c"libdevice"),
        ];
        let options = OPTIONS.map(CStr::as_ptr);
        // SAFETY: the signatures are those of nvvm.h, and each buffer comes with its length.
        unsafe {
            for (function, module, name) in modules {
                let status = self.get::<AddModule>(function)?(
                    program,
                    module.as_ptr(),
                    module.len(),
                    name.as_ptr(),
                );
                ensure!(status == 0, "NVVM refuses {name:?} with status {status}");
            }
            match self.get::<Compile>("nvvmCompileProgram")?(
                program,
                options.len() as c_int,
                options.as_ptr(),
            ) {
                0 => self.text(program, "nvvmGetCompiledResult"),
                status => bail!(
                    "NVVM fails with status {status}:\n{}",
                    self.text(program, "nvvmGetProgramLog")?
                ),
            }
        }
    }

    /// # Safety
    /// `program` must be live, and `getter` a function that has a `…Size` twin.
    unsafe fn text(&self, program: Program, getter: &str) -> Result<String> {
        let mut size = 0;
        // SAFETY: the buffer has the size that NVVM asks for.
        let bytes = unsafe {
            self.get::<GetSize>(&format!("{getter}Size"))?(program, &mut size);
            let mut bytes = vec![0; size.max(1)];
            self.get::<GetText>(getter)?(program, bytes.as_mut_ptr());
            bytes
        };
        Ok(CStr::from_bytes_until_nul(&bytes)?.to_string_lossy().into_owned())
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn get<F>(&self, name: &str) -> Result<Symbol<'_, F>> {
        // SAFETY: the caller's contract.
        unsafe { self.library.get(name) }.with_context(|| format!("libNVVM lacks {name}"))
    }
}
