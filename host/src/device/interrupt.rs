//! Lets a caller end a long wait, or a long run on the simulator, as Ctrl-C does in Python.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// How often the caller is asked. A shorter call never asks.
const PERIOD: Duration = Duration::from_millis(50);

/// Between two looks at what is awaited, once a period has passed.
const NAP: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
enum State {
    Unwatched,
    Watched {
        is_interrupted: fn() -> bool,
        due: Option<Instant>,
    },
    /// The caller is being asked, and may be making calls of its own.
    Asking,
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Unwatched) };
    static IS_NESTED: Cell<bool> = const { Cell::new(false) };
}

/// Puts the outer state back, even after a panic.
struct RestoreState(State, bool);

impl Drop for RestoreState {
    fn drop(&mut self) {
        STATE.set(self.0);
        IS_NESTED.set(self.1);
    }
}

/// Runs `work`, whose calls fail soon after `is_interrupted` has said so. What they have queued on a GPU
/// still runs.
pub fn interruptible<R>(is_interrupted: fn() -> bool, work: impl FnOnce() -> R) -> R {
    let outer = STATE.replace(State::Watched { is_interrupted, due: None });
    let _guard = RestoreState(outer, IS_NESTED.replace(matches!(outer, State::Asking)));
    work()
}

/// Whether this thread's call is made from inside another, while that asks about an interrupt.
#[cfg(feature = "simulator")]
pub fn is_nested() -> bool {
    IS_NESTED.get()
}

/// Asks the caller, if it is time to.
pub fn is_interrupted() -> bool {
    let State::Watched { is_interrupted, due } = STATE.get() else { return false };
    let now = Instant::now();
    if due.is_some_and(|due| now < due) {
        return false;
    }
    STATE.set(State::Asking);
    let answer = due.is_some() && is_interrupted();
    STATE.set(State::Watched { is_interrupted, due: Some(now + PERIOD) });
    answer
}

/// In an [`interruptible`] call, waits until `is_over`. Any other returns at once, and is left to block.
pub fn poll_until(mut is_over: impl FnMut() -> bool) -> Result<()> {
    let mut start = None;
    while matches!(STATE.get(), State::Watched { .. }) && !is_over() {
        if is_interrupted() {
            return Err(interrupted());
        }
        if start.get_or_insert_with(Instant::now).elapsed() > PERIOD {
            std::thread::sleep(NAP);
        }
    }
    Ok(())
}

pub fn interrupted() -> Error {
    Error::new(ErrorKind::Device, "the call was interrupted")
}
