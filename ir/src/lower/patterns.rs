//! The steps of the atomic and stress patterns.

use std::collections::HashMap;

use crate::visit::rewrite_program;
use crate::{
    Atomic, AtomicOp, Barrier, Block, Builtin, Classes, Expr, Memory, MemoryId, Op, Order, Packing,
    Pattern, Place, Program, Scalar, Scope, Semantics, Shape, Space, Stmt, StressKind, Type,
    Update, VarId,
};

/// A compare-exchange loop gives up after this many tries.
const MAX_RETRIES: u32 = 8192;
const SCRATCH_WORDS: u32 = 1024;
/// Scratch starts after the tuning's cache line.
const TUNING_WORDS: u32 = 32;

pub(super) fn is_lowered(pattern: &Pattern) -> bool {
    !matches!(pattern, Pattern::UniformLoad { .. })
}

pub(super) fn open_uniform_load(program: &Program, stmt: Stmt, out: &mut Block) {
    let Stmt::Pattern(Pattern::UniformLoad { place, result }) = stmt else {
        return out.push(stmt);
    };
    let barrier = Stmt::Barrier(Barrier::covering(Classes::WORKGROUP));
    out.extend([
        barrier.clone(),
        Stmt::assign(result, program.load(place)),
        barrier,
    ]);
}

/// Memories that lowering adds, one for each purpose.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    GaveUp,
    Stress,
    /// One for each scope, since the atomics on a flag must be in each other's.
    Publish(Space, Scope),
    SubgroupSeats,
    SubgroupValues(Type),
}

pub(super) struct Lowering {
    pub program: Program,
    memories: HashMap<Purpose, MemoryId>,
    /// Goes at the start of `main`, followed by a barrier.
    prologue: Block,
}

impl AsMut<Program> for Lowering {
    fn as_mut(&mut self) -> &mut Program {
        &mut self.program
    }
}

impl Lowering {
    pub fn run(program: &Program) -> Program {
        let mut this = Self {
            program: program.clone(),
            memories: HashMap::new(),
            prologue: Block::new(),
        };
        rewrite_program(&mut this, |this, stmt, out| match stmt {
            Stmt::Pattern(pattern) => this.pattern(pattern, out),
            other => out.push(other),
        });
        if !this.prologue.is_empty() {
            this.prologue
                .push(Stmt::Barrier(Barrier::covering(Classes::WORKGROUP)));
            this.program.main.splice(..0, this.prologue);
        }
        this.program
    }

    pub fn memory(&mut self, purpose: Purpose, memory: Memory) -> MemoryId {
        *self
            .memories
            .entry(purpose)
            .or_insert_with(|| self.program.add_memory(memory))
    }

    /// A new variable, and its value.
    pub fn var(&mut self, ty: Type) -> (VarId, Expr) {
        let var = self.program.add_var(Shape::Value(ty));
        self.program[var].terse = true;
        (var, Expr::var(var, ty))
    }

    /// Evaluates an expression once, before the steps that use it.
    pub fn bind(&mut self, value: Expr, out: &mut Block) -> Expr {
        if value.is_constant() {
            return value;
        }
        let (var, bound) = self.var(value.ty);
        out.push(Stmt::assign(var, value));
        bound
    }

    /// The element `offset` after a place's, with the index evaluated once.
    fn elements(
        &mut self,
        mut place: Place,
        out: &mut Block,
    ) -> (Type, impl Fn(Expr) -> Place + use<>) {
        let ty = self.program.load(place.clone()).ty;
        let index = self.bind(place.path.remove(0), out);
        (ty, move |offset| Place {
            root: place.root,
            path: vec![index.clone().plus(offset)],
        })
    }

    fn pattern(&mut self, pattern: Pattern, out: &mut Block) {
        match pattern {
            Pattern::AtomicLoop {
                update,
                place,
                value,
                semantics,
            } => {
                self.atomic_loop(update, place, value, semantics, out);
            }
            Pattern::Ticket {
                counter,
                slots,
                semantics,
            } => {
                let (ty, at) = self.elements(counter, out);
                let (var, ticket) = self.var(ty);
                let number = |value: u32| Expr::literal(ty, value.into());
                let slot = ticket
                    .clone()
                    .with(Op::URem, number(slots))
                    .convert(Scalar::U32)
                    .plus(1);
                let mark = ticket.with(Op::IMul, number(2)).with(Op::IAdd, number(1));
                out.push(atomic(
                    AtomicOp::Add,
                    at(0.into()),
                    [number(1)],
                    semantics,
                    Some(var),
                ));
                out.push(atomic(
                    AtomicOp::Add,
                    at(slot),
                    [mark],
                    Semantics::relaxed(semantics.scope),
                    None,
                ));
            }
            Pattern::Ledger(entry) => self.ledger(entry, out),
            Pattern::Settle { cell } => {
                let (ty, at) = self.elements(cell, out);
                let sum = at(1.into())
                    .load(ty)
                    .with(Op::ISub, ledger_hash(at(0.into()).load(ty)));
                out.extend([
                    Stmt::assign(at(1.into()), sum),
                    Stmt::assign(at(0.into()), Expr::literal(ty, 0)),
                ]);
            }
            Pattern::Publish {
                in_workgroup,
                scope,
                fenced,
                partner,
                failed,
            } => {
                self.publish(in_workgroup, scope, fenced, partner, failed, out);
            }
            Pattern::Stress { kind, rounds, at } => self.stress(kind, rounds, at, out),
            Pattern::SubgroupFold(atomic) => self.subgroup_fold(atomic, out),
            Pattern::SubgroupCheck {
                op,
                value,
                lane,
                only_if,
                failed,
            } => {
                self.subgroup_check(op, value, lane, only_if, failed, out);
            }
            Pattern::UniformLoad { .. } => out.push(Stmt::Pattern(pattern)),
        }
    }

    fn dispatch_wide(&self) -> Semantics {
        Semantics::relaxed(self.program.options.model.dispatch_scope())
    }

    fn atomic_loop(
        &mut self,
        update: Update,
        place: Place,
        value: Expr,
        semantics: Semantics,
        out: &mut Block,
    ) {
        let value = self.bind(value, out);
        let (ty, at) = self.elements(place, out);
        let ((old_var, old), (seen_var, seen)) = (self.var(ty), self.var(ty));
        let ((done_var, done), (tries, _)) = (self.var(Type::BOOL), self.var(Type::U32));
        let operands = [updated(update, old.clone(), value), old.clone()];
        let try_once = vec![
            atomic(
                AtomicOp::CompareExchange,
                at(0.into()),
                operands,
                semantics,
                Some(seen_var),
            ),
            Stmt::assign(done_var, seen.clone().with(Op::IEqual, old)),
            Stmt::when(done.clone(), vec![Stmt::Break]),
            Stmt::assign(old_var, seen),
        ];
        let flag = Place::element(
            self.memory(Purpose::GaveUp, Memory::new(Space::GaveUp, Type::U32, 1)),
            0.into(),
        );
        let give_up = atomic(
            AtomicOp::Store,
            flag,
            [1.into()],
            self.dispatch_wide(),
            None,
        );
        out.extend([
            atomic(
                AtomicOp::Load,
                at(0.into()),
                [],
                semantics.on_failure(),
                Some(old_var),
            ),
            Stmt::repeat(tries, MAX_RETRIES.into(), try_once),
            Stmt::when(done.apply(Op::Not), vec![give_up]),
        ]);
    }

    fn ledger(
        &mut self,
        Atomic {
            op,
            place,
            operands,
            semantics,
            ..
        }: Atomic,
        out: &mut Block,
    ) {
        let operands: Vec<_> = operands
            .into_iter()
            .map(|operand| self.bind(operand, out))
            .collect();
        let (ty, at) = self.elements(place, out);
        let (var, old) = self.var(ty);
        let value = operands.first().cloned().unwrap_or(Expr::literal(ty, 1));
        let new = match (op.arithmetic(ty.scalar), operands.get(1)) {
            (Some(arithmetic), _) => old.clone().with(arithmetic, value),
            (None, Some(compared)) => Expr::select(
                old.clone().with(Op::IEqual, compared.clone()),
                value,
                old.clone(),
            ),
            (None, None) => value,
        };
        out.push(atomic(op, at(0.into()), operands, semantics, Some(var)));
        let change = ledger_hash(self.bind(new, out)).with(Op::ISub, ledger_hash(old));
        out.push(atomic(
            AtomicOp::Add,
            at(1.into()),
            [change],
            Semantics::relaxed(semantics.scope),
            None,
        ));
    }

    /// Each invocation has a flag and, after it, a datum. It publishes only once, so that no later
    /// run of the statement writes what a partner may be reading.
    fn publish(
        &mut self,
        in_workgroup: bool,
        scope: Scope,
        fenced: bool,
        partner: Expr,
        failed: VarId,
        out: &mut Block,
    ) {
        let launch = self.program.launch;
        let (space, classes, count, own) = if in_workgroup {
            (
                Space::Workgroup,
                Classes::WORKGROUP,
                launch.invocations(),
                Builtin::LocalIndex,
            )
        } else {
            (
                Space::Scratch,
                Classes::STORAGE,
                launch.total_invocations(),
                Builtin::GlobalIndex,
            )
        };
        // Workgroup memory is never seen further away, and it is too small for one array per scope.
        let scope = if in_workgroup {
            Scope::Workgroup
        } else {
            scope
        };
        let purpose = Purpose::Publish(space, scope);
        let is_new = !self.memories.contains_key(&purpose);
        let memory = self.memory(
            purpose,
            Memory {
                coherent: true,
                ..Memory::new(space, Type::U32, 2 * count)
            },
        );
        let flag = |who: Expr| Place::element(memory, who.times(2));
        let datum = |who: Expr| Place::element(memory, who.times(2).plus(1));
        let secret = |who: Expr| who.times(0x9e37_79b1).with(Op::BitOr, 1);
        if is_new && in_workgroup {
            self.prologue.extend(
                [flag(own.into()), datum(own.into())].map(|place| Stmt::assign(place, 0.into())),
            );
        }
        let partner = if !in_workgroup && scope == Scope::Workgroup {
            let first = Expr::from(Builtin::WorkgroupIndex).times(launch.invocations());
            partner.with(Op::URem, launch.invocations()).plus(first)
        } else {
            partner.with(Op::URem, count)
        };
        let partner = self.bind(partner, out);
        let (relaxed, ordered) = (Semantics::relaxed(scope), |order| Semantics {
            scope,
            order,
            classes,
        });
        let on_atomic = |order| if fenced { relaxed } else { ordered(order) };
        let fence = |order| fenced.then(|| Stmt::Barrier(Barrier::fence(ordered(order))));

        let ((own_var, own_flag), (seen_var, seen)) = (self.var(Type::U32), self.var(Type::U32));
        let mut send = vec![Stmt::assign(datum(own.into()), secret(own.into()))];
        send.extend(fence(Order::Release));
        send.push(atomic(
            AtomicOp::Store,
            flag(own.into()),
            [1.into()],
            on_atomic(Order::Release),
            None,
        ));
        let stale = datum(partner.clone())
            .load(Type::U32)
            .with(Op::INotEqual, secret(partner.clone()));
        out.extend([
            atomic(AtomicOp::Load, flag(own.into()), [], relaxed, Some(own_var)),
            Stmt::when(own_flag.with(Op::IEqual, 0), send),
            atomic(
                AtomicOp::Load,
                flag(partner),
                [],
                on_atomic(Order::Acquire),
                Some(seen_var),
            ),
        ]);
        out.extend(fence(Order::Acquire));
        out.push(Stmt::assign(failed, Expr::literal(Type::BOOL, 0)));
        out.push(Stmt::when(
            seen.with(Op::INotEqual, 0),
            vec![Stmt::assign(failed, stale)],
        ));
    }

    fn stress(&mut self, kind: StressKind, rounds: Expr, at: Expr, out: &mut Block) {
        let scratch = self.memory(
            Purpose::Stress,
            Memory::new(Space::Scratch, Type::U32, TUNING_WORDS + SCRATCH_WORDS),
        );
        let [least, ignored, gap] =
            [0, 1, 2].map(|word| Place::element(scratch, word.into()).load(Type::U32));
        let bounded = |rounds: Expr| rounds.with(Op::BitAnd, Pattern::STRESS_ROUNDS - 1);
        let rounds = self.bind(bounded(rounds).with(Op::UMax, bounded(least)), out);
        let at = match kind {
            StressKind::Pair(..) => at
                .with(Op::BitAnd, ignored.apply(Op::BitNot))
                .with(Op::IMul, gap.plus(1)),
            StressKind::Chase { .. } => at,
        };
        let ((at_var, address), (round_var, round)) = (self.var(Type::U32), self.var(Type::U32));
        out.push(Stmt::assign(at_var, at));
        let index = address.clone().with(Op::BitAnd, SCRATCH_WORDS - 1);
        let cell = Place::element(scratch, index.plus(TUNING_WORDS));
        let semantics = self.dispatch_wide();
        let body = match kind {
            StressKind::Pair(first, second) => [first, second]
                .map(|op| {
                    atomic(
                        op,
                        cell.clone(),
                        vec![round.clone(); op.operands()],
                        semantics,
                        None,
                    )
                })
                .to_vec(),
            StressKind::Chase { stride } => {
                let (var, loaded) = self.var(Type::U32);
                vec![
                    atomic(AtomicOp::Load, cell, [], semantics, Some(var)),
                    Stmt::assign(at_var, address.plus(loaded.plus(stride))),
                ]
            }
        };
        out.push(Stmt::repeat(round_var, rounds, body));
    }
}

fn atomic(
    op: AtomicOp,
    place: Place,
    operands: impl Into<Vec<Expr>>,
    semantics: Semantics,
    result: Option<VarId>,
) -> Stmt {
    Stmt::Atomic(Atomic {
        op,
        place,
        operands: operands.into(),
        semantics,
        result,
    })
}

fn ledger_hash(value: Expr) -> Expr {
    let (ty, unsigned) = (value.ty, value.ty.scalar.with_sign(false));
    let high = value
        .clone()
        .convert(unsigned)
        .with(Op::UShiftRight, 15)
        .convert(ty.scalar);
    value
        .with(Op::BitXor, high)
        .with(Op::IMul, Expr::literal(ty, Pattern::LEDGER_FACTOR))
}

fn updated(update: Update, old: Expr, value: Expr) -> Expr {
    let ty = old.ty;
    let number = |value: u32| Expr::literal(ty, value.into());
    match update {
        Update::Integer(op) => old.with(op, value),
        Update::WrapUp(bound) => Expr::select(
            old.clone().with(Op::UGreaterEqual, number(bound)),
            number(0),
            old.with(Op::IAdd, number(1)),
        ),
        Update::WrapDown(bound) => {
            let wraps = old
                .clone()
                .with(Op::IEqual, number(0))
                .with(Op::Or, old.clone().with(Op::UGreater, number(bound)));
            Expr::select(wraps, number(bound), old.with(Op::ISub, number(1)))
        }
        Update::Float(Packing::F32, op) => old
            .apply(Op::BitsFloat)
            .with(op, value)
            .apply(Op::FloatBits),
        Update::Float(Packing::F16x2, op) => old
            .apply(Op::UnpackHalves)
            .with(op, value)
            .apply(Op::PackHalves),
        Update::Float(Packing::F32x2, op) => {
            let floats = old.apply(Op::UnpackWords).apply(Op::BitsFloat);
            floats
                .with(op, value)
                .apply(Op::FloatBits)
                .apply(Op::PackWords)
        }
    }
}
