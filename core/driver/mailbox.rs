//! The host's side of `mailbox.cuh`: what a heap's kernels and the host tell each other while those run.

use super::context::Context;
use super::pinned::Pinned;
use crate::error::Result;
use crate::types::lock::lock;
use crate::types::plain::DevicePtr;
use std::sync::atomic::{AtomicU64, Ordering};

/// It starts with the flag that says that the heap ran out.
pub const MAILBOX_BYTES: u64 = 24;
pub const QUESTION_AT: u64 = 8;
pub const ANSWER_AT: u64 = 16;

/// It outlives a lost or reset context.
pub struct Mailbox(Pinned);

impl Mailbox {
    pub fn new(context: &Context) -> Result<Self> {
        let mut memory = Pinned::new(context, MAILBOX_BYTES)?;
        // SAFETY: no work has been given this memory yet.
        unsafe { memory.bytes_mut() }.fill(0);
        lock(&context.caller().flags).push(memory.host() as usize);
        memory.lend();
        Ok(Self(memory))
    }

    pub fn address(&self) -> DevicePtr {
        self.0.address()
    }

    /// The number of the latest, and the pages that it asks for.
    pub fn question(&self) -> (u32, u32) {
        let word = self.word(QUESTION_AT).load(Ordering::Acquire);
        ((word >> 32) as u32, word as u32)
    }

    /// The number of the last question that has an answer.
    pub fn answered(&self) -> u32 {
        (self.word(ANSWER_AT).load(Ordering::Relaxed) >> 32) as u32
    }

    pub fn answer(&self, question: u32, pages: u32) {
        self.word(ANSWER_AT).store(u64::from(question) << 32 | u64::from(pages), Ordering::Release);
    }

    fn word(&self, at: u64) -> &AtomicU64 {
        // SAFETY: both words lie in the memory and are aligned, and the host reaches them in no other way.
        unsafe { AtomicU64::from_ptr(self.0.host().add(at as usize).cast()) }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        lock(&self.0.context().caller().flags).retain(|&flag| flag != self.0.host() as usize);
    }
}
