//! Which of a finding's files go into its export.

use std::collections::BTreeSet;

use proto::{Blame, Bundle, ExportRequest, File, Folder, Reproducer, Variant, is_script};

use crate::store::Table;
use crate::{Farm, Result, report};

/// A variant that some kind fails in place of the smallest.
pub(crate) struct Further {
    pub index: usize,
    pub reproducer: Reproducer,
}

impl Further {
    pub fn folder(&self) -> String {
        format!("variant-{}", self.index + 1)
    }
}

impl Farm {
    pub fn export(&self, request: ExportRequest) -> Result<Bundle> {
        let state = self.state()?;
        let finding = state.findings.reduced(&request.id)?;
        let read = |variant: &Variant| -> Result<_> {
            let mut reproducer: Reproducer = state.store.get(Table::Reproducer, variant.case)?;
            if request.for_suite && !tests_a_driver(variant, finding.blame()) {
                reproducer.files.retain(|file| !is_script(&file.name));
                reproducer.notes.retain(|note| !note.contains(".amber"));
            }
            Ok(reproducer)
        };
        let named = finding
            .standings
            .iter()
            .filter_map(|it| it.failing_variant());
        let named: BTreeSet<_> = named.collect();
        let mut further = Vec::new();
        for (index, variant) in finding.variants.iter().enumerate().skip(1) {
            if named.contains(&index) {
                let reproducer = read(variant)?;
                further.push(Further { index, reproducer });
            }
        }
        let Reproducer { files, notes, .. } = read(&finding.variants[0])?;
        let mut view = state.finding(&request.id)?;
        drop(state);
        let shown = view.reproducer.get_or_insert_default();
        (shown.files, shown.notes) = (files, notes);
        let report = File {
            name: report::NAME.into(),
            contents: report::write(&view, &further).into_bytes(),
        };
        let mut files = view.reproducer.unwrap_or_default().files;
        files.push(report);
        let folder = |further: Further| Folder {
            name: further.folder(),
            files: further.reproducer.files,
        };
        Ok(Bundle {
            summary: view.summary,
            files,
            folders: further.into_iter().map(folder).collect(),
        })
    }
}

/// Whether a driver's fix makes its script pass. Any other holds a translator's faulty output, or
/// leaves the translator out and so never fails, or expects what may be wrong.
fn tests_a_driver(variant: &Variant, blame: Blame) -> bool {
    let layer = variant.essence.as_ref().map(|essence| essence.layer());
    layer == Some(Blame::Driver) && !matches!(blame, Blame::Reference | Blame::Hardware)
}
