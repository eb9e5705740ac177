//! Which row of a table each item takes.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::OPERATION;
use super::problem::{OperandShape, Role};
use crate::error::require;
use crate::{Error, Result, View};

#[derive(Clone, Copy, Debug)]
pub enum Index<'a> {
    OnHost(&'a [usize]),
    OnDevice(View<'a, i64>),
}

impl Index<'_> {
    /// How many items it is for, if it is a vector.
    pub fn len(&self, role: Role) -> Result<usize> {
        match self {
            Self::OnHost(rows) => Ok(rows.len()),
            Self::OnDevice(rows) => {
                let shape = rows.shape();
                require!(
                    shape.len() == 1,
                    OPERATION,
                    "the index of {role} has shape {shape:?}, which is no vector"
                );
                Ok(shape[0])
            }
        }
    }

    /// Fails unless all its rows are in the `table`.
    pub fn check(&self, table: &OperandShape) -> Result<()> {
        match self {
            Self::OnHost(rows) => check_rows(rows, table),
            Self::OnDevice(rows) if rows.is_empty() => Ok(()),
            Self::OnDevice(rows) if rows.min()? >= 0 && rows.max()? < table.rows() as i64 => Ok(()),
            Self::OnDevice(rows) => check_rows(&rows.to_vec()?, table),
        }
    }
}

fn check_rows<T: Copy + Display + TryInto<usize>>(rows: &[T], table: &OperandShape) -> Result<()> {
    let (OperandShape { role, shape, .. }, len) = (table, table.rows());
    match rows.iter().position(|&row| !row.try_into().is_ok_and(|row| row < len)) {
        Some(item) => Err(Error::invalid(
            OPERATION,
            format_args!(
                "item {item} asks for row {} of {role}, which has shape {shape:?}",
                rows[item]
            ),
        )),
        None => Ok(()),
    }
}

#[derive(Clone, Debug, Default)]
pub struct Indices<'a> {
    /// By the position of their factor.
    pub factors: BTreeMap<usize, Index<'a>>,
    pub input: Option<Index<'a>>,
    pub output: Option<Index<'a>>,
}

impl<'a> Indices<'a> {
    pub fn of(&self, role: Role) -> Option<&Index<'a>> {
        match role {
            Role::Factor(factor) => self.factors.get(&factor),
            Role::Input => self.input.as_ref(),
            Role::Output => self.output.as_ref(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Index<'a>> {
        self.factors.values().chain(&self.input).chain(&self.output)
    }
}
