//! An array's values as text.

use std::fmt::{self, Display};

use super::storage::Storage;
use super::{Strided, View};
use crate::Element;

/// A larger array shows only the ends of its long axes.
const MOST_SHOWN: usize = 500;

/// Entries at each end of such an axis.
const EDGE: usize = 3;

/// Waits for the device, and shows the values in NumPy's layout. A width or a precision applies to each. If they cannot be
/// downloaded, the cause stands in their place.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// assert_eq!(format!("{:.1}", device.eye::<f32>([2, 2])?), "[[1.0, 0.0],\n [0.0, 1.0]]");
/// # Ok::<(), ferrokern::Error>(())
/// ```
impl<T: Element + Display, S: Storage> Display for Strided<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut values = Vec::new();
        match download(self.view(), self.len() > MOST_SHOWN, &mut values) {
            Ok(()) => show(f, (self.shape(), 0), self.len() > MOST_SHOWN, &mut values.iter()),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// The indices that are shown of an axis, with `None` for a gap.
fn shown(extent: usize, is_abridged: bool) -> impl Iterator<Item = Option<usize>> {
    let gap = if is_abridged && extent > 2 * EDGE { EDGE..extent - EDGE } else { extent..extent };
    let mark = (!gap.is_empty()).then_some(None);
    (0..gap.start).map(Some).chain(mark).chain((gap.end..extent).map(Some))
}

/// Appends the values that are shown.
fn download<T: Element>(
    view: View<'_, T>,
    is_abridged: bool,
    values: &mut Vec<T>,
) -> crate::Result<()> {
    if !is_abridged || view.shape().iter().all(|&extent| extent <= 2 * EDGE) {
        return view.to_vec().map(|own| values.extend(own));
    }
    let mut indices = shown(view.shape()[0], true).flatten();
    indices.try_for_each(|index| download(view.select(0, index)?, true, values))
}

fn show<'a, T: Display + 'a>(
    f: &mut fmt::Formatter<'_>,
    (shape, axis): (&[usize], usize),
    is_abridged: bool,
    values: &mut impl Iterator<Item = &'a T>,
) -> fmt::Result {
    if shape.contains(&0) {
        return f.write_str("[]");
    }
    let Some(&extent) = shape.get(axis) else { return values.next().ok_or(fmt::Error)?.fmt(f) };
    f.write_str("[")?;
    for (position, index) in shown(extent, is_abridged).enumerate() {
        match shape.len() - axis - 1 {
            _ if position == 0 => {}
            0 => f.write_str(", ")?,
            lines => write!(f, ",{}{}", "\n".repeat(lines), " ".repeat(axis + 1))?,
        }
        match index {
            Some(_) => show(f, (shape, axis + 1), is_abridged, values)?,
            None => f.write_str("...")?,
        }
    }
    f.write_str("]")
}
