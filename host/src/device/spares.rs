//! Small buffers that have been dropped, and serve the next call of their stream.
//!
//! To take a report from the driver's pool and give it back costs a tenth of a small call. The stream puts the uses of a
//! buffer in order, as the pool would. Only streams that last as long as the device have spares, since the handle of
//! another may come to name a new stream.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::backend::Stream;
use super::{DEFAULT_STREAM, Device, lock};

const MOST_BYTES: usize = 64 << 10;
const MOST_BUFFERS: usize = 16;

/// For the device's first stream and for the default one: sizes and addresses, from the oldest on.
#[derive(Default)]
pub struct Spares([Mutex<VecDeque<(usize, u64)>>; 2]);

impl Spares {
    /// All of them, each with its stream.
    pub fn take_all(&self, first_stream: Stream) -> impl Iterator<Item = (Stream, u64)> {
        [first_stream, DEFAULT_STREAM].into_iter().zip(&self.0).flat_map(|(stream, spares)| {
            std::mem::take(&mut *lock(spares))
                .into_iter()
                .map(move |(_, address)| (stream, address))
        })
    }
}

impl Device {
    /// A spare of exactly this size, so that a sanitizer still knows where it ends.
    pub(super) fn take_spare(&self, stream: Stream, bytes: usize) -> Option<u64> {
        let mut spares = lock(self.spares(stream, bytes)?);
        let newest = spares.iter().rposition(|&(own, _)| own == bytes)?;
        spares.remove(newest).map(|(_, address)| address)
    }

    /// Keeps a buffer if it can, and gives the address that is to be freed instead.
    pub(super) fn keep_spare(&self, stream: Stream, address: u64, bytes: usize) -> Option<u64> {
        let Some(mut spares) = self.spares(stream, bytes).map(lock) else { return Some(address) };
        spares.push_back((bytes, address));
        let is_full = spares.len() > MOST_BUFFERS;
        spares.pop_front_if(|_| is_full).map(|(_, oldest)| oldest)
    }

    /// The simulator has none, so that it sees every use of freed or unwritten memory.
    fn spares(&self, stream: Stream, bytes: usize) -> Option<&Mutex<VecDeque<(usize, u64)>>> {
        let index =
            [self.state.first_stream, DEFAULT_STREAM].iter().position(|&own| own == stream)?;
        (bytes <= MOST_BYTES && self.gpu().is_some()).then(|| &self.state.spares.0[index])
    }
}
