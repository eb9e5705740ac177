//! Joins the eigendecompositions of two halves of a tridiagonal matrix, which leaves that of D + ρ·z·zᵀ to be found.
//!
//! 1. Deflation: a pole dᵢ with a negligible weight zᵢ is an eigenvalue already. Of two poles that nearly coincide, a
//!    rotation leaves one with no weight.
//! 2. Between neighbouring poles lies one root of the secular equation 1 + ρ·Σ zᵢ²/(dᵢ − λ) = 0. A thread finds its distance
//!    from the nearer pole. Bisecting the bits cannot fail, and gives the first digits. No pole is nearer than that
//!    distance, so each of Newton's steps then doubles them.
//! 3. The weights are found anew as those for which these roots are exact (Gu and Eisenstat). The vectors zᵢ/(dᵢ − λ) are
//!    then orthogonal, however close the roots.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::group::{Group, Share, Vector};
use super::home::Home;
use super::rotation::{Rotation, Sweep};
use super::transfer::{Delivery, scale_for, unit_of};
use super::{Job, Needs};
use crate::arch::opaque;
use crate::linalg::Batches;
use crate::matrix::Matrix;
use crate::operator::{Add, Max, Mul};
use crate::scalar::{Field, Number, Ordered, Raw, Real, Scalar};

/// LAED1, for groups that are blocks or more.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct Merge {
    /// The halves' eigenvalues, as one column; their eigenvectors, one matrix below the other; the entry that joins them;
    /// the eigenvalues of the whole in ascending order; and what the halves' eigenvectors must be multiplied by. If a
    /// given eigenvalue is NaN, so are those of the whole, and the last is not written.
    pub matrices: Batches<5>,
}

impl Job for Merge {
    fn members(&self) -> u64 {
        self.matrices.len
    }

    fn needs(&self) -> Needs {
        let [n, _] = self.matrices.shape();
        Needs { vectors: 14, order: n, matrices: [[n, 0], [0; 2], [0; 2], [0; 2]], columns: 1 }
    }

    unsafe fn run<T: Field, H: Home>(&self, group: Group<'_, H>, member: u64) {
        let [n, _] = self.matrices.shape();
        let [halves, vectors, joint, values, mixing] = self.matrices.member::<T>(member);
        let (given, joint) =
            (|k: u32| halves.at(k, 0u32).load().real(), joint.corner.load().real());
        let size =
            group.common().fold::<_, Max>(0..n, |k| given(k).absolute()).greatest(joint.absolute());
        if !size.is_finite() {
            return group.for_each(n, |k| values.at(k, 0u32).store(T::nan()));
        }

        let (scale, order) = (scale_for(size), group.vector::<T>(0).holding());
        let update = Update::<T::Real, H>::new::<T>(group, n, joint.absolute().times(scale));
        group.sort(n, given, order);
        let sorted = |place: u32| order.get(place) as u32;
        group.for_each(n, |place| {
            let (k, half) = (sorted(place), n / 2);
            // The last row of the first half, and the first of the second.
            let z = if k < half { vectors.at(half - 1, k) } else { vectors.at(half, k - half) }
                .load()
                .real();
            update.values.set(place, given(k).times(scale));
            update.weights.set(place, if k >= half && joint < T::Real::ZERO { -z } else { z });
            update.rows.set(place, k as i32);
        });
        group.sync();
        if group.is_leader() {
            update.deflate();
        }
        group.sync();
        let count = update.count.get(0) as u32;
        group.for_each(count, |root| update.find_root(root, count));
        group.sync();
        group.for_each(count, |pole| update.refit_weight(pole, count));
        group.sort(n, |k| update.values.get(k), order);

        group.deliver(Delivery::UNREPORTED, (values, [n, 1]), |place, _| {
            T::from_real(update.values.get(sorted(place)).times(unit_of(size)))
        });
        group.for_each(n, |place| {
            update.write_vector(sorted(place), count, mixing.skip(0u32, place))
        });
    }
}

/// D + ρ·z·zᵀ, scaled so that the greater of ‖D‖ and ρ is near 1, with ‖z‖² = 2.
#[derive(Clone, Copy)]
struct Update<R, H: Home> {
    n: u32,
    rho: R,
    // These have an element for each entry of D, in ascending order.
    /// The entry, and in the end its eigenvalue.
    values: Vector<R, H>,
    weights: Vector<R, H>,
    /// Its row before the sorting.
    rows: Vector<i32, H>,
    /// Its number among the poles, or −1 if it has deflated.
    numbers: Vector<i32, H>,
    /// The later entry that it gave its weight to by a rotation, or −1.
    partners: Vector<i32, H>,
    rotations: Sweep<R, H>,
    // These have one for each of the poles that remain, and for the root above it.
    count: Vector<i32, H>,
    /// Which entry it is.
    entries: Vector<i32, H>,
    poles: Vector<R, H>,
    pole_weights: Vector<R, H>,
    /// The nearer pole of the root, and the root's distance from that.
    roots: [Vector<R, H>; 2],
}

impl<R: Real, H: Home> Update<R, H> {
    /// What is negligible, in units of ε.
    const NEGLIGIBLE: f64 = 2.0;
    /// The bits of a root's fraction that are known before Newton's method starts.
    const BISECTED_BITS: u32 = 8;

    fn new<T: Field<Real = R>>(group: Group<'_, H>, n: u32, rho: R) -> Self {
        let reals = |index| group.vector::<T>(index).holding();
        let integers = |index| group.vector::<T>(index).holding();
        Self {
            n,
            rho,
            values: reals(1),
            weights: reals(2),
            rows: integers(3),
            numbers: integers(4),
            partners: integers(5),
            rotations: Sweep(group.pairs::<T>(6)),
            count: integers(8),
            entries: integers(9),
            poles: reals(10),
            pole_weights: reals(11),
            roots: [reals(12), reals(13)],
        }
    }

    /// LAED2: leaves poles that are apart, with weights that count.
    ///
    /// # Safety
    /// One thread must call this, with the entries settled.
    unsafe fn deflate(self) {
        let (tolerance, mut count) = (R::EPSILON.times(R::nearest(Self::NEGLIGIBLE)), 0);
        for k in 0..self.n {
            let (mut value, mut weight) = (self.values.get(k), self.weights.get(k));
            self.numbers.set(k, -1);
            self.partners.set(k, -1);
            if self.rho.times(weight.absolute()) <= tolerance {
                continue;
            }
            if count > 0 {
                let (last, pole) = (self.entries.get(count - 1) as u32, self.poles.get(count - 1));
                let (rotation, both) = Rotation::zeroing(weight, self.pole_weights.get(count - 1));
                let moved = value.minus(pole).times(rotation.sine);
                if moved.times(rotation.cosine).absolute() <= tolerance {
                    self.values.set(last, moved.mul_add(rotation.sine, pole));
                    self.numbers.set(last, -1);
                    self.partners.set(last, k as i32);
                    self.rotations.set(last, rotation);
                    // Rounding must not take it below the pole whose place it gets.
                    (value, weight) = ((-moved).mul_add(rotation.sine, value).greatest(pole), both);
                    count -= 1;
                }
            }
            self.numbers.set(k, count as i32);
            self.entries.set(count, k as i32);
            self.poles.set(count, value);
            self.pole_weights.set(count, weight);
            count += 1;
        }
        self.count.set(0, count as i32);
    }

    /// LAED4.
    ///
    /// # Safety
    /// The `count` poles must be settled, and one thread must call this for each `root`.
    unsafe fn find_root(self, root: u32, count: u32) {
        // The secular function, which rises from one pole to the next, and its slope times the offset.
        let secular = |origin: R, offset: R| {
            let mut sums = [R::ZERO; 2];
            let load = |pole| [self.pole_weights.get(pole), self.poles.get(pole)];
            Share::WHOLE.walk(0..count, load, |_, [weight, pole]| {
                let inverse = pole.minus(origin).minus(offset).near_reciprocal();
                let term = weight.times(weight).times(inverse);
                sums = [sums[0].plus(term), term.mul_add(offset.times(inverse), sums[1])];
            });
            (sums[0].mul_add(self.rho, R::ONE), sums[1].times(self.rho))
        };
        let is_beyond = |origin: R, offset: R| secular(origin, offset).0 > R::ZERO;
        // The last root is within ρ·‖z‖² of its pole.
        let (below, is_last) = (self.poles.get(root), root + 1 == count);
        let above = self.poles.get(if is_last { root } else { root + 1 });
        let reach = if is_last {
            self.rho.times(R::nearest(4.0))
        } else {
            above.minus(below).times(R::nearest(0.5))
        };
        let is_lower = is_last || is_beyond(below, reach);
        let (origin, sign) = if is_lower { (below, R::ONE) } else { (above, -R::ONE) };

        let offset = |bits: u64| R::from_raw(Raw::new(bits)).times(sign);
        let (mut near, mut far) = (R::LEAST_NORMAL.bits(), reach.bits());
        let exponent_bits = R::HIGHEST.bits().count_ones();
        for _ in 0..opaque(exponent_bits + Self::BISECTED_BITS) {
            let middle = near + (far - near) / 2;
            (near, far) = if is_beyond(origin, offset(middle)) == is_lower {
                (near, middle)
            } else {
                (middle, far)
            };
        }
        let mut distance = offset(far);
        for _ in 0..opaque((8 * size_of::<R>() as u32 / Self::BISECTED_BITS).ilog2()) {
            let (value, slope) = secular(origin, distance);
            let next = (-distance).mul_add(value / slope, distance).times(sign);
            // Where rounding drowns the function, any point of the bracket will do.
            distance = offset(if next > R::ZERO { next.bits().max(near).min(far) } else { near });
        }
        self.roots[0].set(root, origin);
        self.roots[1].set(root, distance);
        self.values.set(self.entries.get(root) as u32, origin.plus(distance));
    }

    /// A pole minus a root, to full precision.
    ///
    /// # Safety
    /// Both must be settled.
    unsafe fn distance(self, pole: u32, root: u32) -> R {
        self.poles.get(pole).minus(self.roots[0].get(root)).minus(self.roots[1].get(root))
    }

    /// Löwner's formula, up to a factor that all weights share.
    ///
    /// # Safety
    /// The `count` roots must be settled, and one thread must call this for each `pole`.
    unsafe fn refit_weight(self, pole: u32, count: u32) {
        let own = self.poles.get(pole);
        let square = Share::WHOLE.fold::<_, Mul>(0..count, |root| {
            let gap = if root == pole { -self.rho } else { own.minus(self.poles.get(root)) };
            self.distance(pole, root).times(gap.near_reciprocal())
        });
        let is_negative = self.pole_weights.get(pole) < R::ZERO;
        self.pole_weights.set(pole, if is_negative { -square.sqrt() } else { square.sqrt() });
    }

    /// Writes the eigenvector of an `entry` to the first column of `target`.
    ///
    /// # Safety
    /// All else must be settled, and that column must be this thread's alone.
    unsafe fn write_vector<T: Field<Real = R>>(self, entry: u32, count: u32, target: Matrix<T>) {
        let (at, number) =
            (|k: u32| target.at(self.rows.get(k) as u32, 0u32), self.numbers.get(entry));
        // Times the least distance, no element overflows.
        let element = |pole: u32| {
            self.pole_weights.get(pole).times(
                self.roots[1]
                    .get(number as u32)
                    .times(self.distance(pole, number as u32).near_reciprocal()),
            )
        };
        let squares = Share::WHOLE
            .only_if(number >= 0)
            .fold::<_, Add>(0..count, |pole| element(pole).times(element(pole)));
        let scale = R::ONE / squares.sqrt();
        for k in 0..opaque(self.n) {
            let value = match self.numbers.get(k) {
                pole if pole >= 0 && number >= 0 => element(pole as u32).times(scale),
                _ if k == entry => R::ONE,
                _ => R::ZERO,
            };
            at(k).store(T::from_real(value));
        }
        for k in (0..opaque(self.n)).rev() {
            if let Ok(partner) = u32::try_from(self.partners.get(k)) {
                let (own, others) = self.rotations.get(k).apply(at(k).load(), at(partner).load());
                at(k).store(own);
                at(partner).store(others);
            }
        }
    }
}
