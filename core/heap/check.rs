//! The host's work on a checked heap: naming launches, and asking for what has been found.

use super::checks::HOST;
use super::findings::describe;
use super::kernels::Step;
use super::messages::Checks;
use super::records::layout::CHECKS_AT;
use super::shared::Heap;
use super::turn::Turn;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::ptx::names::source_name;
use crate::sys::CUstream;
use crate::types::lock::lock;
use std::ffi::c_void;
use std::mem::offset_of;

impl Heap {
    /// Blocks until earlier launches are done, and checks the guards of every block of a
    /// [`checked`](crate::HeapBuilder::checked) heap. On any other it does nothing.
    ///
    /// Each blocking call that looks at the whole heap or packs rows does this first. A fault is reported
    /// once, so the next call goes ahead.
    ///
    /// # Errors
    /// [`Error::Misuse`], with what this and the kernels' own frees have found since the last report. That
    /// holds also after a kernel has crashed or was stopped.
    pub fn check(&self) -> Result<()> {
        self.take_checked_turn().map(drop)
    }

    /// Tells a checked heap which kernel another library launches next on a `CUstream`, for its reports.
    /// On any other heap it does nothing. It does not block, and can be captured.
    ///
    /// # Errors
    /// If the driver fails.
    ///
    /// # Safety
    /// `stream` must be a stream of the heap's context, or one of its default streams.
    pub unsafe fn note_launch(&self, stream: *mut c_void, kernel: &str) -> Result<()> {
        let Some(checker) = &self.0.checker else { return Ok(()) };
        let launch = checker.count_launch(&source_name(kernel));
        // SAFETY: the caller vouches for the stream. The step takes that number, and only stores it.
        unsafe {
            let stream = Stream::borrow(self.stream().context(), CUstream(stream));
            self.0.kernels.enqueue(&stream, Step::NoteLaunch, 1, self.layout(), &launch)
        }
    }

    /// A turn on a heap that has no fault to report.
    pub(crate) fn take_checked_turn(&self) -> Result<Turn<'_>> {
        let Some(checker) = &self.0.checker else { return self.take_turn() };
        let turn = self.take_turn();
        let found = turn.as_ref().map_err(Error::clone).and_then(Turn::count_findings);
        if !matches!(found, Ok(1..) | Err(Error::ContextLost { .. })) {
            return found.and(turn);
        }
        let _alone = turn.is_err().then(|| lock(&self.0.state));
        // SAFETY: counting has waited for every kernel, or none is left since the context is lost.
        let findings = unsafe { checker.take_findings() };
        if findings.is_empty() {
            return found.and(turn);
        }
        let lines = Vec::from_iter(findings.iter().map(|finding| describe(checker, finding)));
        let count = found.map_or(0, u64::from).max(lines.len() as u64);
        Err(Error::Misuse { count, report: lines.join("\n") })
    }

    pub(crate) fn kernel_name(&self, kernel: u16) -> Option<String> {
        self.0.checker.as_ref().map(|checker| checker.name(kernel))
    }
}

impl Turn<'_> {
    /// Has a checked heap look at every block. The next blocking call reports what it finds.
    pub fn enqueue_check(&self) -> Result<()> {
        match self.heap.is_checked() {
            // SAFETY: this step takes nothing but the layout.
            true => unsafe {
                self.enqueue(Step::CheckBlocks, self.heap.layout().page_walkers(), &0_u8)
            },
            false => Ok(()),
        }
    }

    /// Has a checked heap put what follows down to the host.
    pub fn enqueue_note_host(&self) -> Result<()> {
        match self.heap.is_checked() {
            // SAFETY: the step takes that number.
            true => unsafe { self.enqueue(Step::NoteLaunch, 1, &(u64::from(HOST) << 32)) },
            false => Ok(()),
        }
    }

    /// Blocks until every block has been checked, and gives and clears the count of findings.
    fn count_findings(&self) -> Result<u32> {
        let at = self.heap.layout().control.offset(CHECKS_AT + offset_of!(Checks, found) as u64);
        self.enqueue_check()?;
        // SAFETY: the count is among the records, and no kernel runs during the turn.
        unsafe {
            let found = self.stream().read_one(at)?;
            if found != 0 {
                self.stream().write(at, &[0_u32])?;
            }
            Ok(found)
        }
    }
}
