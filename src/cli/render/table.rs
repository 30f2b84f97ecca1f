//! Text in aligned columns.

use std::fmt;

use super::format::{BOLD, cell};

/// A longer cell pushes the rest of its own row aside instead of widening the column.
const WIDEST_COLUMN: usize = 48;

/// Cells are escaped, and an empty one shows as `-` so that `awk` finds every column.
pub struct Table<const COLUMNS: usize>(Vec<[String; COLUMNS]>);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        Self(vec![headings.map(str::to_owned)])
    }

    pub fn row(&mut self, cells: [String; COLUMNS]) {
        let shown = |text: String| cell(if text.is_empty() { "-" } else { &text });
        self.0.push(cells.map(shown));
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            let lengths = self.0.iter().map(|row| row[column].chars().count());
            lengths.max().unwrap_or(0).min(WIDEST_COLUMN)
        });
        for (number, row) in self.0.iter().enumerate() {
            let cells = row.iter().zip(widths);
            let line: String = cells
                .map(|(cell, width)| format!("{cell:width$}  "))
                .collect();
            match number {
                0 => writeln!(f, "{BOLD}{}{BOLD:#}", line.trim_end())?,
                _ => writeln!(f, "{}", line.trim_end())?,
            }
        }
        Ok(())
    }
}
