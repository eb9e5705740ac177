//! Every kernel is forced, and its results are checked.

use ferrokern::{Device, internals};

use crate::support::{device, for_each_variant};
use crate::{
    cholesky, complex, elementwise, gemm, kronmult, lu, newton, orthogonal, polar, reduce, split,
    triangular,
};

/// A row makes a test that forces each variant of its family, and fails unless the check launched it.
/// Only a row makes a family known.
macro_rules! families {
    ($($family:ident => $check:expr,)*) => {
        const FAMILIES: &[&str] = &[$(stringify!($family)),*];

        $(#[test]
        fn $family() {
            for_each_variant(&[concat!(stringify!($family), "_")], |device, name| {
                let check: fn(&Device, &'static str) =
                    if complex::is_complex(name) { complex::check_variant } else { $check };
                check(device, name);
            });
        })*
    };
}

families! {
    cholesky => cholesky::check_variant,
    gemm => |device, name| if name.contains("split") { split::check_variant(device) } else { gemm::check_variant(device, name) },
    kernel => |device, _| internals::launch_empty(device).unwrap(),
    kronmult => kronmult::check_variant,
    lu => lu::check_variant,
    map => elementwise::check_variant,
    newton => newton::check_variant,
    orthogonal => orthogonal::check_variant,
    polar => polar::check_variant,
    reduce => reduce::check_variant,
    triangular => triangular::check_variant,
}

#[test]
fn every_variant_belongs_to_a_family_whose_tests_force_it() {
    for name in internals::variants(&device()) {
        assert!(FAMILIES.contains(&name.split('_').next().unwrap()), "{name}");
    }
}
