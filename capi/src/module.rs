//! Modules, their kernels and their variables.

use crate::handle::{Handles, Kind};
use crate::heap::{cuheap_heap, HEAPS};
use crate::pointer::{array, place, text};
use crate::status::{collect, cuheap_status, guard, need_room, Outcome};
use cuheap::{Argument, Context, Kernel, Module, RawArgument, Stream};
use std::ffi::{c_char, c_void};

/// Loaded code whose `malloc`, `free`, `new` and `delete` use one heap.
pub struct cuheap_module {
    module: Module,
    stream: Stream,
}

impl Kind for cuheap_module {
    const NAME: &'static str = "module";

    fn context(&self) -> Option<&Context> {
        Some(self.stream.context())
    }
}

static MODULES: Handles<cuheap_module> = Handles::new();

/// A kernel that is ready to launch. It keeps its module loaded.
pub struct cuheap_kernel {
    kernel: Kernel,
    context: Context,
}

impl Kind for cuheap_kernel {
    const NAME: &'static str = "kernel";

    fn context(&self) -> Option<&Context> {
        Some(&self.context)
    }
}

static KERNELS: Handles<cuheap_kernel> = Handles::new();

/// One argument of a kernel.
#[repr(C)]
pub struct cuheap_argument {
    /// Where its value is, on the host.
    pub value: *const c_void,
    /// The value's size.
    pub bytes: usize,
}

/// # Safety
/// `out` must be null or writable.
unsafe fn load(heap: *const cuheap_heap, image: &[u8], out: *mut *mut cuheap_module) -> Outcome {
    // SAFETY: as the caller promises.
    let (heap, out) = (HEAPS.get(heap)?, unsafe { place(out, "module") }?);
    let stream = heap.0.stream().clone();
    // SAFETY: each call of ours on a heap waits for the device, or leaves the order to its caller.
    let module = unsafe { heap.0.unordered(&stream) }?.load(image)?;
    out.write(MODULES.add(cuheap_module { module, stream }));
    Ok(())
}

/// Loads PTX, and binds it to the heap.
#[no_mangle]
pub unsafe extern "C" fn cuheap_load(
    heap: *mut cuheap_heap,
    ptx: *const c_char,
    bytes: usize,
    module: *mut *mut cuheap_module,
) -> cuheap_status {
    // SAFETY: the caller passes that many bytes, and a place for the result.
    guard(|| unsafe {
        need_room()?;
        load(heap, array(ptx.cast(), bytes, "ptx")?, module)
    })
}

/// Compiles a `.cu` file of device code for a heap on the simulator, and loads it. It runs in this process.
#[no_mangle]
pub unsafe extern "C" fn cuheap_load_source(
    heap: *mut cuheap_heap,
    path: *const c_char,
    module: *mut *mut cuheap_module,
) -> cuheap_status {
    // SAFETY: the caller passes a string and a place for the result, and vouches for the source.
    guard(|| unsafe {
        need_room()?;
        load(heap, compile(text(path, "path")?)?.as_bytes(), module)
    })
}

#[cfg(feature = "sim")]
use cuheap::sim::compile;

#[cfg(not(feature = "sim"))]
unsafe fn compile(_: &str) -> Outcome<String> {
    Err(crate::heap::no_simulator())
}

/// Ignores null. It waits for the module's kernels.
#[no_mangle]
pub extern "C" fn cuheap_unload(module: *mut cuheap_module) -> cuheap_status {
    guard(|| MODULES.remove(module))
}

/// Queues a kernel on the default stream, by its name in the source or by its symbol. `grid` and `block`
/// have three numbers each. The arguments' count and sizes are checked, and their types are not.
#[no_mangle]
pub unsafe extern "C" fn cuheap_launch(
    module: *mut cuheap_module,
    name: *const c_char,
    grid: *const u32,
    block: *const u32,
    shared_bytes: u32,
    arguments: *const cuheap_argument,
    count: usize,
) -> cuheap_status {
    // SAFETY: the caller passes a string and arrays of those lengths, and vouches for the kernel.
    guard(|| unsafe {
        let it = MODULES.get(module)?;
        let kernel = it.module.kernel(text(name, "name")?)?.with_shared_memory(shared_bytes)?;
        launch(&kernel, &it.stream, [grid, block], array(arguments, count, "arguments")?)
    })
}

/// Looks a kernel up, by its name in the source or by its symbol. Each of its thread blocks gets
/// `shared_bytes` of `extern __shared__` memory.
#[no_mangle]
pub unsafe extern "C" fn cuheap_get_kernel(
    module: *mut cuheap_module,
    name: *const c_char,
    shared_bytes: u32,
    kernel: *mut *mut cuheap_kernel,
) -> cuheap_status {
    guard(|| {
        // SAFETY: the caller passes a string, and a place for the result.
        let (name, out) = unsafe { (text(name, "name")?, place(kernel, "kernel")?) };
        let it = MODULES.get(module)?;
        let kernel = it.module.kernel(name)?.with_shared_memory(shared_bytes)?;
        out.write(KERNELS.add(cuheap_kernel { kernel, context: it.stream.context().clone() }));
        Ok(())
    })
}

/// Ignores null.
#[no_mangle]
pub extern "C" fn cuheap_kernel_destroy(kernel: *mut cuheap_kernel) -> cuheap_status {
    guard(|| KERNELS.remove(kernel))
}

/// As `cuheap_launch`, on a `cudaStream_t`. It waits for nothing else, does not block, and can be captured.
#[no_mangle]
pub unsafe extern "C" fn cuheap_enqueue_launch(
    kernel: *mut cuheap_kernel,
    grid: *const u32,
    block: *const u32,
    arguments: *const cuheap_argument,
    count: usize,
    stream: *mut c_void,
) -> cuheap_status {
    // SAFETY: the caller passes a stream and arrays of those lengths, and vouches for the kernel.
    guard(|| unsafe {
        let it = KERNELS.get(kernel)?;
        let stream = Stream::from_raw(&it.context, stream)?;
        launch(&it.kernel, &stream, [grid, block], array(arguments, count, "arguments")?)
    })
}

/// # Safety
/// The pointers must be null or lead to what `cuheap_launch` says, and the kernel must be sound with that.
unsafe fn launch(
    kernel: &Kernel,
    stream: &Stream,
    [grid, block]: [*const u32; 2],
    arguments: &[cuheap_argument],
) -> Outcome {
    // SAFETY: as the caller promises.
    unsafe {
        let three = |at, name| array::<u32>(at, 3, name).map(|it| [it[0], it[1], it[2]]);
        let value =
            |it: &cuheap_argument| array(it.value.cast(), it.bytes, "value").map(RawArgument);
        let values = collect(arguments.iter().map(value))?;
        let values = collect(values.iter().map(|value| Ok(value as &dyn Argument)))?;
        Ok(kernel.launch(stream, three(grid, "grid")?, three(block, "block")?, &values)?)
    }
}

/// Gives the device address and the size of a `__device__` or `__constant__` variable.
#[no_mangle]
pub unsafe extern "C" fn cuheap_global(
    module: *mut cuheap_module,
    name: *const c_char,
    address: *mut *mut c_void,
    bytes: *mut usize,
) -> cuheap_status {
    guard(|| {
        // SAFETY: the caller passes a string, and places for the results.
        let (name, address, bytes) =
            unsafe { (text(name, "name")?, place(address, "address")?, place(bytes, "bytes")?) };
        let global = MODULES.get(module)?.module.global(name)?;
        address.write(global.address().0 as _);
        bytes.write(global.size());
        Ok(())
    })
}
