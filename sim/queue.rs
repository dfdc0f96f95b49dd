//! Streams and events. Work runs only when something waits for it, so a missing wait shows.

use super::beside::lend;
use super::device::Device;
use super::object::Object;
use super::scheduler::{self, Launch};
use crate::sys::CUresult;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Weak;

/// The moment at which a stream has done its first `work` items.
#[derive(Clone, Copy)]
pub struct Mark {
    pub stream: usize,
    pub work: u64,
}

/// One kernel argument, aligned for any type.
#[repr(C, align(128))]
#[derive(Clone, Copy)]
pub struct Line(pub [u8; 128]);

#[derive(Clone)]
pub enum Work {
    Copy { to: u64, from: u64, bytes: usize },
    Write { to: u64, data: Vec<u8> },
    Fill { to: u64, value: u8, bytes: usize },
    Wait(Mark),
    Launch { launch: Launch, module: Weak<Object>, arguments: Vec<Vec<Line>> },
}

#[derive(Default)]
pub struct Queue {
    pending: VecDeque<Work>,
    done: u64,
    /// A destroyed stream still finishes its work.
    pub destroyed: bool,
}

impl Device {
    /// The moment at which all that is now queued on a stream is done.
    pub fn mark(&self, stream: usize) -> Result<Mark, CUresult> {
        let queue = self.streams.get(&stream).filter(|queue| !queue.destroyed);
        let queue = queue.ok_or(CUresult::INVALID_HANDLE)?;
        Ok(Mark { stream, work: queue.done + queue.pending.len() as u64 })
    }

    pub fn enqueue(&mut self, stream: usize, work: Work) -> Result<(), CUresult> {
        self.mark(stream)?;
        let uncaptured = self.captures.add(stream, work)?;
        self.streams.entry(stream).or_default().pending.extend(uncaptured);
        Ok(())
    }

    pub fn has_reached(&self, mark: Mark) -> bool {
        self.streams.get(&mark.stream).is_none_or(|queue| queue.done >= mark.work)
    }

    pub fn run_to(&mut self, mark: Mark) -> Result<(), CUresult> {
        while let Some(queue) = self.streams.get_mut(&mark.stream).filter(|q| q.done < mark.work) {
            let Some(work) = queue.pending.pop_front() else { break };
            queue.done += 1;
            self.perform(work).inspect_err(|&error| self.lost = Some(error))?;
        }
        Ok(())
    }

    /// Runs every stream's work, in a seeded order.
    pub fn run_all(&mut self) -> Result<(), CUresult> {
        loop {
            let busy = self.streams.iter().filter(|(_, queue)| !queue.pending.is_empty());
            let next: Vec<_> =
                busy.map(|(&stream, queue)| Mark { stream, work: queue.done + 1 }).collect();
            if next.is_empty() {
                self.streams.retain(|_, queue| !queue.destroyed);
                return Ok(());
            }
            let pick = self.random.below(next.len());
            self.run_to(next[pick])?;
        }
    }

    fn perform(&mut self, work: Work) -> Result<(), CUresult> {
        // It was there when the work was queued, but may have been freed since.
        let mapped = |address: u64, bytes: usize| {
            self.memory
                .find(address, bytes)
                .or(Err(CUresult::ILLEGAL_ADDRESS))
                .map(|_| address as *mut u8)
        };
        match work {
            // SAFETY: `mapped` has found both ranges, and the device's lock keeps them.
            Work::Copy { to, from, bytes } => unsafe {
                mapped(to, bytes)?.copy_from(mapped(from, bytes)?, bytes)
            },
            // SAFETY: as above.
            Work::Write { to, data } => unsafe {
                mapped(to, data.len())?.copy_from(data.as_ptr(), data.len())
            },
            // SAFETY: as above.
            Work::Fill { to, value, bytes } => unsafe {
                mapped(to, bytes)?.write_bytes(value, bytes)
            },
            Work::Wait(mark) => self.run_to(mark)?,
            Work::Launch { launch, module, arguments } => {
                let _loaded = module.upgrade().ok_or(CUresult::ILLEGAL_ADDRESS)?;
                let arguments: Vec<*const c_void> =
                    arguments.iter().map(|lines| lines.as_ptr().cast()).collect();
                // SAFETY: the module is loaded, and whoever launched the kernel vouched for the rest.
                lend(self, |random| unsafe { scheduler::run(&launch, &arguments, random) })?;
            }
        }
        Ok(())
    }
}
