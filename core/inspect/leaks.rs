//! A list of blocks, and its text, grouped by size and by kernel.

use crate::heap::shared::Heap;
use crate::types::blocks::BlockInfo;
use crate::types::plain::DevicePtr;
use std::cmp::Reverse;
use std::collections::{HashMap, TryReserveError};
use std::fmt;

const LISTED_GROUPS: usize = 20;
const LISTED_ADDRESSES: usize = 3;

/// The live blocks that no root reaches. Made by [`Heap::find_leaks`].
///
/// It prints as [`Inspection::leaks`](crate::inspect::Inspection::leaks) does.
#[derive(Clone)]
pub struct Leaks {
    blocks: Vec<BlockInfo>,
    /// On a checked heap, the kernel that made each block, and those kernels' names.
    kernels: Vec<u16>,
    names: HashMap<u16, String>,
}

/// The blocks of one size from one kernel.
#[derive(Default)]
struct Group {
    count: u64,
    lowest: [DevicePtr; LISTED_ADDRESSES],
}

type Key = (u64, Option<u16>);

impl Leaks {
    pub(super) fn new(heap: &Heap, blocks: Vec<BlockInfo>, kernels: Vec<u16>) -> Self {
        let mut names = HashMap::new();
        for &kernel in &kernels {
            names.entry(kernel).or_insert_with(|| heap.kernel_name(kernel).unwrap_or_default());
        }
        Self { blocks, kernels, names }
    }

    /// The blocks, in address order.
    pub fn blocks(&self) -> &[BlockInfo] {
        &self.blocks
    }

    /// Those with the most bytes come first.
    fn groups(&self) -> Result<Vec<(Key, Group)>, TryReserveError> {
        let (mut by_key, mut groups) = (HashMap::<Key, Group>::new(), Vec::new());
        for (index, block) in self.blocks.iter().enumerate() {
            by_key.try_reserve(1)?;
            let group = by_key.entry((block.size, self.kernels.get(index).copied())).or_default();
            if let Some(address) = group.lowest.get_mut(group.count as usize) {
                *address = block.address;
            }
            group.count += 1;
        }
        groups.try_reserve_exact(by_key.len())?;
        groups.extend(by_key);
        groups.sort_unstable_by_key(|(key, group)| (Reverse(key.0 * group.count), *key));
        Ok(groups)
    }

    /// A line for each kernel, with its totals.
    fn write_kernels(&self, f: &mut fmt::Formatter<'_>, groups: &[(Key, Group)]) -> fmt::Result {
        let mut totals = HashMap::<&String, (u64, u64)>::new();
        for ((size, kernel), group) in groups {
            let Some(name) = kernel.and_then(|it| self.names.get(&it)) else { continue };
            let (bytes, blocks) = totals.entry(name).or_default();
            (*bytes, *blocks) = (*bytes + size * group.count, *blocks + group.count);
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_unstable_by_key(|&(name, total)| (Reverse(total), name));
        totals.iter().try_for_each(|(name, (bytes, blocks))| {
            writeln!(f, "leaked by {name}: {blocks} blocks, {bytes} bytes")
        })
    }
}

impl fmt::Display for Leaks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.blocks.is_empty() {
            return f.write_str("no block has leaked");
        }
        let Ok(groups) = self.groups() else {
            return write!(
                f,
                "{} blocks are live, and the host has no room to list them",
                self.blocks.len()
            );
        };
        self.write_kernels(f, &groups)?;
        let (listed, rest) = groups.split_at(groups.len().min(LISTED_GROUPS));
        write!(f, "{:>12} {:>11} {:>12}  addresses", "size", "blocks", "bytes")?;
        for ((size, kernel), Group { count, lowest }) in listed {
            let addresses = &lowest[..LISTED_ADDRESSES.min(*count as usize)];
            write!(f, "\n{size:>12} {count:>11} {:>12} ", size * count)?;
            addresses.iter().try_for_each(|address| write!(f, " {address}"))?;
            if *count > addresses.len() as u64 {
                f.write_str(" ...")?;
            }
            kernel
                .and_then(|it| self.names.get(&it))
                .map_or(Ok(()), |name| write!(f, " by {name}"))?;
        }
        if !rest.is_empty() {
            let blocks: u64 = rest.iter().map(|(_, group)| group.count).sum();
            let bytes: u64 = rest.iter().map(|(key, group)| key.0 * group.count).sum();
            write!(f, "\n{:>12} {blocks:>11} {bytes:>12}", format!("{} more", rest.len()))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Leaks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Leaks").field("blocks", &self.blocks.len()).finish()
    }
}
