//! Lays the samples of several lines into one table.

use toolkit::Call;

use super::Table;
use crate::lines::{Keeper, Sample};
use crate::site::Site;

const LEADING: [&str; 3] = ["#", "@", "@thread"];

/// A collector calls a thread "PID NAME". Those of the first process need no pid.
#[derive(Default)]
pub struct Threads(Option<String>);

impl Threads {
    pub fn label(&mut self, thread: String) -> String {
        match thread.split_once(' ') {
            Some((pid, name)) if pid == self.0.get_or_insert_with(|| pid.into()) => name.into(),
            _ => thread,
        }
    }
}

pub struct Rows {
    pub table: Table,
    /// For each site, its label and the table column of each of its values.
    layout: Vec<(String, Vec<usize>)>,
    width: usize,
    threads: Threads,
}

impl Rows {
    pub fn new(sites: &[Site], limit: Option<usize>, call: &Call) -> Self {
        let mut columns: Vec<String> = LEADING.map(String::from).into();
        let mut place = |name: &String| {
            columns.iter().position(|known| known == name).unwrap_or_else(|| {
                columns.push(name.clone());
                columns.len() - 1
            })
        };
        let label = |site: &Site| if sites.len() > 1 { site.label() } else { String::new() };
        let layout = sites.iter().map(|site| (label(site), site.columns.iter().map(&mut place).collect())).collect();
        Self {
            layout,
            width: columns.len(),
            table: Table::new(columns, LEADING.len(), limit, call),
            threads: Threads::default(),
        }
    }
}

impl Keeper for Rows {
    fn keep(&mut self, sample: Sample) {
        let (label, places) = &self.layout[sample.site];
        let mut row = vec![String::new(); self.width];
        (row[0], row[1], row[2]) = (sample.number.to_string(), label.clone(), self.threads.label(sample.thread));
        places.iter().zip(sample.values).for_each(|(place, value)| row[*place] = value);
        self.table.push(row);
    }
}
