//! Regions of memory, and the permits that say how a statement may touch one.
//!
//! A permit holds from one barrier to the next in the same block. Whatever is generated in between,
//! at any depth and under any control flow, can use it without a race.

use std::collections::HashSet;

use ir::{
    AtomicOp, Block, Builtin, Classes, Expr, Feature, Input, Memory, MemoryId, Needs, Op, Place,
    Program, Scalar, Space, Stmt, Type, Update,
};

use crate::builder::{Builder, Frame, Level, Role};
use crate::rng::Rng;

/// With the input, the output and what lowering adds, this keeps to WebGPU's eight buffers.
const MAX_POOLS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// A cell for each invocation.
    Invocations,
    /// So many cells for each workgroup.
    Workgroup(u32),
    /// So many cells for the whole dispatch.
    Dispatch(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Region {
    pub memory: MemoryId,
    pub element: Type,
    pub extent: Extent,
    pub in_workgroup: bool,
    pub coherent: bool,
    /// Atomics may touch it.
    pub atomic: bool,
    /// It holds something before the first store.
    pub initialised: bool,
    /// The same workgroup memory, as words.
    view: Option<MemoryId>,
    base: u32,
}

impl Region {
    pub fn classes(self) -> Classes {
        if self.in_workgroup {
            Classes::WORKGROUP
        } else {
            Classes::STORAGE
        }
    }

    pub fn at(self, cell: Expr) -> Place {
        let workgroup = Expr::from(Builtin::WorkgroupIndex);
        let index = match self.extent {
            _ if self.in_workgroup => cell,
            Extent::Invocations if cell == Builtin::LocalIndex.into() => {
                Builtin::GlobalIndex.into()
            }
            Extent::Invocations => workgroup.with(Op::IMul, Builtin::Invocations).plus(cell),
            Extent::Workgroup(cells) => workgroup.times(cells).plus(cell),
            Extent::Dispatch(_) => cell,
        };
        Place::element(self.memory, index.plus(self.base))
    }
}

/// How invocations share cells so that the order cannot matter.
#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    /// Atomics of this one's commuting class.
    Native(AtomicOp),
    Loop(Update),
    Ticket,
    Ledger,
}

#[derive(Clone, PartialEq)]
pub enum Mode {
    /// Anything, to the cell with this index, which is no other invocation's.
    Own(Expr),
    Read,
    Combine(Combine),
}

#[derive(Clone, PartialEq)]
pub struct Permit {
    pub region: Region,
    pub mode: Mode,
}

/// What a region is wanted for.
#[derive(Clone, Copy)]
pub struct Request {
    pub element: Type,
    pub extent: Extent,
    pub coherent: bool,
    pub atomic: bool,
    /// The words that each element of a buffer starts with, where not any will do.
    pub start: Option<[u32; 2]>,
}

struct Pool {
    memory: MemoryId,
    atomic: bool,
}

/// Initial contents of part of a buffer.
struct Fill {
    memory: MemoryId,
    words: std::ops::Range<u32>,
    start: Option<[u32; 2]>,
}

#[derive(Default)]
pub struct Regions {
    pools: Vec<Pool>,
    fills: Vec<Fill>,
    workgroup_bytes: u32,
    reserved: HashSet<Reservation>,
    /// Permits that hold for the whole program.
    pub lasting: Vec<Permit>,
}

/// Workgroup memory that lowering will add.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reservation {
    Publish,
    SubgroupSeats,
    SubgroupValues(Type),
}

impl Regions {
    fn take_workgroup_words(&mut self, words: u32) -> Option<()> {
        let total = self.workgroup_bytes + (words * 4).next_multiple_of(32);
        (total <= Needs::WORKGROUP_BYTES).then(|| self.workgroup_bytes = total)
    }

    pub fn reserve(&mut self, reservation: Reservation, words: u32) -> Option<()> {
        if !self.reserved.contains(&reservation) {
            self.take_workgroup_words(words)?;
            self.reserved.insert(reservation);
        }
        Some(())
    }

    /// The words of a buffer that regions have taken, rounded so that any element is aligned.
    fn words_taken(&self, backing: MemoryId) -> u32 {
        let ends = self
            .fills
            .iter()
            .filter(|fill| fill.memory == backing)
            .map(|fill| fill.words.end);
        ends.max().unwrap_or(0).next_multiple_of(8)
    }

    pub fn set_lengths(&self, program: &mut Program) {
        for &Pool { memory, .. } in &self.pools {
            program[memory].length =
                self.words_taken(program.backing(memory)) / program[memory].element.words();
        }
    }

    pub fn fill(&self, program: &Program, rng: &mut Rng, input: &mut Input) {
        for fill in &self.fills {
            let words = &mut input.0[fill.memory.0];
            words.resize(program[fill.memory].words() as usize, 0);
            for at in fill.words.clone().map(|at| at as usize) {
                words[at] = fill
                    .start
                    .map_or_else(|| rng.interesting(32) as u32, |start| start[at % 2]);
            }
        }
    }
}

impl Builder {
    pub fn region(&mut self, request: Request) -> Option<Region> {
        let shared = !matches!(request.extent, Extent::Dispatch(_))
            && self.rng.percent(if request.coherent { 70 } else { 30 });
        shared
            .then(|| self.workgroup_region(request))
            .flatten()
            .or_else(|| self.storage_region(request))
    }

    pub fn workgroup_region(
        &mut self,
        Request {
            element,
            extent,
            coherent,
            atomic,
            ..
        }: Request,
    ) -> Option<Region> {
        let length = match extent {
            Extent::Invocations => self.program.launch.invocations(),
            Extent::Workgroup(cells) | Extent::Dispatch(cells) => cells,
        };
        self.regions
            .take_workgroup_words(length * element.words())?;
        let zeroed = self.swarm.has(Feature::ZeroInitialise) && self.rng.percent(70);
        let declared = Memory {
            coherent,
            zeroed,
            ..Memory::new(Space::Workgroup, element, length)
        };
        let memory = self.program.add_memory(declared.clone());
        let viewed = self.swarm.has(Feature::ExplicitLayout) && element.scalar.is_integer();
        let view = viewed.then(|| {
            let words = Memory {
                element: Type::U32,
                length: declared.words(),
                alias_of: Some(memory),
                ..declared
            };
            self.program.add_memory(words)
        });
        Some(Region {
            memory,
            element,
            extent,
            in_workgroup: true,
            coherent,
            atomic,
            initialised: zeroed,
            view,
            base: 0,
        })
    }

    fn storage_region(
        &mut self,
        Request {
            element,
            extent,
            coherent,
            atomic,
            start,
        }: Request,
    ) -> Option<Region> {
        let (program, pools) = (&mut self.program, &mut self.regions.pools);
        let like = |pool: &&Pool| program[pool.memory].coherent == coherent;
        let fitting = pools
            .iter()
            .filter(like)
            .find(|pool| pool.atomic == atomic && program[pool.memory].element == element);
        let memory = match fitting {
            Some(pool) => pool.memory,
            None if pools.len() == MAX_POOLS => return None,
            None => {
                // Each cell is only ever touched through one view, since nothing could order two.
                let alias_of = pools
                    .iter()
                    .find(like)
                    .map(|pool| pool.memory)
                    .filter(|_| self.taste.views);
                let by_address = self.swarm.has(Feature::DeviceAddress) && self.rng.percent(85);
                let memory = program.add_memory(Memory {
                    coherent,
                    by_address,
                    alias_of,
                    ..Memory::new(Space::Storage, element, 1)
                });
                pools.push(Pool { memory, atomic });
                memory
            }
        };
        let cells = match extent {
            Extent::Invocations => program.launch.total_invocations(),
            Extent::Workgroup(cells) => cells * program.launch.workgroup_count(),
            Extent::Dispatch(cells) => cells,
        };
        let backing = program.backing(memory);
        let first = self.regions.words_taken(backing);
        self.regions.fills.push(Fill {
            memory: backing,
            words: first..first + cells * element.words(),
            start,
        });
        let base = first / element.words();
        Some(Region {
            memory,
            element,
            extent,
            in_workgroup: false,
            coherent,
            atomic,
            initialised: true,
            view: None,
            base,
        })
    }

    /// An integer type that memory can hold.
    pub fn storable_type(&mut self, atomic: bool) -> Type {
        let longs = self.swarm.has(if atomic {
            Feature::BufferInt64Atomics
        } else {
            Feature::Int64
        });
        let scalar = if longs && self.rng.percent(50) {
            Scalar::U64
        } else {
            Scalar::U32
        };
        let width = if atomic {
            1
        } else {
            self.width().next_power_of_two()
        };
        scalar.with_sign(self.rng.percent(35)).vector(width)
    }

    /// Some cell of a region, which every invocation may choose for itself.
    pub fn any_cell(&mut self, region: Region) -> Expr {
        match region.extent {
            Extent::Invocations if self.rng.percent(55) => self.permutation(),
            Extent::Invocations if self.rng.percent(15) => 0.into(),
            Extent::Invocations => self.data().with(Op::URem, Builtin::Invocations),
            Extent::Workgroup(cells) | Extent::Dispatch(cells) => {
                // Permits are put aside, or an index could need another without end.
                let permits = std::mem::take(&mut self.permits);
                let level = self
                    .rng
                    .pick(&[Level::Visible, Level::Varying, Level::Varying]);
                let index = self.index(cells, level);
                self.permits = permits;
                index
            }
        }
    }

    /// A one-to-one map of a workgroup's invocations.
    pub fn permutation(&mut self) -> Expr {
        let (own, count) = (
            Expr::from(Builtin::LocalIndex),
            self.program.launch.invocations(),
        );
        match self.rng.below(4) {
            0 => Expr::from(Builtin::Invocations)
                .with(Op::ISub, 1)
                .with(Op::ISub, own),
            1 if count.is_power_of_two() && count > 1 => {
                own.with(Op::BitXor, self.rng.range(1, count - 1))
            }
            _ => own
                .plus(self.rng.range(1, count))
                .with(Op::URem, Builtin::Invocations),
        }
    }

    /// A plain load that the permit allows, as an integer.
    pub fn read(&mut self, permit: &Permit) -> Option<Expr> {
        let region = permit.region;
        let cell = match &permit.mode {
            Mode::Own(cell) => cell.clone(),
            Mode::Read => self.any_cell(region),
            Mode::Combine(_) => return None,
        };
        let words = region.element.words();
        let place = match region.view.filter(|_| self.rng.percent(50)) {
            Some(view) => Place::element(view, cell.times(words).plus(self.rng.below(words))),
            None => region.at(cell),
        };
        let value = self.program.load(place);
        Some(if value.ty.scalar.is_float() {
            value.convert(Scalar::U32)
        } else {
            value
        })
    }

    pub fn read_any_permit(&mut self) -> Option<Expr> {
        let permit = self.rng.pick_from(self.permits.iter().cloned())?;
        self.read(&permit)
    }

    pub fn use_any_permit(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let permit = self.rng.pick_from(self.permits.iter().cloned())?;
        self.use_permit(&permit, frame, out)
    }

    pub fn use_permit(&mut self, permit: &Permit, frame: Frame, out: &mut Block) -> Option<()> {
        let region = permit.region;
        let by_atomic = region.atomic && region.element.scalar.is_integer();
        match &permit.mode {
            Mode::Combine(combine) => return self.combine(region, *combine, frame, out),
            Mode::Own(cell) if by_atomic && self.rng.percent(80) => {
                self.own_atomic(region, cell.clone(), out)
            }
            Mode::Own(cell)
                if region.element == Scalar::U32.vector(2)
                    && !self.swarm.needs.portable
                    && self.rng.percent(50) =>
            {
                self.add_in_halves(region.at(cell.clone()), out);
            }
            Mode::Own(cell) if self.rng.percent(65) => {
                let place = match region.view.filter(|_| self.rng.percent(40)) {
                    Some(view) => Place::element(view, cell.clone().times(region.element.words())),
                    None => region.at(cell.clone()),
                };
                let value = self.changed(&place, Level::Varying, true);
                out.push(Stmt::assign(place, value));
            }
            Mode::Read if by_atomic && self.rng.percent(25) => {
                let cell = self.any_cell(region);
                self.atomic(AtomicOp::Load, region, cell, true, out);
            }
            _ => {
                let value = self.read(permit)?;
                self.declare(value, Level::Varying, Role::Mutable, out);
            }
        }
        Some(())
    }
}
