//! A simulated device with its one context, and the two ways in which a driver call finds it.

use super::capture::{Captures, Graph};
use super::memory::Memory;
use super::object::Object;
use super::queue::{Mark, Queue};
use super::random::Random;
use crate::sys::{CUdevice, CUresult};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The null handle. Unlike CUDA's, it is ordered with no other stream.
pub const DEFAULT_STREAM: usize = 0;

/// Ordinals are never used again, so a stale handle cannot reach another device.
static DEVICES: Mutex<Vec<Weak<Mutex<Device>>>> = Mutex::new(Vec::new());

thread_local! {
    /// The thread's stack of current contexts.
    pub static CURRENT: RefCell<Vec<CUdevice>> = const { RefCell::new(Vec::new()) };
}

pub struct Module {
    pub object: Arc<Object>,
    pub globals: Vec<u64>,
    /// Whether it holds the library's own kernels, which are left to go with the context.
    pub is_own: bool,
    /// The most dynamic shared memory that a launch of each kernel may ask for.
    pub shared_limits: Vec<u32>,
}

pub struct Link {
    /// The caller's error log: its address and size.
    pub log: (usize, usize),
    pub image: Option<CString>,
}

pub struct Device {
    pub ordinal: CUdevice,
    /// Changes whenever the context is destroyed.
    pub context_id: usize,
    pub random: Random,
    pub memory: Memory,
    pub streams: BTreeMap<usize, Queue>,
    pub events: BTreeMap<usize, Option<Mark>>,
    pub captures: Captures,
    pub graphs: BTreeMap<usize, Graph>,
    pub executables: BTreeMap<usize, Graph>,
    pub links: BTreeMap<usize, Link>,
    pub modules: BTreeMap<usize, Module>,
    /// For each function, its module and its index there.
    pub functions: BTreeMap<usize, (usize, usize)>,
    /// One for each time that the context is retained.
    pub retained: Vec<Arc<Mutex<Device>>>,
    pub lost: Option<CUresult>,
    pub calls: u64,
    pub failing_call: Option<u64>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unique in the process, so that a handle from another context is refused.
pub fn new_handle() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(16);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

impl Device {
    pub fn create(seed: u64) -> (CUdevice, Arc<Mutex<Self>>) {
        let mut devices = lock(&DEVICES);
        let ordinal = devices.len() as CUdevice;
        let device = Arc::new(Mutex::new(Self::new(ordinal, seed)));
        devices.push(Arc::downgrade(&device));
        (ordinal, device)
    }

    pub fn new(ordinal: CUdevice, seed: u64) -> Self {
        Self {
            ordinal,
            context_id: new_handle(),
            random: Random(seed),
            memory: Memory::default(),
            streams: BTreeMap::from([(DEFAULT_STREAM, Queue::default())]),
            events: BTreeMap::new(),
            captures: Captures::default(),
            graphs: BTreeMap::new(),
            executables: BTreeMap::new(),
            links: BTreeMap::new(),
            modules: BTreeMap::new(),
            functions: BTreeMap::new(),
            retained: Vec::new(),
            lost: None,
            calls: 0,
            failing_call: None,
        }
    }

    /// The last reference has gone. A driver would free everything, but here what should have been given
    /// back stays, so that it shows as a leak.
    pub fn end_context(&mut self) {
        self.context_id = new_handle();
        self.modules.retain(|_, module| !module.is_own);
        self.functions.retain(|_, (module, _)| self.modules.contains_key(module));
    }

    /// Destroys all that the context holds, and keeps the references to it. Reservations and their
    /// memory belong to no context.
    pub fn reset(&mut self) {
        let (retained, calls) = (std::mem::take(&mut self.retained), self.calls);
        let reserved = std::mem::take(&mut self.memory.reserved);
        *self = Self { retained, calls, ..Self::new(self.ordinal, self.random.0) };
        self.memory.reserved = reserved;
    }

    pub fn count() -> usize {
        lock(&DEVICES).len()
    }

    pub fn find(ordinal: CUdevice) -> Result<Arc<Mutex<Self>>, CUresult> {
        let device = lock(&DEVICES).get(ordinal as usize).and_then(Weak::upgrade);
        device.ok_or(CUresult::INVALID_DEVICE)
    }

    pub fn owner_of(stream: usize) -> Option<CUdevice> {
        // Newest first, since a device that is running a kernel makes the search wait.
        (0..Self::count() as CUdevice).rev().find(|&ordinal| {
            Self::find(ordinal).is_ok_and(|device| lock(&device).mark(stream).is_ok())
        })
    }

    /// Makes one driver call, unless it is the call that is to fail.
    pub fn count_call(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<(), CUresult>,
    ) -> Result<(), CUresult> {
        self.calls += 1;
        if self.failing_call == Some(self.calls) {
            return Err(CUresult::UNKNOWN);
        }
        call(self)
    }

    pub fn open_handles(&self) -> usize {
        let made = self.streams.range(DEFAULT_STREAM + 1..);
        let streams = made.filter(|(_, queue)| !queue.destroyed).count();
        let modules = self.modules.values().filter(|module| !module.is_own).count();
        let code = self.links.len() + modules + self.graphs.len() + self.executables.len();
        self.memory.allocations() + streams + self.events.len() + code + self.retained.len()
    }
}

/// Makes one driver call on a device, once no kernel runs there.
pub fn on_device(
    ordinal: CUdevice,
    call: impl FnOnce(&mut Device) -> Result<(), CUresult>,
) -> CUresult {
    let result = Device::find(ordinal).and_then(|device| lock(&device).count_call(call));
    result.err().unwrap_or(CUresult::SUCCESS)
}

/// Makes one driver call in the thread's current context, which must not be lost.
pub fn in_context(call: impl FnOnce(&mut Device) -> Result<(), CUresult>) -> CUresult {
    match CURRENT.try_with(|stack| stack.borrow().last().copied()) {
        Ok(Some(ordinal)) => {
            on_device(ordinal, |device| device.lost.map_or_else(|| call(device), Err))
        }
        _ => CUresult::INVALID_CONTEXT,
    }
}

/// As `in_context`, for a call that blocks, allocates or frees, which no capture survives.
pub fn outside_capture(call: impl FnOnce(&mut Device) -> Result<(), CUresult>) -> CUresult {
    in_context(|device| device.captures.forbid().and_then(|()| call(device)))
}
