//! Places the code for an `arch::unlikely` condition after the other.
//!
//! NVVM ignores `llvm.expect`, and ptxas puts what a branch skips before its target. So the branch must be taken in the unlikely case.

use crate::ir::patterns;

patterns! {
    HIDDEN = r"mov\.b32 (%r\d+), %r\d+; // unlikely";
    IS_ZERO = r"setp\.eq\.b32\s+(%p\d+), (%r\d+), 0;";
    BRANCH = r"@(%p\d+) bra\s+(\S+);";
}

/// The PTX of an entry point, with every branch that is taken when such a condition is false turned round.
pub fn turn_branches(entry: &str) -> String {
    let conditions: Vec<_> =
        HIDDEN.captures_iter(entry).map(|found| found.extract::<1>().1[0]).collect();
    let tests = IS_ZERO.captures_iter(entry).map(|found| found.extract().1);
    let likely: Vec<_> =
        tests.filter(|[_, of]| conditions.contains(of)).map(|[is, _]| is).collect();
    let turned = BRANCH.replace_all(entry, |found: &regex::Captures| match found.extract() {
        (_, [test, target]) if likely.contains(&test) => {
            format!("{{ @!{test} bra UNLIKELY; bra.uni {target}; UNLIKELY: }}")
        }
        (branch, _) => branch.to_owned(),
    });
    turned.into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_branch_to_the_likely_side_is_turned() {
        let tests = "mov.b32 %r1, %r0; // unlikely\nsetp.eq.b32 %p1, %r1, 0;\n\
            setp.ne.b32 %p2, %r1, 0;\nsetp.eq.b32 %p3, %r0, 0;\n@%p2 bra B;\n@%p3 bra C;\n";
        assert_eq!(
            super::turn_branches(&format!("{tests}@%p1 bra A;")),
            format!("{tests}{{ @!%p1 bra UNLIKELY; bra.uni A; UNLIKELY: }}")
        );
    }
}
