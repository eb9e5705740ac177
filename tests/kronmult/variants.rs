//! The cases that each kind of kernel is forced on.

use ferrokern::Device;
use ferrokern::internals::{self, Overrides};

use super::case::Reach::{Common, Own, Table};
use super::case::{Case, Kind, check};

/// Each case has another of the planner's good plans, so that they differ in tile, threads and buffers.
fn check_tensor_cores(device: &Device, name: &'static str, n: usize, check: fn(&Device, &Case)) {
    let common = |case: Case| Case {
        factors: case.factors.iter().map(|&(shape, _)| (shape, Common)).collect(),
        ..case
    };
    let cases = [
        Case::new(&[[n, n], [5, 6]], 9, Own),
        Case { seed: 1, ..Case::new(&[[3, 2], [n - 1, 7], [2, 5]], 7, Own) },
        Case { seed: 2, ..Case::new(&[[n - 3, n]], 40, Table(5)) },
        Case { scales: [1.0, 0.0], ..Case::new(&[[2, n], [n, 4]], 30, Common) },
        common(Case::new(&[[n, n - 2]], 150, Own)),
        // The fewest turns that a factor can be held in, with results in one more or in none.
        Case { seed: 3, ..Case::new(&[[n - 2, n - 7], [n - 6, n - 4]], 3, Own) },
        // A factor that is too large for this kernel gives the other an inner axis.
        Case::new(&[[n, 3], [130, 2]], 3, Table(2)),
    ];
    for (plan_rank, case) in (n..).zip(cases) {
        let overrides = Overrides { variant: Some(name), plan_rank, ..Overrides::default() };
        check(&internals::with_overrides(device, overrides), &case);
    }
}

/// The inner axes end inside a warp's columns and inside a block's.
fn check_sums_in_registers(device: &Device, n: usize, check: fn(&Device, &Case)) {
    check(device, &Case::new(&[[n, n], [n, n], [5, 4]], 1, Common));
    check(
        device,
        &Case { seed: 1, ..Case::new(&[[n - 1, 2], [3, n - 3], [7, 9], [6, 6]], 11, Common) },
    );
    let ragged = [[n - 7, n - 5], [n - 1, n - 4], [3, 7]];
    check(device, &Case { scales: [0.7, 0.0], ..Case::new(&ragged, 5, Common) });
    let mut indexed =
        Case { seed: 2, x: Table(3), ..Case::new(&[[2, n], [n, 1], [9, 9]], 70, Common) };
    (indexed.factors[0].1, indexed.factors[1].1) = (Table(4), Common);
    check(device, &Case { scales: [1.0, 0.0], ..indexed });
}

fn check_short_vectors(device: &Device, check: fn(&Device, &Case)) {
    for (seed, y) in [(0, Own), (0, Common), (1, Own), (2, Common)] {
        for (shapes, batch) in [
            (&[[2, 2]; 4][..], 1500),
            (&[[3, 5], [7, 2], [1, 3]], 90),
            (&[[37, 41]], 11),
            (&[[3, 3]], 2),
        ] {
            let mut case = Case { seed, ..Case::new(shapes, batch, y) };
            case.factors[0].1 = if seed == 2 { Common } else { Own };
            check(device, &Case { scales: [0.7, seed as f64], ..case });
        }
    }
}

/// More items than the simulated card has clusters, so that sums last over rounds, and end within them.
fn check_clusters(device: &Device, n: usize, check: fn(&Device, &Case)) {
    let case = |seed, batch, y| Case { seed, ..Case::new(&[[n, n]; 6], batch, y) };
    check(device, &case(0, 3, Common));
    check(device, &Case { scales: [0.7, 0.0], ..case(1, 1, Own) });
    check(device, &Case { scales: [1.0, 1.0], ..case(0, 3, Own) });
    check(device, &Case { x: Table(2), ..case(2, 5, Table(2)) });
}

/// Leading identities give a vector several planes, so that jobs have several turns and end within them.
fn check_planes(device: &Device, n: usize, check: fn(&Device, &Case)) {
    for (seed, shapes, batch) in [
        (0, [[1, 1], [n, n], [n, n]], 3),
        (1, [[19, 19], [n.next_multiple_of(16) - 1, n - 9], [17, n - 1]], 3),
        (2, [[5, 5], [3, n - 3], [2, n - 7]], 40),
    ] {
        for reach in [Own, Common] {
            let mut case =
                Case { seed, scales: [0.7, seed as f64], ..Case::new(&shapes, batch, Own) };
            case.kinds = vec![Kind::Identity, Kind::Dense, Kind::Dense];
            (case.factors[1].1, case.factors[2].1) = (Common, reach);
            check(device, &Case { x: if seed == 2 { Table(7) } else { Own }, ..case });
        }
    }
}

/// Outputs with many items and with few, so that sums both span warps and end within them.
fn check_assembled(device: &Device, n: usize, check: fn(&Device, &Case)) {
    let count = if n == 4 { 4 } else { 2 };
    let ragged = [[n - 1, n - 2], [2, n - 1], [n, 1], [3, 3]];
    for (seed, (y, batch)) in
        (0..).zip([(Common, 5), (Common, 700), (Table(3), 300), (Table(200), 500)])
    {
        check(device, &Case { seed, ..Case::new(&[[n, n]; 4][..count], batch, y) });
        let mut case = Case { seed, x: Table(9), ..Case::new(&ragged[..count], batch, y) };
        (case.factors[0].1, case.factors[1].1) = (Table(4), Common);
        check(device, &Case { scales: [1.0, 0.0], ..case });
    }
}

/// On exact and ragged factors.
pub fn check_variant(device: &Device, name: &'static str) {
    let check = if name.ends_with("f32") { check::<f32> } else { check::<f64> };
    let n = name.split('_').find_map(|part| part.parse().ok()).unwrap_or(3);
    if name.contains("mma") {
        return check_tensor_cores(device, name, n, check);
    } else if name.contains("cluster") || name.contains("block") {
        return check_clusters(device, n, check);
    } else if name.contains("planes") {
        return check_planes(device, n, check);
    } else if name.contains("assembled") {
        return check_assembled(device, n, check);
    } else if name.contains("sum") {
        return check_sums_in_registers(device, n, check);
    } else if name.contains("short") {
        return check_short_vectors(device, check);
    } else if name.contains("diagonal") || name.contains("index") {
        let mut case =
            Case { indices_on_device: true, ..Case::new(&[[3, 3], [4, 2], [5, 5]], 70, Table(9)) };
        case.kinds = vec![Kind::Diagonal, Kind::Dense, Kind::Diagonal];
        return check(device, &case);
    }
    check(device, &Case::new(&[[n, n]; 3], 3, Own));
    check(device, &Case { seed: 1, ..Case::new(&[[n, n - 1], [1, n], [n - 1, 2]], 7, Own) });
    check(device, &Case { seed: 2, ..Case::new(&[[n, n]], 300, Table(5)) });
    check(device, &Case { scales: [1.0, 0.0], ..Case::new(&[[2, n], [n, n]], 150, Common) });
    // A factor that is too large for this kernel gives the others an inner axis.
    check(device, &Case::new(&[[n, n], [n, 2], [19, 18]], 5, Table(2)));
}
