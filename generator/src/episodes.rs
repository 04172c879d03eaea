//! Barriers, and the episodes in which a workgroup hands a region on from one barrier to the next.

use ir::{
    Barrier, Block, Builtin, Classes, Expr, Op, Order, Pattern, Scope, Semantics, Shape, Stmt,
};

use crate::builder::{Builder, Frame, Level, Role};
use crate::regions::{Combine, Extent, Mode, Permit, Region, Request};

impl Builder {
    /// Ends an interval for at least these classes, in one statement or in three.
    fn barrier(&mut self, classes: Classes, frame: Frame, out: &mut Block) {
        self.spend(frame);
        let classes = if self.rng.percent(15) {
            Classes::BOTH
        } else {
            classes
        };
        if !self.swarm.varied_sync() {
            return out.push(Stmt::Barrier(Barrier::covering(classes)));
        }
        let scope = self.scope_from(Scope::Workgroup);
        let ordered = |order| Semantics {
            scope,
            order,
            classes,
        };
        let meet = |semantics| Barrier {
            execution: Some(Scope::Workgroup),
            semantics,
        };
        let fence = |order| Barrier::fence(ordered(order));
        let barriers = match self.rng.below(8) {
            0 => vec![
                fence(Order::Release),
                meet(self.semantics(Scope::Invocation, |_| true)),
                fence(Order::Acquire),
            ],
            1 => vec![
                fence(Order::AcquireRelease),
                meet(Semantics::relaxed(scope)),
                fence(Order::AcquireRelease),
            ],
            2 => vec![meet(ordered(Order::Release)), fence(Order::Acquire)],
            3 => vec![fence(Order::Release), meet(ordered(Order::Acquire))],
            _ => vec![meet(ordered(Order::AcquireRelease))],
        };
        out.extend(barriers.into_iter().map(Stmt::Barrier));
    }

    /// A barrier that nothing relies on, so it can be of any kind.
    pub fn lone_barrier(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        frame.is_uniform().then_some(())?;
        out.push(Stmt::Barrier(if self.swarm.varied_sync() {
            let execution =
                Some(
                    self.rng
                        .pick(&[Scope::Workgroup, Scope::Workgroup, Scope::Subgroup]),
                );
            Barrier {
                execution,
                semantics: self.semantics(Scope::Invocation, |_| true),
            }
        } else {
            Barrier::covering(self.rng.pick(&[Classes::WORKGROUP, Classes::STORAGE]))
        }));
        Some(())
    }

    pub fn fence(&mut self, out: &mut Block) -> Option<()> {
        let semantics = self.semantics(Scope::Subgroup, |order| order != Order::Relaxed);
        (semantics.order != Order::Relaxed)
            .then(|| out.push(Stmt::Barrier(Barrier::fence(semantics))))
    }

    /// Takes a region for an episode, and waits for the episode's last run if it had one.
    fn begin(&mut self, region: Option<Region>, frame: Frame, out: &mut Block) -> Option<Region> {
        let region = region?;
        if frame.repeats {
            self.barrier(region.classes(), frame, out);
        }
        Some(region)
    }

    /// Other statements under a permit, and then the barrier that ends it.
    fn phase(&mut self, permit: Permit, frame: Frame, out: &mut Block) {
        self.permits.push(permit.clone());
        if self.budget > 0 {
            self.fill(frame, 0, 2, out);
        }
        self.permits.retain(|other| *other != permit);
        self.barrier(permit.region.classes(), frame, out);
    }

    /// The last phase lasts for the rest of the block.
    fn finish(&mut self, region: Region, frame: Frame, out: &mut Block) -> Option<()> {
        let permit = Permit {
            region,
            mode: Mode::Read,
        };
        self.use_permit(&permit, frame, out);
        self.permits.push(permit);
        Some(())
    }

    /// Each invocation writes a cell, and after a barrier takes over or reads another's.
    pub fn exchange(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        frame.is_uniform().then_some(())?;
        let atomic = self.swarm.families.contains(&crate::Family::Atomic) && self.rng.percent(30);
        let request = Request {
            element: self.storable_type(atomic),
            extent: Extent::Invocations,
            coherent: true,
            atomic,
            start: None,
        };
        let region = self.region(request);
        let region = self.begin(region, frame, out)?;
        let own = if self.rng.percent(70) {
            Builtin::LocalIndex.into()
        } else {
            self.permutation()
        };
        let keep = region.initialised && self.rng.percent(60);
        let value = self.changed(&region.at(own.clone()), Level::Varying, keep);
        // The invocation's number goes in, so that reading the wrong cell or a stale one shows.
        let value = value.with(
            Op::IAdd,
            Expr::from(Builtin::LocalIndex).coerce(region.element),
        );
        out.push(Stmt::assign(region.at(own.clone()), value));
        self.phase(
            Permit {
                region,
                mode: Mode::Own(own),
            },
            frame,
            out,
        );
        while self.budget > 0 && self.rng.percent(25) {
            let permit = Permit {
                region,
                mode: if self.rng.percent(70) {
                    Mode::Own(self.permutation())
                } else {
                    Mode::Read
                },
            };
            self.use_permit(&permit, frame, out);
            self.spend(frame);
            self.phase(permit, frame, out);
        }
        self.finish(region, frame, out)
    }

    /// One writer and many readers, who all get the same value.
    pub fn broadcast(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        frame.is_uniform().then_some(())?;
        let request = Request {
            element: self.storable_type(false),
            extent: Extent::Workgroup(1),
            coherent: true,
            atomic: false,
            start: None,
        };
        let uniform_load = self.swarm.needs.portable && self.rng.percent(70);
        let region = if uniform_load {
            self.workgroup_region(request)
        } else {
            self.region(request)
        };
        let region = self.begin(region, frame, out)?;
        let (place, value) = (
            region.at(0.into()),
            self.value(region.element, Level::Varying),
        );
        out.push(Stmt::when(
            self.one_invocation(),
            vec![Stmt::assign(place.clone(), value)],
        ));
        self.spend(frame);
        if uniform_load {
            let result = self.add_local(Shape::Value(region.element), frame.flow, Role::Fixed);
            out.push(Stmt::Pattern(Pattern::UniformLoad { place, result }));
        } else {
            self.barrier(region.classes(), frame, out);
            let level = if self.swarm.needs.portable {
                Level::Varying
            } else {
                Level::Hidden
            };
            self.declare(place.load(region.element), level, Role::Fixed, out);
        }
        self.permits.push(Permit {
            region,
            mode: Mode::Read,
        });
        Some(())
    }

    fn one_invocation(&mut self) -> Expr {
        let chosen = match self.rng.below(4) {
            0 => Expr::from(Builtin::Invocations).with(Op::ISub, 1),
            1 => self.visible_uniform().with(Op::URem, Builtin::Invocations),
            _ => 0.into(),
        };
        Expr::from(Builtin::LocalIndex).with(Op::IEqual, chosen)
    }

    /// A few cells are set, combined into by all, and then read.
    pub fn reduction(&mut self, frame: Frame, by_subgroup: bool, out: &mut Block) -> Option<()> {
        frame.is_uniform().then_some(())?;
        let (combine, element, cells) =
            self.combination(by_subgroup, self.program.launch.invocations());
        let request = Request {
            element,
            extent: Extent::Workgroup(cells),
            coherent: true,
            atomic: true,
            start: None,
        };
        let region = self.region(request);
        let region = self.begin(region, frame, out)?;

        let start = crate::atomics::start_words(combine, element);
        if !region.initialised || start.is_some() || self.rng.percent(40) {
            let value = |this: &mut Self| match start {
                Some([low, high]) => Expr::literal(
                    element,
                    element
                        .scalar
                        .of_device(u64::from(high) << 32 | u64::from(low)),
                ),
                None => this.leaf(element, Level::Varying),
            };
            let set = if cells <= self.program.launch.invocations() && cells > 1 {
                let own = Expr::from(Builtin::LocalIndex);
                Stmt::when(
                    own.clone().with(Op::ULess, cells),
                    vec![Stmt::assign(region.at(own), value(self))],
                )
            } else {
                let stores = (0..cells)
                    .map(|cell| Stmt::assign(region.at(cell.into()), value(self)))
                    .collect();
                Stmt::when(self.one_invocation(), stores)
            };
            out.push(set);
            self.spend(frame);
            self.barrier(region.classes(), frame, out);
        }

        match combine {
            // Right after a barrier, where the whole subgroup is sure to be together.
            Combine::Native(op) if by_subgroup => {
                self.barrier(region.classes(), frame, out);
                self.subgroup_fold(region, op, out);
            }
            _ => drop(self.combine(region, combine, frame, out)),
        }
        self.spend(frame);
        if crate::atomics::has_room_for_one_use(combine) {
            self.barrier(region.classes(), frame, out);
        } else {
            // No jump may skip a ledger's settling.
            let sealed = Frame {
                breaks_at: None,
                continues_at: None,
                returns_at: None,
                ..frame
            };
            let inner = if combine == Combine::Ledger {
                sealed
            } else {
                frame
            };
            self.phase(
                Permit {
                    region,
                    mode: Mode::Combine(combine),
                },
                inner,
                out,
            );
        }
        if combine == Combine::Ledger {
            let settle = Stmt::Pattern(Pattern::Settle {
                cell: region.at(0.into()),
            });
            out.push(Stmt::when(self.one_invocation(), vec![settle]));
            self.barrier(region.classes(), frame, out);
        }
        self.finish(region, frame, out)
    }
}
