//! A campaign written as TOML. Its keys are the options of `campaign start`, which override them.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use generator::{Family, Settings};
use serde::Deserialize;

use crate::options;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CampaignFile {
    pub name: Option<String>,
    pub families: Vec<Family>,
    pub statements: Option<u32>,
    pub portable: bool,
    pub devices: Vec<String>,
    pub backends: Vec<gpu::Backend>,
    pub seed: Option<u64>,
    pub cases: Option<u64>,
    #[serde(deserialize_with = "seconds")]
    pub duration: Option<f64>,
    pub priority: Option<u32>,
}

fn seconds<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    let text = match toml::Value::deserialize(input)? {
        toml::Value::String(text) => text,
        toml::Value::Integer(seconds) => seconds.to_string(),
        toml::Value::Float(seconds) => seconds.to_string(),
        _ => String::new(),
    };
    let time = options::duration(&text).map_err(serde::de::Error::custom)?;
    Ok(Some(time.as_secs_f64()))
}

impl CampaignFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
        let file: Self = toml::from_str(&text).map_err(|error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            anyhow!("{name}:{}: {}", before.split('\n').count(), error.message())
        })?;
        let most = Settings::MAX_STATEMENTS;
        ensure!(
            file.statements.is_none_or(|n| (1..=most).contains(&n)),
            "{name}: statements is from 1 to {most}"
        );
        ensure!(
            file.priority.is_none_or(|n| (1..=100).contains(&n)),
            "{name}: priority is from 1 to 100"
        );
        Ok(file)
    }
}
