//! Hammers a heap of each kind from two streams, and checks every byte of every block. Meanwhile it ages
//! another, and checks that each null there was due.

#[path = "../common/mod.rs"]
mod common;
mod elder;
mod ending;
mod plan;
mod round;

use clap::Parser;
use cuheap::support::{self, Backend, Fallible};
use cuheap::Heap;
use round::{Arena, Outcome};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Allocates, checks and frees in many patterns, until the time is up or something is wrong.
#[derive(Parser)]
struct Options {
    /// How long to run
    #[arg(long)]
    seconds: u64,
    /// Decides the rounds, and on the simulator the order of threads too [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// The size of each of the three heaps [default: 1GiB on a GPU, 4MiB on the simulator]
    #[arg(long, value_name = "BYTES", value_parser = common::parse_bytes)]
    heap: Option<u64>,
    /// Makes the rounds of the smallest blocks this many times as long, for more operations a second
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1024))]
    stretch: u32,
    /// Stops early, once this many operations have been checked
    #[arg(long)]
    operations: Option<u64>,
    /// Makes the three heaps checked. Any report of theirs is an error
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seed = options
        .seed
        .unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64);
    let mut total = Outcome::default();
    if let Err(error) = run(&options, seed, &mut total) {
        total.fail(1, error.to_string());
    }
    println!("seed: {seed}\noperations: {}, errors: {}", total.operations, total.errors);
    support::exit(match total.errors {
        0 => Ok(()),
        _ => Err(total.complaints.join("\n").into()),
    })
}

fn run(options: &Options, seed: u64, total: &mut Outcome) -> Fallible {
    let backend = Backend::choose(seed)?;
    let bytes = options.heap.unwrap_or(if backend.is_gpu() { 1 << 30 } else { 4 << 20 });
    println!("backend: {backend}\nstarting with seed {seed}, on three heaps of {bytes} bytes");
    let heap = if options.check { Heap::builder(bytes).checked() } else { Heap::builder(bytes) };
    let mut first = Arena::new(&backend, heap, options.stretch)?;
    let mut second = Arena::new(&backend, heap.growable(bytes), options.stretch)?;
    let mut third = Arena::new(&backend, heap.elastic(bytes), options.stretch)?.elastic();
    let mut elder = elder::Elder::new(&backend, bytes)?;

    let (start, mut random) = (Instant::now(), plan::Random(seed));
    let mut shown = start;
    for number in 1.. {
        // All are queued before any is waited for, so that they run at once.
        let rounds =
            [first.start(&mut random)?, second.start(&mut random)?, third.start(&mut random)?];
        total.operations += elder.round(&mut random)?;
        for round in rounds {
            round.finish(total)?;
        }
        let has_enough = options.operations.is_some_and(|enough| total.operations >= enough);
        if total.errors != 0 || has_enough || start.elapsed().as_secs() >= options.seconds {
            break;
        }
        if shown.elapsed() >= PROGRESS_INTERVAL {
            shown = Instant::now();
            println!(
                "{} s: {number} rounds, {} operations",
                start.elapsed().as_secs(),
                total.operations
            );
        }
    }
    println!(
        "{} s in all; {} nulls on the aged heap were due",
        start.elapsed().as_secs(),
        elder.nulls()
    );
    Ok(())
}
