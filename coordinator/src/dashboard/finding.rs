//! One finding's page, and its export.

use std::io::{Cursor, Write};

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use proto::{
    Bundle, Device, ExportRequest, FindingId, History, Named, Origin, Reproducer, Role, Standing,
    Summary,
};
use zip::write::{SimpleFileOptions, ZipWriter};

use super::listing::{Language, Listing, Script};
use super::map::Map;
use super::page::{Answer, Choice, Frame, Problem, Section, render};
use super::{Site, words};
use crate::store::Table;
use crate::{Farm, Result, report};

const SCRIPT: &str = "repro.amber";
const TWIN: &str = "passes.amber";

#[derive(Template)]
#[template(path = "finding.html")]
struct Finding {
    frame: Frame,
    summary: Summary,
    finding: proto::Finding,
    reproducer: Reproducer,
    source: Option<Listing>,
    spirv: Option<Listing>,
    commands: Option<Listing>,
    map: Map,
    twin: Option<Vec<Listing>>,
    rows: Vec<(Device, Standing)>,
    histories: Vec<History>,
    /// By variant.
    found_on: Vec<String>,
    files: Vec<String>,
}

pub async fn page(
    State(site): State<Site>,
    Extension(role): Extension<Role>,
    Path(id): Path<String>,
) -> Answer {
    render(
        &site
            .farm
            .off_thread(move |farm| Finding::new(farm, role, id))
            .await?,
    )
}

impl Finding {
    fn new(farm: &Farm, role: Role, id: String) -> Result<Self> {
        let view = farm.get_finding(FindingId { id })?;
        let finding = view.finding.unwrap_or_default();
        let reproducer = view.reproducer.unwrap_or_default();
        let (mut files, mut launch) = (Vec::new(), None);
        if let Some(best) = finding.variants.first() {
            let id = finding.id.clone();
            files = farm.export(whole(id))?.files;
            let case: Vec<u8> = farm.state()?.store.get(Table::Case, best.case)?;
            launch = ir::Case::decode(&case).ok().map(|case| case.program.launch);
        }
        let script = |name| {
            let file = files.iter().find(|file| file.name == name)?;
            Some(Script::split(&String::from_utf8_lossy(&file.contents)))
        };
        let failing = script(SCRIPT).unwrap_or_default();
        let language = Language::of_shader(&reproducer.source);
        let twin = script(TWIN).map(|passing| {
            let shaders = Listing::diff(
                Language::of_shader(&failing.source),
                &failing.source,
                &passing.source,
            );
            let commands = Listing::diff(Language::Amber, &failing.commands, &passing.commands);
            let assembly = || Listing::diff(Language::Spirv, &failing.assembly, &passing.assembly);
            shaders
                .or_else(assembly)
                .into_iter()
                .chain(commands)
                .collect()
        });
        let rows = view
            .rows
            .into_iter()
            .filter_map(|row| row.device.zip(row.standing));
        let found_on = {
            let kinds = &farm.state()?.kinds;
            let origins = finding
                .variants
                .iter()
                .map(|it| it.origin.unwrap_or_default());
            origins.map(|it| kinds.name(it.kind).into()).collect()
        };
        Ok(Self {
            frame: Frame::new(Section::Findings, role),
            summary: view.summary.unwrap_or_default(),
            source: Listing::new(language, &reproducer.source),
            spirv: Listing::new(Language::Spirv, &failing.assembly),
            commands: Listing::new(Language::Amber, &failing.commands),
            map: launch.map_or_else(Map::default, |launch| {
                Map::new(launch, &reproducer.mismatches)
            }),
            twin,
            rows: rows.collect(),
            histories: view.histories,
            found_on,
            files: files.into_iter().map(|file| file.name).collect(),
            finding,
            reproducer,
        })
    }

    fn is_reduced(&self) -> bool {
        self.finding.provisional.is_none()
    }

    fn verdict(&self) -> &'static str {
        report::verdict(self.summary.blame())
    }

    /// Absent for a hit from outside any campaign.
    fn origin(&self) -> Option<Origin> {
        let origin = self.finding.variants.first()?.origin;
        origin.filter(|origin| origin.campaign > 0)
    }

    fn twin_note(&self) -> Option<&String> {
        self.reproducer
            .notes
            .iter()
            .find(|note| note.contains(TWIN))
    }

    /// The present state has no value, so that a note alone never undoes a change of state.
    fn states(&self) -> Vec<Choice> {
        use proto::State::{Open, Reducing, Regressed};
        let present = self.summary.state();
        let unfit = if self.is_reduced() { Reducing } else { Open };
        let others = proto::State::ALL
            .iter()
            .filter(|it| ![present, unfit, Regressed].contains(it));
        let others = others.map(|state| Choice::new(state, state, false));
        std::iter::once(Choice::new("", present, false))
            .chain(others)
            .collect()
    }
}

/// Never shown in place: a page that an agent wrote must not run as the dashboard.
fn download(name: &str, kind: &str, contents: Vec<u8>) -> Answer {
    let disposition = format!("attachment; filename=\"{name}\"");
    let headers = [(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, &disposition)];
    Ok((headers, contents).into_response())
}

fn whole(id: String) -> ExportRequest {
    ExportRequest {
        id,
        for_suite: false,
    }
}

async fn bundle(site: &Site, id: String) -> Result<Bundle> {
    site.farm.off_thread(|farm| farm.export(whole(id))).await
}

pub async fn export(State(site): State<Site>, Path(id): Path<String>) -> Answer {
    let mut bundle = bundle(&site, id).await?;
    let folder = format!("finding-{}", bundle.summary.take().unwrap_or_default().id);
    let pack = || {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (path, contents) in bundle.entries() {
            zip.start_file(format!("{folder}/{path}"), SimpleFileOptions::default())?;
            zip.write_all(contents)?;
        }
        zip.finish()
    };
    let packed = pack().map_err(Problem::internal)?.into_inner();
    download(&format!("{folder}.zip"), "application/zip", packed)
}

pub async fn file(State(site): State<Site>, Path((id, name)): Path<(String, String)>) -> Answer {
    let mut files = bundle(&site, id).await?.files.into_iter();
    let file = files
        .find(|file| file.name == name)
        .ok_or_else(Problem::no_such_page)?;
    download(&name, "application/octet-stream", file.contents)
}
