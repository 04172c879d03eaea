//! GLSL and WGSL, as people write them. One printer serves both; a [`Dialect`] holds what differs.

mod glsl;
mod statements;
mod wgsl;

use std::collections::BTreeSet;

use crate::declarations::Declarations;
use crate::{
    Atomic, Barrier, Builtin, Expr, ExprKind, Loop, MemoryId, Op, Program, Root, Scalar, Shape,
    Stmt, SwitchCase, Type, VarId, lower,
};

/// A valid program as a GLSL compute shader.
pub fn glsl(program: &Program) -> String {
    Printer::print(&lower::for_vulkan(program), &glsl::Glsl)
}

/// A program that passes [`Program::validate_for_webgpu`] as WGSL. An override's ID is its constant's.
pub fn wgsl(program: &Program) -> String {
    Printer::print(&lower::for_webgpu(program), &wgsl::Wgsl)
}

trait Dialect {
    fn value_type(&self, ty: Type) -> String;
    fn array_type(&self, element: &str, length: u32) -> String;
    fn literal(&self, scalar: Scalar, value: u64) -> String;
    fn builtin(&self, builtin: Builtin) -> &'static str;
    fn spelling(&self, op: Op, first: Type) -> &'static str;
    fn zero(&self, printer: &Printer, shape: &Shape) -> String;
    /// Whether a variable with no initialiser starts as zero.
    fn zeroes_variables(&self) -> bool;
    /// Declares a name; `fixed` says that nothing writes it again.
    fn declaration(
        &self,
        name: &str,
        ty: &str,
        value: Option<&str>,
        fixed: bool,
        terse: bool,
    ) -> String;
    /// How a function names what a pointer parameter points to, and how a caller points to a variable.
    fn pointer(&self) -> (&'static str, &'static str);
    fn element(&self, printer: &Printer, memory: MemoryId, index: &str) -> String;
    /// Whether plain loads and stores of this memory must be spelt as atomics.
    fn is_atomic(&self, printer: &Printer, memory: MemoryId) -> bool;
    /// Arguments that a call passes besides its own.
    fn hidden_arguments(&self, printer: &Printer, function: usize) -> Vec<String>;

    fn globals(&self, printer: &mut Printer);
    /// Opens the `index`th body of [`Program::bodies`].
    fn function(&self, printer: &mut Printer, index: usize);
    fn case(&self, labels: Vec<String>, default: bool) -> String;
    /// What ends a case's body.
    fn case_end(&self, case: &SwitchCase) -> Option<&'static str>;
    /// A loop that is not a plain `for` or `while`. Its counter is set already.
    fn open_loop(&self, printer: &mut Printer, looped: &Loop, step: Option<String>);
    /// Whether a loop that tests first is still written as [`Self::open_loop`] does.
    fn prefers_open_loop(&self, program: &Program, looped: &Loop) -> bool;
    fn barrier(&self, printer: &mut Printer, barrier: Barrier);
    fn atomic(&self, printer: &mut Printer, stmt: &Stmt, atomic: &Atomic);
    /// The value that a statement of this language alone gives its result.
    fn special(&self, printer: &Printer, stmt: &Stmt) -> String;
}

struct Printer<'a> {
    program: &'a Program,
    dialect: &'a dyn Dialect,
    declarations: Declarations<'a>,
    atomic_memories: BTreeSet<MemoryId>,
    has_fences: bool,
    /// The struct types, inner before outer.
    structs: Vec<&'a [Shape]>,
    text: String,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn print(program: &'a Program, dialect: &'a dyn Dialect) -> String {
        let mut structs = Vec::new();
        program
            .vars
            .iter()
            .for_each(|var| collect_structs(&var.shape, &mut structs));
        let mut this = Self {
            program,
            dialect,
            declarations: Declarations::new(program),
            atomic_memories: program.atomic_memories(),
            has_fences: program.statements().iter().any(|stmt| {
                matches!(
                    stmt,
                    Stmt::Barrier(Barrier {
                        execution: None,
                        ..
                    })
                )
            }),
            structs,
            text: String::new(),
            depth: 0,
        };
        dialect.globals(&mut this);
        for (index, body) in program.bodies().enumerate() {
            this.line("");
            dialect.function(&mut this, index);
            for var in this.declarations.locals(index) {
                if this.declarations.of(var).declared_by.is_none() {
                    let declaration = this.declare(var, None);
                    this.statement_line(declaration);
                }
            }
            this.block(body);
            this.close("}");
        }
        this.text
    }

    fn line(&mut self, line: impl AsRef<str>) {
        if !line.as_ref().is_empty() {
            self.text.extend(std::iter::repeat_n("  ", self.depth));
        }
        self.text.extend([line.as_ref(), "\n"]);
    }

    fn statement_line(&mut self, statement: String) {
        self.line(statement + ";");
    }

    fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.depth += 1;
    }

    fn close(&mut self, tail: impl AsRef<str>) {
        self.depth -= 1;
        self.line(tail);
    }

    fn shape(&self, shape: &Shape) -> String {
        match shape {
            Shape::Value(ty) => self.dialect.value_type(*ty),
            Shape::Array(element, length) => self.dialect.array_type(&self.shape(element), *length),
            Shape::Struct(members) => {
                format!(
                    "S{}",
                    self.structs
                        .iter()
                        .position(|known| known == members)
                        .unwrap_or(0)
                )
            }
        }
    }

    fn is_pointer(&self, var: VarId) -> bool {
        let mut params = self
            .program
            .functions
            .iter()
            .flat_map(|function| &function.params);
        params.any(|param| param.var == var && param.pointer)
    }

    fn place(&self, root: Root, path: &[Expr]) -> String {
        let var = match root {
            Root::Memory(memory) => {
                return self.dialect.element(self, memory, &self.expr(&path[0]));
            }
            Root::Var(var) => var,
        };
        let mut text = match self.dialect.pointer().0 {
            "" => format!("v{}", var.0),
            _ if !self.is_pointer(var) => format!("v{}", var.0),
            dereference => format!("({dereference}v{})", var.0),
        };
        let mut shape = self.program[var].shape.clone();
        for index in path {
            let literal = index.as_literal().map(|index| index as usize);
            text += &match (&shape, literal) {
                (Shape::Struct(_), Some(member)) => format!(".m{member}"),
                (Shape::Value(_), Some(component)) => format!(".{}", AXES[component]),
                _ => format!("[{}]", self.expr(index)),
            };
            shape = shape.part(literal.unwrap_or(0));
        }
        text
    }

    fn expr(&self, expr: &Expr) -> String {
        let Expr { ty, kind, args } = expr;
        let construct = |parts: String| format!("{}({parts})", self.dialect.value_type(*ty));
        match kind {
            ExprKind::Literal(value) if ty.is_vector() => {
                construct(self.dialect.literal(ty.scalar, *value))
            }
            ExprKind::Literal(value) => self.dialect.literal(ty.scalar, *value),
            ExprKind::Constant(constant) => format!("c{}", constant.0),
            ExprKind::Builtin(builtin) => match (self.dialect.builtin(*builtin), builtin.axis()) {
                (name, Some(axis)) => format!("{name}.{}", AXES[usize::from(axis)]),
                (name, None) => name.into(),
            },
            ExprKind::Load(root @ Root::Memory(memory))
                if self.dialect.is_atomic(self, *memory) =>
            {
                format!("atomicLoad(&{})", self.place(*root, args))
            }
            ExprKind::Load(root) => self.place(*root, args),
            ExprKind::Op(op) | ExprKind::Guarded(op) => {
                let spelling = self.dialect.spelling(*op, args[0].ty);
                let spell = |arg| {
                    if spelling.ends_with(')') {
                        self.argument(arg)
                    } else {
                        self.operand(arg)
                    }
                };
                let typed = self.with_types(spelling, args[0].ty, *ty);
                args.iter()
                    .zip(["{0}", "{1}", "{2}", "{3}"])
                    .fold(typed, |text, (arg, slot)| text.replace(slot, &spell(arg)))
            }
            ExprKind::Convert | ExprKind::Compose => construct(self.arguments(args).join(", ")),
            ExprKind::Swizzle(components) => {
                let letters: String = components
                    .iter()
                    .map(|&component| AXES[usize::from(component)])
                    .collect();
                format!("{}.{letters}", self.operand(&args[0]))
            }
        }
    }

    fn with_types(&self, template: &str, first: Type, result: Type) -> String {
        template
            .replace("{T}", &self.dialect.value_type(first))
            .replace("{R}", &self.dialect.value_type(result))
    }

    /// The spelling of an expression that is written with an operator.
    fn operator(&self, expr: &Expr) -> Option<&'static str> {
        Some(self.dialect.spelling(expr.as_op()?, expr.args[0].ty))
            .filter(|spelling| !spelling.ends_with(')'))
    }

    /// An expression that can stand beside an operator. Neither language's precedence is relied on.
    fn operand(&self, expr: &Expr) -> String {
        let text = self.expr(expr);
        if self.operator(expr).is_some() || text.starts_with('-') {
            format!("({text})")
        } else {
            text
        }
    }

    /// An expression that can stand in a list, where WGSL would take `a < b, c > d` for a template.
    fn argument(&self, expr: &Expr) -> String {
        let angled = self
            .operator(expr)
            .is_some_and(|spelling| spelling.contains('<'));
        if angled {
            self.operand(expr)
        } else {
            self.expr(expr)
        }
    }

    fn arguments(&self, exprs: &[Expr]) -> Vec<String> {
        exprs.iter().map(|expr| self.argument(expr)).collect()
    }
}

const AXES: [char; 4] = ['x', 'y', 'z', 'w'];

fn collect_structs<'a>(shape: &'a Shape, structs: &mut Vec<&'a [Shape]>) {
    match shape {
        Shape::Value(_) => {}
        Shape::Array(element, _) => collect_structs(element, structs),
        Shape::Struct(members) => {
            members
                .iter()
                .for_each(|member| collect_structs(member, structs));
            if !structs.contains(&members.as_slice()) {
                structs.push(members);
            }
        }
    }
}

/// Small numbers in decimal, bit patterns in hexadecimal.
fn unsigned(value: u64) -> String {
    if value < 4096 {
        value.to_string()
    } else {
        format!("{value:#x}")
    }
}
