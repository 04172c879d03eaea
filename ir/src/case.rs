//! A program with its inputs, and its stored form.

use serde::{Deserialize, Serialize};

use crate::validate::{MAX_EXPR_DEPTH, require};
use crate::{Expr, ExprKind, Invalid, MemoryId, Program, Type};

/// Stored cases past this many bytes of JSON are refused.
const MAX_DECODED_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Case {
    pub program: Program,
    /// The program runs once on each.
    pub inputs: Vec<Input>,
}

/// The first words of each buffer, by memory ID. Words that are not given are zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Input(pub Vec<Vec<u32>>);

impl Input {
    pub fn words(&self, memory: MemoryId) -> &[u32] {
        self.0.get(memory.0).map_or(&[], Vec::as_slice)
    }

    /// Fills a memory's words with their initial values.
    pub fn fill(&self, memory: MemoryId, words: &mut [u32]) {
        let given = self.words(memory);
        let (start, rest) = words.split_at_mut(given.len().min(words.len()));
        start.copy_from_slice(&given[..start.len()]);
        rest.fill(0);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the stored case is damaged or too large: {0}")]
    Compression(miniz_oxide::inflate::DecompressError),
    #[error("the stored case is damaged, or from a newer shaderfarm: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the stored case is not a valid program: {0}")]
    Invalid(#[from] Invalid),
}

impl Case {
    /// JSON in a zlib stream. Names, not positions, keep it readable when the IR grows.
    pub fn encode(&self) -> Vec<u8> {
        let json = serde_json::to_vec(self).expect("a case has no maps or floats to trip JSON");
        miniz_oxide::deflate::compress_to_vec_zlib(&json, 3)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let json =
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(bytes, MAX_DECODED_BYTES)
                .map_err(DecodeError::Compression)?;
        let case: Self = serde_json::from_slice(&json)?;
        case.program.validate()?;
        Ok(case)
    }

    /// The same program on one of its inputs.
    pub fn only(&self, input: usize) -> Self {
        Self {
            program: self.program.clone(),
            inputs: vec![self.inputs[input].clone()],
        }
    }
}

/// An expression as it is stored: operands first, each with how many it takes, so that it nests nothing.
#[derive(Serialize, Deserialize)]
pub(crate) struct Postfix(Vec<(Type, ExprKind, usize)>);

impl From<Expr> for Postfix {
    fn from(mut expr: Expr) -> Self {
        let mut nodes = Vec::new();
        expr.rewrite(&mut |node| nodes.push((node.ty, node.kind.clone(), node.args.len())));
        Self(nodes)
    }
}

impl TryFrom<Postfix> for Expr {
    type Error = Invalid;

    fn try_from(Postfix(nodes): Postfix) -> Result<Self, Invalid> {
        let mut stack: Vec<(Self, usize)> = Vec::new();
        for (ty, kind, count) in nodes {
            let first = stack
                .len()
                .checked_sub(count)
                .ok_or(Invalid("an operand is missing"))?;
            let depth = stack[first..]
                .iter()
                .map(|(_, depth)| depth + 1)
                .max()
                .unwrap_or(0);
            require(depth <= MAX_EXPR_DEPTH, "expressions nest too deeply")?;
            let args = stack.drain(first..).map(|(arg, _)| arg).collect();
            stack.push((Self { ty, kind, args }, depth));
        }
        let whole = stack.pop().filter(|_| stack.is_empty());
        whole
            .map(|(expr, _)| expr)
            .ok_or(Invalid("an expression is not one value"))
    }
}
