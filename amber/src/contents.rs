//! The bytes that a script's buffers start with.

use crate::layout::{Layout, Number};
use crate::script::{Buffer, Command, FileKind, Init, Script};
use crate::{Position, Problem, limits, parse};
use std::collections::{BTreeMap, BTreeSet};

type Files = BTreeMap<String, Vec<u8>>;

/// Counts memory before it is taken.
struct Budget(u64);

impl Budget {
    fn take(&mut self, bytes: usize, at: Position) -> Result<usize, Problem> {
        self.0 += bytes as u64;
        limits::MEMORY.check(self.0, at).map(|()| bytes)
    }
}

/// By buffer. A `COPY` gives its destination the size of its source, as in upstream Amber.
pub fn of(script: &Script, files: &Files) -> Result<Vec<Vec<u8>>, Problem> {
    // Declared sizes come first, so that too many of them are refused before any is filled.
    let mut budget = Budget(0);
    for buffer in &script.buffers {
        if let Init::Fill { count, .. } | Init::Series { count, .. } = buffer.init {
            budget.take(count as usize * buffer.layout.size, buffer.at)?;
        }
    }
    let all = script
        .buffers
        .iter()
        .map(|buffer| initial(buffer, files, &mut budget));
    let mut all = all.collect::<Result<Vec<_>, _>>()?;

    let mut copied = BTreeSet::new();
    for (at, command) in script.blocks.iter().flat_map(|block| &block.commands) {
        let &Command::Copy { from, to } = command else {
            continue;
        };
        let size = all[from].len();
        if size != all[to].len() {
            if copied.contains(&to) || !size.is_multiple_of(script.buffers[to].layout.size) {
                let (from, to) = (script.name(from), script.name(to));
                return Err(Problem::error(
                    *at,
                    format!("{from} and {to} differ in size"),
                ));
            }
            all[to].resize(budget.take(size, *at)?, 0);
        }
        copied.extend([from, to]);
    }
    Ok(all)
}

fn lay_out(layout: &Layout, elements: usize, values: impl Iterator<Item = Number>) -> Vec<u8> {
    let mut bytes = vec![0; elements * layout.size];
    for (index, value) in values.take(elements * layout.fields.len()).enumerate() {
        let (offset, scalar) = layout.field(index);
        scalar.write(value, &mut bytes[offset..]);
    }
    bytes
}

fn initial(buffer: &Buffer, files: &Files, budget: &mut Budget) -> Result<Vec<u8>, Problem> {
    let &Buffer {
        at,
        ref name,
        ref layout,
        ..
    } = buffer;
    let mut listed = |values: &[Number]| {
        let (count, each) = (values.len(), layout.fields.len());
        if count % each != 0 {
            return Err(Problem::error(
                at,
                format!("{name} has {count} values, but each element takes {each}"),
            ));
        }
        budget.take(count / each * layout.size, at)?;
        Ok(lay_out(layout, count / each, values.iter().copied()))
    };
    match &buffer.init {
        Init::Data(values) => listed(values),
        &Init::Fill { count, value } => {
            let element = lay_out(layout, count.min(1) as usize, std::iter::repeat(value));
            // Zeroed memory costs nothing until it is touched.
            let is_zero = element.iter().all(|&byte| byte == 0);
            Ok(if is_zero {
                vec![0; count as usize * layout.size]
            } else {
                element.repeat(count as usize)
            })
        }
        &Init::Series { count, from, step } => {
            let next = |last: &Number| match (*last, step) {
                (Number::Int(last), Number::Int(step)) => Some(Number::Int(last + step)),
                _ => Some(Number::Float(last.as_f64() + step.as_f64())),
            };
            Ok(lay_out(
                layout,
                count as usize,
                std::iter::successors(Some(from), next),
            ))
        }
        Init::File { kind, path } => match (kind, files.get(path)) {
            (_, None) => Err(Problem::error(
                at,
                format!("{path} did not come with the script"),
            )),
            (FileKind::Text, Some(file)) => {
                let values = parse::values(&parse::decode(file), layout);
                listed(&values.map_err(|problem| Problem::error(at, format!("{path}:{problem}")))?)
            }
            (FileKind::Binary, Some(file)) => {
                Ok(file[..budget.take(file.len() / layout.size * layout.size, at)?].to_vec())
            }
        },
    }
}
