//! Functions of elements.

#![forbid(unsafe_code)]

use ferrokern_device::math::{cast, exp, mul_add, sqrt, tanh};
use ferrokern_device::{f16, fuse};

fuse! {
    /// tanh(x² + shift)·x
    pub map Gate(x: f32; shift: f32) -> f32 { tanh(x * x + shift) * x }

    /// The squared distance between x and y.
    pub sum Distance(x: f32, y: f32) -> f32 { (x - y) * (x - y) }
}

fuse! {
    /// A step of Adam, from the weight, its gradient and their two moments.
    pub map Adam(w: f64, g: f64, m: f64, v: f64; rate: f64, decay: f64, epsilon: f64) -> f64 {
        w - rate * mul_add(decay, m - g, g) / (sqrt(v) + epsilon)
    }

    /// The point a share of the way from x to y, in f32.
    pub map Lerp(x: f16, y: f16, share: f16) -> f32 {
        let [x, y, share]: [f32; 3] = [cast(x), cast(y), cast(share)];
        x + share * (y - x)
    }

    /// The weighted mean of the absolute errors.
    pub mean WeightedError(x: f64, y: f64, weight: f64) -> f64 { (x - y).abs() * weight }

    /// How many elements lie above a limit.
    pub sum CountAbove(x: f16; limit: f32) -> i32 { (cast::<f32>(x) > limit).into() }

    /// Where a·b and c·d differ most.
    pub argmax Worst(a: i32, b: i32, c: i32, d: i32) -> i32 { (a * b - c * d).abs() }

    /// The 2-norm of eˣ.
    pub norm ExpNorm(x: f32) -> f32 { exp(x) }
}
