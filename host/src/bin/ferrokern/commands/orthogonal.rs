//! `ferrokern qr`, `eigh`, `svd`, `lstsq` and `pinv`.

use std::path::{Path, PathBuf};

use ferrokern::Device;
use ferrokern::dynamic::{self, Decomposed, Dtype, Input, Operation, QrFactors};

use super::{members, upload_for_solving};
use crate::npy::{self, Staged};
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Qr {
    /// A matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where R goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "R.npy")]
    output: PathBuf,
    /// Where Q goes, if it is wanted
    #[arg(long, value_name = "Q.npy")]
    q: Option<PathBuf>,
    /// Make Q square, and give R the shape of A
    #[arg(long)]
    complete: bool,
}

impl Qr {
    pub fn run(&self, device: &Device) -> Result<()> {
        require_distinct(&self.output, &[&self.q])?;
        let (inputs, dtype) = upload_for_solving(device, &[&self.a])?;
        let qr = QrFactors::new(device, &inputs)?;
        let q = stage(device, [(qr.q(self.complete), &self.q)], dtype)?;
        let (r, ()) = qr.r(self.complete).compute(device, &[], dtype)?;
        members::save_beside(q, &self.output, (r, qr.report()), 2, |member| member)
    }
}

#[derive(clap::Args)]
pub struct Eigh {
    /// A symmetric or Hermitian matrix, or a batch of them. Only the lower triangle counts
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the eigenvalues go, in ascending order. A member that fails is written as NaN
    #[arg(short, long, value_name = "W.npy")]
    output: PathBuf,
    /// Where the eigenvectors go, as columns, if they are wanted
    #[arg(long, value_name = "Z.npy")]
    vectors: Option<PathBuf>,
    /// Read the upper triangle
    #[arg(long)]
    upper: bool,
}

impl Eigh {
    pub fn run(&self, device: &Device) -> Result<()> {
        let eigh = dynamic::Eigh { is_upper: self.upper, has_vectors: self.vectors.is_some() };
        decompose(device, eigh, (&self.a, &self.output), &[&self.vectors])
    }
}

#[derive(clap::Args)]
pub struct Svd {
    /// A matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the singular values go, in descending order. A member that fails is written as NaN
    #[arg(short, long, value_name = "S.npy")]
    output: PathBuf,
    /// Where the left singular vectors go, as columns, if they are wanted
    #[arg(long, value_name = "U.npy")]
    u: Option<PathBuf>,
    /// Where the right singular vectors go, as conjugated rows, if they are wanted
    #[arg(long, value_name = "VT.npy")]
    vt: Option<PathBuf>,
    /// Make both square
    #[arg(long)]
    complete: bool,
}

impl Svd {
    pub fn run(&self, device: &Device) -> Result<()> {
        let has_vectors = self.u.is_some() || self.vt.is_some();
        let svd = dynamic::Svd { has_vectors, is_complete: self.complete };
        decompose(device, svd, (&self.a, &self.output), &[&self.u, &self.vt])
    }
}

#[derive(clap::Args)]
pub struct Lstsq {
    #[command(flatten)]
    system: Pinv,
    /// One vector, or a matrix of right-hand sides, or a batch of such matrices
    #[arg(value_name = "B.npy")]
    b: PathBuf,
}

impl Lstsq {
    pub fn run(&self, device: &Device) -> Result<()> {
        self.system.solve(device, &[&self.system.a, &self.b])
    }
}

#[derive(clap::Args)]
pub struct Pinv {
    /// A matrix of any shape and rank, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "X.npy")]
    output: PathBuf,
    /// Singular values up to this many times the greatest count as zero [default: max(m, n) times the type's epsilon]
    #[arg(long, allow_negative_numbers = true)]
    rcond: Option<f64>,
}

impl Pinv {
    pub fn run(&self, device: &Device) -> Result<()> {
        self.solve(device, &[&self.a])
    }

    fn solve(&self, device: &Device, paths: &[&Path]) -> Result<()> {
        let (inputs, dtype) = upload_for_solving(device, paths)?;
        let core_rank =
            inputs.iter().filter_map(Input::array).fold(2, |rank, of| rank.min(of.shape().len()));
        let solution =
            dynamic::LeastSquares { cutoff: self.rcond }.compute(device, &inputs, dtype)?;
        members::save(&self.output, solution, core_rank, |member| member)
    }
}

fn decompose(
    device: &Device,
    operation: impl Operation<Report = Decomposed>,
    (a, output): (&Path, &Path),
    others: &[&Option<PathBuf>],
) -> Result<()> {
    require_distinct(output, others)?;
    let (inputs, dtype) = upload_for_solving(device, &[a])?;
    let (values, (report, vectors)) = operation.compute(device, &inputs, dtype.real())?;
    let vectors = stage(device, vectors.into_iter().zip(others.iter().copied()), dtype)?;
    members::save_beside(vectors, output, (values, report), 1, |member| member)
}

/// Computes and writes the `results` that have a path.
fn stage<'a>(
    device: &Device,
    results: impl IntoIterator<Item = (impl Operation, &'a Option<PathBuf>)>,
    dtype: Dtype,
) -> Result<Vec<Staged>> {
    let wanted = results.into_iter().filter_map(|(result, path)| Some((result, path.as_ref()?)));
    wanted
        .map(|(result, path)| {
            let (array, _) = result.compute(device, &[], dtype)?;
            npy::stage(path, &array, array.dtype().into())
        })
        .collect()
}

/// A result must not replace another.
fn require_distinct(output: &Path, others: &[&Option<PathBuf>]) -> Result<()> {
    let paths = others.iter().filter_map(|path| path.as_deref()).chain([output]);
    let resolved = |path: &Path| {
        // A link may lead to a file that another result is about to make. A loop of them gives another error.
        let is_missing = path.try_exists().is_ok_and(|exists| !exists);
        let target = is_missing.then(|| npy::follow_links(path).ok()?).flatten();
        let path = target.as_deref().unwrap_or(path);
        let beside = || Some(path.parent()?.join(".").canonicalize().ok()?.join(path.file_name()?));
        path.canonicalize().ok().or_else(beside).unwrap_or_else(|| path.into())
    };
    let mut seen = std::collections::HashSet::new();
    match paths.into_iter().find(|path| !seen.insert(resolved(path))) {
        Some(path) => {
            Err(Failure::input(format_args!("{} is named for two results", path.display())))
        }
        None => Ok(()),
    }
}
