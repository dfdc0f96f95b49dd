//! What a checked heap has besides: cells for freed blocks, a list of findings, and kernels' names.

use super::messages::{Checks, Finding, MAX_FINDINGS};
use super::records::layout::{Layout, CHECKS_AT};
use crate::driver::memory::DeviceMemory;
use crate::driver::pinned::Pinned;
use crate::driver::stream::Stream;
use crate::error::Result;
use crate::types::lock::lock;
use crate::types::plain::zeroed;
use std::collections::HashMap;
use std::sync::Mutex;

/// A freed block is held back for as many later frees as there are cells.
const CELLS_PER_PAGE: u32 = 4;
const CELLS: (u32, u32) = (64, 1 << 16);
/// The number in a label for the host's own allocations and frees. Zero is an unknown kernel's.
pub const HOST: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checking {
    Off,
    Reports,
    /// At a bad free.
    Stops,
}

pub struct Checker {
    pub checking: Checking,
    _cells: DeviceMemory,
    findings: Pinned,
    launches: Mutex<Launches>,
}

#[derive(Default)]
struct Launches {
    count: u32,
    kernels: HashMap<String, u16>,
}

impl Checker {
    /// # Safety
    /// The layout's records must be device memory that nothing else is using.
    pub unsafe fn install(
        stream: &Stream,
        layout: &Layout,
        checking: Checking,
    ) -> Result<Option<Self>> {
        if checking == Checking::Off {
            return Ok(None);
        }
        let count = (layout.pages * CELLS_PER_PAGE).next_power_of_two().clamp(CELLS.0, CELLS.1);
        let cells = DeviceMemory::new(stream.context(), u64::from(count) * 8)?;
        let mut findings =
            Pinned::new(stream.context(), size_of::<[Finding; MAX_FINDINGS]>() as u64)?;
        let checks = Checks {
            cells: cells.address(),
            findings: findings.address(),
            cell_mask: count - 1,
            stops: (checking == Checking::Stops).into(),
            ..zeroed()
        };
        // SAFETY: no work has the findings yet, and the caller vouches for the records. The heap's first
        // reset clears the cells.
        unsafe {
            findings.bytes_mut().fill(0);
            findings.lend();
            stream.write(layout.control.offset(CHECKS_AT), &[checks])?;
        }
        Ok(Some(Self { checking, _cells: cells, findings, launches: Mutex::default() }))
    }

    /// Counts a launch, and gives the value of `Checks::launch` for it.
    pub fn count_launch(&self, kernel: &str) -> u64 {
        let Launches { count, kernels } = &mut *lock(&self.launches);
        *count = count.wrapping_add(1);
        let next = u16::try_from(kernels.len() + usize::from(HOST) + 1).ok();
        let number = match (kernels.get(kernel), next) {
            (Some(&known), _) => known,
            (None, Some(next)) => *kernels.entry(kernel.into()).or_insert(next),
            (None, None) => 0,
        };
        u64::from(number) << 32 | u64::from(*count)
    }

    /// What to call the kernel of a label, as in `` `fill` `` or `the host`.
    pub fn name(&self, kernel: u16) -> String {
        let launches = lock(&self.launches);
        match launches.kernels.iter().find(|it| *it.1 == kernel) {
            Some((name, _)) => format!("`{}`", name.escape_debug()),
            None if kernel == HOST => "the host".into(),
            None => "an unknown kernel".into(),
        }
    }

    /// Gives the findings, and clears their list.
    ///
    /// # Safety
    /// No kernel may be using the heap.
    pub unsafe fn take_findings(&self) -> Vec<Finding> {
        let list = self.findings.host().cast::<[Finding; MAX_FINDINGS]>();
        // SAFETY: the memory has that size and is aligned to a page. Any bits make a finding.
        let all = unsafe { list.replace(zeroed()) };
        all.into_iter().filter(|finding| finding.misuse != 0).collect()
    }
}
