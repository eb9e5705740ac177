//! Checks the shapes of a call.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::OPERATION;
use super::indices::Indices;
use crate::array::layout::{Shape, checked_len, common_shape};
use crate::error::require;
use crate::{Error, Result};

/// What is known of a factor besides its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FactorKind {
    /// Its operand is a matrix.
    Dense,
    /// Its operand is the vector of its diagonal.
    Diagonal,
    /// It has this order, and no operand.
    Identity(usize),
}

/// How the operands make up the operator.
#[derive(Clone, Debug, Default)]
pub struct Structure {
    /// The kinds of factors, by their position among all. Any other is dense.
    pub kinds: BTreeMap<usize, FactorKind>,
    /// Whether it is the factors' Kronecker sum, and not their product.
    pub is_sum: bool,
}

/// A factor, as far as planning goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FactorShape {
    pub rows: usize,
    pub columns: usize,
    pub is_common: bool,
    pub kind: FactorKind,
}

impl FactorShape {
    /// Its rows and columns, for a kernel that takes factors so small.
    pub fn sides(&self) -> [u32; 2] {
        [self.rows as u32, self.columns as u32]
    }

    pub fn identity(order: usize) -> Self {
        Self { rows: order, columns: order, is_common: true, kind: FactorKind::Identity(order) }
    }

    pub fn is_dense(&self) -> bool {
        self.kind == FactorKind::Dense
    }

    /// By how much it lengthens a vector.
    pub fn growth(&self) -> f64 {
        self.rows as f64 / self.columns as f64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Factor(usize),
    Input,
    Output,
}

impl Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Factor(factor) => write!(f, "factor {factor}"),
            Self::Input => f.write_str("x"),
            Self::Output => f.write_str("y"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct OperandShape {
    pub role: Role,
    pub shape: Shape,
    /// Its axes before those of one matrix or vector.
    pub batch_rank: usize,
    /// The length of its index, which makes it a table.
    index_len: Option<usize>,
}

impl OperandShape {
    fn new(role: Role, shape: &[usize], rank: usize, indices: &Indices) -> Result<Self> {
        require!(
            shape.len() >= rank,
            OPERATION,
            "{role} has shape {shape:?}, which is neither a {} nor a batch of them",
            if rank == 2 { "matrix" } else { "vector" }
        );
        let index_len = indices.of(role).map(|index| index.len(role)).transpose()?;
        require!(
            index_len.is_none() || shape.len() == rank + 1,
            OPERATION,
            "{role} has an index, but its shape {shape:?} is not a table"
        );
        Ok(Self {
            role,
            shape: shape.iter().copied().collect(),
            batch_rank: shape.len() - rank,
            index_len,
        })
    }

    /// A vector's length, or a factor's columns.
    pub fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// How many matrices or vectors it holds.
    pub fn rows(&self) -> usize {
        self.shape[..self.batch_rank].iter().product()
    }

    pub fn is_table(&self) -> bool {
        self.index_len.is_some()
    }

    /// Whether all items have the same matrix or vector of it, by its shape alone.
    pub fn is_common(&self) -> bool {
        !self.is_table() && self.rows() == 1
    }

    /// The shape of the batch that it is for.
    fn items(&self) -> &[usize] {
        self.index_len.as_ref().map_or(&self.shape[..self.batch_rank], std::slice::from_ref)
    }

    /// Whether it may be for fewer items than there are. An index may not, nor an output with a batch.
    fn broadcasts(&self) -> bool {
        !self.is_table() && (self.role != Role::Output || self.batch_rank == 0)
    }

    fn disagrees_with(&self, other: &Self) -> Error {
        let [own, others] = [self, other].map(|operand| {
            operand.items().iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
        });
        let cause =
            format_args!("{} is for {own} items, but {} is for {others}", self.role, other.role);
        Error::invalid(OPERATION, cause)
    }
}

/// A call whose shapes agree.
#[derive(Clone, Debug)]
pub struct Problem {
    /// All factors, with or without an operand.
    pub factors: Vec<FactorShape>,
    /// The operands of the factors, then x, then y.
    pub operands: Vec<OperandShape>,
    /// The shape that the items have.
    pub batch: Shape,
    /// The lengths of a vector of x and of one of y.
    pub lens: [usize; 2],
}

impl Problem {
    /// With no `y`, the operands end with x.
    pub fn new(
        (factors, structure): (&[&[usize]], &Structure),
        (x, y): (&[usize], Option<&[usize]>),
        indices: &Indices,
    ) -> Result<Self> {
        let (factors, mut operands) = check_factors(factors, structure, indices)?;
        let len = |side: fn(&FactorShape) -> usize| {
            checked_len(factors.iter().map(side)).ok_or_else(|| {
                let shapes: Vec<_> = factors.iter().map(|of| [of.rows, of.columns]).collect();
                let cause = format_args!("the size of the product of factors {shapes:?} overflows");
                Error::invalid(OPERATION, cause)
            })
        };
        let lens = [len(|factor| factor.columns)?, len(|factor| factor.rows)?];
        let vectors = [(Role::Input, Some(x), "columns"), (Role::Output, y, "rows")];
        for ((role, shape, axes), len) in vectors.into_iter().zip(lens) {
            let Some(shape) = shape else { continue };
            let vector = operands.push_mut(OperandShape::new(role, shape, 1, indices)?);
            require!(
                vector.columns() == len,
                OPERATION,
                "{role} has shape {shape:?}, but the factors' {axes} multiply to {len}"
            );
        }
        Ok(Self { batch: common_batch(&operands)?, factors, operands, lens })
    }

    pub fn items(&self) -> usize {
        self.batch.iter().product()
    }

    /// Whether the items have several axes, so that an operand may have no single stride between them.
    pub fn is_nested(&self) -> bool {
        self.batch.iter().filter(|&&extent| extent > 1).count() > 1
    }

    pub fn y(&self) -> &OperandShape {
        &self.operands[self.operands.len() - 1]
    }

    /// The shape of y if each item has its own.
    pub fn result_shape(&self) -> Shape {
        self.batch.iter().copied().chain([self.lens[1]]).collect()
    }
}

/// All factors, and the operands of those that have one.
fn check_factors(
    shapes: &[&[usize]],
    structure: &Structure,
    indices: &Indices,
) -> Result<(Vec<FactorShape>, Vec<OperandShape>)> {
    let is_identity = |kind: &&FactorKind| matches!(kind, FactorKind::Identity(_));
    let count = shapes.len() + structure.kinds.values().filter(is_identity).count();
    require!(count > 0, OPERATION, "there are no factors");
    let named = [
        (structure.kinds.keys().next_back(), "is said to be an identity or diagonal"),
        (indices.factors.keys().next_back(), "has an index"),
    ];
    for (last, what) in named.into_iter().filter_map(|(last, what)| Some((*last?, what))) {
        require!(
            last < count,
            OPERATION,
            "factor {last} {what}, but there are only {count} factors"
        );
    }

    let (mut factors, mut operands) = (Vec::with_capacity(count), Vec::with_capacity(count + 2));
    for position in 0..count {
        let role = Role::Factor(position);
        let kind = structure.kinds.get(&position).copied().unwrap_or(FactorKind::Dense);
        if let FactorKind::Identity(order) = kind {
            require!(
                indices.of(role).is_none(),
                OPERATION,
                "{role} has an index, but is an identity"
            );
            factors.push(FactorShape::identity(order));
            continue;
        }
        let (shape, rank) = (shapes[operands.len()], if kind == FactorKind::Dense { 2 } else { 1 });
        let operand = operands.push_mut(OperandShape::new(role, shape, rank, indices)?);
        let (rows, columns) = (shape[operand.batch_rank], operand.columns());
        require!(
            rows == columns || !structure.is_sum,
            OPERATION,
            "{role} has shape {shape:?}, but those of a Kronecker sum must be square"
        );
        factors.push(FactorShape { rows, columns, is_common: operand.is_common(), kind });
    }
    Ok((factors, operands))
}

/// The shape that the operands' batches are broadcast to.
fn common_batch(operands: &[OperandShape]) -> Result<Shape> {
    let mut batch = Shape::new();
    for operand in operands {
        if operand.items().is_empty() || operand.items() == &batch[..] {
            continue;
        }
        batch = common_shape(&batch, operand.items()).ok_or_else(|| {
            let clashes =
                |other: &&OperandShape| common_shape(other.items(), operand.items()).is_none();
            operands.iter().find(clashes).unwrap_or(operand).disagrees_with(operand)
        })?;
    }
    for operand in
        operands.iter().filter(|operand| !operand.broadcasts() && operand.items() != &batch[..])
    {
        let exceeds = |other: &&OperandShape| {
            common_shape(other.items(), operand.items())
                .is_none_or(|both| *both != *operand.items())
        };
        if let Some(other) = operands.iter().find(exceeds) {
            return Err(other.disagrees_with(operand));
        }
    }
    require!(
        checked_len(batch.iter().copied()).is_some(),
        OPERATION,
        "a batch of shape {batch:?} overflows"
    );
    Ok(batch)
}
