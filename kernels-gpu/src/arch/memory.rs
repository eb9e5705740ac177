//! Pointers to global and shared memory. The alignment of `T` sets the width of an access.

#[cfg(target_os = "cuda")]
use core::arch::asm;
use core::marker::PhantomData;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;

// Rust cannot name an address space, so `ferrokern-build` links these in from its `link.ll`.
#[cfg(target_os = "cuda")]
unsafe extern "C" {
    fn ferrokern_global_pointer(address: u64) -> *mut u8;
    fn ferrokern_shared_pointer(offset: u32) -> *mut u8;
    fn ferrokern_shared_address(offset: u32) -> u32;
    fn ferrokern_shared_pointer_at(address: u32) -> *mut u8;
}

/// What L2 and memory move at a time.
pub const SECTOR_BYTES: u32 = 32;

/// What a [prefetch](Global::prefetch) can be relied on to bring: half a line of the caches.
pub const PREFETCH_BYTES: u32 = 64;

/// A pointer to global memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Global<T> {
    address: u64,
    element: PhantomData<T>,
}

// SAFETY: it is a `u64`, and any address may be held.
unsafe impl<T> bytemuck::Zeroable for Global<T> {}
// SAFETY: as above.
unsafe impl<T: Copy + 'static> bytemuck::Pod for Global<T> {}

impl<T: Copy> Global<T> {
    /// Points at a device address.
    pub const fn new(address: u64) -> Self {
        Self { address, element: PhantomData }
    }

    /// The device address.
    pub const fn address(self) -> u64 {
        self.address
    }

    /// Moves by `count` elements. The result may lie outside the buffer as long as it is not used.
    pub const fn offset(self, count: i64) -> Self {
        Self::new(self.address.wrapping_add_signed(count.wrapping_mul(size_of::<T>() as i64)))
    }

    /// The same address, as a pointer to `U`.
    pub const fn cast<U: Copy>(self) -> Global<U> {
        Global::new(self.address)
    }

    /// The same pointer, [computed here](super::computed_here).
    pub(crate) fn computed_here(self) -> Self {
        Self::new(super::computed_here(self.address as i64) as u64)
    }

    /// Whether a `U` may be accessed here.
    pub const fn is_aligned_for<U>(self) -> bool {
        self.address.is_multiple_of(align_of::<U>() as u64)
    }

    /// Reads the value.
    ///
    /// # Safety
    /// The pointer must be aligned, inside a buffer, and at a valid `T`.
    pub unsafe fn load(self) -> T {
        backend! {
            gpu: *ferrokern_global_pointer(self.address).cast::<T>(),
            simulator: simulated::load_global(self.address),
        }
    }

    /// Writes the value.
    ///
    /// # Safety
    /// The pointer must be aligned and inside a buffer, and no other thread may be using it.
    /// `T` must have no padding.
    pub unsafe fn store(self, value: T) {
        backend! {
            gpu: *ferrokern_global_pointer(self.address).cast::<T>() = value,
            simulator: simulated::store_global(self.address, value),
        }
    }

    /// Asks for the bytes around the pointer to be brought into L2.
    ///
    /// # Safety
    /// The pointer must be inside a buffer.
    pub unsafe fn prefetch(self) {
        backend! {
            gpu: asm!("prefetch.global.L2 [{}];", in(reg64) self.address, options(nomem, nostack)),
            simulator: _ = simulated::load_global::<u8>(self.address),
        }
    }

    /// Has TMA bring the whole vectors among `len` elements into L2, from sm_90 on.
    ///
    /// # Safety
    /// They must be inside a buffer.
    pub(crate) unsafe fn prefetch_run(self, len: u32) {
        let grain = crate::scalar::VECTOR_BYTES as u64;
        let start = self.address.next_multiple_of(grain);
        let end = self.offset(len.into()).address / grain * grain;
        if start < end {
            backend! {
                gpu: asm!("cp.async.bulk.prefetch.L2.global [{}], {};",
                    in(reg64) start, in(reg32) (end - start) as u32, options(nomem, nostack)),
                simulator: _ = [start, end - 1].map(|address| simulated::load_global::<u8>(address)),
            }
        }
    }
}

/// A pointer to the block's shared memory.
#[derive(Clone, Copy)]
pub struct Shared<T> {
    offset: u32,
    /// Whether `offset` includes the address of the start. The optimiser always knows.
    is_address: bool,
    element: PhantomData<T>,
}

impl<T: Copy> Shared<T> {
    /// The start of shared memory, aligned to 1024 bytes.
    pub const START: Self = Self { offset: 0, is_address: false, element: PhantomData };

    /// Moves forward by `count` elements.
    pub const fn offset(self, count: u32) -> Self {
        Self { offset: self.offset + count * size_of::<T>() as u32, ..self }
    }

    /// The same place, as a pointer to `U`.
    pub const fn cast<U: Copy>(self) -> Shared<U> {
        Shared { offset: self.offset, is_address: self.is_address, element: PhantomData }
    }

    /// The `U` that holds this place, and how many of its bytes come first.
    pub(crate) const fn within<U: Copy>(self) -> (Shared<U>, u32) {
        let before = self.offset % size_of::<U>() as u32;
        (Shared { offset: self.offset - before, ..self.cast() }, before)
    }

    /// The same pointer, [`in_register`](super::in_register).
    ///
    /// # Safety
    /// As for that.
    pub(crate) unsafe fn in_register(self) -> Self {
        Self { offset: super::in_register(self.address()), is_address: true, ..self }
    }

    /// The same pointer, [computed here](super::computed_here).
    pub(crate) fn computed_here(self) -> Self {
        Self { offset: super::opaque(self.offset), ..self }
    }

    /// What an instruction takes as this pointer.
    pub(super) fn address(self) -> u32 {
        if self.is_address {
            return self.offset;
        }
        // SAFETY: arithmetic on an address.
        backend!(gpu: unsafe { ferrokern_shared_address(self.offset) }, simulator: self.offset)
    }

    #[cfg(target_os = "cuda")]
    fn pointer(self) -> *mut T {
        // SAFETY: arithmetic on an address.
        unsafe {
            if self.is_address {
                ferrokern_shared_pointer_at(self.offset).cast()
            } else {
                ferrokern_shared_pointer(self.offset).cast()
            }
        }
    }

    /// Reads the value.
    ///
    /// # Safety
    /// The pointer must be aligned and in bounds, with a barrier since another thread's write.
    pub unsafe fn load(self) -> T {
        backend! {
            gpu: *self.pointer(),
            simulator: simulated::load_shared(self.offset),
        }
    }

    /// Writes the value.
    ///
    /// # Safety
    /// The pointer must be aligned and in bounds, with a barrier since another thread's access.
    /// `T` must have no padding.
    pub unsafe fn store(self, value: T) {
        backend! {
            gpu: *self.pointer() = value,
            simulator: simulated::store_shared(self.offset, value),
        }
    }
}
