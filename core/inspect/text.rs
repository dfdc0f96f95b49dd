//! An inspection's table, as text.

use super::inspection::Inspection;
use std::fmt;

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
