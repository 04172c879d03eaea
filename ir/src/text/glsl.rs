//! Vulkan's GLSL.

use std::collections::BTreeSet;

use super::{Dialect, Printer, unsigned};
use crate::{
    Atomic, AtomicOp, Barrier, Builtin, Classes, Expr, Feature, Loop, MemoryId, MemoryModel, Op,
    Order, Program, Scalar, Scan, Scope, Semantics, Shape, Space, Stmt, SubgroupOp, SwitchCase,
    Type, VarId, needs,
};

pub(super) struct Glsl;

impl Dialect for Glsl {
    fn value_type(&self, Type { scalar, width }: Type) -> String {
        let (name, prefix) = match scalar {
            Scalar::Bool => ("bool", "b"),
            Scalar::U8 => ("uint8_t", "u8"),
            Scalar::I8 => ("int8_t", "i8"),
            Scalar::U16 => ("uint16_t", "u16"),
            Scalar::I16 => ("int16_t", "i16"),
            Scalar::U32 => ("uint", "u"),
            Scalar::I32 => ("int", "i"),
            Scalar::U64 => ("uint64_t", "u64"),
            Scalar::I64 => ("int64_t", "i64"),
            Scalar::F16 => ("float16_t", "f16"),
            Scalar::F32 => ("float", ""),
        };
        if width == 1 {
            name.into()
        } else {
            format!("{prefix}vec{width}")
        }
    }

    fn array_type(&self, element: &str, length: u32) -> String {
        // The outermost size comes first.
        let (base, inner) = element.split_at(element.find('[').unwrap_or(element.len()));
        format!("{base}[{length}]{inner}")
    }

    fn literal(&self, scalar: Scalar, value: u64) -> String {
        let signed = scalar.sign_extend(value);
        let cast = |text: String| format!("{}({text})", self.value_type(scalar.into()));
        match scalar {
            Scalar::Bool => (value != 0).to_string(),
            Scalar::F32 => format!("{:?}", f64::from_bits(value)),
            Scalar::F16 => format!("{:?}hf", f64::from_bits(value)),
            Scalar::U32 => unsigned(value) + "u",
            Scalar::U64 => unsigned(value) + "ul",
            Scalar::I32 | Scalar::I64 if value == scalar.sign_bit() => {
                cast(self.literal(scalar.with_sign(false), value))
            }
            Scalar::I32 => signed.to_string(),
            Scalar::I64 => format!("{signed}l"),
            Scalar::I8 | Scalar::I16 => cast(signed.to_string()),
            Scalar::U8 | Scalar::U16 => cast(value.to_string()),
        }
    }

    fn builtin(&self, builtin: Builtin) -> &'static str {
        match builtin {
            Builtin::LocalIndex => "gl_LocalInvocationIndex",
            Builtin::LocalId(_) => "gl_LocalInvocationID",
            Builtin::GlobalId(_) => "gl_GlobalInvocationID",
            Builtin::WorkgroupId(_) => "gl_WorkGroupID",
            Builtin::NumWorkgroups(_) => "gl_NumWorkGroups",
            Builtin::SubgroupId => "gl_SubgroupID",
            Builtin::SubgroupLane => "gl_SubgroupInvocationID",
            Builtin::SubgroupSize => "gl_SubgroupSize",
            _ => unreachable!("derived builtins are lowered first"),
        }
    }

    fn spelling(&self, op: Op, first: Type) -> &'static str {
        op.row()
            .glsl_vector
            .filter(|_| first.is_vector())
            .unwrap_or(op.row().glsl)
    }

    fn zero(&self, printer: &Printer, shape: &Shape) -> String {
        if let Shape::Value(ty) = shape {
            return printer.expr(&Expr::literal(*ty, 0));
        }
        let parts: Vec<_> = (0..shape.parts())
            .map(|part| self.zero(printer, &shape.part(part as usize)))
            .collect();
        format!("{}({})", printer.shape(shape), parts.join(", "))
    }

    fn zeroes_variables(&self) -> bool {
        false
    }

    fn declaration(&self, name: &str, ty: &str, value: Option<&str>, _: bool, _: bool) -> String {
        format!("{ty} {name} = {}", value.unwrap_or_default())
    }

    fn pointer(&self) -> (&'static str, &'static str) {
        ("", "")
    }

    fn element(&self, printer: &Printer, memory: MemoryId, index: &str) -> String {
        let declared = &printer.program[memory];
        format!(
            "{}{}[{index}]",
            declared.name(memory),
            if declared.by_address { ".at" } else { "" }
        )
    }

    fn is_atomic(&self, _: &Printer, _: MemoryId) -> bool {
        false
    }

    fn hidden_arguments(&self, _: &Printer, _: usize) -> Vec<String> {
        Vec::new()
    }

    fn globals(&self, printer: &mut Printer) {
        let program = printer.program;
        printer.line("#version 450");
        let mut extensions: BTreeSet<_> = needs::features(program)
            .into_iter()
            .filter_map(extension)
            .collect();
        if program
            .statements()
            .into_iter()
            .any(|stmt| plain_spelling(program, stmt) == Some(false))
        {
            extensions.insert("GL_KHR_memory_scope_semantics");
        }
        extensions
            .iter()
            .for_each(|name| printer.line(format!("#extension {name} : require")));
        if program.options.model.is_vulkan() {
            printer.line("#pragma use_vulkan_memory_model");
        }
        let [x, y, z] = program.launch.size;
        printer.line(format!(
            "layout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;"
        ));
        if let Some(id) = program.width {
            printer.line(format!("layout(local_size_x_id = {}) in;", id.0));
        }
        for (index, constant) in program.constants.iter().enumerate() {
            let layout = constant
                .default
                .map(|_| format!("layout(constant_id = {index}) "))
                .unwrap_or_default();
            let value = self.literal(
                constant.scalar,
                constant.default.unwrap_or(constant.value).into(),
            );
            let given = self.literal(constant.scalar, constant.value.into());
            let note = constant
                .default
                .map(|_| format!(" // specialised to {given}"))
                .unwrap_or_default();
            printer.line(format!(
                "{layout}const {} c{index} = {value};{note}",
                self.value_type(constant.scalar.into())
            ));
        }
        program
            .memory_ids()
            .for_each(|id| printer.line(memory(program, id)));
        for (index, members) in printer.structs.clone().into_iter().enumerate() {
            let members: String = members
                .iter()
                .zip(0..)
                .map(|(member, at)| format!(" {} m{at};", printer.shape(member)))
                .collect();
            printer.line(format!("struct S{index} {{{members} }};"));
        }
        for var in (0..program.vars.len())
            .map(VarId)
            .filter(|&var| program[var].private)
        {
            printer.statement_line(printer.declare(var, None));
        }
        let helpers = program.expressions().into_iter().filter_map(|expr| {
            Some(printer.with_types(expr.as_op()?.row().glsl_helper?, expr.args[0].ty, expr.ty))
        });
        helpers
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(|helper| printer.line(helper));
    }

    fn function(&self, printer: &mut Printer, index: usize) {
        let program = printer.program;
        let Some(function) = program.functions.get(index) else {
            let maximal = program.options.maximal_reconvergence;
            return printer.open(if maximal {
                "void main() [[maximally_reconverges]]"
            } else {
                "void main()"
            });
        };
        let params = function.params.iter().map(|param| {
            let mode = if param.pointer { "inout " } else { "" };
            format!(
                "{mode}{} v{}",
                printer.shape(&program[param.var].shape),
                param.var.0
            )
        });
        let result = function
            .result
            .map_or("void".into(), |ty| self.value_type(ty));
        printer.open(format!(
            "{result} f{index}({})",
            params.collect::<Vec<_>>().join(", ")
        ));
    }

    fn case(&self, labels: Vec<String>, default: bool) -> String {
        let labels = labels.iter().map(|label| format!("case {label}:"));
        labels
            .chain(default.then(|| "default:".into()))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn case_end(&self, case: &SwitchCase) -> Option<&'static str> {
        let ends = case.body.last().is_some_and(Stmt::is_jump);
        (!ends).then_some(if case.falls_through {
            "// falls through"
        } else {
            "break;"
        })
    }

    fn open_loop(&self, printer: &mut Printer, looped: &Loop, step: Option<String>) {
        printer.open("do");
        printer.block(&looped.body);
        let step = step.map(|step| step + ", ").unwrap_or_default();
        printer.close(format!("}} while ({step}{});", printer.expr(&looped.test)));
    }

    fn prefers_open_loop(&self, _: &Program, _: &Loop) -> bool {
        false
    }

    fn barrier(&self, printer: &mut Printer, barrier: Barrier) {
        let (memory_scope, ordering) = (
            scope(barrier.semantics.scope),
            ordering(printer.program, barrier.semantics),
        );
        printer.line(match barrier.execution {
            _ if barrier == Barrier::covering(Classes::WORKGROUP) => "barrier();".into(),
            Some(execution) => format!(
                "controlBarrier({}, {memory_scope}, {ordering});",
                scope(execution)
            ),
            None => format!("memoryBarrier({memory_scope}, {ordering});"),
        });
    }

    fn atomic(&self, printer: &mut Printer, stmt: &Stmt, atomic: &Atomic) {
        let Atomic {
            op,
            place,
            operands,
            semantics,
            result,
        } = atomic;
        let (program, ty) = (printer.program, printer.program.load(place.clone()).ty);
        let mut args = vec![printer.place(place.root, &place.path)];
        let name = match op {
            AtomicOp::Increment | AtomicOp::Decrement => {
                args.push(printer.expr(&Expr::number(
                    ty,
                    if *op == AtomicOp::Increment { 1 } else { -1 },
                )));
                "Add".into()
            }
            AtomicOp::Sub => {
                args.push(format!("-{}", printer.operand(&operands[0])));
                "Add".into()
            }
            _ => {
                args.extend(printer.arguments(operands).into_iter().rev());
                if *op == AtomicOp::CompareExchange {
                    "CompSwap".into()
                } else {
                    format!("{op:?}")
                }
            }
        };
        if plain_spelling(program, stmt) == Some(false) {
            args.extend([scope(semantics.scope), ordering(program, *semantics)]);
            args.extend(
                (*op == AtomicOp::CompareExchange)
                    .then(|| ordering(program, semantics.on_failure())),
            );
        }
        let call = format!("atomic{name}({})", args.join(", "));
        printer.statement_line(result.map_or(call.clone(), |var| printer.set(stmt, var, &call)));
    }

    fn special(&self, printer: &Printer, stmt: &Stmt) -> String {
        let Stmt::Subgroup {
            op, value, lane, ..
        } = stmt
        else {
            unreachable!("patterns are lowered first")
        };
        let mut args = printer.expr(value);
        if op.takes_ballot() {
            args = format!("subgroupBallot({args})");
        }
        args.extend(lane.iter().map(|lane| format!(", {}", printer.expr(lane))));
        let scan = |scan| {
            if scan == Scan::Reduce {
                String::new()
            } else {
                format!("{scan:?}")
            }
        };
        match *op {
            SubgroupOp::Elect => "subgroupElect()".into(),
            SubgroupOp::Ballot => args + ".x",
            SubgroupOp::BallotBit => format!("subgroupBallotBitExtract({args})"),
            SubgroupOp::BallotLowest => format!("subgroupBallotFindLSB({args})"),
            SubgroupOp::BallotHighest => format!("subgroupBallotFindMSB({args})"),
            SubgroupOp::BallotCount(how) => format!("subgroupBallot{}BitCount({args})", scan(how)),
            SubgroupOp::Broadcast(from) => format!("subgroupBroadcast({args}, {from}u)"),
            SubgroupOp::Arithmetic(op, how) => {
                format!(
                    "subgroup{}{}({args})",
                    scan(how),
                    op.row().subgroup.map_or("", |form| form.glsl)
                )
            }
            named => format!("subgroup{named:?}({args})"),
        }
    }
}

/// For a barrier or an atomic, whether core GLSL can say it without scopes and semantics.
fn plain_spelling(program: &Program, stmt: &Stmt) -> Option<bool> {
    match stmt {
        Stmt::Barrier(barrier) => Some(*barrier == Barrier::covering(Classes::WORKGROUP)),
        Stmt::Atomic(Atomic { op, semantics, .. }) => Some(
            *semantics == Semantics::relaxed(program.options.model.dispatch_scope())
                && !matches!(op, AtomicOp::Load | AtomicOp::Store),
        ),
        _ => None,
    }
}

fn scope(scope: Scope) -> String {
    format!("gl_Scope{scope:?}")
}

/// The storage and order arguments.
fn ordering(program: &Program, Semantics { order, classes, .. }: Semantics) -> String {
    let storage = match (classes.workgroup, classes.storage) {
        (false, false) => "gl_StorageSemanticsNone",
        (true, false) => "gl_StorageSemanticsShared",
        (false, true) => "gl_StorageSemanticsBuffer",
        (true, true) => "gl_StorageSemanticsShared | gl_StorageSemanticsBuffer",
    };
    let publishes = program.options.model == MemoryModel::VulkanPerBarrier;
    let flag = |test: fn(Order) -> bool, text| if publishes && test(order) { text } else { "" };
    let available = flag(Order::releases, " | gl_SemanticsMakeAvailable");
    format!(
        "{storage}, gl_Semantics{order:?}{available}{}",
        flag(Order::acquires, " | gl_SemanticsMakeVisible")
    )
}

fn memory(program: &Program, id: MemoryId) -> String {
    let (memory, binding) = (&program[id], id.0);
    let (name, ty, length) = (
        memory.name(id),
        Glsl.value_type(memory.element),
        memory.length,
    );
    let qualifier = match (memory.space, memory.coherent, program.options.model) {
        (Space::ReadOnly, ..) => "readonly ",
        (_, true, MemoryModel::VulkanPerBarrier) => "nonprivate ",
        (_, true, _) => "coherent ",
        _ => "",
    };
    let note = memory
        .alias_of
        .map(|of| format!(" // the same memory as {}", program[of].name(of)));
    let declaration = match memory.space {
        Space::Workgroup if program.has_explicit_layout() => {
            let offset = program.workgroup_offset(id);
            format!("shared B{binding} {{ layout(offset = {offset}) {ty} {name}[{length}]; }};")
        }
        Space::Workgroup => format!(
            "shared {ty} {name}[{length}]{};",
            if memory.zeroed { " = {}" } else { "" }
        ),
        Space::Uniform => {
            format!("layout(binding = {binding}) uniform B{binding} {{ {ty} {name}[{length}]; }};")
        }
        Space::Push => {
            format!("layout(push_constant) uniform B{binding} {{ {ty} {name}[{length}]; }};")
        }
        _ if memory.by_address => format!(
            "layout(buffer_reference, std430) {qualifier}buffer A{binding} {{ {ty} at[]; }};\n\
             layout(binding = {binding}) readonly buffer B{binding} {{ A{binding} {name}; }};"
        ),
        _ => format!(
            "layout(binding = {binding}) {qualifier}buffer B{binding} {{ {ty} {name}[]; }};"
        ),
    };
    declaration + &note.unwrap_or_default()
}

fn extension(feature: Feature) -> Option<&'static str> {
    Some(match feature {
        Feature::Int8 | Feature::Int16 | Feature::Int64 | Feature::Float16 => {
            "GL_EXT_shader_explicit_arithmetic_types"
        }
        Feature::BufferInt64Atomics | Feature::SharedInt64Atomics => "GL_EXT_shader_atomic_int64",
        Feature::BufferFloatAdd | Feature::SharedFloatAdd => "GL_EXT_shader_atomic_float",
        Feature::MemoryModel | Feature::DeviceScope => "GL_KHR_memory_scope_semantics",
        Feature::DeviceAddress => "GL_EXT_buffer_reference",
        Feature::ExplicitLayout => "GL_EXT_shared_memory_block",
        Feature::ZeroInitialise => "GL_EXT_null_initializer",
        Feature::MaximalReconvergence => "GL_EXT_maximal_reconvergence",
        Feature::SubgroupExtendedTypes => "GL_EXT_shader_subgroup_extended_types_int64",
        Feature::SubgroupBasic => "GL_KHR_shader_subgroup_basic",
        Feature::SubgroupVote => "GL_KHR_shader_subgroup_vote",
        Feature::SubgroupArithmetic => "GL_KHR_shader_subgroup_arithmetic",
        Feature::SubgroupBallot => "GL_KHR_shader_subgroup_ballot",
        Feature::SubgroupShuffle => "GL_KHR_shader_subgroup_shuffle",
        Feature::SubgroupShuffleRelative => "GL_KHR_shader_subgroup_shuffle_relative",
        Feature::SubgroupSizeControl => return None,
    })
}
