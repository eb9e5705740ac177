//! Conversions with other crates. Cargo builds this only with their features.

use ferrokern::Device;

const ROWS: [f64; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

#[test]
fn ndarray() {
    let columns = ndarray::array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]];
    let a = Device::simulator().upload_ndarray(&columns.t()).unwrap();
    assert_eq!((a.shape(), &*a.to_vec().unwrap()), (&[2, 3][..], &ROWS[..]));
    assert_eq!(a.t().to_ndarray().unwrap(), columns.into_dyn());
}

#[test]
fn nalgebra() {
    let matrix = nalgebra::DMatrix::from_row_slice(2, 3, &ROWS);
    let a = Device::simulator().upload_nalgebra(&matrix).unwrap();
    assert_eq!((a.shape(), &*a.to_vec().unwrap()), (&[2, 3][..], &ROWS[..]));
    assert_eq!(a.to_nalgebra().unwrap(), matrix);
    assert_eq!(a.view().select(0, 1).unwrap().to_nalgebra().unwrap(), matrix.row(1).transpose());
    assert!(
        a.reshape([1, 2, 3]).unwrap().to_nalgebra().unwrap_err().to_string().contains("no matrix")
    );
}

#[test]
fn faer() {
    let matrix = faer::Mat::from_fn(2, 3, |row, column| ROWS[3 * row + column]);
    let a = Device::simulator().upload_faer(matrix.as_ref()).unwrap();
    assert_eq!((a.shape(), &*a.to_vec().unwrap()), (&[2, 3][..], &ROWS[..]));
    assert_eq!(a.to_faer().unwrap(), matrix);
}
