//! Bytes as `uint32` values, the one type that every Amber compares exactly.

use super::{ExportError, refuse};
use crate::layout::Number;
use crate::script::Init;

pub fn words(bytes: &[u8]) -> Result<Vec<u32>, ExportError> {
    match bytes.as_chunks() {
        (words, []) => Ok(words.iter().copied().map(u32::from_le_bytes).collect()),
        _ => refuse(format!(
            "{} bytes are no whole number of 32-bit values",
            bytes.len()
        )),
    }
}

pub fn numbers(words: &[u32]) -> Vec<Number> {
    words.iter().map(|&word| Number::Int(word.into())).collect()
}

/// The shortest way to write these contents.
pub fn initializer(bytes: &[u8]) -> Result<Init, ExportError> {
    let words = words(bytes)?;
    let count = words.len() as u32;
    let step = |pair: &[u32]| pair[1].wrapping_sub(pair[0]);
    let int = |word: u32| Number::Int(word.into());
    Ok(match words[..] {
        [first, ..] if words.iter().all(|&word| word == first) => Init::Fill {
            count,
            value: int(first),
        },
        [first, _, _, ..] if words.windows(2).all(|pair| step(pair) == step(&words)) => {
            Init::Series {
                count,
                from: int(first),
                step: int(step(&words)),
            }
        }
        _ => Init::Data(numbers(&words)),
    })
}
