//! The part of XLA's foreign function interface, `xla/ffi/api/c_api.h` in version 0.3, that is in use.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use ferrokern::dynamic::Dtype;

const VERSION: [c_int; 2] = [0, 3];
const METADATA_EXTENSION: c_int = 1;
const STRING_ATTRIBUTE: c_int = 4;

pub const INVALID_ARGUMENT: c_int = 3;
pub const RESOURCE_EXHAUSTED: c_int = 8;
pub const INTERNAL: c_int = 13;

/// An `XLA_FFI_Error`, or null for success.
pub type Status = *mut c_void;

/// How every struct starts: its size, and its first extension.
#[repr(C)]
struct Header(usize, *const Extension);

#[repr(C)]
struct Extension {
    size: usize,
    kind: c_int,
    next: *const Self,
    /// Only the metadata extension has it.
    metadata: *mut Metadata,
}

#[repr(C)]
struct Version(Header, [c_int; 2]);

#[repr(C)]
struct Metadata {
    size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct CreateError(Header, *const c_char, c_int);

/// The arguments of a function that tells one thing about a call.
#[repr(C)]
struct Query<T>(Header, *mut c_void, T);

#[repr(C)]
struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    create_error: unsafe extern "C" fn(*mut CreateError) -> Status,
    unused: [*const c_void; 3],
    stream: unsafe extern "C" fn(*mut Query<*mut c_void>) -> Status,
    also_unused: [*const c_void; 12],
    device_ordinal: unsafe extern "C" fn(*mut Query<i32>) -> Status,
}

/// A dense, row-major array.
#[repr(C)]
pub struct Buffer {
    header: Header,
    dtype: c_int,
    pub data: *mut u8,
    rank: i64,
    shape: *const i64,
}

/// The arguments or the results, which are all buffers.
#[repr(C)]
pub struct Buffers {
    header: Header,
    len: i64,
    kinds: *const c_int,
    buffers: *const &'static Buffer,
}

#[repr(C)]
struct Text(*const u8, usize);

#[repr(C)]
struct Attributes {
    header: Header,
    len: i64,
    kinds: *const c_int,
    names: *const &'static Text,
    values: *const *const c_void,
}

/// Only XLA makes one, so its pointers are good for as long as it is borrowed.
#[repr(C)]
pub struct CallFrame {
    header: Header,
    api: *const Api,
    context: *mut c_void,
    stage: c_int,
    pub arguments: Buffers,
    pub results: Buffers,
    attributes: Attributes,
}

/// # Safety
/// There must be so many, unless that is none.
unsafe fn slice<'a, T>(start: *const T, len: i64) -> &'a [T] {
    // SAFETY: the caller's contract.
    if len > 0 { unsafe { std::slice::from_raw_parts(start, len as usize) } } else { &[] }
}

impl Buffer {
    pub fn shape(&self) -> &[i64] {
        // SAFETY: it has an entry for each axis.
        unsafe { slice(self.shape, self.rank) }
    }

    pub fn dtype(&self) -> Option<Dtype> {
        let codes = [
            (10, Dtype::F16),
            (11, Dtype::F32),
            (12, Dtype::F64),
            (15, Dtype::C64),
            (16, Dtype::Bf16),
            (18, Dtype::C128),
        ];
        codes.into_iter().find(|&(code, _)| code == self.dtype).map(|(_, dtype)| dtype)
    }
}

impl Buffers {
    pub fn all(&self) -> &[&Buffer] {
        // SAFETY: there are so many.
        unsafe { slice(self.buffers, self.len) }
    }
}

impl CallFrame {
    /// Answers, if XLA only asks what the handler is. Tells whether it does.
    pub fn describes_handler(&self) -> bool {
        let extension = self.header.1;
        // SAFETY: an extension is live, and one of this kind points at metadata to fill in.
        unsafe {
            let asks = !extension.is_null() && (*extension).kind == METADATA_EXTENSION;
            if asks {
                let metadata = &mut *(*extension).metadata;
                metadata.version = Version(Header(size_of::<Version>(), null_mut()), VERSION);
                metadata.traits = 0;
            }
            asks
        }
    }

    /// The attribute of this name, if it is a string.
    pub fn text(&self, name: &str) -> Option<&[u8]> {
        let Attributes { len, kinds, names, values, .. } = self.attributes;
        // SAFETY: each list has so many entries, and the value of a string is a span of bytes.
        unsafe {
            let bytes = |text: &Text| slice(text.0, text.1 as i64);
            let at = slice(names, len).iter().position(|own| bytes(own) == name.as_bytes())?;
            (slice(kinds, len)[at] == STRING_ATTRIBUTE)
                .then(|| bytes(&*slice(values, len)[at].cast()))
        }
    }

    /// The index of the GPU, and its `CUstream`.
    pub fn gpu_and_stream(&self) -> Result<(usize, *mut c_void), Status> {
        let header = || Header(size_of::<Query<usize>>(), null_mut());
        let (mut gpu, mut stream) =
            (Query(header(), self.context, 0), Query(header(), self.context, null_mut()));
        // SAFETY: each writes its one answer.
        let statuses =
            unsafe { [((*self.api).device_ordinal)(&mut gpu), ((*self.api).stream)(&mut stream)] };
        statuses
            .into_iter()
            .find(|status| !status.is_null())
            .map_or(Ok((gpu.2 as usize, stream.2)), Err)
    }

    pub fn error(&self, code: c_int, message: &str) -> Status {
        let message = CString::new(message).unwrap_or_default();
        let mut arguments =
            CreateError(Header(size_of::<CreateError>(), null_mut()), message.as_ptr(), code);
        // SAFETY: it copies the message.
        unsafe { ((*self.api).create_error)(&mut arguments) }
    }
}
