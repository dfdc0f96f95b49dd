//! Saves a linked graph to a file, and restores it in another process with every pointer still valid.

use clap::{Parser, Subcommand};
use cuheap::support::{self, source, Backend, Fallible, Source};
use cuheap::{Argument, Buffer, DevicePtr, Heap, Module, Plain, Stream};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

static KERNELS: Source = source!("examples/kernels", "checkpoint");

const LAUNCHES: u32 = 4;
/// A vertex and its edges take 200 bytes on average. This leaves room for the records.
const HEAP_BYTES_PER_VERTEX: u64 = 256;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Builds a linked graph on a heap and saves it, or restores it. Both end by walking it in a kernel.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Builds the graph over several launches, and saves it
    Save {
        file: PathBuf,
        /// The image takes about 280 bytes for each
        #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(..=1_000_000_000))]
        vertices: u32,
        /// Decides the weights and the edges
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Restores a graph at the addresses that it had
    Restore { file: PathBuf },
}

/// The mirror of `Graph` in `checkpoint.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Graph {
    vertices: u64,
    seed: u64,
    launches: u64,
}

// SAFETY: three `u64`s leave no gaps.
unsafe impl Plain for Graph {}

/// A graph on a heap. The buffer has a pointer to each vertex.
struct Loaded {
    graph: Graph,
    vertices: Buffer<DevicePtr>,
    module: Module,
    stream: Stream,
}

fn main() -> ExitCode {
    support::exit(run(Options::parse().action))
}

fn run(action: Action) -> Fallible {
    let backend = Backend::choose(0)?;
    writeln!(std::io::stdout(), "backend: {backend}")?;
    let it = match action {
        Action::Save { file, vertices, seed } => save(
            &backend,
            &file,
            Graph { vertices: vertices.into(), seed, launches: LAUNCHES.into() },
        ),
        Action::Restore { file } => restore(&backend, &file),
    }?;
    let totals = it.stream.zeroed::<[u64; 3]>(1)?;
    it.launch("walk", &[&totals])?;
    match totals.to_vec()?[0] {
        [edges, sum, 0] => Ok(writeln!(
            std::io::stdout(),
            "vertices: {}, edges: {edges}, sum: {sum}",
            it.graph.vertices
        )?),
        [.., wrong] => Err(format!("{wrong} vertices are not what the seed makes").into()),
    }
}

fn save(backend: &Backend, file: &Path, graph: Graph) -> Fallible<Loaded> {
    let (stream, bytes) =
        (backend.context.stream()?, (16 << 20) + graph.vertices * HEAP_BYTES_PER_VERTEX);
    // A heap that can grow lies at addresses that another process is unlikely to use.
    let heap = Heap::growable(&stream, bytes, bytes)?;
    let (module, vertices) =
        (backend.load(&heap, &KERNELS)?, stream.zeroed(graph.vertices as usize)?);
    let it = Loaded { graph, vertices, module, stream };
    it.launch("add_vertices", &[])?;
    (0..LAUNCHES).try_for_each(|launch| it.launch("add_edges", &[&launch]))?;
    let description = it.stream.upload(&[graph])?;
    heap.save().root(&description).root(&it.vertices).progress(progress("saved")).to_file(file)?;
    Ok(it)
}

fn restore(backend: &Backend, file: &Path) -> Fallible<Loaded> {
    let stream = backend.context.stream()?;
    let mut restored = Heap::restore(&stream).progress(progress("restored")).open(file)?;
    let (description, vertices) =
        (restored.take_root::<Graph>(0)?.to_vec()?, restored.take_root(1)?);
    match description[..] {
        [graph] if graph.vertices == vertices.len() as u64 && graph.launches == LAUNCHES.into() => {
            Ok(Loaded { graph, vertices, module: backend.load(restored.heap(), &KERNELS)?, stream })
        }
        _ => Err(format!("{} is an image, but not of this example's graph", file.display()).into()),
    }
}

impl Loaded {
    /// With a thread for each vertex.
    fn launch(&self, name: &str, more: &[&dyn Argument]) -> Fallible {
        let (arguments, grid) = (
            [&[&self.graph as _, &self.vertices as _], more].concat(),
            self.graph.vertices as u32 / 256 + 1,
        );
        // SAFETY: each kernel takes the graph, a pointer for each of its vertices, and what the caller adds.
        Ok(unsafe { self.module.kernel(name)?.launch(&self.stream, grid, 256, &arguments) }?)
    }
}

/// Prints a line each second.
fn progress(verb: &'static str) -> impl FnMut(u64, u64) {
    let mut shown = Instant::now();
    move |done, all| {
        if shown.elapsed() >= PROGRESS_INTERVAL {
            shown = Instant::now();
            eprintln!("{verb} {} of {} MiB", done >> 20, all >> 20);
        }
    }
}
