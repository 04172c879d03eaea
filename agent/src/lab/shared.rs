//! What the labs of one agent have in common.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::{
    Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use generator::Settings;
use gpu::{Backend, Device, Discovery, Launcher};

use super::{Error, Known};

/// Devices that are further apart than this many seeds each work out the reference for themselves.
const MAX_REFERENCES: usize = 200_000;
/// Devices share locks by hash, which at worst makes one wait for another's confirmation.
const DEVICE_LOCKS: usize = 32;

#[derive(Default)]
pub struct Shared {
    /// The drivers that may be asked for evidence; none means all.
    drivers: Vec<PathBuf>,
    /// Through Vulkan, and through wgpu.
    witnesses: [OnceLock<Vec<Device>>; 2],
    hasher: RandomState,
    references: Mutex<HashMap<u64, u64>>,
    known: Mutex<Vec<Known>>,
    /// By finding, how many of this agent's hits turned out to be that finding's.
    recognised: Mutex<HashMap<String, u32>>,
    devices: [RwLock<()>; DEVICE_LOCKS],
    stalling: [Mutex<()>; DEVICE_LOCKS],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub fn new(drivers: Vec<PathBuf>) -> Self {
        Self {
            drivers,
            ..Self::default()
        }
    }

    pub fn set_known(&self, known: Vec<Known>) {
        *lock(&self.known) = known;
    }

    pub(super) fn known(&self, device: &Device) -> Vec<Known> {
        lock(&self.known)
            .iter()
            .filter(|known| known.device == *device)
            .cloned()
            .collect()
    }

    pub(super) fn times_recognised(&self, id: &str) -> u32 {
        lock(&self.recognised).get(id).copied().unwrap_or(0)
    }

    pub(super) fn note_recognised(&self, id: &str) {
        *lock(&self.recognised).entry(id.into()).or_default() += 1;
    }

    /// The digest of a seed's right results, worked out once for all devices.
    pub(super) fn reference(
        &self,
        settings: &Settings,
        seed: u64,
        compute: impl FnOnce() -> Result<u64, Error>,
    ) -> Result<u64, Error> {
        let key = self.hasher.hash_one((settings, seed));
        if let Some(&digest) = lock(&self.references).get(&key) {
            return Ok(digest);
        }
        let digest = compute()?;
        let mut references = lock(&self.references);
        if references.len() == MAX_REFERENCES {
            references.clear();
        }
        references.insert(key, digest);
        Ok(digest)
    }

    /// The devices on which a WebGPU finding can be replayed.
    pub(super) fn witnesses(&self, launcher: &Launcher, backend: Backend) -> &[Device] {
        let discovery = Discovery {
            drivers: self.drivers.clone(),
            backends: vec![backend],
        };
        // A machine with only Metal or a browser has none, and its findings say so.
        self.witnesses[usize::from(backend != Backend::Vulkan)]
            .get_or_init(|| gpu::discover(launcher, &discovery).unwrap_or_default())
    }

    fn lock_index(&self, device: &Device) -> usize {
        self.hasher.hash_one((&device.name, device.address.index)) as usize % DEVICE_LOCKS
    }

    /// Software devices are each a process of their own, so one cannot disturb another.
    fn device_lock(&self, device: &Device) -> Option<&RwLock<()>> {
        (!device.software).then(|| &self.devices[self.lock_index(device)])
    }

    /// Waits until no other reduction is trying to hang the device. The search goes on meanwhile.
    pub(super) fn turn_to_stall(&self, device: &Device) -> MutexGuard<'_, ()> {
        lock(&self.stalling[self.lock_index(device)])
    }

    pub(crate) fn sharing(&self, device: &Device) -> Option<RwLockReadGuard<'_, ()>> {
        Some(
            self.device_lock(device)?
                .read()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Waits until no other lab is running a job on the device, and keeps them off it.
    pub(crate) fn alone_on(&self, device: &Device) -> Option<RwLockWriteGuard<'_, ()>> {
        Some(
            self.device_lock(device)?
                .write()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}
