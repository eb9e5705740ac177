//! Householder's reflectors H = I − τ·v·vᴴ, by LAPACK's conventions: v starts with a 1, and Hᴴ takes a column to a
//! real multiple β of the first unit vector.
//!
//! The rest of v is kept as the column that it came from, with a scale beside it. So every thread can make the
//! reflector for itself while it takes its own column's product with it, and a step has a single barrier.

use super::group::{Group, Share, Vector, Work};
use super::home::Home;
use super::workspace::{Address, Columns, Line};
use crate::linalg::roots::{reciprocal_sqrt, underflow_guard};
use crate::operator::Add;
use crate::scalar::{Field, Number, Real};

/// All of a reflector but its column x.
#[derive(Clone, Copy)]
pub struct Reflector<T> {
    pub tau: T,
    /// v = `scale`·x, after its first element.
    pub scale: T,
}

/// What a reflector's column x and another column y come to.
#[derive(Clone, Copy)]
pub struct Products<T> {
    /// The first element of y.
    pub head: T,
    /// xᴴ·y and xᴴ·x, without the first elements.
    pub tails: [T; 2],
}

impl<T: Field> Products<T> {
    /// # Safety
    /// Every lane must reach this same call. Both columns must have this many `rows`, and be settled.
    pub unsafe fn new(
        own: Share,
        x: Line<T, impl Address>,
        y: Line<T, impl Address>,
        rows: u32,
    ) -> Self {
        let (head, mut tails) = (if own.leads() { y.get(0) } else { T::ZERO }, [T::ZERO; 2]);
        own.walk(
            1..rows,
            |row| [x.get(row), y.get(row)],
            |_, [x, y]| {
                tails = [x.conjugate().mul_add(y, tails[0]), x.conjugate().mul_add(x, tails[1])];
            },
        );
        let sum = |value| own.reduce::<T, Add>(value);
        Self { head: sum(head), tails: [sum(tails[0]), sum(tails[1])] }
    }

    /// vᴴ·y.
    pub fn along(self, reflector: Reflector<T>) -> T {
        reflector.scale.conjugate().mul_add(self.tails[0], self.head)
    }
}

impl<T: Field> Reflector<T> {
    /// LARFG: that of the column which starts with `alpha` and gave these `products`, and its β.
    pub fn new(alpha: T, products: Products<T>) -> (Self, T::Real) {
        let (real, tail) = (alpha.real(), products.tails[1].real());
        let rest = alpha.imaginary().map_or(tail, |part| part.mul_add(part, tail));
        let squares = real.mul_add(real, rest);
        let inverse = reciprocal_sqrt(squares);
        // The remainder corrects the root.
        let rough = squares.times(inverse);
        let norm =
            (-rough).mul_add(rough, squares).mul_add(inverse.times(Real::nearest(0.5)), rough);
        let (beta, inverse) =
            if real.leading_word() < 0 { (norm, -inverse) } else { (-norm, inverse) };
        let head = alpha.minus(T::from_real(beta));
        match rest <= underflow_guard() {
            true => (Self { tau: T::ZERO, scale: T::ZERO }, real),
            false => (Self { tau: head.scaled(inverse), scale: head.near_reciprocal() }, beta),
        }
    }

    pub fn adjoint(self) -> Self {
        Self { tau: self.tau.conjugate(), ..self }
    }

    /// The first element of H·y, and the multiple of x that the rest of y gains.
    pub fn image(self, products: Products<T>) -> (T, T) {
        let amount = self.tau.times(products.along(self));
        (products.head.minus(amount), -self.scale.times(amount))
    }

    /// y ← H·y.
    ///
    /// # Safety
    /// The arguments must be those of the `products`, and y must be its threads' alone.
    unsafe fn reflect(
        self,
        own: Share,
        (x, y): (Line<T, impl Address>, Line<T, impl Address>),
        rows: u32,
        products: Products<T>,
    ) {
        let (head, factor) = self.image(products);
        if own.leads() {
            y.set(0, head);
        }
        own.walk(
            1..rows,
            |row| [x.get(row), y.get(row)],
            |row, [x, entry]| {
                y.set(row, x.mul_add(factor, entry));
            },
        );
    }

    /// LARF: applies it to each column of a `target`, with this many `lanes` for each.
    ///
    /// # Safety
    /// The whole group must reach this same call, with x and a target of this shape settled.
    pub unsafe fn apply<H: Home>(
        self,
        (group, lanes): (Group<'_, H>, u32),
        x: Line<T, impl Address>,
        (target, [rows, columns]): (Work<T, H>, [u32; 2]),
    ) {
        group.for_each_column(lanes, 0..columns, |own| {
            let y = target.column(own.column);
            self.reflect(own, (x, y), rows, Products::new(own, x, y, rows));
        });
        group.sync();
    }
}

/// The product Q = H₀·H₁·… of reflectors whose columns lie below the diagonal of a matrix.
#[derive(Clone, Copy)]
pub struct Reflectors<T, H: Home> {
    pub matrix: Work<T, H>,
    /// The order of Q.
    pub rows: u32,
    pub count: u32,
    /// τ and the scale of each.
    pub scalars: [Vector<T, H>; 2],
}

impl<T: Field, H: Home> Reflectors<T, H> {
    /// # Safety
    /// It must be settled.
    pub unsafe fn get(self, step: u32) -> Reflector<T> {
        Reflector { tau: self.scalars[0].get(step), scale: self.scalars[1].get(step) }
    }

    /// # Safety
    /// One thread must call this, once for each step.
    pub unsafe fn set(self, step: u32, reflector: Reflector<T>) {
        self.scalars[0].set(step, reflector.tau);
        self.scalars[1].set(step, reflector.scale);
    }

    /// Makes the reflector of a `step`, notes its β, and applies its adjoint to the later ones of the matrix's
    /// `columns`, with this many `lanes` for each.
    ///
    /// # Safety
    /// The whole group must reach this same call, after the earlier steps.
    pub unsafe fn annihilate(
        self,
        (group, lanes): (Group<'_, H>, u32),
        (step, columns): (u32, u32),
        betas: Vector<T::Real, H>,
    ) {
        let (part, rows) = (self.matrix.skip(step, step), self.rows - step);
        group.for_each_column(lanes, 0..columns - step, |own| {
            let (x, y) = (part.column(0), part.column(own.column));
            let products = Products::new(own, x, y, rows);
            let (reflector, beta) = Reflector::new(x.get(0), products);
            if own.column == 0 && own.leads() {
                self.set(step, reflector);
                betas.set(step, beta);
            }
            reflector.adjoint().reflect(own.only_if(own.column > 0), (x, y), rows, products);
        });
        group.sync();
    }

    /// Multiplies this many `columns` of a `target` by Q, or by Qᴴ.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the reflectors and the target settled.
    pub unsafe fn multiply(
        self,
        group: Group<'_, H>,
        (target, columns): (Work<T, H>, u32),
        is_adjoint: bool,
    ) {
        let reflectors = (self.matrix, self.count, |step| self.get(step));
        multiply(group, reflectors, (target, [self.rows, columns]), is_adjoint);
    }

    /// ORG2R: replaces the matrix by the first `columns` of Q, which are no fewer than the reflectors.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the reflectors settled and nothing using the matrix.
    pub unsafe fn form(self, group: Group<'_, H>, columns: u32) {
        let Self { matrix, rows, count, .. } = self;
        group.set_identity(matrix.skip(0, count), [rows, columns - count], count);
        group.sync();
        for step in (0..count).rev() {
            let (reflector, x) = (self.get(step), matrix.skip(step, step).column(0));
            let later = (matrix.skip(step, step + 1), [rows - step, columns - step - 1]);
            reflector.apply((group, H::LANES), x, later);
            let (column, factor) = (matrix.column(step), -reflector.tau.times(reflector.scale));
            group.for_each(rows, |row| {
                let on_diagonal = if row == step { T::ONE.minus(reflector.tau) } else { T::ZERO };
                column
                    .set(row, if row > step { column.get(row).times(factor) } else { on_diagonal });
            });
            group.sync();
        }
    }
}

/// ORM2R: multiplies a `target` by Q or by Qᴴ, for `count` reflectors in any memory.
///
/// # Safety
/// The whole group must reach this same call, with the reflectors and the target settled.
pub unsafe fn multiply<T: Field, H: Home>(
    group: Group<'_, H>,
    (matrix, count, reflector): (Columns<T, impl Address>, u32, impl Fn(u32) -> Reflector<T>),
    (target, [rows, columns]): (Work<T, H>, [u32; 2]),
    is_adjoint: bool,
) {
    for turn in 0..count {
        let step = if is_adjoint { turn } else { count - 1 - turn };
        let reflector = if is_adjoint { reflector(step).adjoint() } else { reflector(step) };
        let part = (target.skip(step, 0), [rows - step, columns]);
        reflector.apply((group, H::LANES), matrix.skip(step, step).column(0), part);
    }
}
