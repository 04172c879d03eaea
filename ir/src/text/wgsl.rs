//! WGSL. Its atomics are relaxed and it has no fences, which changes no result.

use std::collections::BTreeSet;

use super::{Dialect, Printer, unsigned};
use crate::visit::each_statement;
use crate::{
    Atomic, AtomicOp, Barrier, Builtin, Classes, Expr, ExprKind, Loop, MemoryId, Op, Pattern,
    Program, Scalar, Scope, Shape, Space, Stmt, SwitchCase, Type, VarId,
};

pub(super) struct Wgsl;

impl Wgsl {
    /// The builtins that a body uses, itself or through calls. They are passed down as parameters,
    /// since a private copy would not count as uniform.
    fn builtins(&self, program: &Program, body: usize) -> BTreeSet<&'static str> {
        let mut used = BTreeSet::new();
        let body = program
            .functions
            .get(body)
            .map_or(&program.main, |function| &function.body);
        each_statement(body, &mut |stmt| {
            if let Stmt::Call { function, .. } = stmt {
                used.extend(self.builtins(program, function.0));
            }
            for expr in stmt.exprs() {
                expr.each(&mut |expr| {
                    if let ExprKind::Builtin(builtin) = expr.kind {
                        used.insert(self.builtin(builtin));
                    }
                });
            }
        });
        used
    }

    /// `atomicCompareExchangeWeak` may fail though the values are equal; then it is tried again.
    fn compare_exchange(&self, printer: &mut Printer, stmt: &Stmt, atomic: &Atomic) {
        let declared = atomic
            .result
            .filter(|&var| printer.declarations.declares(stmt, var));
        declared
            .into_iter()
            .for_each(|var| printer.statement_line(printer.declare(var, None)));
        printer.open("");
        printer.line(format!(
            "let cell = &{};",
            printer.place(atomic.place.root, &atomic.place.path)
        ));
        printer.line(format!(
            "let wanted = {};",
            printer.expr(&atomic.operands[0])
        ));
        printer.line(format!(
            "let compared = {};",
            printer.expr(&atomic.operands[1])
        ));
        printer.open("loop");
        printer.line("let tried = atomicCompareExchangeWeak(cell, compared, wanted);");
        if let Some(var) = atomic.result {
            printer.line(format!(
                "{} = tried.old_value;",
                printer.place(crate::Root::Var(var), &[])
            ));
        }
        printer.line("if (tried.exchanged || tried.old_value != compared) { break; }");
        printer.close("}");
        printer.close("}");
    }
}

impl Dialect for Wgsl {
    fn value_type(&self, Type { scalar, width }: Type) -> String {
        let name = format!("{scalar:?}").to_lowercase();
        if width == 1 {
            name
        } else {
            format!("vec{width}<{name}>")
        }
    }

    fn array_type(&self, element: &str, length: u32) -> String {
        format!("array<{element}, {length}>")
    }

    fn literal(&self, scalar: Scalar, value: u64) -> String {
        match scalar {
            Scalar::Bool => (value != 0).to_string(),
            Scalar::F32 => format!("{:?}f", f64::from_bits(value)),
            Scalar::I32 if value == scalar.sign_bit() => "i32(-2147483648)".into(),
            Scalar::I32 => format!("{}i", value as i32),
            _ => unsigned(value) + "u",
        }
    }

    fn builtin(&self, builtin: Builtin) -> &'static str {
        match builtin {
            Builtin::LocalIndex => "local_invocation_index",
            Builtin::LocalId(_) => "local_invocation_id",
            Builtin::GlobalId(_) => "global_invocation_id",
            Builtin::WorkgroupId(_) => "workgroup_id",
            Builtin::NumWorkgroups(_) => "num_workgroups",
            _ => unreachable!("WGSL programs have no other builtins once lowered"),
        }
    }

    fn spelling(&self, op: Op, first: Type) -> &'static str {
        match op {
            Op::And if !first.is_vector() => "{0} && {1}",
            Op::Or if !first.is_vector() => "{0} || {1}",
            _ => op
                .row()
                .wgsl
                .expect("WGSL programs use only rows that WGSL has"),
        }
    }

    fn zero(&self, printer: &Printer, shape: &Shape) -> String {
        format!("{}()", printer.shape(shape))
    }

    fn zeroes_variables(&self) -> bool {
        true
    }

    fn declaration(
        &self,
        name: &str,
        ty: &str,
        value: Option<&str>,
        fixed: bool,
        terse: bool,
    ) -> String {
        match value {
            None => format!("var {name}: {ty}"),
            Some(value) if terse => {
                format!("{} {name} = {value}", if fixed { "let" } else { "var" })
            }
            Some(value) => format!("var {name}: {ty} = {value}"),
        }
    }

    fn pointer(&self) -> (&'static str, &'static str) {
        ("*", "&")
    }

    fn element(&self, printer: &Printer, memory: MemoryId, index: &str) -> String {
        format!("{}[{index}]", printer.program[memory].name(memory))
    }

    fn is_atomic(&self, printer: &Printer, memory: MemoryId) -> bool {
        printer.atomic_memories.contains(&memory)
    }

    fn hidden_arguments(&self, printer: &Printer, function: usize) -> Vec<String> {
        self.builtins(printer.program, function)
            .into_iter()
            .map(String::from)
            .collect()
    }

    fn globals(&self, printer: &mut Printer) {
        let program = printer.program;
        for (index, constant) in program.constants.iter().enumerate() {
            let spelt = |value: u32| self.literal(constant.scalar, value.into());
            let (ty, value) = (
                self.value_type(constant.scalar.into()),
                spelt(constant.value),
            );
            printer.line(match constant.default {
                Some(default) => format!(
                    "@id({index}) override c{index}: {ty} = {}; // set to {value}",
                    spelt(default)
                ),
                None => format!("const c{index} = {value};"),
            });
        }
        for (id, memory) in program.memory_ids().zip(&program.memories) {
            let (name, mut element) = (memory.name(id), self.value_type(memory.element));
            if self.is_atomic(printer, id) {
                element = format!("atomic<{element}>");
            }
            let (bound, sized) = (
                format!("@group(0) @binding({})", id.0),
                self.array_type(&element, memory.length),
            );
            printer.line(match memory.space {
                Space::Workgroup => format!("var<workgroup> {name}: {sized};"),
                Space::Uniform => format!("{bound} var<uniform> {name}: {sized};"),
                Space::ReadOnly => format!("{bound} var<storage, read> {name}: array<{element}>;"),
                _ => format!("{bound} var<storage, read_write> {name}: array<{element}>;"),
            });
        }
        for (index, members) in printer.structs.clone().into_iter().enumerate() {
            let members: Vec<_> = members
                .iter()
                .zip(0..)
                .map(|(member, at)| format!("m{at}: {}", printer.shape(member)))
                .collect();
            printer.line(format!("struct S{index} {{ {} }}", members.join(", ")));
        }
        for var in (0..program.vars.len())
            .map(VarId)
            .filter(|&var| program[var].private)
        {
            printer.statement_line(
                printer
                    .declare(var, None)
                    .replacen("var", "var<private>", 1),
            );
        }
    }

    fn function(&self, printer: &mut Printer, index: usize) {
        let program = printer.program;
        let builtins = self.builtins(program, index).into_iter().map(|name| {
            (
                name,
                if name == self.builtin(Builtin::LocalIndex) {
                    "u32"
                } else {
                    "vec3<u32>"
                },
            )
        });
        let Some(function) = program.functions.get(index) else {
            let [x, y, z] = program.launch.size;
            let x = program
                .width
                .map_or(x.to_string(), |id| format!("c{}", id.0));
            let params: Vec<_> = builtins
                .map(|(name, ty)| format!("@builtin({name}) {name}: {ty}"))
                .collect();
            printer.line(format!("@compute @workgroup_size({x}, {y}, {z})"));
            return printer.open(format!("fn main({})", params.join(", ")));
        };
        // A parameter cannot be written, so one that is gets a copy.
        let mut copies = Vec::new();
        let params = function.params.iter().map(|param| {
            let (id, ty) = (param.var.0, printer.shape(&program[param.var].shape));
            if param.pointer {
                format!("v{id}: ptr<function, {ty}>")
            } else if printer.declarations.of(param.var).writes > 0 {
                copies.push(format!("var v{id} = given{id};"));
                format!("given{id}: {ty}")
            } else {
                format!("v{id}: {ty}")
            }
        });
        let params: Vec<_> = params
            .chain(builtins.map(|(name, ty)| format!("{name}: {ty}")))
            .collect();
        let result = function
            .result
            .map(|ty| format!(" -> {}", self.value_type(ty)))
            .unwrap_or_default();
        printer.open(format!("fn f{index}({}){result}", params.join(", ")));
        copies.into_iter().for_each(|copy| printer.line(copy));
    }

    fn case(&self, mut labels: Vec<String>, default: bool) -> String {
        if labels.is_empty() {
            return "default:".into();
        }
        labels.extend(default.then(|| "default".into()));
        format!("case {}:", labels.join(", "))
    }

    fn case_end(&self, _: &SwitchCase) -> Option<&'static str> {
        None
    }

    fn open_loop(&self, printer: &mut Printer, looped: &Loop, step: Option<String>) {
        let finished = format!("!{}", printer.operand(&looped.test));
        printer.open("loop");
        if !looped.tests_last {
            printer.line(format!("if ({finished}) {{ break; }}"));
        }
        printer.block(&looped.body);
        printer.open("continuing");
        step.into_iter()
            .for_each(|step| printer.statement_line(step));
        if looped.tests_last {
            printer.line(format!("break if {finished};"));
        }
        printer.close("}");
        printer.close("}");
    }

    fn prefers_open_loop(&self, program: &Program, looped: &Loop) -> bool {
        looped
            .counter
            .as_ref()
            .is_some_and(|counter| !program[counter.var].terse)
    }

    fn barrier(
        &self,
        printer: &mut Printer,
        Barrier {
            execution,
            semantics,
        }: Barrier,
    ) {
        if execution != Some(Scope::Workgroup) {
            return;
        }
        // A barrier that lacks a class or half of the order may rely on fences around it.
        let whole =
            semantics.order == crate::Order::AcquireRelease && semantics.scope >= Scope::Workgroup;
        let classes = if whole && !printer.has_fences {
            semantics.classes
        } else {
            Classes::BOTH
        };
        if classes.workgroup {
            printer.line("workgroupBarrier();");
        }
        if classes.storage {
            printer.line("storageBarrier();");
        }
    }

    fn atomic(&self, printer: &mut Printer, stmt: &Stmt, atomic: &Atomic) {
        let Atomic {
            op,
            place,
            operands,
            result,
            ..
        } = atomic;
        let one = [Expr::literal(printer.program.load(place.clone()).ty, 1)];
        let (op, operands) = match op {
            AtomicOp::CompareExchange => return self.compare_exchange(printer, stmt, atomic),
            AtomicOp::Increment => (AtomicOp::Add, &one[..]),
            AtomicOp::Decrement => (AtomicOp::Sub, &one[..]),
            _ => (*op, &operands[..]),
        };
        let args = [
            vec![format!("&{}", printer.place(place.root, &place.path))],
            printer.arguments(operands),
        ]
        .concat();
        let call = format!("atomic{op:?}({})", args.join(", "));
        printer.statement_line(match result {
            Some(var) => printer.set(stmt, *var, &call),
            None if op == AtomicOp::Load => format!("_ = {call}"),
            None => call,
        });
    }

    fn special(&self, printer: &Printer, stmt: &Stmt) -> String {
        let Stmt::Pattern(Pattern::UniformLoad { place, .. }) = stmt else {
            unreachable!("WGSL programs have no subgroup operations")
        };
        format!(
            "workgroupUniformLoad(&{})",
            printer.place(place.root, &place.path)
        )
    }
}
