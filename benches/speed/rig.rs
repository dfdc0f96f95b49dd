//! What every case needs: heaps, kernels and timing.

use crate::drop_in::DropIn;
use crate::figure::Figure;
use crate::nvcc::Library;
use crate::work::{Law, Work};
use cuheap::support::{source, Backend, Fallible, Source};
use cuheap::{internals, Argument, Buffer, DevicePtr, Heap, Module, Plain, Stream};
use std::cell::{Cell, RefCell};
use std::ptr;

static PLAIN: Source = source!("benches/kernels", "plain");
static INLINED: Source = source!("benches/kernels", "inlined");
static SUPPORT: Source = source!("benches/kernels", "support");
static BASELINES: Source = source!("benches/kernels", "baselines");

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const USUAL_HEAP_BYTES: u64 = 8 * GIB;
/// It leaves room on an 80 GB card for the context and the pointers.
const LARGEST_HEAP_BYTES: u64 = 76 * GIB;
/// Threads in each thread block of `support.cu` and `baselines.cu`.
pub const SUPPORT_BLOCK: u32 = 256;
/// About 200 us, which is time enough to queue the timed work.
const SPIN_CYCLES: u32 = 400_000;
/// An allocator case whose first round takes longer gets no more timed rounds.
const SLOW_MICROS: f64 = 250_000.0;

/// A case's name, and a function that gives its figures.
pub type WholeCase = (&'static str, fn(&Rig) -> Fallible<Vec<Figure>>);

/// An argument of a timed kernel. The drop-in's launches take its bytes where they lie.
pub trait Value {
    fn as_argument(&self) -> &dyn Argument;
}

impl<T: Plain> Value for T {
    fn as_argument(&self) -> &dyn Argument {
        self
    }
}

/// How the timed kernels reach their allocator.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Plain,
    /// As `Plain`, on a checked heap.
    Checked,
    /// As `Plain`, on an elastic heap that has grown to its maximum.
    Elastic,
    DropIn,
    Inlined,
    BuiltIn,
}

enum Kernels {
    /// They call plain `malloc`.
    Linked(Module),
    /// They take the heap as an argument.
    Inlined(Module),
    DropIn(DropIn),
}

/// The timed kernels on one allocator.
pub struct Allocator {
    kernels: Kernels,
    pub heap: Option<Heap>,
}

impl Allocator {
    pub fn heap(&self) -> Fallible<&Heap> {
        Ok(self.heap.as_ref().ok_or("the built-in heap has no host API")?)
    }
}

pub struct Rig {
    pub backend: Backend,
    pub stream: Stream,
    /// Threads in each thread block of the timed kernels.
    pub block: u32,
    /// Whether to run the slow baselines.
    pub baselines: bool,
    pub cub: Option<Library>,
    pub views: Option<Library>,
    pub drop_in: Option<DropIn>,
    /// Compiled once, since it is bound to no heap.
    inlined: Module,
    support: Module,
    copies: Module,
    coats: Cell<u32>,
    /// The sums to which `served` adds, and what they last were. A new buffer each time is slow.
    pub tally: (Buffer<u64>, Cell<(u64, u64)>),
    /// What has gone wrong in the current case without ending it.
    pub complaints: RefCell<Vec<String>>,
}

impl Rig {
    pub fn new(
        backend: Backend,
        block: u32,
        baselines: bool,
        cub: Option<Library>,
    ) -> Fallible<Self> {
        let stream = backend.context.stream()?;
        let heap = Heap::new(&stream, 1 << 20)?;
        let (support, copies) = (backend.load(&heap, &SUPPORT)?, backend.load(&heap, &BASELINES)?);
        let (inlined, tally) =
            (backend.load(&heap, &INLINED)?, (stream.zeroed(2)?, Cell::default()));
        let (views, drop_in, coats, complaints) = Default::default();
        Ok(Self {
            backend,
            stream,
            block,
            baselines,
            cub,
            views,
            drop_in,
            inlined,
            support,
            copies,
            coats,
            tally,
            complaints,
        })
    }

    /// A number that no earlier round's pattern was made from.
    pub fn new_coat(&self) -> u32 {
        self.coats.replace(self.coats.get() + 1)
    }

    /// A baseline's cell. One that fails takes only its own figure with it.
    pub fn cell(&self, baseline: &str, figure: Fallible<Figure>) -> Figure {
        figure.unwrap_or_else(|error| {
            self.complaints.borrow_mut().push(format!("{baseline}: {error}"));
            Figure::words("failed")
        })
    }

    /// On the simulator a case is only checked, so it shrinks.
    pub fn scale(&self, work: Work) -> Work {
        let most = if self.backend.is_gpu() { u32::MAX } else { ((2 << 20) / work.high).min(512) };
        work.times(work.threads.min(most))
    }

    pub fn scale_law(&self, law: Law) -> Law {
        if self.backend.is_gpu() {
            law
        } else {
            law.up_to(law.high.min(131_072.0))
        }
    }

    /// A size for each thread, in multiples of `unit`. The same work draws the same sizes.
    pub fn draw_sizes(&self, work: Work, law: Law, unit: u32) -> Fallible<Buffer<u32>> {
        let sizes = self.stream.zeroed(work.threads as usize)?;
        self.support("draw_sizes", work.threads, &[&sizes, &work, &self.scale_law(law), &unit])?;
        Ok(sizes)
    }

    /// 8 GiB, unless the work needs more.
    pub fn heap_bytes(&self, work: Work) -> u64 {
        let usual = if self.backend.is_gpu() { USUAL_HEAP_BYTES } else { GIB / 8 };
        if work.bytes() < usual / 8 * 7 {
            usual
        } else {
            (work.bytes() / 2 * 3).min(LARGEST_HEAP_BYTES)
        }
    }

    /// The kernels on a new heap of `bytes`, or on the built-in one. Only the latest allocator of the
    /// drop-in may be used.
    pub fn allocator(&self, route: Route, bytes: u64) -> Fallible<Allocator> {
        let heap = match route {
            Route::BuiltIn => None,
            Route::Checked => Some(Heap::builder(bytes).checked().build(&self.stream)?),
            Route::Elastic => Some(Heap::builder(bytes).elastic(bytes).build(&self.stream)?),
            _ => Some(Heap::new(&self.stream, bytes)?),
        };
        let kernels = match (route, &heap) {
            (_, None) => {
                Kernels::Linked(internals::load_unbound(&self.stream, PLAIN.ptx.as_bytes())?)
            }
            (Route::Inlined, _) => Kernels::Inlined(self.inlined.clone()),
            (Route::DropIn, Some(heap)) => {
                let drop_in = self.drop_in.ok_or("the drop-in was not built")?;
                drop_in.bind(heap)?;
                Kernels::DropIn(drop_in)
            }
            (_, Some(heap)) => Kernels::Linked(self.backend.load(heap, &PLAIN)?),
        };
        let allocator = Allocator { kernels, heap };
        self.warm_up(&allocator).map(|()| allocator)
    }

    /// Launches each timed kernel with no work, so that loading it is not timed.
    fn warm_up(&self, allocator: &Allocator) -> Fallible {
        let (blocks, none) = (self.stream.zeroed(1)?, Work::fixed(0).times(0));
        let (int, long): (&dyn Value, &dyn Value) = (&0_u32, &0_u64);
        let kernels: [(&str, &[&dyn Value]); 12] = [
            ("allocate", &[]),
            ("release", &[]),
            ("allocate_aligned", &[int]),
            ("allocate_huge", &[long]),
            ("replace", &[long]),
            ("churn", &[int, long]),
            ("churn_beside_refusals", &[int, int, long, int, long, long]),
            ("release_quarter", &[int]),
            ("allocate_quarter", &[int]),
            ("add_edges", &[long, int]),
            ("link_nodes", &[int]),
            ("release_nodes", &[int, long]),
        ];
        kernels
            .iter()
            .try_for_each(|(name, arguments)| self.run(allocator, name, &blocks, none, arguments))
    }

    /// Queues a timed kernel. `arguments` are those between the work and the heap.
    pub fn run(
        &self,
        allocator: &Allocator,
        name: &str,
        blocks: &Buffer<DevicePtr>,
        work: Work,
        arguments: &[&dyn Value],
    ) -> Fallible {
        let (blocks, no_heap) = (blocks.address(), 0_i32);
        let values = [&blocks as &dyn Value, &work].into_iter().chain(arguments.iter().copied());
        let (module, heap): (_, &dyn Argument) = match &allocator.kernels {
            Kernels::Linked(module) => (module, &no_heap),
            Kernels::Inlined(module) => (module, allocator.heap()?),
            Kernels::DropIn(drop_in) => {
                let values = values.chain([&no_heap as _]);
                let pointers: Vec<_> = values.map(|value| ptr::from_ref(value).cast()).collect();
                // SAFETY: as in `launch`, which checks the same arguments on the other routes. The
                // allocator keeps the bound heap alive, and made it on this stream.
                return unsafe {
                    drop_in.launch(name, &self.stream, shape(work.threads, self.block), &pointers)
                };
            }
        };
        let arguments: Vec<_> = values.map(Value::as_argument).chain([heap]).collect();
        self.launch(module, name, work.threads, self.block, &arguments)
    }

    /// Queues a kernel of the timed ones' shape that only stores a pointer.
    pub fn store_only(&self, blocks: &Buffer<DevicePtr>, work: Work) -> Fallible {
        self.launch(&self.support, "store_only", work.threads, self.block, &[blocks, &work])
    }

    /// Queues a kernel of `support.cu`.
    pub fn support(&self, name: &str, threads: u32, arguments: &[&dyn Argument]) -> Fallible {
        self.launch(
            &self.support,
            name,
            threads.next_multiple_of(SUPPORT_BLOCK),
            SUPPORT_BLOCK,
            arguments,
        )
    }

    /// Queues a kernel of `baselines.cu`.
    pub fn baseline(&self, name: &str, threads: u32, arguments: &[&dyn Argument]) -> Fallible {
        self.launch(
            &self.copies,
            name,
            threads.next_multiple_of(SUPPORT_BLOCK),
            SUPPORT_BLOCK,
            arguments,
        )
    }

    fn launch(
        &self,
        module: &Module,
        name: &str,
        threads: u32,
        block: u32,
        arguments: &[&dyn Argument],
    ) -> Fallible {
        let [grid, block] = shape(threads, block);
        // SAFETY: each case passes what its kernel declares, and a buffer with a pointer for each thread.
        Ok(unsafe { module.kernel(name)?.launch(&self.stream, grid, block, arguments) }?)
    }

    /// The device's time for each of the steps, in microseconds.
    pub fn time<const N: usize>(
        &self,
        steps: [&mut dyn FnMut() -> Fallible; N],
    ) -> Fallible<[f64; N]> {
        let cycles = if self.backend.is_gpu() { SPIN_CYCLES } else { 0 };
        self.launch(&self.support, "spin", 1, 1, &[&cycles])?;
        let mut events = vec![self.stream.record()?];
        for step in steps {
            step()?;
            events.push(self.stream.record()?);
        }
        let mut times = [0.0; N];
        for (time, pair) in times.iter_mut().zip(events.windows(2)) {
            *time = pair[1].since(&pair[0])?.as_secs_f64() * 1e6;
        }
        Ok(times)
    }

    /// The first round, and the median of the seven after it.
    pub fn rounds<const N: usize>(
        &self,
        mut round: impl FnMut() -> Fallible<[f64; N]>,
    ) -> Fallible<Timing<N>> {
        let first = round()?;
        self.later_rounds(first, round)
    }

    /// As `rounds`, but a slow first round stands for them all.
    pub fn rounds_unless_slow(
        &self,
        mut round: impl FnMut() -> Fallible<[f64; 2]>,
    ) -> Fallible<Timing<2>> {
        let first = round()?;
        match self.is_slow(first.iter().sum()) {
            true => Ok(Timing { first, median: first }),
            false => self.later_rounds(first, round),
        }
    }

    pub fn is_slow(&self, micros: f64) -> bool {
        self.backend.is_gpu() && micros > SLOW_MICROS
    }

    fn later_rounds<const N: usize>(
        &self,
        first: [f64; N],
        mut round: impl FnMut() -> Fallible<[f64; N]>,
    ) -> Fallible<Timing<N>> {
        let mut later = (0..if self.backend.is_gpu() { 7 } else { 1 })
            .map(|_| round())
            .collect::<Fallible<Vec<_>>>()?;
        later.sort_by(|a, b| a.iter().sum::<f64>().total_cmp(&b.iter().sum()));
        Ok(Timing { first, median: later[later.len() / 2] })
    }

    /// Frees a random half of the blocks, leaves null in their place, and gives the freed pointers.
    pub fn free_half(
        &self,
        allocator: &Allocator,
        blocks: &Buffer<DevicePtr>,
        work: Work,
    ) -> Fallible<Buffer<DevicePtr>> {
        let freed = self.stream.zeroed(blocks.len())?;
        self.support("pick_half", work.threads, &[blocks, &work, &freed])?;
        self.run(allocator, "release", &freed, work, &[])?;
        Ok(freed)
    }

    /// Allocates until a request fails, and gives the bytes that were served.
    pub fn fill(&self, allocator: &Allocator, mut work: Work) -> Fallible<u64> {
        let blocks = self.stream.zeroed(work.threads as usize)?;
        let mut filled = 0;
        loop {
            self.run(allocator, "allocate", &blocks, work, &[])?;
            let (count, bytes) = self.served(&blocks, work)?;
            filled += bytes;
            if filled > allocator.heap()?.capacity() {
                return Err(
                    format!("{filled} bytes were served, which is more than the heap has").into()
                );
            }
            if count < work.requests() {
                return Ok(filled);
            }
            work.salt += work.threads;
        }
    }
}

/// The grid and the thread block for a count of threads.
fn shape(threads: u32, block: u32) -> [u32; 2] {
    [threads.div_ceil(block).max(1), block.min(threads.max(1))]
}

pub struct Timing<const N: usize> {
    pub first: [f64; N],
    pub median: [f64; N],
}

impl<const N: usize> Timing<N> {
    pub fn cold(&self) -> f64 {
        self.first.iter().sum()
    }

    pub fn warm(&self) -> f64 {
        self.median.iter().sum()
    }
}
