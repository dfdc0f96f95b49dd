//! Times the allocator and the drain beside their baselines. `docs/performance.md` has the method.

mod ageing;
mod allocator;
mod check;
mod copy;
mod cub;
mod data;
mod drain;
mod drop_in;
mod elastic;
mod figure;
mod gather;
mod host;
mod jobs;
mod memory;
mod nvcc;
mod peers;
mod plan;
mod python;
mod rig;
mod spans;
mod table;
mod tenfold;
mod transfer;
mod views;
mod watchdog;
mod work;

use clap::Parser;
use cuheap::internals;
use cuheap::support::{self, Backend, Fallible};
use data::{DataFile, Origin};
use drop_in::DropIn;
use figure::Figure;
use peers::Peers;
use plan::{Row, Section};
use rig::Rig;
use std::io::{stdout, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use table::Table;
use watchdog::{Watchdog, MOST_STOPPED};

const USUAL_BLOCK: u32 = 256;

/// Times the allocator and the drain on a GPU. On the simulator it only checks the results.
#[derive(Parser)]
struct Options {
    /// Cases such as `fixed-16`, their first words such as `fixed`, or the families `allocator`,
    /// `checked`, `elastic`, `memory`, `spans`, `drain`, `host`, `jobs`, `cliffs` and `tenfold`; all if none is given
    cases: Vec<String>,
    /// Threads in each thread block of the allocating and freeing kernels
    #[arg(long, default_value_t = USUAL_BLOCK, value_parser = clap::value_parser!(u32).range(1..=1024))]
    block: u32,
    /// Leave out the built-in heap, CUB and the copy by hand. If no case is given, run only the
    /// families `allocator`, `memory` and `drain`
    #[arg(long)]
    no_baselines: bool,
    /// Where the figures are written, for `scripts/chart --add`
    #[arg(long, value_name = "FILE", default_value = "target/speed.csv")]
    data: PathBuf,
    /// The peers' figures to compare with, in place of `benches/data/peers.csv`
    #[arg(long, value_name = "FILE")]
    peers: Option<PathBuf>,
    /// Stop a case after this long, and go on with the next
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// The watchdog passes the cases that it has stopped, the latest first
    #[arg(long, hide = true)]
    stopped: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    /// The command that measures the same.
    fn command(&self) -> String {
        let mut words = self.cases.clone();
        words.extend(self.no_baselines.then(|| "--no-baselines".into()));
        words.extend((self.block != USUAL_BLOCK).then(|| format!("--block {}", self.block)));
        match words.is_empty() {
            true => "cargo bench".into(),
            false => format!("cargo bench -- {}", words.join(" ")),
        }
    }
}

fn main() -> ExitCode {
    support::exit(run(&Options::parse()))
}

fn run(options: &Options) -> Fallible {
    let names: Vec<_> = options.cases.iter().map(String::as_str).collect();
    let quick = names.is_empty() && options.no_baselines;
    let mut sections = plan::choose(if quick { &plan::QUICK_FAMILIES } else { &names })?;
    let mut failed: Vec<_> = options.stopped.iter().rev().map(String::as_str).collect();
    if failed.len() >= MOST_STOPPED {
        return Err(format!(
            "the run ends early, since these cases were stopped: {}",
            failed.join(", ")
        )
        .into());
    }
    if let Some(case) = failed.last() {
        plan::resume_after(&mut sections, case);
    }
    let peers = Peers::read(options.peers.as_deref())?;
    let (rig, mut data) = set_up(options, &sections)?;
    for section in &sections {
        let (start, cases) = (Instant::now(), section.rows.iter().map(|row| row.case.as_str()));
        let table = data
            .is_some()
            .then(|| Table::start(section.title, cases, section.columns))
            .transpose()?;
        for row in &section.rows {
            let mut figures = measure(&rig, row, options.timeout, &mut failed);
            figures.resize(section.columns.len(), Figure::default());
            if let (Some(data), Some(table)) = (&mut data, &table) {
                data.add(section, &row.case, &figures)?;
                table.print(&row.case, &figures)?;
            }
        }
        eprintln!("{}: {:.1} s", section.table, start.elapsed().as_secs_f64());
    }
    if data.is_some() {
        peers.compare(&options.data)?;
        writeln!(stdout(), "\nThe figures are in {}.", options.data.display())?;
    }
    if !failed.is_empty() {
        return Err(format!("these cases failed: {}", failed.join(", ")).into());
    }
    if data.is_none() {
        writeln!(stdout(), "The results were checked at small counts. There are no figures, since those need a GPU.")?;
    }
    Ok(())
}

/// There is a data file only on a GPU.
fn set_up(options: &Options, sections: &[Section]) -> Fallible<(Rig, Option<DataFile>)> {
    let (backend, baselines) = (Backend::choose(0)?, !options.no_baselines);
    writeln!(stdout(), "backend: {backend}")?;
    let shows = |column| sections.iter().any(|section| section.columns.contains(&column));
    let building = if shows("drop-in") { DropIn::start_building(backend.is_gpu())? } else { None };
    let mut cases = sections.iter().flat_map(|section| &section.rows);
    let has_views = cases.any(|row| row.case.starts_with("views-"));
    let views = if has_views { views::start_building(backend.is_gpu())? } else { None };
    let (mut cub, mut data) = (None, None);
    if backend.is_gpu() {
        let version = internals::driver_version(&backend.context);
        let driver = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
        writeln!(stdout(), "driver: {driver}\nthread block: {}", options.block)?;
        let origin = Origin {
            card: backend.context.device_name().into(),
            driver,
            command: options.command(),
        };
        data = Some(DataFile::open(&options.data, origin, !options.stopped.is_empty())?);
        if baselines
            && sections.iter().flat_map(|section| &section.rows).any(|row| row.uses_built_in_heap)
        {
            internals::size_built_in_heap(&backend.context, rig::USUAL_HEAP_BYTES as usize)?;
        }
        if baselines && shows("CUB") {
            cub = cub::start_building()?;
        }
    }
    // The driver compiles the rig's kernels while nvcc compiles the drop-in's.
    let mut rig = Rig::new(backend, options.block, baselines, cub)?;
    rig.views = views;
    rig.drop_in = building.as_ref().map(DropIn::load).transpose()?.filter(|_| rig.backend.is_gpu());
    Ok((rig, data))
}

/// A case that fails says why, and joins `failed`.
fn measure<'a>(rig: &Rig, row: &'a Row, seconds: u64, failed: &mut Vec<&'a str>) -> Vec<Figure> {
    let _watchdog = Watchdog::start(&row.case, seconds);
    let figures = (row.measure)(rig).unwrap_or_else(|error| {
        rig.complaints.borrow_mut().push(error.to_string());
        vec![Figure::words("failed")]
    });
    let complaints = rig.complaints.take();
    if !complaints.is_empty() {
        eprintln!("{} failed: {}", row.case, complaints.join("; "));
        failed.push(&row.case);
    }
    figures
}
