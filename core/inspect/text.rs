//! An inspection's table and its leak listing, as text.

use super::Inspection;
use crate::{BlockInfo, DevicePtr};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

const LISTED_SIZES: usize = 20;
const LISTED_ADDRESSES: usize = 3;

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.stats)?;
        writeln!(f, "free pages: {} of {}", Size(self.free_bytes()), Size(self.capacity()))?;
        write!(f, "largest free run: {}", Size(self.largest_free_run()))?;
        let table = self.usage();
        if !table.is_empty() {
            f.write_str("\n\n")?;
            write_row(f, ["slot", "blocks", "bytes", "pages", "full"])?;
        }
        for usage in table {
            writeln!(f)?;
            let cells = [
                usage.slot_bytes.map_or("spans".into(), |bytes| bytes.to_string()),
                usage.live_blocks.to_string(),
                usage.live_bytes.to_string(),
                (usage.held_bytes / self.page_bytes).to_string(),
                format!("{}%", 100 * usage.live_bytes / usage.held_bytes),
            ];
            write_row(f, cells)?;
        }
        Ok(())
    }
}

fn write_row(f: &mut fmt::Formatter<'_>, cells: [impl fmt::Display; 5]) -> fmt::Result {
    let [slot, blocks, bytes, pages, full] = cells;
    write!(f, "{slot:>5} {blocks:>11} {bytes:>13} {pages:>8} {full:>5}")
}

pub struct Leaks<'a>(pub &'a [BlockInfo]);

impl fmt::Display for Leaks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("no block is live");
        }
        let mut by_size = BTreeMap::<u64, (u64, Vec<DevicePtr>)>::new();
        for block in self.0 {
            let (count, addresses) = by_size.entry(block.size).or_default();
            *count += 1;
            if addresses.len() < LISTED_ADDRESSES {
                addresses.push(block.address);
            }
        }
        let mut groups = Vec::from_iter(by_size);
        groups.sort_by_key(|&(size, (count, _))| Reverse(size * count));
        let (listed, rest) = groups.split_at(groups.len().min(LISTED_SIZES));

        write!(f, "{:>12} {:>11} {:>12}  addresses", "size", "blocks", "bytes")?;
        for (size, (count, addresses)) in listed {
            write!(f, "\n{size:>12} {count:>11} {:>12} ", size * count)?;
            addresses.iter().try_for_each(|address| write!(f, " {address}"))?;
            if *count > addresses.len() as u64 {
                f.write_str(" ...")?;
            }
        }
        if !rest.is_empty() {
            let blocks: u64 = rest.iter().map(|(_, (count, _))| count).sum();
            let bytes: u64 = rest.iter().map(|(size, (count, _))| size * count).sum();
            write!(f, "\n{:>12} {blocks:>11} {bytes:>12}", format!("{} more", rest.len()))?;
        }
        Ok(())
    }
}

/// Bytes in the largest unit that fits, rounded down so that room is never overstated.
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let (shift, unit) =
            units.into_iter().find(|unit| self.0 >> unit.0 != 0).unwrap_or((0, "B"));
        let tenths = (u128::from(self.0) * 10) >> shift;
        match tenths % 10 {
            0 => write!(f, "{} {unit}", tenths / 10),
            tenth => write!(f, "{}.{tenth} {unit}", tenths / 10),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_take_their_unit_and_round_down() {
        let sizes =
            [0, 1023, 1024, 1536, (1 << 20) - 1, 512 << 30].map(|bytes| Size(bytes).to_string());
        assert_eq!(sizes, ["0 B", "1023 B", "1 KiB", "1.5 KiB", "1023.9 KiB", "512 GiB"]);
    }
}
