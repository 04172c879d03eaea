//! Copying the records out of and into a running coordinator. See `docs/store.md`.

use std::collections::HashSet;

use proto::{Acknowledged, BackupPage, BackupRequest, Campaign, Finding, Kind, RestoreRequest};

use crate::activity::Activity;
use crate::campaigns::Campaigns;
use crate::error::require;
use crate::findings::Findings;
use crate::fleet::Kinds;
use crate::store::{FORMAT, Store, Table};
use crate::{Farm, Result};

impl Farm {
    /// All pages of one backup show the store as it was at the first.
    pub fn read_backup(&self, request: BackupRequest) -> Result<BackupPage> {
        let mut state = self.state()?;
        if request.after.is_empty() {
            state.commit()?;
            state.store.begin_snapshot(request.id)?;
        }
        Ok(BackupPage {
            format: FORMAT,
            records: state.store.read_snapshot(request.id, &request.after)?,
        })
    }

    /// The records gather beside the store's own, and take their place with the last page.
    pub fn restore(&self, request: RestoreRequest) -> Result<Acknowledged> {
        let page = request.page.unwrap_or_default();
        require!(
            page.format == FORMAT,
            "the backup has format {}, which this shaderfarm cannot read; upgrade shaderfarm",
            page.format
        );
        self.durably(|state| {
            require!(
                request.replace || (state.campaigns.iter().count() == 0 && state.findings.is_empty()),
                "the store has campaigns or findings, which the backup would replace; give --replace, or another --store"
            );
            state.store.stage(request.id, request.first, page.records)?;
            if !request.last {
                return Ok(Acknowledged {});
            }
            let patience = state.fleet.patience;
            state.commit()?;
            let loaded = state.store.switch(|store| {
                check(store)?;
                Ok((Kinds::load(store)?, Campaigns::load(store, patience)?, Findings::load(store)?, Activity::load(store)?))
            })?;
            (state.kinds, state.campaigns, state.findings, state.activity) = loaded;
            state.scripts = Default::default();
            state.fleet.start_over();
            Ok(Acknowledged {})
        })
    }
}

/// What the rest of the coordinator takes for granted.
fn check(store: &Store) -> Result<()> {
    let kinds = store.load::<Kind>(Table::Kind)?;
    let ids: HashSet<_> = kinds
        .values()
        .filter(|kind| kind.device.is_some())
        .map(|kind| kind.id)
        .collect();
    let mut sound = (0..kinds.len() as u32).all(|id| ids.contains(&id));
    for (id, finding) in store.load::<Finding>(Table::Finding)? {
        let held = finding.provisional.as_ref();
        let origins = finding
            .variants
            .iter()
            .map(|variant| variant.origin.unwrap_or_default().kind);
        let mut named = origins
            .chain(held.map(|held| held.kind))
            .chain(finding.standings.iter().map(|standing| standing.kind));
        sound &= id == finding.id
            && held.map_or(!finding.variants.is_empty(), |held| {
                !held.pending.is_empty()
            })
            && named.all(|kind| ids.contains(&kind));
    }
    for campaign in store.load::<Campaign>(Table::Campaign)?.into_values() {
        sound &= campaign.progress.iter().all(|progress| {
            ids.contains(&progress.kind)
                && progress.done.iter().all(|seeds| seeds.start < seeds.end)
        });
    }
    require!(
        sound,
        "the backup's records do not fit together; the store is unchanged"
    );
    Ok(())
}
