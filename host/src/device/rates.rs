//! How fast a card moves bytes and multiplies, from its data sheet.

use ferrokern_kernels::scalar::Dtype;

/// What the driver tells of a card.
#[derive(Clone, Copy, Debug)]
pub struct Datasheet<'a> {
    /// The product's name.
    pub name: &'a str,
    /// 86 for sm_86.
    pub architecture: u32,
    /// Streaming multiprocessors.
    pub multiprocessors: u32,
    /// Their highest clock rate.
    pub megahertz: u32,
    /// The peak bandwidth of its memory.
    pub gigabytes_per_second: u32,
    /// How many times faster f32 is than f64, without the tensor cores.
    pub f64_slowdown: u32,
}

/// Cards that have the chip of an H100, with most of its f64 units turned off.
const WITHOUT_F64: [&str; 2] = ["H20", "H800"];

/// Peak rates, for each cycle of the multiprocessors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rates {
    /// Bytes that the card's memory moves.
    pub memory_bytes: u32,
    /// Multiply-adds of f64 in one multiprocessor, on its tensor cores if they are faster.
    pub f64: u32,
    /// Those of f32.
    pub f32: u32,
    /// Those of f16 or bf16 on the tensor cores, with the instructions that the kernels have for it.
    pub half: u32,
}

impl Rates {
    pub fn new(sheet: &Datasheet) -> Self {
        let is_named = |model| sheet.name.split([' ', '-']).any(|word| word == model);
        let (f64, f32, half) = match sheet.architecture {
            80 => (64, 64, 1024),
            90 => (128, 128, if is_named("H20") { 512 } else { 2048 }),
            100..110 => (64, 128, 1024),
            _ => (64, 128, 512),
        };
        let has_few_units = sheet.f64_slowdown > 2 || WITHOUT_F64.into_iter().any(is_named);
        // A card that shares the host's memory may report no bandwidth.
        let memory_bytes = 1000 * sheet.gigabytes_per_second / sheet.megahertz.max(1);
        let memory_bytes = memory_bytes.max(sheet.multiprocessors);
        Self { memory_bytes, f64: if has_few_units { 2 } else { f64 }, f32, half }
    }

    /// Multiply-adds of this type in one multiprocessor.
    pub fn multiply_adds(&self, dtype: Dtype) -> u32 {
        match dtype {
            Dtype::F64 => self.f64,
            Dtype::C64 | Dtype::C128 => self.multiply_adds(dtype.real()) / 4,
            Dtype::F32 | Dtype::I32 | Dtype::I64 => self.f32,
            Dtype::F16 | Dtype::Bf16 => self.half,
            Dtype::I8 | Dtype::U8 => 2 * self.half,
        }
    }

    /// Whether f32 work may be done in f64 at little cost.
    pub fn has_fast_f64(&self) -> bool {
        2 * self.f64 >= self.f32
    }
}
