//! Compiles the kernels of a long operation side by side. One after another, they would take seconds.
//!
//! From the first kernel that is missing on, the operation only rehearses: its launches are noted and
//! skipped. It then runs again, with all of them compiled.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::Device;
use crate::Result;

thread_local! {
    /// The kernels that this thread has skipped, while it is in such an operation.
    static SKIPPED: RefCell<Option<BTreeSet<&'static str>>> = const { RefCell::new(None) };
}

/// Ends the rehearsal, even by a panic.
struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        SKIPPED.set(None);
    }
}

impl Device {
    pub(crate) fn compile_all(&self, names: impl Iterator<Item = &'static str>) {
        if let Some(gpu) = self.gpu() {
            gpu.compile_all(names.collect());
        }
    }

    /// Runs `operation`, perhaps twice. So it must read nothing back, and overwrite none of its inputs.
    pub(crate) fn rehearsing<R>(&self, mut operation: impl FnMut() -> Result<R>) -> Result<R> {
        match self.gpu() {
            Some(gpu) if SKIPPED.try_with(|skipped| skipped.borrow().is_none()) == Ok(true) => {
                let _guard = Guard;
                SKIPPED.set(Some(BTreeSet::new()));
                let outcome = operation()?;
                let Some(skipped) = SKIPPED.take().filter(|skipped| !skipped.is_empty()) else {
                    return Ok(outcome);
                };
                drop(outcome);
                gpu.compile_all(skipped);
                operation()
            }
            _ => operation(),
        }
    }
}

/// Whether the launch of this kernel is to be skipped.
pub fn skips(name: &'static str, is_compiled: impl FnOnce() -> bool) -> bool {
    let note = |skipped: &mut BTreeSet<_>| {
        let skips = !skipped.is_empty() || !is_compiled();
        skipped.extend(skips.then_some(name));
        skips
    };
    // A thread that is ending has no rehearsal.
    SKIPPED.try_with(|skipped| skipped.borrow_mut().as_mut().is_some_and(note)).unwrap_or(false)
}
