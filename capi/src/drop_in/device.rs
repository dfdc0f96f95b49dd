//! What the drop-in keeps for one device: its heap, and what the program has asked of it.

use super::unit::Unit;
use super::{checking, report, size};
use crate::heap::{alone, check_layout, cuheap_heap, default_stream, with_checks, HEAPS};
use crate::status::{invalid, Outcome};
use cuheap::{Error, Heap};
use std::ffi::c_int;

#[derive(Default)]
pub struct Device {
    limit: Option<u64>,
    /// The heap, and its handle for the program.
    made: Option<(Heap, usize)>,
    /// The devices for which the program has enabled access to this one.
    peers: Vec<u32>,
    /// The units up to this number have been bound.
    bound: u64,
    /// No kernel of the units up to this number can reach a heap.
    idle: u64,
    /// A loaded module has the heap, and could not be given another.
    is_kept: bool,
    pub has_complained: bool,
}

impl Device {
    /// Starts afresh after a reset that came from code without the header.
    pub fn refresh(&mut self) -> &mut Self {
        if let Some((_, handle)) = self.made.take_if(|it| it.0.stream().context().was_reset()) {
            // The program may have destroyed the handle itself.
            let _ = HEAPS.remove(handle as _);
            *self = Self::default();
        }
        self
    }

    pub fn heap(&self) -> Option<&Heap> {
        self.made.as_ref().map(|made| &made.0)
    }

    /// The same, for a module that is bound only once.
    pub fn keep_heap(&mut self) -> Option<&Heap> {
        self.is_kept = self.made.is_some();
        self.heap()
    }

    pub fn limit(&self) -> u64 {
        self.limit.unwrap_or(size::DEFAULT_LIMIT)
    }

    /// The device must be the current one.
    pub fn needs_heap(&mut self, units: &[Unit]) -> bool {
        self.made.is_some()
            || Unit::after(self.idle, units).iter().any(|unit| {
                let is_idle = unit.is_idle();
                if is_idle {
                    self.idle = unit.number;
                }
                !is_idle
            })
    }

    /// Gives the handle of the heap, with every unit bound to it.
    pub fn prepare(
        &mut self,
        ordinal: c_int,
        units: &[Unit],
        free_bytes: impl Fn() -> u64,
    ) -> Outcome<usize> {
        let (heap, handle) = match &self.made {
            Some(made) => made,
            None => {
                let heap = self.new_heap(ordinal, free_bytes)?;
                report::request_at_exit();
                self.made.insert((heap.clone(), HEAPS.add(cuheap_heap(heap, None)) as usize))
            }
        };
        if heap.stream().context().is_displaced() {
            return Err(invalid(
                "the drop-in works only in a device's primary context, and another is current",
            ));
        }
        for unit in Unit::after(self.bound, units) {
            self.bound = unit.number;
            check_layout(unit.layout_version)?;
            // SAFETY: a unit leaves the list before its code goes, and it takes a handle of this version.
            unsafe { (unit.bind)(heap.handle().as_ptr().cast()) };
        }
        Ok(*handle)
    }

    fn new_heap(&self, ordinal: c_int, free_bytes: impl Fn() -> u64) -> Outcome<Heap> {
        let (flags, default) = (checking::flags()?, default_stream(ordinal)?);
        // Work on the default stream could spoil a capture.
        let stream = default.context().stream()?;
        let build = |builder| with_checks(builder, flags).build(&stream);
        let most = size::max_bytes(self.limit(), stream.context().device_bytes());
        let heap = match size::chosen_bytes()? {
            Some(bytes) => build(Heap::builder(bytes)),
            None => match build(Heap::builder(size::START_BYTES).elastic(most)) {
                // The device has no virtual memory management, or the process too few addresses or threads.
                Err(Error::Driver { .. } | Error::Io { .. }) => {
                    build(Heap::builder(size::fixed_bytes(self.limit(), free_bytes())))
                }
                other => other,
            },
        }?;
        // A peer that cannot reach the heap is no reason to have none.
        self.peers.iter().for_each(|&peer| _ = heap.allow_peer(peer));
        // SAFETY: each call of this library on a heap waits for the device, or leaves the order to its caller.
        Ok(unsafe { heap.unordered(&default) }?)
    }

    /// Keeps the heap if it can hold that much, and else has the next launch make another.
    pub fn set_limit(&mut self, ordinal: c_int, bytes: u64) -> Outcome {
        if let Some(heap) = self.heap().filter(|_| bytes > self.limit()) {
            let most = |limit| size::max_bytes(limit, heap.stream().context().device_bytes());
            let is_enough = size::chosen_bytes()?.is_some()
                || (most(bytes) == most(self.limit()) && bytes <= heap.max_capacity() / 2);
            if !is_enough {
                self.replace_heap(ordinal, bytes)?;
            }
        }
        self.limit = Some(bytes);
        Ok(())
    }

    fn replace_heap(&mut self, ordinal: c_int, limit: u64) -> Outcome {
        let Some(heap) = self.heap() else { return Ok(()) };
        report::misuse(heap);
        if !self.is_kept && alone(heap, |heap| Ok(heap.stats()?.live_blocks))? == 0 {
            // The program may have destroyed the handle itself.
            let _ = self.drop_heap(ordinal, false);
        } else if limit > heap.max_capacity() {
            let reason = format!(
                "while blocks are live or a loaded module has the heap, cudaDeviceSetLimit can raise it \
                 only to {} bytes. Set the limit before the first launch",
                heap.max_capacity()
            );
            report::say(&reason);
            return Err(invalid(reason));
        }
        Ok(())
    }

    /// The memory that the limit promises, and that the heap has yet to take.
    pub fn promised_bytes(&self) -> u64 {
        let promised = self.limit().min(size::LARGEST_BUILT_IN);
        self.heap().map_or(0, |it| promised.min(it.max_capacity()).saturating_sub(it.capacity()))
    }

    pub fn allow_peer(&mut self, peer: u32) -> Outcome {
        self.peers.push(peer);
        self.heap().map_or(Ok(()), |heap| Ok(heap.allow_peer(peer)?))
    }

    /// It is the `last` unless a heap of another size will follow.
    pub fn drop_heap(&mut self, ordinal: c_int, last: bool) -> Outcome {
        (self.bound, self.has_complained) = (0, false);
        let Some((heap, handle)) = self.made.take() else { return Ok(()) };
        report::print(ordinal, &heap, last);
        HEAPS.remove(handle as _)
    }
}
