#!/usr/bin/env bash
# Installs the committed tree in each way that the manual gives, away from the checkout, and runs it.
set -euxo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
outside=$(mktemp --directory)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
git clone --quiet "$root" ferrokern
cp ferrokern/rust-toolchain.toml .

# One unoptimised build folder for all keeps this to a few minutes.
export CARGO_TARGET_DIR=$outside/target CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false FERROKERN_DEVICE=sim

# The code in a language, on a page of the manual.
block() {
    awk -v fence='```'"$1" '$0 == "```" { inside = 0 } inside; $0 == fence { inside = 1 }' "$outside/ferrokern/$2"
}

cargo install --quiet --debug --locked --git "file://$outside/ferrokern" ferrokern --root from-git
from-git/bin/ferrokern verify --only elementwise

# The packaged crates stand in for a registry, and the first patch for a CUDA toolkit.
(cd ferrokern && cargo package --quiet --no-verify --package=ferrokern{,-build,-device,-kernels,-simulator})
mkdir crates
for crate in target/package/*.crate; do tar --extract --file "$crate" --directory crates; done
patches=(--config "patch.crates-io.find_cuda_helper.path='$outside/ferrokern/patches/find_cuda_helper'")
for name in ferrokern-{device,kernels,simulator}; do
    patches+=(--config "patch.crates-io.$name.path='$(echo "$outside/crates/$name"-[0-9]*)'")
done
cargo install --quiet --debug --path crates/ferrokern-[0-9]* --root from-crates "${patches[@]}"
from-crates/bin/ferrokern verify --only elementwise

cargo new --quiet --vcs none user
cd user
sed --in-place '/^\[dependencies\]/d' Cargo.toml
cp Cargo.toml package.toml
block rust README.md > src/main.rs
block toml README.md >> Cargo.toml
cargo run --quiet

# The stand-in for the driver plays a toolkit's stub too.
mkdir --parents toolkit/lib64
rustc --edition=2024 --crate-type=cdylib ../ferrokern/tests/driver/fake.rs -o toolkit/lib64/libcuda.so.1 \
    -Clink-arg=-Wl,-soname,libcuda.so.1
ln --symbolic libcuda.so.1 toolkit/lib64/libcuda.so
mkdir src/bin
cp ../ferrokern/tests/driver/own_calls.rs src/bin
own_calls() {
    cargo add --quiet cust@0.3.2
    cargo add --quiet cudarc@0.17 --no-default-features --features std,driver,cuda-12000,dynamic-linking
    cargo build --quiet
    FAKE_DRIVER=803 LD_LIBRARY_PATH=$PWD/toolkit/lib64 "$CARGO_TARGET_DIR/debug/own_calls"
    # A program that leaves the driver to Ferrokern starts without one.
    "$CARGO_TARGET_DIR/debug/user"
}
export CUDA_LIBRARY_PATH=$PWD/toolkit CUDA_ROOT=$PWD/toolkit
own_calls

# The same with a toolkit in place of the patch.
{ cat package.toml && block toml README.md | sed '/^\[patch/,$d'; } > Cargo.toml
own_calls
unset CUDA_LIBRARY_PATH CUDA_ROOT
rm --recursive src/bin

# One line needs neither. It has no simulator, so it must run on a GPU or say that there is none.
{ cat package.toml && block toml docs/library.md; } > Cargo.toml
cargo build --quiet
if cargo tree --prefix none | grep -E '^(cust|cust_raw|find_cuda_helper) '; then exit 1; fi
FERROKERN_DEVICE=auto "$CARGO_TARGET_DIR/debug/user" 2> errors || grep -E 'NoDriver|NoDevice' errors

# A user's own kernels, and a race that is planted in one.
cd ../ferrokern/examples/own-kernels
cp ../../Cargo.lock .
cargo fmt --check
cargo test --quiet
cargo run --quiet
cargo clippy --quiet --workspace --all-targets -- --deny warnings
sed --in-place '/^ *sync_block();/d' kernels/src/softmax.rs
if cargo test --quiet --test on_arrays the_softmax > "$outside/race" 2>&1; then exit 1; fi
grep 'found a fault in softmax.*race' "$outside/race"
