//! Branches, loops, switches, jumps and calls.

use ir::{
    Arg, Block, Counter, Expr, Function, FunctionId, Loop, Op, Param, Scalar, Shape, Stmt,
    SwitchCase, Type,
};

use crate::Family;
use crate::builder::{Builder, Cost, Exit, Frame, Level, Role};
use crate::regions::Permit;

/// A finished function, and where it may be called again.
#[derive(Clone)]
pub struct Callable {
    function: FunctionId,
    /// The least uniform flow that may call it.
    flow: Level,
    /// Of each parameter.
    levels: Vec<Level>,
    permits: Vec<Permit>,
    cost: Cost,
    size: i64,
}

impl Builder {
    fn flow_level(&mut self, frame: Frame) -> Level {
        // A divergent spine would leave no place for a barrier.
        let synchronises = self
            .swarm
            .families
            .iter()
            .any(|&family| family != Family::Scalar);
        self.level(
            frame,
            if frame.on_spine && synchronises {
                94
            } else {
                self.taste.uniform_flow
            },
        )
    }

    fn mostly_true(&mut self, level: Level) -> Expr {
        self.word(level)
            .with(Op::BitAnd, 3)
            .with(Op::INotEqual, self.rng.range(1, 3))
    }

    pub fn conditional(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let level = self.flow_level(frame);
        let condition = if frame.on_spine {
            self.mostly_true(level)
        } else {
            self.condition(level)
        };
        let then = self.block(frame.nested(level), 3);
        let frame = Frame {
            on_spine: false,
            ..frame
        };
        let otherwise = if self.rng.percent(45) {
            self.block(frame.nested(level), 2)
        } else {
            Block::new()
        };
        out.push(Stmt::If {
            condition,
            then,
            otherwise,
        });
        Some(())
    }

    /// A barrier under two conditions that diverge, but only in workgroups that do not reach it.
    pub fn sometimes_uniform(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        (frame.is_uniform() && !self.swarm.needs.portable).then_some(())?;
        let gate = self.rng.below(16);
        let (apart, together) = (
            frame.nested(Level::Varying),
            frame.nested(Level::Hidden).nested(Level::Hidden),
        );
        let reached = self.scoped(together, |this, out| {
            this.exchange(together, out)
                .or_else(|| this.lone_barrier(together, out));
            this.fill(together, 0, 1, out);
        });
        let inner = Stmt::If {
            condition: self.gate_bit(gate, true),
            then: reached,
            otherwise: self.block(apart.nested(Level::Varying), 1),
        };
        out.push(Stmt::If {
            condition: self.gate_bit(gate, false),
            then: vec![inner],
            otherwise: self.block(apart, 1),
        });
        Some(())
    }

    pub fn repeat(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let level = self.flow_level(frame);
        let mask = if frame.on_spine {
            1
        } else {
            self.rng.weighted(&[(5, 1), (12, 3), (2, 7), (1, 31)])
        };
        let most = mask + 1;
        // An open-ended loop takes one more round to leave.
        self.afford(
            frame,
            Cost {
                statements: most * 3,
                rounds: most + 1,
            },
        )
        .then_some(())?;
        let count = match self.rng.below(10) {
            0..2 => self.rng.range(1, most).into(),
            2..5 if mask > 1 => self.word(level).with(Op::BitAnd, mask),
            _ => self.word(level).with(Op::BitAnd, mask).plus(1),
        };
        let inner = Frame {
            weight: frame.weight * most,
            repeats: true,
            breaks_at: Some(level),
            continues_at: Some(level),
            ..frame.nested(level)
        };
        let form = self.rng.below(12);
        let ty = if form < 8 && self.rng.percent(30) {
            Type::I32
        } else {
            Type::U32
        };
        let (count, less) = (
            count.convert(ty.scalar),
            if ty == Type::I32 {
                Op::SLess
            } else {
                Op::ULess
            },
        );
        let outer_scope = self.scope.len();
        let var = self.add_local(Shape::Value(ty), level, Role::Fixed);
        let (index, number) = (Expr::var(var, ty), |value| Expr::number(ty, value));
        let counted = |start, op, by| {
            Some(Counter {
                var,
                start,
                next: index.clone().with(op, number(by)),
            })
        };
        let mut head = Block::new();
        let (counter, test) = match form {
            0..6 => (
                counted(number(0), Op::IAdd, 1),
                index.clone().with(less, count),
            ),
            6 | 7 => (
                counted(count, Op::ISub, 1),
                number(0).with(less, index.clone()),
            ),
            8 => (
                counted(count, Op::UShiftRight, 1),
                index.clone().with(Op::INotEqual, 0),
            ),
            _ => {
                // The body counts first, so that `continue` cannot skip it.
                out.push(Stmt::assign(var, number(0)));
                let open_ended = self.rng.percent(50);
                head.extend(open_ended.then(|| {
                    Stmt::when(
                        index.clone().with(Op::UGreaterEqual, count.clone()),
                        vec![Stmt::Break],
                    )
                }));
                head.push(Stmt::assign(var, index.clone().plus(1)));
                (
                    None,
                    if open_ended {
                        Expr::literal(Type::BOOL, 1)
                    } else {
                        index.clone().with(less, count)
                    },
                )
            }
        };
        // Counting down from zero would wrap.
        let tests_last = matches!(form, 0..6 | 8) && self.rng.percent(25);
        head.append(&mut self.block(inner, 4));
        self.scope.truncate(outer_scope);
        out.push(Stmt::Loop(Loop {
            counter,
            test,
            tests_last,
            body: head,
        }));
        Some(())
    }

    pub fn switch(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let level = self.flow_level(frame);
        let mask = self.rng.pick(&[3, 3, 7]);
        let offset = self
            .rng
            .weighted(&[(6, 0), (1, 2u32.wrapping_neg()), (1, 0x7fff_fffe)]);
        let selector = self
            .word(level)
            .with(Op::BitAnd, mask)
            .plus(offset)
            .convert(self.rng.pick(&[Scalar::U32, Scalar::I32]));
        let mut unused: Vec<u32> = (0..=mask).map(|label| offset.wrapping_add(label)).collect();
        let mut inner = Frame {
            breaks_at: Some(level),
            ..frame.nested(level)
        };
        let count = if frame.on_spine {
            2
        } else {
            self.rng.weighted(&[(1, 1), (5, 2), (5, 3), (1, 4)])
        };
        let cases = (1..=count)
            .map(|position| {
                let last = position == count;
                // The spine goes through the case that most values reach.
                let wanted = if inner.on_spine {
                    mask
                } else if last {
                    u32::from(self.rng.percent(25))
                } else {
                    self.rng.range(1, mask / 3)
                };
                let labels = (0..wanted)
                    .map(|_| unused.swap_remove(self.rng.below(unused.len() as u32) as usize))
                    .collect();
                let body = if last && count > 1 && self.rng.percent(30) {
                    Block::new()
                } else {
                    self.block(inner, 2)
                };
                inner.on_spine = false;
                SwitchCase {
                    labels,
                    body,
                    falls_through: !last && self.rng.percent(25),
                }
            })
            .collect();
        out.push(Stmt::Switch { selector, cases });
        Some(())
    }

    pub fn jump(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let jumps = [
            (frame.breaks_at, Stmt::Break),
            (frame.continues_at, Stmt::Continue),
            (frame.returns_at, Stmt::Return(None)),
        ];
        let (_, jump) = self.rng.pick_from(
            jumps
                .into_iter()
                .filter(|(level, _)| *level == Some(frame.flow)),
        )?;
        // Leaving `main` early wastes the rest of it, so that is rare, and rarely taken.
        let returns = jump == Stmt::Return(None);
        (!returns || !matches!(self.exit, Exit::Output) || self.rng.percent(30)).then_some(())?;
        let condition = if returns || self.rng.percent(40) {
            self.word(frame.flow)
                .with(Op::BitAnd, 3)
                .with(Op::IEqual, self.rng.range(1, 3))
        } else {
            self.condition(frame.flow)
        };
        let inner = frame.nested(frame.flow);
        let mut then = self.scoped(inner, |this, out| this.fill(inner, 0, 1, out));
        if returns {
            self.hand_back(&mut then);
        }
        if !then.last().is_some_and(Stmt::is_jump) {
            then.push(jump);
        }
        out.push(Stmt::when(condition, then));
        // Something must follow, or skipping it would show nothing.
        self.update(frame, out)
    }

    pub fn call(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let usable = self.callable.iter().filter(|known| {
            frame.flow <= known.flow
                && known
                    .permits
                    .iter()
                    .all(|permit| self.permits.contains(permit))
        });
        let callable = match self.rng.pick_from(usable.cloned()) {
            Some(known)
                if !frame.on_spine && self.rng.percent(50) && self.afford(frame, known.cost) =>
            {
                self.cost.statements += known.cost.statements * frame.weight;
                self.budget -= known.size / 2;
                known
            }
            _ => self.function(frame),
        };

        let Function { params, result, .. } = self.program[callable.function].clone();
        let (mut args, mut pointed) = (Vec::new(), Vec::new());
        for (param, &level) in params.iter().zip(&callable.levels) {
            let shape = self.program[param.var].shape.clone();
            if let (false, Some(ty)) = (param.pointer, shape.as_value()) {
                args.push(Arg::Value(self.value(ty, level)));
                continue;
            }
            let fitting = (0..self.scope.len()).filter(|&at| {
                let local = &self.scope[at];
                let writable = matches!(local.role, Role::Mutable) && local.level == Level::Varying;
                writable && local.shape == shape && !pointed.contains(&at)
            });
            let at = self.rng.pick_from(fitting).unwrap_or_else(|| {
                out.push(Stmt::Copy {
                    to: self.add_local(shape, Level::Varying, Role::Mutable),
                    from: None,
                });
                self.scope.len() - 1
            });
            pointed.push(at);
            args.push(Arg::Pointer(self.scope[at].var));
        }
        pointed
            .into_iter()
            .for_each(|at| self.scope[at].unread = true);
        let result =
            result.map(|ty| self.add_local(Shape::Value(ty), Level::Varying, Role::Mutable));
        out.push(Stmt::Call {
            function: callable.function,
            args,
            result,
        });
        Some(())
    }

    /// A new function, to be called from this frame first.
    fn function(&mut self, caller: Frame) -> Callable {
        let flow = self.flow_level(caller);
        let frame = Frame {
            repeats: true,
            breaks_at: None,
            continues_at: None,
            returns_at: Some(flow),
            ..caller.nested(flow)
        };
        let outer_scope = self.scope.clone();
        let outer_permits = self.permits.clone();
        self.scope.retain(|local| self.program[local.var].private);
        if self.rng.percent(50) {
            self.permits.clear();
        }
        let (cost, budget, outer_exit) = (self.cost, self.budget, self.exit);

        let (mut params, mut levels) = (Vec::new(), Vec::new());
        let result = self.rng.percent(70).then(|| {
            self.rng
                .pick(&[Scalar::U32, Scalar::I32])
                .vector(self.width())
        });
        self.exit = result.map(Exit::Result).unwrap_or_else(|| {
            let var = self.program.add_var(Shape::Value(Type::U32));
            params.push(Param { var, pointer: true });
            levels.push(Level::Varying);
            Exit::Into(var)
        });
        for _ in 0..self.rng.range(0, 2) {
            let passable = outer_scope
                .iter()
                .filter(|local| local.role == Role::Mutable && local.level == Level::Varying);
            let pointed = self
                .rng
                .pick_from(passable)
                .filter(|_| self.rng.percent(35))
                .map(|local| local.shape.clone());
            let (pointer, level) = (
                pointed.is_some(),
                if pointed.is_some() {
                    Level::Varying
                } else {
                    self.level(frame, 35)
                },
            );
            let shape = pointed.unwrap_or_else(|| Shape::Value(self.integer_type()));
            params.push(Param {
                var: self.add_local(shape, level, Role::Mutable),
                pointer,
            });
            levels.push(level);
        }

        let mut body = Block::new();
        let start = self.leaf(Type::U32, Level::Varying);
        self.declare(start, Level::Varying, Role::Sink, &mut body);
        let permits = self.permits.clone();
        self.fill(frame, 1, 4, &mut body);
        self.drain(0, frame, &mut body);
        self.hand_back(&mut body);
        (self.scope, self.permits, self.exit) = (outer_scope, outer_permits, outer_exit);

        self.program.functions.push(Function {
            params,
            result,
            body,
        });
        let each = |total: u32| total.div_ceil(caller.weight);
        let callable = Callable {
            function: FunctionId(self.program.functions.len() - 1),
            flow,
            levels,
            permits,
            cost: Cost {
                statements: each(self.cost.statements - cost.statements),
                rounds: each(self.cost.rounds - cost.rounds),
            },
            size: budget - self.budget,
        };
        self.callable.push(callable.clone());
        callable
    }
}
