//! Serialises bulk data as blocks of bytes rather than number by number.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_bytes::{ByteBuf, Bytes};

/// The shortest start of `bytes` from which the rest follows by repeating its last four bytes.
pub fn head(bytes: &[u8]) -> &[u8] {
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
        (Bytes::new(head(bytes)), bytes.len()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let (head, size) = <(ByteBuf, usize)>::deserialize(from)?;
        extend(head.into_vec(), size).ok_or_else(|| Error::custom("impossible buffer size"))
    }
}

pub mod reads {
    use super::*;

    pub fn serialize<S: Serializer>(reads: &[Vec<u8>], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(reads.iter().map(|read| Bytes::new(read)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Vec<u8>>, D::Error> {
        Ok(Vec::deserialize(from)?
            .into_iter()
            .map(ByteBuf::into_vec)
            .collect())
    }
}

pub mod words {
    use super::*;

    pub fn serialize<S: Serializer>(words: &[u32], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytemuck::cast_slice(words))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u32>, D::Error> {
        Ok(bytemuck::pod_collect_to_vec(&ByteBuf::deserialize(from)?))
    }
}
