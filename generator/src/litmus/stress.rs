//! What goes on around the test. It has no data race: shared scratch sees only relaxed atomics.

use ir::{AtomicOp, Block, Builtin, Expr, Op, Semantics, Space, Stmt};

use super::harness::Builder;
use super::kernel::{Buffer, atomic};
use super::tuning::{Pattern, Stress};

impl Builder<'_> {
    fn relaxed(&self) -> Semantics {
        Semantics::relaxed(self.kernel.program.options.model.dispatch_scope())
    }

    pub(super) fn stress(&mut self, Stress { pattern, rounds }: Stress) -> Block {
        use AtomicOp::{Load, Store};
        let mut out = Block::new();
        if rounds == 0 {
            return out;
        }
        let (tuning, relaxed) = (self.tuning, self.relaxed());
        let scratch = Buffer::zeroed("scratch", tuning.lines * tuning.line_words);
        let scratch = self.kernel.bind(scratch, Space::Scratch);
        let line = self.group.clone().with(Op::BitAnd, tuning.lines - 1);
        let cell = self.kernel.keep(line.times(tuning.line_words), &mut out);
        let access = |op, value: &Expr, result| {
            atomic(op, (scratch, cell.clone()), value.clone(), relaxed, result)
        };
        let (sum_var, sum) = self.kernel.var();
        let start = self.global(self.group.clone(), Builtin::LocalIndex.into());
        out.push(Stmt::assign(sum_var, start));
        let pair = match pattern {
            Pattern::StoreStore => Some([Store, Store]),
            Pattern::StoreLoad => Some([Store, Load]),
            Pattern::LoadStore => Some([Load, Store]),
            Pattern::LoadLoad => Some([Load, Load]),
            Pattern::Chase => None,
        };
        out.push(if let Some(pair) = pair {
            let ((round_var, round), mut body) = (self.kernel.var(), Block::new());
            for op in pair {
                let loaded = (op == Load).then(|| self.kernel.var());
                body.push(access(op, &round, loaded.as_ref().map(|(var, _)| *var)));
                body.extend(loaded.map(|(_, it)| Stmt::assign(sum_var, sum.clone().plus(it))));
            }
            Stmt::repeat(round_var, rounds.into(), body)
        } else {
            (self.kernel).chase(sum_var, tuning.chase_words, tuning.chase_stride, rounds)
        });
        // No compiler can tell that this never happens, so the loads stay.
        let never = sum.clone().with(Op::IEqual, u32::MAX);
        out.push(Stmt::when(never, vec![access(Store, &sum, None)]));
        out
    }

    /// Waits for the other testing workgroups, but not for long: they may start only after this one.
    pub(super) fn spin(&mut self, arrivals: Buffer) -> Block {
        let (arrivals, relaxed) = (self.kernel.bind(arrivals, Space::Scratch), self.relaxed());
        let access = |op, result| atomic(op, (arrivals, 0.into()), 1, relaxed, result);
        let (seen_var, seen) = self.kernel.var();
        let all_here = seen.with(Op::UGreaterEqual, self.tuning.workgroups);
        let look = vec![
            access(AtomicOp::Load, Some(seen_var)),
            Stmt::when(all_here, vec![Stmt::Break]),
        ];
        let is_first = Expr::from(Builtin::LocalIndex).with(Op::IEqual, 0);
        vec![
            Stmt::when(is_first, vec![access(AtomicOp::Add, None)]),
            Stmt::repeat(self.kernel.var().0, self.tuning.spin.into(), look),
        ]
    }
}
