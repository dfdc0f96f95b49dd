//! Stream capture, always in CUDA's strictest mode: what a graph cannot replay spoils the capture.

use super::device::new_handle;
use super::queue::Work;
use super::random::Random;
use crate::sys::{CUresult, CU_STREAM_CAPTURE_MODE_GLOBAL};
use std::cell::Cell;
use std::collections::BTreeMap;

thread_local! {
    /// A thread whose mode is relaxed may load a module, or map memory, during a capture.
    pub static MODE: Cell<u32> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

#[derive(Clone)]
struct Node {
    work: Work,
    /// The nodes that it waits for. They come earlier in the graph.
    after: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Graph(Vec<Node>);

impl Graph {
    /// The work, in a seeded one of the orders that the edges allow, so that a missing edge shows.
    pub fn schedule(&self, random: &mut Random) -> Vec<Work> {
        let mut done = vec![false; self.0.len()];
        let next = |_| {
            let is_ready = |&i: &usize| !done[i] && self.0[i].after.iter().all(|&j| done[j]);
            let ready: Vec<_> = (0..self.0.len()).filter(is_ready).collect();
            let pick = ready[random.below(ready.len())];
            done[pick] = true;
            self.0[pick].work.clone()
        };
        (0..self.0.len()).map(next).collect()
    }

    fn all_lead_to(&self, ends: &[usize]) -> bool {
        let mut leads: Vec<_> = (0..self.0.len()).map(|i| ends.contains(&i)).collect();
        for (i, node) in self.0.iter().enumerate().rev() {
            if leads[i] {
                node.after.iter().for_each(|&j| leads[j] = true);
            }
        }
        !leads.contains(&false)
    }
}

struct Capture {
    id: usize,
    origin: usize,
    graph: Graph,
    /// For each stream that takes part, the nodes that its next work waits for.
    ends: BTreeMap<usize, Vec<usize>>,
    valid: bool,
}

impl Capture {
    fn check(&self) -> Result<(), CUresult> {
        self.valid.then_some(()).ok_or(CUresult::STREAM_CAPTURE_INVALIDATED)
    }

    fn spoil<T>(&mut self, error: CUresult) -> Result<T, CUresult> {
        self.valid = false;
        Err(error)
    }
}

/// A device's captures that have begun and not ended.
#[derive(Default)]
pub struct Captures {
    open: Vec<Capture>,
    /// The events that were last recorded in a capture: its id, and the nodes that they stand for.
    events: BTreeMap<usize, (usize, Vec<usize>)>,
}

impl Captures {
    fn of(&mut self, stream: usize) -> Option<&mut Capture> {
        self.open.iter_mut().find(|capture| capture.ends.contains_key(&stream))
    }

    /// The id of the stream's capture and whether it is still valid, if it is in one.
    pub fn status(&mut self, stream: usize) -> Option<(usize, bool)> {
        self.of(stream).map(|capture| (capture.id, capture.valid))
    }

    pub fn begin(&mut self, origin: usize) -> Result<(), CUresult> {
        if self.of(origin).is_some() {
            return Err(CUresult::ILLEGAL_STATE);
        }
        let ends = BTreeMap::from([(origin, Vec::new())]);
        let graph = Graph::default();
        self.open.push(Capture { id: new_handle(), origin, graph, ends, valid: true });
        Ok(())
    }

    pub fn end(&mut self, stream: usize) -> Result<Graph, CUresult> {
        self.of(stream).ok_or(CUresult::ILLEGAL_STATE)?;
        let index = self.open.iter().position(|capture| capture.origin == stream);
        let capture = self.open.remove(index.ok_or(CUresult::STREAM_CAPTURE_UNMATCHED)?);
        capture.check()?;
        let joined = capture.graph.all_lead_to(&capture.ends[&stream]);
        joined.then_some(capture.graph).ok_or(CUresult::STREAM_CAPTURE_UNJOINED)
    }

    /// Comes first in each call that blocks, allocates or frees.
    pub fn forbid(&mut self) -> Result<(), CUresult> {
        self.open.iter_mut().for_each(|capture| capture.valid = false);
        self.open.is_empty().then_some(()).ok_or(CUresult::STREAM_CAPTURE_UNSUPPORTED)
    }

    /// Gives the work back unless the stream is being captured.
    pub fn add(&mut self, stream: usize, work: Work) -> Result<Option<Work>, CUresult> {
        let Some(capture) = self.of(stream) else { return Ok(Some(work)) };
        capture.check()?;
        match work {
            Work::Wait(_) => return capture.spoil(CUresult::STREAM_CAPTURE_ISOLATION),
            Work::Write { .. } => return capture.spoil(CUresult::STREAM_CAPTURE_UNSUPPORTED),
            _ => {}
        }
        let after = capture.ends.insert(stream, vec![capture.graph.0.len()]).unwrap_or_default();
        capture.graph.0.push(Node { work, after });
        Ok(None)
    }

    pub fn record(&mut self, event: usize, stream: usize) -> Result<(), CUresult> {
        self.forget(event);
        let Some(capture) = self.of(stream) else { return Ok(()) };
        capture.check()?;
        let recorded = (capture.id, capture.ends[&stream].clone());
        self.events.insert(event, recorded);
        Ok(())
    }

    pub fn forget(&mut self, event: usize) {
        self.events.remove(&event);
    }

    pub fn has_event(&self, event: usize) -> bool {
        self.events.contains_key(&event)
    }

    /// Waiting for a captured event draws the stream into its capture.
    pub fn wait(&mut self, stream: usize, event: usize) -> Result<(), CUresult> {
        let (id, nodes) = self.events.get(&event).cloned().ok_or(CUresult::INVALID_HANDLE)?;
        if let Some(other) = self.of(stream).filter(|capture| capture.id != id) {
            return other.spoil(CUresult::STREAM_CAPTURE_MERGE);
        }
        let capture = self.open.iter_mut().find(|capture| capture.id == id);
        let capture = capture.ok_or(CUresult::INVALID_VALUE)?;
        capture.check()?;
        capture.ends.entry(stream).or_default().extend(nodes);
        Ok(())
    }
}
