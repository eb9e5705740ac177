//! Each test plants one bug in a small kernel and sees it caught, beside the same kernel mended.

use std::cell::RefCell;

use ferrokern_simulator::{FaultKind, Grid, Simulator, thread};

const THREADS: u32 = 64;
const GRID: Grid = Grid { blocks: 1, threads: THREADS, shared_bytes: 4 * THREADS, cluster: 1 };

#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Quad([u32; 4]);

/// Runs `kernel(thread, buffer)` on a buffer that holds 0, 1, 2, … and returns the buffer.
fn run(kernel: impl Fn(u32, u64)) -> Result<Vec<u32>, FaultKind> {
    let mut card = Simulator::new(80, 1);
    let counting: Vec<u8> = (0..THREADS).flat_map(u32::to_ne_bytes).collect();
    let buffer = card.allocate(counting.len()).unwrap();
    card.bytes(buffer, counting.len())?.copy_from_slice(&counting);
    card.launch(GRID, &|| kernel(thread::index(), buffer)).map_err(|fault| fault.kind)?;
    let (words, _) = card.bytes(buffer, counting.len())?.as_chunks();
    Ok(words.iter().copied().map(u32::from_ne_bytes).collect())
}

fn get(index: u32) -> u32 {
    // SAFETY: every bit pattern is a `u32`.
    unsafe { thread::load_shared(4 * index) }
}

fn put(index: u32, value: u32) {
    // SAFETY: a `u32` has no padding.
    unsafe { thread::store_shared(4 * index, value) }
}

fn output(buffer: u64, index: u32, value: u32) {
    // SAFETY: a `u32` has no padding.
    unsafe { thread::store_global(buffer + 4 * u64::from(index), value) }
}

fn reversed() -> Vec<u32> {
    (0..THREADS).rev().collect()
}

#[test]
fn a_missing_barrier_before_a_read() {
    let reverse = |barrier: fn()| {
        run(|me, buffer| {
            put(me, me);
            barrier();
            output(buffer, me, get(THREADS - 1 - me));
        })
    };
    assert_eq!(reverse(|| thread::sync_block()), Ok(reversed()));
    assert!(matches!(reverse(|| ()), Err(FaultKind::Race { .. })));
    assert!(matches!(reverse(|| thread::sync_warp()), Err(FaultKind::Race { .. })));
}

#[test]
fn a_missing_barrier_before_an_overwrite() {
    let overwrite = |barrier: fn()| {
        run(|me, _| {
            get(me ^ 1);
            barrier();
            put(me, 0);
        })
    };
    assert!(overwrite(|| thread::sync_warp()).is_ok());
    assert!(matches!(overwrite(|| ()), Err(FaultKind::Race { .. })));
}

#[test]
fn two_writes_to_one_half_of_a_word() {
    // SAFETY: the offsets are aligned, and within shared memory.
    let store = |half: u32| unsafe { thread::store_shared(half * 2, 7u16) };
    let halves = |sharers| run(|me, _| store(me / sharers));
    assert!(halves(1).is_ok());
    assert!(matches!(halves(2), Err(FaultKind::Race { .. })));

    let twice = |distance| {
        run(|me, _| {
            store(me);
            thread::sync_warp();
            store(me ^ distance);
        })
    };
    assert!(twice(1).is_ok());
    assert!(matches!(twice(32), Err(FaultKind::Race { .. })));
}

#[test]
fn a_barrier_that_not_all_threads_reach() {
    for stragglers in [1, 32] {
        let outcome = run(|me, _| {
            if me >= stragglers {
                thread::sync_block();
            }
        });
        assert!(matches!(outcome, Err(FaultKind::Divergence { place }) if place.contains(file!())));
    }
}

#[test]
fn a_write_past_a_buffer() {
    let write = |shift| run(|me, buffer| output(buffer, me + shift, 7));
    assert_eq!(write(0), Ok(vec![7; THREADS as usize]));
    assert!(matches!(write(1), Err(FaultKind::OutsideBuffer { len: 4, .. })));
    assert!(matches!(
        run(|_, buffer| output(buffer - 4, 0, 7)),
        Err(FaultKind::OutsideBuffer { .. })
    ));
    assert!(matches!(run(|me, _| put(me + 1, 7)), Err(FaultKind::OutsideShared { .. })));
}

#[test]
fn a_use_after_free() {
    let mut card = Simulator::new(80, 1);
    let stale = card.allocate(4).unwrap();
    card.free(stale);
    card.allocate(4).unwrap();
    let fault = card.launch(GRID, &|| output(stale, 0, 7)).unwrap_err();
    assert!(matches!(fault.kind, FaultKind::OutsideBuffer { .. }));
}

#[test]
fn a_misaligned_vector() {
    // SAFETY: every bit pattern is a `Quad`.
    let quad = |address| unsafe { thread::load_global::<Quad>(address) };
    let load = |offset| run(|_, buffer| _ = quad(buffer + offset));
    assert!(load(16).is_ok());
    assert!(matches!(load(4), Err(FaultKind::Misaligned { alignment: 16, .. })));
}

#[test]
fn a_read_of_shared_memory_that_nothing_wrote() {
    let values = run(|me, buffer| output(buffer, me, get(me))).unwrap();
    assert!(values.into_iter().all(|bits| f32::from_bits(bits).is_nan()));
}

#[test]
fn a_copy_that_is_not_waited_for() {
    let reverse = |pending| {
        run(|me, buffer| {
            thread::copy_async(4 * me, buffer + 4 * u64::from(me), 4, 4);
            thread::commit_copies();
            thread::wait_for_copies(pending);
            thread::sync_block();
            output(buffer, me, get(THREADS - 1 - me));
        })
    };
    assert_eq!(reverse(0), Ok(reversed()));
    assert!(matches!(reverse(1), Err(FaultKind::CopyInFlight { .. })));
}

#[test]
fn an_instruction_of_a_newer_card() {
    assert!(run(|_, _| thread::require_architecture(80)).is_ok());
    let outcome = run(|_, _| thread::require_architecture(90));
    assert_eq!(outcome, Err(FaultKind::Architecture { needed: 90, found: 80 }));
}

#[test]
fn lanes_exchange_values_twice_running() {
    let mirror = |value: u32| {
        // SAFETY: every lane posts a `u32`.
        unsafe { thread::exchange(value, |lanes, lane| lanes[31 - lane]) }
    };
    let values = run(|me, buffer| output(buffer, me, mirror(mirror(me) + 100))).unwrap();
    assert_eq!(values, (100..100 + THREADS).collect::<Vec<_>>());
}

#[test]
fn the_order_of_threads_follows_the_seed() {
    let order = |seed| {
        let seen = RefCell::new(Vec::new());
        let kernel = || seen.borrow_mut().push((thread::block_index(), thread::index()));
        Simulator::new(80, seed).launch(Grid { blocks: 4, ..GRID }, &kernel).unwrap();
        seen.into_inner()
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
    assert!(!order(1).is_sorted());
}

#[test]
fn a_wait_for_a_block_that_may_never_start() {
    let wait_for = |later_blocks: u32| {
        let mut card = Simulator::new(80, 1);
        let tickets = card.allocate(8).unwrap();
        card.bytes(tickets, 8)?.fill(0);
        let (finished, grid) = (tickets + 4, Grid { blocks: 5, ..GRID });
        let kernel = || {
            if thread::index() == 0 {
                thread::wait_for_count(finished, thread::count(tickets) + later_blocks);
                thread::count(finished);
            }
        };
        card.launch(grid, &kernel).map_err(|fault| fault.kind)
    };
    assert!(wait_for(0).is_ok());
    assert!(matches!(wait_for(1), Err(FaultKind::WaitsForLaterBlock { .. })));
}
