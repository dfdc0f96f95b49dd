//! What every case needs: sizes, kernels, timing and checks.

use crate::common::{Backend, Fallible, Source};
use cuheap::{internals, Argument, Buffer, DevicePtr, Heap, Module, Plain, Stream};

static PLAIN: Source = crate::source!("benches/kernels", "plain");
static INLINED: Source = crate::source!("benches/kernels", "inlined");
static SUPPORT: Source = crate::source!("benches/kernels", "support");

const GIB: u64 = 1 << 30;
/// About 200 us, which is time enough to queue the timed work.
const SPIN_CYCLES: u32 = 400_000;

/// The mirror of `Work` in `work.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Work {
    pub threads: u32,
    pub skipped: u32,
    pub low: u32,
    pub high: u32,
    pub doublings: u32,
    pub salt: u32,
}

// SAFETY: six `u32`s leave no gaps.
unsafe impl Plain for Work {}

impl Work {
    pub const fn uniform(low: u32, high: u32) -> Self {
        Self { threads: 1 << 20, skipped: 0, low, high, doublings: 0, salt: 0 }
    }

    pub const fn fixed(size: u32) -> Self {
        Self::uniform(size, size)
    }

    pub const fn times(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// About what the blocks ask for, added up.
    pub fn bytes(self) -> u64 {
        let mean = u64::from(self.low + self.high).div_ceil(2) * ((2 << self.doublings) - 1)
            / u64::from(self.doublings + 1);
        u64::from(self.threads) * mean
    }
}

/// How the timed kernels reach their allocator.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Plain,
    Inlined,
    BuiltIn,
}

/// The timed kernels on one allocator.
pub struct Allocator {
    module: Module,
    route: Route,
    pub heap: Option<Heap>,
}

pub struct Rig {
    pub backend: Backend,
    pub stream: Stream,
    /// Threads in each thread block of the timed kernels.
    pub block: u32,
    support: Module,
}

impl Rig {
    pub fn new(backend: Backend, block: u32) -> Fallible<Self> {
        let stream = backend.context.stream()?;
        let support = backend.load(&Heap::new(&stream, 1 << 20)?, &SUPPORT)?;
        Ok(Self { backend, stream, block, support })
    }

    /// On the simulator a case is only checked, so it shrinks.
    pub fn scale(&self, work: Work) -> Work {
        let most = if self.backend.is_gpu() { u32::MAX } else { ((2 << 20) / work.high).min(512) };
        work.times(work.threads.min(most))
    }

    /// 8 GiB, unless the work needs more.
    pub fn heap_bytes(&self, work: Work) -> u64 {
        let usual = if self.backend.is_gpu() { 8 * GIB } else { GIB / 8 };
        if work.bytes() < usual / 8 * 7 {
            usual
        } else {
            work.bytes() / 4 * 5
        }
    }

    /// The kernels on a new heap of `bytes`, or on the built-in one.
    pub fn allocator(&self, route: Route, bytes: u64) -> Fallible<Allocator> {
        if route == Route::BuiltIn {
            return Ok(Allocator {
                module: internals::load_unbound(&self.stream, PLAIN.ptx.as_bytes())?,
                route,
                heap: None,
            });
        }
        let heap = Heap::new(&self.stream, bytes)?;
        let module =
            self.backend.load(&heap, if route == Route::Plain { &PLAIN } else { &INLINED })?;
        Ok(Allocator { module, route, heap: Some(heap) })
    }

    /// Queues a timed kernel. `arguments` are those between the work and the heap.
    pub fn run(
        &self,
        allocator: &Allocator,
        name: &str,
        blocks: &Buffer<DevicePtr>,
        work: Work,
        arguments: &[&dyn Argument],
    ) -> Fallible {
        let heap: &dyn Argument = match &allocator.heap {
            Some(heap) if allocator.route == Route::Inlined => heap,
            _ => &0_i32,
        };
        let arguments = [&[blocks as _, &work as _], arguments, &[heap]].concat();
        self.launch(&allocator.module, name, work.threads, self.block, &arguments)
    }

    /// Queues a kernel of `support.cu`.
    pub fn support(&self, name: &str, threads: u32, arguments: &[&dyn Argument]) -> Fallible {
        self.launch(&self.support, name, threads, 256, arguments)
    }

    fn launch(
        &self,
        module: &Module,
        name: &str,
        threads: u32,
        block: u32,
        arguments: &[&dyn Argument],
    ) -> Fallible {
        let (grid, block) = (threads.div_ceil(block).max(1), block.min(threads.max(1)));
        // SAFETY: each case passes what its kernel declares, and a buffer with a pointer for each thread.
        Ok(unsafe { module.kernel(name)?.launch(&self.stream, grid, block, arguments) }?)
    }

    /// The device's time for each of the steps, in microseconds.
    pub fn time<const N: usize>(
        &self,
        steps: [&mut dyn FnMut() -> Fallible; N],
    ) -> Fallible<[f64; N]> {
        self.support("spin", 1, &[&if self.backend.is_gpu() { SPIN_CYCLES } else { 0 }])?;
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
        let mut later = (0..if self.backend.is_gpu() { 7 } else { 1 })
            .map(|_| round())
            .collect::<Fallible<Vec<_>>>()?;
        later.sort_by(|a, b| a.iter().sum::<f64>().total_cmp(&b.iter().sum()));
        Ok(Timing { first, median: later[later.len() / 2] })
    }

    /// Fails unless the work that `check` queues leaves the error count at zero.
    pub fn expect_no_errors(
        &self,
        what: &str,
        check: impl FnOnce(&Buffer<u64>) -> Fallible,
    ) -> Fallible {
        let errors = self.stream.zeroed::<u64>(1)?;
        check(&errors)?;
        match errors.to_vec()?[0] {
            0 => Ok(()),
            count => Err(format!("{count} checks of {what} failed").into()),
        }
    }

    /// Fails if a block is null or overlaps another.
    pub fn check_blocks(&self, blocks: &Buffer<DevicePtr>, work: Work) -> Fallible {
        self.support("paint", work.threads * 32, &[blocks, &work, &0_u32])?;
        self.expect_no_errors("the blocks", |errors| {
            self.support("check_blocks", work.threads * 32, &[blocks, &work, errors])
        })
    }

    /// How many requests were served, and their bytes.
    pub fn served(&self, blocks: &Buffer<DevicePtr>, work: Work) -> Fallible<(u64, u64)> {
        let sums = self.stream.zeroed::<u64>(2)?;
        self.support("total", work.threads, &[blocks, &work, &sums])?;
        let sums = sums.to_vec()?;
        Ok((sums[0], sums[1]))
    }

    /// Allocates until a request fails, and gives the bytes that were served.
    pub fn fill(&self, allocator: &Allocator, mut work: Work) -> Fallible<u64> {
        let (blocks, mut filled) = (self.stream.zeroed(work.threads as usize)?, 0);
        loop {
            self.run(allocator, "allocate", &blocks, work, &[])?;
            let (count, bytes) = self.served(&blocks, work)?;
            filled += bytes;
            if count < work.threads.into() {
                return Ok(filled);
            }
            work.salt += work.threads;
        }
    }
}

pub struct Timing<const N: usize> {
    pub first: [f64; N],
    pub median: [f64; N],
}

/// Fails unless the heap is empty and has seen no fault.
pub fn expect_empty(heap: Option<&Heap>) -> Fallible {
    match heap.map(Heap::stats).transpose()? {
        Some(stats) if stats.live_blocks != 0 || stats.faults != Default::default() => {
            Err(format!("the heap should be as new, and is {stats:?}").into())
        }
        _ => Ok(()),
    }
}
