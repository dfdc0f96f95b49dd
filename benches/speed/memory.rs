//! The memory cases: requested bytes over all that a 1 GiB heap takes, when it first returns null.

use crate::common::Fallible;
use crate::rig::{Rig, Route, Work};
use crate::table::Table;
use crate::Options;

pub const CASES: &[(&str, Work)] = &[
    ("use-16", Work::fixed(16)),
    ("use-100", Work::fixed(100)),
    ("use-1000", Work::fixed(1000)),
    ("use-mixed", Work::uniform(1, 4096)),
];

pub fn run(rig: &Rig, options: &Options) -> Fallible<Table> {
    let mut table = Table::new("Memory in use at the first null", &["case", "cuheap"]);
    let bytes = if rig.backend.is_gpu() { 1 << 30 } else { 1 << 18 };
    for &(name, work) in CASES.iter().filter(|case| options.wants(case.0)) {
        let allocator = rig.allocator(Route::Plain, bytes)?;
        // Each launch asks for a thousandth of the heap, so little is served after the first null.
        let threads = (bytes / 1024 / work.times(1).bytes()).max(32) as u32;
        let filled = rig.fill(&allocator, work.times(threads))?;
        let recorded = allocator.heap.ok_or("no heap")?.stats()?.live_bytes;
        if recorded != filled {
            return Err(format!(
                "{name}: {filled} bytes were served, and the registry has {recorded}"
            )
            .into());
        }
        table.push(name, vec![format!("{:.1}%", 100.0 * filled as f64 / bytes as f64)]);
    }
    Ok(table)
}
