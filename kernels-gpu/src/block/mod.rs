//! What one block does together.

mod column_sums;
mod reduce;
mod team;

pub use column_sums::ColumnSums;
pub use reduce::reduce;
pub use team::Team;
