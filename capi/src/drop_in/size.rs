//! Chooses the kind and the size of a drop-in heap.

use crate::status::{invalid, Outcome};

/// That of CUDA's built-in heap.
pub(super) const DEFAULT_LIMIT: u64 = 8 << 20;
/// CUDA cuts a larger limit down to about this.
pub(super) const LARGEST_BUILT_IN: u64 = 16 << 30;
/// What an elastic heap has from the start.
pub(super) const START_BYTES: u64 = 2 << 20;
const VARIABLE: &str = "CUHEAP_SIZE";
/// A slab of each size class for many multiprocessors.
const LEAST_HEADROOM: u64 = 128 << 20;

/// That of a fixed heap, if the user has asked for one.
pub fn chosen_bytes() -> Outcome<Option<u64>> {
    let text = std::env::var_os(VARIABLE).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or_else(|| {
            invalid(format!(
                "{VARIABLE} is `{text}`, and must be a size such as 1073741824, 512M or 2GiB"
            ))
        }),
    }
}

/// The maximum of an elastic heap, for the program's limit on a device of that size.
pub fn max_bytes(limit: u64, device_bytes: u64) -> u64 {
    limit.saturating_add(headroom(limit)).clamp(device_bytes / 2, device_bytes)
}

/// The size of a fixed heap in its place, on a device with `free` bytes. The program's own memory must still
/// fit, so the headroom is at most half of what the built-in heap would have left.
pub fn fixed_bytes(limit: u64, free: u64) -> u64 {
    let limit = limit.min(LARGEST_BUILT_IN);
    limit + headroom(limit).min(free.saturating_sub(limit) / 2)
}

/// Rounding can double a block, and the records take 7.5%.
fn headroom(limit: u64) -> u64 {
    limit.saturating_add(limit / 4).saturating_add(LEAST_HEADROOM)
}

/// Every unit is a power of 1024. Any white space may stand before it.
fn parse(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text.replace(char::is_whitespace, " ")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        for (units, shift) in [("b", 0), ("k kb kib", 10), ("m mb mib", 20), ("g gb gib", 30)] {
            for unit in units.split(' ').flat_map(|unit| [unit.into(), unit.to_uppercase()]) {
                for gap in ["", " ", "\t"] {
                    assert_eq!(parse(&format!("037{gap}{unit}")), Some(37 << shift), "{unit}");
                }
            }
        }
        let good = ["4096", "2 GiB", "1.5G", "18446744073709551615"].map(parse);
        assert_eq!(good, [4096, 2 << 30, 3 << 29, u64::MAX].map(Some));
        assert_eq!(["M", "-1", "1,5G", "7x", "99999999999G"].map(parse), [None; 5]);
    }

    #[test]
    fn an_elastic_heap_may_take_half_of_the_device_or_what_its_limit_needs() {
        let most = [8 << 20, 20 << 30, u64::MAX].map(|limit| max_bytes(limit, 80 << 30));
        assert_eq!(most, [40 << 30, (45 << 30) + (128 << 20), 80 << 30]);
    }

    #[test]
    fn a_fixed_heap_leaves_the_program_half_of_the_rest() {
        assert_eq!(fixed_bytes(8 << 20, 80 << 30), 146 << 20);
        assert_eq!(fixed_bytes(10 << 30, 20 << 30), 15 << 30);
        assert_eq!(fixed_bytes(u64::MAX, 40 << 30), 28 << 30);
    }
}
