//! Holds the allocator's fences and acquires to the table in `docs/design.md`.
//!
//! The simulator cannot notice that one is missing, and a GPU seldom does. So these tests read the
//! headers, and the PTX that is made from them.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

const DESIGN: &str = include_str!("../docs/design.md");
const BINDING: &str = include_str!("../kernels/ptx/bind.ptx");

/// How often each function calls `sync_lanes` or `meet`, which pass one lane's ordering to the rest.
const MEETINGS: &[(&str, usize)] = &[
    ("allocate_in_rounds", 1),
    ("clear_slabs", 1),
    ("close_gate", 1),
    ("count_failures", 1),
    ("cuheap_dress_block", 3),
    ("cuheap_hold_block", 3),
    ("cuheap_refill", 1),
    ("draw_at_home", 2),
    ("empty_cells", 2),
    ("enter_gate", 1),
    ("flush_cursor", 2),
    ("flush_cursors", 1),
    ("follow_up", 1),
    ("grow_for", 3),
    ("leave_gate", 1),
    ("make_verdicts", 2),
    ("meet", 1),
    ("open_gate", 2),
    ("release_slots", 2),
    ("settle_pool", 1),
    ("share_draw", 1),
    ("survey_cursors", 1),
    ("survey_heap", 4),
    ("survey_pages", 2),
    ("survey_slabs", 1),
    ("take_grant_pages", 1),
];

/// Every function's declaration has one of these before its name.
const SPECIFIERS: &[&str] = &[
    "CUHEAP_DEVICE",
    "CUHEAP_INLINE",
    "CUHEAP_BULKY",
    "CUHEAP_STEP",
    "CUHEAP_OUTLINED",
    "CUHEAP_SLOW_PATH",
    "CUHEAP_WRAPPED_PATH",
    "inline",
];
const SIDES: [&str; 2] = ["Release", "Acquire"];

/// All the headers under `detail/`, one after another.
fn headers() -> String {
    fn read(path: &Path) -> String {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| read(&entry.unwrap().path())).collect(),
            Err(_) => fs::read_to_string(path).unwrap(),
        }
    }
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels/include/cuheap/detail"))
}

/// Cuts C++ into comments, strings, directives, words and single marks, each with its offset.
fn tokens(source: &str) -> Vec<(usize, &str)> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let length = match first {
            '/' if rest.starts_with("//") => rest.find('\n'),
            '/' if rest.starts_with("/*") => rest.find("*/").map(|end| end + 2),
            '"' => rest[1..].find('"').map(|end| end + 2),
            '#' => rest.match_indices('\n').map(|it| it.0).find(|&n| !rest[..n].ends_with('\\')),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (token, after) = rest.split_at(length.unwrap_or(rest.len()));
        tokens.push((source.len() - rest.len(), token));
        rest = after.trim_start();
    }
    tokens
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Fence,
    Acquire,
    Meeting,
}

/// A statement, or the head of a block, with the comment above it.
#[derive(Default)]
struct Statement<'a> {
    function: &'a str,
    /// Joined into one line.
    comment: String,
    comment_at: Range<usize>,
    /// Each with the place of its word: `fence`, `acquire`, `sync_lanes` or `meet`.
    operations: Vec<(Kind, Range<usize>)>,
}

fn statements(source: &str) -> Vec<Statement<'_>> {
    let (mut all, mut current) = (Vec::new(), Statement::default());
    let (mut function, mut in_head) = ("", false);
    for window in tokens(source).windows(3) {
        let [(_, before), (at, token), (_, after)] = *window else { unreachable!() };
        let place = at..at + token.len();
        match (before, token, after) {
            _ if token.starts_with("//") => {
                let start = if current.comment.is_empty() { at } else { current.comment_at.start };
                current.comment_at = start..place.end;
                current.comment.extend([" ", token[2..].trim()]);
            }
            _ if SPECIFIERS.contains(&token) => in_head = true,
            (_, _, "(") if in_head => (function, in_head) = (token, false),
            (_, "fence", "(") => current.operations.push((Kind::Fence, place)),
            (":", "acquire", _) => current.operations.push((Kind::Acquire, place)),
            (_, "sync_lanes" | "meet", "(") => current.operations.push((Kind::Meeting, place)),
            (_, ";", _) | (")", "{", _) => {
                all.push(Statement { function, ..std::mem::take(&mut current) });
            }
            _ => {}
        }
    }
    all
}

/// The side and name of each marker in a comment. `Acquire (gate, stale):` is two.
fn markers(comment: &str) -> Vec<(&'static str, &str)> {
    let mut found = Vec::new();
    for side in SIDES {
        for rest in comment.split(&format!("{side} (")).skip(1) {
            let names = rest.split_once("):").map_or(rest, |it| it.0);
            found.extend(names.split(',').map(|name| (side, name.trim())));
        }
    }
    found
}

/// The side, name and function of each entry in the table of orderings.
fn table(design: &str) -> Vec<[&str; 3]> {
    fn quoted(cell: &str) -> impl Iterator<Item = &str> {
        cell.split('`').skip(1).step_by(2)
    }
    let lines = design.lines().skip_while(|line| !line.starts_with("| Name | Release | Acquire |"));
    let mut entries = Vec::new();
    for row in lines.skip(2).take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(row.split('|').skip(1).map(str::trim));
        for (side, cell) in SIDES.into_iter().zip(&cells[1..]) {
            entries.extend(quoted(cell).map(|function| [side, cells[0], function]));
        }
    }
    entries
}

fn faults(source: &str, design: &str) -> Vec<String> {
    let mut faults = Vec::new();
    // How often each thing is expected, and how often it is found.
    let mut counts = BTreeMap::<String, [usize; 2]>::new();
    let ordering = |[side, name, function]: [&str; 3]| format!("{side} ({name}) in `{function}`");
    let meeting = |function: &str| format!("a meeting of lanes in `{function}`");
    for entry in table(design) {
        counts.entry(ordering(entry)).or_default()[0] += 1;
    }
    for &(function, count) in MEETINGS {
        counts.entry(meeting(function)).or_default()[0] += count;
    }
    for Statement { function, comment, operations, .. } in statements(source) {
        let count = |kind| operations.iter().filter(|it| it.0 == kind).count();
        counts.entry(meeting(function)).or_default()[1] += count(Kind::Meeting);
        let (fences, acquires) = (count(Kind::Fence), count(Kind::Acquire));
        let markers = markers(&comment);
        if fences + acquires > usize::from(!markers.is_empty()) {
            faults.push(format!("a fence or acquire in `{function}` has no marker of its own"));
        }
        for (side, name) in markers {
            let label = ordering([side, name, function]);
            if fences == 0 && (side == "Release" || acquires == 0) {
                faults.push(format!("{label} is above a statement that does no such thing"));
            }
            counts.entry(label).or_default()[1] += 1;
        }
    }
    for (label, [expected, found]) in counts {
        if expected != found {
            faults.push(format!("{label}: expected {expected}, found {found}"));
        }
    }
    faults
}

fn replaced(text: &str, place: &Range<usize>, with: &str) -> String {
    [&text[..place.start], with, &text[place.end..]].concat()
}

/// Whether `changed` has a fault that names `what`, and is not among the `known` ones.
fn blames(changed: &[String], known: &[String], what: &str) -> bool {
    changed.iter().any(|fault| fault.contains(what) && !known.contains(fault))
}

#[test]
fn the_headers_have_exactly_the_orderings_in_the_table() {
    let faults = faults(&headers(), DESIGN);
    assert!(
        faults.is_empty(),
        "{}\nIf the change is meant, update the table in docs/design.md, or MEETINGS.",
        faults.join("\n")
    );
}

#[test]
fn losing_any_one_operation_or_marker_is_found() {
    let source = headers();
    let (known, mut tried) = (faults(&source, DESIGN), Vec::new());
    for Statement { function, comment_at, operations, .. } in statements(&source) {
        for (kind, place) in operations {
            // `fence()` becomes `void()`, and `Order::acquire` becomes `Order::relaxed`.
            let weak = if kind == Kind::Acquire { "relaxed" } else { "void" };
            let mut mutants = vec![replaced(&source, &place, weak)];
            if kind != Kind::Meeting {
                mutants.push(replaced(&mutants[0], &comment_at, ""));
                mutants.push(replaced(&source, &comment_at, ""));
            }
            for (number, mutant) in mutants.iter().enumerate() {
                let found = blames(&faults(mutant, DESIGN), &known, &format!("`{function}`"));
                assert!(found, "mutant {number} of a {kind:?} in `{function}` passes");
            }
            tried.push(kind);
        }
    }
    // A plain search shows that the parser has overlooked none.
    let code = String::from_iter(source.lines().flat_map(|line| line.split("//").next()));
    let code = code.replace(char::is_whitespace, "");
    for (kind, text) in [(Kind::Fence, "fence();"), (Kind::Acquire, "<Order::acquire>")] {
        let count = tried.iter().filter(|&&it| it == kind).count();
        assert!(count != 0 && count == code.matches(text).count(), "{count} of {text}");
    }
}

#[test]
fn losing_any_one_entry_of_the_table_is_found() {
    let (source, entries) = (headers(), table(DESIGN));
    let known = faults(&source, DESIGN);
    assert!(entries.contains(&["Release", "block", "release_slots"]));
    for [side, name, function] in entries {
        let start = function.as_ptr() as usize - DESIGN.as_ptr() as usize;
        let design = replaced(DESIGN, &(start - 1..start + function.len() + 1), "");
        let label = format!("{side} ({name}) in `{function}`");
        assert!(blames(&faults(&source, &design), &known, &label), "{label}");
    }
}

#[test]
fn line_breaks_make_no_difference() {
    let source = headers();
    let one_word_a_line =
        tokens(&source).into_iter().map(|(_, token)| match token.strip_prefix("//") {
            Some(text) => text.split_whitespace().map(|word| format!("// {word}\n")).collect(),
            None => format!("{token}\n"),
        });
    assert_eq!(faults(&String::from_iter(one_word_a_line), DESIGN), faults(&source, DESIGN));
}

/// The opcodes in some PTX that start in one of the `wanted` ways.
fn opcodes<'a>(ptx: &'a str, wanted: &[&str]) -> Vec<&'a str> {
    let words = ptx.lines().filter_map(|line| line.split_whitespace().next());
    words.filter(|word| wanted.iter().any(|start| word.starts_with(start))).collect()
}

fn body(function: &str) -> &'static str {
    let head = format!(" {function}(\n");
    let after_heads = BINDING.split(&head).skip(1);
    let mut bodies = after_heads.filter_map(|rest| rest.split_once("\n{\n"));
    let (_, rest) = bodies.find(|(parameters, _)| !parameters.contains(';')).expect(function);
    rest.split_once("\n}").unwrap().0
}

#[test]
fn the_ptx_of_free_has_a_fence_before_it_clears_a_live_bit() {
    let (clear, add_room) = ("atom.acquire.gpu.global.and.b64", "atom.relaxed.gpu.global.add.u64");
    assert_eq!(
        opcodes(body("free"), &["bar.warp", "fence", "atom", "red"])[..4],
        ["bar.warp.sync", "fence.acq_rel.gpu;", clear, add_room]
    );
    assert_eq!(opcodes(body("free"), &["ld.acquire"]), ["ld.acquire.gpu.global.b64"]);
}

#[test]
fn the_ptx_of_malloc_acquires_tickets_and_holes() {
    let (draw, take_hole) = ("atom.acquire.gpu.global.add.u64", "atom.acquire.gpu.global.or.b64");
    for function in ["malloc", "__cuda_syscall_aligned_malloc"] {
        let mut found = opcodes(body(function), &["bar.warp", "atom"]);
        found.dedup();
        assert_eq!(found[..2], [draw, "bar.warp.sync"], "{function}");
        assert!(found.contains(&take_hole), "{function}: {found:?}");
    }
}

/// A load, a compare-and-swap and `tell_host` each have their own definition in `atomics.cuh`.
#[test]
fn the_ptx_has_the_orderings_that_only_slow_paths_use() {
    for opcode in ["ld.acquire.gpu.global.b32", "atom.acquire.gpu.global.cas.b32", "membar.sys"] {
        assert!(!opcodes(BINDING, &[opcode]).is_empty(), "{opcode}");
    }
}
