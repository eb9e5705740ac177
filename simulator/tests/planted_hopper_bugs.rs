//! A pipeline of one stage on Hopper's instructions, whole and with each of its parts left out.

use ferrokern_simulator::{FaultKind, Grid, Simulator, hopper, thread};

const ROUNDS: u32 = 6;
const LINE_BYTES: u32 = 128;
const FULL: u32 = 1024;
const FREE: u32 = FULL + 8;

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    None,
    NoWaitForTheCopy,
    NoWaitForTheProduct,
    NoFenceAfterARead,
    WrongByteCount,
    NoWaitForTheStore,
}

/// Warp 0 loads line after line. Warp 1 has a product read each, and stores it to a second buffer.
fn run(bug: Bug) -> Result<Vec<u8>, FaultKind> {
    let (mut card, len) = (Simulator::new(90, 1), (ROUNDS * LINE_BYTES) as usize);
    let [input, output] = [(); 2].map(|()| hopper::TensorLayout {
        address: card.allocate(len).unwrap(),
        element_bytes: 1,
        extents: [LINE_BYTES.into(), ROUNDS.into(), 1],
        strides: [LINE_BYTES.into(), 16],
        box_extents: [LINE_BYTES, 1],
        is_swizzled: false,
    });
    card.bytes(input.address, len)?.copy_from_slice(&counting());

    let load = |round: u32, is_leader: bool| {
        hopper::wait(FREE, (round % 2) ^ 1);
        if is_leader {
            hopper::arrive(FULL, None, LINE_BYTES + u32::from(bug == Bug::WrongByteCount));
            hopper::load_box(&input, [0, round, 0], 0, FULL, false);
        }
    };
    let consume = |round: u32, is_leader: bool| {
        if bug != Bug::NoWaitForTheCopy || round == 0 {
            hopper::wait(FULL, round % 2);
        } else {
            hopper::wait(FREE, (round - 1) % 2);
        }
        // SAFETY: the product does nothing.
        unsafe { hopper::wgmma_async([0..LINE_BYTES, 0..0], |_| ()) };
        hopper::wgmma_commit();
        hopper::wgmma_wait(u32::from(bug == Bug::NoWaitForTheProduct));
        // SAFETY: every bit pattern is a `u32`.
        unsafe { thread::load_shared::<u32>(0) };
        if bug != Bug::NoFenceAfterARead {
            hopper::fence_proxy_async();
        }
        if is_leader {
            hopper::store_box(&output, [0, round, 0], 0);
            hopper::wait_for_stores(u32::from(bug == Bug::NoWaitForTheStore));
            hopper::arrive(FREE, Some(0), 0);
        }
    };
    let kernel = || {
        let (warp, is_leader) = (thread::index() / 32, thread::index().is_multiple_of(32));
        if is_leader {
            hopper::init_barrier(FULL + 8 * warp, 1);
        }
        hopper::sync_cluster();
        for round in 0..ROUNDS {
            if warp == 0 { load(round, is_leader) } else { consume(round, is_leader) }
        }
    };
    let grid = Grid { blocks: 1, threads: 64, shared_bytes: FREE + 8, cluster: 1 };
    card.launch(grid, &kernel).map_err(|fault| fault.kind)?;
    Ok(card.bytes(output.address, len)?.to_vec())
}

fn counting() -> Vec<u8> {
    (0..ROUNDS * LINE_BYTES).map(|index| (index % 251) as u8).collect()
}

#[test]
fn the_whole_pipeline_copies_its_input() {
    assert_eq!(run(Bug::None), Ok(counting()));
}

#[test]
fn each_missing_part_is_caught() {
    assert!(matches!(run(Bug::NoWaitForTheCopy), Err(FaultKind::CopyInFlight { .. })));
    assert!(matches!(run(Bug::NoWaitForTheProduct), Err(FaultKind::ProductInFlight { .. })));
    assert!(matches!(run(Bug::WrongByteCount), Err(FaultKind::Deadlock { .. })));
    assert!(matches!(run(Bug::NoFenceAfterARead), Err(FaultKind::Unfenced { .. })));
    assert_ne!(run(Bug::NoWaitForTheStore), Ok(counting()));
}

/// A warp copies a word a lane, has a barrier report the copies, and multiplies them.
fn multiply_copied_words(waits: bool, fences: bool) -> Result<(), FaultKind> {
    let mut card = Simulator::new(90, 1);
    let input = card.allocate(LINE_BYTES as usize).unwrap();
    card.bytes(input, LINE_BYTES as usize)?.fill(7);
    let kernel = || {
        let lane = thread::index();
        if lane == 0 {
            hopper::init_barrier(FULL, 32);
        }
        hopper::sync_cluster();
        thread::copy_async(4 * lane, input + u64::from(4 * lane), 4, 4);
        hopper::arrive_after_copies(FULL);
        thread::sync_warp();
        if waits {
            hopper::wait(FULL, 0);
        }
        if fences {
            hopper::fence_proxy_async();
        }
        // The first lane answers for its warp, and may run last.
        let check = |memory: &[u8]| assert!(lane > 0 || memory[..LINE_BYTES as usize] == [7; 128]);
        // SAFETY: the product only reads.
        unsafe { hopper::wgmma_async([0..LINE_BYTES, 0..0], check) };
    };
    let grid = Grid { blocks: 1, threads: 32, shared_bytes: FULL + 8, cluster: 1 };
    card.launch(grid, &kernel).map_err(|fault| fault.kind)
}

#[test]
fn copies_by_threads_need_a_wait_and_a_fence_before_a_product() {
    assert_eq!(multiply_copied_words(true, true), Ok(()));
    assert!(matches!(multiply_copied_words(false, true), Err(FaultKind::CopyInFlight { .. })));
    assert!(matches!(multiply_copied_words(true, false), Err(FaultKind::UnfencedCopy { .. })));
}

/// Each block of four sends its neighbour a word, twice. Of the cluster's barriers, the `weak` one is only a block's.
fn pass_words_around(weak: Option<u32>) -> Result<(), FaultKind> {
    let sync =
        |turn| if weak == Some(turn) { thread::sync_block() } else { hopper::sync_cluster() };
    let kernel = || {
        let rank = thread::block_index();
        for round in 0..2 {
            sync(2 * round);
            if thread::index() == 0 {
                hopper::store_remote((rank + 1) % 4, 0, &(rank + round).to_ne_bytes());
            }
            sync(2 * round + 1);
            // SAFETY: every bit pattern is a `u32`.
            let found = unsafe { thread::load_shared::<u32>(0) };
            assert!(weak.is_some() || found == (rank + 3) % 4 + round);
        }
    };
    let grid = Grid { blocks: 4, threads: 32, shared_bytes: 4, cluster: 4 };
    Simulator::new(90, 1).launch(grid, &kernel).map_err(|fault| fault.kind)
}

#[derive(Clone, Copy, PartialEq)]
enum Exchange {
    Sound,
    SendsBeforeTheBarrierEnds,
    ReusesTheSource,
    SendsToItself,
}

/// In each of two blocks, one warp writes a vector and another has TMA send it to the other block.
fn swap_vectors(how: Exchange) -> Result<(), FaultKind> {
    const ARRIVAL: u32 = 32;
    let kernel = || {
        let (rank, index) = (thread::block_index(), thread::index());
        if index == 0 {
            hopper::init_barrier(ARRIVAL, 1);
            // SAFETY: a `u32` has no padding.
            unsafe { thread::store_shared(0, rank) };
        }
        hopper::fence_proxy_async();
        hopper::arrive_at_cluster();
        if how != Exchange::SendsBeforeTheBarrierEnds {
            hopper::wait_for_cluster();
        }
        if index == 32 {
            let receiver = if how == Exchange::SendsToItself { rank } else { 1 - rank };
            hopper::copy_remote(receiver, 16, 0, 16, ARRIVAL);
            if how == Exchange::ReusesTheSource {
                // SAFETY: as above.
                unsafe { thread::store_shared(0, 7u32) };
            }
            hopper::arrive(ARRIVAL, None, 16);
        }
        hopper::wait(ARRIVAL, 0);
        // SAFETY: every bit pattern is a `u32`.
        assert_eq!(unsafe { thread::load_shared::<u32>(16) }, 1 - rank);
    };
    let grid = Grid { blocks: 2, threads: 64, shared_bytes: ARRIVAL + 8, cluster: 2 };
    Simulator::new(90, 1).launch(grid, &kernel).map_err(|fault| fault.kind)
}

#[test]
fn a_copy_to_another_block_needs_a_settled_source_that_stays() {
    assert_eq!(swap_vectors(Exchange::Sound), Ok(()));
    assert!(matches!(
        swap_vectors(Exchange::SendsBeforeTheBarrierEnds),
        Err(FaultKind::Race { .. })
    ));
    assert!(matches!(swap_vectors(Exchange::ReusesTheSource), Err(FaultKind::CopyInFlight { .. })));
}

#[test]
fn tma_cannot_copy_within_a_block() {
    assert_eq!(
        swap_vectors(Exchange::SendsToItself),
        Err(FaultKind::CopyToOwnBlock { offset: 16 })
    );
}

#[test]
fn a_store_to_another_block_needs_the_clusters_barrier_on_either_side() {
    assert_eq!(pass_words_around(None), Ok(()));
    for weak in 0..4 {
        assert!(matches!(pass_words_around(Some(weak)), Err(FaultKind::Race { .. })), "{weak}");
    }
}
