//! Compiles the kernels of a long operation side by side. One after another, they would take seconds.
//!
//! From the first kernel that is missing on, the operation's launches are recorded, and so are the frees that must
//! follow them. At its end the missing kernels are compiled, and the record is submitted.

use std::cell::RefCell;

use super::Device;
use super::backend::Stream;
use super::launch::{Launch, Recorded};
use crate::Result;

/// The record is also submitted once it holds back this share of the card's memory.
const HOLDS_ONE_IN: u64 = 16;

thread_local! {
    /// What this thread has deferred, while it is in such an operation.
    static DEFERRED: RefCell<Option<Deferred>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Deferred {
    commands: Vec<(Stream, Command)>,
    freed_bytes: u64,
}

enum Command {
    Launch(Recorded),
    Free(u64),
}

/// Ends the deferral, even by a panic.
struct EndDeferral;

impl Drop for EndDeferral {
    fn drop(&mut self) {
        DEFERRED.set(None);
    }
}

/// Visits what is deferred, if the thread is in such an operation. One that is ending is in none.
fn with_deferred<R>(visit: impl FnOnce(&mut Deferred) -> Option<R>) -> Option<R> {
    DEFERRED.try_with(|deferred| deferred.borrow_mut().as_mut().and_then(visit)).ok().flatten()
}

impl Device {
    /// Runs an `operation` that uses no other device.
    pub(crate) fn compiling_together<R>(&self, operation: impl FnOnce() -> Result<R>) -> Result<R> {
        if self.gpu().is_none() || DEFERRED.try_with(|outer| outer.borrow().is_none()) != Ok(true) {
            return operation();
        }
        let _guard = EndDeferral;
        DEFERRED.set(Some(Deferred::default()));
        let outcome = operation();
        self.submit_deferred().and(outcome)
    }

    /// Tells whether it has recorded a `launch` for later.
    pub(super) fn defers_launch(&self, stream: Stream, launch: Launch) -> bool {
        let is_missing = || self.gpu().is_some_and(|gpu| !gpu.kernels.has(launch.kernel));
        let defer = |Deferred { commands, .. }: &mut _| {
            (!commands.is_empty() || is_missing())
                .then(|| commands.push((stream, Command::Launch(launch.record()))))
        };
        with_deferred(defer).is_some()
    }

    /// The same for a free.
    pub(super) fn defers_free(&self, stream: Stream, address: u64, bytes: usize) -> bool {
        let defer = |Deferred { commands, freed_bytes }: &mut _| {
            (!commands.is_empty()).then(|| {
                commands.push((stream, Command::Free(address)));
                *freed_bytes += bytes as u64;
            })
        };
        with_deferred(defer).is_some()
    }

    /// Submits the record if it holds back much memory.
    pub(super) fn bound_deferred(&self) -> Result<()> {
        let most = self.info().memory_bytes.unwrap_or(0) / HOLDS_ONE_IN;
        let is_over = with_deferred(|deferred| Some(deferred.freed_bytes > most));
        if is_over == Some(true) { self.submit_deferred() } else { Ok(()) }
    }

    pub(super) fn submit_deferred(&self) -> Result<()> {
        let taken = with_deferred(|all| (!all.commands.is_empty()).then(|| std::mem::take(all)));
        let (Some(gpu), Some(Deferred { commands, .. })) = (self.gpu(), taken) else {
            return Ok(());
        };
        gpu.compile_all(commands.iter().filter_map(|(_, command)| match command {
            Command::Launch(recorded) => Some(recorded.launch().kernel),
            Command::Free(_) => None,
        }));
        let mut outcome = Ok(());
        for (stream, command) in commands {
            match command {
                Command::Launch(recorded) if outcome.is_ok() => {
                    // SAFETY: it kept the contract when it was recorded, and its memory is only freed after it.
                    outcome = unsafe { self.backend().launch(stream, recorded.launch()) };
                }
                Command::Launch(_) => {}
                Command::Free(address) => self.backend().free(stream, address),
            }
        }
        outcome
    }
}
