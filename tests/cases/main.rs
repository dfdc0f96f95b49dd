//! What must hold, on a GPU if there is one and else on the simulator.

#[macro_use]
mod harness;

mod aging;
mod checked;
mod columns;
mod crashes;
mod delivery;
mod destinations;
mod drivers;
mod elastic;
mod embedding;
mod examples;
mod exhaustion;
mod foreign;
mod founding;
mod freeing;
mod graphs;
mod growth;
mod images;
mod inspecting;
mod instructions;
mod jobs;
mod language;
mod leaks;
mod lifetimes;
mod linking;
mod loading;
mod misuse;
mod nulls;
mod ordering;
mod packing;
mod races;
mod records;
mod registers;
mod resources;
mod room;
mod saving;
mod sequences;
mod simulator;
mod sizes;
mod spy;
mod stalls;
mod toolkit;
mod uploads;
mod vectors;

use cuheap::support::{source, Source};

static FAULTS: Source = source!("tests/kernels", "faults");
static FOUNDING: Source = source!("tests/kernels", "founding");
static INLINED: Source = source!("tests/kernels", "inlined");
static LANGUAGE: Source = source!("tests/kernels", "language");
static RAGGED: Source = source!("tests/kernels", "ragged");

fn main() -> std::process::ExitCode {
    let arguments = libtest_mimic::Arguments::from_args();
    eprintln!("backend: {}", *harness::BACKEND);
    let modules = [
        founding::trials,
        sizes::trials,
        exhaustion::trials,
        nulls::trials,
        aging::trials,
        races::trials,
        stalls::trials,
        freeing::trials,
        misuse::trials,
        packing::trials,
        delivery::trials,
        columns::trials,
        uploads::trials,
        room::trials,
        saving::trials,
        images::trials,
        checked::trials,
        leaks::trials,
        resources::trials,
        lifetimes::trials,
        ordering::trials,
        linking::trials,
        loading::trials,
        registers::trials,
        drivers::trials,
        crashes::trials,
        language::trials,
        toolkit::trials,
        records::trials,
        instructions::trials,
        embedding::trials,
        destinations::trials,
        graphs::trials,
        growth::trials,
        elastic::trials,
        vectors::trials,
        inspecting::trials,
        jobs::trials,
        sequences::trials,
        simulator::trials,
        examples::trials,
    ];
    libtest_mimic::run(&arguments, modules.iter().flat_map(|trials| trials()).collect()).exit_code()
}
