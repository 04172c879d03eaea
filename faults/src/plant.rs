//! Finds the sites of faults in a module and rewrites them.

use std::cell::LazyCell;

use crate::context::{Reach, reach};
use crate::editor::Editor;
use crate::fault::{Fault, Sites};
use crate::module::Module;
use crate::rewrite;
use crate::spared::spared;

/// The module as a compiler with these faults would see it, or `None` if none of them has a site there.
///
/// Every site is rewritten, by the first fault that fits it; what one fault writes is no site for another. Loop counters
/// and address arithmetic are left alone. A valid compute module stays valid.
pub fn plant(faults: &[Fault], words: &[u32]) -> Option<Vec<u32>> {
    let module = Module::parse(words)?;
    // Most modules lack most operations, and then need no analysis.
    let reach = LazyCell::new(|| reach(&module));
    let spared = LazyCell::new(|| spared(&module));
    let mut editor = Editor::new(&module);
    for fault in faults {
        for position in
            positions(fault.sites, &module, &reach).filter(|position| !spared.contains(position))
        {
            editor.replace(position, |editor| {
                rewrite::apply(editor, position, fault.rewrite())
            });
        }
    }
    editor.finish()
}

/// Whether the module has one of these sites. Nothing is spared, since nothing is rewritten.
pub(crate) fn occurs(sites: Sites, words: &[u32]) -> bool {
    Module::parse(words).is_some_and(|module| {
        let reach = LazyCell::new(|| reach(&module));
        positions(sites, &module, &reach).next().is_some()
    })
}

fn positions<'a>(
    sites: Sites,
    module: &'a Module,
    reach: &'a LazyCell<Vec<Reach>, impl FnOnce() -> Vec<Reach>>,
) -> impl Iterator<Item = usize> {
    let pattern = sites.operation().pattern;
    module
        .instructions
        .iter()
        .enumerate()
        .filter_map(move |(position, instruction)| {
            let matches = pattern.matches(module, instruction)
                && sites
                    .variant
                    .is_none_or(|variant| variant.matches(module, instruction))
                && reach[position].includes(sites.context);
            matches.then_some(position)
        })
}
