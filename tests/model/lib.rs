//! A heap beside a plain map of the bytes that it should hold. The tests and the fuzzer share it.
//!
//! Each method does one thing to both, and panics if they disagree.

pub mod aging;
mod host;
pub mod image;
mod launch;
pub mod ops;
pub mod resizing;
mod transfer;

use cuheap::support::{source, Backend, Source};
use cuheap::{Argument, DevicePtr, Dim, Heap, Module, Plain, Stream};
use std::collections::BTreeMap;

pub static SCRIPT: Source = source!("../kernels", "script");

/// The mirror of `Request` in `script.cu`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub size: u64,
    pub align: u64,
    pub key: u64,
    pub block: DevicePtr,
    pub kind: u32,
    pub cell: u32,
}

// SAFETY: four 8-byte fields and then two of 4 bytes leave no gaps.
unsafe impl Plain for Request {}

impl Request {
    pub fn plain(size: u64) -> Self {
        Self { size, kind: 1, ..Self::default() }
    }

    pub fn aligned(size: u64, align: u64) -> Self {
        Self { size, align, kind: 2, ..Self::default() }
    }
}

pub struct Contents {
    pub bytes: Vec<u8>,
    /// Zero once the host has changed the bytes.
    key: u64,
}

pub struct Model {
    pub heap: Heap,
    pub module: Module,
    resizing: Option<Module>,
    /// Where launches go. It need not be the heap's.
    pub stream: Stream,
    pub live: BTreeMap<DevicePtr, Contents>,
    pub failed_requests: u64,
    pub failed_bytes: u64,
    pub bad_frees: u64,
    keys: u64,
    /// Whether the heap will get all its pages if it needs them.
    pub is_elastic: bool,
}

impl Model {
    pub fn new(backend: &Backend, bytes: u64) -> Self {
        Self::on(backend, Heap::new(&backend.context.stream().unwrap(), bytes).unwrap())
    }

    pub fn growable(backend: &Backend, bytes: u64, max_bytes: u64) -> Self {
        let stream = backend.context.stream().unwrap();
        Self::on(backend, Heap::growable(&stream, bytes, max_bytes).unwrap())
    }

    /// It starts with no page.
    pub fn elastic(backend: &Backend, max_bytes: u64) -> Self {
        let heap = Heap::builder(0).elastic(max_bytes).build(&backend.context.stream().unwrap());
        Self { is_elastic: true, ..Self::on(backend, heap.unwrap()) }
    }

    /// The capacity that kernels can use without a call on the host.
    fn reach(&self) -> u64 {
        if self.is_elastic {
            self.heap.max_capacity()
        } else {
            self.heap.capacity()
        }
    }

    pub fn on(backend: &Backend, heap: Heap) -> Self {
        let stream = heap.stream().clone();
        let module = backend.load(&heap, &SCRIPT).unwrap();
        let live = BTreeMap::new();
        Self {
            heap,
            module,
            resizing: None,
            stream,
            live,
            failed_requests: 0,
            failed_bytes: 0,
            bad_frees: 0,
            keys: 0,
            is_elastic: false,
        }
    }

    pub fn launch(
        &self,
        name: &str,
        grid: impl Into<Dim>,
        block: impl Into<Dim>,
        arguments: &[&dyn Argument],
    ) {
        // SAFETY: each caller passes what the kernel declares, and buffers that are long enough.
        unsafe { self.module.kernel(name).unwrap().launch(&self.stream, grid, block, arguments) }
            .unwrap();
    }

    /// The records are sound, and the registry, the bytes and the fault counts are the map's.
    pub fn check(&self) {
        self.check_counts();
        self.heap.allow_partial_results(true);
        self.compare(&self.heap.snapshot().unwrap());
        self.heap.allow_partial_results(false);
    }

    pub fn check_counts(&self) {
        self.heap.validate().unwrap();
        let stats = self.heap.stats().unwrap();
        let bytes = self.live.values().map(|block| block.bytes.len() as u64).sum();
        assert_eq!((stats.live_blocks, stats.live_bytes), (self.live.len() as u64, bytes));
        self.compare_faults(stats.faults);
    }

    /// The live block that holds an address, or that ends at it unless it is a multiple of 16.
    pub fn block_at(&self, address: DevicePtr) -> Option<(DevicePtr, &[u8])> {
        let (&start, block) = self.live.range(..=address).next_back()?;
        let rest = block.bytes.get((address.0 - start.0) as usize..)?;
        (address == start || !rest.is_empty() || !address.0.is_multiple_of(16))
            .then_some((start, rest))
    }

    fn compare(&self, blocks: &cuheap::Blocks) {
        assert_eq!(blocks.len(), self.live.len());
        let mut padded = Vec::new();
        for (block, (&address, expected)) in blocks.iter().zip(&self.live) {
            assert_eq!((block.address, block.bytes.len()), (address, expected.bytes.len()));
            assert!(block.bytes == expected.bytes, "the block at {address} has the wrong bytes");
            padded.extend(block.bytes);
            padded.resize(padded.len().next_multiple_of(16), 0);
        }
        assert!(blocks.bytes() == padded, "the padding is not zero");
        self.compare_faults(blocks.faults());
    }

    fn compare_faults(&self, faults: cuheap::Faults) {
        assert_eq!(
            (faults.failed_requests, faults.failed_bytes, faults.bad_frees),
            (self.failed_requests, self.failed_bytes, self.bad_frees)
        );
    }

    fn forget_faults(&mut self) {
        (self.failed_requests, self.failed_bytes, self.bad_frees) = (0, 0, 0);
    }
}
