//! A heap's operations.

use crate::error::detached;
use crate::kernel::Module;
use crate::memory::Memory;
use crate::order::Ordered;
use crate::result::HostResult;
use cuheap::sim::{compile_with_headers, Simulator};
use cuheap::{
    AllBlocks, Column, Context, Destination, DevicePtr, Error, HostRows, Region, Result, Stream,
};
use pyo3::prelude::*;
use std::path::PathBuf;
use std::sync::Arc;

/// An array of pointers in device memory: its address, stride and count.
type Pointers = (u64, u64, u64);
/// An address and a size in bytes.
type Range = (u64, u64);

#[pyclass(frozen)]
pub struct Heap(Arc<Ordered>);

/// The default stream of a GPU, and whether it is the simulator's. With no `device`, that is the first
/// GPU, or the simulator if there is none.
fn open(device: Option<i32>) -> Result<(Stream, bool)> {
    let (context, is_simulated) = match device.unwrap_or(0).try_into().ok().map(Context::new) {
        Some(Err(
            Error::NoDriver { .. }
            | Error::StubDriver
            | Error::MissingSymbol { .. }
            | Error::NoDevice { .. }
            | Error::UnsupportedDevice { .. },
        )) if device.is_none() => return open(Some(-1)),
        Some(context) => (context?, false),
        None => (Simulator::new(0).context()?, true),
    };
    // SAFETY: that stream lasts as long as its context.
    Ok((unsafe { Stream::from_raw(&context, std::ptr::null_mut()) }?, is_simulated))
}

/// # Safety
/// The pointers must be an array's, which lives until the call returns. The device must be idle.
unsafe fn column<'a>(
    heap: &cuheap::Heap,
    (address, stride, count): Pointers,
) -> Result<Column<'a>> {
    // SAFETY: as the caller promises.
    unsafe { Column::from_raw_checked(heap.stream(), DevicePtr(address), stride, count) }
}

/// # Safety
/// The range must be host memory of whole `T`s, which nothing writes meanwhile.
unsafe fn slice<'a, T>((address, bytes): Range) -> &'a [T] {
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(address as _, bytes as usize / size_of::<T>()) }
}

#[pymethods]
impl Heap {
    #[new]
    fn new(
        py: Python,
        device: Option<i32>,
        bytes: Option<u64>,
        max_bytes: Option<u64>,
        is_checked: bool,
    ) -> PyResult<Self> {
        detached(py, || {
            let (stream, is_simulated) = open(device)?;
            let builder = cuheap::Heap::builder(bytes.unwrap_or(0));
            let builder = match (bytes, max_bytes) {
                (Some(_), None) => builder,
                (Some(_), Some(most)) => builder.growable(most),
                (None, most) => {
                    builder.elastic(most.unwrap_or(stream.context().device_bytes() / 2))
                }
            };
            let heap = if is_checked { builder.checked() } else { builder }.build(&stream)?;
            Ok(Self(Ordered::new(&heap, is_simulated)?.into()))
        })
    }

    #[staticmethod]
    fn restore(py: Python, device: Option<i32>, path: PathBuf) -> PyResult<(Self, Vec<Memory>)> {
        detached(py, || {
            let (stream, is_simulated) = open(device)?;
            let mut restored = cuheap::Heap::restore(&stream).open(path)?;
            let heap = Self(Ordered::new(restored.heap(), is_simulated)?.into());
            let count = restored.root_count();
            let root = |index| restored.take_root(index).map(|it| Memory::new(it, &stream));
            let roots = (0..count).map(root).collect::<Result<_>>()?;
            Ok((heap, roots))
        })
    }

    fn is_simulated(&self) -> bool {
        self.0.is_simulated
    }

    fn device_name(&self) -> &str {
        self.0.heap.stream().context().device_name()
    }

    fn capacity(&self) -> u64 {
        self.0.heap.capacity()
    }

    fn handle(&self) -> &[u8] {
        self.0.heap.handle()
    }

    fn binding(&self) -> String {
        self.0.heap.binding()
    }

    fn load(&self, py: Python, ptx: &[u8]) -> PyResult<Module> {
        self.0.alone(py, |heap| Ok(Module(heap.load(ptx)?, self.0.clone())))
    }

    fn load_simulated(&self, py: Python, source: PathBuf, headers: PathBuf) -> PyResult<Module> {
        // SAFETY: the headers are the package's own, and a kernel is trusted as any native code is.
        let image = detached(py, || unsafe { compile_with_headers(source, headers) })?;
        self.load(py, image.as_bytes())
    }

    fn zeros(&self, py: Python, bytes: usize) -> PyResult<Memory> {
        self.0.alone(py, |heap| Ok(Memory::new(heap.stream().zeroed(bytes)?, heap.stream())))
    }

    fn pack_rows(
        &self,
        py: Python,
        pointers: Pointers,
        element_bytes: u64,
        keep: bool,
    ) -> PyResult<HostResult> {
        self.0.alone(py, |heap| {
            // SAFETY: the package holds the array.
            HostResult::of_rows(heap, unsafe { column(heap, pointers) }?, element_bytes, keep)
        })
    }

    fn pack_blocks(&self, py: Python, keep: bool) -> PyResult<HostResult> {
        self.0.alone(py, |heap| {
            let pack = heap.pack(AllBlocks);
            if keep { pack.keep() } else { pack }.to_host().map(HostResult::of_blocks)
        })
    }

    /// `arrays` are those of a `Destination`, in its order.
    fn enqueue_drain(
        &self,
        py: Python,
        pointers: Pointers,
        room: [u64; 2],
        arrays: [u64; 5],
        stream: usize,
    ) -> PyResult<()> {
        let ([rows, bytes], [values, offsets, addresses, validity, outcome]) =
            (room, arrays.map(DevicePtr));
        let to = Destination { rows, bytes, values, offsets, addresses, validity, outcome };
        // SAFETY: the package has made the arrays. Their use and the order of kernels are up to its caller.
        unsafe {
            let column = Column::from_raw(DevicePtr(pointers.0), pointers.1, pointers.2);
            self.0.on_stream(py, stream, |stream| {
                self.0.heap.unordered(stream)?.pack(column).enqueue_into(&to)
            })
        }
    }

    /// The rows and the bytes of an outcome, or its error.
    fn summarize(
        &self,
        py: Python,
        outcome: [u64; Destination::OUTCOME_WORDS],
    ) -> PyResult<(u64, u64)> {
        detached(py, || self.0.heap.summarize(&outcome).map(|it| (it.rows, it.bytes)))
    }

    fn upload(
        &self,
        py: Python,
        arrays: [Range; 3],
        element_bytes: usize,
        pointers: Pointers,
    ) -> PyResult<()> {
        let [values, offsets, validity] = arrays;
        // SAFETY: the package holds all four arrays, and the offsets are `u64`.
        self.0.alone(py, |heap| unsafe {
            let rows = HostRows::from_bytes(slice(values), slice(offsets), element_bytes);
            heap.upload(rows.with_validity(slice(validity)), column(heap, pointers)?)
        })
    }

    fn save(&self, py: Python, path: PathBuf, roots: Vec<Range>) -> PyResult<()> {
        self.0.alone(py, |heap| {
            // SAFETY: the package holds the arrays.
            let region = |(address, bytes)| unsafe {
                Region::from_raw_checked(heap.stream(), DevicePtr(address), bytes)
            };
            roots
                .into_iter()
                .try_fold(heap.save(), |save, root| region(root).map(|it| save.root(it)))?
                .to_file(path)
        })
    }

    /// Live blocks and bytes, failed requests and bytes, and bad frees.
    fn stats(&self, py: Python) -> PyResult<[u64; 5]> {
        let stats = self.0.alone(py, cuheap::Heap::stats)?;
        let faults = stats.faults;
        Ok([
            stats.live_blocks,
            stats.live_bytes,
            faults.failed_requests,
            faults.failed_bytes,
            faults.bad_frees,
        ])
    }

    fn svg(&self, py: Python) -> PyResult<String> {
        self.0.alone(py, |heap| Ok(heap.inspect()?.svg()))
    }

    fn check(&self, py: Python) -> PyResult<()> {
        self.0.alone(py, cuheap::Heap::check)
    }

    fn reset(&self, py: Python) -> PyResult<()> {
        self.0.alone(py, cuheap::Heap::reset)
    }

    fn grow(&self, py: Python, bytes: u64) -> PyResult<()> {
        self.0.alone(py, |heap| heap.grow(bytes))
    }
}
