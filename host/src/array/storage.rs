//! Who holds the memory of a [`Strided`](crate::Strided). Name these only to write code that is
//! generic over arrays and views.

#[cfg(feature = "cust")]
pub use super::cust::Cust;
use crate::Device;
use crate::device::Buffer;

pub(super) mod sealed {
    pub trait Sealed {
        fn device(&self) -> &crate::Device;
    }
}

use sealed::Sealed;

/// Any of the structs of this module.
pub trait Storage: Sealed {}

/// Storage that may be written, such as [`Owned`] and [`Exclusive`].
pub trait Writable: Storage {}

/// Storage that is borrowed: [`Shared`] or [`Exclusive`].
pub trait Borrowed: Storage {}

/// The storage of an [`Array`](crate::Array).
#[derive(Debug)]
pub struct Owned(pub(super) Buffer);

/// The storage of a [`View`](crate::View).
#[derive(Clone, Copy, Debug)]
pub struct Shared<'a>(pub(super) &'a Device);

/// The storage of a [`ViewMut`](crate::ViewMut).
#[derive(Debug)]
pub struct Exclusive<'a>(pub(super) &'a Device);

impl Sealed for Owned {
    fn device(&self) -> &Device {
        self.0.device()
    }
}

impl Sealed for Shared<'_> {
    fn device(&self) -> &Device {
        self.0
    }
}

impl Sealed for Exclusive<'_> {
    fn device(&self) -> &Device {
        self.0
    }
}

impl Storage for Owned {}
impl Storage for Shared<'_> {}
impl Storage for Exclusive<'_> {}
impl Writable for Owned {}
impl Writable for Exclusive<'_> {}
impl Borrowed for Shared<'_> {}
impl Borrowed for Exclusive<'_> {}
