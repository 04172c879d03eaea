//! Agents and devices, and what has been tested on which kind.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use generator::Family;
use ir::Feature;
use proto::{Backend, Device, Duty, Role};
use serde::Deserialize;

use super::page::{Answer, Frame, Pager, Section, render};
use super::{Site, words};
use crate::Farm;
use crate::activity::{Presence, Visit};
use crate::survey::{KindTotals, Survey};

const AGENTS_PER_PAGE: u32 = 50;
const HEATS: f64 = 4.0;

#[derive(Template)]
#[template(path = "fleet.html")]
struct Fleet<'a> {
    frame: Frame,
    caption: String,
    survey: &'a Survey,
    agents: &'a [Visit],
    pager: Pager,
    kinds: Vec<&'a KindTotals>,
    coverage: Vec<(String, Vec<Tested>)>,
}

enum Tested {
    /// The heat goes from 1 to [`HEATS`].
    Cases {
        cases: u64,
        heat: u8,
    },
    Never,
    Lacking,
}

#[derive(Deserialize)]
pub struct Wish {
    page: Option<u32>,
}

pub async fn page(
    State(site): State<Site>,
    Extension(role): Extension<Role>,
    Query(wish): Query<Wish>,
) -> Answer {
    let survey = site.farm.off_thread(Farm::survey).await?;
    let count = survey.agents.len() as u64;
    let address = |page| format!("/fleet?page={page}");
    let pager = Pager::new(wish.page.unwrap_or(1), count, AGENTS_PER_PAGE, address);
    let mut pages = survey.agents.chunks(AGENTS_PER_PAGE as usize);
    let mut kinds: Vec<_> = survey.kinds.iter().collect();
    kinds.sort_by_cached_key(|kind| kind.device.to_string());
    render(&Fleet {
        frame: Frame::new(Section::Fleet, role),
        caption: format!(
            "{} connected, {} cases a second",
            words::count(survey.count_agents(Presence::Connected), "agent"),
            words::brief(survey.rate())
        ),
        survey: &survey,
        agents: pages.nth(pager.page as usize - 1).unwrap_or_default(),
        pager,
        coverage: coverage(&kinds),
        kinds,
    })
}

impl Fleet<'_> {
    fn device(&self, kind: u32) -> &Device {
        &self.survey.kinds[kind as usize].device
    }
}

fn offers(device: &Device, feature: Feature) -> bool {
    let mut names = device.abilities.iter().flat_map(|it| &it.features);
    device.backend() == Backend::Vulkan && names.any(|name| name == feature.name())
}

fn coverage(kinds: &[&KindTotals]) -> Vec<(String, Vec<Tested>)> {
    let most = kinds
        .iter()
        .map(|kind| kind.progress.cases)
        .max()
        .unwrap_or(0);
    let tested = |cases: Option<&u64>, offered| match cases {
        Some(&cases) => Tested::Cases {
            cases,
            heat: (HEATS * (cases as f64 / most as f64).sqrt())
                .ceil()
                .clamp(1.0, HEATS) as u8,
        },
        None if offered => Tested::Never,
        None => Tested::Lacking,
    };
    let families = Family::ALL.map(|family| {
        let cell = |kind: &&KindTotals| {
            let offered =
                family != Family::Subgroup || offers(&kind.device, Feature::SubgroupBasic);
            tested(kind.coverage.families.get(&family.to_string()), offered)
        };
        (format!("{family} family"), kinds.iter().map(cell).collect())
    });
    let features = Feature::ALL.iter().map(|&feature| {
        let cell = |kind: &&KindTotals| {
            let is_vulkan = kind.device.backend() == Backend::Vulkan;
            let cases = kind.coverage.features.get(feature.name());
            // A seed's Vulkan features leave no trace in its WGSL.
            tested(cases.filter(|_| is_vulkan), offers(&kind.device, feature))
        };
        (feature.name().into(), kinds.iter().map(cell).collect())
    });
    families.into_iter().chain(features).collect()
}
