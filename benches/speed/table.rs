//! Markdown tables, aligned so that they also read well in a terminal.

use std::fmt;

pub struct Table {
    title: &'static str,
    /// The first is the heading.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: &'static str, columns: &[&str]) -> Self {
        Self { title, rows: vec![columns.iter().map(|&column| column.into()).collect()] }
    }

    /// Cells that are missing at the end stay empty.
    pub fn push(&mut self, case: &str, cells: Vec<String>) {
        let mut row: Vec<_> = [format!("`{case}`")].into_iter().chain(cells).collect();
        row.resize(self.rows[0].len(), String::new());
        self.rows.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].len()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        writeln!(f, "{}\n", self.title)?;
        for (index, row) in self.rows.iter().enumerate() {
            write!(f, "| {:1$} |", row[0], widths[0])?;
            row.iter()
                .zip(&widths)
                .skip(1)
                .try_for_each(|(cell, &width)| write!(f, " {cell:>width$} |"))?;
            if index == 0 {
                write!(f, "\n|{}|", "-".repeat(widths[0] + 2))?;
                widths[1..]
                    .iter()
                    .try_for_each(|&width| write!(f, "{}:|", "-".repeat(width + 1)))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// With a decimal below 100, and with commas from 1,000. Nothing for a step that a case lacks.
pub fn micros(time: f64) -> String {
    if time < 100.0 {
        return if time == 0.0 { String::new() } else { format!("{time:.1}") };
    }
    let mut digits = format!("{time:.0}");
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", 100.0 * part / whole)
}
