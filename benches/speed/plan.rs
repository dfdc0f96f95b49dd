//! The tables, their cases, and which of them a command line picks.

use crate::figure::Figure;
use crate::rig::{Rig, WholeCase};
use crate::{ageing, allocator, drain, elastic, host, jobs, memory, spans, tenfold, transfer};
use cuheap::support::Fallible;

/// What runs when the baselines are left out and nothing is named.
pub const QUICK_FAMILIES: [&str; 3] = ["allocator", "memory", "drain"];

type Measure = Box<dyn Fn(&Rig) -> Fallible<Vec<Figure>>>;

pub struct Row {
    pub case: String,
    pub measure: Measure,
    pub uses_built_in_heap: bool,
}

/// One table.
pub struct Section {
    pub family: &'static str,
    /// Its name in the data file, and in the docs' markers.
    pub table: &'static str,
    pub title: &'static str,
    /// Those after the case's name.
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

/// The sections cut down to the named families and cases, or all of them if there are no names.
pub fn choose(names: &[&str]) -> Fallible<Vec<Section>> {
    let mut sections = everything();
    for name in names {
        let is_in =
            |section: &Section| section.rows.iter().any(|row| picks(name, section.family, row));
        if !sections.iter().any(is_in) {
            return Err(format!(
                "there is no case or family `{name}`. Use one of:{}",
                list(&sections)
            )
            .into());
        }
    }
    for Section { family, rows, .. } in &mut sections {
        rows.retain(|row| names.is_empty() || names.iter().any(|name| picks(name, family, row)));
    }
    sections.retain(|section| !section.rows.is_empty());
    Ok(sections)
}

/// Drops the rows up to and including this case.
pub fn resume_after(sections: &mut Vec<Section>, case: &str) {
    let mut passed = false;
    for section in sections.iter_mut() {
        section.rows.retain(|row| {
            let keep = passed;
            passed |= row.case == case;
            keep
        });
    }
    sections.retain(|section| !section.rows.is_empty());
}

fn picks(name: &str, family: &str, row: &Row) -> bool {
    name == family
        || row.case.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn list(sections: &[Section]) -> String {
    let line = |section: &Section| {
        let cases: Vec<_> = section.rows.iter().map(|row| row.case.as_str()).collect();
        format!("\n  {}: {}", section.family, cases.join(", "))
    };
    sections.iter().map(line).collect()
}

fn row(case: impl Into<String>, measure: impl Fn(&Rig) -> Fallible<Vec<Figure>> + 'static) -> Row {
    Row { case: case.into(), measure: Box::new(measure), uses_built_in_heap: false }
}

fn everything() -> Vec<Section> {
    let allocating = |&(case, shape, work): &(&str, allocator::Shape, _)| Row {
        uses_built_in_heap: shape.suits_built_in_heap(),
        ..row(case, move |rig| allocator::Case { rig, shape, work: rig.scale(work) }.row())
    };
    let checked = |&(case, shape, work): &(&str, _, _)| {
        let measure =
            move |rig: &Rig| allocator::Case { rig, shape, work: rig.scale(work) }.checked_row();
        allocator::CHECKED_CASES.contains(&case).then(|| row(format!("checked-{case}"), measure))
    };
    let draining = |&(case, spread, work): &(&str, _, _)| {
        row(case, move |rig| drain::row(rig, spread, rig.scale(work)))
    };
    let filling = |&(case, work): &(&str, _)| row(case, move |rig| memory::row(rig, work));
    let aged = |&(case, law): &(&str, _)| row(case, move |rig| ageing::row(rig, law));
    let downloading =
        |&(case, work): &(&str, _)| row(case, move |rig| host::row(rig, rig.scale(work)));
    let allocating_tenfold = |&(case, shape, work): &(&str, _, _)| {
        row(format!("tenfold-{case}"), move |rig| tenfold::allocator_row(rig, shape, work))
    };
    let draining_tenfold = |&(case, spread, work): &(&str, _, _)| {
        row(format!("tenfold-{case}"), move |rig| tenfold::drain_row(rig, spread, work))
    };
    let whole = |&(case, measure): &WholeCase| row(case, measure);
    let section =
        |family, table, title, columns, rows| Section { family, table, title, columns, rows };
    vec![
        section(
            "allocator",
            "allocator",
            "Allocator, in microseconds",
            allocator::COLUMNS,
            allocator::CASES.iter().map(allocating).collect(),
        ),
        section(
            "checked",
            "checked",
            "Allocator on a checked heap, in microseconds",
            allocator::CHECKED_COLUMNS,
            allocator::CASES.iter().filter_map(checked).collect(),
        ),
        section(
            "elastic",
            "elastic",
            "A kernel that makes its heap grow, in microseconds",
            elastic::COLUMNS,
            elastic::CASES.iter().map(whole).collect(),
        ),
        section(
            "memory",
            "use",
            "Memory in use at the first null",
            memory::COLUMNS,
            memory::CASES
                .iter()
                .map(filling)
                .chain([row("use-worst", memory::worst_row)])
                .collect(),
        ),
        section(
            "memory",
            "aged",
            "Capacity in use at an aged heap's first null, and a launch in microseconds",
            ageing::COLUMNS,
            ageing::CASES.iter().map(aged).collect(),
        ),
        section(
            "memory",
            "largest",
            "The largest block that fits an aged heap",
            ageing::LARGEST_COLUMNS,
            vec![row("aged-quarter", ageing::largest_row)],
        ),
        section(
            "spans",
            "spans",
            "Large requests, in microseconds",
            spans::COLUMNS,
            spans::CASES.iter().map(whole).collect(),
        ),
        section(
            "drain",
            "drain",
            "Drain into a device buffer, in microseconds",
            drain::COLUMNS,
            drain::CASES.iter().map(draining).collect(),
        ),
        section(
            "host",
            "host",
            "Drain to the host, in GB/s",
            host::COLUMNS,
            host::CASES.iter().map(downloading).collect(),
        ),
        section(
            "host",
            "transfer",
            "Other transfers, in GB/s",
            transfer::COLUMNS,
            transfer::CASES.iter().map(whole).collect(),
        ),
        section(
            "jobs",
            "rows",
            "Jobs that leave rows on the device, in microseconds",
            jobs::rows::COLUMNS,
            jobs::ROW_CASES.iter().map(whole).collect(),
        ),
        section(
            "jobs",
            "tree",
            "A tree, built and brought to the host, in microseconds",
            jobs::tree::COLUMNS,
            jobs::TREE_CASES.iter().map(whole).collect(),
        ),
        section(
            "cliffs",
            "cliffs",
            "Allocator at other sizes and on a fragmented heap, in microseconds",
            allocator::COLUMNS,
            allocator::CLIFF_CASES.iter().map(allocating).collect(),
        ),
        section(
            "cliffs",
            "drain-cliffs",
            "Drain at other sizes and from a fragmented heap, in microseconds",
            drain::COLUMNS,
            drain::CLIFF_CASES.iter().map(draining).collect(),
        ),
        section(
            "tenfold",
            "tenfold",
            "Allocator with ten times the blocks, in microseconds",
            tenfold::ALLOCATOR_COLUMNS,
            allocator::CASES.iter().map(allocating_tenfold).collect(),
        ),
        section(
            "tenfold",
            "drain-tenfold",
            "Drain with ten times the blocks, in microseconds",
            tenfold::DRAIN_COLUMNS,
            drain::CASES.iter().map(draining_tenfold).collect(),
        ),
    ]
}
