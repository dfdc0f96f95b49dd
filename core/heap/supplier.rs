//! The host thread that gives an elastic heap memory while its kernels run.
//!
//! A kernel can wake no thread, so this one looks into the mailbox, and less often the longer it has
//! found nothing there. It takes none of the heap's other locks, whose holders may be waiting for a kernel.

use super::records::extent::Extent;
use crate::driver::context::Context;
use crate::driver::mailbox::Mailbox;
use crate::error::{Error, Result};
use crate::types::lock::lock;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A sleep lasts one part in this many of the time since the last question, within these bounds.
const QUIET_PARTS: u32 = 16;
const SLEEP: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(8));

pub struct Supplier {
    store: Arc<Store>,
    /// Only `drop` uses it, and a `Heap` is unwind safe.
    thread: AssertUnwindSafe<Option<JoinHandle<()>>>,
    /// A forked child has no such thread.
    process: u32,
}

struct Store {
    context: Context,
    mailbox: Arc<Mailbox>,
    extent: Mutex<Extent>,
    /// Those of `extent`, for whoever must not wait for it.
    pages: AtomicU32,
    is_closed: AtomicBool,
}

impl Supplier {
    pub fn start(context: &Context, extent: Extent, mailbox: Arc<Mailbox>) -> Result<Self> {
        let store = Arc::new(Store {
            context: context.clone(),
            mailbox,
            pages: AtomicU32::new(extent.pages()),
            extent: Mutex::new(extent),
            is_closed: AtomicBool::new(false),
        });
        let served = store.clone();
        let thread = thread::Builder::new().name("cuheap".into()).spawn(move || served.serve());
        let thread = thread.map_err(|error| Error::io("cannot start a heap's thread", &error))?;
        Ok(Self { store, thread: AssertUnwindSafe(Some(thread)), process: std::process::id() })
    }

    /// Those that have memory. Kernels may not have put the last ones in the pool yet.
    pub fn pages(&self) -> u32 {
        self.store.pages.load(Ordering::Relaxed)
    }

    /// Runs `work`, which must not wait for a kernel that allocates.
    pub fn with_extent<T>(&self, work: impl FnOnce(&mut Extent) -> T) -> T {
        let extent = &mut *lock(&self.store.extent);
        let result = work(extent);
        self.store.publish(extent, self.store.mailbox.answered());
        result
    }
}

impl Store {
    fn serve(&self) {
        let mut last_question = Instant::now();
        while !self.is_closed.load(Ordering::Relaxed) {
            let (number, needed) = self.mailbox.question();
            if number != self.mailbox.answered() {
                let extent = &mut *lock(&self.extent);
                // The answer shows the kernel a failure, and it counts the nulls that follow.
                let _ = self.context.beside_captures(|| extent.grow_beyond(needed));
                self.publish(extent, number);
                last_question = Instant::now();
            }
            thread::park_timeout((last_question.elapsed() / QUIET_PARTS).clamp(SLEEP.0, SLEEP.1));
        }
    }

    fn publish(&self, extent: &Extent, question: u32) {
        self.pages.store(extent.pages(), Ordering::Relaxed);
        self.mailbox.answer(question, extent.pages());
    }
}

impl Drop for Supplier {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.process != std::process::id() {
            return std::mem::forget(thread);
        }
        // Kernels that are still running may have questions.
        self.store.context.is_idle();
        self.store.is_closed.store(true, Ordering::Relaxed);
        thread.thread().unpark();
        let _ = thread.join();
    }
}
