//! Puts a checked heap's findings into words.

use super::checks::{Checker, HOST};
use super::messages::{Finding, Label, DOUBLE_FREE, OVERRUN, TAIL_BYTES, USE_AFTER_FREE};

/// One line. A kernel may have overwritten any of the numbers.
pub fn describe(checker: &Checker, finding: &Finding) -> String {
    let Finding { owner, culprit, raw, address, misuse, .. } = *finding;
    let lead = 1 << (owner.bits >> 10 & 63);
    let start = raw.start.offset(lead);
    let offset = address.0.wrapping_sub(start.0) as i64;
    let size = raw.size.checked_sub(lead + TAIL_BYTES);
    let size = size.map_or(String::new(), |size| format!(" of {size} bytes"));
    let block = format!("block{size} at {start}, allocated by {}", who(checker, owner));
    let culprit = who(checker, culprit);
    match misuse {
        OVERRUN => format!("overrun: a write at offset {offset} of the {block}"),
        USE_AFTER_FREE => {
            format!("use after free: a write at offset {offset} of the freed {block}")
        }
        DOUBLE_FREE => format!("double free: {culprit} freed once more the {block}"),
        _ if raw.start.is_null() => {
            format!("invalid free: {culprit} freed {address}, which is in no block")
        }
        _ => format!("invalid free: {culprit} freed {address}, at offset {offset} of the {block}"),
    }
}

fn who(checker: &Checker, label: Label) -> String {
    let Label { launch, thread_block, bits, .. } = label;
    let (kernel, thread) = ((bits >> 16) as u16, bits & 0x3ff);
    let name = checker.name(kernel);
    match (kernel, launch | thread_block | thread) {
        (HOST, _) | (0, 0) => name,
        (0, _) => format!("thread {thread} of thread block {thread_block} in {name}"),
        _ => format!("thread {thread} of thread block {thread_block} in {name}, launch {launch}"),
    }
}
