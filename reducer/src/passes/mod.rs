//! The passes. Each lists edits of one sort, the boldest first.

pub mod calls;
pub mod control;
mod data;
mod delete;
mod expressions;
pub mod launch;
pub mod sync;
pub mod types;

use ir::Case;

use crate::edit::Edits;
use crate::trace::Trace;

#[derive(Clone, Copy)]
pub struct Pass {
    pub edits: for<'a> fn(&'a Case, &'a Trace<'a>, &mut Edits<'a>),
    /// After a success, the whole list is new, so it is tried from its start.
    pub restarts: bool,
}

const fn onward(edits: for<'a> fn(&'a Case, &'a Trace<'a>, &mut Edits<'a>)) -> Pass {
    Pass {
        edits,
        restarts: false,
    }
}

const fn afresh(edits: for<'a> fn(&'a Case, &'a Trace<'a>, &mut Edits<'a>)) -> Pass {
    Pass {
        edits,
        restarts: true,
    }
}

pub const ROUGH: &[Pass] = &[
    onward(launch::workgroups),
    onward(delete::unrelated),
    afresh(delete::share::<2>),
    onward(delete::share::<4>),
    onward(delete::share::<8>),
    onward(delete::share::<16>),
    onward(delete::each),
    onward(control::hoist),
    onward(calls::inline),
];

pub const FINE: &[Pass] = &[
    onward(launch::settings),
    onward(launch::workgroups),
    onward(launch::one_invocation),
    onward(data::expose),
    onward(delete::each),
    onward(control::hoist),
    onward(calls::inline),
    onward(sync::open),
    onward(expressions::cut),
    onward(data::forward),
    onward(control::simplify),
    onward(calls::simplify),
    onward(types::narrow),
    onward(sync::weaken),
    onward(expressions::plain),
    afresh(launch::fewer_invocations),
    onward(data::shrink),
];
