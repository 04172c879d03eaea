//! The generator's state, and the frame of every program: how it starts, and how values reach the output.

use ir::{
    Block, Builtin, Case, Expr, MemoryId, Op, Place, Program, Scalar, Shape, Stmt, Type, VarId,
};

use crate::floats::Bound;
use crate::flow::Callable;
use crate::inputs::Sources;
use crate::regions::{Permit, Regions};
use crate::rng::Rng;
use crate::swarm::{Kind, Swarm, Taste};

/// How alike a value, or the path taken, is across a workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The same everywhere, as a compiler can see.
    Visible,
    /// The same everywhere, but only because of how the inputs are made.
    Hidden,
    Varying,
}

/// Where the next statement goes.
#[derive(Clone, Copy)]
pub struct Frame {
    pub flow: Level,
    /// The most times that it runs for each time that the program does.
    pub weight: u32,
    pub depth: u32,
    /// It may run again, so that an episode must first wait for its last run.
    pub repeats: bool,
    /// The construct being made is part of the spine, so its first block takes most of the budget.
    pub on_spine: bool,
    /// A jump may be taken only by flow of its target's level: any other would make the target diverge.
    pub breaks_at: Option<Level>,
    pub continues_at: Option<Level>,
    pub returns_at: Option<Level>,
}

impl Frame {
    pub const MAX_DEPTH: u32 = 8;

    pub fn nested(self, flow: Level) -> Self {
        Self {
            flow,
            depth: self.depth + 1,
            ..self
        }
    }

    pub fn is_uniform(self) -> bool {
        self.flow != Level::Varying
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Gathers values on their way to the output, so it is only ever added to.
    Sink,
    Mutable,
    Fixed,
    Float(Bound),
}

#[derive(Clone)]
pub struct Local {
    pub var: VarId,
    pub shape: Shape,
    pub level: Level,
    pub role: Role,
    /// Nothing has read what was last written.
    pub unread: bool,
}

/// How the current function hands back what its sinks gathered.
#[derive(Clone, Copy)]
pub enum Exit {
    Output,
    Result(Type),
    Into(VarId),
}

/// Upper bounds on one invocation's run.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub statements: u32,
    pub rounds: u32,
}

pub struct Builder {
    pub rng: Rng,
    pub swarm: Swarm,
    pub taste: Taste,
    pub program: Program,
    pub scope: Vec<Local>,
    pub permits: Vec<Permit>,
    pub regions: Regions,
    pub sources: Sources,
    pub callable: Vec<Callable>,
    pub exit: Exit,
    /// Statements still to make.
    pub budget: i64,
    pub cost: Cost,
    pub last_literal: u64,
    /// Goes at the start of `main`.
    pub prologue: Block,
    output: MemoryId,
}

/// Each invocation's output words: its sinks', one that is written on the way, and a count of passes.
const OUTPUT_WORDS: u32 = 4;
const PASS_SLOT: u32 = 3;

impl Builder {
    pub fn new(swarm: Swarm, mut rng: Rng) -> Self {
        let launch = swarm.needs.launch;
        let mut program = Program {
            launch,
            options: swarm.options,
            ..Program::default()
        };
        let words = launch.total_invocations() * OUTPUT_WORDS;
        Self {
            output: program.add_memory(ir::Memory::new(ir::Space::Storage, Type::U32, words)),
            sources: Sources::declare(&mut program),
            taste: swarm.taste(&mut rng),
            budget: swarm.statements.into(),
            rng,
            swarm,
            program,
            scope: Vec::new(),
            permits: Vec::new(),
            regions: Regions::default(),
            callable: Vec::new(),
            exit: Exit::Output,
            cost: Cost::default(),
            last_literal: 0,
            prologue: Block::new(),
        }
    }

    pub fn build(mut self) -> Case {
        let mut frame = Frame {
            flow: Level::Visible,
            weight: 1,
            depth: 0,
            repeats: false,
            on_spine: false,
            breaks_at: None,
            continues_at: None,
            returns_at: Some(Level::Visible),
        };
        let mut main = Block::new();
        self.stress_workgroups(frame, &mut main);
        let mut start = self.input_word(Level::Varying);
        if self.program.launch.passes > 1 {
            main.push(Stmt::assign(
                self.own_output(PASS_SLOT),
                self.passes_begun().plus(1),
            ));
            start = start.plus(self.own_output(0).load(Type::U32));
        }
        let prologue_at = main.len();
        self.declare(start, Level::Varying, Role::Sink, &mut main);
        if self.rng.percent(50) {
            let start = self.leaf(Type::U32, Level::Varying);
            let var = self.declare(start, Level::Varying, Role::Sink, &mut main);
            self.program[var].private = self.rng.percent(50);
        }

        for _ in 0..self.taste.registers {
            let ty = if self.rng.percent(70) {
                Type::U32
            } else {
                self.integer_type()
            };
            let start = if self.rng.percent(self.taste.folded) {
                self.literal(ty)
            } else {
                self.input_word(Level::Varying).coerce(ty)
            };
            self.declare(start, Level::Varying, Role::Mutable, &mut main);
        }

        // Invocations can return on their own only once no barrier is to come.
        let tail = if self.rng.percent(25) {
            self.budget / 3
        } else {
            0
        };
        while self.budget > 0 {
            if self.budget <= tail {
                frame = Frame {
                    flow: Level::Varying,
                    returns_at: Some(Level::Varying),
                    ..frame
                };
            }
            self.spine_or_statement(frame, &mut main);
        }
        self.drain(0, frame, &mut main);
        self.hand_back(&mut main);
        main.splice(prologue_at..prologue_at, std::mem::take(&mut self.prologue));
        self.program.main = main;
        self.regions.set_lengths(&mut self.program);
        let mut case = Case {
            inputs: self.inputs(),
            program: self.program,
        };
        case.prune();
        case
    }

    pub fn own_output(&self, slot: u32) -> Place {
        Place::element(
            self.output,
            Expr::from(Builtin::GlobalIndex)
                .times(OUTPUT_WORDS)
                .plus(slot),
        )
    }

    /// From the start of `main` on, the number of this pass, counted from one.
    pub fn passes_begun(&self) -> Expr {
        self.own_output(PASS_SLOT).load(Type::U32)
    }

    pub fn add_local(&mut self, shape: Shape, level: Level, role: Role) -> VarId {
        let var = self.program.add_var(shape.clone());
        self.program[var].terse = self.rng.percent(60);
        self.scope.push(Local {
            var,
            shape,
            level,
            role,
            unread: role != Role::Sink,
        });
        var
    }

    pub fn declare(&mut self, value: Expr, level: Level, role: Role, out: &mut Block) -> VarId {
        let var = self.add_local(Shape::Value(value.ty), level, role);
        out.push(Stmt::assign(var, value));
        var
    }

    /// Accounts for one statement.
    pub fn spend(&mut self, frame: Frame) {
        self.budget -= 1;
        self.cost.statements += frame.weight;
    }

    /// Takes on a further cost, if the interpreter can still afford the program.
    pub fn afford(&mut self, frame: Frame, each: Cost) -> bool {
        let lanes = self.program.launch.total_invocations() * self.program.launch.passes;
        let limit = (24_000 / lanes).clamp(60, 400) + self.swarm.statements * 4;
        let rounds = self.cost.rounds + each.rounds * frame.weight;
        let fits = rounds <= ir::interpret::MAX_ROUNDS
            && self.cost.statements + each.statements * frame.weight <= limit;
        if fits {
            self.cost.rounds = rounds;
        }
        fits
    }

    pub fn afford_rounds(&mut self, frame: Frame, rounds: u32) -> bool {
        let total = self.cost.rounds + rounds * frame.weight;
        (total <= ir::interpret::MAX_ROUNDS)
            .then(|| self.cost.rounds = total)
            .is_some()
    }

    /// Adds up to `most` statements to a block that goes on.
    pub fn fill(&mut self, frame: Frame, least: u32, most: u32, out: &mut Block) {
        if frame.on_spine {
            let (frame, left) = (
                Frame {
                    on_spine: false,
                    ..frame
                },
                self.budget / 8,
            );
            self.spine_or_statement(frame, out);
            while self.budget > left {
                self.spine_or_statement(frame, out);
            }
            return;
        }
        for made in 0..self.rng.range(least, most) {
            if made < least || self.budget > 0 {
                self.statement(frame, out);
            }
        }
    }

    /// A block with a scope of its own, whose values are all used by its end.
    pub fn scoped(&mut self, frame: Frame, make: impl FnOnce(&mut Self, &mut Block)) -> Block {
        let (vars, permits) = (self.scope.len(), self.permits.len());
        let mut block = Block::new();
        make(self, &mut block);
        self.drain(vars, frame, &mut block);
        self.scope.truncate(vars);
        self.permits.truncate(permits);
        block
    }

    pub fn block(&mut self, frame: Frame, most: u32) -> Block {
        self.scoped(frame, |this, out| this.fill(frame, 1, most, out))
    }

    fn spine_or_statement(&mut self, frame: Frame, out: &mut Block) {
        let due = self.rng.percent(70);
        match self.taste.spine.pop_if(|_| due) {
            // The spine comes on top of the budget, or small programs would be nothing else.
            Some(kind) => drop(self.attempt(
                kind,
                Frame {
                    on_spine: true,
                    ..frame
                },
                out,
            )),
            None => self.statement(frame, out),
        }
    }

    fn statement(&mut self, frame: Frame, out: &mut Block) {
        // Once the budget is gone, only what nests nothing.
        let simple = self.budget <= 0 || frame.depth >= Frame::MAX_DEPTH;
        loop {
            let kind = self.rng.weighted(&self.taste.kinds);
            let nests = matches!(
                kind,
                Kind::If
                    | Kind::Loop
                    | Kind::Switch
                    | Kind::Call
                    | Kind::Jump
                    | Kind::SometimesUniform
            );
            let is_episode = matches!(
                kind,
                Kind::Exchange | Kind::Broadcast | Kind::Reduction | Kind::SubgroupFold
            );
            if !(nests && simple || is_episode && self.budget < -4)
                && self.attempt(kind, frame, out).is_some()
            {
                return self.spend(frame);
            }
        }
    }

    /// Makes a statement of one kind, or nothing if none can go here.
    fn attempt(&mut self, kind: Kind, frame: Frame, out: &mut Block) -> Option<()> {
        match kind {
            Kind::Declare => self.declaration(frame, out),
            Kind::Update => self.update(frame, out),
            Kind::Aggregate => self.aggregate(frame, out),
            Kind::Output => self.output(out),
            Kind::If => self.conditional(frame, out),
            Kind::Loop => self.repeat(frame, out),
            Kind::Switch => self.switch(frame, out),
            Kind::Call => self.call(frame, out),
            Kind::Jump => self.jump(frame, out),
            Kind::UsePermit => self.use_any_permit(frame, out),
            Kind::Exchange => self.exchange(frame, out),
            Kind::Broadcast => self.broadcast(frame, out),
            Kind::SometimesUniform => self.sometimes_uniform(frame, out),
            Kind::LoneBarrier => self.lone_barrier(frame, out),
            Kind::Fence => self.fence(out),
            Kind::Reduction => self.reduction(frame, false, out),
            Kind::SubgroupFold => self.reduction(frame, true, out),
            Kind::OwnCells => self.own_cells(frame, out),
            Kind::DispatchWide => self.dispatch_wide(frame, out),
            Kind::Publish => self.publish(out),
            Kind::Stress => self.stress(frame, out),
            Kind::Chase => self.chase(frame, out),
            Kind::SubgroupCheck => self.subgroup_check(frame, out),
        }
    }

    /// Mixes a word into a sink, so that any change to either shows.
    pub fn absorb(&mut self, word: Expr, out: &mut Block) {
        let sinks = self.scope.iter().filter(|local| local.role == Role::Sink);
        let sink = self
            .rng
            .pick_from(sinks.map(|local| local.var))
            .expect("every function has a sink");
        let current = self.program.load(sink);
        let mixed = match self.rng.below(4) {
            0 => current
                .times(self.rng.pick(&[3, 5, 31, 33]))
                .with(Op::IAdd, word),
            1 => current
                .times(self.rng.pick(&[3, 7, 17]))
                .with(Op::BitXor, word),
            2 => current.with(Op::ISub, word),
            _ => current.with(Op::IAdd, word),
        };
        out.push(Stmt::assign(sink, mixed));
    }

    /// Sends the unread variables from `first` on to a sink.
    pub fn drain(&mut self, first: usize, frame: Frame, out: &mut Block) {
        let unread: Vec<_> = (first..self.scope.len())
            .filter(|&at| self.scope[at].unread)
            .collect();
        for group in unread.chunks(3) {
            let words: Vec<_> = group.iter().map(|&at| self.digest_local(at)).collect();
            self.absorb(mix(words), out);
            self.spend(frame);
        }
    }

    fn digest_local(&mut self, at: usize) -> Expr {
        self.scope[at].unread = false;
        let Local {
            var, shape, role, ..
        } = self.scope[at].clone();
        if let Role::Float(bound) = role {
            return digest(bound.to_integer(self.program.load(var)));
        }
        self.digest_place(var.into(), &shape)
    }

    /// Of an array, each invocation looks at another element.
    fn digest_place(&mut self, place: Place, shape: &Shape) -> Expr {
        let within = |index: Expr| Place {
            root: place.root,
            path: [&place.path[..], &[index]].concat(),
        };
        match shape {
            Shape::Value(ty) => digest(place.clone().load(*ty)),
            Shape::Array(element, length) if *length > 3 => {
                let index = self.data().with(Op::URem, *length);
                self.digest_place(within(index), element)
            }
            _ => mix((0..shape.parts())
                .map(|part| self.digest_place(within(part.into()), &shape.part(part as usize)))
                .collect()),
        }
    }

    /// What a function does last. The store to the output doubles as a sign that the dispatch finished.
    pub fn hand_back(&mut self, out: &mut Block) {
        let in_main = matches!(self.exit, Exit::Output);
        let sinks = self.scope.iter().filter(|local| local.role == Role::Sink);
        let own = sinks.filter(|local| in_main || !self.program[local.var].private);
        let words: Vec<_> = own.map(|local| self.program.load(local.var)).collect();
        match self.exit {
            Exit::Output => {
                let stores = words.into_iter().enumerate().rev();
                out.extend(
                    stores.map(|(slot, word)| Stmt::assign(self.own_output(slot as u32), word)),
                );
            }
            Exit::Result(ty) => out.push(Stmt::Return(Some(mix(words).coerce(ty)))),
            Exit::Into(var) => {
                out.push(Stmt::assign(
                    var,
                    self.program.load(var).with(Op::IAdd, mix(words)),
                ));
            }
        }
    }
}

/// One word that changes when any of these does.
fn mix(words: Vec<Expr>) -> Expr {
    let weighted = words
        .into_iter()
        .zip((1..).step_by(2))
        .map(|(word, factor)| word.times(factor));
    weighted
        .reduce(|sum, word| sum.with(Op::IAdd, word))
        .expect("there is something to mix")
}

/// One word that stands for an integer or boolean value.
pub fn digest(value: Expr) -> Expr {
    match value.ty {
        ty if ty.is_vector() => mix((0..ty.width)
            .map(|component| digest(value.clone().swizzle(&[component])))
            .collect()),
        ty if ty.scalar.bits() == 64 => {
            let high = value.clone().convert(Scalar::U64).with(Op::UShiftRight, 32);
            mix(vec![value.convert(Scalar::U32), high.convert(Scalar::U32)])
        }
        _ => value.convert(Scalar::U32),
    }
}
