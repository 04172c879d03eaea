//! Random choices from ChaCha's raw stream, which stays the same across versions and machines.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};

pub struct Rng(ChaCha8Rng);

impl Rng {
    pub fn new(seed: u64) -> Self {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        Self(ChaCha8Rng::from_seed(key))
    }

    pub fn word(&mut self) -> u32 {
        self.0.next_u32()
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        ((u64::from(self.word()) * u64::from(limit)) >> 32) as u32
    }

    /// Both ends included.
    pub fn range(&mut self, least: u32, most: u32) -> u32 {
        least + self.below(most - least + 1)
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize].clone()
    }

    pub fn pick_from<T>(&mut self, items: impl Iterator<Item = T>) -> Option<T> {
        let mut items: Vec<_> = items.collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len() as u32) as usize))
    }

    pub fn weighted<T: Clone>(&mut self, items: &[(u32, T)]) -> T {
        let mut left = self.below(items.iter().map(|(weight, _)| weight).sum());
        let chosen = items
            .iter()
            .find(|(weight, _)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
        chosen.expect("some weight is not zero").1.clone()
    }

    /// An integer of this many bits, often a small one or one at an edge.
    pub fn interesting(&mut self, bits: u32) -> u64 {
        let draw = self.word();
        let (small, power) = (u64::from(draw >> 8 & 3), 1u64 << ((draw >> 16) % bits));
        let value = match draw & 15 {
            0..=3 => small,
            4 | 5 => u64::from(draw >> 8) % u64::from(bits + 8),
            6 => !small,
            7 => (1u64 << (bits - 1)).wrapping_add(small).wrapping_sub(2),
            8 => power,
            9 => power - 1,
            10 => power.wrapping_neg(),
            11 => u64::from(draw >> 24),
            _ if bits > 32 => self.0.next_u64(),
            _ => self.word().into(),
        };
        value & (u64::MAX >> (64 - bits))
    }
}
