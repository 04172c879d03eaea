//! Shortening the way from a wrong value to the results, and shrinking buffers and inputs.

use ir::visit::{Access, Part, each_statement_mut, rewrite_statements};
use ir::{
    Block, Builtin, Case, Expr, ExprKind, Memory, Op, Place, Program, Root, Scalar, Space, Stmt,
    Type,
};

use crate::edit::{Edits, replace_statement};
use crate::trace::Trace;

/// Stores a value straight to a new result buffer, in place of all other stores to the results.
pub fn expose<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let program = &case.program;
    for (at, stmt) in program.statements().into_iter().enumerate() {
        for part in stmt.parts() {
            match part {
                Part::Expr(value) => {
                    let mut values = Vec::new();
                    value.each(&mut |inner| {
                        let reads_input = matches!(inner.kind, ExprKind::Load(Root::Memory(m)) if !program[m].space.is_writable());
                        if !inner.args.is_empty() && !reads_input && inner.kind != ExprKind::Convert {
                            values.push(inner);
                        }
                    });
                    for value in values.into_iter().take(3) {
                        add_exposure(edits, at, Block::new(), value.clone(), false);
                    }
                    add_exposure(edits, at, Block::new(), value.clone(), true);
                }
                Part::Place(place, _) => {
                    for index in place.path.iter().filter(|index| index.as_op().is_some()) {
                        add_exposure(edits, at, Block::new(), index.clone(), false);
                    }
                }
                Part::Var(var, Access::Write)
                    if stmt.blocks().is_empty() && program[*var].shape.as_value().is_some() =>
                {
                    add_exposure(edits, at, vec![stmt.clone()], program.load(*var), false);
                }
                _ => {}
            }
        }
    }
}

/// A new result buffer, and a store to the invocation's own element of it. With `adds`, every
/// round of a loop counts, and not only the last.
pub fn store_as_result(program: &mut Program, value: Expr, adds: bool) -> (ir::MemoryId, Stmt) {
    let scalar = match value.ty.scalar {
        float if float.is_float() => Scalar::I32,
        narrow if narrow.bits() < 32 => Scalar::U32.with_sign(narrow.is_signed()),
        other => other,
    };
    let (element, launch) = (
        scalar.vector(value.ty.width.next_power_of_two()),
        program.launch,
    );
    let index = match (launch.total_invocations(), launch.workgroup_count()) {
        (1, _) => 0.into(),
        (_, 1) => Builtin::LocalIndex.into(),
        _ => Builtin::GlobalIndex.into(),
    };
    let result = program.add_memory(Memory::new(
        Space::Storage,
        element,
        launch.total_invocations(),
    ));
    let (place, mut value) = (Place::element(result, index), value.coerce(element));
    if adds {
        value = place.clone().load(element).with(Op::IAdd, value);
    }
    (result, Stmt::assign(place, value))
}

fn add_exposure(edits: &mut Edits, at: usize, before: Block, value: Expr, adds: bool) {
    edits.add("storing another value", move |case| {
        let program = &mut case.program;
        let (result, store) = store_as_result(program, value.clone(), adds);
        replace_statement(program, at, [before.clone(), vec![store]].concat());
        drop_unread_stores(program, result);
    });
}

fn drop_unread_stores(program: &mut Program, kept: ir::MemoryId) {
    let mut read = vec![kept];
    for stmt in program.statements() {
        let own = if let Stmt::Assign { place, .. } = stmt {
            place.memory()
        } else {
            None
        };
        stmt.each_mention(&mut |root, access, _| match root {
            Root::Memory(memory) if access != Access::Write && Some(memory) != own => {
                read.push(memory)
            }
            _ => {}
        });
    }
    let unread = |stmt: &Stmt| matches!(stmt, Stmt::Assign { place, .. } if place.memory().is_some_and(|memory| !read.contains(&memory)));
    for body in program.bodies_mut() {
        rewrite_statements(body, &mut |stmt, out| {
            out.extend((!unread(&stmt)).then_some(stmt))
        });
    }
}

/// Puts an assigned value where it is used.
pub fn forward<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for (at, stmt) in case.program.statements().into_iter().enumerate() {
        let Stmt::Assign { place, value } = stmt else {
            continue;
        };
        edits.add("with a value put where it is used", move |case| {
            let mut next = 0;
            let mut written_again = false;
            for body in case.program.bodies_mut() {
                each_statement_mut(body, &mut |later| {
                    next += 1;
                    if next <= at + 1 || written_again {
                        return;
                    }
                    for expr in later.exprs_mut() {
                        expr.rewrite(&mut |expr| {
                            if expr.loads(place) {
                                *expr = value.clone();
                            }
                        });
                    }
                    later.each_mention(&mut |root, access, _| {
                        written_again |= root == place.root && access != Access::Read
                    });
                });
            }
            replace_statement(&mut case.program, at, Block::new());
        });
    }
}

pub fn shrink<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let program = &case.program;
    edits.add("with only the words that it uses", move |case| {
        for id in program.memory_ids().filter(|&id| !program.is_aliased(id)) {
            let touched = |index: u32| trace.touched(id, index);
            let memory = &mut case.program[id];
            memory.length = (0..memory.length)
                .rfind(|&index| touched(index))
                .map_or(1, |last| last + 1);
            if let Some(words) = case.inputs[0].0.get_mut(id.0) {
                words.truncate(memory.words() as usize);
                let elements = words.chunks_mut(memory.element.words() as usize).zip(0..);
                elements
                    .filter(|(_, index)| !touched(*index))
                    .for_each(|(element, _)| element.fill(0));
            }
        }
    });
    for id in program.memory_ids() {
        // Cells at constant indices can move to the front.
        let first = (0..program[id].length)
            .find(|&index| trace.touched(id, index))
            .unwrap_or(0);
        edits.add("with its cells at the buffer's start", move |case| {
            move_to_front(case, id, first)
        });

        let words = case.inputs[0].words(id).len();
        for (range, mask) in [
            (0..words, 0),
            (0..words, 1),
            (0..words, 0xff),
            (words / 2..words, 0),
            (0..words / 2, 0),
        ] {
            edits.add("with smaller inputs", move |case| {
                let given = case.inputs[0]
                    .0
                    .get_mut(id.0)
                    .into_iter()
                    .flat_map(|words| &mut words[range.clone()]);
                given.for_each(|word| *word &= mask);
            });
        }
    }
}

fn move_to_front(case: &mut Case, memory: ir::MemoryId, first: u32) {
    let lower = |index: &mut Expr| {
        let moved = |literal: &Expr| {
            Some(Expr::literal(
                Type::U32,
                literal.as_literal()?.checked_sub(first.into())?,
            ))
        };
        let sum = (index.as_op() == Some(Op::IAdd))
            .then(|| moved(&index.args[1]).map(|rest| index.args[0].clone().plus(rest)));
        if let Some(lowered) = moved(index).or(sum.flatten()) {
            *index = lowered;
        }
    };
    case.program.rewrite_expressions(|expr| {
        if expr.kind == ExprKind::Load(Root::Memory(memory)) {
            lower(&mut expr.args[0]);
        }
    });
    case.program.each_statement_mut(|stmt| {
        for part in stmt.parts_mut() {
            match part {
                ir::visit::PartMut::Place(place, _) if place.root == Root::Memory(memory) => {
                    lower(&mut place.path[0])
                }
                _ => {}
            }
        }
    });
    case.program[memory].length -= first;
    let dropped = (first * case.program[memory].element.words()) as usize;
    if let Some(words) = case.inputs[0].0.get_mut(memory.0) {
        words.drain(..dropped.min(words.len()));
    }
}
