//! Narrowing types across the whole program.

use ir::visit::PartMut;
use ir::{Case, Expr, ExprKind, Op, Program, Root, Scalar, Shape, Type, VarId};

use crate::edit::Edits;
use crate::trace::Trace;

fn map_shape(shape: &mut Shape, map: &impl Fn(Type) -> Type) {
    match shape {
        Shape::Value(ty) => *ty = map(*ty),
        Shape::Array(element, _) => map_shape(element, map),
        Shape::Struct(members) => members.iter_mut().for_each(|member| map_shape(member, map)),
    }
}

/// Calls `change` on the path of every place in a variable.
fn each_path(program: &mut Program, change: impl Fn(VarId, &mut Vec<Expr>)) {
    program.rewrite_expressions(|expr| {
        if let ExprKind::Load(Root::Var(var)) = expr.kind {
            change(var, &mut expr.args);
        }
    });
    program.each_statement_mut(|stmt| {
        for part in stmt.parts_mut() {
            if let PartMut::Place(
                ir::Place {
                    root: Root::Var(var),
                    path,
                },
                _,
            ) = part
            {
                change(*var, path);
            }
        }
    });
}

/// Changes every type. Where that makes no sense, the validator says so.
fn retype(program: &mut Program, component: usize, map: impl Fn(Type) -> Type) {
    program
        .vars
        .iter_mut()
        .for_each(|var| map_shape(&mut var.shape, &map));
    program
        .functions
        .iter_mut()
        .for_each(|function| function.result = function.result.map(&map));
    program
        .constants
        .iter_mut()
        .for_each(|constant| constant.scalar = map(constant.scalar.into()).scalar);
    let writable = program
        .memories
        .iter_mut()
        .filter(|memory| memory.space != ir::Space::Uniform);
    writable.for_each(|memory| memory.element = map(memory.element));
    let memories = program.memories.clone();
    program.rewrite_expressions(|expr| {
        let ty = map(expr.ty);
        expr.ty = ty;
        match expr.kind {
            ExprKind::Literal(value) => *expr = Expr::literal(ty, value),
            ExprKind::Load(Root::Memory(memory)) => {
                *expr = Expr {
                    ty: memories[memory.0].element,
                    ..expr.clone()
                }
                .coerce(ty);
            }
            ExprKind::Compose if !ty.is_vector() => {
                *expr = expr.args.swap_remove(component.min(expr.args.len() - 1))
            }
            ExprKind::Convert | ExprKind::Swizzle(_) | ExprKind::Op(Op::Any | Op::All)
                if expr.args[0].ty == ty =>
            {
                *expr = expr.args.swap_remove(0);
            }
            ExprKind::Op(Op::PackWords | Op::UnpackWords)
                if !expr.args[0].ty.is_vector() || ty.scalar.bits() == 32 =>
            {
                *expr = expr.args.swap_remove(0).coerce(ty);
            }
            _ => {}
        }
    });
}

pub fn scalarise(program: &mut Program, component: usize) {
    let vars = program.vars.clone();
    each_path(program, |var, path| {
        let mut shape = vars[var.0].shape.clone();
        path.retain(|index| {
            let keep = shape.as_value().is_none();
            shape = shape.part(index.as_literal().unwrap_or(0) as usize);
            keep
        });
    });
    retype(program, component, Type::component);
}

pub fn replace_scalars(program: &mut Program, map: impl Fn(Scalar) -> Scalar) {
    retype(program, 0, |ty| ty.of(map(ty.scalar)));
}

pub fn narrow<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for component in 0..4 {
        edits.add("with scalars in place of vectors", move |case| {
            scalarise(&mut case.program, component)
        });
    }
    edits.add("with 32-bit types", |case| {
        replace_scalars(&mut case.program, |scalar| match scalar {
            Scalar::F16 => Scalar::F32,
            _ if scalar.is_integer() => Scalar::U32.with_sign(scalar.is_signed()),
            _ => scalar,
        });
    });
    edits.add("with unsigned types", |case| {
        replace_scalars(&mut case.program, |scalar| {
            if scalar.is_signed() {
                scalar.with_sign(false)
            } else {
                scalar
            }
        });
    });
    for (index, var) in case.program.vars.iter().enumerate() {
        let id = VarId(index);
        // One part of an array or struct stands in for all of it.
        let parts = if matches!(var.shape, Shape::Struct(_)) {
            var.shape.parts()
        } else {
            var.shape.parts().min(1)
        };
        for part in 0..parts as usize {
            edits.add(
                "with one element in place of the array, struct or vector",
                move |case| {
                    case.program[id].shape = var.shape.part(part);
                    each_path(&mut case.program, |var, path| {
                        drop(path.drain(..usize::from(var == id).min(path.len())))
                    });
                },
            );
        }
    }
}
