//! Inlining functions, and thinning their signatures.

use std::collections::HashMap;

use ir::visit::{each_statement, each_statement_mut, rewrite_statements};
use ir::{Arg, Block, Case, FunctionId, Program, Root, Stmt, VarId};

use crate::edit::{Edits, replace_statement};
use crate::trace::Trace;

/// A call as its function's body, with variables of its own. Early returns only set the result.
pub fn inlined(program: &mut Program, call: &Stmt) -> Block {
    let Stmt::Call {
        function,
        args,
        result,
    } = call
    else {
        return vec![call.clone()];
    };
    let function = program[*function].clone();
    let mut own: Vec<VarId> = function.params.iter().map(|param| param.var).collect();
    each_statement(&function.body, &mut |stmt| {
        stmt.each_mention(&mut |root, _, _| match root {
            Root::Var(var) if !program[var].private && !own.contains(&var) => own.push(var),
            _ => {}
        });
    });
    let mut names: HashMap<_, _> = own
        .into_iter()
        .zip((program.vars.len()..).map(VarId))
        .collect();
    let mut copies: Vec<_> = names
        .iter()
        .map(|(old, new)| (*new, program[*old].clone()))
        .collect();
    copies.sort_by_key(|(new, _)| *new);
    program.vars.extend(copies.into_iter().map(|(_, var)| var));

    let mut block = Block::new();
    for (arg, param) in args.iter().zip(&function.params) {
        match arg {
            Arg::Value(value) => block.push(Stmt::assign(names[&param.var], value.clone())),
            Arg::Pointer(var) => drop(names.insert(param.var, *var)),
        }
    }
    let mut body = function.body;
    each_statement_mut(&mut body, &mut |stmt| {
        stmt.rename(|var| *names.get(&var).unwrap_or(&var), |memory| memory)
    });
    rewrite_statements(&mut body, &mut |stmt, out| match stmt {
        Stmt::Return(value) => out.extend(
            result
                .zip(value)
                .map(|(var, value)| Stmt::assign(var, value)),
        ),
        other => out.push(other),
    });
    [block, body].concat()
}

pub fn inline<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for (at, stmt) in case.program.statements().into_iter().enumerate() {
        if let Stmt::Call { .. } = stmt {
            edits.add("with the call inlined", move |case| {
                let body = inlined(&mut case.program, stmt);
                replace_statement(&mut case.program, at, body);
            });
        }
    }
}

fn each_call(
    program: &mut Program,
    id: FunctionId,
    change: impl Fn(&mut Vec<Arg>, &mut Option<VarId>),
) {
    program.each_statement_mut(|stmt| match stmt {
        Stmt::Call {
            function,
            args,
            result,
        } if *function == id => change(args, result),
        _ => {}
    });
}

pub fn simplify<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for (index, function) in case.program.functions.iter().enumerate() {
        let id = FunctionId(index);
        for position in 0..function.params.len() {
            edits.add("with one parameter fewer", move |case| {
                case.program[id].params.remove(position);
                each_call(&mut case.program, id, |args, _| drop(args.remove(position)));
            });
        }
        if function.result.is_some() {
            edits.add("with the function giving no result", move |case| {
                case.program[id].result = None;
                each_call(&mut case.program, id, |_, result| *result = None);
                each_statement_mut(&mut case.program[id].body, &mut |stmt| {
                    if let Stmt::Return(value) = stmt {
                        *value = None;
                    }
                });
            });
        }
    }
}
