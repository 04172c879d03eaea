//! The timed probe: one invocation chases pointers.

use ir::Space;

use super::kernel::{Buffer, Kernel, load, store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    /// The size of the buffer: a power of two.
    pub words: u32,
    /// In words. An odd one visits every word before it repeats.
    pub stride: u32,
}

impl Probe {
    /// In one dispatch.
    pub const LOADS: u32 = 8192;
    pub const MAX_WORDS: u32 = 1 << 24;
    /// The buffer that holds the sum of all strides taken.
    pub const CURSOR: &str = "cursor";

    /// Each dispatch goes on where the last one stopped, or it would find all its words cached.
    pub fn kernel(self) -> Kernel {
        let mut kernel = Kernel::default();
        let cursor = kernel.bind(Buffer::zeroed(Self::CURSOR, 1), Space::Storage);
        let (at, end) = kernel.var();
        kernel.program.main = vec![
            ir::Stmt::assign(at, load(cursor, 0)),
            kernel.chase(at, self.words, self.stride, Self::LOADS),
            store(cursor, 0, end),
        ];
        kernel
    }
}
