//! Applies a block-sparse 1D operator along each dimension of a 3D sparse grid, with one call for each sweep.
//!
//! An element of the grid is a 1D cell in each dimension, and holds `ORDER`³ coefficients. The operator has
//! a block for every two cells that overlap. So a sweep has an item for every two elements that differ only
//! in that dimension, and there by such cells: the block is its factor, between identities.

use std::collections::HashMap;

use ferrokern::{Device, DeviceChoice, Kronmult, Result};

const DIMENSIONS: usize = 3;
const ORDER: usize = 3;
const COEFFICIENTS: usize = ORDER.pow(DIMENSIONS as u32);

/// The most that the levels of an element's cells add up to.
const LEVELS: u32 = 3;
const CELLS: usize = 1 << LEVELS;

type Element = [usize; DIMENSIONS];

fn main() -> Result<()> {
    let device = DeviceChoice::from_env()?.open()?;
    for dimension in 0..DIMENSIONS {
        let error = sweep_error(&device, dimension)?;
        println!(
            "the sweep along dimension {dimension} is within {error:.1e} of the assembled matrix"
        );
    }
    Ok(())
}

/// Cells 0 and 1 span the whole interval, and cells 2c and 2c + 1 the halves of cell c.
fn level(cell: usize) -> u32 {
    usize::BITS - cell.leading_zeros()
}

fn overlap(a: usize, b: usize) -> bool {
    let (coarse, fine) = (a.min(b), a.max(b));
    fine >> (level(fine) - level(coarse)) == coarse
}

/// An entry of the 1D operator, by its row and column.
fn operator(row: usize, column: usize) -> f64 {
    if overlap(row / ORDER, column / ORDER) { ((3 * row + 7 * column) as f64).sin() } else { 0.0 }
}

fn digits(index: usize, base: usize) -> [usize; DIMENSIONS] {
    std::array::from_fn(|dimension| index / base.pow((DIMENSIONS - 1 - dimension) as u32) % base)
}

/// The largest difference between the sweep of some vector and its product with the assembled matrix.
fn sweep_error(device: &Device, dimension: usize) -> Result<f64> {
    let all = (0..CELLS.pow(DIMENSIONS as u32)).map(|index| digits(index, CELLS));
    let grid: Vec<Element> =
        all.filter(|cells| cells.map(level).iter().sum::<u32>() <= LEVELS).collect();
    let x: Vec<f64> = (0..grid.len() * COEFFICIENTS).map(|index| (index as f64).cos()).collect();
    let y = sweep(device, &grid, dimension, &x)?;

    // Each coefficient has a 1D index in each dimension.
    let indices = |at: usize| -> [usize; DIMENSIONS] {
        let (cells, degrees) = (grid[at / COEFFICIENTS], digits(at % COEFFICIENTS, ORDER));
        std::array::from_fn(|axis| cells[axis] * ORDER + degrees[axis])
    };
    let assembled = |row: usize, column: usize| {
        let (row, column) = (indices(row), indices(column));
        let agree = (0..DIMENSIONS).all(|axis| axis == dimension || row[axis] == column[axis]);
        if agree { operator(row[dimension], column[dimension]) } else { 0.0 }
    };
    let expected =
        |row: usize| (0..x.len()).map(|column| assembled(row, column) * x[column]).sum::<f64>();
    Ok((0..y.len()).map(|row| (y[row] - expected(row)).abs()).fold(0.0, f64::max))
}

fn sweep(device: &Device, grid: &[Element], dimension: usize, x: &[f64]) -> Result<Vec<f64>> {
    let pairs = (0..CELLS * CELLS).map(|pair| (pair / CELLS, pair % CELLS));
    let pairs: Vec<_> = pairs.filter(|&(to, from)| overlap(to, from)).collect();
    let block = |&(to, from): &(usize, usize)| {
        (0..ORDER * ORDER)
            .map(move |at| operator(to * ORDER + at / ORDER, from * ORDER + at % ORDER))
    };
    let blocks: Vec<f64> = pairs.iter().flat_map(block).collect();

    let rows: HashMap<Element, usize> = grid.iter().copied().zip(0..).collect();
    let (mut factors, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for (output, element) in grid.iter().enumerate() {
        for (factor, &(to, from)) in pairs.iter().enumerate() {
            let mut neighbour = *element;
            neighbour[dimension] = from;
            if let Some(&input) = rows.get(&neighbour).filter(|_| to == element[dimension]) {
                factors.push(factor);
                inputs.push(input);
                outputs.push(output);
            }
        }
    }

    let blocks = device.upload(&blocks, [pairs.len(), ORDER, ORDER])?;
    let x = device.upload(x, [grid.len(), COEFFICIENTS])?;
    let mut y = device.zeros([grid.len(), COEFFICIENTS])?;
    let others = (0..DIMENSIONS).filter(|&axis| axis != dimension);
    others
        .fold(Kronmult::new(), |call, axis| call.identity(axis, ORDER))
        .factor_index(dimension, &factors)
        .input_index(&inputs)
        .output_index(&outputs)
        .run(&[blocks.view()], x.view(), y.view_mut())?;
    y.to_vec()
}

#[test]
fn every_sweep_agrees_with_the_assembled_matrix() -> Result<()> {
    for dimension in 0..DIMENSIONS {
        assert!(sweep_error(&Device::simulator(), dimension)? < 1e-13);
    }
    Ok(())
}
