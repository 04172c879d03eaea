//! What operators do from the pages. Each leads back to the page that shows its effect.

use axum::Form;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use proto::{CampaignState, FindingId, MarkRequest, MergeRequest, RecheckRequest, SteerRequest};
use serde::Deserialize;

use super::Site;
use super::page::{Answer, Problem, named};
use crate::Error;

fn back_to(id: &str) -> Answer {
    Ok(Redirect::to(&format!("/findings/{id}")).into_response())
}

/// What the operator left as it was is not sent back, since it may have changed meanwhile.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Mark {
    /// Empty: as it is.
    state: String,
    note: String,
    link: String,
    shown_link: String,
}

pub async fn mark(
    State(site): State<Site>,
    Path(id): Path<String>,
    Form(mark): Form<Mark>,
) -> Answer {
    let state = Some(&mark.state).filter(|state| !state.is_empty());
    let state = state
        .map(|name| named::<proto::State>("state", name))
        .transpose()?;
    let link = mark.link.trim().to_owned();
    let marked = site.farm.off_thread(move |farm| {
        let present = farm
            .get_finding(FindingId { id })?
            .summary
            .unwrap_or_default();
        farm.mark(MarkRequest {
            state: state.unwrap_or(present.state()).into(),
            id: present.id,
            note: Some(mark.note.replace("\r\n", "\n")),
            link: (link != mark.shown_link).then_some(link),
        })
    });
    back_to(&marked.await?.id)
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Merge {
    others: String,
}

pub async fn merge(
    State(site): State<Site>,
    Path(into): Path<String>,
    Form(merge): Form<Merge>,
) -> Answer {
    let words = merge.others.split(|c: char| c.is_whitespace() || c == ',');
    // A pasted address ends in the ID.
    let ids = words.filter_map(|word| word.rsplit('/').find(|part| !part.is_empty()));
    let others: Vec<_> = ids.map(String::from).collect();
    if others.is_empty() {
        return Err(Error::Invalid("give the IDs of the findings to merge".into()).into());
    }
    let request = MergeRequest { into, others };
    back_to(&site.farm.off_thread(|farm| farm.merge(request)).await?.id)
}

pub async fn recheck(State(site): State<Site>, Path(id): Path<String>) -> Answer {
    let request = RecheckRequest {
        ids: vec![id],
        ..Default::default()
    };
    let asked = site.farm.off_thread(|farm| farm.recheck(request)).await?;
    back_to(&asked.ids.concat())
}

pub async fn steer(State(site): State<Site>, Path((id, verb)): Path<(u64, String)>) -> Answer {
    let state = match verb.as_str() {
        "pause" => CampaignState::Paused.into(),
        "resume" => CampaignState::Running.into(),
        _ => return Err(Problem::no_such_page()),
    };
    let request = SteerRequest { id, state };
    site.farm
        .off_thread(move |farm| farm.steer_campaign(request))
        .await?;
    Ok(Redirect::to("/").into_response())
}
