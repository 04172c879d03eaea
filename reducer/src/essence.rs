//! Which of a reduced case's traits its failure needs.
//!
//! Nothing can be taken out of such a case, but an operation may be there only to show that another
//! went wrong. Whether any other would do as well is found by trying.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ir::cause::{Weight, weight};
use ir::visit::Access;
use ir::{Case, Expr, MemoryId, Op, Program, Root, Scalar, Stmt};

use crate::traits::{expression_trait, is_wide_shift, of_statements, title, traits};
use crate::zeros::is_folded_zero;
use crate::{Candidate, Failure, Judge};

/// Unlike one another, and with a second operand under which little of the first is lost.
const STAND_INS: &[(Op, u64)] = &[
    (Op::UDiv, 7),
    (Op::BitCount, 0),
    (Op::UShiftRight, 1),
    (Op::BitXor, 0x5555_5555),
    (Op::BitNot, 0),
    (Op::UFindMsb, 0),
    (Op::BitReverse, 0),
    (Op::BitOr, 0x10),
    (Op::IMul, 3),
    (Op::UMax, 1),
    (Op::ISub, 1),
    (Op::URem, 7),
];
const COMPARISONS: &[Op] = &[
    Op::ULess,
    Op::UGreater,
    Op::IEqual,
    Op::INotEqual,
    Op::ULessEqual,
    Op::UGreaterEqual,
];
/// So many stand-ins must fail. One or two could each have a bug of their own.
const ENOUGH: usize = 3;

/// The operation that stands for its family, whose members compilers lower through the same code.
fn head_of_family(op: Op) -> Option<Op> {
    Some(match op {
        Op::URem | Op::SDiv | Op::SRem | Op::SMod => Op::UDiv,
        Op::BitAnd | Op::BitOr | Op::BitNot => Op::BitXor,
        Op::SExtract => Op::UExtract,
        Op::SMulHigh => Op::UMulHigh,
        _ => return None,
    })
}

/// `op` on unsigned versions of the operands.
fn with_operands(op: Op, operands: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let mut operands = operands.into_iter().peekable();
    let first = operands.peek()?.ty;
    let first = first.of(if first.scalar.is_integer() {
        first.scalar.with_sign(false)
    } else {
        Scalar::U32
    });
    let slots = op.row().operands.iter();
    let args = slots.map(|slot| Some(operands.next()?.coerce(slot.resolve(first))));
    Some(Expr::op(op, args.collect::<Option<Vec<_>>>()?))
}

/// The case with something else for each operation of that name.
fn replaced(case: &Case, name: &str, other: impl Fn(&Expr) -> Option<Expr>) -> Option<Candidate> {
    let mut changed = case.clone();
    changed.program.rewrite_expressions(|expr| {
        if expr.as_op().is_some()
            && expression_trait(&case.program, expr).as_deref() == Some(name)
            && let Some(other) = other(expr)
        {
            *expr = other.coerce(expr.ty);
        }
    });
    changed.prune();
    Candidate::new(changed).filter(|candidate| !traits(&candidate.case.program).contains(name))
}

fn stand_ins<'a>(case: &'a Case, name: &'a str) -> impl Iterator<Item = Candidate> + 'a {
    let unary = STAND_INS.iter().filter_map(move |&(op, second)| {
        replaced(case, name, |expr| {
            let first = expr.args.iter().find(|arg| arg.as_literal().is_none())?;
            let second = Expr::literal(first.ty.of(Scalar::U32), second);
            with_operands(op, [first.clone(), second]).filter(|_| expr.ty.scalar != Scalar::Bool)
        })
    });
    let both_ways = COMPARISONS.iter().flat_map(|&op| [(op, false), (op, true)]);
    let comparing = both_ways.filter_map(move |(op, swapped)| {
        replaced(case, name, |expr| {
            let mut operands = expr.args.clone();
            operands.rotate_left(swapped.into());
            with_operands(op, operands).filter(|_| expr.ty.scalar == Scalar::Bool)
        })
    });
    unary.chain(comparing)
}

/// Whether so many of the candidates fail.
fn fail(
    judge: &mut impl Judge,
    candidates: impl Iterator<Item = Candidate>,
    enough: usize,
) -> bool {
    let candidates: Vec<_> = candidates
        .filter(|candidate| judge.can_run(&candidate.case))
        .collect();
    let (mut failures, mut left) = (0, candidates.len());
    for batch in candidates.chunks(judge.width()) {
        if failures >= enough || failures + left < enough {
            break;
        }
        failures += judge.judge(batch).into_iter().flatten().count();
        left -= batch.len();
    }
    failures >= enough
}

/// The statements through which values flow into a memory.
fn feeding(program: &Program, memory: MemoryId) -> Vec<&Stmt> {
    let mut live = HashSet::from([Root::Memory(memory)]);
    loop {
        let feeds = |stmt: &&Stmt| {
            let mut feeds = match stmt {
                Stmt::Return(value) => value.is_some(),
                Stmt::Call { function, .. } => {
                    let mut params = program[*function].params.iter();
                    params.any(|param| live.contains(&Root::Var(param.var)))
                }
                _ => false,
            };
            stmt.each_mention(&mut |root, access, _| {
                feeds |= access != Access::Read && live.contains(&root)
            });
            feeds
        };
        let statements: Vec<_> = program.statements().into_iter().filter(feeds).collect();
        let before = live.len();
        for stmt in &statements {
            stmt.each_mention(&mut |root, _, _| live.extend([root]));
        }
        if live.len() == before {
            return statements;
        }
    }
}

pub struct Essence {
    pub traits: Vec<String>,
    pub title: String,
}

/// A case's operations, by the name of their trait.
type Operations = BTreeMap<String, Op>;

impl Essence {
    pub fn of(reduced: &Candidate, failure: Failure, judge: &mut impl Judge) -> Self {
        let program = &reduced.case.program;
        let mut needed = traits(program);
        let operations = drop_replaceable(&mut needed, reduced, judge);
        let beyond_flow = needed.iter().filter(|name| weight(name) != Weight::Flow);
        // A bug that needs much is too fragile for a trial to tell anything.
        let is_fragile = beyond_flow.count() > 1;
        if let Some((memory, _)) = failure.word {
            drop_ballast(&mut needed, &operations, program, memory);
        }
        let family = |name: &String| {
            let head = operations.get(name).and_then(|&op| head_of_family(op));
            let head = head.filter(|&head| {
                // These differ only in sign, and then a trial passes mostly for its other values.
                let is_twin = matches!(head, Op::UExtract | Op::UMulHigh);
                is_fragile
                    || needed.len() > 1 && (is_twin || fails_as(head, name, &reduced.case, judge))
            });
            head.map_or(name.clone(), |head| format!("{head:?}"))
        };
        let mut traits: BTreeSet<_> = needed.iter().map(family).collect();
        if program.launch.total_invocations() > 1 {
            name_race(&mut traits);
        }
        Self {
            traits: traits.into_iter().collect(),
            title: title(&needed),
        }
    }
}

/// Drops the operations in whose place others fail too.
fn drop_replaceable(
    needed: &mut BTreeSet<String>,
    reduced: &Candidate,
    judge: &mut impl Judge,
) -> Operations {
    let (case, program) = (&reduced.case, &reduced.case.program);
    let mut operations = Operations::new();
    for expr in program.expressions() {
        let name = expression_trait(program, expr).filter(|name| needed.contains(name));
        if let (Some(name), Some(op), false) = (name, expr.as_op(), is_folded_zero(expr)) {
            // An operation that goes wrong all by itself is a bug of its own, whatever else does.
            let is_alone = needed.len() == 1;
            if operations.insert(name.clone(), op).is_none()
                && !is_alone
                && (is_wide_shift(expr)
                    || judge.keep_going(reduced) && fail(judge, stand_ins(case, &name), ENOUGH))
            {
                needed.remove(&name);
            }
        }
    }
    operations
}

/// Where the wrong value comes through an operation that nothing can stand in for, code that
/// does not feed it is ballast: it only steers the optimiser, and any would do.
fn drop_ballast(
    needed: &mut BTreeSet<String>,
    operations: &Operations,
    program: &Program,
    wrong: MemoryId,
) {
    let feeding = feeding(program, wrong);
    let is_ballast = |stmt: &&Stmt| {
        stmt.blocks().is_empty()
            && !stmt.is_jump()
            && !matches!(stmt, Stmt::Call { .. })
            && !feeding.iter().any(|own| std::ptr::eq(*own, *stmt))
    };
    let has_ballast = program.statements().iter().any(is_ballast);
    let on_the_way = of_statements(program, feeding);
    let is_suspect = |name: &String| {
        needed.contains(name) && operations.contains_key(name) && weight(name) == Weight::Telling
    };
    if has_ballast && on_the_way.iter().any(is_suspect) {
        needed.retain(|name| on_the_way.contains(name) && weight(name) != Weight::Flow);
    }
}

/// Names atomics that fail only beside other invocations by the one that is not atomic. Any partner
/// would do, so the reducer has made that an addition.
fn name_race(traits: &mut BTreeSet<String>) {
    if traits.remove("atomic Max") {
        traits.insert("atomic Min".into());
    }
    if traits
        .iter()
        .filter(|name| name.starts_with("atomic "))
        .count()
        > 1
    {
        traits.remove("atomic Add");
    }
}

/// Whether the case fails with `head` for each operation of that name.
fn fails_as(head: Op, name: &str, case: &Case, judge: &mut impl Judge) -> bool {
    let like = replaced(case, name, |expr| {
        let ones = Expr::literal(expr.ty, u64::MAX);
        with_operands(head, expr.args.iter().cloned().chain([ones]))
    });
    fail(judge, like.into_iter(), 1)
}
