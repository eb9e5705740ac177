// Written by `cargo xtask build-ptx`.
&[
    ("cholesky", include_bytes!("cholesky.bin")),
    ("gemm", include_bytes!("gemm.bin")),
    ("kernel", include_bytes!("kernel.bin")),
    ("kronmult", include_bytes!("kronmult.bin")),
    ("lu", include_bytes!("lu.bin")),
    ("map", include_bytes!("map.bin")),
    ("newton", include_bytes!("newton.bin")),
    ("orthogonal", include_bytes!("orthogonal.bin")),
    ("polar", include_bytes!("polar.bin")),
    ("reduce", include_bytes!("reduce.bin")),
    ("triangular", include_bytes!("triangular.bin")),
]
