//! Which invocations wrote a wrong value.

use std::collections::{BTreeMap, BTreeSet};

use ir::Launch;
use proto::Mismatch;

use super::words;

const MAX_CELLS: u32 = 2048;
/// Beyond this many cells, there is no room for the values in them.
const ROOMY_CELLS: usize = 64;

#[derive(Default)]
pub struct Map {
    pub caption: String,
    pub dense: bool,
    /// Only those in which something went wrong.
    pub workgroups: Vec<Workgroup>,
    pub more_workgroups: u64,
}

pub struct Workgroup {
    pub index: u32,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    /// Within the workgroup.
    pub index: u32,
    /// Its first wrong value.
    pub wrong: Option<Mismatch>,
}

impl Map {
    pub fn new(launch: Launch, mismatches: &[Mismatch]) -> Self {
        let (size, total) = (launch.invocations(), launch.total_invocations());
        let wrong: BTreeMap<_, _> = (mismatches.iter().rev())
            .filter_map(|wrong| Some((wrong.invocation.filter(|&index| index < total)?, wrong)))
            .collect();
        if wrong.is_empty() {
            return Self {
                caption: "where no invocation should have written".into(),
                ..Self::default()
            };
        }
        let troubled: BTreeSet<_> = wrong.keys().map(|index| index / size).collect();
        let workgroup = |&group: &u32| {
            let cell = |index| Cell {
                index,
                wrong: wrong.get(&(group * size + index)).copied().cloned(),
            };
            Workgroup {
                index: group,
                cells: (0..size).map(cell).collect(),
            }
        };
        let shown = troubled.iter().take((MAX_CELLS / size).max(1) as usize);
        let workgroups: Vec<_> = shown.map(workgroup).collect();
        Self {
            caption: format!(
                "wrong values from {} of {}",
                words::number(wrong.len() as u64),
                words::count(total.into(), "invocation")
            ),
            dense: workgroups.len() * size as usize > ROOMY_CELLS,
            more_workgroups: (troubled.len() - workgroups.len()) as u64,
            workgroups,
        }
    }
}
