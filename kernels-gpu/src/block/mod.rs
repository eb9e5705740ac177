//! What one block does together.

mod column_sums;
mod reduce;

pub use column_sums::ColumnSums;
pub use reduce::reduce;
