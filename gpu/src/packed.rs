//! Serialises bulk data as blocks of bytes rather than number by number.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Bytes as they are, or as base 64 in JSON.
struct Block<T>(T);

impl Serialize for Block<&[u8]> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            to.serialize_str(&BASE64_STANDARD.encode(self.0))
        } else {
            to.serialize_bytes(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Block<Vec<u8>> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            BASE64_STANDARD
                .decode(String::deserialize(from)?)
                .map(Self)
                .map_err(Error::custom)
        } else {
            serde_bytes::deserialize(from).map(Self)
        }
    }
}

/// The shortest start of `bytes` from which the rest follows by repeating its last four bytes.
fn head(bytes: &[u8]) -> &[u8] {
    let mut end = bytes.len();
    for step in [1 << 16, 1 << 8, 1] {
        while end >= step + 4 && bytes[end - step..end] == bytes[end - step - 4..end - 4] {
            end -= step;
        }
    }
    &bytes[..end]
}

/// Undoes [`head`].
fn extend(mut bytes: Vec<u8>, size: usize) -> Option<Vec<u8>> {
    if bytes.len() == size {
        return Some(bytes);
    }
    if bytes.len() > size || size as u64 > crate::MAX_BYTES {
        return None;
    }
    let start = bytes.len().checked_sub(4)?;
    bytes.reserve_exact(size - bytes.len());
    while bytes.len() < size {
        let more = (bytes.len() - start).min(size - bytes.len());
        bytes.extend_from_within(start..start + more);
    }
    Some(bytes)
}

pub mod contents {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        (Block(head(bytes)), bytes.len()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let (head, size) = <(Block<Vec<u8>>, usize)>::deserialize(from)?;
        extend(head.0, size).ok_or_else(|| Error::custom("impossible buffer size"))
    }
}

pub mod reads {
    use super::*;

    pub fn serialize<S: Serializer>(reads: &[Vec<u8>], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(reads.iter().map(|read| Block(read.as_slice())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Vec<u8>>, D::Error> {
        Ok(Vec::deserialize(from)?
            .into_iter()
            .map(|Block(read)| read)
            .collect())
    }
}

pub mod words {
    use super::*;

    pub fn serialize<S: Serializer>(words: &[u32], to: S) -> Result<S::Ok, S::Error> {
        Block(bytemuck::cast_slice(words)).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u32>, D::Error> {
        Ok(bytemuck::pod_collect_to_vec(&Block::deserialize(from)?.0))
    }
}
