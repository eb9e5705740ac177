//! Conversions with the host's linear algebra crates, each behind the feature of its name.

#[cfg(any(feature = "nalgebra", feature = "faer"))]
impl<T: crate::Element, S: super::storage::Storage> super::Strided<T, S> {
    /// The rows and columns of a matrix, or of a vector as a column.
    fn matrix_shape(&self, operation: &str) -> crate::Result<[usize; 2]> {
        match *self.shape() {
            [rows] => Ok([rows, 1]),
            [rows, columns] => Ok([rows, columns]),
            ref shape => {
                Err(crate::Error::invalid(operation, format_args!("shape {shape:?} is no matrix")))
            }
        }
    }
}

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use ndarray::{ArrayD, ArrayRef, Dimension};

    use crate::storage::Storage;
    use crate::{Array, Device, Element, Error, Result, Strided};

    impl Device {
        /// Copies an array of `ndarray`'s, with any strides, into a new array.
        pub fn upload_ndarray<T: Element, D: Dimension>(
            &self,
            array: &ArrayRef<T, D>,
        ) -> Result<Array<T>> {
            let dense = array.as_standard_layout();
            self.upload(dense.as_slice().unwrap_or_default(), array.shape())
        }
    }

    impl<T: Element, S: Storage> Strided<T, S> {
        /// Waits for the device, and copies the elements into an array of `ndarray`'s.
        pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
            ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
                .map_err(|cause| Error::invalid("to_ndarray", cause))
        }
    }
}

#[cfg(feature = "nalgebra")]
mod with_nalgebra {
    use nalgebra::{DMatrix, Dim, Matrix, RawStorage, Scalar};

    use crate::storage::Storage;
    use crate::{Array, Device, Element, Result, Strided};

    impl Device {
        /// Copies a matrix of `nalgebra`'s into a new array of two axes.
        pub fn upload_nalgebra<T: Element + Scalar, R: Dim, C: Dim>(
            &self,
            matrix: &Matrix<T, R, C, impl RawStorage<T, R, C>>,
        ) -> Result<Array<T>> {
            let (rows, columns) = matrix.shape();
            let values = (0..rows * columns).map(|at| matrix[(at / columns, at % columns)]);
            self.upload(&values.collect::<Vec<_>>(), [rows, columns])
        }
    }

    impl<T: Element + Scalar, S: Storage> Strided<T, S> {
        /// Waits for the device, and copies a matrix, or a vector as a column, into one of `nalgebra`'s.
        pub fn to_nalgebra(&self) -> Result<DMatrix<T>> {
            let [rows, columns] = self.matrix_shape("to_nalgebra")?;
            Ok(DMatrix::from_vec(rows, columns, self.view().t().to_vec()?))
        }
    }
}

#[cfg(feature = "faer")]
mod with_faer {
    use faer::{Mat, MatRef};

    use crate::storage::Storage;
    use crate::{Array, Device, Element, Result, Strided};

    impl Device {
        /// Copies a matrix of `faer`'s into a new array of two axes.
        pub fn upload_faer<T: Element>(&self, matrix: MatRef<'_, T>) -> Result<Array<T>> {
            let values = matrix.row_iter().flat_map(|row| row.iter().copied());
            self.upload(&values.collect::<Vec<_>>(), [matrix.nrows(), matrix.ncols()])
        }
    }

    impl<T: Element, S: Storage> Strided<T, S> {
        /// Waits for the device, and copies a matrix, or a vector as a column, into one of `faer`'s.
        pub fn to_faer(&self) -> Result<Mat<T>> {
            let ([rows, columns], values) = (self.matrix_shape("to_faer")?, self.to_vec()?);
            Ok(Mat::from_fn(rows, columns, |row, column| values[row * columns + column]))
        }
    }
}
