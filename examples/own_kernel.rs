//! Runs a kernel from a file on a heap, and drains the rows that it allocates.

mod common;

use clap::Parser;
use cuheap::support::{self, Backend, Fallible};
use cuheap::{DevicePtr, Heap, Rows};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Runs a kernel `(void **rows, unsigned n)` over a zeroed column of pointers, and drains the rows.
#[derive(Parser)]
struct Options {
    /// PTX on a GPU, or .cu source on the simulator
    file: PathBuf,
    /// The kernel's name in the source
    kernel: String,
    /// The length of the column; at least this many threads run
    rows: u32,
    /// The heap's size, such as 1048576, 64M or 2GiB
    #[arg(long, value_name = "BYTES", default_value = "1GiB", value_parser = common::parse_bytes)]
    heap: u64,
    /// Threads in each thread block
    #[arg(long, value_name = "THREADS", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=1024))]
    block: u32,
    /// Print each row in hexadecimal
    #[arg(long)]
    dump: bool,
    /// Use a checked heap, and fail on an overrun, a use after free or a bad free
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    support::exit(run(&Options::parse()))
}

fn run(options: &Options) -> Fallible {
    let backend = Backend::choose(0)?;
    writeln!(std::io::stdout(), "backend: {backend}")?;
    let image = read_image(&backend, &options.file)?;

    let stream = backend.context.stream()?;
    let heap = Heap::builder(options.heap);
    let heap = if options.check { heap.checked() } else { heap }.build(&stream)?;
    let kernel = heap.load(image)?.kernel(&options.kernel)?;
    let pointers = stream.zeroed::<DevicePtr>(options.rows as usize)?;
    let grid = options.rows.div_ceil(options.block).max(1);
    // SAFETY: the user vouches for the kernel by naming it. `launch` checks the arguments' sizes.
    unsafe { kernel.launch(&stream, grid, options.block, &[&pointers, &options.rows]) }?;
    heap.check()?;
    let rows = heap.drain_rows::<u8>(pointers.column(0))?;
    let leaked = heap.stats()?;

    let mut out = BufWriter::new(std::io::stdout().lock());
    if options.dump {
        dump(&mut out, &rows)?;
    }
    let nulls = rows.iter().filter(Option::is_none).count();
    writeln!(out, "rows: {}, null: {nulls}, bytes: {}", rows.len(), rows.values().len())?;
    let faults = rows.faults();
    if faults.bad_frees != 0 {
        writeln!(out, "bad frees: {}, the first of {}", faults.bad_frees, faults.first_bad_free)?;
    }
    if options.check && leaked.live_blocks != 0 {
        writeln!(out, "{}", heap.inspect()?.leaks())?;
    }
    writeln!(out, "live bytes: {}\nlive blocks: {}", leaked.live_bytes, leaked.live_blocks)?;
    Ok(out.flush()?)
}

/// What the backend can load. The file's kind is told by its contents, whatever its name.
fn read_image(backend: &Backend, file: &Path) -> Fallible<Vec<u8>> {
    let name = file.display();
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read {name}: {error}"))?;
    let text = String::from_utf8_lossy(&bytes);
    let is_ptx = text
        .lines()
        .any(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with(".version"));
    let is_source =
        !is_ptx && !text.contains('\0') && file.extension().is_none_or(|ending| ending != "ptx");
    match backend.is_gpu() {
        true if is_source => Err(format!(
            "{name} is not PTX, which a GPU needs. Compile it with `nvcc -ptx {name}` and name the \
             result, or set CUHEAP_BACKEND=sim to run the source on the simulator."
        )
        .into()),
        // SAFETY: the user vouches for the file by naming it.
        false if is_source => Ok(unsafe { cuheap::sim::compile(file) }?.into()),
        false if is_ptx => Err(format!(
            "{name} is PTX, which the simulator cannot run. Name the kernel's .cu source instead, or \
             run this on a machine with a GPU."
        )
        .into()),
        _ => Ok(bytes),
    }
}

fn dump(out: &mut impl Write, rows: &Rows<u8>) -> std::io::Result<()> {
    for (index, row) in rows.iter().enumerate() {
        write!(out, "row {index}:")?;
        match row {
            None => write!(out, " null")?,
            Some([]) => {}
            Some(bytes) => {
                write!(out, " ")?;
                bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
