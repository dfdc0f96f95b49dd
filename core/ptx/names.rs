//! Finds a kernel or variable by the name that it has in the source, even if C++ mangled it.

use crate::error::{Error, Result};

pub const MAX_SUGGESTIONS: usize = 20;

/// The namespaces and name in a mangled symbol, or else the symbol itself.
fn path(symbol: &str) -> Vec<&str> {
    let Some(mut rest) = symbol.strip_prefix("_Z") else { return vec![symbol] };
    let nested = rest.starts_with('N');
    let mut parts = Vec::new();
    rest = &rest[usize::from(nested)..];
    while nested || parts.is_empty() {
        // `L` marks internal linkage.
        let counted = rest.strip_prefix('L').unwrap_or(rest);
        let name = counted.trim_start_matches(|c: char| c.is_ascii_digit());
        let length = counted[..counted.len() - name.len()].parse().ok();
        let Some((part, after)) = length.and_then(|length| name.split_at_checked(length)) else {
            break;
        };
        // The compiler's own names for a file and for an unnamed namespace are not in the source.
        if !part.starts_with("_INTERNAL_") && !part.starts_with("_GLOBAL__N") {
            parts.push(part);
        }
        rest = after;
    }
    if parts.is_empty() {
        parts.push(symbol);
    }
    parts
}

/// What the source calls a symbol, as in `ns::fill`.
pub fn source_name(symbol: &str) -> String {
    path(symbol).join("::")
}

/// The index of the one symbol that is `name`: exactly, with all its namespaces, or with the last few.
///
/// It keeps only a few symbols at a time, however many there are.
pub fn resolve(name: &str, symbols: &[impl AsRef<str>]) -> Result<usize> {
    let symbol = |index: usize| symbols[index].as_ref();
    let indices = || 0..symbols.len();
    if let Some(index) = indices().find(|&i| symbol(i) == name) {
        return Ok(index);
    }
    let wanted = || name.rsplit("::");
    let parts = wanted().count();
    let is_whole = |i| path(symbol(i)).into_iter().rev().eq(wanted());
    let is_end = |i| path(symbol(i)).into_iter().rev().take(parts).eq(wanted());
    let whole_only = indices().any(is_whole);
    let mut matches: Vec<usize> = Vec::new();
    for index in indices().filter(|&i| if whole_only { is_whole(i) } else { is_end(i) }) {
        // A declaration and its definition are one symbol.
        if matches.len() < MAX_SUGGESTIONS && matches.iter().all(|&i| symbol(i) != symbol(index)) {
            matches.push(index);
        }
    }
    let candidates = match matches[..] {
        [only] => return Ok(only),
        [] => indices().take(MAX_SUGGESTIONS).map(|i| source_name(symbol(i))).collect(),
        _ => matches.iter().map(|&i| symbol(i).into()).collect(),
    };
    Err(Error::UnknownName { name: name.into(), candidates })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYMBOLS: &[&str] = &[
        "plain",
        "_Z4fillPij",
        "_ZN2ns4fillEPi",
        "_ZN2ns5inner4scanILi3EEEvPi",
        "_ZN39_GLOBAL__N__0b0c1d2e_7_some_cu_123456786hiddenEv",
        "_ZL5localv",
        "_Z4bothPi",
        "_Z4bothPf",
        "_Z99short",
    ];

    #[test]
    fn source_names_find_their_symbols() {
        let names = ["plain", "fill", "ns::fill", "inner::scan", "hidden", "local", "_Z4bothPi"];
        for (index, name) in names.into_iter().enumerate() {
            assert_eq!(resolve(name, SYMBOLS), Ok(index), "{name}");
        }
    }

    #[test]
    fn a_symbol_that_is_declared_twice_is_no_overload() {
        assert_eq!(resolve("fill", &["_Z4fillPi", "other", "_Z4fillPi"]), Ok(0));
    }

    #[test]
    fn an_overloaded_name_lists_its_symbols() {
        let candidates = vec!["_Z4bothPi".into(), "_Z4bothPf".into()];
        assert_eq!(
            resolve("both", SYMBOLS),
            Err(Error::UnknownName { name: "both".into(), candidates })
        );
    }
}
