//! Builds the kernels for the simulator, and lets the ABI test link. It writes only to `OUT_DIR`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[cfg(feature = "sim")]
#[path = "sim/rewrite.rs"]
mod rewrite;
#[cfg(feature = "sim")]
#[path = "sim/toolchain.rs"]
mod toolchain;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    satisfy_reference_bindings(&out)?;
    #[cfg(feature = "sim")]
    if let Err(log) = build_for_simulator(&out) {
        eprintln!("{log}");
        return Err("the simulator's kernels did not build".into());
    }
    Ok(())
}

/// `cuda-driver-sys` asks for `-lcuda`, though the ABI test calls none of it. An empty linker script
/// answers that. It has another name than the real driver, and is on no run-time search path.
fn satisfy_reference_bindings(out: &Path) -> std::io::Result<()> {
    let folder = out.join("no-driver");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("libcuda.so"), "/* Defines nothing. */\n")?;
    // Cargo refuses this instruction in a copy of the package that has no tests.
    if Path::new("tests/abi.rs").exists() {
        println!("cargo:rustc-link-arg-tests=-L{}", folder.display());
    }
    Ok(())
}

#[cfg(feature = "sim")]
fn build_for_simulator(out: &Path) -> Result<(), String> {
    println!("cargo:rerun-if-changed=kernels");
    println!("cargo:rerun-if-changed=sim/include");
    println!("cargo:rerun-if-changed=sim/own_kernels.cu");
    // The library compiles users' kernels with the same tools, since they link with these objects.
    let setting = |name: &str, default: &str| {
        let value = env::var(name).unwrap_or_else(|_| default.into());
        println!("cargo:rerun-if-env-changed={name}");
        println!("cargo:rustc-env=BUILT_WITH_{name}={value}");
        value
    };
    let tools = toolchain::Toolchain {
        package: env::current_dir().map_err(|error| error.to_string())?,
        compiler: setting("CXX", "c++"),
        flags: setting("CUHEAP_SIM_FLAGS", ""),
    };
    let (bind, pack) = (out.join("bind.o"), out.join("pack.o"));
    std::thread::scope(|scope| {
        let binding = scope.spawn(|| tools.compile(Path::new("kernels/bind.cu"), &bind));
        tools.compile(Path::new("sim/own_kernels.cu"), &pack)?;
        binding.join().map_err(|_| "the compiler's thread panicked")?
    })?;
    tools.link(&[&pack], &out.join("pack.so"))
}
