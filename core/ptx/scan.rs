//! Reads the declarations of a PTX module, in one pass. The driver's compiler judges the rest.

use crate::error::{push, reserve, Error, Result};

/// Far above any mangled name. It bounds what a look-up or an error message copies.
const MAX_NAME_BYTES: usize = 1 << 20;

/// What a module declares.
#[derive(Default, Debug, PartialEq, Eq)]
pub struct Declarations {
    pub has_version: bool,
    pub kernels: Vec<Entry>,
    /// Variables in global and constant memory.
    pub variables: Vec<String>,
    pub defined_functions: Vec<String>,
    pub external_functions: Vec<String>,
    /// The layout version of each inlined copy of the allocator, without repeats in a row.
    pub layouts: Vec<u32>,
    /// The lowest `.maxnreg` of any kernel.
    pub register_limit: Option<u64>,
}

impl Declarations {
    pub fn has_function(&self, symbol: &str) -> bool {
        let kernels = self.kernels.iter().map(|kernel| &kernel.name);
        let mut names = kernels.chain(&self.defined_functions).chain(&self.external_functions);
        names.any(|name| name == symbol)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// Each one's size in bytes, where its type is known.
    pub parameters: Vec<Option<u64>>,
}

impl AsRef<str> for Entry {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

/// The result can take several times the text's size, so a host with no room for it gives an error.
pub fn scan(text: &[u8]) -> Result<Declarations> {
    let mut found = Declarations::default();
    let mut tokens = Tokens(text);
    let (mut depth, mut external) = (0_usize, false);
    while let Some(token) = tokens.next() {
        match token {
            b"{" => depth += 1,
            b"}" => depth = depth.saturating_sub(1),
            // A function may be declared inside another's body too.
            b".func" if external => tokens.add_name(&mut found.external_functions)?,
            b".func" => tokens.add_name(&mut found.defined_functions)?,
            _ if depth > 0 => {
                let layout = token.strip_prefix(b"cuheap_layout_").and_then(number);
                let layout = layout.and_then(|layout| u32::try_from(layout).ok());
                if let Some(layout) = layout.filter(|layout| found.layouts.last() != Some(layout)) {
                    push(&mut found.layouts, layout)?;
                }
            }
            b".version" => found.has_version = true,
            b".maxnreg" => {
                let limit = tokens.clone().next().and_then(number);
                found.register_limit = found.register_limit.into_iter().chain(limit).min();
            }
            b".entry" => {
                if let Some(name) = tokens.name()? {
                    push(&mut found.kernels, Entry { name, parameters: tokens.parameters()? })?;
                }
            }
            b".global" | b".const" => tokens.add_name(&mut found.variables)?,
            _ => {}
        }
        // `admit` may blank an export, which must not change what the text declares.
        external = token == b".extern" || external && is_export(token);
    }
    Ok(found)
}

/// Whether a directive shows what follows to other modules.
pub(super) fn is_export(token: &[u8]) -> bool {
    matches!(token, b".visible" | b".weak")
}

pub(super) fn number(token: &[u8]) -> Option<u64> {
    let text = std::str::from_utf8(token).ok()?;
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// The size of a type such as `.u64` or `.f16x2`.
fn type_bytes(token: &[u8]) -> Option<u64> {
    match token {
        b".f16x2" => Some(4),
        [b'.', b'b' | b'u' | b's' | b'f', bits @ ..] => number(bits).map(|bits| bits / 8),
        _ => None,
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$%".contains(&byte)
}

/// Words, directives and single marks, without comments and strings.
#[derive(Clone)]
pub(super) struct Tokens<'a>(pub &'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let rest = self.0;
            let until = |skip: usize, stop: &dyn Fn(u8) -> bool| {
                rest[skip..].iter().position(|&byte| stop(byte)).map_or(rest.len(), |at| skip + at)
            };
            let (length, is_token) = match rest {
                [] => return None,
                [b'/', b'/', ..] => (until(2, &|byte| byte == b'\n'), false),
                [b'/', b'*', body @ ..] => (
                    body.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |at| at + 4),
                    false,
                ),
                // As in `ptxas`, a string has no escapes and may span lines.
                [b'"', ..] => (rest.len().min(until(1, &|byte| byte == b'"') + 1), false),
                [first, ..] if *first == b'.' || is_word(*first) => {
                    (until(1, &|byte| !is_word(byte)), true)
                }
                [first, ..] => (1, !first.is_ascii_whitespace()),
            };
            self.0 = &rest[length..];
            if is_token {
                return Some(&rest[..length]);
            }
        }
    }
}

impl Tokens<'_> {
    /// The name that a declaration declares: its first identifier outside brackets.
    fn name(&mut self) -> Result<Option<String>> {
        let mut depth = 0_usize;
        let name = self.find(|token| {
            depth = (depth + usize::from(token == b"(")).saturating_sub(usize::from(token == b")"));
            depth == 0 && is_word(token[0]) && !token[0].is_ascii_digit()
        });
        let Some(name) = name else { return Ok(None) };
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::bad_module(format!(
                "it has a name of {} bytes, and the limit is {MAX_NAME_BYTES}.",
                name.len()
            )));
        }
        let mut copy = Vec::new();
        reserve(&mut copy, name.len())?;
        copy.extend_from_slice(name);
        // A word is ASCII, so this always succeeds.
        Ok(String::from_utf8(copy).ok())
    }

    fn add_name(&mut self, names: &mut Vec<String>) -> Result<()> {
        self.name()?.map_or(Ok(()), |name| push(names, name))
    }

    fn parameters(&mut self) -> Result<Vec<Option<u64>>> {
        let mut sizes = Vec::new();
        if self.clone().next() != Some(b"(") {
            return Ok(sizes);
        }
        while let Some(token) = self.next().filter(|token| token != b")") {
            match (token, sizes.last_mut()) {
                (b".param", _) => push(&mut sizes, None)?,
                (b"[", Some(size)) => {
                    *size = size
                        .zip(self.next().and_then(number))
                        .and_then(|(each, count)| each.checked_mul(count))
                }
                (_, Some(size @ None)) => *size = type_bytes(token),
                _ => {}
            }
        }
        Ok(sizes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_of_every_form_get_their_sizes() {
        let found = scan(
            b".visible .entry k(.param .u64 .ptr.global.align 16 a, .param .align 8 .b8 b[0x18],
              .param .f32 c, .param .texref d, .param .b8 e[010]) .maxntid 64, 1, 1 {} .entry bare {}",
        ).unwrap();
        let sizes: Vec<_> =
            found.kernels.iter().map(|k| (k.name.as_str(), &k.parameters[..])).collect();
        assert_eq!(sizes, [("k", &[Some(8), Some(24), Some(4), None, Some(8)][..]), ("bare", &[])]);
        assert!(found.variables.is_empty());
    }

    #[test]
    fn comments_strings_and_bodies_declare_nothing() {
        let found = scan(
            b"// .func malloc\n/* .entry a */ .file 1 \"x .func free {\"\n\
              .extern .func (.param .b64 r) my_malloc (.param .b64 n);\n\
              .global .align 4 .u32 table[2] = {1, 2}; .weak .func f() { ld.global.u32 r, [p]; }",
        )
        .unwrap();
        let expected = Declarations {
            variables: vec!["table".into()],
            defined_functions: vec!["f".into()],
            external_functions: vec!["my_malloc".into()],
            ..Declarations::default()
        };
        assert_eq!(found, expected);
    }

    #[test]
    fn no_declaration_that_the_compiler_sees_is_missed() {
        for text in [
            ".entry k() { { .extern .func (.param .b64 r) malloc (.param .b64 n); } }",
            ".file 1 \"a\n/*\" .extern .func malloc(); /* */",
            ".file 1 \"a\\\" .extern .func malloc();",
            ".extern .visible .func malloc();",
            ".extern .weak .visible .func malloc();",
        ] {
            assert_eq!(scan(text.as_bytes()).unwrap().external_functions, ["malloc"], "{text}");
        }
    }

    /// Each of these makes some part of the scanner look ahead for an end that never comes.
    #[test]
    fn the_time_grows_linearly_with_the_text() {
        let time = |piece: &str, bytes: usize| {
            let text = piece.repeat(bytes / piece.len());
            let once = |_| {
                let start = std::time::Instant::now();
                std::hint::black_box(scan(text.as_bytes()).is_ok());
                start.elapsed()
            };
            (0..5).map(once).min().unwrap()
        };
        for piece in ["/* ", "//", "\"\n", ".func (", ".global ", ".entry a(", ".entry a/*", "{ 1"]
        {
            // A quadratic scanner would take 4,096 times as long.
            let (short, long) = (time(piece, 4 << 10), time(piece, 256 << 10));
            assert!(long < short * 1024, "{piece:?}: {short:?}, and then {long:?}");
        }
    }
}
