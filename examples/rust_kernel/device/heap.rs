//! All that a Rust kernel needs to run on a heap. Copy this file into your own.

use alloc::boxed::Box;
use core::alloc::{GlobalAlloc, Layout};

// `Heap::load` binds these.
extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn __cuda_syscall_aligned_malloc(size: usize, align: usize) -> *mut u8;
    fn free(block: *mut u8);
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: each request gives null, or a block of its own with that size and alignment.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: both functions take any numbers.
        unsafe {
            match layout.align() {
                ..=16 => malloc(layout.size()),
                align => __cuda_syscall_aligned_malloc(layout.size(), align),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller gives up a block that came from `alloc`.
        unsafe { free(block) }
    }
}

/// Leaves a `Vec` or a `String` on the heap as a row of its length, not its capacity.
pub fn into_row<T>(values: Box<[T]>) -> *mut T {
    match size_of_val(&*values) {
        // An empty box has no block, and the host would refuse its dangling pointer.
        // SAFETY: `malloc` takes any size.
        0 => unsafe { malloc(0) }.cast(),
        _ => Box::into_raw(values).cast(),
    }
}

/// Ends the launch and loses the context. A `Vec` that finds the heap full comes here too.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction has no precondition.
    unsafe { core::arch::nvptx::trap() }
}
