//! Lets the fuzz targets load instrumented kernels, and share files with the tests.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    // Kernels are shared objects, which look for libFuzzer and the sanitizer in the program.
    println!("cargo:rustc-link-arg-bins=-Wl,--export-dynamic");
    // The shared files name their kernels from the root of the main package.
    println!("cargo:rustc-env=CARGO_MANIFEST_DIR={}/..", env!("CARGO_MANIFEST_DIR"));
}
