//! The kernel that runs many instances of a test at once, and where it leaves their outcomes.

use ir::{
    AtomicOp, Barrier, Block, Builtin, Classes, Constant, ConstantId, Expr, ExprKind, MemoryId,
    Needs, Op, Order, Scalar, Scope, Semantics, Space, Stmt, Type,
};

use super::Case;
use super::kernel::{Buffer, Kernel, atomic, load, permute, store};
use super::test::{Observed, Outcome};
use super::tuning::Tuning;
use super::variant::{Access, Accesses, Instruction, Placement};
use crate::rng::Rng;

/// Each thread adds this to what it read, so that a thread that never ran is not taken for one
/// that read zeros.
pub(super) const RAN: u32 = 1 << 8;

/// Where the instances' locations lie in one memory.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    instances: u32,
    locations: u32,
    stride: u32,
    offset: u32,
    scatter: [u32; 2],
}

impl Layout {
    pub fn words(self) -> u32 {
        self.instances * self.stride * if self.offset == 0 { self.locations } else { 1 }
    }

    /// The cell that is `position`th in memory among those of a location.
    pub fn slot(self, location: usize, position: Expr) -> Expr {
        let apart = match self.offset {
            0 => self.instances * self.stride,
            offset => offset,
        };
        position.times(self.stride).plus(location as u32 * apart)
    }

    pub fn cell(self, location: usize, instance: Expr) -> Expr {
        let position = permute(instance, self.scatter[location], 0, self.instances);
        self.slot(location, position)
    }
}

/// The buffers that the test and the tally share.
impl Case {
    pub(super) fn layout(&self) -> Layout {
        Layout {
            instances: self.tuning.instances(),
            locations: self.test.locations() as u32,
            stride: self.tuning.stride,
            offset: self.tuning.offset,
            scatter: self.tuning.scatter,
        }
    }

    /// The locations whose storage cells the test writes. From workgroup memory, it copies out
    /// only those that are observed.
    pub(super) fn stored_locations(&self) -> Vec<usize> {
        let in_storage = self.variant.placement != Placement::Workgroup;
        let all = 0..self.test.locations();
        all.filter(|&location| in_storage || self.test.weight(Observed::Final(location)) > 0)
            .collect()
    }

    pub(super) fn cells(&self) -> Buffer {
        Buffer::zeroed("cells", self.layout().words())
    }

    /// By thread and instance.
    pub(super) fn reads(&self) -> Buffer {
        let threads = self.test.threads.len() as u32;
        Buffer::zeroed("reads", threads * self.tuning.instances())
    }

    pub(super) fn arrivals(&self) -> Option<Buffer> {
        (self.tuning.spin > 0).then(|| Buffer::zeroed("arrivals", 1))
    }

    pub(super) fn round(&self) -> Option<Buffer> {
        (self.tuning.shuffle > 0).then(|| Buffer::zeroed("round", 1))
    }
}

/// One thread of one instance, as an invocation plays it.
struct Role {
    instructions: Vec<Instruction>,
    /// For each access: its cell, its value, and its weight in the outcome.
    operands: Vec<[Expr; 3]>,
    /// Where its reads go.
    report: Expr,
    /// The sum of what it has read.
    read: Expr,
}

pub(super) struct Builder<'a> {
    case: &'a Case,
    pub tuning: Tuning,
    pub kernel: Kernel,
    /// The workgroup's number, after shuffling.
    pub group: Expr,
    size: Expr,
}

pub(super) fn build(case: &Case) -> Kernel {
    let tuning = case.tuning;
    let mut builder = Builder {
        case,
        tuning,
        kernel: Kernel::default(),
        group: Builtin::WorkgroupId(0).into(),
        size: Expr::leaf(Type::U32, ExprKind::Constant(ConstantId(0))),
    };
    let program = &mut builder.kernel.program;
    program.options.model = case.model;
    program.launch.size[0] = tuning.workgroup_size;
    program.launch.workgroups[0] = tuning.workgroups + tuning.stressing();
    program.width = Some(ConstantId(0));
    program.constants.push(Constant {
        scalar: Scalar::U32,
        value: tuning.workgroup_size,
        default: Some(1),
    });

    let mut main = Block::new();
    builder.shuffle(&mut main);
    let testing = builder.testing();
    if tuning.stressing() == 0 {
        main.extend(testing);
    } else {
        main.push(Stmt::If {
            condition: builder.group.clone().with(Op::ULess, tuning.workgroups),
            then: testing,
            otherwise: builder.stress(tuning.beside),
        });
    }
    builder.kernel.program.main = main;
    builder.kernel
}

impl Builder<'_> {
    fn shuffle(&mut self, out: &mut Block) {
        let Some(round) = self.case.round() else {
            return;
        };
        let count = self.kernel.program.launch.workgroup_count();
        let mut rng = Rng::new(self.tuning.shuffle.into());
        let mut order: Vec<u32> = (0..count).collect();
        for last in 1..count {
            order.swap(last as usize, rng.range(0, last) as usize);
        }
        let round = self.kernel.bind(round, Space::ReadOnly);
        let order = (self.kernel).bind(Buffer::holding("order", order), Space::ReadOnly);
        let turned = self.group.clone().plus(load(round, 0));
        self.group = (self.kernel).keep(load(order, turned.with(Op::URem, count)), out);
    }

    pub fn global(&self, group: Expr, local: Expr) -> Expr {
        group.with(Op::IMul, self.size.clone()).plus(local)
    }

    fn semantics(&self, order: Order) -> Semantics {
        let (scope, classes) = match self.case.variant.placement {
            Placement::Across => (self.case.model.dispatch_scope(), Classes::STORAGE),
            Placement::Within => (Scope::Workgroup, Classes::STORAGE),
            Placement::Workgroup => (Scope::Workgroup, Classes::WORKGROUP),
        };
        match order {
            Order::Relaxed => Semantics::relaxed(scope),
            _ => Semantics {
                scope,
                order,
                classes,
            },
        }
    }

    fn barrier(&self) -> Stmt {
        Stmt::Barrier(Barrier::covering(self.semantics(Order::Acquire).classes))
    }

    fn storage(&mut self) -> MemoryId {
        let cells = self.kernel.bind(self.case.cells(), Space::Storage);
        self.kernel.program[cells].coherent = true;
        cells
    }

    /// What the testing workgroups do. All addresses are worked out first, so that nothing stands
    /// between the accesses.
    fn testing(&mut self) -> Block {
        let (case, own) = (self.case, Expr::from(Builtin::LocalIndex));
        let (mut out, mut layout) = (Block::new(), case.layout());
        let in_workgroup = case.variant.placement == Placement::Workgroup;
        let memory = if in_workgroup {
            layout.instances = self.tuning.workgroup_size;
            let room = Needs::WORKGROUP_BYTES / 4 / layout.locations / layout.instances;
            layout.stride = layout.stride.min(room);
            layout.offset = layout.offset.min(layout.stride - 1);
            let memory = self.kernel.shared(layout.words());
            let clear = |location| store(memory, layout.slot(location, own.clone()), 0);
            out.extend((0..case.test.locations()).map(clear));
            out.push(self.barrier());
            memory
        } else {
            self.storage()
        };
        let threads = case.variant.instructions(&case.test).into_iter().zip(0..);
        let mut roles: Vec<_> = threads
            .map(|(instructions, thread)| self.role(instructions, thread, layout, &mut out))
            .collect();
        self.pair_up(&mut roles, &mut out);
        if self.tuning.reversed {
            roles.reverse();
        }
        out.extend(self.stress(self.tuning.before));
        out.extend(case.arrivals().map_or(Block::new(), |it| self.spin(it)));

        for role in &mut roles {
            self.play(role, memory, &mut out);
        }
        if case.test.has_barrier() {
            out.push(self.barrier());
            for role in &mut roles {
                self.play(role, memory, &mut out);
            }
        }

        let reads = self.kernel.bind(case.reads(), Space::Storage);
        let report = |role: Role| store(reads, role.report, role.read.plus(RAN));
        out.extend(roles.into_iter().map(report));
        if in_workgroup && !case.stored_locations().is_empty() {
            out.push(self.barrier());
            let instance = self.global(self.group.clone(), own.clone());
            for location in case.stored_locations() {
                let value = load(memory, layout.cell(location, own.clone()));
                let cell = case.layout().cell(location, instance.clone());
                out.push(store(self.storage(), cell, value));
            }
        }
        out
    }

    /// For each thread, invocations map one to one onto instances: the local index is permuted,
    /// and for a given local index the workgroups are rotated.
    fn role(
        &mut self,
        instructions: Vec<Instruction>,
        thread: u32,
        layout: Layout,
        out: &mut Block,
    ) -> Role {
        let (tuning, placement) = (self.tuning, self.case.variant.placement);
        let (own, size) = (Expr::from(Builtin::LocalIndex), tuning.workgroup_size);
        let factor = (0..thread).fold(1, |factor, _| factor * tuning.partner % size);
        let local = (self.kernel).keep(permute(own.clone(), factor, thread, size), out);
        let mut group = self.group.clone();
        if placement == Placement::Across && thread > 0 {
            let others = self.case.test.threads.len() as u32 - 1;
            let distance = match tuning.stripe.min((tuning.workgroups - 1) / others) {
                0 | 1 => Expr::from(thread),
                stripe => own.with(Op::URem, stripe).plus(1).times(thread),
            };
            group = group.plus(distance).with(Op::URem, tuning.workgroups);
        }
        let instance = self.kernel.keep(self.global(group, local.clone()), out);
        let owner = match placement {
            Placement::Workgroup => local,
            _ => instance.clone(),
        };
        // One variable per location, so that a compiler can see two accesses to one cell.
        let (mut cells, mut operands) = ([None, None], Vec::new());
        for instruction in &instructions {
            if let Instruction::Access(access) = *instruction {
                let cell = cells[access.location].get_or_insert_with(|| {
                    (self.kernel).keep(layout.cell(access.location, owner.clone()), out)
                });
                operands.push([cell.clone(), access.value.into(), access.weight.into()]);
            }
        }
        Role {
            instructions,
            operands,
            report: instance.plus(thread * tuning.instances()),
            read: 0.into(),
        }
    }

    /// Where two threads of a workgroup differ only in operands, odd invocations play them the other
    /// way round. Partners then meet in one instruction, the only way for lanes in lockstep to race.
    fn pair_up(&mut self, roles: &mut [Role], out: &mut Block) {
        let [first, second] = roles else { return };
        let shape = |role: &Role| -> Vec<_> {
            let op = |instruction: &Instruction| match *instruction {
                Instruction::Access(Access { op, order, .. }) => Ok((op, order)),
                other => Err(other),
            };
            role.instructions.iter().map(op).collect()
        };
        if self.case.variant.placement == Placement::Across || shape(first) != shape(second) {
            return;
        }
        let odd = Expr::from(Builtin::LocalIndex).with(Op::BitAnd, 1);
        let odd = odd.with(Op::IEqual, 1);
        let theirs = second.operands.iter_mut().flatten();
        let pairs = first.operands.iter_mut().flatten().zip(theirs);
        for (a, b) in pairs.chain([(&mut first.report, &mut second.report)]) {
            if a != b {
                let mut choose = |if_odd: &Expr, if_even: &Expr| {
                    let chosen = Expr::select(odd.clone(), if_odd.clone(), if_even.clone());
                    self.kernel.keep(chosen, out)
                };
                (*a, *b) = (choose(b, a), choose(a, b));
            }
        }
    }

    /// Emits a role's instructions up to its barrier or its end, and takes them from it.
    fn play(&mut self, role: &mut Role, memory: MemoryId, out: &mut Block) {
        // A barrier alone must order plain accesses too.
        let plain =
            self.case.test.has_barrier() && self.case.variant.accesses == Accesses::LoadStore;
        while !role.instructions.is_empty() {
            let access = match role.instructions.remove(0) {
                Instruction::Barrier => return,
                Instruction::Fence => {
                    let fence = Barrier::fence(self.semantics(Order::AcquireRelease));
                    out.push(Stmt::Barrier(fence));
                    continue;
                }
                Instruction::Access(access) => access,
            };
            let [cell, value, weight] = role.operands.remove(0);
            let result = (weight.as_literal() != Some(0)).then(|| self.kernel.var());
            let var = result.as_ref().map(|(var, _)| *var);
            out.push(match (access.op, var) {
                (AtomicOp::Load, Some(var)) if plain => Stmt::assign(var, load(memory, cell)),
                (AtomicOp::Store, _) if plain => store(memory, cell, value),
                (op, _) => atomic(op, (memory, cell), value, self.semantics(access.order), var),
            });
            if let Some((_, read)) = result {
                role.read = role.read.clone().plus(digit(read, weight));
            }
        }
    }
}

/// A value's part of an [`Outcome`].
pub(super) fn digit(value: Expr, weight: Expr) -> Expr {
    let value = value.with(Op::UMin, Outcome::OTHER);
    match weight.as_literal() {
        Some(weight) => value.times(weight as u32),
        None => value.with(Op::IMul, weight),
    }
}
