//! The figures of a run, as tables and as JSON.

use std::{collections::BTreeMap, fmt::Display, path::Path, sync::LazyLock, time::Instant};

use anyhow::Result;
use serde::Serialize;

pub fn progress(step: impl Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("[{:5.0} s] {step}", START.elapsed().as_secs_f64());
}

#[derive(Default, Serialize)]
pub struct Report {
    tables: Vec<Table>,
}

#[derive(Serialize)]
pub struct Table {
    title: String,
    columns: Vec<String>,
    rows: Vec<Row>,
    targets: Vec<Target>,
}

#[derive(Serialize)]
struct Row {
    measure: String,
    unit: &'static str,
    /// By column.
    values: BTreeMap<String, f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    measure: String,
    value: f64,
    at_most: f64,
    is_met: bool,
}

impl Table {
    pub fn new(title: impl Display, columns: impl IntoIterator<Item = impl Display>) -> Self {
        let columns = columns.into_iter().map(|column| column.to_string()).collect();
        Self { title: title.to_string(), columns, rows: Vec::new(), targets: Vec::new() }
    }

    /// `values` follow the columns.
    pub fn row(&mut self, measure: &str, unit: &'static str, values: impl IntoIterator<Item = Option<f64>>) {
        let values =
            self.columns.iter().zip(values).filter_map(|(column, value)| Some((column.clone(), value?)));
        self.rows.push(Row { measure: measure.to_owned(), unit, values: values.collect() });
    }

    pub fn target(&mut self, measure: &str, value: f64, at_most: f64) {
        self.targets.push(Target { measure: measure.to_owned(), value, at_most, is_met: value <= at_most });
    }

    fn print(&self) {
        println!("### {}\n\n| Measure | {} |", self.title, self.columns.join(" | "));
        println!("|---|{}", "---|".repeat(self.columns.len()));
        for Row { measure, unit, values } in &self.rows {
            let cell = |column| values.get(column).map(|value| format!("{} {unit}", rounded(*value)));
            let cells = self.columns.iter().map(|column| cell(column).unwrap_or_default().trim().to_owned());
            println!("| {measure} | {} |", Vec::from_iter(cells).join(" | "));
        }
        println!("\n| Target | Measured | At most | Met |\n|---|---|---|---|");
        for Target { measure, value, at_most, is_met } in &self.targets {
            let verdict = if *is_met { "Yes" } else { "**No**" };
            println!("| {measure} | {} | {} | {verdict} |", rounded(*value), rounded(*at_most));
        }
        println!();
    }
}

impl Report {
    /// Prints it at once, so that a later failure loses nothing.
    pub fn add(&mut self, table: Table) {
        table.print();
        self.tables.push(table);
    }

    pub fn finish(self, file: Option<&Path>) -> Result<()> {
        let json = serde_json::to_string(&self)?;
        match file {
            Some(file) => std::fs::write(file, json)?,
            None => println!("{json}"),
        }
        Ok(())
    }
}

fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// The value that this share of them does not exceed.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() as f64 * share).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}
