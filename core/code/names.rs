//! Finds a kernel or variable by the name that it has in the source, even if C++ mangled it.

use crate::{Error, Result};
use std::collections::HashSet;

const MAX_SUGGESTIONS: usize = 20;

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

/// The index of the one symbol that is `name`: exactly, with all its namespaces, or with the last few.
pub fn resolve(name: &str, symbols: &[&str]) -> Result<usize> {
    if let Some(index) = symbols.iter().position(|&symbol| symbol == name) {
        return Ok(index);
    }
    let wanted: Vec<_> = name.split("::").collect();
    let paths: Vec<_> = symbols.iter().map(|symbol| path(symbol)).collect();
    let mut matches: Vec<_> = (0..paths.len()).filter(|&i| paths[i].ends_with(&wanted)).collect();
    if matches.iter().any(|&i| paths[i] == wanted) {
        matches.retain(|&i| paths[i] == wanted);
    }
    // A declaration and its definition are one symbol.
    let mut seen = HashSet::new();
    matches.retain(|&i| seen.insert(symbols[i]));
    let candidates = match matches[..] {
        [only] => return Ok(only),
        [] => paths.iter().take(MAX_SUGGESTIONS).map(|path| path.join("::")).collect(),
        _ => matches.iter().take(MAX_SUGGESTIONS).map(|&i| symbols[i].into()).collect(),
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
