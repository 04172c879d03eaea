//! Shrinking the launch, and turning settings off.

use ir::{Builtin, Case, Expr, ExprKind, MemoryModel, Program, Root, Scope, Stmt};

use crate::edit::Edits;
use crate::trace::Trace;

fn replace_builtins(program: &mut Program, replace: impl Fn(Builtin) -> Option<Expr>) {
    program.rewrite_expressions(|expr| {
        if let Some(replacement) = match expr.kind {
            ExprKind::Builtin(builtin) => replace(builtin),
            _ => None,
        } {
            *expr = replacement;
        }
    });
}

pub fn workgroups<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let launch = case.program.launch;
    edits.add("dispatched once", |case| case.program.launch.passes = 1);
    // The one workgroup that is left keeps the data of the one that went wrong.
    let culprit = trace
        .culprit()
        .map(|invocation| invocation / launch.invocations());
    for workgroup in culprit
        .into_iter()
        .chain(0..launch.workgroup_count().min(3))
    {
        edits.add("with one workgroup", move |case| {
            case.program.launch.workgroups = [1; 3];
            replace_builtins(&mut case.program, |builtin| match builtin {
                Builtin::WorkgroupIndex => Some(workgroup.into()),
                Builtin::GlobalIndex => {
                    Some(Expr::from(Builtin::LocalIndex).plus(workgroup * launch.invocations()))
                }
                _ => None,
            });
        });
    }
    edits.add("with two workgroups", |case| {
        case.program.launch.workgroups = [2, 1, 1]
    });
}

pub fn one_invocation<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let lanes = case.program.launch.invocations();
    let culprit = trace.culprit().map(|invocation| invocation % lanes);
    for lane in culprit
        .into_iter()
        .chain([0, lanes - 1])
        .filter(|_| lanes > 1)
    {
        edits.add("with one invocation", move |case| {
            case.program.launch.size = [1; 3];
            replace_builtins(&mut case.program, |builtin| {
                (builtin == Builtin::LocalIndex).then(|| lane.into())
            });
        });
    }
}

pub fn fewer_invocations<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let ([x, y, z], lanes) = (case.program.launch.size, case.program.launch.invocations());
    // Just over a power of two is the least that spans two subgroups.
    let mut sizes: Vec<_> = [
        1,
        2,
        3,
        4,
        5,
        8,
        9,
        16,
        17,
        32,
        33,
        64,
        65,
        lanes / 2,
        lanes,
    ]
    .map(|lanes| [lanes, 1, 1])
    .into();
    if y * z > 1 {
        sizes.extend([
            [1, 2, 1],
            [1, 1, 2],
            [2, 2, 1],
            [x, y, 1],
            [x, 1, z],
            [x / 2, y, z],
            [x, y / 2, z],
        ]);
    }
    for size in sizes {
        edits.add(
            format!(
                "with a workgroup of {} by {} by {}",
                size[0], size[1], size[2]
            ),
            move |case| case.program.launch.size = size,
        );
    }
    // A cell at a constant index may be one that a vanished invocation wrote.
    for fewer in [2, 5, 9, 33].into_iter().filter(|&fewer| fewer < lanes) {
        edits.add(format!("with a workgroup of {fewer}"), move |case| {
            case.program.launch.size = [fewer, 1, 1];
            case.program.rewrite_expressions(|expr| {
                if let (ExprKind::Load(Root::Memory(_)), [index]) = (&expr.kind, &mut expr.args[..])
                    && index
                        .as_literal()
                        .is_some_and(|index| (fewer..lanes).contains(&(index as u32)))
                {
                    *index = (fewer - 1).into();
                }
            });
        });
    }
    // The invocations that matter may be the last ones.
    let skipped = trace.culprit().map_or(0, |invocation| invocation % lanes) / 2 * 2;
    edits.add("without its first invocations", move |case| {
        case.program.launch.size = [lanes - skipped, 1, 1];
        replace_builtins(&mut case.program, |builtin| {
            (builtin == Builtin::LocalIndex).then(|| Expr::from(builtin).plus(skipped))
        });
    });
}

pub fn without_memory_model(program: &mut Program) {
    program.options.model = MemoryModel::Glsl450;
    program.each_statement_mut(|stmt| {
        use ir::Pattern as P;
        let scope = match stmt {
            Stmt::Barrier(ir::Barrier { semantics, .. })
            | Stmt::Atomic(ir::Atomic { semantics, .. })
            | Stmt::Pattern(
                P::AtomicLoop { semantics, .. }
                | P::Ticket { semantics, .. }
                | P::Ledger(ir::Atomic { semantics, .. })
                | P::SubgroupFold(ir::Atomic { semantics, .. }),
            ) => &mut semantics.scope,
            Stmt::Pattern(P::Publish { scope, fenced, .. }) => {
                *fenced = true;
                scope
            }
            _ => return,
        };
        if *scope == Scope::QueueFamily {
            *scope = Scope::Device;
        }
    });
}

pub fn settings<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    edits.add("with its variables in SSA form", |case| {
        case.program.options.ssa = true
    });
    edits.add("without the Vulkan memory model", |case| {
        without_memory_model(&mut case.program)
    });
    edits.add("without maximal reconvergence", |case| {
        case.program.options.maximal_reconvergence = false
    });
    edits.add("with no required subgroup size", |case| {
        case.program.launch.subgroup_size = None
    });
    edits.add("with its zeros written out", |case| {
        crate::traits::spell_out_zeros(&mut case.program)
    });
    edits.add("with short declarations", |case| {
        case.program
            .vars
            .iter_mut()
            .for_each(|var| var.terse = true);
        crate::traits::spell_out_zeros(&mut case.program);
    });
    edits.add("with no private variables", |case| {
        case.program
            .vars
            .iter_mut()
            .for_each(|var| var.private = false)
    });
    for id in case.program.memory_ids() {
        edits.add(
            "with a descriptor in place of the device address",
            move |case| case.program[id].by_address = false,
        );
        edits.add("with the workgroup memory not zeroed", move |case| {
            case.program[id].zeroed = false
        });
        edits.add("with the memory not aliased", move |case| {
            case.program[id].alias_of = None
        });
        if case.program[id].space != ir::Space::Workgroup {
            edits.add("with the buffer not coherent", move |case| {
                case.program[id].coherent = false
            });
        } else {
            edits.add("with a buffer in place of workgroup memory", move |case| {
                let memory = &mut case.program[id];
                *memory = ir::Memory {
                    space: ir::Space::Storage,
                    zeroed: false,
                    coherent: false,
                    ..memory.clone()
                };
            });
        }
    }
}
