//! Which types an operation works in and gives, by the rules of NumPy 2.

use std::cmp::Reverse;

use super::{BinaryOp, Dtype, Entry, Kind, NumpyType, ReduceOp, Section, UnaryOp, Value};
use crate::elementwise::require_whole;
use crate::gemm::product_types;
use crate::{Error, ErrorKind, Result};

/// The type of an operand.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// That of an array.
    Array(NumpyType),
    /// A number is weak: it takes the arrays' type, unless it is of a higher kind.
    Number(Kind),
}

impl From<Value> for Argument {
    fn from(number: Value) -> Self {
        Self::Number(match number {
            Value::Integer(_) => Kind::Signed,
            Value::Float(_) => Kind::Float,
            Value::Complex(_) => Kind::Complex,
        })
    }
}

/// How the types of a call follow from those of its operands.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// That of a function in the table.
    Unary(UnaryOp),
    /// The same. Its division gives floats.
    Binary(BinaryOp),
    /// That of a reduction in the table.
    Reduce(ReduceOp),
    /// The real or the imaginary part.
    Part,
    /// A division of integers, which gives integers.
    FloorDivide,
    /// The operands' common type, as for a dot product.
    Common,
    /// A conversion to this type.
    Cast(NumpyType),
    /// A matrix product, with A as the first array and B as the last. Bytes give int32.
    Matmul,
    /// That of `numpy.linalg`, where any integer counts as float64.
    Solve,
    /// The same for a result that is real, such as eigenvalues.
    Spectrum,
    /// A Kronecker product, where the common type counts as float64 if it is an integer.
    Kronmult,
}

/// The types of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types {
    /// What NumPy would convert the operands to. Numbers must fit it.
    pub operands: NumpyType,
    /// The type of the result.
    pub result: NumpyType,
    /// What the arrays are converted to on the device, unless each keeps its own type.
    pub work: Option<Dtype>,
    /// The type that holds the result on the device.
    pub written: Dtype,
    /// Whether every operand must be a value of `work`. Adding and multiplying wrap alike in either
    /// sign, but comparing and dividing do not.
    pub must_not_wrap: bool,
}

impl Rule {
    /// The types for these operands.
    pub fn types(self, arguments: &[Argument]) -> Result<Types> {
        let mut arrays: Vec<_> = (arguments.iter())
            .filter_map(|&of| if let Argument::Array(array) = of { Some(array) } else { None })
            .collect();
        match self {
            Self::Solve | Self::Spectrum => {
                arrays.iter_mut().for_each(|array| *array = array.floating())
            }
            // Promotion is not associative, and `numpy.result_type` starts from the highest kind.
            Self::Kronmult => arrays.sort_by_key(|array| Reverse(array.kind)),
            _ => {}
        }
        let common = arrays.iter().copied().reduce(NumpyType::promote).unwrap_or(NumpyType::BOOL);
        let common = arguments.iter().fold(common, |common, argument| match argument {
            Argument::Number(Kind::Complex) => common.floating().promote(NumpyType::C64),
            Argument::Number(Kind::Float) => common.floating(),
            Argument::Number(Kind::Signed) if common == NumpyType::BOOL => NumpyType::I64,
            _ => common,
        });

        if common.is_complex() {
            self.require_complex(common)?;
        }
        let refuse = |cause| Err(Error::new(ErrorKind::Unsupported, cause));
        let types = match self {
            Self::Unary(UnaryOp::Neg) | Self::Binary(BinaryOp::Sub)
                if common.kind == Kind::Bool =>
            {
                return refuse("booleans cannot be subtracted or negated");
            }
            Self::FloorDivide if common.is_float() => {
                return refuse("floor division takes integers");
            }
            Self::FloorDivide if common.kind == Kind::Bool => Types::all(NumpyType::I8),
            Self::FloorDivide | Self::Common => Types::all(common),
            Self::Binary(BinaryOp::Div) => Types::all(common.floating()),
            Self::Unary(UnaryOp::Conj) => {
                Types::all(if common.kind == Kind::Bool { NumpyType::I8 } else { common })
            }
            Self::Unary(UnaryOp::Abs) | Self::Part => Types::converting(common, common.real()),
            Self::Unary(op) => Types::of_function(op.entry(), common),
            Self::Binary(op) => Types::of_function(op.entry(), common),
            Self::Reduce(op) => Types::of_reduction(op, common),
            Self::Cast(to) => Types::converting(common, to),
            Self::Matmul => Types::of_product(&arrays, common),
            Self::Solve | Self::Spectrum | Self::Kronmult => {
                let operands = common.floating();
                let result = if let Self::Spectrum = self { operands.real() } else { operands };
                let work = Some(operands.promote(NumpyType::F32).carrier());
                Types { operands, work, ..Types::all(result) }
            }
        };
        let wraps = types.operands == NumpyType::U64 && types.work == Some(Dtype::I64);
        Ok(Types { must_not_wrap: wraps && self.orders(), ..types })
    }

    /// Fails unless the operation takes this complex type.
    fn require_complex(self, of: NumpyType) -> Result<()> {
        let entry = match self {
            Self::Unary(op) => op.entry(),
            Self::Binary(op) => op.entry(),
            Self::Reduce(op) => op.entry(),
            Self::Cast(to) => return require_whole([true, to.is_complex()], to),
            _ => return Ok(()),
        };
        let refusal = Error::unsupported(entry.numpy, of);
        match entry.types.contains(&of.carrier()) {
            true => Ok(()),
            false if self.orders() => Err(refusal.followed_by("Complex numbers have no order")),
            false => Err(refusal),
        }
    }

    fn orders(self) -> bool {
        use ReduceOp::{ArgMax, ArgMin, Max, Min};
        matches!(
            self,
            Self::Unary(UnaryOp::Abs)
                | Self::Binary(BinaryOp::Min | BinaryOp::Max)
                | Self::Reduce(Min | Max | ArgMin | ArgMax)
                | Self::FloorDivide
        )
    }
}

impl Types {
    fn all(of: NumpyType) -> Self {
        let carrier = of.carrier();
        Self {
            operands: of,
            result: of,
            work: Some(carrier),
            written: carrier,
            must_not_wrap: false,
        }
    }

    /// No kernel reads uint64, so that becomes a float on its way to the device.
    fn converting(operands: NumpyType, result: NumpyType) -> Self {
        let work = if operands == NumpyType::U64 && result.is_float() { result } else { operands };
        Self { operands, work: Some(work.carrier()), ..Self::all(result) }
    }

    /// One that has no kernel for integers takes the narrowest float that holds them.
    fn of_function(entry: &Entry, common: NumpyType) -> Self {
        let has_kernel = entry.types.contains(&common.carrier());
        Self::all(if has_kernel { common } else { common.promote(NumpyType::F16) })
    }

    fn of_reduction(op: ReduceOp, of: NumpyType) -> Self {
        let result = match (op, of.kind) {
            (ReduceOp::Sum | ReduceOp::Product, Kind::Unsigned) => NumpyType::U64,
            (ReduceOp::Sum | ReduceOp::Product, Kind::Bool | Kind::Signed) => NumpyType::I64,
            (ReduceOp::Sum | ReduceOp::Product | ReduceOp::Min | ReduceOp::Max, _) => of,
            (ReduceOp::ArgMin | ReduceOp::ArgMax, _) => NumpyType::I64,
            (ReduceOp::Mean, _) => of.floating(),
            (ReduceOp::Norm, _) => of.floating().real(),
        };
        Self::converting(of, result)
    }

    /// A and B keep their types if a kernel takes them and can write the result.
    fn of_product(arrays: &[NumpyType], common: NumpyType) -> Self {
        let [a, b] = [arrays.first(), arrays.last()].map(|array| array?.dtype());
        let own = a.zip(b).and_then(|(a, b)| product_types(a, b));
        let are_bytes = a.is_some_and(|a| a.size() == 1) && own.is_some() && !common.is_float();
        let types = Self::all(if are_bytes { common.promote(NumpyType::I32) } else { common });
        let keeps = own.is_some_and(|stored| stored.contains(&types.written));
        Self { work: types.work.filter(|_| !keeps), ..types }
    }
}
