//! What keeps a call safe from the rest of the process: Ctrl-C, a fork, and the interpreter's exit.
//!
//! A fork would copy the locks that another thread's call holds. An interpreter that exits ends its
//! daemon threads by unwinding them, which aborts in a native frame. So calls pass a gate, which a
//! fork or an exit closes once the other threads are out. It is only changed under the GIL.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ferrokern::dynamic::raw::interruptible;
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::error::raise;

static THREADS_INSIDE: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// This thread's calls, which nest where one calls back into Python.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static HAS_CLOSED: Cell<bool> = const { Cell::new(false) };
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// A call that has passed the gate.
pub struct Inside(());

pub fn enter(py: Python<'_>) -> PyResult<Inside> {
    stop_if_exiting()?;
    if DEPTH.get() == 0 {
        while IS_CLOSED.load(SeqCst) && !HAS_CLOSED.get() {
            nap(py);
            stop_if_exiting()?;
        }
        THREADS_INSIDE.fetch_add(1, SeqCst);
    }
    DEPTH.set(DEPTH.get() + 1);
    Ok(Inside(()))
}

impl Drop for Inside {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            THREADS_INSIDE.fetch_sub(1, SeqCst);
        }
    }
}

/// Runs `work` without the GIL. Signals are handled meanwhile, and one that raises ends it.
pub fn detached<R: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> ferrokern::Result<R> + Send,
) -> PyResult<R> {
    fn is_interrupted() -> bool {
        let outcome = Python::attach(|py| stop_if_exiting().and_then(|()| py.check_signals()));
        outcome.map_err(|error| INTERRUPTION.set(Some(error))).is_err()
    }
    let _inside = enter(py)?;
    py.detach(|| interruptible(is_interrupted, work))
        .map_err(|error| INTERRUPTION.take().unwrap_or_else(|| raise(error)))
}

/// Keeps other threads out, and waits for those inside. If it is `for_good`, their calls are ended.
#[pyfunction]
pub fn close_gate(py: Python<'_>, for_good: bool) -> PyResult<()> {
    // This waits for another thread's fork.
    let _inside = enter(py)?;
    HAS_CLOSED.set(true);
    IS_CLOSED.store(true, SeqCst);
    IS_EXITING.fetch_or(for_good, SeqCst);
    while THREADS_INSIDE.load(SeqCst) > 1 {
        nap(py);
    }
    Ok(())
}

/// Lets other threads in again after a fork.
#[pyfunction]
pub fn open_gate() {
    if !IS_EXITING.load(SeqCst) {
        HAS_CLOSED.set(false);
        IS_CLOSED.store(false, SeqCst);
    }
}

/// `SystemExit` ends a thread without a traceback.
fn stop_if_exiting() -> PyResult<()> {
    if IS_EXITING.load(SeqCst) && !HAS_CLOSED.get() {
        return Err(PySystemExit::new_err("the interpreter is exiting"));
    }
    Ok(())
}

fn nap(py: Python<'_>) {
    py.detach(|| std::thread::sleep(Duration::from_millis(1)));
}
