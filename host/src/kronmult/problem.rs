//! Checks the shapes and indices of a call.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::OPERATION;
use crate::array::layout::{Shape, checked_len};
use crate::error::require;
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Indices<'a> {
    pub factors: BTreeMap<usize, &'a [usize]>,
    pub input: Option<&'a [usize]>,
    pub output: Option<&'a [usize]>,
}

impl<'a> Indices<'a> {
    pub fn of(&self, role: Role) -> Option<&'a [usize]> {
        match role {
            Role::Factor(factor) => self.factors.get(&factor).copied(),
            Role::Input => self.input,
            Role::Output => self.output,
        }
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
    /// The length of the leading axis, if the operand is not common to all items.
    pub rows: Option<usize>,
}

impl OperandShape {
    fn new(role: Role, shape: &[usize]) -> Result<Self> {
        let (rank, kind) = if let Role::Factor(_) = role { (2, "matrix") } else { (1, "vector") };
        require!(
            (rank..=rank + 1).contains(&shape.len()),
            OPERATION,
            "{role} has shape {shape:?}, which is neither a {kind} nor a batch of them"
        );
        Ok(Self {
            role,
            shape: shape.iter().copied().collect(),
            rows: (shape.len() > rank).then(|| shape[0]),
        })
    }

    /// A vector's length, or a factor's columns.
    pub fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// A factor's rows and columns.
    pub fn matrix(&self) -> [usize; 2] {
        [self.shape[self.shape.len() - 2], self.columns()]
    }
}

/// A call whose shapes and indices agree.
#[derive(Clone, Debug)]
pub struct Problem {
    pub factors: Vec<OperandShape>,
    pub x: OperandShape,
    pub y: OperandShape,
    pub batch: usize,
}

impl Problem {
    pub fn new(factors: &[&[usize]], x: &[usize], y: &[usize], indices: &Indices) -> Result<Self> {
        let (factors, [m, n]) = check_factors(factors)?;
        let (x, y) = (OperandShape::new(Role::Input, x)?, OperandShape::new(Role::Output, y)?);
        for (vector, len, axes) in [(&x, n, "columns"), (&y, m, "rows")] {
            require!(
                vector.columns() == len,
                OPERATION,
                "{} has shape {:?}, but the factors' {axes} multiply to {len}",
                vector.role,
                vector.shape
            );
        }
        if let Some((&last, _)) = indices.factors.last_key_value() {
            require!(
                last < factors.len(),
                OPERATION,
                "factor {last} has an index, but there are only {} factors",
                factors.len()
            );
        }

        let mut batch: Option<(usize, Role)> = None;
        for operand in factors.iter().chain([&x, &y]) {
            let Some(items) = count_items(operand, indices.of(operand.role))? else { continue };
            let (agreed, witness) = *batch.get_or_insert((items, operand.role));
            require!(
                items == agreed,
                OPERATION,
                "{witness} is for {agreed} items, but {} is for {items}",
                operand.role
            );
        }
        Ok(Self { factors, x, y, batch: batch.map_or(1, |(items, _)| items) })
    }

    /// The factors, then x, then y.
    pub fn operands(&self) -> impl Iterator<Item = &OperandShape> {
        self.factors.iter().chain([&self.x, &self.y])
    }
}

/// The shape of y if each item has its own.
pub fn result_shape(factors: &[&[usize]], x: &[usize]) -> Result<Shape> {
    let (factors, [m, _]) = check_factors(factors)?;
    let x = OperandShape::new(Role::Input, x)?;
    Ok(factors.iter().chain([&x]).find_map(|operand| operand.rows).into_iter().chain([m]).collect())
}

/// The factors, and the rows and columns of their Kronecker product.
fn check_factors(shapes: &[&[usize]]) -> Result<(Vec<OperandShape>, [usize; 2])> {
    require!(!shapes.is_empty(), OPERATION, "there are no factors");
    let factors = shapes
        .iter()
        .enumerate()
        .map(|(factor, shape)| OperandShape::new(Role::Factor(factor), shape));
    let factors = factors.collect::<Result<Vec<_>>>()?;
    let size = |axis: usize| {
        checked_len(factors.iter().map(|factor| factor.matrix()[axis])).ok_or_else(|| {
            Error::invalid(
                OPERATION,
                format_args!("the size of the product of factors {shapes:?} overflows"),
            )
        })
    };
    let size = [size(0)?, size(1)?];
    Ok((factors, size))
}

/// How many items the operand is for, unless it is common to all.
fn count_items(operand: &OperandShape, index: Option<&[usize]>) -> Result<Option<usize>> {
    let OperandShape { role, shape, rows } = operand;
    let Some(index) = index else { return Ok(*rows) };
    require!(
        rows.is_some(),
        OPERATION,
        "{role} has an index, but its shape {shape:?} is not a table"
    );
    match index.iter().position(|&row| Some(row) >= *rows) {
        Some(item) => Err(Error::invalid(
            OPERATION,
            format_args!(
                "item {item} asks for row {} of {role}, which has shape {shape:?}",
                index[item]
            ),
        )),
        None => Ok(Some(index.len())),
    }
}
