//! Times the allocator and the drain beside their baselines. `docs/performance.md` has the method.

mod allocator;
#[path = "../../examples/common/mod.rs"]
mod common;
mod drain;
mod memory;
mod rig;
mod table;

use clap::Parser;
use common::{Backend, Fallible};
use cuheap::internals;
use rig::Rig;
use std::process::ExitCode;

/// Times the allocator and the drain on a GPU. On the simulator it only checks the results.
#[derive(Parser)]
struct Options {
    /// Cases such as `fixed-16`, or families such as `fixed`; all if none is given
    cases: Vec<String>,
    /// Threads in each thread block
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=1024))]
    block: u32,
    /// Leave out the built-in heap, which takes most of the time
    #[arg(long)]
    no_baselines: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|name| picks(name, case))
    }
}

fn picks(name: &str, case: &str) -> bool {
    case.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn main() -> ExitCode {
    common::exit(run(&Options::parse()))
}

fn run(options: &Options) -> Fallible {
    let others = drain::CASES.iter().chain(memory::CASES).map(|case| case.0);
    let known: Vec<_> = allocator::CASES.iter().map(|case| case.0).chain(others).collect();
    if let Some(name) =
        options.cases.iter().find(|name| !known.iter().any(|case| picks(name, case)))
    {
        return Err(format!("there is no case `{name}`. Use one of: {}", known.join(", ")).into());
    }

    let backend = Backend::choose(0)?;
    println!("backend: {backend}");
    if backend.is_gpu() {
        let version = internals::driver_version(&backend.context);
        println!("driver: CUDA {}.{}", version / 1000, version % 1000 / 10);
        internals::size_built_in_heap(
            &backend.context,
            if options.no_baselines { 8 << 20 } else { 8 << 30 },
        )?;
    }
    let rig = Rig::new(backend, options.block)?;
    for family in [allocator::run, memory::run, drain::run] {
        let table = family(&rig, options)?;
        if rig.backend.is_gpu() && !table.is_empty() {
            print!("\n{table}");
        }
    }
    if !rig.backend.is_gpu() {
        println!("The results were checked at small counts. There are no figures, since those need a GPU.");
    }
    Ok(())
}
