//! Shared memory, with a race detector.
//!
//! A clock ticks at every barrier, and each 4-byte word remembers who last wrote it, who has read
//! it and when. Two threads may touch a word, one of them writing, only if a barrier that holds
//! both lies between. So a missing barrier is found whatever order the threads happen to run in.
//! Only writes to different bytes of a word need none. A write from another block of the cluster needs the
//! cluster's barrier on either side.

use std::ops::Range;

use crate::{FaultKind, POISON, WARP_SIZE};

const WORD: usize = 4;

/// Stands for several lanes or several warps in an [`Access`].
const SEVERAL: u8 = u8::MAX;

/// Stands for the warp of any thread that reaches the memory through its cluster.
const REMOTE: u8 = u8::MAX - 1;

#[derive(Clone, Copy, Default)]
struct Access {
    time: u32,
    warp: u8,
    lane: u8,
}

#[derive(Clone, Copy, Default)]
struct History {
    write: Access,
    /// The bytes that were written since the block's last barrier, as bits.
    written: u8,
    /// The same since the last barrier of the writer's warp.
    written_lately: u8,
    read: Access,
    copy_in_flight: bool,
    /// When an `mbarrier` last reported a thread's copy to it.
    reported: u32,
}

/// A thread, and the times of the last barriers it passed.
#[derive(Clone, Copy)]
struct Observer {
    now: Access,
    cluster_barrier: u32,
    block_barrier: u32,
    warp_barrier: u32,
}

impl Observer {
    #[inline]
    fn comes_after(&self, access: Access) -> bool {
        if access.warp == REMOTE {
            return access.time < self.cluster_barrier;
        }
        access.time < self.block_barrier
            || (access.warp == self.now.warp
                && (access.lane == self.now.lane || access.time < self.warp_barrier))
    }

    /// The record of this access together with an `earlier` one.
    #[inline]
    fn beside(&self, earlier: Access) -> Access {
        match earlier {
            _ if self.comes_after(earlier) => self.now,
            _ if earlier.warp == self.now.warp => Access { lane: SEVERAL, ..self.now },
            _ => Access { warp: SEVERAL, ..self.now },
        }
    }
}

pub struct SharedMemory {
    bytes: Vec<u8>,
    history: Vec<History>,
    time: u32,
    /// Zero until there has been one: only then is the block sure to have started.
    cluster_barrier: u32,
    block_barrier: u32,
    warp_barriers: [u32; 32],
    proxy_fence: u32,
    /// For each thread between the halves of a barrier, the time of the last whole one.
    held_back: Vec<Option<u32>>,
}

impl SharedMemory {
    pub fn new(size: usize) -> Self {
        Self {
            bytes: vec![POISON; size],
            history: vec![History::default(); size.div_ceil(WORD)],
            time: 1,
            cluster_barrier: 0,
            block_barrier: 1,
            warp_barriers: [1; 32],
            proxy_fence: 1,
            held_back: Vec::new(),
        }
    }

    pub fn pass_cluster_barrier(&mut self) {
        self.pass_block_barrier();
        self.cluster_barrier = self.time;
    }

    pub fn pass_block_barrier(&mut self) {
        self.time += 1;
        self.block_barrier = self.time;
    }

    pub fn last_block_barrier(&self) -> u32 {
        self.block_barrier
    }

    /// Has a `thread` see only what came before an earlier `barrier`, or with none, what the others see.
    pub fn hold_back(&mut self, thread: usize, barrier: Option<u32>) {
        self.held_back.resize(self.held_back.len().max(thread + 1), None);
        self.held_back[thread] = barrier;
    }

    pub fn pass_warp_barrier(&mut self, warp: usize) {
        self.time += 1;
        self.warp_barriers[warp] = self.time;
    }

    pub fn pass_proxy_fence(&mut self) {
        self.time += 1;
        self.proxy_fence = self.time;
    }

    /// Like [`Self::read`], for TMA and the tensor cores, which need no fence after it.
    pub fn read_in_bulk(&self, thread: usize, offset: u32, len: usize) -> Result<&[u8], FaultKind> {
        let (me, range) = (self.observer(thread), self.range(offset, len)?);
        for word in &self.history[words(&range)] {
            check_settled(word, &me, offset)?;
            if word.reported >= self.proxy_fence {
                return Err(FaultKind::UnfencedCopy { offset });
            }
        }
        Ok(&self.bytes[range])
    }

    #[inline]
    pub fn read(&mut self, thread: usize, offset: u32, len: usize) -> Result<&[u8], FaultKind> {
        let (me, range) = (self.observer(thread), self.range(offset, len)?);
        for word in &mut self.history[words(&range)] {
            check_settled(word, &me, offset)?;
            word.read = me.beside(word.read);
        }
        Ok(&self.bytes[range])
    }

    #[inline]
    pub fn write(
        &mut self,
        thread: usize,
        offset: u32,
        len: usize,
    ) -> Result<&mut [u8], FaultKind> {
        self.write_as(self.observer(thread), offset, len)
    }

    /// Like [`Self::write`], by any thread of the cluster.
    pub fn write_remotely(&mut self, offset: u32, len: usize) -> Result<&mut [u8], FaultKind> {
        let me = Observer {
            now: Access { time: self.time, warp: REMOTE, lane: 0 },
            cluster_barrier: self.cluster_barrier,
            block_barrier: self.cluster_barrier,
            warp_barrier: 0,
        };
        self.write_as(me, offset, len)
    }

    #[inline]
    fn write_as(&mut self, me: Observer, offset: u32, len: usize) -> Result<&mut [u8], FaultKind> {
        let range = self.range(offset, len)?;
        let bytes = if len < WORD { ((1 << len) - 1) << (range.start % WORD) } else { u8::MAX };
        for word in &mut self.history[words(&range)] {
            let is_own_warps = word.write.warp == me.now.warp;
            let contested = if is_own_warps { word.written_lately } else { word.written };
            if word.copy_in_flight || contested & bytes != 0 {
                check_settled(word, &me, offset)?;
            }
            if !me.comes_after(word.read) {
                return Err(FaultKind::Race { offset, other: "read" });
            }
            let since = |barrier, old| if word.write.time < barrier { bytes } else { old | bytes };
            word.written = since(me.block_barrier, word.written);
            word.written_lately = since(me.block_barrier.max(me.warp_barrier), word.written_lately);
            word.write = me.beside(word.write);
        }
        Ok(&mut self.bytes[range])
    }

    /// Nothing may touch the target until [`Self::land_copy`].
    pub fn start_copy(&mut self, thread: usize, offset: u32, len: usize) -> Result<(), FaultKind> {
        self.write(thread, offset, len)?.fill(POISON);
        self.mark_in_flight(offset, len, true)
    }

    pub fn land_copy(
        &mut self,
        thread: usize,
        offset: u32,
        len: usize,
    ) -> Result<&mut [u8], FaultKind> {
        self.mark_in_flight(offset, len, false)?;
        self.write(thread, offset, len)
    }

    /// Like [`Self::start_copy`], for a copy that an `mbarrier` orders. The clock does not follow
    /// those, so an early one shows as a read of a copy in flight instead.
    pub fn start_bulk_copy(&mut self, offset: u32, len: usize) -> Result<(), FaultKind> {
        let range = self.range(offset, len)?;
        if self.history[words(&range)].iter().any(|word| word.read.time >= self.proxy_fence) {
            return Err(FaultKind::Unfenced { offset });
        }
        self.history[words(&range)].fill(History { copy_in_flight: true, ..History::default() });
        self.bytes[range].fill(POISON);
        Ok(())
    }

    pub fn land_bulk_copy(&mut self, offset: u32, bytes: &[u8]) -> Result<(), FaultKind> {
        let range = self.range(offset, bytes.len())?;
        self.bytes[range].copy_from_slice(bytes);
        self.mark_in_flight(offset, bytes.len(), false)
    }

    /// Ends a thread's copy that an `mbarrier` reports. Unlike TMA's, it needs a fence before a bulk read.
    pub fn land_reported_copy(&mut self, offset: u32, bytes: &[u8]) -> Result<(), FaultKind> {
        let range = self.range(offset, bytes.len())?;
        self.history[words(&range)].fill(History { reported: self.time, ..History::default() });
        self.bytes[range].copy_from_slice(bytes);
        Ok(())
    }

    /// All of it, unchecked.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn mark_in_flight(&mut self, offset: u32, len: usize, flag: bool) -> Result<(), FaultKind> {
        let words = words(&self.range(offset, len)?);
        self.history[words].iter_mut().for_each(|word| word.copy_in_flight = flag);
        Ok(())
    }

    #[inline]
    fn observer(&self, thread: usize) -> Observer {
        let (warp, lane) = (thread / WARP_SIZE, thread % WARP_SIZE);
        Observer {
            now: Access { time: self.time, warp: warp as u8, lane: lane as u8 },
            cluster_barrier: self.cluster_barrier,
            block_barrier: self
                .held_back
                .get(thread)
                .copied()
                .flatten()
                .unwrap_or(self.block_barrier),
            warp_barrier: self.warp_barriers[warp],
        }
    }

    #[inline]
    fn range(&self, offset: u32, len: usize) -> Result<Range<usize>, FaultKind> {
        let (start, size) = (offset as usize, self.bytes.len());
        if start + len > size {
            return Err(FaultKind::OutsideShared { offset, len, size });
        }
        Ok(start..start + len)
    }
}

#[inline]
fn words(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / WORD..bytes.end.div_ceil(WORD)
}

/// Fails unless the last write to `word` is complete, as far as `me` can know.
#[inline]
fn check_settled(word: &History, me: &Observer, offset: u32) -> Result<(), FaultKind> {
    if word.copy_in_flight {
        Err(FaultKind::CopyInFlight { offset })
    } else if me.comes_after(word.write) {
        Ok(())
    } else {
        Err(FaultKind::Race { offset, other: "write" })
    }
}
