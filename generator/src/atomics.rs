//! Atomics with every scope and order, the patterns made of them, and stress.

use ir::{
    Atomic, AtomicOp, Block, Builtin, Classes, Expr, Feature, Op, Order, Packing, Pattern, Place,
    Scalar, Scope, Semantics, Shape, Stmt, StressKind, Type, Update,
};

use crate::builder::{Builder, Cost, Frame, Level, Role};
use crate::regions::{Combine, Extent, Mode, Permit, Region, Request, Reservation};

const COMMUTING: [AtomicOp; 7] = [
    AtomicOp::Add,
    AtomicOp::Add,
    AtomicOp::Min,
    AtomicOp::Max,
    AtomicOp::And,
    AtomicOp::Or,
    AtomicOp::Xor,
];
/// A compare-exchange loop takes time with the square of those who contend.
const MAX_CONTENDERS: u32 = 256;

/// The words that a cell must start with, where not any will do.
pub fn start_words(combine: Combine, element: Type) -> Option<[u32; 2]> {
    let (float, op) = match combine {
        Combine::Loop(Update::Float(packing, op)) => (packing.float(), op),
        _ if element.scalar.is_float() => (Scalar::F32, Op::FAdd),
        _ => return None,
    };
    let bits = float.to_device(if op == Op::FMin { 999f64 } else { 1f64 }.to_bits()) as u32;
    Some(
        [if float == Scalar::F16 {
            bits << 16 | bits
        } else {
            bits
        }; 2],
    )
}

/// Halves count exactly only to 2,048, which one addition from each invocation stays under.
pub fn has_room_for_one_use(combine: Combine) -> bool {
    combine == Combine::Loop(Update::Float(Packing::F16x2, Op::FAdd))
}

impl Builder {
    /// A scope no narrower than `least`.
    pub fn scope_from(&mut self, least: Scope) -> Scope {
        let model = self.program.options.model;
        if !self.swarm.varied_sync() {
            return if least <= Scope::Workgroup && self.rng.percent(50) {
                Scope::Workgroup
            } else {
                model.dispatch_scope()
            };
        }
        let wide = if self.swarm.has(Feature::DeviceScope) {
            Scope::Device
        } else {
            model.dispatch_scope()
        };
        let scopes = [
            Scope::Invocation,
            Scope::Subgroup,
            Scope::Workgroup,
            model.dispatch_scope(),
            wide,
        ];
        self.rng
            .pick_from(scopes.into_iter().filter(|&scope| scope >= least))
            .unwrap_or(wide)
    }

    /// Any semantics that Vulkan allows. Stronger ones change no result.
    pub fn semantics(&mut self, least: Scope, allows: impl Fn(Order) -> bool) -> Semantics {
        let scope = self.scope_from(least);
        let orders = [
            Order::Relaxed,
            Order::Acquire,
            Order::Release,
            Order::AcquireRelease,
        ];
        let ordered = self.swarm.varied_sync() && scope != Scope::Invocation;
        match self
            .rng
            .pick_from(orders.into_iter().filter(|&order| ordered && allows(order)))
        {
            None | Some(Order::Relaxed) => Semantics::relaxed(scope),
            Some(order) => Semantics {
                scope,
                order,
                classes: self
                    .rng
                    .pick(&[Classes::WORKGROUP, Classes::STORAGE, Classes::BOTH]),
            },
        }
    }

    fn semantics_on(&mut self, region: Region, op: AtomicOp) -> Semantics {
        let least = match region.extent {
            Extent::Dispatch(_) => Scope::QueueFamily,
            _ if region.coherent => Scope::Workgroup,
            _ => Scope::Invocation,
        };
        self.semantics(least, |order| op.allows(order))
    }

    /// An atomic whose result nobody takes yet.
    pub fn bare_atomic(&mut self, op: AtomicOp, region: Region, cell: Expr) -> Atomic {
        let ty = region.element;
        let operands = (0..op.operands()).map(|_| match op {
            _ if ty.scalar.is_float() => self.whole_float(ty, Level::Varying, 3),
            // Many operands of `and` or `or` would soon leave no bit to tell anything by.
            AtomicOp::And | AtomicOp::Or if region.extent != Extent::Invocations => {
                let position = self
                    .word(Level::Varying)
                    .with(Op::BitAnd, ty.scalar.bits() - 1);
                let bit = self
                    .word(Level::Varying)
                    .with(Op::BitAnd, 1)
                    .coerce(ty)
                    .with(Op::ShiftLeft, position);
                if op == AtomicOp::And {
                    bit.apply(Op::BitNot)
                } else {
                    bit
                }
            }
            _ => self.value(ty, Level::Varying),
        });
        let operands = operands.collect();
        Atomic {
            op,
            place: region.at(cell),
            operands,
            semantics: self.semantics_on(region, op),
            result: None,
        }
    }

    pub fn atomic(
        &mut self,
        op: AtomicOp,
        region: Region,
        cell: Expr,
        with_result: bool,
        out: &mut Block,
    ) {
        let mut atomic = self.bare_atomic(op, region, cell);
        if op == AtomicOp::CompareExchange {
            // It has to succeed about as often as it fails.
            let miss = self
                .word(Level::Varying)
                .with(Op::BitAnd, 1)
                .coerce(region.element);
            atomic.operands[1] = atomic
                .place
                .clone()
                .load(region.element)
                .with(Op::BitXor, miss);
        }
        atomic.result = with_result
            .then(|| self.add_local(Shape::Value(region.element), Level::Varying, Role::Mutable));
        out.push(Stmt::Atomic(atomic));
    }

    /// Any atomic at all, on a cell that is the invocation's own.
    pub fn own_atomic(&mut self, region: Region, cell: Expr, out: &mut Block) {
        let op = self.rng.pick(&AtomicOp::ALL);
        let with_result = op == AtomicOp::Load || op != AtomicOp::Store && self.rng.percent(85);
        self.atomic(op, region, cell.clone(), with_result, out);
        if op != AtomicOp::Load && (region.in_workgroup || self.rng.percent(50)) {
            self.declare(
                region.at(cell).load(region.element),
                Level::Varying,
                Role::Fixed,
                out,
            );
        }
    }

    /// Works on a cell that the invocation has to itself throughout, so that any scope will do.
    pub fn own_cells(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let own = || Expr::from(Builtin::LocalIndex);
        let permit = self.lasting(
            |mode| matches!(mode, Mode::Own(_)),
            |this| {
                let atomic = this.rng.percent(80);
                let in_halves = !atomic && this.rng.percent(50);
                let request = Request {
                    element: if in_halves {
                        Scalar::U32.vector(2)
                    } else {
                        this.storable_type(atomic)
                    },
                    extent: Extent::Invocations,
                    coherent: false,
                    atomic,
                    start: None,
                };
                let region = this.region(request)?;
                if !region.initialised {
                    let start = this.data().coerce(region.element);
                    this.prologue.push(Stmt::assign(region.at(own()), start));
                }
                Some(Permit {
                    region,
                    mode: Mode::Own(own()),
                })
            },
        )?;
        self.use_permit_often(&permit, frame, out)
    }

    /// Combines into cells that all workgroups share, and that only the host reads.
    pub fn dispatch_wide(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let launch = self.program.launch;
        let permit = self.lasting(
            |mode| matches!(mode, Mode::Combine(_)),
            |this| {
                let (combine, element, cells) = this.combination(false, launch.total_invocations());
                // Only a later dispatch can settle a ledger that workgroups share.
                (!has_room_for_one_use(combine)
                    && (combine != Combine::Ledger || launch.passes > 1))
                    .then_some(())?;
                let start = start_words(combine, element);
                let region = this.region(Request {
                    element,
                    extent: Extent::Dispatch(cells),
                    coherent: false,
                    atomic: true,
                    start,
                })?;
                if combine == Combine::Ledger {
                    let first = Expr::from(Builtin::GlobalIndex).with(Op::IEqual, 0);
                    let due = this
                        .passes_begun()
                        .with(Op::IEqual, launch.passes)
                        .with(Op::And, first);
                    this.prologue.push(Stmt::when(
                        due,
                        vec![Stmt::Pattern(Pattern::Settle {
                            cell: region.at(0.into()),
                        })],
                    ));
                }
                Some(Permit {
                    region,
                    mode: Mode::Combine(combine),
                })
            },
        )?;
        self.use_permit_often(&permit, frame, out)
    }

    /// Uses in a row let a compiler try to merge or reorder them.
    fn use_permit_often(&mut self, permit: &Permit, frame: Frame, out: &mut Block) -> Option<()> {
        self.use_permit(permit, frame, out)?;
        while self.rng.percent(35) && self.use_permit(permit, frame, out).is_some() {
            self.spend(frame);
        }
        Some(())
    }

    /// A permit for the whole program: one of those that fit, or a new one.
    fn lasting(
        &mut self,
        fits: impl Fn(&Mode) -> bool,
        make: impl FnOnce(&mut Self) -> Option<Permit>,
    ) -> Option<Permit> {
        let known = self.rng.pick_from(
            self.regions
                .lasting
                .iter()
                .filter(|permit| fits(&permit.mode))
                .cloned(),
        );
        if known.is_some() && self.rng.percent(35) {
            return known;
        }
        let made = make(self);
        self.regions.lasting.extend(made.clone());
        made.or(known)
    }

    /// A way to share cells, with their type and number.
    pub fn combination(&mut self, natively: bool, contenders: u32) -> (Combine, Type, u32) {
        let mut element = self.storable_type(true);
        let unsigned = Type::from(element.scalar.with_sign(false));
        let cells = self.rng.pick(&[1, 1, 2, 3, 4, 8]);
        let update = match self.rng.below(20) {
            _ if natively => {
                let wide_enough =
                    element.scalar.bits() == 32 || self.swarm.has(Feature::SubgroupExtendedTypes);
                element = if wide_enough { element } else { Type::U32 };
                None
            }
            0..3 => return (Combine::Ledger, element, 2),
            3..5 => return (Combine::Ticket, unsigned, self.rng.range(2, 5)),
            5..10 if self.swarm.has(Feature::BufferFloatAdd) => {
                return (Combine::Native(AtomicOp::Add), Type::F32, cells);
            }
            10..12 => self
                .rng
                .pick_from(
                    Update::INTEGER_OPS
                        .into_iter()
                        .filter(|op| op.row().accepts(element)),
                )
                .map(Update::Integer),
            12 => Some(self
                .rng
                .pick(&[Update::WrapUp as fn(u32) -> Update, Update::WrapDown])(
                self.rng.range(1, 40),
            )),
            13..16 => {
                let packing = if element.scalar.bits() == 64 {
                    Packing::F32x2
                } else {
                    self.rng.pick(&[Packing::F32, Packing::F16x2])
                };
                Some(Update::Float(packing, self.rng.pick(&Update::FLOAT_OPS)))
            }
            _ => None,
        };
        match update.filter(|_| contenders <= MAX_CONTENDERS) {
            Some(update @ Update::Integer(_)) => (Combine::Loop(update), element, cells),
            Some(update) => (Combine::Loop(update), unsigned, cells),
            None => (Combine::Native(self.rng.pick(&COMMUTING)), element, cells),
        }
    }

    pub fn combine(
        &mut self,
        region: Region,
        combine: Combine,
        frame: Frame,
        out: &mut Block,
    ) -> Option<()> {
        let (Extent::Workgroup(cells) | Extent::Dispatch(cells)) = region.extent else {
            return None;
        };
        let pattern = match combine {
            Combine::Native(op) if self.can_fold(region) && self.rng.percent(40) => {
                self.subgroup_fold(region, op, out);
                return Some(());
            }
            Combine::Native(class) => {
                let counts = class == AtomicOp::Add && region.element.scalar.is_integer();
                let adding = [
                    AtomicOp::Add,
                    AtomicOp::Sub,
                    AtomicOp::Increment,
                    AtomicOp::Decrement,
                ];
                let (op, cell) = (
                    if counts {
                        self.rng.pick(&adding)
                    } else {
                        class
                    },
                    self.any_cell(region),
                );
                self.atomic(op, region, cell, false, out);
                return Some(());
            }
            Combine::Loop(update) => {
                self.afford_rounds(frame, ir::interpret::RETRY_ROUNDS)
                    .then_some(())?;
                let ty = update.operand(region.element);
                let value = match update {
                    Update::Float(_, Op::FAdd) => self.whole_float(ty, Level::Varying, 3),
                    Update::Float(..) => self
                        .whole_float(ty, Level::Varying, 511)
                        .with(Op::FAdd, Expr::number(ty, 2)),
                    Update::WrapUp(_) | Update::WrapDown(_) => Expr::literal(ty, 1),
                    // Even factors would soon leave only zero.
                    Update::Integer(Op::IMul) => self
                        .value(ty, Level::Varying)
                        .with(Op::BitOr, Expr::literal(ty, 1)),
                    Update::Integer(_) => self.value(ty, Level::Varying),
                };
                let place = region.at(self.any_cell(region));
                Pattern::AtomicLoop {
                    update,
                    place,
                    value,
                    semantics: self.semantics_on(region, AtomicOp::CompareExchange),
                }
            }
            Combine::Ticket => Pattern::Ticket {
                counter: region.at(0.into()),
                slots: cells - 1,
                semantics: self.semantics_on(region, AtomicOp::Add),
            },
            Combine::Ledger => {
                let op = self.rng.pick(&AtomicOp::ALL[2..]);
                let entry = Stmt::Pattern(Pattern::Ledger(self.bare_atomic(op, region, 0.into())));
                let open = self
                    .passes_begun()
                    .with(Op::ULess, self.program.launch.passes);
                out.push(if matches!(region.extent, Extent::Dispatch(_)) {
                    Stmt::when(open, vec![entry])
                } else {
                    entry
                });
                return Some(());
            }
        };
        out.push(Stmt::Pattern(pattern));
        Some(())
    }

    pub fn publish(&mut self, out: &mut Block) -> Option<()> {
        (!self.swarm.needs.portable).then_some(())?;
        let words = 2 * self.program.launch.invocations();
        let in_workgroup =
            self.rng.percent(40) && self.regions.reserve(Reservation::Publish, words).is_some();
        let (scope, partner) = (self.scope_from(Scope::Workgroup), self.word(Level::Varying));
        let fenced = !self.program.options.model.is_vulkan() || self.rng.percent(40);
        let failed = self.add_local(Shape::Value(Type::BOOL), Level::Varying, Role::Fixed);
        out.push(Stmt::Pattern(Pattern::Publish {
            in_workgroup,
            scope,
            fenced,
            partner,
            failed,
        }));
        self.absorb_last(out);
        Some(())
    }

    /// Sends the newest variable to a sink. It is always false, so nothing else should use it.
    pub fn absorb_last(&mut self, out: &mut Block) {
        if let Some(local) = self.scope.pop() {
            self.absorb(self.program.load(local.var).convert(Scalar::U32), out);
        }
    }

    pub fn stress(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        self.afford_rounds(frame, Pattern::STRESS_ROUNDS)
            .then_some(())?;
        let accesses = [
            AtomicOp::Load,
            AtomicOp::Store,
            AtomicOp::Load,
            AtomicOp::Store,
            AtomicOp::Add,
        ];
        let kind = if self.rng.percent(25) {
            StressKind::Chase {
                stride: self.rng.pick(&[1, 3, 47, 331]),
            }
        } else {
            StressKind::Pair(self.rng.pick(&accesses), self.rng.pick(&accesses))
        };
        let level = self.level(frame, 50);
        out.push(Stmt::Pattern(Pattern::Stress {
            kind,
            rounds: self.word(level),
            at: self.word(level),
        }));
        Some(())
    }

    /// The last workgroups hammer scratch memory beside the others, and do nothing else.
    pub fn stress_workgroups(&mut self, frame: Frame, out: &mut Block) {
        let testing = self.program.launch.workgroup_count() - self.swarm.stress_workgroups;
        let mut body = Block::new();
        if self.swarm.stress_workgroups > 0 && self.stress(frame, &mut body).is_some() {
            body.push(Stmt::Return(None));
            out.push(Stmt::when(
                Expr::from(Builtin::WorkgroupIndex).with(Op::UGreaterEqual, testing),
                body,
            ));
        }
    }

    /// Follows a chain of loads through the read-only input, so that invocations arrive at different times.
    pub fn chase(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        self.afford(
            frame,
            Cost {
                statements: 8,
                rounds: 8,
            },
        )
        .then_some(())?;
        self.cost.statements += 8 * frame.weight;
        let (start, count) = (self.word(Level::Varying), self.data().with(Op::BitAnd, 7));
        let at = self.declare(start, Level::Varying, Role::Mutable, out);
        let address = self.program.load(at);
        let cell = address
            .clone()
            .with(Op::URem, self.program[self.sources.records].length);
        let loaded = Place::element(self.sources.records, cell).load(Type::U32);
        let step = Stmt::assign(at, address.plus(loaded.plus(self.rng.pick(&[1, 3, 47]))));
        out.push(Stmt::repeat(
            self.program.add_var(Shape::Value(Type::U32)),
            count,
            vec![step],
        ));
        Some(())
    }
}
