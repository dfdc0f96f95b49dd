//! Reads the sources in `core/`, and holds them to the layers in `docs/design.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each may use only itself and those in earlier rows. `sys` and `simulated` lie outside `core/`.
const LAYERS: &[&[&str]] = &[
    &["sys", "types"],
    &["error"],
    &["driver"],
    &["ptx"],
    &["heap"],
    &["module", "pack"],
    &["image", "inspect"],
    &["simulated"],
    &["sim", "internals", "manual"],
];

/// A module's path from the crate's root, such as `["heap", "turn"]`.
type Name = Vec<String>;
type Sources = BTreeMap<Name, String>;

fn name(path: &str) -> Name {
    path.split("::").map(String::from).collect()
}

fn read(folder: &Path, module: &[String], sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let inner = [module, &[stem.into()]].concat();
        if path.is_dir() {
            read(&path, &inner, sources);
        } else if path.extension().is_some_and(|end| end == "rs") && stem != "lib" {
            let name = if stem == "mod" { module.to_vec() } else { inner };
            sources.insert(name, fs::read_to_string(&path).unwrap());
        }
    }
}

/// Every path from `crate` or `super` in a file, without its comments and its unit tests. A path stops at
/// a group in braces, so importing modules in one counts as using their parent.
fn paths(file: &Name, text: &str) -> Vec<Name> {
    let code = text.split("\nmod tests {").next().unwrap();
    let lines = code.lines().map(|line| line.split("//").next().unwrap());
    let words =
        lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)));
    let resolve = |word: &str| {
        let (mut from, mut rest) = match word.strip_prefix("crate::") {
            Some(rest) => (&[][..], rest),
            None => (&file[..], word.starts_with("super::").then_some(word)?),
        };
        while let Some(after) = rest.strip_prefix("super::") {
            (from, rest) = (&from[..from.len() - 1], after);
        }
        Some([from, &name(rest)].concat())
    };
    words.filter_map(resolve).collect()
}

fn faults(sources: &Sources) -> Vec<String> {
    let rank = |name: &Name| LAYERS.iter().position(|row| row.contains(&name[0].as_str()));
    let (mut faults, mut uses) = (Vec::new(), BTreeMap::<&Name, BTreeSet<&Name>>::new());
    for (file, text) in sources {
        let label = file.join("::");
        if rank(file).is_none() {
            faults.push(format!("{label} is in no layer"));
        }
        for path in paths(file, text) {
            let target = (1..=path.len()).rev().find_map(|n| sources.get_key_value(&path[..n]));
            let is_folder =
                |name: &Name| sources.keys().any(|it| it != name && it.starts_with(name));
            if rank(&path).is_none() || target.is_some_and(|(name, _)| is_folder(name)) {
                faults
                    .push(format!("{label} must name the file that defines `{}`", path.join("::")));
            } else if path[0] != file[0] && rank(&path) >= rank(file) {
                faults.push(format!("{label} may not use {}", path[0]));
            }
            uses.entry(file).or_default().extend(target.map(|it| it.0).filter(|&it| it != file));
        }
    }
    // What can be peeled from neither end lies on a cycle, or between two.
    while let Some(&end) = uses.keys().find(|&file| {
        uses[file].iter().all(|it| !uses.contains_key(it))
            || uses.values().all(|it| !it.contains(file))
    }) {
        uses.remove(end);
    }
    if !uses.is_empty() {
        faults.push(format!(
            "a cycle: {}",
            Vec::from_iter(uses.keys().map(|it| it.join("::"))).join(", ")
        ));
    }
    faults
}

#[test]
fn the_layers_point_one_way_and_no_files_need_each_other() {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("core"), &[], &mut sources);
    let turn = name("heap::turn");
    assert!(paths(&turn, &sources[&turn]).contains(&name("heap::kernels::Step")));
    assert_eq!(faults(&sources), [""; 0]);
}

#[test]
fn each_kind_of_fault_is_found() {
    let check = |files: &[(&str, &str)]| {
        faults(&files.iter().map(|&(path, text)| (name(path), text.into())).collect())
    };
    assert_eq!(check(&[("error", "use crate::heap::a::A;")]), ["error may not use heap"]);
    assert_eq!(check(&[("pack::a", "crate::module::b::f()")]), ["pack::a may not use module"]);
    assert_eq!(check(&[("other", "")]), ["other is in no layer"]);
    assert_eq!(
        check(&[("pack::a", "use crate::Heap;")]),
        ["pack::a must name the file that defines `Heap`"]
    );
    assert_eq!(
        check(&[("pack", ""), ("pack::a", "use super::Rows;")]),
        ["pack::a must name the file that defines `pack::Rows`"]
    );
    let ring = [("heap::a", "super::b::B"), ("heap::b", "super::c::C"), ("heap::c", "super::a::A")];
    assert_eq!(check(&ring), ["a cycle: heap::a, heap::b, heap::c"]);
    assert_eq!(check(&ring[..2]), [""; 0]);
}
