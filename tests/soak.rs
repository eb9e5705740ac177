//! Every operation on random shapes, strides and types, for a minute.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use ferrokern::Device;
use rand::rngs::SmallRng;

use crate::support::{gpu, rng};
use crate::{
    cholesky, complex, elementwise, gemm, kronmult, kronsolve, lu, newton, orthogonal, polar,
    reduce, split, triangular,
};

type Check = fn(&Device, &mut SmallRng);

const CHECKS: [(&str, Check); 13] = [
    ("cholesky", cholesky::check_at_random),
    ("complex", complex::check_at_random),
    ("elementwise", elementwise::check_at_random),
    ("gemm", gemm::check_at_random),
    ("kronmult", kronmult::check_at_random),
    ("kronsolve", kronsolve::check_at_random),
    ("lu", lu::check_at_random),
    ("newton", newton::check_at_random),
    ("orthogonal", orthogonal::check_at_random),
    ("polar", polar::check_at_random),
    ("reduce", reduce::check_at_random),
    ("split", split::check_at_random),
    ("triangular", triangular::check_at_random),
];

/// The references take most of the time, so each family has a thread. Its nth case is always the same.
#[test]
#[ignore = "needs a GPU"]
fn random_cases_for_a_minute() {
    let end = Instant::now() + Duration::from_secs(60);
    std::thread::scope(|scope| {
        for (family, check) in CHECKS {
            let run = move || {
                let device = gpu();
                let seeds = (0..).take_while(|&seed| seed == 0 || Instant::now() < end);
                let fails = |&seed: &u64| {
                    catch_unwind(AssertUnwindSafe(|| check(&device, &mut rng(seed)))).is_err()
                };
                let mut count = 0;
                let failures = Vec::from_iter(seeds.inspect(|_| count += 1).filter(fails).take(5));
                println!("{family}: {count} cases");
                assert!(failures.is_empty(), "{family} fails with the seeds {failures:?}");
            };
            std::thread::Builder::new().name(family.into()).spawn_scoped(scope, run).unwrap();
        }
    });
}
