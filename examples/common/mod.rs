//! Picks a GPU or the simulator, for the examples, tests and benchmarks. The library never does.
#![allow(dead_code)] // Each program uses a part of this.

pub mod pattern;
pub mod strings;
pub mod tree;

use cuheap::sim::{self, Simulator};
use cuheap::{Context, Error, Heap, Module};
use std::path::Path;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::{env, fmt};

pub type Fallible<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub struct Backend {
    pub context: Context,
    pub simulator: Option<Simulator>,
}

impl Backend {
    /// A GPU if there is one, unless `CUHEAP_BACKEND` says `gpu` or `sim`.
    pub fn choose(seed: u64) -> Fallible<Self> {
        let gpu = || Context::new(0).map(|context| Self { context, simulator: None });
        match env::var_os("CUHEAP_BACKEND").unwrap_or_default().to_string_lossy().as_ref() {
            "gpu" => Ok(gpu()?),
            "sim" => Self::simulated(seed),
            "" => match gpu() {
                Err(
                    Error::NoDriver { .. }
                    | Error::StubDriver
                    | Error::MissingSymbol { .. }
                    | Error::NoDevice { .. }
                    | Error::UnsupportedDevice { .. },
                ) => Self::simulated(seed),
                other => Ok(other?),
            },
            other => Err(format!("CUHEAP_BACKEND is `{other}`, and must be `gpu` or `sim`").into()),
        }
    }

    pub fn simulated(seed: u64) -> Fallible<Self> {
        let simulator = Simulator::new(seed);
        Ok(Self { context: simulator.context()?, simulator: Some(simulator) })
    }

    pub fn is_gpu(&self) -> bool {
        self.simulator.is_none()
    }

    pub fn load(&self, heap: &Heap, source: &Source) -> cuheap::Result<Module> {
        heap.load(if self.is_gpu() { source.ptx } else { source.simulated()? })
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_gpu() {
            true => write!(f, "gpu ({})", self.context.device_name()),
            false => f.write_str("sim (simulator on the CPU)"),
        }
    }
}

/// One of this package's own `.cu` files, and its committed PTX.
pub struct Source {
    path: &'static str,
    pub ptx: &'static str,
    compiled: OnceLock<cuheap::Result<String>>,
}

impl Source {
    pub const fn new(path: &'static str, ptx: &'static str) -> Self {
        Self { path, ptx, compiled: OnceLock::new() }
    }

    pub fn simulated(&self) -> cuheap::Result<&str> {
        // SAFETY: this package's kernels have no static initialisers.
        let compile = || unsafe { sim::compile(Path::new(self.path)) };
        self.compiled.get_or_init(compile).as_deref().map_err(Error::clone)
    }
}

/// The `Source` for `FOLDER/NAME.cu`.
#[macro_export]
macro_rules! source {
    ($folder:literal, $name:literal) => {
        $crate::common::Source::new(
            concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $name, ".cu"),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/ptx/", $name, ".ptx")),
        )
    };
}

/// Prints an error as its message. A reader that has gone away, as `head` does, is no error.
pub fn exit(result: Fallible) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

/// Scatters consecutive numbers, so that generated input is the same on every run.
pub fn hash(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
    let x = (x ^ x >> 15).wrapping_mul(0x846c_a68b);
    x ^ x >> 16
}

/// A number of bytes, such as `1048576`, `64M` or `2GiB`. The suffixes are powers of 1024.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kib" => Some(10),
        "m" | "mib" => Some(20),
        "g" | "gib" => Some(30),
        _ => None,
    };
    let count = text[..text.len() - unit.len()].parse::<u64>().ok();
    let bytes = count.zip(shift).and_then(|(count, shift)| count.checked_mul(1 << shift));
    bytes.ok_or_else(|| "expected a size such as 1048576, 64M or 2GiB".into())
}
