//! What the planners' cost models have in common.

/// Defines a `Model` with these costs, and `H100`, which has their values.
macro_rules! model {
    ($($(#[$doc:meta])* $name:ident = $value:literal;)*) => {
        /// Cycles, unless they say otherwise.
        pub struct Model {
            $($(#[$doc])* pub $name: f64,)*
        }

        /// As `ferrokern-bench --fit` gives them. A cost also absorbs what the model leaves out, so it
        /// is no measurement of the card.
        pub const H100: Model = Model { $($name: $value,)* };

        /// The name and the value of each cost.
        pub const COSTS: &[(&str, f64)] = &[$((stringify!($name), $value)),*];

        impl Model {
            /// The model with these values, in the order of [`COSTS`].
            pub fn new(values: &[f64]) -> Self {
                let [$($name),*]: [f64; COSTS.len()] = std::array::from_fn(|index| values[index]);
                Self { $($name),* }
            }
        }
    };
}
pub(crate) use model;

/// The time of things that mostly hide behind each other.
pub fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}

/// The cycles that a plan takes, given the values of its model's costs.
pub type Prediction = Box<dyn Fn(&[f64]) -> f64>;

/// A plan, for the bench to fit a model to its time.
pub struct CostedPlan {
    /// What the bench records it as.
    pub description: String,
    /// What the model says of it.
    pub cycles: Prediction,
}
