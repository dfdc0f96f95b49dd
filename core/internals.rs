//! What this package's own tests and benchmarks need. It is no part of the API, and may change at any time.
#![allow(missing_docs)]

use crate::driver::caller::call;
use crate::driver::context::Context;
use crate::driver::pinned::Pinned;
use crate::driver::stream::Stream;
use crate::error::Result;
use crate::heap::messages;
use crate::heap::records::layout;
use crate::heap::shared::Heap;
use crate::module::load::Module;
use crate::ptx::calls::{find_calls, Calls};
use crate::ptx::link::inputs;
use crate::ptx::program::Program;
use crate::ptx::symbols::BINDING;
use crate::sys::{self, Api};
use crate::types::plain::DevicePtr;

pub use crate::heap::records::validate::{FLAWS, REGISTRY_FLAWS};

/// C++ expressions, and the values that the Rust mirrors assume for them.
pub fn constants() -> Vec<(&'static str, u64)> {
    [layout::CONSTANTS, messages::CONSTANTS].concat()
}

/// Each mirrored field's struct, C++ name, offset and size.
pub fn fields() -> Vec<(&'static str, &'static str, usize, usize)> {
    [layout::FIELDS, messages::FIELDS].concat()
}

/// A context of some other driver than the installed one.
///
/// # Safety
/// `library` must behave like a CUDA driver.
pub unsafe fn open_driver(library: &std::ffi::CStr) -> Result<Context> {
    // SAFETY: as the caller promises.
    let api: Api = unsafe { sys::open(library) }?;
    Context::open(Box::leak(Box::new(api)), 0)
}

/// The driver or simulator behind a context.
pub fn api(context: &Context) -> &'static Api {
    context.api()
}

/// `Context::from_raw`, for any driver.
///
/// # Safety
/// As there, with a context of the driver behind `api`.
pub unsafe fn borrow_context(api: &'static Api, raw: sys::CUcontext) -> Result<Context> {
    // SAFETY: as the caller promises.
    unsafe { Context::borrow(api, raw) }
}

/// Where a heap's arena starts, and the size of its pages.
pub fn arena(heap: &Heap) -> (DevicePtr, u64) {
    (heap.layout().arena, 1 << heap.layout().page_shift)
}

/// The CUDA version that the driver supports, as in 12040.
pub fn driver_version(context: &Context) -> u32 {
    context.device().driver_version
}

/// Loads PTX as the driver would, with `malloc` on CUDA's built-in heap.
pub fn load_unbound(stream: &Stream, ptx: &[u8]) -> Result<Module> {
    Module::load(stream, Program::of_ptx(ptx)?, None)
}

/// What `Heap::load` gives the driver's linker: PTX with a NUL, and any limit on its registers.
pub fn link_inputs(ptx: &[u8], inlines: bool) -> Result<Vec<(Vec<u8>, Option<usize>)>> {
    let program = Program::of_ptx(ptx)?;
    let calls = if inlines { find_calls(&program.texts[0]) } else { Calls::default() };
    let all = inputs(&program, &[calls], Some(BINDING))?.into_iter();
    Ok(all.map(|input| (input.bytes.into(), input.registers)).collect())
}

/// Works only until a kernel has used the built-in heap.
pub fn size_built_in_heap(context: &Context, bytes: usize) -> Result<()> {
    // SAFETY: the call takes only numbers.
    unsafe { call!(context, cuCtxSetLimit(sys::CU_LIMIT_MALLOC_HEAP_SIZE, bytes)) }
}

/// A plain driver copy to the host.
///
/// # Safety
/// The range must be device memory, or be refused by the driver.
pub unsafe fn read_raw(stream: &Stream, from: DevicePtr, bytes: usize) -> Result<Vec<u8>> {
    // SAFETY: as the caller promises.
    unsafe { stream.read(from, bytes) }
}

/// A plain driver copy into pooled pinned memory. Blocks until it has arrived, and shows it to `read`.
///
/// # Safety
/// The range must be device memory that nothing else is writing.
pub unsafe fn read_pinned<T>(
    stream: &Stream,
    from: DevicePtr,
    bytes: u64,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<T> {
    // SAFETY: as the caller promises.
    let mut copy = unsafe { stream.enqueue_download(from, bytes) }?;
    stream.synchronize()?;
    // SAFETY: the copy has finished, and it writes every byte.
    unsafe { copy.reclaim() };
    Ok(read(copy.bytes()))
}

/// A plain driver copy on the device.
///
/// # Safety
/// Both ranges must be device memory until the work is done, and must not overlap.
pub unsafe fn enqueue_copy(
    stream: &Stream,
    to: DevicePtr,
    from: DevicePtr,
    bytes: u64,
) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe { stream.enqueue_copy(to, from, bytes) }
}

/// Takes pinned memory from the pool, as a result does, and gives it back.
pub fn pin(stream: &Stream, bytes: u64) -> Result<()> {
    Pinned::new(stream.context(), bytes).map(drop)
}
