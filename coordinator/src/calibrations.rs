//! What commands measure on their own devices: tunings, latencies, and hits outside campaigns.

use proto::{Acknowledged, Calibration, CalibrationList, Nothing, Origin, Receipt, StrayHit};

use crate::error::require;
use crate::store::Table;
use crate::{Error, Farm, Result, Store};

/// Beyond this many, a kind's oldest figures go.
const MAX_LATENCIES: usize = 1024;

/// Empty if the kind was never tuned.
pub(crate) fn tuning(store: &Store, kind: u32) -> Result<String> {
    Ok(store.get::<Calibration>(Table::Calibration, kind)?.tuning)
}

impl Farm {
    /// Replaces the parts that the request has, and keeps the rest.
    pub fn calibrate(&self, new: Calibration) -> Result<Acknowledged> {
        let device = new.device.unwrap_or_default();
        require!(!device.name.is_empty(), "a calibration needs a device");
        if !new.tuning.is_empty() {
            serde_json::from_str::<generator::litmus::Profile>(&new.tuning)
                .map_err(|error| Error::Invalid(format!("the tuning is wrong: {error}")))?;
        }
        self.durably(|state| {
            let kind = state.kinds.register(&device, &mut state.store)?;
            let mut kept: Calibration = state.store.get(Table::Calibration, kind)?;
            kept.device = Some(device);
            if !new.tuning.is_empty() {
                kept.tuning = new.tuning;
            }
            for histogram in &new.histograms {
                state.activity.histograms.add(kind, histogram);
            }
            for latency in new.latencies {
                let probe = (latency.words, latency.stride);
                kept.latencies
                    .retain(|old| (old.words, old.stride) != probe);
                kept.latencies.push(latency);
                let surplus = kept.latencies.len().saturating_sub(MAX_LATENCIES);
                kept.latencies.drain(..surplus);
            }
            state.store.put(Table::Calibration, kind, &kept);
            Ok(Acknowledged {})
        })
    }

    pub fn list_calibrations(&self, _: Nothing) -> Result<CalibrationList> {
        let state = self.state()?;
        let mut calibrations = Vec::new();
        for (kind, _) in state.kinds.iter() {
            let kept: Calibration = state.store.get(Table::Calibration, kind)?;
            calibrations.extend(kept.device.is_some().then_some(kept));
        }
        Ok(CalibrationList { calibrations })
    }

    /// An agent with a device of that kind reduces it like any other.
    pub fn submit_hit(&self, request: StrayHit) -> Result<Receipt> {
        let (Some(device), Some(hit)) = (request.device, request.hit) else {
            return Err(Error::Invalid("a hit needs a device and a case".into()));
        };
        self.durably(|state| {
            let origin = Origin {
                kind: state.kinds.register(&device, &mut state.store)?,
                ..Origin::default()
            };
            let at = crate::now();
            state
                .findings
                .add_hit(hit, origin, &state.kinds, &mut state.store);
            Ok(Receipt { at })
        })
    }
}
