//! What one block does together.

mod column_sums;
mod patch;
mod reduce;
mod team;

pub use column_sums::ColumnSums;
pub use patch::Patch;
pub use reduce::reduce;
pub use team::Team;
