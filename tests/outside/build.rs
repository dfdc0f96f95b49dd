//! Finds cuheap's headers, and compiles the kernel with them if `NVCC` names a compiler.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=src/squares.cu");
    println!("cargo:rerun-if-env-changed=NVCC");
    let header = Path::new(cuheap::INCLUDE_DIR).join("cuheap/heap.cuh").canonicalize()?;
    println!("cargo:rustc-env=HEADER={}", header.display());

    let ptx = PathBuf::from(env::var("OUT_DIR")?).join("squares.ptx");
    let Some(nvcc) = env::var_os("NVCC") else { return Ok(fs::write(ptx, "")?) };
    let mut compile = Command::new(nvcc);
    compile.args(["-std=c++17", "-arch=sm_75", "-ptx", "-I", cuheap::INCLUDE_DIR]);
    match compile.arg("src/squares.cu").arg("-o").arg(ptx).status()?.success() {
        true => Ok(()),
        false => Err("src/squares.cu does not compile".into()),
    }
}
