//! A compute program: its launch, memories, variables and statements.

use serde::{Deserialize, Serialize};

use crate::{Atomic, Barrier, Expr, Pattern, Place, Root, Scalar, Scope, Shape, SubgroupOp, Type};

macro_rules! id {
    ($($name:ident indexes $field:ident: $item:ty),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub usize);

        impl std::ops::Index<$name> for Program {
            type Output = $item;

            fn index(&self, id: $name) -> &$item {
                &self.$field[id.0]
            }
        }

        impl std::ops::IndexMut<$name> for Program {
            fn index_mut(&mut self, id: $name) -> &mut $item {
                &mut self.$field[id.0]
            }
        }
    )*};
}

id!(
    VarId indexes vars: Var,
    MemoryId indexes memories: Memory,
    FunctionId indexes functions: Function,
    ConstantId indexes constants: Constant
);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    pub launch: Launch,
    pub options: Options,
    pub constants: Vec<Constant>,
    pub memories: Vec<Memory>,
    pub vars: Vec<Var>,
    /// Each calls only earlier ones.
    pub functions: Vec<Function>,
    pub main: Block,
    /// The constant that sets `launch.size[0]` when the pipeline is made. It has that value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<ConstantId>,
    /// Input to the stress statements. The shader is the same whatever it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stress: Option<crate::StressTuning>,
}

impl Program {
    pub fn add_var(&mut self, shape: Shape) -> VarId {
        self.vars.push(Var {
            shape,
            private: false,
            terse: false,
        });
        VarId(self.vars.len() - 1)
    }

    pub fn add_memory(&mut self, memory: Memory) -> MemoryId {
        self.memories.push(memory);
        MemoryId(self.memories.len() - 1)
    }

    pub fn memory_ids(&self) -> impl Iterator<Item = MemoryId> + use<> {
        (0..self.memories.len()).map(MemoryId)
    }

    /// The memory whose words this one names.
    pub fn backing(&self, memory: MemoryId) -> MemoryId {
        self[memory].alias_of.unwrap_or(memory)
    }

    pub fn is_aliased(&self, memory: MemoryId) -> bool {
        let backing = self.backing(memory);
        self.memories
            .iter()
            .any(|other| other.alias_of == Some(backing))
    }

    /// Whether workgroup memory has views, which makes all of it explicitly laid out.
    pub fn has_explicit_layout(&self) -> bool {
        self.memories
            .iter()
            .any(|m| m.space == Space::Workgroup && m.alias_of.is_some())
    }

    /// Where a memory starts when all workgroup memory is laid end to end. An ID past the last
    /// gives the total size.
    pub fn workgroup_offset(&self, memory: MemoryId) -> u32 {
        let first = self
            .memories
            .get(memory.0)
            .and_then(|m| m.alias_of)
            .unwrap_or(memory);
        let before = self.memories[..first.0].iter();
        before
            .filter(|m| m.space == Space::Workgroup && m.alias_of.is_none())
            .map(|m| (m.words() * 4).next_multiple_of(32))
            .sum()
    }

    /// The type that a valid place holds.
    pub fn type_at(&self, root: Root, path: &[Expr]) -> Option<Type> {
        match root {
            Root::Memory(memory) => Some(self[memory].element),
            Root::Var(var) if path.is_empty() => self[var].shape.as_value(),
            Root::Var(var) => path
                .iter()
                .fold(self[var].shape.clone(), |shape, index| {
                    shape.part(index.as_literal().unwrap_or(0) as usize)
                })
                .as_value(),
        }
    }

    /// Loads a valid place.
    pub fn load(&self, place: impl Into<Place>) -> Expr {
        let place = place.into();
        let ty = self
            .type_at(place.root, &place.path)
            .expect("a place holds a value");
        place.load(ty)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    pub size: [u32; 3],
    pub workgroups: [u32; 3],
    /// How many times in a row the program is dispatched on the same buffers.
    pub passes: u32,
    pub subgroup_size: Option<u32>,
}

impl Default for Launch {
    fn default() -> Self {
        Self {
            size: [1; 3],
            workgroups: [1; 3],
            passes: 1,
            subgroup_size: None,
        }
    }
}

impl Launch {
    pub fn invocations(&self) -> u32 {
        self.size.iter().product()
    }

    pub fn workgroup_count(&self) -> u32 {
        self.workgroups.iter().product()
    }

    pub fn total_invocations(&self) -> u32 {
        self.invocations() * self.workgroup_count()
    }
}

/// How the program is put in SPIR-V.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    pub model: MemoryModel,
    /// Variables become values and phis where they can, in place of loads and stores.
    pub ssa: bool,
    pub maximal_reconvergence: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemoryModel {
    #[default]
    Glsl450,
    /// The Vulkan memory model, with each shared access making itself available or visible.
    VulkanPerAccess,
    /// The Vulkan memory model, with each release and acquire doing so.
    VulkanPerBarrier,
}

impl MemoryModel {
    pub fn is_vulkan(self) -> bool {
        self != Self::Glsl450
    }

    /// The scope that holds a whole dispatch and needs no further feature.
    pub fn dispatch_scope(self) -> Scope {
        if self.is_vulkan() {
            Scope::QueueFamily
        } else {
            Scope::Device
        }
    }
}

/// A named `u32` or `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Constant {
    pub scalar: Scalar,
    pub value: u32,
    /// With a default, the shader holds only that, and the value comes when the pipeline is made.
    pub default: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Space {
    Workgroup,
    /// A storage buffer whose final contents are the program's result.
    Storage,
    /// A storage buffer that nobody looks at.
    Scratch,
    /// A storage buffer that is non-zero when a bounded retry ran out, so that nothing follows.
    GaveUp,
    ReadOnly,
    Uniform,
    Push,
}

impl Space {
    pub fn is_writable(self) -> bool {
        !matches!(self, Self::ReadOnly | Self::Uniform | Self::Push)
    }

    pub fn is_storage_buffer(self) -> bool {
        !matches!(self, Self::Workgroup | Self::Uniform | Self::Push)
    }
}

/// An array outside the invocation. A buffer's binding is its ID, in set 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Memory {
    pub space: Space,
    pub element: Type,
    pub length: u32,
    /// Barriers can hand its cells from one invocation to another.
    pub coherent: bool,
    /// Workgroup memory that starts as zero.
    pub zeroed: bool,
    /// The binding holds the buffer's device address in place of the buffer.
    pub by_address: bool,
    /// Another view of an earlier memory's words.
    pub alias_of: Option<MemoryId>,
}

impl Memory {
    pub fn new(space: Space, element: Type, length: u32) -> Self {
        let coherent = space == Space::Workgroup;
        Self {
            space,
            element,
            length,
            coherent,
            zeroed: false,
            by_address: false,
            alias_of: None,
        }
    }

    pub fn words(&self) -> u32 {
        self.length * self.element.words()
    }

    /// Its name in shaders and reports.
    pub fn name(&self, id: MemoryId) -> String {
        let stem = match self.space {
            Space::Workgroup => "shared",
            Space::Storage => "out",
            Space::Scratch => "scratch",
            Space::GaveUp => "gave_up",
            Space::ReadOnly => "in",
            Space::Uniform => "uniform",
            Space::Push => "push",
        };
        format!("{stem}{}", id.0)
    }
}

/// A variable starts as zero: when its function is entered, or with the invocation if private.
/// There are no declarations, so that any statement can be deleted; the printers find the scopes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Var {
    pub shape: Shape,
    /// Shared by all of an invocation's functions.
    pub private: bool,
    /// Source text uses the short forms for it: `let`, `+=`, `++`, `for`, no initialiser.
    pub terse: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub params: Vec<Param>,
    pub result: Option<Type>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Param {
    pub var: VarId,
    pub pointer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arg {
    Value(Expr),
    /// A whole variable of the caller's, which no other argument points to.
    Pointer(VarId),
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stmt {
    Assign {
        place: Place,
        value: Expr,
    },
    /// Copies a whole variable of any shape; `None` clears it.
    Copy {
        to: VarId,
        from: Option<VarId>,
    },
    If {
        condition: Expr,
        then: Block,
        otherwise: Block,
    },
    /// The last case is the default, whatever labels it has besides.
    Switch {
        selector: Expr,
        cases: Vec<SwitchCase>,
    },
    Loop(Loop),
    /// Leaves the innermost loop or switch.
    Break,
    Continue,
    Return(Option<Expr>),
    Call {
        function: FunctionId,
        args: Vec<Arg>,
        result: Option<VarId>,
    },
    Barrier(Barrier),
    Atomic(Atomic),
    /// A bare subgroup operation. With several invocations its result is the device's choice.
    Subgroup {
        op: SubgroupOp,
        value: Expr,
        lane: Option<Expr>,
        result: VarId,
    },
    Pattern(Pattern),
}

impl Stmt {
    pub fn assign(place: impl Into<Place>, value: Expr) -> Self {
        Self::Assign {
            place: place.into(),
            value,
        }
    }

    pub fn when(condition: Expr, then: Block) -> Self {
        Self::If {
            condition,
            then,
            otherwise: Vec::new(),
        }
    }

    /// `for (var = 0; var < count; var++) body`.
    pub fn repeat(var: VarId, count: Expr, body: Block) -> Self {
        let index = Expr::var(var, Type::U32);
        Self::Loop(Loop {
            counter: Some(Counter {
                var,
                start: 0.into(),
                next: index.clone().plus(1),
            }),
            test: index.with(crate::Op::ULess, count),
            tests_last: false,
            body,
        })
    }

    pub fn is_jump(&self) -> bool {
        matches!(self, Self::Break | Self::Continue | Self::Return(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SwitchCase {
    pub labels: Vec<u32>,
    pub body: Block,
    /// Runs on into the next case.
    pub falls_through: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Loop {
    pub counter: Option<Counter>,
    /// The loop goes on while this holds.
    pub test: Expr,
    /// The test comes after the body and the counter's step, not before them.
    pub tests_last: bool,
    pub body: Block,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counter {
    pub var: VarId,
    pub start: Expr,
    pub next: Expr,
}
