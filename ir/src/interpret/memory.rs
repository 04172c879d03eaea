//! Memory, and the rules on who may use a cell between two barriers.

use super::{Results, Run, Violation, check};
use crate::{AtomicOp, Barrier, Input, MemoryId, Program, Scalar, Scope, Space, Update};

/// Uses of one kind may share a cell, unless the kind is `Exclusive`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Exclusive,
    Commuting(AtomicOp),
    Loop(Update),
    Ticket(u32),
    Ledger,
}

/// What a cell holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Content {
    #[default]
    Known,
    Uninitialised,
    /// Part of a ledger that is not settled.
    Unordered,
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub kind: Kind,
    /// The scope of an atomic.
    pub atomic: Option<Scope>,
    pub reads: bool,
    pub settles: bool,
}

impl Use {
    pub const READ: Self = Self {
        kind: Kind::Read,
        atomic: None,
        reads: true,
        settles: false,
    };
    pub const WRITE: Self = Self {
        kind: Kind::Exclusive,
        reads: false,
        ..Self::READ
    };

    pub fn atomic(kind: Kind, scope: Scope) -> Self {
        Self {
            kind,
            atomic: Some(scope),
            ..Self::READ
        }
    }

    pub fn writes(self) -> bool {
        self.kind != Kind::Read
    }
}

/// Who has used a cell in one interval, and how.
#[derive(Clone, Copy)]
struct Claim {
    interval: u32,
    owner: u32,
    kind: Kind,
    /// Atomics that share a cell have one width and one reference, so one view.
    view: u16,
    all_atomic: bool,
}

const MANY: u32 = u32::MAX;

impl Claim {
    const NONE: Self = Self {
        interval: 0,
        owner: MANY,
        kind: Kind::Read,
        view: 0,
        all_atomic: false,
    };

    #[inline(always)]
    fn join(&mut self, new: Self) -> Run {
        if self.interval != new.interval {
            *self = new;
            return Ok(());
        }
        let alike = self.kind == new.kind && (new.kind == Kind::Read || self.view == new.view);
        self.all_atomic &= new.all_atomic;
        if self.owner == new.owner && new.owner != MANY {
            self.kind = if alike { self.kind } else { Kind::Exclusive };
            return Ok(());
        }
        self.owner = MANY;
        let conflict = if self.all_atomic {
            Violation::OrderDependent
        } else {
            Violation::DataRace
        };
        check(alike && new.kind != Kind::Exclusive, conflict)
    }
}

#[derive(Clone, Copy)]
struct Cell {
    /// Among the invocations of a workgroup, between two barriers.
    near: Claim,
    /// Among the workgroups of a dispatch.
    far: Claim,
    content: Content,
}

/// How far the workgroup has come with ending an interval, which can take three statements.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Accessed,
    Released,
    Arrived,
}

#[derive(Clone, Copy, Default)]
struct Interval {
    id: u32,
    progress: Progress,
}

struct View {
    /// Where its words start in [`Memories::words`].
    start: usize,
    length: u64,
    element_words: usize,
    space: Space,
    coherent: bool,
}

impl View {
    fn class(&self) -> usize {
        usize::from(self.space != Space::Workgroup)
    }

    fn span(&self) -> std::ops::Range<usize> {
        self.start..self.start + self.length as usize * self.element_words
    }
}

#[derive(Default)]
pub(super) struct Memories {
    views: Vec<View>,
    words: Vec<u32>,
    cells: Vec<Cell>,
    /// Intervals are never numbered twice, so old claims lapse without being cleared.
    last_interval: u32,
    dispatch: u32,
    workgroup: u32,
    whole_workgroup: u32,
    /// Of workgroup memory, and of storage.
    intervals: [Interval; 2],
}

impl Memories {
    pub fn new(program: &Program) -> Self {
        let mut this = Self::default();
        let mut total = 0;
        for memory in &program.memories {
            let start = memory
                .alias_of
                .map_or(total, |backing| this.views[backing.0].start);
            total = total.max(start + memory.words() as usize);
            this.views.push(View {
                start,
                length: memory.length.into(),
                element_words: memory.element.words() as usize,
                space: memory.space,
                coherent: memory.coherent,
            });
        }
        this.words = vec![0; total];
        this.cells = vec![
            Cell {
                near: Claim::NONE,
                far: Claim::NONE,
                content: Content::Known
            };
            total
        ];
        this
    }

    pub fn load(&mut self, program: &Program, input: &Input) {
        for id in program
            .memory_ids()
            .filter(|&id| program[id].alias_of.is_none())
        {
            let span = self.views[id.0].span();
            input.fill(id, &mut self.words[span.clone()]);
            if program[id].space == Space::Scratch {
                self.cells[span]
                    .iter_mut()
                    .for_each(|cell| cell.content = Content::Known);
            }
        }
    }

    fn next_interval(&mut self) -> u32 {
        self.last_interval += 1;
        self.last_interval
    }

    pub fn begin_dispatch(&mut self) {
        self.dispatch = self.next_interval();
    }

    pub fn begin_workgroup(&mut self, program: &Program, workgroup: u32) {
        self.workgroup = workgroup;
        self.whole_workgroup = self.next_interval();
        self.intervals = [Interval {
            id: self.whole_workgroup,
            progress: Progress::Accessed,
        }; 2];
        for (memory, view) in program.memories.iter().zip(&self.views) {
            if memory.space == Space::Workgroup {
                let content = if memory.zeroed {
                    Content::Known
                } else {
                    Content::Uninitialised
                };
                self.words[view.span()].fill(0);
                self.cells[view.span()]
                    .iter_mut()
                    .for_each(|cell| cell.content = content);
            }
        }
    }

    /// An interval ends when all invocations release, then meet, then acquire, with no access between.
    pub fn synchronise(
        &mut self,
        Barrier {
            execution,
            semantics,
        }: Barrier,
    ) {
        for (class, named) in [semantics.classes.workgroup, semantics.classes.storage]
            .into_iter()
            .enumerate()
        {
            let covers = named && semantics.scope >= Scope::Workgroup;
            let mut progress = self.intervals[class].progress;
            if progress == Progress::Accessed && covers && semantics.order.releases() {
                progress = Progress::Released;
            }
            if progress == Progress::Released && execution.is_some() {
                progress = Progress::Arrived;
            }
            if progress == Progress::Arrived && covers && semantics.order.acquires() {
                self.intervals[class].id = self.next_interval();
            }
            self.intervals[class].progress = progress;
        }
    }

    pub fn read_only(&self, memory: MemoryId) -> Option<&[u32]> {
        let view = &self.views[memory.0];
        (!view.space.is_writable()).then(|| &self.words[view.span()])
    }

    /// Comes before each statement's or expression's [`Self::touch`]es.
    pub fn note_access(&mut self, memory: MemoryId) {
        let view = &self.views[memory.0];
        if view.space.is_writable() {
            self.intervals[view.class()].progress = Progress::Accessed;
        }
    }

    #[inline(always)]
    pub fn touch(&mut self, memory: MemoryId, index: u64, lane: u32, how: Use) -> Run<usize> {
        let view = &self.views[memory.0];
        check(index < view.length, Violation::OutOfBounds)?;
        let first = view.start + index as usize * view.element_words;
        if !view.space.is_writable() {
            return Ok(first);
        }
        let claim = |interval, owner, level| {
            // An atomic whose scope leaves the other party out is no better than a plain access.
            let reaches = how.atomic.is_some_and(|scope| scope >= level);
            let kind = if reaches || how.kind == Kind::Read {
                how.kind
            } else {
                Kind::Exclusive
            };
            Claim {
                interval,
                owner,
                kind,
                view: memory.0 as u16,
                all_atomic: reaches,
            }
        };
        let interval = if view.coherent {
            self.intervals[view.class()].id
        } else {
            self.whole_workgroup
        };
        let near = claim(interval, lane, Scope::Workgroup);
        // Nothing in a shader makes a write through one reference visible through another, so each
        // view counts as a workgroup of its own.
        let far = claim(
            self.dispatch,
            self.workgroup << 16 | memory.0 as u32,
            Scope::QueueFamily,
        );
        for cell in &mut self.cells[first..first + view.element_words] {
            cell.near.join(near)?;
            if view.space != Space::Workgroup {
                cell.far.join(far)?;
            }
            match cell.content {
                Content::Known => {}
                Content::Uninitialised => check(!how.reads, Violation::UninitialisedRead)?,
                Content::Unordered => {
                    check(
                        how.kind == Kind::Ledger || how.settles,
                        Violation::OrderDependent,
                    )?;
                }
            }
            cell.content = if how.kind == Kind::Ledger {
                Content::Unordered
            } else {
                Content::Known
            };
        }
        Ok(first)
    }

    #[inline]
    pub fn read(&self, first: usize, part: usize, scalar: Scalar) -> u64 {
        match scalar.bits() {
            64 => {
                u64::from(self.words[first + 2 * part])
                    | u64::from(self.words[first + 2 * part + 1]) << 32
            }
            _ => scalar.of_device(self.words[first + part].into()),
        }
    }

    #[inline]
    pub fn write(&mut self, first: usize, part: usize, scalar: Scalar, value: u64) {
        match scalar.bits() {
            64 => self.words[first + 2 * part..][..2]
                .copy_from_slice(&[value as u32, (value >> 32) as u32]),
            _ => self.words[first + part] = scalar.to_device(value) as u32,
        }
    }

    pub fn results(&self, program: &Program) -> Run<Results> {
        let spans = program
            .result_memories()
            .map(|memory| self.views[memory.0].span());
        spans
            .map(|span| {
                let known = self.cells[span.clone()]
                    .iter()
                    .all(|cell| cell.content == Content::Known);
                check(known, Violation::OrderDependent).map(|()| self.words[span].to_vec())
            })
            .collect()
    }
}
