//! For modules that another library loads, and kernels that it launches.

use super::compile::compile;
use crate::driver::stream::Stream;
use crate::error::Result;
use crate::heap::shared::Heap;
use crate::heap::turn::{Mark, Turn};
use crate::ptx::link::binding_with;
use crate::ptx::program::Program;
use crate::types::plain::as_bytes;
use std::fmt;

/// Keeps the host's work on a heap waiting while another library queues a launch. Made by
/// [`Heap::order_launch`].
#[must_use = "hold it until the launch is queued"]
pub struct LaunchGuard<'a> {
    _mark: Mark<'a>,
    turn: Turn<'a>,
}

impl Heap {
    /// Orders one launch of `kernel` that another library makes on `stream`, as [`Kernel::launch`] would: after
    /// the host's work on the heap so far, and before all later work. Queue the launch, and then drop the result.
    /// Until then this thread cannot use the heap. The name is for a checked heap's reports.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for a stream of another context, or of
    /// another capture than the heap's stream.
    ///
    /// [`Kernel::launch`]: crate::Kernel::launch
    pub fn order_launch(&self, stream: &Stream, kernel: &str) -> Result<LaunchGuard<'_>> {
        stream.check_context(self.stream().context(), "heap")?;
        let turn = self.admit(stream, kernel)?;
        Ok(LaunchGuard { _mark: self.mark_user(), turn })
    }

    /// Links inputs as [`load_all`](Self::load_all) does, and gives the cubin, for another library to load in
    /// this context. Its kernels use this heap, and may run only while the heap lives.
    ///
    /// # Errors
    /// As there.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn link(&self, inputs: &[&[u8]]) -> Result<Vec<u8>> {
        let (program, binding) = (Program::of(inputs)?, self.binding() + "\0");
        Ok(compile(self.stream().context(), &program, Some(&binding))?.1)
    }

    /// PTX that defines `malloc`, `free`, `new` and `delete` on this heap, for a library that does its own
    /// linking. Kernels that are linked with it may run only while the heap lives.
    pub fn binding(&self) -> String {
        binding_with(as_bytes(std::slice::from_ref(self.layout())))
    }
}

impl fmt::Debug for LaunchGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LaunchGuard").field(self.turn.heap).finish()
    }
}
